//! The master key and the list of workers. What their values say is up to the workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::time::Instant;
use weft_port::Epoch;

use crate::{Change, Condition, LeaseId, Result, Store, StoreError, Writer, keys};

const WATCH_RETRY: Duration = Duration::from_millis(200);

/// The master key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Master {
    /// The revision at which the key was made.
    pub epoch: Epoch,
    pub lease: LeaseId,
    pub value: Vec<u8>,
}

impl Master {
    /// The lease is compared too, since a rebuilt store gives out the same revisions again.
    pub(crate) fn still_holds(&self) -> Condition {
        Condition::Held { key: keys::MASTER.into(), created: self.epoch.0, lease: self.lease }
    }

    pub(crate) async fn read(store: &dyn Store) -> Result<(Option<Self>, u64)> {
        let listing = store.list(keys::MASTER).await?;
        let master = listing.get(keys::MASTER).map(|entry| {
            let lease = entry.lease.ok_or_else(|| {
                StoreError::Refused("the master key has no lease, so no worker made it; delete it".into())
            })?;
            Ok(Self { epoch: Epoch(entry.created), lease, value: entry.value.clone() })
        });
        Ok((master.transpose()?, listing.revision))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub lease: LeaseId,
    pub value: Vec<u8>,
}

/// One worker's part in the election. Keep one, and clone it: it remembers how far the store had come, and so
/// notices when it is wiped or put back to a snapshot.
#[derive(Clone)]
pub struct Mastership {
    store: Arc<dyn Store>,
    revision: Arc<AtomicU64>,
    won: Arc<Mutex<Option<Master>>>,
    rewound: Arc<Mutex<Option<Instant>>>,
}

impl Mastership {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, revision: Arc::default(), won: Arc::default(), rewound: Arc::default() }
    }

    /// When the store was last found to have gone back in time.
    pub fn rewound(&self) -> Option<Instant> {
        *self.rewound.lock()
    }

    pub async fn master(&self) -> Result<Option<Master>> {
        loop {
            let (floor, won) = (self.revision.load(Ordering::Relaxed), self.won.lock().clone());
            let (master, revision) = Master::read(&*self.store).await?;
            if revision >= floor {
                self.revision.fetch_max(revision, Ordering::Relaxed);
                return Ok(master);
            }
            *self.rewound.lock() = Some(Instant::now());
            tracing::warn!(
                from = floor,
                to = revision,
                "the store went back in time; live LIDs will be kept"
            );
            self.store.transact(&[], &[Change::put(keys::ADOPT_LIVE_LIDS, "true")]).await?;
            // A snapshot can bring back this worker's key without what it has stored since.
            if let Some(won) = won {
                self.resign(&won).await?;
            }
            self.revision.store(revision, Ordering::Relaxed);
        }
    }

    /// Yields the present master, and then each different one. It carries on through outages, silently. A key
    /// that comes and goes quickly may be missed, and so may the gap between two masters.
    pub fn watch(&self) -> BoxStream<'static, Option<Master>> {
        let start = (self.clone(), self.store.watch(keys::MASTER), None);
        futures::stream::unfold(start, |(this, mut hints, last)| async move {
            loop {
                hints.next().await?;
                let master = loop {
                    match this.master().await {
                        Ok(master) => break master,
                        Err(error) => tracing::debug!(%error, "cannot read the master key"),
                    }
                    tokio::time::sleep(WATCH_RETRY).await;
                };
                if last.as_ref() != Some(&master) {
                    return Some((master.clone(), (this, hints, Some(master))));
                }
            }
        })
        .boxed()
    }

    /// Takes the master key if it is free, and returns whoever holds it afterwards: the caller has won if the
    /// lease is its own. It is safe to repeat.
    pub async fn campaign(&self, lease: LeaseId, value: Vec<u8>) -> Result<Master> {
        if !keys::check_schema(&*self.store).await? {
            self.store.transact(&[Condition::Absent(keys::SCHEMA.into())], &[keys::put_schema()]).await?;
        }
        let claim =
            [Change::put_leased(keys::MASTER, value, lease), Change::put_leased(keys::SEQUENCE, "0", lease)];
        loop {
            self.store.transact(&[Condition::Absent(keys::MASTER.into())], &claim).await?;
            if let Some(master) = self.master().await? {
                if master.lease == lease {
                    *self.won.lock() = Some(master.clone());
                }
                return Ok(master);
            }
        }
    }

    /// Fails if the store would refuse this worker's campaign, and stores nothing. etcd weighs a transaction
    /// against its quota before it looks at the conditions, and this one's never holds.
    pub async fn check_room(&self) -> Result<()> {
        keys::check_schema(&*self.store).await?;
        let never = [Condition::Absent(keys::TERM.into()), Condition::Equals(keys::TERM.into(), Vec::new())];
        self.store.transact(&never, &[Change::put(keys::TERM, "")]).await.map(drop)
    }

    /// Deletes the master key if it is still this one. The lease lives on.
    pub async fn resign(&self, master: &Master) -> Result<()> {
        self.store.transact(&[master.still_holds()], &[Change::Delete(keys::MASTER.into())]).await.map(drop)
    }

    /// Replaces any record of that name.
    pub async fn put_member(&self, lease: LeaseId, name: &str, value: Vec<u8>) -> Result<()> {
        let record = Change::put_leased(format!("{}{name}", keys::MEMBERS), value, lease);
        self.store.transact(&[], &[record]).await.map(drop)
    }

    /// Yields at once, and then whenever the members may have changed.
    pub fn watch_members(&self) -> BoxStream<'static, ()> {
        self.store.watch(keys::MEMBERS)
    }

    /// In order of name.
    pub async fn members(&self) -> Result<Vec<Member>> {
        let entries = self.store.list(keys::MEMBERS).await?.entries.into_iter();
        Ok(entries
            .filter_map(|entry| {
                let name = entry.key.strip_prefix(keys::MEMBERS)?.to_owned();
                Some(Member { name, lease: entry.lease?, value: entry.value })
            })
            .collect())
    }

    /// What a master last left with [`Writer::put_term`].
    pub async fn term(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.store.list(keys::TERM).await?.get(keys::TERM).map(|entry| entry.value.clone()))
    }

    /// Make one for a term, and clone it.
    pub fn writer(&self, master: &Master) -> Writer {
        Writer::new(self.store.clone(), master.clone())
    }
}
