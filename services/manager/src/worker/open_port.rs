//! One hold on one port: where its requests go, and the leases taken while its link is up.

use std::convert::Infallible;
use std::sync::Arc;

use weft_mad::{AttributeId, Class, Layout, Method, Smp, SmpData};
use weft_port::{Handler, MadPort, Packet, PortError, Transactor};

use super::Worker;
use crate::administration::traps;
use crate::cluster::{Belonging, Campaign, GateKeeper, Link, Reason, Roster, Sentry};
use crate::values::{Concern, Role};

/// The parts that last as long as the port is held.
pub(super) struct OpenPort {
    pub(super) worker: Arc<Worker>,
    pub(super) link: Arc<Link>,
    pub(super) belonging: Belonging,
    pub(super) sentry: Sentry,
    pub(super) campaign: Campaign,
    pub(super) gate: GateKeeper,
}

/// Closes the port even when the worker is dropped, as the kernel does when a process dies.
struct Hold<'a>(&'a Worker, Transactor);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let Self(worker, transactor) = self;
        transactor.port().close();
        worker.replica.end_feeds();
        let mut traffic = worker.traffic.lock();
        *traffic = (None, traffic.1 + transactor.sent());
        worker
            .board
            .update(|status| (status.port, status.role, status.serving) = (None, Role::Offline, false));
    }
}

impl OpenPort {
    /// Says why the port was lost, or returns `None` once the worker is stopped.
    pub async fn run(worker: &Arc<Worker>, port: Arc<dyn MadPort>) -> Option<PortError> {
        let Worker { config, hub, board, store, policies, leaks, stop, .. } = &**worker;
        let transactor = Transactor::new(port, config.limits);
        if !config.foreign_keys.is_empty() {
            transactor.set_foreign_m_keys(weft_mad::KeyRule::Listed(config.foreign_keys.clone()));
            transactor.remember_neighbors(config.foreign_neighbors.clone());
        }
        let _hold = Hold(worker, transactor.clone());
        worker.traffic.lock().0 = Some(transactor.clone());
        let link = tokio::select! {
            biased;
            () = stop.cancelled() => return None,
            error = transactor.lost() => return Some(error),
            link = Link::identify(transactor.clone(), policies.clone(), store.clone(), board.clone()) => link,
        };
        leaks.note_opened(link.identity().guid);
        let open = Self::new(worker, Arc::new(link));
        transactor.on_request(open.handler());
        board.update(|status| status.port = Some(open.link.identity().clone()));

        let lost = tokio::select! {
            biased;
            () = stop.cancelled() => None,
            error = transactor.lost() => Some(error),
            error = open.link.watch(hub, leaks) => Some(error),
            never = open.follow_policy() => match never {},
            never = open.serve() => match never {},
        };
        let reason = lost.as_ref().map_or("it is stopping".to_owned(), PortError::to_string);
        open.release(Role::Offline, &reason).await;
        lost
    }

    fn new(worker: &Arc<Worker>, link: Arc<Link>) -> Self {
        let Worker { config, hub, board, store, masters, .. } = &**worker;
        Self {
            belonging: Belonging::new(
                link.clone(),
                worker.hub.clone(),
                board.clone(),
                config.accept_other_fabric,
            ),
            sentry: Sentry::new(link.clone(), hub.clone(), masters.clone()),
            campaign: Campaign::new(config.clone(), link.clone(), store.clone(), board.clone()),
            gate: GateKeeper::new(link.clone(), store.clone(), masters.clone()),
            worker: worker.clone(),
            link,
        }
    }

    fn handler(&self) -> Handler {
        let (hub, administration) = (self.worker.hub.clone(), self.worker.administration.clone());
        let (transactor, election) = (self.link.transactor().clone(), self.link.election().clone());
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

    /// Keeps up with the cluster's policy, be it from this worker's sweeper or from the master's.
    async fn follow_policy(&self) -> Infallible {
        let mut published = self.worker.hub.published();
        loop {
            let _ = published.changed().await;
            self.link.adopt_policy(self.worker.hub.snapshot().subnet.policy.clone());
        }
    }

    async fn serve(&self) -> Infallible {
        loop {
            self.link.until_up().await;
            let (role, reason) = tokio::select! {
                biased;
                () = self.link.until_given_up() => (Role::Offline, "its port is down".to_owned()),
                reason = self.hold_lease() => {
                    (if self.worker.board.has(Concern::State) { Role::Offline } else { Role::Standby }, reason)
                }
            };
            self.release(role, &reason).await;
        }
    }

    /// Stands by, and leads if it wins. It says why it ended, and `release` must follow.
    async fn hold_lease(&self) -> Reason {
        let Worker { config, hub, board, store, masters, replica, attendance, leaks, .. } = &*self.worker;
        self.belonging.wait_until_fit(store).await;
        let lease = self.campaign.take_lease().await;
        let roster = Roster::new(config, self.link.identity(), hub.clone(), board.clone(), leaks.clone());
        if !store.is_exclusive() {
            board.set_role(Role::Standby, "it holds its port and a lease");
        }
        let live = async {
            let (master, term) = tokio::select! {
                biased;
                () = self.campaign.keep_lease(lease) => return "its lease has ended".to_owned(),
                () = board.until(|status| status.has(Concern::State)) => return Belonging::UNLOADABLE.to_owned(),
                won = self.campaign.stand_by(lease, masters, &self.sentry, replica, &roster) => won,
            };
            roster.end_standby();
            super::term::run(self, lease, &master, &term, &roster).await
        };
        tokio::select! {
            biased;
            never = roster.keep(lease.id, store.mastership(), attendance) => match never {},
            reason = live => reason,
        }
    }

    /// Ends any term, and then the lease.
    async fn release(&self, role: Role, reason: &str) {
        let Worker { hub, board, replica, leaks, .. } = &*self.worker;
        self.link.election().end_term();
        replica.end_feeds();
        board.set_concern(Concern::Predecessor, None);
        if role == Role::Offline || board.role().holds_lease() {
            board.set_role(role, reason);
        }
        super::term::show_other_managers(hub, board, &Default::default());
        self.gate.close(leaks).await;
        self.campaign.end_lease().await;
    }
}

fn refuse(transactor: &Transactor, packet: Packet) {
    if let Ok(request) = Smp::decode(&packet.bytes) {
        let bytes = request.reply(weft_mad::Status::UNSUPPORTED_ATTRIBUTE, SmpData::EMPTY).0.to_vec();
        transactor.respond(Packet { bytes, ..packet });
    }
}
