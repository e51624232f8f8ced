//! The registry while it changes: its indexes, its quotas, and what has changed since it was last stored.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use weft_mad::{Gid, Lid, PortGuid};

use crate::limits::{self, Quota};
use crate::refusal::Reason;
use crate::{Change, Record, RecordKey, Registry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Group,
    Membership,
    Service,
    Subscription,
    Alias,
}

#[derive(Default)]
struct Counts<K>(BTreeMap<K, usize>);

impl<K: Copy + Ord> Counts<K> {
    fn get(&self, key: K) -> usize {
        self.0.get(&key).copied().unwrap_or(0)
    }

    fn add(&mut self, key: K, step: isize) {
        let count = self.get(key).saturating_add_signed(step);
        if count == 0 {
            self.0.remove(&key)
        } else {
            self.0.insert(key, count)
        };
    }
}

pub struct Ledger {
    registry: Registry,
    usage: Counts<(Kind, PortGuid)>,
    full_members: Counts<Gid>,
    groups_per_mlid: Counts<Lid>,
    memberships: BTreeSet<(PortGuid, Gid)>,
    changed: BTreeSet<RecordKey>,
    changed_mlids: BTreeSet<Lid>,
}

impl Ledger {
    pub fn new(registry: Registry) -> Self {
        let mut ledger = Self {
            registry: registry.clone(),
            usage: Counts(BTreeMap::new()),
            full_members: Counts::default(),
            groups_per_mlid: Counts::default(),
            memberships: BTreeSet::new(),
            changed: BTreeSet::new(),
            changed_mlids: BTreeSet::new(),
        };
        registry.records().for_each(|record| ledger.count(&record, 1));
        ledger
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn put(&mut self, record: Record) {
        self.apply(Change::Put(record));
    }

    pub fn remove(&mut self, key: RecordKey) {
        self.apply(Change::Remove(key));
    }

    fn apply(&mut self, change: Change) {
        let old = self.registry.get(change.key());
        let new = if let Change::Put(record) = change { Some(record) } else { None };
        if old == new {
            return;
        }
        // A tree reaches every member, whatever its join state.
        if old.is_some() != new.is_some() {
            self.changed_mlids.extend(match old.or(new) {
                Some(Record::Group(group)) => Some(group.mlid),
                Some(Record::Member(member)) => self.registry.group(member.mgid).map(|group| group.mlid),
                _ => None,
            });
        }
        old.inspect(|record| self.count(record, -1));
        new.inspect(|record| self.count(record, 1));
        self.changed.insert(change.key());
        self.registry.apply(change);
    }

    fn count(&mut self, record: &Record, step: isize) {
        match *record {
            Record::Group(group) => self.groups_per_mlid.add(group.mlid, step),
            Record::Member(member) => {
                self.full_members.add(member.mgid, step * isize::from(member.join_state.is_full()));
                let membership = (member.port, member.mgid);
                if step > 0 {
                    self.memberships.insert(membership)
                } else {
                    self.memberships.remove(&membership)
                };
            }
            Record::Service(_) | Record::Subscription(_) | Record::Alias(_) => {}
        }
        if let Some(account) = account(record) {
            self.usage.add(account, step);
        }
    }

    /// Checks that `record` fits the quotas, on switches that have `mlid_count` MLIDs.
    pub fn admit(&self, record: &Record, mlid_count: usize, is_tenant: bool) -> Result<(), Reason> {
        let old = self.registry.get(record.key());
        let Some((kind, port)) = account(record).filter(|&new| old.as_ref().and_then(account) != Some(new))
        else {
            return Ok(());
        };
        let (quota, total, what) = match kind {
            Kind::Group => {
                let per_port = limits::GROUPS.per_port.min(mlid_count.div_ceil(4));
                (Quota { per_port, ..limits::GROUPS }, self.registry.groups().len(), "groups")
            }
            Kind::Membership => (limits::MEMBERSHIPS, self.registry.members().len(), "memberships"),
            Kind::Alias => (limits::ALIASES, self.registry.aliases().len(), "alias GUIDs"),
            Kind::Service => (limits::SERVICES, self.registry.services().len(), "services"),
            Kind::Subscription => {
                (limits::SUBSCRIPTIONS, self.registry.subscriptions().len(), "subscriptions")
            }
        };
        let (limit, whom) = match is_tenant {
            true => (quota.per_port.div_ceil(limits::TENANT_DIVISOR), "a tenant's port"),
            false => (quota.per_port, "one port"),
        };
        if self.usage.get((kind, port)) >= limit {
            Err(Reason::Quota { limit, what, whom })
        } else if total >= quota.total && old.is_none() {
            Err(Reason::Quota { limit: quota.total, what, whom: "the subnet" })
        } else {
            Ok(())
        }
    }

    pub fn has_full_member(&self, mgid: Gid) -> bool {
        self.full_members.get(mgid) > 0
    }

    pub fn lowest_free_mlid(&self) -> Option<Lid> {
        let mut used = self.groups_per_mlid.0.range(Lid::FIRST_MULTICAST..).map(|(&mlid, _)| mlid);
        (Lid::FIRST_MULTICAST.0..Lid::PERMISSIVE.0).map(Lid).find(|&mlid| used.next() != Some(mlid))
    }

    pub fn groups_of(&self, port: PortGuid) -> Vec<Gid> {
        self.memberships.range((port, Gid(0))..=(port, Gid(u128::MAX))).map(|&(_, mgid)| mgid).collect()
    }

    /// The records that changed since the last call, and the MLIDs whose trees did.
    pub fn take_changes(&mut self) -> (Vec<Change>, BTreeSet<Lid>) {
        let changes = take(&mut self.changed).into_iter();
        let changes = changes.map(|key| self.registry.get(key).map_or(Change::Remove(key), Change::Put));
        (changes.collect(), take(&mut self.changed_mlids))
    }
}

/// Whose quota a record counts against: the port that asked for it, so that none can use up another's.
fn account(record: &Record) -> Option<(Kind, PortGuid)> {
    Some(match record {
        Record::Group(group) => (Kind::Group, group.creator?),
        Record::Member(member) => (Kind::Membership, member.proxy.unwrap_or(member.port)),
        Record::Alias(alias) => (Kind::Alias, alias.port),
        Record::Service(service) => (Kind::Service, service.owner),
        Record::Subscription(subscription) => (Kind::Subscription, subscription.subscriber),
    })
}
