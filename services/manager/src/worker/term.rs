//! Holding the master key: keeping the gate open, and running the sweeper and the SA.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;
use weft_fabric::Policy;
use weft_port::{GateError, Nonce};
use weft_store::{Lease, Master, StoreError, Stored, Writer};

use super::records::Reign;
use super::roster::Roster;
use super::session::Session;
use super::{Concern, RETRY, Role};
use crate::sweeper::{self, SweeperParts};

/// Why a term ends.
pub type Reason = String;

pub const DEPOSED: &str = "the master key is no longer its own";

impl Session {
    pub async fn term(&self, lease: Lease, master: &Master, reign: Reign, roster: &Roster<'_>) -> Reason {
        let core = &self.core;
        core.set_role(Role::TakingOver, &format!("it holds the master key, at epoch {}", reign.epoch));
        self.election.add_colleagues(roster.others.borrow().values().map(|card| card.port));
        let writer = core.mastership.writer(master);
        let prepared = tokio::select! {
            biased;
            () = self.keep_lease(lease) => Err(DEPOSED.to_owned()),
            prepared = self.prepare(&reign, &writer) => prepared,
        };
        let (policy, stored) = match prepared {
            Ok(prepared) => prepared,
            Err(reason) => return reason,
        };

        let (deadline, serving) = (watch::Sender::new(None), watch::Sender::new(false));
        let mut requests = core.successor.subscribe();
        let lead = async {
            let _ = deadline.subscribe().wait_for(Option::is_some).await;
            self.lead(&reign, writer.clone(), policy, stored, serving.clone()).await;
        };
        let asked = async {
            loop {
                if let Some((epoch, name)) = requests.borrow_and_update().clone()
                    && epoch == reign.epoch
                {
                    return name;
                }
                let _ = requests.changed().await;
            }
        };
        let make_way = |successor: String| {
            let reason = format!("it makes way for {successor}");
            self.held.lock().successor = Some(successor);
            reason
        };
        tokio::select! {
            biased;
            reason = self.keep_gate_open(lease, master, &writer, &deadline) => reason,
            name = asked => make_way(name),
            name = roster.heed(reign.epoch) => make_way(name),
            () = lead => DEPOSED.to_owned(),
            never = self.election.watch() => match never {},
            never = self.show_standing(&deadline, &serving) => match never {},
        }
    }

    /// Each runs as a task of its own, so that neither can hold up a keep-alive or the other.
    async fn lead(
        &self,
        reign: &Reign,
        writer: Writer,
        policy: Policy,
        stored: Stored,
        serving: watch::Sender<bool>,
    ) {
        let core = &self.core;
        let inherited =
            core.inheritance().filter(|snapshot| snapshot.subnet.port_by_guid(self.port.guid).is_some());
        core.administration.load(stored.registry);
        let administration = core.administration.clone().run(self.transactor.clone(), writer.clone());
        let administration = AbortOnDropHandle::new(tokio::spawn(administration));
        let sweeper = AbortOnDropHandle::new(tokio::spawn(sweeper::run(SweeperParts {
            hub: core.hub.clone(),
            transactor: self.transactor.clone(),
            writer,
            election: self.election.clone(),
            administration: core.administration.clone(),
            timing: core.config.timing,
            policy,
            lids: stored.lids,
            adopt_live_lids: stored.adopt_live_lids,
            inherited,
            serving,
        })));
        let ended = tokio::select! {
            biased;
            never = core.publish_feeds(reign.epoch) => match never {},
            ended = administration => ended.err(),
            ended = sweeper => ended.err(),
        };
        if let Some(error) = ended {
            tracing::error!("this worker resigns after a fault of its own: {error}");
            core.forget_inheritance();
            // The lease is given back late, so that a fault that comes back does not spin.
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn keep_gate_open(
        &self,
        lease: Lease,
        master: &Master,
        writer: &Writer,
        deadline: &watch::Sender<Option<Instant>>,
    ) -> Reason {
        // The rest of the lease is the margin for clocks that run apart, and for Sets on their way.
        let open_for = lease.ttl - lease.ttl / 6;
        let mut masters = self.core.master.subscribe();
        loop {
            let (sent, mut pause) = (Instant::now(), RETRY / 4);
            if let Some((nonce, is_master)) = self.renew(lease, master, writer).await {
                let has_lapsed = deadline.borrow().is_some_and(|deadline| deadline <= Instant::now());
                if !is_master {
                    return DEPOSED.to_owned();
                } else if has_lapsed && self.may_have_been_replaced() {
                    return "another subnet manager may have taken over while it was fenced".to_owned();
                }
                match timeout(lease.ttl, self.transactor.port().open_gate(master.epoch, nonce, open_for))
                    .await
                {
                    Ok(Ok(_)) => {
                        self.election.extend_term(sent + open_for);
                        deadline.send_replace(Some(sent + open_for));
                        pause = self.renewal_interval().saturating_sub(sent.elapsed());
                    }
                    Ok(Err(error @ GateError::Fenced(_))) => return error.to_string(),
                    _ => {}
                }
            }
            let _ = timeout(pause, masters.changed()).await;
        }
    }

    /// The key is read too: it can be deleted under a live lease, and an etcd member that is cut off goes on
    /// acknowledging keep-alives for a while.
    async fn renew(&self, lease: Lease, master: &Master, writer: &Writer) -> Option<(Nonce, bool)> {
        let core = &self.core;
        let nonce = timeout(lease.ttl, self.transactor.port().stamp()).await.ok()?.ok()?;
        let asked = futures::future::try_join3(
            core.parts.store.keep_alive(lease.id),
            core.mastership.master(),
            writer.is_intact(),
        );
        let late = || Err(StoreError::Unreachable("the lease was not renewed".to_owned()));
        let answers = timeout(lease.ttl, asked).await.unwrap_or_else(|_| late());
        let (is_alive, holder, is_intact) = core.checked(answers).ok()?;
        Some((nonce, is_alive && is_intact && holder.as_ref() == Some(master)))
    }

    /// A fenced worker answers NotActive, which another SM takes as its turn.
    fn may_have_been_replaced(&self) -> bool {
        let standing = self.election.standing.borrow();
        let is_named = self.link.borrow().is_some_and(|own| own.master_sm_lid() == own.lid());
        standing.leads == Some(true) && (standing.has_rivals || !is_named)
    }

    async fn show_standing(
        &self,
        deadline: &watch::Sender<Option<Instant>>,
        serving: &watch::Sender<bool>,
    ) -> Infallible {
        let core = &self.core;
        let (mut deadlines, mut servings) = (deadline.subscribe(), serving.subscribe());
        let mut standings = self.election.standing.subscribe();
        loop {
            let (deadline, standing) =
                (*deadlines.borrow_and_update(), standings.borrow_and_update().clone());
            let running = deadline.filter(|&deadline| Instant::now() < deadline);
            match (standing.leads, standing.foreign_master) {
                _ if deadline != running => {
                    core.set_role(Role::Fenced, "its lease was not renewed in time, so it writes nothing");
                }
                (None, _) => core.set_role(Role::TakingOver, "its lease is renewed"),
                (Some(true), _) => core.set_role(Role::Master, "it holds the lease, and no other SM leads"),
                (Some(false), Some(other)) => {
                    let reason = format!(
                        "the SM at {}, of priority {}, has the fabric",
                        other.guid(),
                        other.priority()
                    );
                    core.set_role(Role::Deferring, &reason);
                }
                (Some(false), None) => core.set_role(Role::Deferring, "another SM has disabled it"),
            }
            let is_serving = *servings.borrow_and_update();
            core.update(|status| {
                status.foreign_master =
                    standing.foreign_master.map(|other| other.with_key(Default::default()));
                status.serving = is_serving && status.role == Role::Master;
            });
            core.set_concern(Concern::OtherManager, standing.concern);
            tokio::select! {
                biased;
                _ = deadlines.changed() => {}
                _ = standings.changed() => {}
                _ = servings.changed() => {}
                () = sleep_until(running.unwrap_or_else(Instant::now)), if running.is_some() => {}
            }
        }
    }
}
