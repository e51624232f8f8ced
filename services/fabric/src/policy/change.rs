//! How one policy follows another, and what differs between two.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;
use weft_mad::{PKey, SubnetPrefix};

use super::{Keys, LinkPolicy, Membership, Policy, Selector, Shared};

/// Of the entries that differ in one table, this many are named and the rest counted.
const NAMED_ENTRIES: usize = 10;

impl Policy {
    /// This policy with what files and flags decide taken from `given`, and what the API decides kept.
    ///
    /// Three things are never undone by leaving them out: partitions stay until another file replaces them, the
    /// SA_Key until another is given, and the subnet prefix unless `given` has one other than the default.
    #[must_use]
    pub fn configured_like(&self, given: &Self) -> Self {
        let has_prefix = given.subnet_prefix != SubnetPrefix::LINK_LOCAL;
        let mut next = Self {
            subnet_prefix: if has_prefix { given.subnet_prefix } else { self.subnet_prefix },
            keys: Keys { sa_key: given.keys.sa_key.or(self.keys.sa_key), ..given.keys.clone() },
            file_partitions: given.file_partitions.as_ref().or(self.file_partitions.as_ref()).cloned(),
            api_partitions: self.api_partitions.clone(),
            ports: self.ports.clone(),
            pinned_lids: self.pinned_lids.clone(),
            cabling: self.cabling.clone(),
            paused: self.paused,
            ..given.clone()
        };
        next.follow(self);
        next
    }

    /// Records what this policy must remember of the one that it replaces. Every edit ends with it.
    pub fn follow(&mut self, previous: &Self) {
        let lost_the_last = self.api_partitions.is_empty() && !previous.api_partitions.is_empty();
        self.had_partitions = previous.had_partitions || lost_the_last;
        self.keys.remember(&previous.keys);
    }

    /// What going from this policy to `other` changes, a line each. Keys are named, but never shown.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for ((name, old), (_, new)) in self.settings().into_iter().zip(other.settings()) {
            if old != new {
                lines.push(format!("{name}: {old} -> {new}"));
            }
        }
        let (old, new) = (&self.keys, &other.keys);
        let unprinted = [
            ("m-key", old.m_key != new.m_key),
            ("sm-key", old.sm_key != new.sm_key),
            ("sa-key", old.sa_key != new.sa_key),
            ("routing roots", self.routing.roots != other.routing.roots),
            ("lfts", self.routing.lfts != other.routing.lfts),
            ("qos tables", self.qos.as_ref().zip(other.qos.as_ref()).is_some_and(|(old, new)| old != new)),
            (
                "qos-policy rules",
                self.qos_policy.as_ref().zip(other.qos_policy.as_ref()).is_some_and(|(old, new)| old != new),
            ),
            ("node names", self.node_names != other.node_names),
            ("cabling plan", self.cabling != other.cabling),
        ];
        lines.extend(
            unprinted.iter().filter(|(_, differs)| *differs).map(|(name, _)| format!("{name}: changed")),
        );

        lines.extend(entries("file partition", self.file_layer().changes(other.file_layer())));
        lines.extend(entries("API partition", self.api_partitions.changes(&other.api_partitions)));
        lines.extend(entries("settings of port", self.ports.changes(&other.ports)));
        lines.extend(entries("pinned LID of", self.pinned_lids.changes(&other.pinned_lids)));
        lines
    }

    /// Who enters, leaves or changes in which partition on the way to `other`: up to three lines for each.
    pub fn member_differences(&self, other: &Self) -> Vec<String> {
        let file = self.file_layer().changes(other.file_layer()).map(|(key, ..)| key);
        let api = self.api_partitions.changes(&other.api_partitions).map(|(key, ..)| key);
        let mut lines = Vec::new();
        for key in file.merge(api).dedup() {
            let [old, new] = [self, other].map(|policy| listed(policy, key));
            for (verb, sides) in
                [("gains", (false, true)), ("loses", (true, false)), ("has new terms for", (true, true))]
            {
                let mut members =
                    old.changes(&new).filter(|(_, old, new)| (old.is_some(), new.is_some()) == sides);
                let named = members.by_ref().take(NAMED_ENTRIES).map(|(selector, ..)| selector).join(", ");
                match members.count() {
                    _ if named.is_empty() => {}
                    0 => lines.push(format!("partition {key} {verb} {named}")),
                    rest => lines.push(format!("partition {key} {verb} {named} and {rest} more")),
                }
            }
        }
        lines
    }

    /// The settings that fit on a line, under the names of their flags. No key is among them.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let LinkPolicy { widths, speeds, .. } = &self.link;
        vec![
            ("subnet-prefix", self.subnet_prefix.to_string()),
            ("priority", self.priority.to_string()),
            ("lmc", self.lmc.to_string()),
            ("lmc-on-switches", self.lmc_on_switches.to_string()),
            ("sm-service-level", self.sm_service_level.to_string()),
            ("m-key-per-port", self.keys.m_key_per_port.to_string()),
            ("m-key-protection", self.keys.protection().to_string()),
            ("m-key-lease", self.keys.m_key_lease_seconds.to_string()),
            ("subnet-timeout", self.link.subnet_timeout.to_string()),
            ("switch-life-time", self.link.switch_life_time.to_string()),
            ("head-of-queue-life", self.link.head_of_queue_life.to_string()),
            ("leaf-head-of-queue-life", self.link.leaf_head_of_queue_life.to_string()),
            ("vl-stall-count", self.link.vl_stall_count.to_string()),
            ("leaf-vl-stall-count", self.link.leaf_vl_stall_count.to_string()),
            ("local-physical-errors", self.link.local_physical_errors.to_string()),
            ("overrun-errors", self.link.overrun_errors.to_string()),
            ("max-operational-vls", self.link.max_operational_vls.to_string()),
            ("link-widths", list(widths.iter().flat_map(|widths| widths.members()), "any")),
            ("link-speeds", list(speeds.iter().flatten(), "any")),
            ("change-mtu-live", self.link.change_mtu_live.to_string()),
            ("routing", list(&self.routing.engines, "auto")),
            ("allow-credit-loops", self.routing.allow_credit_loops.to_string()),
            ("qos", self.qos.is_some().to_string()),
            ("qos-policy", if self.qos_policy.is_some() { "a file" } else { "no file" }.to_owned()),
            ("max-rate-code", list(self.max_rate.map(|rate| rate.0), "any")),
            ("partitions", if self.file_partitions.is_some() { "a file" } else { "no file" }.to_owned()),
            ("partition-enforcement", format!("{:?}", self.enforcement).to_lowercase()),
            ("allow-both-pkeys", self.allow_both_pkeys.to_string()),
            ("share-solicited-node-mlids", self.share_solicited_node_mlids.to_string()),
            ("paused", self.paused.to_string()),
        ]
    }
}

fn list(items: impl IntoIterator<Item = impl Display>, empty: &str) -> String {
    let names: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if names.is_empty() { empty.to_owned() } else { names.join(",") }
}

fn entries<K: Display, V>(
    kind: &str,
    mut changes: impl Iterator<Item = (K, Option<V>, Option<V>)>,
) -> Vec<String> {
    let describe = |change| match change {
        (key, None, _) => format!("{kind} {key}: added"),
        (key, _, None) => format!("{kind} {key}: removed"),
        (key, ..) => format!("{kind} {key}: changed"),
    };
    let mut lines: Vec<_> = changes.by_ref().take(NAMED_ENTRIES).map(describe).collect();
    let rest = changes.count();
    lines.extend((rest > 0).then(|| format!("and {rest} more like it")));
    lines
}

/// The combined partition's last word on each selector that it lists.
fn listed(policy: &Policy, key: PKey) -> Shared<BTreeMap<Selector, (Membership, bool)>> {
    let members =
        [policy.file_layer(), &policy.api_partitions].into_iter().filter_map(|layer| layer.get(&key));
    let members = members.flat_map(|partition| &partition.members);
    BTreeMap::from_iter(members.map(|member| (member.selector, (member.membership, member.index0)))).into()
}

#[cfg(test)]
mod tests {
    use weft_mad::{Lid, Lmc, MKey, PortGuid, SmKey};

    use super::*;
    use crate::policy::{Member, Partition, Partitions};

    fn with_m_key(key: u64) -> Policy {
        Policy { keys: Keys { m_key: MKey(key), ..Keys::default() }, ..Policy::default() }
    }

    #[test]
    fn a_worker_with_no_settings_undoes_nothing_that_an_operator_did() {
        let tenants = Partitions::from([(PKey(0x10), Partition::default())]);
        let stored = Policy {
            subnet_prefix: SubnetPrefix(0xFEC0 << 48),
            file_partitions: Some(tenants.clone()),
            api_partitions: tenants,
            pinned_lids: BTreeMap::from([(PortGuid(1), Lid(7))]).into(),
            paused: true,
            ..Policy::default()
        };
        assert_eq!(stored.configured_like(&Policy::default()), stored);

        let given = Policy { subnet_prefix: SubnetPrefix(1), lmc: Lmc(2), ..Policy::default() };
        assert_eq!(
            stored.differences(&stored.configured_like(&given)),
            ["subnet-prefix: 0xfec0000000000000 -> 0x0000000000000001", "lmc: 0 -> 2"]
        );
    }

    #[test]
    fn replaced_m_keys_are_remembered_newest_first() {
        let rotate = |keys: &[u64]| {
            let last =
                keys.iter().fold(Policy::default(), |policy, &key| policy.configured_like(&with_m_key(key)));
            last.keys.former_m_keys.iter().map(|key| key.0).collect::<Vec<_>>()
        };
        assert_eq!(rotate(&[1, 2, 2, 0]), [2, 1]);
        assert_eq!(rotate(&[1, 2, 1]), [2]);
        assert_eq!(rotate(&[1, 2, 3, 4, 5, 6]), [5, 4, 3, 2]);
    }

    #[test]
    fn only_a_new_subnet_that_is_given_no_sa_key_gets_a_random_one() {
        let with_sa_key =
            |key| Policy { keys: Keys { sa_key: Some(key), ..Keys::default() }, ..Policy::default() };
        for random in [0, 1, 1 << 56, u64::MAX] {
            let keys = Policy::default().seeded(random).keys;
            assert!(keys.sa_key.is_some_and(|key| key != SmKey::NONE) && !keys.has_well_known_sa_key());
        }
        let stored = with_sa_key(SmKey(1)).seeded(77);
        assert!(stored.configured_like(&Policy::default()).keys.has_well_known_sa_key());
        assert_eq!(stored.configured_like(&with_sa_key(SmKey(9))).keys.sa_key, Some(SmKey(9)));
    }

    #[test]
    fn a_changed_key_is_named_but_not_shown() {
        assert_eq!(with_m_key(1234).differences(&with_m_key(5678)), ["m-key: changed"]);
    }

    #[test]
    fn members_are_named_by_what_happens_to_them() {
        let policy = |guids: std::ops::Range<u64>, last| {
            let mut members = Vec::from_iter(
                guids.map(|guid| Member::new(Selector::Port(PortGuid(guid)), Membership::Full)),
            );
            members.push(Member::new(Selector::Switches, last));
            Policy {
                api_partitions: [(PKey(5), Partition { members, ..Partition::default() })].into(),
                ..Policy::default()
            }
        };
        let lines = policy(1..3, Membership::Full).member_differences(&policy(2..15, Membership::Limited));
        assert!(
            lines[0].starts_with("partition 0x0005 gains 0x0000000000000003, ")
                && lines[0].ends_with("c and 2 more")
        );
        assert_eq!(
            lines[1..],
            ["partition 0x0005 loses 0x0000000000000001", "partition 0x0005 has new terms for switches"]
        );
    }

    #[test]
    fn partitions_stay_managed_after_the_last_one_is_deleted() {
        let api_partitions = Partitions::from([(PKey(0x10), Partition::default())]);
        let mut emptied = Policy::default();
        emptied.follow(&Policy { api_partitions, ..Policy::default() });
        assert!(emptied.configured_like(&Policy::default()).manages_partitions());
        assert!(!Policy::default().configured_like(&Policy::default()).manages_partitions());
    }
}
