//! A store in memory, with switches for the faults that etcd has. It runs on tokio's clock alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::local::{Contents, Local};
use crate::{
    Change, Condition, Lease, LeaseId, Listing, Mastership, Result, Store, StoreError, Writer, keys,
};

const TIMEOUT: Duration = Duration::from_secs(2);

/// One client of the store. A clone is the same client; [`MemoryStore::client`] makes another.
#[derive(Clone, Default)]
pub struct MemoryStore {
    server: Arc<Server>,
    link: Arc<Mutex<Link>>,
}

#[derive(Default)]
struct Server {
    local: Arc<Local>,
    /// Makes each call atomic on a runtime with several threads.
    turn: Mutex<()>,
    switched: watch::Sender<()>,
    is_full: AtomicBool,
}

#[derive(Clone, Copy, Default)]
struct Link {
    cut: bool,
    loses_answers: bool,
    latency: Duration,
}

#[derive(Clone)]
pub struct MemorySnapshot(Contents);

impl MemoryStore {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn client(&self) -> Self {
        Self { server: self.server.clone(), link: Arc::default() }
    }

    /// Makes this client the master for a year, for use where there is no election.
    pub async fn writer(&self) -> Result<Writer> {
        let lease = self.grant(Duration::from_secs(365 * 86_400)).await?;
        let mastership = Mastership::new(Arc::new(self.clone()));
        let master = mastership.campaign(lease.id, Vec::new()).await?;
        if master.lease == lease.id { Ok(mastership.writer(&master)) } else { Err(StoreError::Deposed) }
    }

    /// Cuts this client off, or lets it back. Meanwhile its calls hang for two seconds, and fail.
    pub fn set_reachable(&self, reachable: bool) {
        self.link.lock().cut = !reachable;
        self.server.switched.send_replace(());
    }

    /// While it is set, this client's calls take effect and then fail as unreachable.
    pub fn set_loses_answers(&self, loses_answers: bool) {
        self.link.lock().loses_answers = loses_answers;
    }

    /// The round trip of this client's calls.
    pub fn set_latency(&self, latency: Duration) {
        self.link.lock().latency = latency;
    }

    /// Stops the store for all clients, or starts it. No lease ends meanwhile, and each starts afresh.
    pub fn set_running(&self, running: bool) {
        *self.server.local.stopped.lock() = !running;
        if running {
            self.server.local.restart();
        }
        self.server.switched.send_replace(());
    }

    /// As etcd over its quota: transactions and new leases are refused, and all else goes on.
    pub fn set_full(&self, is_full: bool) {
        self.server.is_full.store(is_full, Ordering::Relaxed);
    }

    fn require_room(&self) -> Result<()> {
        let refusal = || StoreError::Refused("the memory store is full; make room".into());
        if self.server.is_full.load(Ordering::Relaxed) { Err(refusal()) } else { Ok(()) }
    }

    /// Ends a lease behind its holder's back.
    pub fn drop_lease(&self, lease: LeaseId) {
        self.server.local.revoke(lease);
    }

    /// Deletes the key and leaves its lease.
    pub fn delete_master_key(&self) {
        self.server.local.apply(&[Change::Delete(keys::MASTER.into())]);
    }

    /// Forgets all keys and leases, and counts revisions from the start.
    pub fn wipe(&self) {
        self.rewind(&MemorySnapshot(Contents::default()));
    }

    pub fn snapshot(&self) -> MemorySnapshot {
        MemorySnapshot(self.server.local.contents.lock().clone())
    }

    /// Goes back to a snapshot's keys, leases and revision.
    pub fn rewind(&self, snapshot: &MemorySnapshot) {
        *self.server.local.contents.lock() = snapshot.0.clone();
        self.server.local.restart();
    }

    /// It rises with every write.
    pub fn revision(&self) -> u64 {
        self.server.local.contents.lock().revision
    }

    async fn call<T>(&self, operation: impl FnOnce(&Arc<Local>) -> Result<T>) -> Result<T> {
        let Server { local, turn, switched, .. } = &*self.server;
        let link = *self.link.lock();
        let travel = async || {
            if !link.latency.is_zero() {
                tokio::time::sleep(link.latency / 2).await;
            }
        };
        let exchange = async {
            travel().await;
            let mut switched = switched.subscribe();
            switched.wait_for(|()| !self.link.lock().cut && !*local.stopped.lock()).await.ok();
            let answer = {
                let _turn = turn.lock();
                operation(local)
            };
            if link.loses_answers {
                std::future::pending::<()>().await;
            }
            travel().await;
            answer
        };
        let timed_out = |_| Err(StoreError::Unreachable("the memory store is switched off".into()));
        tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(timed_out)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn list(&self, prefix: &str) -> Result<Listing> {
        self.call(|local| Ok(local.list(prefix))).await
    }

    async fn transact(&self, conditions: &[Condition], changes: &[Change]) -> Result<bool> {
        self.call(|local| {
            self.require_room()?;
            let admitted = local.admits(conditions, changes)?;
            if admitted {
                local.apply(changes);
            }
            Ok(admitted)
        })
        .await
    }

    fn watch(&self, _prefix: &str) -> BoxStream<'static, ()> {
        self.server.local.watch()
    }

    async fn grant(&self, ttl: Duration) -> Result<Lease> {
        self.call(|local| self.require_room().map(|()| local.grant(ttl))).await
    }

    async fn keep_alive(&self, lease: LeaseId) -> Result<bool> {
        self.call(|local| Ok(local.keep_alive(lease))).await
    }

    async fn revoke(&self, lease: LeaseId) -> Result<()> {
        self.call(|local| {
            local.revoke(lease);
            Ok(())
        })
        .await
    }
}
