//! The multicast groups that the policy's partitions ask for.

use std::collections::BTreeSet;

use weft_fabric::Policy;
use weft_mad::{Gid, Lid, PKey};

use super::Registrar;
use crate::group::Mgid;
use crate::wish::rates_from;
use crate::{Group, Reason, Record};

impl Registrar {
    /// Makes the groups of `policy`. Given the `former` one, it looks only at the partitions that differ.
    pub(super) fn preconfigure(&mut self, former: Option<&Policy>, policy: &Policy) {
        match former.and_then(|former| Some((former, confined_change(former, policy)?))) {
            Some((former, keys)) => {
                let held = groups_of(former, keys.iter().copied()).iter().map(|group| group.mgid).collect();
                self.replace_groups(held, groups_of(policy, keys.into_iter()));
                self.make_unmade_groups(policy);
            }
            None => {
                self.unmade.clear();
                let held = self.registry().groups().map(|group| group.mgid).collect();
                self.replace_groups(held, groups_of(policy, policy.partition_keys()));
            }
        }
    }

    /// The policy's groups that could not be made, each with its partition and the reason.
    pub fn unmade_groups(&self) -> impl Iterator<Item = (Gid, PKey, &Reason)> {
        self.unmade.iter().map(|(&mgid, (partition, reason))| (mgid, *partition, reason))
    }

    pub(super) fn make_unmade_groups(&mut self, policy: &Policy) {
        if !self.unmade.is_empty() && self.free_mlid().is_ok() {
            self.preconfigure(None, policy);
        }
    }

    /// A group that the policy no longer names lasts as long as it has a full member.
    fn replace_groups(&mut self, held: BTreeSet<Gid>, wanted: Vec<Group>) {
        let names: BTreeSet<Gid> = wanted.iter().map(|group| group.mgid).collect();
        self.unmade.retain(|mgid, _| !held.contains(mgid));
        for &mgid in held.difference(&names) {
            let Some(&group) = self.registry().group(mgid).filter(|group| group.creator.is_none()) else {
                continue;
            };
            let heir = self.registry().members_of(mgid).find(|member| member.join_state.is_full());
            match heir.map(|member| member.port) {
                Some(port) => self.ledger.put(Record::Group(Group { creator: Some(port), ..group })),
                None => self.remove_group(mgid),
            }
        }
        for group in wanted {
            let held = self.registry().group(group.mgid).map(|held| held.mlid);
            match held.map_or_else(|| self.choose_mlid(group.mgid), Ok) {
                Ok(mlid) => self.ledger.put(Record::Group(Group { mlid, ..group })),
                Err(reason) => drop(self.unmade.insert(group.mgid, (group.pkey.base(), reason))),
            }
        }
    }
}

/// The partitions whose groups may differ, or `None` if that could be any.
fn confined_change(former: &Policy, policy: &Policy) -> Option<Vec<PKey>> {
    if std::ptr::eq(former, policy) {
        return Some(Vec::new());
    }
    let common = |policy: &Policy| (policy.link.subnet_timeout, policy.max_rate);
    let keys = former.changed_partition_settings(policy);
    // A broadcast group's MGID holds its partition's key, but two partitions may list the same further group.
    let lists_groups = |&key: &PKey| {
        [former, policy]
            .iter()
            .filter_map(|policy| policy.partition_settings(key))
            .any(|it| !it.groups.is_empty())
    };
    (common(former) == common(policy) && !keys.iter().any(lists_groups)).then_some(keys)
}

/// Without their MLIDs. The default partition's come first, so that its broadcast group gets the first MLID.
fn groups_of(policy: &Policy, keys: impl Iterator<Item = PKey>) -> Vec<Group> {
    let mut groups = Vec::new();
    for (pkey, partition) in keys.filter_map(|key| Some((key, policy.partition_settings(key)?))) {
        let scopes = if partition.scopes.is_empty() { &[Mgid::LINK_LOCAL][..] } else { &partition.scopes };
        let broadcasts = scopes.iter().filter(|_| partition.ipoib);
        let broadcasts = broadcasts.map(|&scope| (Mgid::broadcast(scope, pkey), partition.parameters));
        let others = partition.groups.iter().map(|group| (group.mgid, group.parameters));
        groups.extend(broadcasts.chain(others).map(|(mgid, parameters)| {
            let scope = Mgid::of(mgid).scope();
            Group {
                mgid,
                mlid: Lid::NONE,
                pkey: pkey.full(),
                q_key: parameters.q_key,
                mtu: parameters.mtu,
                rate: rates_from(parameters.rate, policy).next().unwrap_or(parameters.rate),
                packet_life: policy.link.subnet_timeout,
                service_level: parameters.service_level,
                traffic_class: parameters.traffic_class,
                flow_label: parameters.flow_label,
                hop_limit: if scope == Mgid::LINK_LOCAL { 0 } else { u8::MAX },
                scope,
                creator: None,
            }
        }));
    }
    groups.sort_by_key(|group| group.pkey.base() != PKey::DEFAULT);
    groups
}
