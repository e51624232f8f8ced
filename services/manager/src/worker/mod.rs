//! A worker: it holds a port, campaigns for the lease, and runs the sweeper and the SA for as long as it leads.
//!
//! ```text
//! open port ─▶ hold_lease (while the link is up) ─▶ standby ─▶ term (master key) ─▶ release
//! ```
//!
//! Each stage is a future that the one before it drops when its condition ends.

mod calls;
mod failover;
mod local_peers;
mod observations;
mod open_port;
mod operations;
mod term;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use weft_fabric::Policy;
use weft_port::{Epoch, MadPort, PortError, PortSource, Transactor};
use weft_sa::Registry;
use weft_store::Store;

pub use self::calls::Call;
use self::calls::Calls;
pub use self::local_peers::LocalPeers;
use self::open_port::OpenPort;
use crate::administration::{Administration, SaCounts};
use crate::cluster::{
    Attendance, CheckedStore, Config, Feed, Leaks, MasterWatch, PeerError, Peers, Plea, Policies, Promise,
    RETRY, Replica, StatusBoard, Vitals,
};
use crate::history::HistoryFile;
use crate::hub::Hub;
use crate::values::{Concern, Role, Status};

/// What a worker is connected to.
#[derive(Clone)]
pub struct Parts {
    pub store: Arc<dyn Store>,
    pub ports: Arc<dyn PortSource>,
    pub peers: Arc<dyn Peers>,
}

/// Dropping the last clone stops the worker as a crash would.
#[derive(Clone)]
pub struct Manager {
    hub: Arc<Hub>,
    worker: Arc<Worker>,
    _task: Arc<AbortOnDropHandle<()>>,
}

/// The parts that outlive a hold on a port.
struct Worker {
    config: Arc<Config>,
    peers: Arc<dyn Peers>,
    hub: Arc<Hub>,
    administration: Arc<Administration>,
    board: Arc<StatusBoard>,
    store: Arc<CheckedStore>,
    policies: Arc<Policies>,
    masters: Arc<MasterWatch>,
    replica: Replica,
    attendance: Mutex<Attendance>,
    leaks: Arc<Leaks>,
    history: Option<Arc<HistoryFile>>,
    /// Only at its first term does an embedded store take the worker's own policy.
    has_led: AtomicBool,
    /// A term, and the worker that it is asked to make way for.
    successor: watch::Sender<Option<(Epoch, String)>>,
    calls: Calls,
    /// The open port's transactor, and what earlier ones sent.
    traffic: Mutex<(Option<Transactor>, u64)>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Manager {
    /// Fails if the port cannot be used. An agent or a store that is down is waited for in the background.
    pub async fn start(config: Config, parts: Parts) -> Result<Self, PortError> {
        let first = match parts.ports.open().await {
            Err(error) if !matches!(error, PortError::Lost(_)) => return Err(error),
            opened => opened,
        };
        let hub = Arc::new(Hub::new(&config.name, config.retention));
        let history =
            config.history_directory.as_deref().map(|directory| HistoryFile::open(hub.clone(), directory));
        let board = Arc::new(StatusBoard::new(&config.name, hub.clone()));
        let administration = Administration::new(hub.clone(), config.timing.compute);
        let worker = Arc::new(Worker {
            administration: administration.clone(),
            store: Arc::new(CheckedStore::new(parts.store, board.clone())),
            policies: Arc::new(Policies::new(config.policy.clone(), board.clone())),
            masters: Arc::default(),
            replica: Replica::new(hub.clone(), board.clone(), parts.peers.clone(), move || {
                administration.registry()
            }),
            attendance: Mutex::default(),
            leaks: Arc::default(),
            history,
            has_led: AtomicBool::new(false),
            successor: watch::Sender::default(),
            calls: Calls::default(),
            traffic: Mutex::default(),
            stop: CancellationToken::new(),
            stopped: CancellationToken::new(),
            config: Arc::new(config),
            peers: parts.peers,
            hub: hub.clone(),
            board,
        });
        let task = AbortOnDropHandle::new(tokio::spawn(worker.clone().run(parts.ports, first)));
        Ok(Self { hub, worker, _task: Arc::new(task) })
    }

    pub fn status(&self) -> Status {
        self.worker.board.status()
    }

    pub fn watch_status(&self) -> watch::Receiver<Status> {
        self.worker.board.subscribe()
    }

    /// Resolves after `shutdown`, or if the worker has panicked. Then the process should end.
    pub async fn stopped(&self) {
        self.worker.stopped.cancelled().await;
    }

    /// Groups, members, services and subscriptions. They are current only on the master.
    pub fn registry(&self) -> Registry {
        self.worker.administration.registry()
    }

    pub fn sa_counts(&self) -> SaCounts {
        self.worker.administration.counts()
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        self.worker.store.raw()
    }

    /// The SMPs that this worker has sent as requests.
    pub fn smps_sent(&self) -> u64 {
        let (transactor, earlier) = &*self.worker.traffic.lock();
        earlier + transactor.as_ref().map_or(0, Transactor::sent)
    }

    /// Replaces what this worker's files and flags say. The cluster's policy changes only by `change_policy`.
    pub fn set_own_policy(&self, policy: Policy) {
        self.worker.policies.set_own(policy);
    }

    pub fn vitals(&self) -> Vitals {
        self.worker.vitals()
    }

    /// Answers a master that asks this worker to write nothing for a while.
    pub fn promise(&self, plea: &Plea) -> Promise {
        self.worker.promise(plea)
    }

    /// Takes hosts' requests that reached the last master while it made way.
    pub fn take_relayed(&self, frame: &[u8]) -> Result<(), PeerError> {
        self.worker.take_relayed(frame)
    }

    /// This master's snapshots, until its term ends.
    pub fn feed(&self, format: u32) -> Result<Feed, PeerError> {
        self.worker.replica.feed(format)
    }
}

impl Worker {
    async fn run(self: Arc<Self>, ports: Arc<dyn PortSource>, first: Result<Arc<dyn MadPort>, PortError>) {
        let _stopped = self.stopped.clone().drop_guard();
        tokio::select! {
            biased;
            never = self.masters.run(self.store.mastership(), &self.board) => match never {},
            () = self.hold_ports(&*ports, first) => {}
            never = self.relay_requests() => match never {},
            never = self.store.watch() => match never {},
            never = self.clone().keep_history() => match never {},
        }
        if let Some(history) = self.history.clone() {
            let _ = tokio::time::timeout(RETRY, history.save()).await;
        }
    }

    async fn hold_ports(
        self: &Arc<Self>,
        ports: &dyn PortSource,
        mut opened: Result<Arc<dyn MadPort>, PortError>,
    ) {
        loop {
            let ended = match opened {
                Ok(port) => OpenPort::run(self, port).await,
                Err(error) => Some(error),
            };
            let Some(error) = ended else { return };
            self.board.set_concern(Concern::Port, Some(error.to_string()));
            let reopen = async {
                sleep(RETRY).await;
                ports.open().await
            };
            let Some(next) = self.stop.run_until_cancelled(reopen).await else { return };
            opened = next;
        }
    }

    fn promise(&self, plea: &Plea) -> Promise {
        let is_meant = plea.name == self.config.name && plea.node == self.config.node;
        match is_meant.then(|| self.masters.promise(plea)) {
            // A store that was wiped has no record to tell a winner which term it has ended.
            Some(Promise::Given) if self.board.role().holds_lease() => Promise::Withheld,
            promise => promise.unwrap_or(Promise::Withheld),
        }
    }

    fn vitals(&self) -> Vitals {
        let status = self.board.status();
        let bars = [Concern::CutOff, Concern::Store, Concern::StoreFull, Concern::State];
        let could_not_lead = status.is_leaving || bars.into_iter().any(|concern| status.has(concern));
        let role = if status.role == Role::Standby && could_not_lead { Role::Offline } else { status.role };
        Vitals { role, serving: status.serving, position: self.replica.position() }
    }
}
