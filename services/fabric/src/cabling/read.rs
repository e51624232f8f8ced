//! Cabling plans: the output of ibnetdiscover, a spreadsheet's CSV, or NVIDIA's topoconfig.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use weft_mad::PortNumber;

use super::{Cable, Cabling, Label, sheet};
use crate::text::TextError;
use crate::{Subnet, topology};

/// A dump of a subnet that uses every LID fits.
pub const FILE_MEBIBYTES: u64 = 60;
/// A fat tree of four levels that uses every LID has fewer.
const CABLES: usize = 250_000;

pub fn parse(text: &str) -> Result<Cabling, TextError> {
    let cabling = if topology::describes_nodes(text) {
        Cabling::of(&Subnet::new(topology::parse(text)?, Default::default(), Vec::new()))
    } else {
        let mut list = List::default();
        sheet::read(text, |line, cable| list.add(line, cable))?;
        list.finish()
    };
    match cabling.cables().count() {
        0 => Err(TextError::whole("lists no cables; check that it is the right file")),
        count if count > CABLES => Err(TextError::whole(too_many())),
        _ => Ok(cabling),
    }
}

fn too_many() -> String {
    format!("a plan may have {CABLES} cables at most; give one subnet at a time")
}

/// The cables of a file's lines. A cable may be listed from both of its ends.
#[derive(Default)]
struct List {
    cables: Vec<(usize, Cable)>,
    /// Indexes into `cables`.
    by_port: FxHashMap<(Label, PortNumber), usize>,
}

impl List {
    fn add(&mut self, line: usize, cable: Cable) -> Result<(), String> {
        let places = |cable: &Cable| cable.ends.each_ref().map(|end| (end.label(), end.port));
        let [near, far] = places(&cable);
        if near == far {
            return Err("this cable joins a port to itself; correct one of its ends".to_owned());
        } else if self.cables.len() == CABLES {
            return Err(too_many());
        }
        for (end, place) in cable.ends.iter().zip([&near, &far]).filter(|(end, _)| !end.is_any()) {
            let index = match self.by_port.entry(place.clone()) {
                Entry::Vacant(vacant) => *vacant.insert(self.cables.len()),
                Entry::Occupied(occupied) => *occupied.get(),
            };
            let Some((first_line, first)) = self.cables.get_mut(index) else { continue };
            let listed = places(first);
            if !listed.contains(&near) || !listed.contains(&far) {
                return Err(format!(
                    "{end} already has another cable, on line {first_line}; correct one of the two. If a host has \
                     several adapters, name each, as in `gpu01 mlx5_0`"
                ));
            } else if first.megabits.zip(cable.megabits).is_some_and(|(first, second)| first != second) {
                return Err(format!(
                    "this cable has another speed on line {first_line}; correct one of the two"
                ));
            }
            first.megabits = first.megabits.or(cable.megabits);
            return Ok(());
        }
        self.cables.push((line, cable));
        Ok(())
    }

    /// These files do not say what a node is, and an adapter has two ports at most.
    fn finish(self) -> Cabling {
        let ports = self.by_port.into_keys();
        let switches: FxHashSet<Label> =
            ports.filter(|(_, port)| port.0 > 2).map(|(label, _)| label).collect();
        let cabling = Cabling::from_iter(self.cables.into_iter().map(|(_, cable)| cable));
        cabling.with_ends(|end| end.is_switch = switches.contains(&end.label()))
    }
}
