//! Rules that give a path its service level and its limits, as in OpenSM's qos-policy.conf.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weft_mad::{Mtu, PKey, Rate};

use super::{Policy, Selector};
use crate::{Fabric, PortId};

/// Rules name groups and levels by their index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QosPolicy {
    pub groups: Vec<PortGroup>,
    pub levels: Vec<QosLevel>,
    /// The first that matches a path decides.
    pub rules: Vec<QosRule>,
}

/// The ports that any one of its fields names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortGroup {
    pub guids: Ranges,
    /// A node's name, and the number of a port.
    pub names: BTreeSet<(String, u8)>,
    pub partitions: BTreeSet<String>,
    pub pkeys: Ranges,
    pub classes: BTreeSet<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QosLevel {
    /// Empty for a line of the short form.
    pub name: String,
    pub service_level: Option<u8>,
    /// These two only ever lower what the links allow.
    pub mtu: Option<Mtu>,
    pub rate: Option<Rate>,
    pub packet_life: Option<u8>,
    /// If there are any, a path must be in one of these partitions.
    pub pkeys: Ranges,
}

/// It matches if every field does. An empty one matches anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QosRule {
    /// In the file that it came from.
    pub line: usize,
    pub sources: Vec<usize>,
    pub destinations: Vec<usize>,
    pub qos_classes: Ranges,
    pub service_ids: Ranges,
    pub pkeys: Ranges,
    pub level: usize,
}

/// What a request for a path says of its use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Purpose {
    pub qos_class: Option<u16>,
    pub service_id: Option<u64>,
    pub pkey: Option<PKey>,
}

/// A set of numbers, as the first and last of each run, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>")]
pub struct Ranges(Vec<(u64, u64)>);

impl From<Vec<(u64, u64)>> for Ranges {
    fn from(mut runs: Vec<(u64, u64)>) -> Self {
        runs.iter_mut().for_each(|run| *run = (run.0.min(run.1), run.0.max(run.1)));
        runs.sort_unstable();
        runs.dedup_by(|next, run| {
            let overlaps = next.0 <= run.1;
            run.1 = if overlaps { run.1.max(next.1) } else { run.1 };
            overlaps
        });
        Self(runs)
    }
}

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.get(self.0.partition_point(|run| run.1 < number)).is_some_and(|run| run.0 <= number)
    }

    /// An empty set admits anything, and any other only one of its numbers.
    pub fn admits(&self, number: Option<impl Into<u64>>) -> bool {
        self.is_empty() || number.is_some_and(|number| self.contains(number.into()))
    }
}

impl QosPolicy {
    /// `source` and `destination` say, by group, whether that end of the path is in it.
    pub fn rule(&self, source: &[bool], destination: &[bool], purpose: Purpose) -> Option<&QosRule> {
        let is_in = |groups: &[usize], end: &[bool]| groups.is_empty() || groups.iter().any(|&it| end[it]);
        self.rules.iter().find(|rule| {
            rule.service_ids.admits(purpose.service_id)
                && rule.qos_classes.admits(purpose.qos_class)
                && rule.pkeys.admits(purpose.pkey.map(|key| key.base().0))
                && is_in(&rule.sources, source)
                && is_in(&rule.destinations, destination)
        })
    }

    /// By group: whether the end port `id` is in it.
    pub fn groups_of(&self, fabric: &Fabric, policy: &Policy, id: PortId) -> Vec<bool> {
        let (node, port) = (fabric.node(id.node), fabric.port(id));
        let mut classes = vec![Selector::All, Selector::class_of(node.info.node_type())];
        classes.extend((fabric.local == Some(id)).then_some(Selector::Manager));
        let names = [policy.node_name(node), node.description.to_string()];
        // Each port of a switch stands for the switch.
        let (first, last) = if node.is_switch() { (0, u8::MAX) } else { (id.number.0, id.number.0) };
        let names = names.map(|name| (name.clone(), first)..=(name, last));
        let keys = Vec::from_iter(port.held_pkeys().map(PKey::base));
        let partitions =
            Vec::from_iter(keys.iter().filter_map(|&key| Some(policy.partition_settings(key)?.name)));
        let holds = |group: &PortGroup| {
            port.guid.is_some_and(|guid| group.guids.contains(guid.0))
                || classes.iter().any(|class| group.classes.contains(class))
                || names.iter().any(|names| group.names.range(names.clone()).next().is_some())
                || keys.iter().any(|key| group.pkeys.contains(key.0.into()))
                || partitions.iter().any(|name| group.partitions.contains(name))
        };
        self.groups.iter().map(holds).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_their_numbers_whatever_their_order_and_overlap() {
        let ranges = Ranges::from(vec![(9, 7), (1, 5), (2, 3), (u64::MAX, u64::MAX), (5, 5)]);
        assert_eq!(Vec::from_iter((0..12).filter(|&it| ranges.contains(it))), [1, 2, 3, 4, 5, 7, 8, 9]);
        assert!(
            ranges.contains(u64::MAX) && !ranges.admits(None::<u64>) && Ranges::default().admits(None::<u64>)
        );
    }
}
