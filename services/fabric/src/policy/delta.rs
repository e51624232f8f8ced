//! What turns one policy into the next, in a size that follows the change and not the policy.

use std::collections::BTreeMap;

use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};
use weft_mad::{Lid, NodeGuid, PKey, PortGuid};

use super::{Lfts, Member, Partition, Partitions, Policy, PortSettings, RoutingPolicy, Selector, Shared};
use crate::PortKey;
use crate::cabling::{Bundle, Cable, Cabling};

/// A selector's new entry in a partition, or `None` where it is taken out.
pub type Amendment = (Selector, Option<Member>);

/// It has no `Debug`, since it may hold the fabric's keys.
#[derive(Serialize, Deserialize)]
pub struct Delta {
    settings: Option<Policy>,
    file_partitions: Vec<(PKey, PartitionChange)>,
    api_partitions: Vec<(PKey, PartitionChange)>,
    ports: Vec<(PortKey, Option<PortSettings>)>,
    pinned_lids: Vec<(PortGuid, Option<Lid>)>,
    node_names: Vec<(NodeGuid, Option<String>)>,
    cabling: Vec<(Bundle, Option<Vec<Cable>>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lfts: Option<Shared<Lfts>>,
}

#[derive(Serialize, Deserialize)]
enum PartitionChange {
    Removed,
    Replaced(Partition),
    Amended(Vec<Amendment>),
}

impl Policy {
    /// With no partitions, ports, pins, names, cabling or forwarding tables. Whether a file was given still shows.
    #[must_use]
    pub fn without_tables(&self) -> Self {
        Self {
            file_partitions: self.file_partitions.as_ref().map(|_| Partitions::default()),
            api_partitions: Partitions::default(),
            ports: Shared::default(),
            pinned_lids: Shared::default(),
            node_names: Shared::default(),
            cabling: Cabling::default(),
            routing: RoutingPolicy { lfts: Shared::default(), ..self.routing.clone() },
            ..self.clone()
        }
    }

    /// The file's partitions, which are none where there is no file.
    pub fn file_layer(&self) -> &Partitions {
        self.file_partitions.as_ref().unwrap_or(Partitions::none())
    }

    pub fn delta(&self, new: &Self) -> Delta {
        Delta {
            settings: Some(new.without_tables()).filter(|settings| *settings != self.without_tables()),
            file_partitions: self.file_layer().delta(new.file_layer()),
            api_partitions: self.api_partitions.delta(&new.api_partitions),
            ports: self.ports.delta(&new.ports),
            pinned_lids: self.pinned_lids.delta(&new.pinned_lids),
            node_names: self.node_names.delta(&new.node_names),
            cabling: self.cabling.bundles.delta(&new.cabling.bundles),
            lfts: (self.routing.lfts != new.routing.lfts).then(|| new.routing.lfts.clone()),
        }
    }

    /// `delta` must have been made from a policy equal to this one.
    #[must_use]
    pub fn after(&self, delta: Delta) -> Self {
        let settings = delta.settings.unwrap_or_else(|| self.without_tables());
        Self {
            file_partitions: settings.file_partitions.map(|_| self.file_layer().after(delta.file_partitions)),
            api_partitions: self.api_partitions.after(delta.api_partitions),
            ports: self.ports.after(delta.ports),
            pinned_lids: self.pinned_lids.after(delta.pinned_lids),
            node_names: self.node_names.after(delta.node_names),
            cabling: Cabling { bundles: self.cabling.bundles.after(delta.cabling) },
            routing: RoutingPolicy {
                lfts: delta.lfts.unwrap_or_else(|| self.routing.lfts.clone()),
                ..settings.routing
            },
            ..settings
        }
    }
}

impl Partitions {
    fn delta(&self, new: &Self) -> Vec<(PKey, PartitionChange)> {
        let describe =
            |old: Option<&Partition>, new: &Partition| match old.and_then(|old| old.amendments(new)) {
                Some(amendments) => PartitionChange::Amended(amendments),
                None => PartitionChange::Replaced(new.clone()),
            };
        self.changes(new)
            .map(|(key, old, new)| (key, new.map_or(PartitionChange::Removed, |new| describe(old, new))))
            .collect()
    }

    fn after(&self, changes: Vec<(PKey, PartitionChange)>) -> Self {
        let mut layer = self.clone();
        for (key, change) in changes {
            match change {
                PartitionChange::Removed => drop(layer.remove(&key)),
                PartitionChange::Replaced(partition) => layer.insert(key, partition),
                PartitionChange::Amended(amendments) => {
                    layer.edit(key, |partition| partition.amend(amendments))
                }
            }
        }
        layer
    }
}

impl<K: Ord + Copy, V: PartialEq + Clone> Shared<BTreeMap<K, V>> {
    /// The entries that differ, in order of key: each as it is here, and as it is in `new`.
    pub fn changes<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = (K, Option<&'a V>, Option<&'a V>)> {
        let pairs = (!self.is(new)).then(|| self.iter().merge_join_by(new, |old, new| old.0.cmp(new.0)));
        pairs.into_iter().flatten().filter_map(|pair| match pair {
            EitherOrBoth::Left((&key, old)) => Some((key, Some(old), None)),
            EitherOrBoth::Both((&key, old), (_, new)) => (old != new).then_some((key, Some(old), Some(new))),
            EitherOrBoth::Right((&key, new)) => Some((key, None, Some(new))),
        })
    }

    fn delta(&self, new: &Self) -> Vec<(K, Option<V>)> {
        self.changes(new).map(|(key, _, value)| (key, value.cloned())).collect()
    }

    fn after(&self, changes: Vec<(K, Option<V>)>) -> Self {
        let mut table = self.clone();
        for (key, value) in changes {
            match value {
                Some(value) => table.insert(key, value),
                None => table.remove(&key),
            };
        }
        table
    }
}

impl Partition {
    /// Whether each selector is listed once, and in order, as the API keeps them.
    pub fn is_in_order(&self) -> bool {
        self.members.is_sorted_by(|one, other| one.selector < other.selector)
    }

    /// In order of selector. `None` where more than members differs, or either list is not in order.
    pub fn amendments(&self, new: &Self) -> Option<Vec<Amendment>> {
        let Self { name, members, ipoib, scopes, parameters, groups } = self;
        let has_its_settings = (name, ipoib, scopes, parameters, groups)
            == (&new.name, &new.ipoib, &new.scopes, &new.parameters, &new.groups);
        (has_its_settings && self.is_in_order() && new.is_in_order()).then(|| {
            let pairs =
                members.iter().merge_join_by(&new.members, |old, new| old.selector.cmp(&new.selector));
            pairs
                .filter(|pair| !matches!(pair, EitherOrBoth::Both(old, new) if old == new))
                .map(|pair| (pair.clone().into_left().selector, pair.right().copied()))
                .collect()
        })
    }

    /// Both the members and `amendments` must be in order of selector.
    pub fn amend(&mut self, amendments: impl IntoIterator<Item = Amendment>) {
        let pairs = self
            .members
            .iter()
            .merge_join_by(amendments, |member, (selector, _)| member.selector.cmp(selector));
        self.members = pairs
            .filter_map(|pair| match pair {
                EitherOrBoth::Left(&member) => Some(member),
                EitherOrBoth::Both(_, (_, member)) | EitherOrBoth::Right((_, member)) => member,
            })
            .collect();
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::policy::{Exits, Membership};

    fn member(guid: u64) -> Member {
        Member::new(Selector::Port(PortGuid(guid)), Membership::Full)
    }

    fn json(value: &impl Serialize) -> String {
        serde_json::to_string(value).unwrap()
    }

    /// There are enough partitions for a tree of several levels, and JSON is the judge of what is equal.
    #[test]
    fn a_copy_that_follows_the_deltas_stays_equal() {
        let mut random = StdRng::seed_from_u64(1);
        let api_partitions = (1..400).map(|key| (PKey(key), Partition::default())).collect();
        let (mut old, mut copy) = (Policy::default(), Policy::default());
        let mut new = Policy { api_partitions, ..Policy::default() };
        for _ in 0..150 {
            copy = copy.after(serde_json::from_str(&json(&old.delta(&new))).unwrap());
            assert!(json(&copy) == json(&new) && copy == new);
            old = new.clone();
            for _ in 0..random.random_range(1..20) {
                let few = random.random_bool(0.5);
                let (key, guid) =
                    (PKey(random.random_range(1..if few { 4 } else { 500 })), random.random_range(1..9));
                match random.random_range(0..10) {
                    0 | 1 => drop(new.api_partitions.remove(&key)),
                    2 | 3 => new
                        .api_partitions
                        .edit(key, |it| it.amend([(member(guid).selector, Some(member(guid)))])),
                    4 => new.api_partitions.edit(key, |it| it.amend([(member(guid).selector, None)])),
                    5 => new
                        .file_partitions
                        .get_or_insert_default()
                        .edit(key, |it| it.members.push(member(guid))),
                    6 => new.api_partitions.edit(key, |it| it.ipoib ^= true),
                    7 => drop(new.pinned_lids.insert(PortGuid(guid), Lid(key.0))),
                    8 => drop(new.routing.lfts.switches.insert(NodeGuid(guid), Exits(vec![key.0 as u8]))),
                    _ => (new.paused, new.file_partitions, new.pinned_lids) = (few, None, Shared::default()),
                }
            }
        }
    }

    #[test]
    fn one_member_makes_a_delta_of_one_member() {
        let partition = Partition { members: (1..=100).map(member).collect(), ..Partition::default() };
        let old = Policy {
            api_partitions: (1..100).map(|key| (PKey(key), partition.clone())).collect(),
            ..Policy::default()
        };
        let mut new = old.clone();
        new.api_partitions.edit(PKey(50), |partition| partition.members.push(member(101)));
        assert!(json(&old.delta(&new)).len() < 300);
    }
}
