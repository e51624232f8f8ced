//! Edits of the API's layer of partitions. They add to what the file says, and never take from it.

use std::collections::BTreeSet;

use weft_fabric::Policy;
use weft_fabric::policy::{Member, Partition, Selector};
use weft_mad::{Mtu, PKey, Rate};
use weft_manager::OperationError;

type Edited = Result<(), OperationError>;

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Name(String),
    Ipoib(bool),
    Mtu(Mtu),
    Rate(Rate),
    ServiceLevel(u8),
}

impl Setting {
    pub fn apply(self, partition: &mut Partition) {
        match self {
            Self::Name(name) => partition.name = name,
            Self::Ipoib(ipoib) => partition.ipoib = ipoib,
            Self::Mtu(mtu) => partition.parameters.mtu = mtu,
            Self::Rate(rate) => partition.parameters.rate = rate,
            Self::ServiceLevel(level) => partition.parameters.service_level = level,
        }
    }
}

fn in_file(policy: &Policy, key: PKey) -> Option<&Partition> {
    policy.file_partitions.as_ref()?.get(&key)
}

pub fn is_configured(policy: &Policy, key: PKey) -> bool {
    key == PKey::DEFAULT || in_file(policy, key).is_some()
}

pub fn exists(policy: &Policy, key: PKey) -> bool {
    is_configured(policy, key) || policy.api_partitions.contains_key(&key)
}

pub fn missing(key: PKey) -> OperationError {
    OperationError::NotFound(format!("there is no partition {key}; see `weft partition list`"))
}

fn belongs_to_the_file(what: impl std::fmt::Display) -> OperationError {
    OperationError::Refused(format!(
        "{what} is for the partition file to decide; edit that and run `weft apply`"
    ))
}

fn already_has(policy: &Policy, key: PKey, settings: &[Setting]) -> bool {
    policy.partition_settings(key).is_some_and(|mut present| {
        present.parameters.service_level = policy.asked_service_level(key);
        let mut wanted = present.clone();
        settings.iter().cloned().for_each(|setting| setting.apply(&mut wanted));
        wanted == present
    })
}

fn set(policy: &mut Policy, key: PKey, settings: Vec<Setting>) {
    policy.api_partitions.edit(key, |layer| settings.into_iter().for_each(|setting| setting.apply(layer)));
}

pub fn create(policy: &mut Policy, key: PKey, settings: Vec<Setting>) -> Edited {
    if !exists(policy, key) {
        set(policy, key, settings);
    } else if !already_has(policy, key, &settings) {
        return Err(OperationError::AlreadyExists(format!(
            "partition {key} exists with other settings; update it, or choose another key"
        )));
    }
    Ok(())
}

pub fn update(policy: &mut Policy, key: PKey, settings: Vec<Setting>) -> Edited {
    if !exists(policy, key) {
        return Err(missing(key));
    } else if !is_configured(policy, key) {
        set(policy, key, settings);
    } else if !already_has(policy, key, &settings) {
        return Err(belongs_to_the_file(format_args!("each setting of partition {key}")));
    }
    Ok(())
}

pub fn delete(policy: &mut Policy, key: PKey) -> Edited {
    match policy.api_partitions.remove(&key) {
        true => Ok(()),
        false if is_configured(policy, key) => {
            Err(belongs_to_the_file(format_args!("all of partition {key}")))
        }
        false => Err(missing(key)),
    }
}

/// Members are kept in order of selector, classes first. So a port's own entry holds over its class's, and a
/// repeated call changes nothing.
pub fn add(policy: &mut Policy, key: PKey, members: Vec<Member>) -> Edited {
    if !exists(policy, key) {
        return Err(missing(key));
    }
    if !members.is_empty() {
        policy.api_partitions.edit(key, |Partition { members: held, .. }| {
            held.splice(..0, members.into_iter().rev());
            held.sort_by_key(|member| member.selector);
            held.dedup_by_key(|member| member.selector);
        });
    }
    Ok(())
}

pub fn remove(
    policy: &mut Policy,
    key: PKey,
    selectors: &BTreeSet<Selector>,
    delete_if_empty: bool,
) -> Edited {
    if !exists(policy, key) {
        return Err(missing(key));
    }
    // Success must mean that the port is out, or an orchestrator would hand it to another tenant.
    let mut filed = in_file(policy, key).into_iter().flat_map(|partition| &partition.members);
    if let Some(member) = filed.find(|member| selectors.contains(&member.selector)) {
        return Err(belongs_to_the_file(format_args!("whether {} is in partition {key}", member.selector)));
    }
    let is_configured = is_configured(policy, key);
    if let Some(mut layer) = policy.api_partitions.get(&key).cloned() {
        layer.members.retain(|member| !selectors.contains(&member.selector));
        let is_spent = if is_configured {
            layer == Partition::default()
        } else {
            delete_if_empty && layer.members.is_empty()
        };
        if is_spent {
            policy.api_partitions.remove(&key);
        } else {
            policy.api_partitions.insert(key, layer);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use weft_fabric::policy::Membership::{self, Full, Limited};
    use weft_mad::PortGuid;

    use super::*;

    const RED: PKey = PKey(0x10);

    fn port(guid: u64, membership: Membership) -> Member {
        Member::new(Selector::Port(PortGuid(guid)), membership)
    }

    #[test]
    fn the_latest_word_on_a_port_holds_over_its_class_and_repeating_it_changes_nothing() {
        let mut policy = Policy::default();
        create(&mut policy, RED, vec![Setting::Ipoib(true)]).unwrap();
        add(&mut policy, RED, vec![port(2, Full), port(1, Full)]).unwrap();
        let all = Member::new(Selector::All, Limited);
        let again = vec![port(2, Full), port(2, Limited), all];
        add(&mut policy, RED, again.clone()).unwrap();
        assert_eq!(policy.api_partitions[&RED].members, [all, port(1, Full), port(2, Limited)]);

        let before = policy.clone();
        create(&mut policy, RED, vec![Setting::Ipoib(true)]).unwrap();
        add(&mut policy, RED, again).unwrap();
        assert_eq!(policy, before);
        let clash = create(&mut policy, RED, vec![Setting::Ipoib(false)]);
        assert!(matches!(clash, Err(OperationError::AlreadyExists(_))));
    }

    #[test]
    fn the_api_takes_back_only_what_it_added_to_a_partition_of_the_file() {
        let filed = Partition { members: vec![port(1, Full)], ..Partition::default() };
        let original = Policy { file_partitions: Some([(RED, filed)].into()), ..Policy::default() };
        let mut policy = original.clone();
        for refused in [
            remove(&mut policy, RED, &[port(1, Full).selector].into(), false),
            update(&mut policy, RED, vec![Setting::ServiceLevel(3)]),
            delete(&mut policy, RED),
        ] {
            assert!(matches!(refused, Err(OperationError::Refused(_))));
        }
        add(&mut policy, RED, vec![port(2, Full)]).unwrap();
        assert_eq!(policy.partitions()[&RED].members.len(), 2);
        remove(&mut policy, RED, &[port(2, Full).selector].into(), false).unwrap();
        assert_eq!(policy, original);
    }
}
