//! What a worker has seen beside the snapshot: counters, cables, and its history with that of the other workers.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use weft_fabric::cabling::Cabling;

use super::{Manager, Worker};
use crate::cluster::Feed;
use crate::cluster::records::{self, Card};
use crate::history;
use crate::values::counters::Counters;
use crate::values::events::Marks;

const MEMBERS_INTERVAL: Duration = Duration::from_secs(2);

impl Manager {
    /// A standby has only the totals.
    pub fn counters(&self) -> Counters {
        self.hub.counters.borrow().clone()
    }

    /// `None` if no counters are read.
    pub fn counter_interval(&self) -> Option<Duration> {
        self.worker.config.monitoring.interval
    }

    /// The cables that masters have seen. There are none while there is a plan.
    pub fn seen_cabling(&self) -> Cabling {
        self.hub.seen_cabling()
    }

    /// The master adds the cables that are there now to what `edit` returns.
    pub fn edit_seen_cabling(&self, edit: impl FnOnce(&Cabling) -> Cabling) {
        self.hub.edit_seen(edit);
    }

    /// For another worker: the events that follow `marks`, and the counters' totals after each round.
    pub fn recount(&self, marks: Marks) -> Feed {
        self.worker.recount(marks)
    }
}

impl Worker {
    pub(super) fn recount(&self, marks: Marks) -> Feed {
        history::recount(self.hub.clone(), marks).map(Ok).boxed()
    }

    pub(super) async fn keep_history(self: Arc<Self>) -> Infallible {
        let _saving = self.history.clone().map(|file| AbortOnDropHandle::new(tokio::spawn(file.keep())));
        if self.store.is_exclusive() {
            return std::future::pending().await;
        }
        let mut followers = BTreeMap::new();
        loop {
            // While the store does not answer, the workers are the last ones that it listed.
            if let Ok(members) = self.store.mastership().members().await {
                let others = members.iter().filter(|member| member.name != self.config.name);
                let addresses =
                    Vec::from_iter(others.filter_map(|it| Some(records::decode::<Card>(&it.value)?.address)));
                followers.retain(|address, _| addresses.contains(address));
                for address in addresses {
                    let follow =
                        || AbortOnDropHandle::new(tokio::spawn(self.clone().follow(address.clone())));
                    followers.entry(address.clone()).or_insert_with(follow);
                }
            }
            sleep(MEMBERS_INTERVAL).await;
        }
    }

    async fn follow(self: Arc<Self>, address: String) -> Infallible {
        let is_master = || self.board.status().leader.is_some_and(|leader| leader.address == address);
        history::follow(&self.hub, |marks| self.peers.recount(&address, marks), is_master).await
    }
}
