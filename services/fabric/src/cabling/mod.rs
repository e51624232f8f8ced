//! The cables that a fabric should have: an operator's plan, or what was once seen.
//!
//! These types are stored as JSON. A field may be added with a default, but never renamed or removed.

mod compare;
mod finder;
mod read;
mod sheet;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weft_mad::{NodeGuid, PortGuid, PortNumber, printable};

pub use self::compare::{Deviation, Difference, differences};
use self::finder::Finder;
pub use self::read::{FILE_MEBIBYTES, parse};
use crate::policy::Shared;
use crate::{Node, Port, PortId, PortKey, Subnet};

/// One end of a cable. It has a GUID, a name or both; with neither, it stands for any port.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    /// The node's or, from a file that has no other, the port's. Where there is one, the name is only for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guid: Option<NodeGuid>,
    pub name: String,
    pub port: PortNumber,
    /// Of the end port, where it differs from the node's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port_guid: Option<PortGuid>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_switch: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cable {
    pub ends: [End; 2],
    /// The least that it should run at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub megabits: Option<u32>,
}

/// Names the cables that are stored together: those of one switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bundle(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cabling {
    pub bundles: Shared<BTreeMap<Bundle, Vec<Cable>>>,
}

/// What tells one node of a cabling from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Label {
    Guid(NodeGuid),
    Name(String),
}

impl End {
    fn of(subnet: &Subnet, port: PortId) -> Self {
        let (fabric, node) = (subnet.fabric(), subnet.fabric().node(port.node));
        Self {
            guid: Some(node.guid()),
            name: subnet.policy.node_name(node),
            port: port.number,
            port_guid: fabric.port(fabric.end_port_of(port)).guid.filter(|guid| guid.0 != node.guid().0),
            is_switch: node.is_switch(),
        }
    }

    pub fn key(&self) -> Option<PortKey> {
        Some(PortKey { node: self.guid?, number: self.port })
    }

    fn is_any(&self) -> bool {
        self.guid.is_none() && self.name.is_empty()
    }

    fn label(&self) -> Label {
        self.guid.map_or_else(|| Label::Name(self.name.to_lowercase()), Label::Guid)
    }

    /// Such as `"leaf-3" (0x0002c90300001200)`.
    fn node(&self) -> String {
        match (self.guid, printable(&self.name)) {
            (Some(guid), name) if name.is_empty() => guid.to_string(),
            (Some(guid), name) => format!("\"{name}\" ({guid})"),
            (None, name) => format!("\"{name}\""),
        }
    }
}

/// As `Fabric::describe` names a port.
impl fmt::Display for End {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.key(), printable(&self.name)) {
            (None, name) if name.is_empty() => formatter.write_str("any port"),
            (None, name) => write!(formatter, "\"{name}\" port {}", self.port),
            (Some(key), name) if name.is_empty() => key.fmt(formatter),
            (Some(key), name) => write!(formatter, "\"{name}\" port {} ({key})", self.port),
        }
    }
}

impl Cabling {
    /// The cables that are there now, each at the rate that it has.
    pub fn of(subnet: &Subnet) -> Self {
        let fabric = subnet.fabric();
        let cable = |(one, other)| Cable {
            ends: [one, other].map(|port| End::of(subnet, port)),
            megabits: fabric.rate(one).map(|rate| rate.megabits()),
        };
        fabric.links().map(cable).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.bundles.is_empty()
    }

    /// The end port behind each exit, for the cables whose GUIDs are known.
    pub fn neighbors(&self) -> impl Iterator<Item = (weft_mad::Exit, PortGuid)> {
        let guid = |end: &End| end.port_guid.or(end.guid.map(|guid| PortGuid(guid.0)));
        let directions =
            self.cables().flat_map(|Cable { ends: [one, other], .. }| [(one, other), (other, one)]);
        directions.filter_map(move |(near, far)| Some(((guid(near)?, near.port), guid(far)?)))
    }

    pub fn cables(&self) -> impl Iterator<Item = &Cable> {
        self.bundles.values().flatten()
    }

    pub fn ends(&self) -> impl Iterator<Item = &End> {
        self.cables().flat_map(|cable| &cable.ends)
    }

    /// With the cables that are there now. One that has gone stays until either of its ends has a cable again.
    #[must_use]
    pub fn having_seen(&self, subnet: &Subnet) -> Self {
        let fabric = subnet.fabric();
        let is_cabled = |end: &End| {
            end.key()
                .and_then(|key| fabric.find_port(key))
                .is_some_and(|port| fabric.port(port).peer.is_some())
        };
        let gone = self.cables().filter(|cable| !cable.ends.iter().any(is_cabled)).cloned();
        let present = fabric.links().map(|ends| <[_; 2]>::from(ends).map(|port| End::of(subnet, port)));
        gone.chain(present.map(|ends| Cable { ends, megabits: None })).collect()
    }

    /// With what the fabric knows of the nodes that a file gave by GUID, so that they can be named once they are gone.
    #[must_use]
    pub fn completed(&self, subnet: &Subnet) -> Self {
        let finder = Finder::new(subnet);
        self.with_ends(|end| {
            if let Ok(port) = finder.port(end) {
                let found = End::of(subnet, port);
                *end = match end.guid {
                    Some(_) if end.name.is_empty() => found,
                    Some(_) => End { name: std::mem::take(&mut end.name), ..found },
                    None => End { is_switch: found.is_switch, ..end.clone() },
                };
            }
        })
    }

    #[must_use]
    pub fn with_ends(&self, mut edit: impl FnMut(&mut End)) -> Self {
        let edited = |mut cable: Cable| {
            cable.ends.iter_mut().for_each(&mut edit);
            cable
        };
        self.cables().cloned().map(edited).collect()
    }
}

/// Whether two snapshots have the same plan, nodes, names, cables and rates. It costs little for the nodes that they
/// share, so work that depends on nothing else can be skipped.
pub fn is_alike(one: &Subnet, other: &Subnet) -> bool {
    let link = |port: &Port| {
        let info = port.info.unwrap_or_default();
        let speeds = [info.link_speed_active(), info.link_speed_ext_active(), info.link_speed_ext2_active()];
        (port.guid, port.peer, info.link_width_active(), speeds)
    };
    let is_same = |one: &Arc<Node>, other: &Arc<Node>| {
        Arc::ptr_eq(one, other)
            || (one.guid(), one.description) == (other.guid(), other.description)
                && one.ports.iter().map(link).eq(other.ports.iter().map(link))
    };
    let [slots, other_slots] = [one, other].map(|subnet| subnet.fabric().slots());
    (&one.policy.cabling, &one.policy.node_names, slots.len())
        == (&other.policy.cabling, &other.policy.node_names, other_slots.len())
        && slots.iter().zip(other_slots).all(|slots| match slots {
            (Some(one), Some(other)) => is_same(one, other),
            (one, other) => one.is_none() && other.is_none(),
        })
}

/// In one order, whatever that of `cables`, so that equal cablings compare equal.
impl FromIterator<Cable> for Cabling {
    fn from_iter<I: IntoIterator<Item = Cable>>(cables: I) -> Self {
        let mut bundles = BTreeMap::<Bundle, Vec<Cable>>::new();
        for mut cable in cables {
            cable.ends.sort_by_cached_key(|end| (end.is_any(), !end.is_switch, end.label(), end.port));
            let bundle = match cable.ends[0].label() {
                Label::Guid(guid) => guid.0,
                Label::Name(name) => {
                    Sha256::digest(name).iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
                }
            };
            bundles.entry(Bundle(bundle)).or_default().push(cable);
        }
        bundles.values_mut().for_each(|cables| cables.sort());
        Self { bundles: bundles.into() }
    }
}
