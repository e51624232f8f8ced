//! What the manager's tasks share: the snapshot, problems, events, counters and the sweeper's inbox.

mod event_log;
mod inbox;
mod trap_log;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use weft_fabric::PortKey;
use weft_fabric::cabling::Cabling;

pub use self::event_log::EventLog;
pub(crate) use self::inbox::{Inbox, Triggers};
pub use self::trap_log::TrapCount;
pub(crate) use self::trap_log::TrapLog;
use crate::values::counters::{Counters, PortCounts};
use crate::values::events::{EventKind, Retention};
use crate::values::report::{Problem, ProblemKind, Progress};
use crate::values::{ProblemList, ProblemSubject, Snapshot};

#[derive(Default)]
pub(crate) struct Hub {
    snapshot: ArcSwap<Snapshot>,
    published: watch::Sender<()>,
    /// By source. The fabric's own are in the snapshot, so that standbys have them too.
    problems: Mutex<BTreeMap<&'static str, ProblemList>>,
    /// As this worker last loaded them, where keys differ by port. They name a trap's sender before it is discovered.
    pub stored_lids: ArcSwap<weft_fabric::LidMap>,
    pub progress: watch::Sender<Option<Progress>>,
    pub events: EventLog,
    pub inbox: Inbox,
    pub traps: TrapLog,
    /// It wakes its readers at the end of a round.
    pub counters: watch::Sender<Counters>,
    /// `None` until this term has loaded it.
    pub seen: watch::Sender<Option<Recollection>>,
}

/// What earlier masters have left in the store, with the cables that this one has seen.
#[derive(Clone)]
pub(crate) struct Recollection {
    pub cabling: Cabling,
    pub accepted: Vec<ProblemSubject>,
}

impl Hub {
    pub fn new(worker: &str, retention: Retention) -> Self {
        Self { events: EventLog::new(worker, retention), ..Self::default() }
    }

    /// Takes no lock. The fabric is empty until a first snapshot is published.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub fn publish(&self, snapshot: Snapshot) {
        self.snapshot.store(Arc::new(snapshot));
        self.published.send_replace(());
    }

    /// Wakes after each `publish`.
    pub fn published(&self) -> watch::Receiver<()> {
        self.published.subscribe()
    }

    /// Waits until nothing is left to write, or for `patience`.
    pub async fn until_settled(&self, patience: Duration) {
        let mut published = self.published();
        let _ = tokio::time::timeout(patience, published.wait_for(|()| self.snapshot().report.settled)).await;
    }

    pub fn set_counts(&self, port: PortKey, counts: Option<&PortCounts>) {
        self.counters.send_if_modified(|counters| {
            counters.set(port, counts);
            false
        });
    }

    pub fn seen_cabling(&self) -> Cabling {
        self.seen.borrow().as_ref().map(|seen| seen.cabling.clone()).unwrap_or_default()
    }

    pub fn edit_seen(&self, edit: impl FnOnce(&Cabling) -> Cabling) {
        let is_changed = self.seen.send_if_modified(|seen| {
            let Some(Recollection { cabling, .. }) = seen else { return false };
            let new = edit(cabling);
            !std::mem::replace(cabling, new).bundles.is(&cabling.bundles)
        });
        if is_changed {
            self.inbox.trigger("cabling", |_| {});
        }
    }

    /// Replaces the problems of `source`. Each is an event when it comes, and when it goes.
    pub fn post(&self, source: &'static str, problems: impl IntoIterator<Item = Problem>) {
        let news = self.problems.lock().entry(source).or_default().update(problems);
        self.announce(news);
    }

    pub fn announce(&self, news: Vec<(Problem, bool)>) {
        let events = news.into_iter().map(|(Problem { kind, port, message, .. }, resolved)| {
            let prefix = if resolved { "no longer so: " } else { "" };
            (EventKind::Problem { kind, port, resolved }, format!("{prefix}{message}"))
        });
        self.events.record_all(events, "problems that came or went", "weft health");
    }

    /// Those of this worker, and then those of the fabric.
    pub fn problems(&self) -> ProblemList {
        let mut all = ProblemList::default();
        for list in self.problems.lock().values() {
            all.open.extend_from_slice(&list.open);
            all.accepted.extend_from_slice(&list.accepted);
        }
        let report = &self.snapshot().report;
        // The sweeper's own writes fail for the same cause.
        let is_store = |problem: &Problem| problem.kind == ProblemKind::StoreUnavailable;
        let knows_of_store = all.open.iter().any(is_store);
        all.open.extend(report.problems.iter().filter(|it| !(knows_of_store && is_store(it))).cloned());
        all.accepted.extend_from_slice(&report.accepted);
        all
    }

    /// Accepts those of this worker's problems that may be meant, and returns them.
    pub fn accept_problems(&self) -> Vec<Problem> {
        self.problems.lock().values_mut().flat_map(ProblemList::accept).collect()
    }
}
