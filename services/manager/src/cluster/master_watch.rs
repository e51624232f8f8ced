//! Who holds the master key, and who held it lately.

use std::convert::Infallible;

use futures::StreamExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use weft_store::{Master, Mastership};

use super::records::Term;
use super::succession::History;
use super::{Plea, Promise, StatusBoard};
use crate::values::Leader;

#[derive(Default)]
pub struct MasterWatch {
    /// As last read, once it has been.
    key: watch::Sender<Option<Option<Master>>>,
    history: Mutex<History>,
    force: Notify,
    awaited: Mutex<Option<Leader>>,
}

impl MasterWatch {
    pub async fn run(&self, mastership: &Mastership, board: &StatusBoard) -> Infallible {
        let mut masters = mastership.watch();
        while let Some(master) = masters.next().await {
            let term = master.as_ref().and_then(Term::of);
            self.history().observe(term.as_ref(), Instant::now());
            board.update(|status| status.leader = term.as_ref().map(Term::leader));
            self.key.send_replace(Some(master));
        }
        std::future::pending().await
    }

    pub fn promise(&self, plea: &Plea) -> Promise {
        self.history().promise(plea.lease, plea.length, Instant::now())
    }

    /// Has a takeover that waits for proof go on without. Returns the master that it waited for.
    pub fn force(&self) -> Option<Leader> {
        self.force.notify_waiters();
        self.awaited.lock().clone()
    }

    /// Resolves at the next `force`.
    pub(super) fn forced(&self, awaited: &Term) -> Notified<'_> {
        *self.awaited.lock() = Some(awaited.leader());
        self.force.notified()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Option<Option<Master>>> {
        self.key.subscribe()
    }

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }
}
