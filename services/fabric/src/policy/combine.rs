//! How the default partition, the file's partitions and the API's make one set.

use std::collections::BTreeMap;

use weft_mad::PKey;

use super::{GroupParameters, Member, Membership, Partition, Policy, Selector};

impl Policy {
    /// Whether Weft decides what P_Key tables hold. Until it does, it leaves alone what it finds in them.
    pub fn manages_partitions(&self) -> bool {
        self.had_partitions || self.file_partitions.is_some() || !self.api_partitions.is_empty()
    }

    /// The partitions in force, by base key.
    ///
    /// The file is laid over the default, and the API over the file: the last layer that mentions a port
    /// decides its membership, and the last that moves a setting off its default decides that setting.
    /// The master's port is always a full member of the default partition, or no host could reach the SA.
    pub fn partitions(&self) -> BTreeMap<PKey, Partition> {
        let is_open = self.file_partitions.is_none();
        let everyone = if is_open { Membership::Full } else { Membership::Limited };
        let default = Partition {
            name: "Default".to_owned(),
            members: vec![Member::new(Selector::All, everyone)],
            ipoib: is_open,
            ..Partition::default()
        };
        let mut partitions = BTreeMap::from([(PKey::DEFAULT, default)]);
        for (&key, layer) in self.file_partitions.iter().flatten().chain(&self.api_partitions) {
            partitions.entry(key).or_default().overlay(layer);
        }

        let members = &mut partitions.entry(PKey::DEFAULT).or_default().members;
        let own = members.iter().rfind(|member| member.selector == Selector::Manager);
        let membership = own.map_or(Membership::Full, |member| member.membership.max(Membership::Full));
        members.push(Member::new(Selector::Manager, membership));

        if self.qos.is_none() {
            for partition in partitions.values_mut() {
                partition.parameters.service_level = 0;
                partition.groups.iter_mut().for_each(|group| group.parameters.service_level = 0);
            }
        }
        partitions
    }
}

impl Member {
    pub fn new(selector: Selector, membership: Membership) -> Self {
        Self { selector, membership, index0: false }
    }
}

impl Partition {
    fn overlay(&mut self, layer: &Self) {
        let (plain, own, new) = (GroupParameters::default(), &mut self.parameters, &layer.parameters);
        adopt(&mut own.mtu, &new.mtu, &plain.mtu);
        adopt(&mut own.rate, &new.rate, &plain.rate);
        adopt(&mut own.service_level, &new.service_level, &plain.service_level);
        adopt(&mut own.q_key, &new.q_key, &plain.q_key);
        adopt(&mut own.traffic_class, &new.traffic_class, &plain.traffic_class);
        adopt(&mut own.flow_label, &new.flow_label, &plain.flow_label);
        adopt(&mut self.name, &layer.name, &String::new());
        adopt(&mut self.scopes, &layer.scopes, &Vec::new());
        self.ipoib |= layer.ipoib;
        self.members.extend(&layer.members);
        self.groups.retain(|group| layer.groups.iter().all(|new| new.mgid != group.mgid));
        self.groups.extend(&layer.groups);
    }
}

fn adopt<T: Clone + PartialEq>(setting: &mut T, new: &T, default: &T) {
    if new != default {
        setting.clone_from(new);
    }
}

#[cfg(test)]
mod tests {
    use weft_mad::{Mtu, PortGuid};

    use super::*;
    use crate::policy::Qos;

    const RED: PKey = PKey(0x10);

    fn red(guid: u64, parameters: GroupParameters) -> BTreeMap<PKey, Partition> {
        let members = vec![Member::new(Selector::Port(PortGuid(guid)), Membership::Full)];
        BTreeMap::from([(RED, Partition { members, parameters, ..Partition::default() })])
    }

    #[test]
    fn a_file_closes_the_default_partition_and_the_api_does_not() {
        let tenants = red(1, GroupParameters::default());
        let open =
            &Policy { api_partitions: tenants.clone(), ..Policy::default() }.partitions()[&PKey::DEFAULT];
        assert_eq!((open.members[0].membership, open.ipoib), (Membership::Full, true));
        let closed =
            &Policy { file_partitions: Some(tenants), ..Policy::default() }.partitions()[&PKey::DEFAULT];
        assert_eq!((closed.members[0].membership, closed.ipoib), (Membership::Limited, false));
    }

    #[test]
    fn the_api_adds_to_a_partition_of_the_file_and_keeps_its_other_settings() {
        let plain = GroupParameters::default();
        let mut policy = Policy {
            file_partitions: Some(red(
                1,
                GroupParameters { mtu: Mtu::BYTES_4096, service_level: 1, ..plain },
            )),
            api_partitions: red(2, GroupParameters { service_level: 3, ..plain }),
            qos: Some(Qos::default()),
            ..Policy::default()
        };
        let combined = &policy.partitions()[&RED];
        let selectors: Vec<_> = combined.members.iter().map(|member| member.selector).collect();
        assert_eq!(selectors, [1, 2].map(|guid| Selector::Port(PortGuid(guid))));
        assert_eq!(combined.parameters, GroupParameters { mtu: Mtu::BYTES_4096, service_level: 3, ..plain });

        policy.qos = None;
        assert_eq!(policy.partitions()[&RED].parameters.service_level, 0);
    }
}
