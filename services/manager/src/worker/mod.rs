//! A worker: it holds a port, campaigns for the lease, and runs the sweeper and the SA for as long as it leads.
//!
//! ```text
//! session (one port) ─▶ tenure (link up; one lease) ─▶ standby ─▶ term (master key) ─▶ release
//! ```
//!
//! Each stage is a future that the one before it drops when its condition ends.

mod belonging;
mod config;
mod failover;
mod mirror;
mod operations;
mod peers;
mod records;
mod replication;
mod roster;
mod sentry;
mod session;
mod standby;
mod status;
mod succession;
mod takeover;
mod term;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use weft_fabric::Policy;
use weft_mad::PortGuid;
use weft_port::{Epoch, MadPort, PortError, Transactor};
use weft_sa::Registry;
use weft_store::{Master, Mastership, Store, StoreError};

pub use self::config::{Config, Parts};
pub use self::peers::{Feed, LocalPeers, PeerError, Peers, Position, Vitals};
use self::records::Reign;
use self::replication::Replica;
pub use self::replication::SNAPSHOT_FORMAT;
use self::session::Session;
pub use self::status::{Concern, Handover, Leader, Member, Role, Status, Successor};
use self::succession::History;
use crate::administration::Administration;
use crate::hub::Hub;
use crate::values::events::EventKind;

/// Between attempts at something that failed.
const RETRY: Duration = Duration::from_millis(200);

/// Dropping the last clone stops the worker as a crash would.
#[derive(Clone)]
pub struct Manager {
    pub(crate) hub: Arc<Hub>,
    core: Arc<Core>,
    _task: Arc<AbortOnDropHandle<()>>,
}

/// What outlives a session.
struct Core {
    config: Config,
    parts: Parts,
    hub: Arc<Hub>,
    administration: Arc<Administration>,
    mastership: Mastership,
    status: watch::Sender<Status>,
    /// The master key as last read, once it has been.
    master: watch::Sender<Option<Option<Master>>>,
    history: Mutex<History>,
    replica: Mutex<Replica>,
    policies: Mutex<Policies>,
    /// Whether the first term is yet to come, at which an embedded store takes the worker's own policy.
    is_starting: AtomicBool,
    /// A term, and the worker that it is asked to make way for.
    successor: watch::Sender<Option<(Epoch, String)>>,
    leaks: AtomicU64,
    /// The port of an agent that was lost with its gate open.
    unclosed: Mutex<Option<PortGuid>>,
    /// The present session's transactor, and what earlier ones sent.
    traffic: Mutex<(Option<Transactor>, u64)>,
    is_leaving: AtomicBool,
    stop: CancellationToken,
    stopped: CancellationToken,
}

struct Policies {
    own: Policy,
    stored: Option<Arc<Policy>>,
}

impl Manager {
    /// Fails if the port cannot be used. An agent or a store that is down is waited for in the background.
    pub async fn start(config: Config, parts: Parts) -> Result<Self, PortError> {
        let first = match parts.ports.open().await {
            Err(error) if !matches!(error, PortError::Lost(_)) => return Err(error),
            opened => opened,
        };
        let hub = Arc::new(Hub::default());
        let core = Arc::new(Core {
            administration: Administration::new(hub.clone(), config.timing.compute),
            mastership: Mastership::new(parts.store.clone()),
            status: watch::Sender::new(Status { name: config.name.clone(), ..Status::default() }),
            master: watch::Sender::default(),
            history: Mutex::default(),
            replica: Mutex::default(),
            policies: Mutex::new(Policies { own: config.policy.clone(), stored: None }),
            is_starting: AtomicBool::new(true),
            successor: watch::Sender::default(),
            leaks: AtomicU64::new(0),
            unclosed: Mutex::default(),
            traffic: Mutex::default(),
            is_leaving: AtomicBool::new(false),
            stop: CancellationToken::new(),
            stopped: CancellationToken::new(),
            hub: hub.clone(),
            config,
            parts,
        });
        let task = AbortOnDropHandle::new(tokio::spawn(core.clone().run(first)));
        Ok(Self { hub, core, _task: Arc::new(task) })
    }

    pub fn status(&self) -> Status {
        self.core.status.borrow().clone()
    }

    pub fn watch_status(&self) -> watch::Receiver<Status> {
        self.core.status.subscribe()
    }

    /// Resolves after `shutdown`, or if the worker has panicked. Then the process should end.
    pub async fn stopped(&self) {
        self.core.stopped.cancelled().await;
    }

    /// Groups, members, services and subscriptions. They are current only on the master.
    pub fn registry(&self) -> Registry {
        self.core.administration.registry()
    }

    pub fn sa_counts(&self) -> crate::SaCounts {
        self.core.administration.counts()
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.core.parts.store
    }

    /// The SMPs that this worker has sent as requests.
    pub fn smps_sent(&self) -> u64 {
        let (transactor, earlier) = &*self.core.traffic.lock();
        earlier + transactor.as_ref().map_or(0, Transactor::sent)
    }

    /// Replaces what this worker's files and flags say. The cluster's policy changes only by `change_policy`.
    pub fn set_own_policy(&self, policy: Policy) {
        self.core.compare_policies(|policies| policies.own = policy);
    }

    pub fn vitals(&self) -> Vitals {
        self.core.vitals()
    }

    /// This master's snapshots, until its term ends.
    pub fn feed(&self, format: u32) -> Result<Feed, PeerError> {
        Ok(replication::feed(&self.core, format)?.boxed())
    }
}

impl Core {
    async fn run(self: Arc<Self>, first: Result<Arc<dyn MadPort>, PortError>) {
        let _stopped = self.stopped.clone().drop_guard();
        tokio::select! {
            biased;
            never = self.watch_master() => match never {},
            () = self.hold_ports(first) => {}
        }
    }

    async fn hold_ports(self: &Arc<Self>, mut opened: Result<Arc<dyn MadPort>, PortError>) {
        loop {
            let ended = match opened {
                Ok(port) => Session::run(self, port).await,
                Err(error) => Some(error),
            };
            let Some(error) = ended else { return };
            self.set_concern(Concern::Port, Some(error.to_string()));
            let reopen = async {
                sleep(RETRY).await;
                self.parts.ports.open().await
            };
            let Some(next) = self.stop.run_until_cancelled(reopen).await else { return };
            opened = next;
        }
    }

    async fn watch_master(&self) -> Infallible {
        let mut masters = self.mastership.watch();
        while let Some(master) = masters.next().await {
            let reign = master.as_ref().and_then(Reign::of);
            self.history.lock().observe(reign.as_ref(), Instant::now());
            self.update(|status| status.leader = reign.as_ref().map(Reign::leader));
            self.master.send_replace(Some(master));
        }
        std::future::pending().await
    }

    fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
    }

    fn set_role(&self, role: Role, reason: &str) {
        if self.status.borrow().role != role {
            let message = format!("{} is {role}: {reason}", self.config.name);
            self.hub.events.record(EventKind::Mastership { role: role.name().to_owned() }, message);
            self.update(|status| {
                status.role = role;
                status.serving &= role == Role::Master;
            });
        }
    }

    /// Logs a concern when it appears and when it goes.
    fn set_concern(&self, concern: Concern, message: Option<String>) {
        self.update(|status| match message {
            Some(message) => {
                if status.concerns.insert(concern, message.clone()).is_none() {
                    tracing::warn!("{message}");
                }
            }
            None => {
                if let Some(message) = status.concerns.remove(&concern) {
                    tracing::info!("resolved: {message}");
                }
            }
        });
    }

    /// Shows in the status whether the store does its job.
    fn checked<T>(&self, result: Result<T, StoreError>) -> Result<T, StoreError> {
        match &result {
            Ok(_) | Err(StoreError::Deposed | StoreError::LeaseEnded) => {
                self.set_concern(Concern::Store, None)
            }
            Err(error) => self.set_concern(Concern::Store, Some(error.to_string())),
        }
        result
    }

    fn compare_policies(&self, change: impl FnOnce(&mut Policies)) {
        let mut policies = self.policies.lock();
        change(&mut policies);
        let Policies { own, stored } = &*policies;
        let differences = stored.as_ref().map(|stored| stored.differences(&stored.configured_like(own)));
        self.update(|status| status.policy_differences = differences.unwrap_or_default());
    }

    fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    fn vitals(&self) -> Vitals {
        let status = self.status.borrow().clone();
        let Status { role, serving, .. } = status;
        let is_cut_off = status.concerns.contains_key(&Concern::CutOff);
        let could_not_lead = self.is_leaving() || is_cut_off || !status.is_store_reachable();
        let role = if role == Role::Standby && could_not_lead { Role::Offline } else { role };
        Vitals { role, serving, position: self.replica.lock().position }
    }
}
