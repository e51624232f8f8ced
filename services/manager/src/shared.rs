//! What outlives a term: the published snapshot, the event log and the sweeper's inbox.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use weft_fabric::{LidMap, Subnet};

use crate::events::EventLog;
use crate::inbox::Inbox;
use crate::report::{Progress, Report};
use crate::traps::TrapLog;

/// Immutable. On a master it comes from the sweeper; on a standby, from the master.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub subnet: Arc<Subnet>,
    /// With absent ports.
    pub lids: Arc<LidMap>,
    pub report: Arc<Report>,
}

#[derive(Default)]
pub(crate) struct Shared {
    snapshot: ArcSwap<Snapshot>,
    published: watch::Sender<()>,
    pub progress: watch::Sender<Option<Progress>>,
    pub events: EventLog,
    pub inbox: Inbox,
    pub traps: TrapLog,
}

impl Shared {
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
}
