//! Connects workers that run in one process.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;

use super::{Manager, Worker};
use crate::cluster::{Feed, PeerError, Peers, Plea, Promise, Vitals};
use crate::values::events::Marks;

#[derive(Default)]
pub struct LocalPeers {
    workers: Mutex<BTreeMap<String, Weak<Worker>>>,
}

impl LocalPeers {
    pub fn add(&self, manager: &Manager) {
        self.workers.lock().insert(manager.worker.config.address.clone(), Arc::downgrade(&manager.worker));
    }

    /// Refuses calls to `address` from now on.
    pub fn remove(&self, address: &str) {
        self.workers.lock().remove(address);
    }

    fn find(&self, address: &str) -> Result<Arc<Worker>, PeerError> {
        let found = self.workers.lock().get(address).and_then(Weak::upgrade);
        found.ok_or_else(|| PeerError(format!("no worker listens at {address}")))
    }
}

#[async_trait]
impl Peers for LocalPeers {
    async fn probe(&self, address: &str) -> Result<Vitals, PeerError> {
        Ok(self.find(address)?.vitals())
    }

    async fn promise(&self, address: &str, plea: Plea) -> Result<Promise, PeerError> {
        Ok(self.find(address)?.promise(&plea))
    }

    async fn relay(&self, address: &str, frame: Vec<u8>) -> Result<(), PeerError> {
        self.find(address)?.take_relayed(&frame)
    }

    async fn follow(&self, address: &str, format: u32) -> Result<Feed, PeerError> {
        self.find(address)?.replica.feed(format)
    }

    async fn recount(&self, address: &str, marks: Marks) -> Result<Feed, PeerError> {
        // Like a connection, it ends with the worker.
        let worker = self.find(address)?;
        Ok(worker.recount(marks).take_until(worker.stopped.clone().cancelled_owned()).boxed())
    }
}
