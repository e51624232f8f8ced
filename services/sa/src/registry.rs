//! Everything that hosts have registered, at one moment.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;
use serde::{Deserialize, Serialize};
use weft_mad::{Gid, GuidBlock, Lid, PKey, PortGuid};

use crate::{Alias, Change, Group, Member, Record, RecordKey, Service, Subscription};

/// Clones share each kind of record until one of that kind is changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Record>", into = "Vec<Record>")]
pub struct Registry {
    groups: Arc<BTreeMap<Gid, Group>>,
    members: Arc<BTreeMap<(Gid, PortGuid), Member>>,
    services: Arc<BTreeMap<(u64, Gid, PKey), Service>>,
    subscriptions: Arc<BTreeMap<(PortGuid, u16), Subscription>>,
    aliases: Arc<BTreeMap<(PortGuid, u8), Alias>>,
    /// The port that has each alias.
    alias_owners: Arc<BTreeMap<PortGuid, PortGuid>>,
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

    pub fn aliases(&self) -> impl ExactSizeIterator<Item = &Alias> {
        self.aliases.values()
    }

    pub fn aliases_of(&self, port: PortGuid) -> impl Iterator<Item = &Alias> {
        self.aliases.range((port, 0)..=(port, u8::MAX)).map(|(_, alias)| alias)
    }

    /// The port of which `guid` is an alias, or else `guid` itself.
    pub fn physical(&self, guid: PortGuid) -> PortGuid {
        self.alias_owners.get(&guid).copied().unwrap_or(guid)
    }

    /// What a block of the GUIDInfo of `port` is to hold.
    pub fn guid_block(&self, port: PortGuid, block: u8) -> GuidBlock {
        let mut guids = [PortGuid(0); 8];
        guids[0] = if block == 0 { port } else { guids[0] };
        for alias in self.aliases_of(port).filter(|alias| alias.index / GuidBlock::GUIDS == block) {
            guids[usize::from(alias.index % GuidBlock::GUIDS)] = alias.guid;
        }
        GuidBlock::new(guids)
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
                .extend(self.members_of(group.mgid).map(|member| self.physical(member.port)));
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
            .chain(self.aliases().copied().map(Record::Alias))
    }

    pub fn get(&self, key: RecordKey) -> Option<Record> {
        match key {
            RecordKey::Group(mgid) => self.group(mgid).copied().map(Record::Group),
            RecordKey::Alias(port, index) => self.aliases.get(&(port, index)).copied().map(Record::Alias),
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
        if let RecordKey::Alias(port, index) = key
            && let Some(old) = self.aliases.get(&(port, index)).filter(|old| self.physical(old.guid) == port)
        {
            remove(&mut self.alias_owners, old.guid);
        }
        match change {
            Change::Put(Record::Alias(alias)) => {
                put(&mut self.aliases, (alias.port, alias.index), alias);
                put(&mut self.alias_owners, alias.guid, alias.port);
            }
            Change::Remove(RecordKey::Alias(port, index)) => remove(&mut self.aliases, (port, index)),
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
