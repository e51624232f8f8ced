//! The operator's own tables, fitted to the fabric as it is.

use rustc_hash::FxHashMap;
use weft_fabric::policy::{EngineName, Lfts};
use weft_mad::{Lid, PortGuid};

use crate::Input;
use crate::network::{Network, Target};
use crate::repair::{Mended, Obstacle, mended};
use crate::tables::{NO_ROUTE, Tables};
use crate::verify::Survey;

/// The tables of the policy, with whatever does not arrive repaired. An error says why they cannot be used.
pub fn route(network: &Network, input: &Input) -> Result<Mended<'static>, String> {
    if input.policy.lfts.is_empty() {
        return Err("no tables were given; name a dump with --lfts".to_owned());
    }
    let given = load(network, &input.policy.lfts);
    let mut mended = mended(network, input, &given, None).map_err(|obstacle| match obstacle {
        Obstacle::NothingToKeep => "its tables deliver to few of this fabric's hosts, or none".to_owned(),
        Obstacle::CreditLoop => {
            let survey = Survey { broken: Vec::new(), ..Survey::of(network, &given, &network.targets) };
            survey.judge(network, false).map_or_else(|it| it.to_string(), |_| obstacle.to_string())
        }
        _ => format!("some of its routes do not arrive, and {obstacle}"),
    })?;
    let rows = given.rows.iter().zip(&mended.tables.rows);
    let changed: usize =
        rows.map(|(old, new)| old.iter().zip(&**new).filter(|(old, new)| old != new).count()).sum();
    mended.summary.engine = Some(EngineName::File);
    mended.summary.reason = match changed {
        0 => "the tables of the file".to_owned(),
        1 => "the tables of the file, with 1 entry added or repaired".to_owned(),
        _ => format!("the tables of the file, with {changed} entries added or repaired"),
    };
    Ok(mended)
}

/// Only entries for ports and switches that are present are taken.
pub fn load(network: &Network, lfts: &Lfts) -> Tables<'static> {
    let (mut named, mut unnamed) =
        (FxHashMap::<PortGuid, Vec<(Lid, usize)>>::default(), FxHashMap::default());
    for (place, &(lid, owner)) in lfts.destinations.iter().enumerate() {
        match owner {
            Some(owner) => named.entry(owner).or_default().push((lid, place)),
            None => drop(unnamed.insert(lid, place)),
        }
    }
    named.values_mut().for_each(|lids| lids.sort_unstable());
    let place = |target: &Target| {
        let own = network
            .fabric
            .port(network.port(target))
            .guid
            .and_then(|guid| named.get(&guid)?.get(usize::from(target.offset)));
        Some((target.lid, own.map(|&(_, place)| place).or(unnamed.get(&target.lid).copied())?))
    };
    let places: Vec<(Lid, usize)> = network.targets.iter().filter_map(place).collect();

    let mut tables = Tables::empty(network);
    for (&id, switch) in network.graph.nodes.iter().zip(0..) {
        let Some(exits) = lfts.switches.get(&network.fabric.node(id).guid()) else { continue };
        for &(lid, place) in &places {
            tables.set(switch, lid, exits.0.get(place).copied().unwrap_or(NO_ROUTE));
        }
    }
    tables
}
