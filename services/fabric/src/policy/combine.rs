//! How the default partition, the file's partitions and the API's make one set.

use std::collections::BTreeMap;

use itertools::Itertools;
use weft_mad::PKey;

use super::{GroupParameters, Member, Membership, Partition, Partitions, Policy, Selector};

impl Policy {
    /// Whether Weft decides what P_Key tables hold. Until it does, it leaves alone what it finds in them.
    pub fn manages_partitions(&self) -> bool {
        self.had_partitions || self.file_partitions.is_some() || !self.api_partitions.is_empty()
    }

    /// Whether some port is a tenant: an `index0` member of a partition other than the default.
    pub fn has_tenants(&self) -> bool {
        self.layers().any(Partitions::has_tenants)
    }

    /// Whether `port` itself is listed as a tenant, and not just a class that it is in.
    pub fn names_as_tenant(&self, port: weft_mad::PortGuid) -> bool {
        self.layers().any(|layer| layer.mentions(Selector::Port(port)).any(|(key, it)| it.is_tenancy(key)))
    }

    /// The file's partitions, then the API's.
    pub(crate) fn layers(&self) -> impl DoubleEndedIterator<Item = &Partitions> {
        self.file_partitions.iter().chain([&self.api_partitions])
    }

    /// What a port is in the default partition where no layer mentions it there.
    pub(crate) fn default_membership(&self, is_tenant: bool) -> Membership {
        if is_tenant || self.file_partitions.is_some() { Membership::Limited } else { Membership::Full }
    }

    /// The master's port is always a full member of the default partition, or no host could reach the SA.
    pub(crate) fn manager_membership(&self) -> Membership {
        let own = self.layers().rev().find_map(|layer| layer.mention(Selector::Manager, PKey::DEFAULT));
        own.map_or(Membership::Full, |mention| mention.membership.max(Membership::Full))
    }

    /// The base keys of the partitions in force, in order.
    pub fn partition_keys(&self) -> impl Iterator<Item = PKey> {
        self.layers().map(Partitions::keys).kmerge().merge([PKey::DEFAULT]).dedup()
    }

    /// All partitions in force, by base key. It copies every member, so prefer [`partition`](Self::partition).
    pub fn partitions(&self) -> BTreeMap<PKey, Partition> {
        self.partition_keys().filter_map(|key| Some((key, self.partition(key)?))).collect()
    }

    /// The partition in force under a base key.
    ///
    /// The file is laid over the default, and the API over the file: the last layer that mentions a port
    /// decides its membership, and the last that moves a setting off its default decides that setting.
    pub fn partition(&self, key: PKey) -> Option<Partition> {
        let mut partition = self.partition_settings(key)?;
        let members = &mut partition.members;
        if key == PKey::DEFAULT {
            let [others, tenants] = [false, true].map(|is_tenant| self.default_membership(is_tenant));
            members.push(Member::new(Selector::All, others));
            if tenants != others {
                members.extend(self.api_partitions.tenants().map(|selector| Member::new(selector, tenants)));
            }
        }
        members.extend(self.layers().filter_map(|layer| layer.get(&key)).flat_map(|layer| &layer.members));
        members.extend(
            (key == PKey::DEFAULT).then(|| Member::new(Selector::Manager, self.manager_membership())),
        );
        Some(partition)
    }

    /// Like [`partition`](Self::partition), without the members.
    pub fn partition_settings(&self, key: PKey) -> Option<Partition> {
        let mut partition = (key == PKey::DEFAULT).then(|| Partition {
            name: "Default".to_owned(),
            ipoib: self.file_partitions.is_none(),
            ..Partition::default()
        });
        for layer in self.layers().filter_map(|layer| layer.get(&key)) {
            partition.get_or_insert_default().overlay(layer);
        }
        let mut partition = partition?;
        if self.qos.is_none() {
            partition.parameters.service_level = 0;
            let inheriting = partition.groups.iter_mut().filter(|group| !group.has_own_service_level);
            inheriting.for_each(|group| group.parameters.service_level = 0);
        }
        Some(partition)
    }

    /// The service level of a partition's paths. It is 0 while QoS is off.
    pub fn service_level(&self, key: PKey) -> u8 {
        self.qos.as_ref().map_or(0, |_| self.asked_service_level(key))
    }

    /// The service level that a partition has once QoS is on.
    pub fn asked_service_level(&self, key: PKey) -> u8 {
        let layers = self.layers().rev().filter_map(|layer| layer.get(&key));
        layers.map(|layer| layer.parameters.service_level).find(|&level| level != 0).unwrap_or(0)
    }

    /// The keys, in order, whose [`partition_settings`](Self::partition_settings) differ in `new`.
    pub fn changed_partition_settings(&self, new: &Self) -> Vec<PKey> {
        let mut keys = vec![PKey::DEFAULT];
        if self.qos.is_some() != new.qos.is_some() {
            keys.extend([self, new].into_iter().flat_map(|policy| policy.partition_keys()));
        }
        let changes = self
            .file_layer()
            .changes(new.file_layer())
            .chain(self.api_partitions.changes(&new.api_partitions));
        keys.extend(changes.map(|(key, ..)| key));
        keys.sort_unstable();
        keys.dedup();
        keys.retain(|&key| self.partition_settings(key) != new.partition_settings(key));
        keys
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
    use crate::policy::{PreconfiguredGroup, Qos};

    const RED: PKey = PKey(0x10);

    fn red(guid: u64, parameters: GroupParameters) -> Partitions {
        let members = vec![Member::new(Selector::Port(PortGuid(guid)), Membership::Full)];
        Partitions::from([(RED, Partition { members, parameters, ..Partition::default() })])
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
    fn without_qos_a_group_keeps_its_own_service_level_and_loses_its_partitions() {
        let parameters = GroupParameters { service_level: 3, ..GroupParameters::default() };
        let groups = [("ff12::1", true), ("ff12::2", false)].map(|(mgid, has_own_service_level)| {
            PreconfiguredGroup { mgid: mgid.parse().unwrap(), parameters, has_own_service_level }
        });
        let mut off = Policy { api_partitions: red(1, parameters), ..Policy::default() };
        off.api_partitions.edit(RED, |partition| partition.groups = groups.into());
        let on = Policy { qos: Some(Qos::default()), ..off.clone() };
        let levels = |policy: &Policy| {
            let groups = policy.partition_settings(RED).unwrap().groups;
            [
                policy.service_level(RED),
                groups[0].parameters.service_level,
                groups[1].parameters.service_level,
            ]
        };
        assert_eq!([levels(&off), levels(&on)], [[0, 3, 0], [3, 3, 3]]);
        assert_eq!(off.changed_partition_settings(&on), [RED]);
    }

    #[test]
    fn a_new_member_changes_no_settings_and_only_index0_makes_it_a_tenant() {
        let old = Policy { api_partitions: red(1, GroupParameters::default()), ..Policy::default() };
        let mut new = old.clone();
        let tenant = Member { index0: true, ..Member::new(Selector::Port(PortGuid(2)), Membership::Full) };
        new.api_partitions.edit(RED, |partition| partition.members.push(tenant));
        assert_eq!(old.changed_partition_settings(&new), []);
        assert_eq!((old.has_tenants(), new.has_tenants()), (false, true));
        new.api_partitions.remove(&RED);
        assert_eq!((old.changed_partition_settings(&new), new.has_tenants()), (vec![RED], false));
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
