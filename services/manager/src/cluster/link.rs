//! The worker's own port: what it is, whether its link is up, and the keys that open it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use weft_fabric::Policy;
use weft_mad::{Capabilities, DirectedRoute, NodeInfo, PortGuid, PortInfo, PortNumber, PortState};
use weft_port::{PortError, PortEvent, PortIdentity, Request, Transactor};

use super::{CheckedStore, Policies, RELEASE_LIMIT, RETRY, StatusBoard};
use crate::election::Election;
use crate::hub::Hub;
use crate::values::{Concern, Status};

const POLL: Duration = Duration::from_millis(500);
const AGENT_PATIENCE: Duration = Duration::from_secs(1);

/// Counts the worker's Sets that may have left after their deadline.
#[derive(Default)]
pub struct Leaks {
    count: AtomicU64,
    /// The port of an agent that was lost with its gate open.
    unclosed: Mutex<Option<PortGuid>>,
}

impl Leaks {
    pub(super) fn count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    fn add(&self) {
        self.count.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn note_unclosed(&self, port: PortGuid) {
        *self.unclosed.lock() = Some(port);
    }

    /// An agent that was frozen may have sent a Set on waking, with no session left to tell.
    pub fn note_opened(&self, port: PortGuid) {
        if self.unclosed.lock().take_if(|unclosed| *unclosed == port).is_some() {
            self.add();
        }
    }
}

pub struct Link {
    transactor: Transactor,
    identity: PortIdentity,
    election: Arc<Election>,
    opened: Instant,
    /// The port as last read, while it can carry an SM.
    info: watch::Sender<Option<PortInfo>>,
    /// Tells a standby to look at the master now.
    suspicion: Notify,
    keys: KeySource,
}

/// Where a worker finds M_Keys.
struct KeySource {
    policies: Arc<Policies>,
    store: Arc<CheckedStore>,
    board: Arc<StatusBoard>,
}

impl KeySource {
    /// Silence may only mean that the ports hold an M_Key that this worker has not heard of.
    async fn load(&self, transactor: &Transactor) {
        if !self.board.role().holds_lease()
            && let Ok(Ok(Some(policy))) =
                timeout(RELEASE_LIMIT, weft_store::load_policy(&**self.store.raw())).await
        {
            self.policies.adopt(transactor, Arc::new(policy));
        }
    }
}

impl Link {
    /// Waits until the port answers. Other ports know it by the GUID in its NodeInfo.
    pub async fn identify(
        transactor: Transactor,
        policies: Arc<Policies>,
        store: Arc<CheckedStore>,
        board: Arc<StatusBoard>,
    ) -> Self {
        let (keys, mut identity) = (KeySource { policies, store, board }, transactor.port().identity());
        keys.policies.give_keys(&transactor);
        identity.guid = loop {
            if let Ok(data) =
                transactor.request(Request::get::<NodeInfo>(DirectedRoute::LOCAL, None, 0)).await
            {
                break data.read::<NodeInfo>().port_guid();
            }
            keys.board.set_concern(Concern::Port, Some(does_not_answer(&identity)));
            keys.load(&transactor).await;
            sleep(RETRY).await;
        };
        let election = Arc::new(Election::new(transactor.clone(), identity.clone()));
        election.configure(&keys.policies.best_known());
        let (opened, info, suspicion) = (Instant::now(), watch::Sender::default(), Notify::new());
        Self { transactor, identity, election, opened, info, suspicion, keys }
    }

    /// Tells the transactor whose key opens the far end of each cable, as far as the plan and earlier masters know.
    pub(super) async fn recall_cabling(&self) {
        self.transactor.remember_neighbors(self.keys.policies.best_known().cabling.neighbors());
        if let Ok(seen) =
            self.keys.store.retry_store(|| weft_store::load_seen(self.keys.store.raw().as_ref())).await
        {
            self.transactor.remember_neighbors(seen.cabling.neighbors());
        }
    }

    pub fn transactor(&self) -> &Transactor {
        &self.transactor
    }

    pub fn identity(&self) -> &PortIdentity {
        &self.identity
    }

    pub fn election(&self) -> &Arc<Election> {
        &self.election
    }

    /// Weft has held issm without a gap since then.
    pub(super) fn opened(&self) -> Instant {
        self.opened
    }

    pub(super) fn info(&self) -> Option<PortInfo> {
        *self.info.borrow()
    }

    pub(super) fn suspect_master(&self) {
        self.suspicion.notify_one();
    }

    pub(super) async fn suspicion(&self) {
        self.suspicion.notified().await;
    }

    pub fn adopt_policy(&self, policy: Arc<Policy>) {
        self.election.configure(&policy);
        self.keys.policies.adopt(&self.transactor, policy);
    }

    pub(super) async fn load_keys(&self) {
        self.keys.load(&self.transactor).await;
    }

    pub async fn until_up(&self) {
        let _ = self.info.subscribe().wait_for(Option::is_some).await;
    }

    /// Returns when the link is down, and the lease is better given up.
    pub async fn until_given_up(&self) {
        while {
            let _ = self.info.subscribe().wait_for(Option::is_none).await;
            is_irreplaceable(&self.keys.board.status())
        } {
            sleep(POLL).await;
        }
    }

    /// Returns if an agent's port stays unusable, since another agent may be listed.
    pub async fn watch(&self, hub: &Hub, leaks: &Leaks) -> PortError {
        let (board, mut events, mut was_up) = (&self.keys.board, self.transactor.events(), Instant::now());
        loop {
            let (read, status) = (self.read().await, board.status());
            match &read {
                Ok(_) => was_up = Instant::now(),
                Err(_) if is_irreplaceable(&status) => {}
                Err(reason) if self.transactor.port().is_shared() && was_up.elapsed() > AGENT_PATIENCE => {
                    return PortError::Lost(reason.clone());
                }
                Err(_) => {}
            }
            board.set_concern(Concern::Port, read.as_ref().err().cloned());
            if let (Some(before), Ok(now)) = (self.info.send_replace(read.clone().ok()), read)
                && status.serving
            {
                if before.master_sm_lid() == before.lid() && now.master_sm_lid() != now.lid() {
                    hub.inbox.trigger("another master", |triggers| triggers.full = true);
                } else if before.state() == PortState::ACTIVE && now.state() == PortState::INIT {
                    // No trap gets through a link that is not active.
                    hub.inbox.trigger("own link", |triggers| triggers.light = true);
                }
            }
            match timeout(POLL, events.recv()).await {
                Ok(Ok(PortEvent::Fenced(_))) => self.suspect_master(),
                Ok(Ok(PortEvent::Leaked(_))) => leaks.add(),
                _ => {}
            }
        }
    }

    async fn read(&self) -> Result<PortInfo, String> {
        let port = &self.identity;
        let request = Request::get::<PortInfo>(DirectedRoute::LOCAL, None, port.number.0.into());
        let mut answer = self.transactor.request(request.clone()).await;
        if answer.is_err() {
            self.load_keys().await;
            answer = self.transactor.request(request).await;
        }
        let info: PortInfo = answer.map_err(|_| does_not_answer(port))?.read();
        if info.capabilities().contains(Capabilities::SM_DISABLED) {
            Err(PortError::SmDisabled { port: port.to_string() }.to_string())
        } else if info.has_link() || port.number == PortNumber::MANAGEMENT {
            Ok(info)
        } else {
            Err(format!("{port} has no link; check its cable, or choose another port"))
        }
    }
}

/// A full store gives nobody a lease or the master key, so a master that let go could not even succeed itself.
fn is_irreplaceable(status: &Status) -> bool {
    status.role.holds_lease() && status.has(Concern::StoreFull)
}

fn does_not_answer(port: &PortIdentity) -> String {
    format!("{port} does not answer; check the adapter, and that Weft has the M_Key that the port holds")
}
