//! Keys and leases within one process: the core of the memory store and of the embedded one.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::{Change, Condition, Entry, Lease, LeaseId, Listing, Result, StoreError};

#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub revision: u64,
    pub entries: BTreeMap<String, Entry>,
    pub leases: BTreeMap<LeaseId, Countdown>,
}

#[derive(Clone, Copy)]
pub(crate) struct Countdown {
    ttl: Duration,
    renewed: Instant,
}

#[derive(Default)]
pub(crate) struct Local {
    pub contents: Mutex<Contents>,
    /// While it is set, no lease runs out.
    pub stopped: Mutex<bool>,
    last_lease: Mutex<i64>,
    changed: watch::Sender<()>,
}

/// Every key under `prefix` is below it.
pub(crate) fn end_of(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}

impl Local {
    pub fn list(&self, prefix: &str) -> Listing {
        let contents = self.contents.lock();
        let entries = contents.entries.range(prefix.to_owned()..).map(|(_, entry)| entry);
        Listing {
            revision: contents.revision,
            entries: entries.take_while(|entry| entry.key.starts_with(prefix)).cloned().collect(),
        }
    }

    pub fn admits(&self, conditions: &[Condition], changes: &[Change]) -> Result<bool> {
        Change::check_limits(changes)?;
        let Contents { entries, leases, .. } = &*self.contents.lock();
        let holds = conditions.iter().all(|condition| match condition {
            Condition::Absent(key) => !entries.contains_key(key),
            Condition::Equals(key, value) => entries.get(key).is_some_and(|entry| entry.value == *value),
            Condition::Held { key, created, lease } => {
                entries.get(key).is_some_and(|entry| (entry.created, entry.lease) == (*created, Some(*lease)))
            }
        });
        let ended = |change: &Change| matches!(change, Change::Put { lease: Some(id), .. } if !leases.contains_key(id));
        if holds && changes.iter().any(ended) { Err(StoreError::LeaseEnded) } else { Ok(holds) }
    }

    pub fn apply(&self, changes: &[Change]) {
        let Contents { revision, entries, leases } = &mut *self.contents.lock();
        *revision += 1;
        for change in changes {
            match change {
                // The lease ran out while the transaction was on its way to disk, and takes the key with it.
                Change::Put { key, lease: Some(lease), .. } if !leases.contains_key(lease) => {
                    entries.remove(key);
                }
                Change::Put { key, value, lease } => {
                    let created = entries.get(key).map_or(*revision, |entry| entry.created);
                    entries.insert(
                        key.clone(),
                        Entry { key: key.clone(), value: value.clone(), created, lease: *lease },
                    );
                }
                Change::Delete(key) => drop(entries.remove(key)),
                Change::DeletePrefix(prefix) => {
                    entries.extract_if(prefix.clone()..end_of(prefix), |_, _| true).for_each(drop)
                }
            }
        }
        self.changed.send_replace(());
    }

    pub fn watch(&self) -> BoxStream<'static, ()> {
        let mut changes = self.changed.subscribe();
        changes.mark_changed();
        futures::stream::unfold(changes, |mut changes| async {
            changes.changed().await.ok()?;
            Some(((), changes))
        })
        .boxed()
    }

    pub fn grant(self: &Arc<Self>, ttl: Duration) -> Lease {
        let mut last = self.last_lease.lock();
        *last += 1;
        let id = LeaseId(*last);
        self.contents.lock().leases.insert(id, Countdown { ttl, renewed: Instant::now() });
        tokio::spawn(Self::expire(Arc::downgrade(self), id, ttl));
        Lease { id, ttl }
    }

    pub fn keep_alive(&self, lease: LeaseId) -> bool {
        self.contents.lock().leases.get_mut(&lease).map(|lease| lease.renewed = Instant::now()).is_some()
    }

    pub fn revoke(&self, lease: LeaseId) {
        let Contents { revision, entries, leases } = &mut *self.contents.lock();
        let before = entries.len();
        leases.remove(&lease);
        entries.retain(|_, entry| entry.lease != Some(lease));
        if entries.len() != before {
            *revision += 1;
            self.changed.send_replace(());
        }
    }

    /// Starts every lease's time again, as etcd does when it comes back.
    pub fn restart(self: &Arc<Self>) {
        for (&id, lease) in &mut self.contents.lock().leases {
            lease.renewed = Instant::now();
            tokio::spawn(Self::expire(Arc::downgrade(self), id, lease.ttl));
        }
        self.changed.send_replace(());
    }

    async fn expire(local: Weak<Self>, id: LeaseId, mut left: Duration) -> Option<()> {
        loop {
            tokio::time::sleep(left).await;
            let local = local.upgrade().filter(|local| !*local.stopped.lock())?;
            let lease = *local.contents.lock().leases.get(&id)?;
            left = lease.ttl.saturating_sub(lease.renewed.elapsed());
            if left.is_zero() {
                local.revoke(id);
                return None;
            }
        }
    }
}
