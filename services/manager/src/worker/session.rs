//! One hold on one port: where its requests go, whether its link is up, and the leases taken meanwhile.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use weft_fabric::Policy;
use weft_mad::{
    AttributeId, Capabilities, Class, DirectedRoute, Method, NodeInfo, PortInfo, PortNumber, Smp, SmpData,
};
use weft_port::{Handler, MadPort, Packet, PortError, PortEvent, PortIdentity, Request, Transactor};
use weft_store::{LeaseId, Writer};

use super::records::{self, Reign, TermRecord};
use super::sentry::Sentry;
use super::{Concern, Core, RETRY, Role};
use crate::administration::traps;
use crate::election::Election;

const LINK_POLL: Duration = Duration::from_millis(500);
const AGENT_PATIENCE: Duration = Duration::from_secs(1);
/// How long a worker that is letting go waits for the store or an agent.
const RELEASE_LIMIT: Duration = Duration::from_secs(1);

pub struct Session {
    pub core: Arc<Core>,
    pub transactor: Transactor,
    pub port: PortIdentity,
    pub election: Arc<Election>,
    pub sentry: Sentry,
    /// The port as last read, while it can carry an SM.
    pub link: watch::Sender<Option<PortInfo>>,
    pub held: Mutex<Held>,
    /// A reign that was on when this port was opened.
    pub found: Mutex<Option<Option<Reign>>>,
    /// Tells a standby to look at the master now.
    pub suspicion: Notify,
}

/// What `Session::release` has to give back.
#[derive(Default)]
pub struct Held {
    pub lease: Option<LeaseId>,
    /// Once the term is recorded.
    pub term: Option<(Reign, Writer)>,
    pub successor: Option<String>,
}

/// Closes the port even when the worker is dropped, as the kernel does when a process dies.
struct Hold<'a>(&'a Core, Transactor);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let Self(core, transactor) = self;
        transactor.port().close();
        core.end_feeds();
        let mut traffic = core.traffic.lock();
        *traffic = (None, traffic.1 + transactor.sent());
        core.update(|status| (status.port, status.role, status.serving) = (None, Role::Offline, false));
    }
}

impl Session {
    /// Says why the port was lost, or returns `None` once the worker is stopped.
    pub async fn run(core: &Arc<Core>, port: Arc<dyn MadPort>) -> Option<PortError> {
        let transactor = Transactor::new(port, core.config.limits);
        let _hold = Hold(core, transactor.clone());
        core.traffic.lock().0 = Some(transactor.clone());
        let port = tokio::select! {
            biased;
            () = core.stop.cancelled() => return None,
            error = transactor.lost() => return Some(error),
            port = identify(core, &transactor) => port,
        };
        // An agent that was frozen may have sent a Set on waking, with no session left to tell.
        if core.unclosed.lock().take_if(|unclosed| *unclosed == port.guid).is_some() {
            core.leaks.fetch_add(1, Ordering::Relaxed);
        }
        let session = Self {
            core: core.clone(),
            election: Arc::new(Election::new(transactor.clone(), port.clone())),
            sentry: Sentry::default(),
            link: watch::Sender::default(),
            held: Mutex::default(),
            found: Mutex::default(),
            suspicion: Notify::new(),
            transactor,
            port,
        };
        session.election.configure(&core.best_known_policy());
        session.transactor.on_request(session.handler());
        core.update(|status| status.port = Some(session.port.clone()));

        let lost = tokio::select! {
            biased;
            () = core.stop.cancelled() => None,
            error = session.transactor.lost() => Some(error),
            error = session.watch_link() => Some(error),
            never = session.follow_policy() => match never {},
            never = session.serve() => match never {},
        };
        session
            .release(Role::Offline, &lost.as_ref().map_or("it is stopping".to_owned(), PortError::to_string))
            .await;
        lost
    }

    fn handler(&self) -> Handler {
        let (hub, administration) = (self.core.hub.clone(), self.core.administration.clone());
        let (transactor, election) = (self.transactor.clone(), self.election.clone());
        Arc::new(move |packet: Packet| {
            let Some(header) = packet.header() else { return };
            match (header.class(), header.method(), header.attribute()) {
                (Class::ADMINISTRATION, ..) => administration.receive(&transactor, packet),
                (class, ..) if !class.is_smp() => {}
                (_, Method::TRAP, _) => traps::receive(&hub, &administration, &transactor, packet),
                (_, _, AttributeId::SM_INFO) => election.receive(&packet),
                _ => refuse(&transactor, packet),
            }
        })
    }

    async fn serve(&self) -> Infallible {
        let mut link = self.link.subscribe();
        loop {
            let _ = link.wait_for(Option::is_some).await;
            let (role, reason) = tokio::select! {
                biased;
                _ = link.wait_for(Option::is_none) => (Role::Offline, "its port is down".to_owned()),
                reason = self.tenure() => (Role::Standby, reason),
            };
            self.release(role, &reason).await;
        }
    }

    /// Closes the gate, and only then says so in the store. If either fails, a successor waits the lease out.
    pub async fn release(&self, role: Role, reason: &str) {
        let core = &self.core;
        self.election.end_term();
        core.end_feeds();

        if role == Role::Offline || core.status.borrow().role.holds_lease() {
            core.set_role(role, reason);
        }
        core.update(|status| status.foreign_master = None);
        core.set_concern(Concern::OtherManager, None);

        let (lease, term, successor) = {
            let mut held = self.held.lock();
            (held.lease, held.term.take(), held.successor.take())
        };
        if let Some((reign, writer)) = term {
            let port = self.transactor.port();
            let is_closed = matches!(timeout(RELEASE_LIMIT, port.close_gate()).await, Ok(Ok(())));
            // A port that is not shared has its gate in this process, and fails to close it only once it is gone.
            if is_closed || !port.is_shared() {
                core.history.lock().fence(&reign);
                let record = TermRecord { reign, resigned: true, successor };
                let _ = timeout(RELEASE_LIMIT, writer.put_term(records::encode(&record))).await;
            } else {
                *core.unclosed.lock() = Some(self.port.guid);
            }
        }
        if let Some(lease) = lease
            && let Ok(Ok(())) = timeout(RELEASE_LIMIT, core.parts.store.revoke(lease)).await
        {
            self.held.lock().lease = None;
        }
    }

    /// Returns if an agent's port stays unusable, since another agent may be listed.
    async fn watch_link(&self) -> PortError {
        let (mut events, mut was_up) = (self.transactor.events(), Instant::now());
        loop {
            let read = self.read_link().await;
            match &read {
                Ok(_) => was_up = Instant::now(),
                Err(reason) if self.transactor.port().is_shared() && was_up.elapsed() > AGENT_PATIENCE => {
                    return PortError::Lost(reason.clone());
                }
                Err(_) => {}
            }
            self.core.set_concern(Concern::Port, read.as_ref().err().cloned());
            if let (Some(before), Ok(now)) = (self.link.send_replace(read.clone().ok()), read)
                && before.master_sm_lid() == before.lid()
                && now.master_sm_lid() != now.lid()
                && self.core.status.borrow().serving
            {
                self.core.hub.inbox.trigger("another master", |triggers| triggers.full = true);
            }
            match timeout(LINK_POLL, events.recv()).await {
                Ok(Ok(PortEvent::Fenced(_))) => self.suspicion.notify_one(),
                Ok(Ok(PortEvent::Leaked(_))) => {
                    self.core.leaks.fetch_add(1, Ordering::Relaxed);
                }
                _ => {}
            }
        }
    }

    async fn read_link(&self) -> Result<PortInfo, String> {
        let port = &self.port;
        let request = Request::get::<PortInfo>(DirectedRoute::LOCAL, None, port.number.0.into());
        let mut answer = self.transactor.request(request.clone()).await;
        if answer.is_err() {
            self.core.load_keys(&self.transactor).await;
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

    /// Keeps up with the cluster's policy, be it from this worker's sweeper or from the master's.
    async fn follow_policy(&self) -> Infallible {
        let mut published = self.core.hub.published();
        loop {
            let _ = published.changed().await;
            self.adopt_policy(self.core.hub.snapshot().subnet.policy.clone());
        }
    }

    pub fn adopt_policy(&self, policy: Arc<Policy>) {
        self.election.configure(&policy);
        self.core.adopt_policy(&self.transactor, policy);
    }
}

impl Core {
    fn best_known_policy(&self) -> Arc<Policy> {
        let policies = self.policies.lock();
        policies.stored.clone().unwrap_or_else(|| Arc::new(policies.own.clone()))
    }

    fn adopt_policy(&self, transactor: &Transactor, policy: Arc<Policy>) {
        let known = self.policies.lock().stored.clone();
        if known.as_ref().is_some_and(|known| Arc::ptr_eq(known, &policy)) {
            return;
        }
        if known.is_none_or(|known| known.keys != policy.keys) {
            transactor.set_m_keys(policy.keys.m_key, &policy.keys.former_m_keys);
        }
        self.compare_policies(|policies| policies.stored = Some(policy));
    }

    /// Silence may only mean that the ports hold an M_Key that this worker has not heard of.
    pub(super) async fn load_keys(&self, transactor: &Transactor) {
        if !self.status.borrow().role.holds_lease()
            && let Ok(Ok(Some(policy))) =
                timeout(RELEASE_LIMIT, weft_store::load_policy(&*self.parts.store)).await
        {
            self.adopt_policy(transactor, Arc::new(policy));
        }
    }
}

/// Other ports know this one by the GUID in its NodeInfo.
async fn identify(core: &Core, transactor: &Transactor) -> PortIdentity {
    let (identity, keys) = (transactor.port().identity(), core.best_known_policy().keys.clone());
    transactor.set_m_keys(keys.m_key, &keys.former_m_keys);
    loop {
        if let Ok(data) = transactor.request(Request::get::<NodeInfo>(DirectedRoute::LOCAL, None, 0)).await {
            return PortIdentity { guid: data.read::<NodeInfo>().port_guid(), ..identity };
        }
        core.set_concern(Concern::Port, Some(does_not_answer(&identity)));
        core.load_keys(transactor).await;
        sleep(RETRY).await;
    }
}

fn does_not_answer(port: &PortIdentity) -> String {
    format!("{port} does not answer; check the adapter, and that Weft has the M_Key that the port holds")
}

fn refuse(transactor: &Transactor, packet: Packet) {
    if let Ok(request) = <Smp as weft_mad::Layout>::decode(&packet.bytes) {
        let bytes = request.reply(weft_mad::Status::UNSUPPORTED_ATTRIBUTE, SmpData::EMPTY).0.to_vec();
        transactor.respond(Packet { bytes, ..packet });
    }
}
