//! The settings that files and flags decide, taken one by one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{InvalidPolicy, Policy};

struct Setting {
    /// In the policy's JSON.
    path: &'static str,
    differs: fn(&Policy, &Policy) -> bool,
    take: fn(&mut Policy, &Policy),
    fingerprint: fn(&Policy) -> String,
}

macro_rules! settings {
    ($($field:ident $(. $inner:ident)?),* $(,)?) => {
        &[$(Setting {
            path: concat!(stringify!($field) $(, ".", stringify!($inner))?),
            differs: |one, other| one.$field$(.$inner)? != other.$field$(.$inner)?,
            take: |policy, given| policy.$field$(.$inner)?.clone_from(&given.$field$(.$inner)?),
            fingerprint: |policy| fingerprint(&policy.$field$(.$inner)?),
        }),*]
    };
}

const SETTINGS: &[Setting] = settings![
    subnet_prefix,
    priority,
    lmc,
    lmc_on_switches,
    sm_service_level,
    keys.m_key,
    keys.m_key_per_port,
    keys.m_key_protection,
    keys.m_key_lease_seconds,
    keys.sm_key,
    keys.sa_key,
    link.subnet_timeout,
    link.switch_life_time,
    link.head_of_queue_life,
    link.leaf_head_of_queue_life,
    link.vl_stall_count,
    link.leaf_vl_stall_count,
    link.local_physical_errors,
    link.overrun_errors,
    link.max_operational_vls,
    link.widths,
    link.speeds,
    link.change_mtu_live,
    routing.engines,
    routing.roots,
    routing.allow_credit_loops,
    routing.lfts,
    qos,
    qos_policy,
    max_rate,
    file_partitions,
    enforcement,
    allow_both_pkeys,
    share_solicited_node_mlids,
    node_names,
];

fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("a policy has only strings for map keys");
    hex::encode(&Sha256::digest(json)[..16])
}

/// What a worker's own files and flags said: a fingerprint of each setting that they moved off its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Given(BTreeMap<String, String>);

impl Given {
    pub fn of(own: &Policy) -> Self {
        let default = Policy::default();
        let moved = SETTINGS.iter().filter(|setting| (setting.differs)(own, &default));
        Self(moved.map(|setting| (setting.path.to_owned(), (setting.fingerprint)(own))).collect())
    }
}

impl Policy {
    /// This stored policy with those of `own`'s settings that have changed since the start that `last` records.
    /// Without a record, every setting that `own` moves off its default counts as changed.
    #[must_use]
    pub fn restarted_with(&self, own: &Self, last: Option<&Given>) -> Self {
        let now = Given::of(own);
        self.taking(own, |path| now.0.get(path) != last.and_then(|last| last.0.get(path)))
    }

    /// It changes with any setting of files and flags, other than the file's partitions, forwarding tables and the
    /// names of nodes.
    pub fn settings_fingerprint(&self) -> String {
        fingerprint(&Given::of(&self.without_tables()))
    }

    /// The paths, in the policy's JSON, of the settings of files and flags that differ in `other`.
    pub fn differing_settings(&self, other: &Self) -> impl Iterator<Item = &'static str> {
        SETTINGS.iter().filter(|setting| (setting.differs)(self, other)).map(|setting| setting.path)
    }

    /// Like [`configured_like`](Self::configured_like), for the settings at `paths` alone.
    pub fn with_settings(&self, given: &Self, paths: &[String]) -> Result<Self, InvalidPolicy> {
        match paths.iter().find(|path| SETTINGS.iter().all(|setting| setting.path != *path)) {
            Some(path) => Err(InvalidPolicy(format!("{path:.100?} is no setting of files and flags"))),
            None => Ok(self.taking(given, |path| paths.iter().any(|named| named == path))),
        }
    }

    fn taking(&self, given: &Self, is_taken: impl Fn(&str) -> bool) -> Self {
        let mut mixed = self.clone();
        for setting in SETTINGS.iter().filter(|setting| is_taken(setting.path)) {
            (setting.take)(&mut mixed, given);
        }
        self.configured_like(&mixed)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use weft_mad::{Lmc, MKey, PKey, Priority};

    use super::*;
    use crate::policy::Partition;

    #[test]
    fn every_field_is_a_setting_unless_the_api_or_weft_decides_it() {
        let json = serde_json::to_value(Policy::default()).unwrap();
        let mut fields = BTreeSet::new();
        for (name, value) in json.as_object().unwrap() {
            match value.as_object().filter(|inner| !inner.is_empty()) {
                Some(inner) => fields.extend(inner.keys().map(|inner| format!("{name}.{inner}"))),
                None => drop(fields.insert(name.clone())),
            }
        }
        fields.retain(|field| SETTINGS.iter().all(|setting| setting.path != field));
        let others =
            ["api_partitions", "had_partitions", "keys.former_m_keys", "paused", "pinned_lids", "ports"];
        assert_eq!(Vec::from_iter(fields), others);
    }

    #[test]
    fn a_restart_takes_only_the_flags_that_changed() {
        let file = |key| Some([(PKey(key), Partition::default())].into());
        let first =
            Policy { lmc: Lmc(1), priority: Priority(3), file_partitions: file(1), ..Policy::default() };
        let last = Given::of(&first);
        let mut applied = Policy { priority: Priority(9), file_partitions: file(2), ..first.clone() };
        applied.keys.m_key = MKey(7);
        assert_eq!(applied.restarted_with(&first, Some(&last)), applied);

        let second = Policy { lmc: Lmc(0), sm_service_level: 2, file_partitions: file(3), ..first };
        let restarted = applied.restarted_with(&second, Some(&last));
        assert_eq!(
            Vec::from_iter(applied.differing_settings(&restarted)),
            ["lmc", "sm_service_level", "file_partitions"]
        );
    }

    #[test]
    fn without_a_record_what_the_flags_leave_out_stays_as_it_is_stored() {
        let mut stored = Policy { lmc: Lmc(1), priority: Priority(9), ..Policy::default() };
        stored.keys.m_key_lease_seconds = 0;
        let own = Policy { priority: Priority(3), ..Policy::default() };
        assert_eq!(stored.differences(&stored.restarted_with(&own, None)), ["priority: 9 -> 3"]);
    }

    #[test]
    fn the_record_shows_no_key() {
        let mut own = Policy::default();
        own.keys.m_key = MKey(0x1234_5678_9ABC);
        let record = serde_json::to_string(&Given::of(&own)).unwrap();
        assert!(record.starts_with(r#"{"keys.m_key":""#), "{record}");
        assert!(!record.contains("123456789abc") && !record.contains(&own.keys.m_key.0.to_string()));
    }

    #[test]
    fn named_settings_are_taken_alone_and_a_wrong_name_is_refused() {
        let stored = Policy { lmc: Lmc(1), ..Policy::default() };
        let given = Policy { priority: Priority(3), paused: true, ..Policy::default() };
        let taken = stored.with_settings(&given, &["priority".into()]).unwrap();
        assert_eq!(stored.differences(&taken), ["priority: 0 -> 3"]);
        assert!(stored.with_settings(&given, &["paused".into()]).is_err());
    }
}
