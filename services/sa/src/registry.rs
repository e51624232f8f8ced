//! Everything that hosts have registered, at one moment.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;
use serde::{Deserialize, Serialize};
use weft_mad::{Gid, Lid, PKey, PortGuid};

use crate::{Change, Group, Member, Record, RecordKey, Service, Subscription};

/// Clones share each kind of record until one of that kind is changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Record>", into = "Vec<Record>")]
pub struct Registry {
    groups: Arc<BTreeMap<Gid, Group>>,
    members: Arc<BTreeMap<(Gid, PortGuid), Member>>,
    services: Arc<BTreeMap<(u64, Gid, PKey), Service>>,
    subscriptions: Arc<BTreeMap<(PortGuid, u16), Subscription>>,
    /// The hashes of the keys of all members and subscriptions, combined so that one can be taken out again.
    fingerprint: u64,
}

/// FxHash alone is so nearly linear that two ports which swapped their groups could go unnoticed.
fn mixed_hash(key: RecordKey) -> u64 {
    let mut hasher = FxHasher::default();
    key.hash(&mut hasher);
    let mix = |value: u64| (value ^ value >> 31).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    mix(mix(hasher.finish()))
}

impl Registry {
    pub fn groups(&self) -> impl ExactSizeIterator<Item = &Group> {
        self.groups.values()
    }

    pub fn group(&self, mgid: Gid) -> Option<&Group> {
        self.groups.get(&mgid)
    }

    pub(crate) fn groups_between(&self, first: Gid, last: Gid) -> impl Iterator<Item = &Group> {
        self.groups.range(first..=last).map(|(_, group)| group)
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.members.values()
    }

    pub fn members_of(&self, mgid: Gid) -> impl Iterator<Item = &Member> {
        self.members.range((mgid, PortGuid(0))..=(mgid, PortGuid(u64::MAX))).map(|(_, member)| member)
    }

    pub fn member(&self, mgid: Gid, port: PortGuid) -> Option<&Member> {
        self.members.get(&(mgid, port))
    }

    pub fn services(&self) -> impl ExactSizeIterator<Item = &Service> {
        self.services.values()
    }

    pub fn subscriptions(&self) -> impl ExactSizeIterator<Item = &Subscription> {
        self.subscriptions.values()
    }

    pub fn subscriptions_of(&self, port: PortGuid) -> impl Iterator<Item = &Subscription> {
        self.subscriptions.range((port, 0)..=(port, u16::MAX)).map(|(_, subscription)| subscription)
    }

    /// The same for two registries in which the same ports have joined and subscribed.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Every MLID in use, with the ports that its tree must reach, in order. A group may have none.
    pub fn multicast_members(&self) -> BTreeMap<Lid, Vec<PortGuid>> {
        let mut trees = BTreeMap::<Lid, Vec<PortGuid>>::new();
        for group in self.groups() {
            trees
                .entry(group.mlid)
                .or_default()
                .extend(self.members_of(group.mgid).map(|member| member.port));
        }
        for ports in trees.values_mut() {
            ports.sort_unstable();
            ports.dedup();
        }
        trees
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        (self.groups().copied().map(Record::Group))
            .chain(self.members().copied().map(Record::Member))
            .chain(self.services().copied().map(Record::Service))
            .chain(self.subscriptions().copied().map(Record::Subscription))
    }

    pub fn get(&self, key: RecordKey) -> Option<Record> {
        match key {
            RecordKey::Group(mgid) => self.group(mgid).copied().map(Record::Group),
            RecordKey::Member(mgid, port) => self.member(mgid, port).copied().map(Record::Member),
            RecordKey::Service(id, gid, pkey) => {
                self.services.get(&(id, gid, pkey)).copied().map(Record::Service)
            }
            RecordKey::Subscription(port, number) => {
                self.subscriptions.get(&(port, number)).copied().map(Record::Subscription)
            }
        }
    }

    /// Applies no rule: `Registrar` decides what may change.
    pub fn apply(&mut self, change: Change) {
        fn put<K: Clone + Ord, V: Clone>(map: &mut Arc<BTreeMap<K, V>>, key: K, value: V) {
            Arc::make_mut(map).insert(key, value);
        }
        fn remove<K: Clone + Ord, V: Clone>(map: &mut Arc<BTreeMap<K, V>>, key: K) {
            Arc::make_mut(map).remove(&key);
        }
        let key = change.key();
        if matches!(key, RecordKey::Member(..) | RecordKey::Subscription(..))
            && self.get(key).is_some() != matches!(change, Change::Put(_))
        {
            self.fingerprint ^= mixed_hash(key);
        }
        match change {
            Change::Put(Record::Group(group)) => put(&mut self.groups, group.mgid, group),
            Change::Put(Record::Member(member)) => put(&mut self.members, (member.mgid, member.port), member),
            Change::Put(Record::Service(service @ Service { record, .. })) => {
                put(&mut self.services, (record.id(), record.gid(), record.pkey()), service);
            }
            Change::Put(Record::Subscription(subscription)) => {
                put(&mut self.subscriptions, (subscription.subscriber, subscription.number), subscription);
            }
            Change::Remove(RecordKey::Group(mgid)) => remove(&mut self.groups, mgid),
            Change::Remove(RecordKey::Member(mgid, port)) => remove(&mut self.members, (mgid, port)),
            Change::Remove(RecordKey::Service(id, gid, pkey)) => remove(&mut self.services, (id, gid, pkey)),
            Change::Remove(RecordKey::Subscription(port, number)) => {
                remove(&mut self.subscriptions, (port, number));
            }
        }
    }
}

impl FromIterator<Record> for Registry {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut registry = Self::default();
        records.into_iter().for_each(|record| registry.apply(Change::Put(record)));
        registry
    }
}

impl From<Vec<Record>> for Registry {
    fn from(records: Vec<Record>) -> Self {
        records.into_iter().collect()
    }
}

impl From<Registry> for Vec<Record> {
    fn from(registry: Registry) -> Self {
        registry.records().collect()
    }
}
