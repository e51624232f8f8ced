//! How workers reach each other. Nothing that passes here decides who may write.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use weft_port::Epoch;

use super::{Core, Manager, Role, replication};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PeerError(pub String);

/// The master's snapshots, as frames that only a worker with the same `SNAPSHOT_FORMAT` can read.
pub type Feed = BoxStream<'static, Result<Vec<u8>, PeerError>>;

/// Names one of a master's snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub epoch: Epoch,
    pub sequence: u64,
}

/// What a worker tells another that asks how it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vitals {
    pub role: Role,
    pub serving: bool,
    /// The newest snapshot that it holds.
    pub position: Option<Position>,
}

/// A call may hang: the caller sets the time limit.
#[async_trait]
pub trait Peers: Send + Sync {
    /// Calls `Manager::vitals` at `address`.
    async fn probe(&self, address: &str) -> Result<Vitals, PeerError>;

    /// Calls `Manager::feed` at `address`.
    async fn follow(&self, address: &str, format: u32) -> Result<Feed, PeerError>;
}

/// Connects workers that run in one process.
#[derive(Default)]
pub struct LocalPeers {
    workers: Mutex<BTreeMap<String, Weak<Core>>>,
}

impl LocalPeers {
    pub fn add(&self, manager: &Manager) {
        self.workers.lock().insert(manager.core.config.address.clone(), Arc::downgrade(&manager.core));
    }

    /// Refuses calls to `address` from now on.
    pub fn remove(&self, address: &str) {
        self.workers.lock().remove(address);
    }

    fn find(&self, address: &str) -> Result<Arc<Core>, PeerError> {
        let found = self.workers.lock().get(address).and_then(Weak::upgrade);
        found.ok_or_else(|| PeerError(format!("no worker listens at {address}")))
    }
}

#[async_trait]
impl Peers for LocalPeers {
    async fn probe(&self, address: &str) -> Result<Vitals, PeerError> {
        Ok(self.find(address)?.vitals())
    }

    async fn follow(&self, address: &str, format: u32) -> Result<Feed, PeerError> {
        Ok(replication::feed(&*self.find(address)?, format)?.boxed())
    }
}
