//! Holding the master key: outwaiting predecessors, keeping the gate open, and running the sweeper and the SA.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use weft_fabric::{LidMap, LidOwner, LidRange, Policy};
use weft_port::{GateError, Nonce};
use weft_store::{Lease, Master, StoreError, Stored, Writer};

use super::records::{self, Reign, TermRecord};
use super::roster::Roster;
use super::session::Session;
use super::succession::Predecessor;
use super::{Concern, RETRY, Role};
use crate::sweeper::{self, Term};

/// Why a term ends.
type Reason = String;

const DEPOSED: &str = "the master key is no longer its own";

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
            self.lead(&reign, writer, policy, stored, serving.clone()).await;
        };
        let make_way = |successor: Option<String>| {
            let reason = format!("it makes way for {}", successor.as_deref().unwrap_or("another worker"));
            self.held.lock().successor = successor;
            reason
        };
        tokio::select! {
            biased;
            reason = self.keep_gate_open(lease, master, &deadline) => reason,
            asked = async { requests.wait_for(Option::is_some).await.ok()?.clone() } => make_way(asked),
            name = roster.heed(reign.epoch) => make_way(Some(name)),
            () = lead => DEPOSED.to_owned(),
            never = self.election.watch() => match never {},
            never = self.show_standing(&deadline, &serving) => match never {},
        }
    }

    /// Returns once no earlier master can write, with the state that they left.
    async fn prepare(&self, reign: &Reign, writer: &Writer) -> Result<(Policy, Stored), Reason> {
        let core = &self.core;
        let record = async {
            let record = self.persist(|| core.mastership.term()).await?;
            self.outwait(reign, record.as_deref()).await;
            let record =
                records::encode(&TermRecord { reign: reign.clone(), resigned: false, successor: None });
            self.persist(|| writer.put_term(record.clone())).await?;
            self.held.lock().term = Some((reign.clone(), writer.clone()));
            Ok(())
        };
        // The old master's writes are guarded by its key, so the state is final already.
        let ((), mut stored) =
            futures::try_join!(record, self.persist(|| weft_store::load(&*core.parts.store)))?;
        if let Some(policy) = &stored.policy {
            self.adopt_policy(Arc::new(policy.clone()));
        }
        let belongs = self.belongs(&stored.lids).await;
        if !belongs && !core.config.accept_other_fabric {
            return Err("it is cabled to another fabric".to_owned());
        }

        let is_seeding = stored.policy.is_none() || stored.lids.is_empty();
        let imports = if is_seeding { importable(&core.config.lids, &stored.lids) } else { Vec::new() };
        if !belongs || !imports.is_empty() {
            self.persist(|| writer.put_adopt_live_lids(true)).await?;
            self.persist(|| writer.put_lids(&imports)).await?;
            stored.lids.extend(imports.iter().filter_map(|&(owner, range)| Some((owner, range?))));
            stored.adopt_live_lids = true;
        }
        let policy = self.policy_for(stored.policy.as_ref());
        if stored.policy.as_ref() != Some(&policy) {
            self.persist(|| writer.put_policy(stored.policy.as_ref(), &policy)).await?;
        }
        if core.is_starting.swap(false, Ordering::Relaxed) && !is_seeding && !core.config.lids.is_empty() {
            tracing::info!("guid2lid is not read again: the store already holds this fabric's LIDs");
        }
        self.adopt_policy(Arc::new(policy.clone()));
        Ok((policy, stored))
    }

    /// Repeats a call until the store answers it.
    async fn persist<T, F>(&self, call: impl Fn() -> F) -> Result<T, Reason>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        loop {
            match self.core.checked(call().await) {
                Ok(value) => return Ok(value),
                Err(StoreError::Deposed | StoreError::LeaseEnded) => return Err(DEPOSED.to_owned()),
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    async fn outwait(&self, own: &Reign, bytes: Option<&[u8]>) {
        let (core, now) = (&self.core, Instant::now());
        let record = bytes.and_then(records::decode::<TermRecord>);
        self.election.add_colleagues(record.as_ref().map(|record| record.reign.claim.port));
        let (predecessors, is_heir) = {
            let mut history = core.history.lock();
            let is_heir =
                now.checked_sub(own.lease()).is_some_and(|since| history.had_master_since(own, since));
            (history.predecessors(own, record.as_ref(), now), is_heir)
        };
        self.election.begin_term(is_heir);
        if core.parts.store.is_exclusive() {
            return;
        }
        // One gate stands before each port, and opens for one epoch at a time.
        let elsewhere = predecessors.iter().filter(|other| other.reign.claim.port != self.port.guid);
        join_all(elsewhere.map(|other| self.outwait_one(other))).await;
        if bytes.is_some() && record.is_none() {
            sleep_until(now + own.lease()).await;
        }
    }

    async fn outwait_one(&self, Predecessor { reign, ended }: &Predecessor) {
        self.election.add_colleagues([reign.claim.port]);
        // A worker whose port has stalled sends no keep-alives, so its deadline counts from its last answer.
        let due = || {
            self.sentry.last_heard(reign.claim.port).map_or(*ended, |heard| heard.min(*ended)) + reign.lease()
        };
        let mut proof = std::pin::pin!(self.prove_dead(reign));
        while Instant::now() < due() && timeout_at(due(), &mut proof).await.is_err() {}
    }

    fn policy_for(&self, stored: Option<&Policy>) -> Policy {
        let own = self.core.policies.lock().own.clone();
        let Some(stored) = stored else { return own };
        if self.core.parts.store.is_exclusive() && self.core.is_starting.load(Ordering::Relaxed) {
            let configured = stored.configured_like(&own);
            match configured.validate() {
                Ok(()) => return configured,
                Err(error) => {
                    tracing::error!("the stored policy stays, since the given one does not fit it: {error}")
                }
            }
        }
        stored.clone()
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
        let sweeper = AbortOnDropHandle::new(tokio::spawn(sweeper::run(Term {
            shared: core.shared.clone(),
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
            // The lease is given back late, so that a fault that comes back does not spin.
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn keep_gate_open(
        &self,
        lease: Lease,
        master: &Master,
        deadline: &watch::Sender<Option<Instant>>,
    ) -> Reason {
        // The rest of the lease is the margin for clocks that run apart, and for Sets on their way.
        let open_for = lease.ttl - lease.ttl / 6;
        let mut masters = self.core.master.subscribe();
        loop {
            let (sent, mut pause) = (Instant::now(), RETRY / 4);
            if let Some((nonce, is_master)) = self.renew(lease, master).await {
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
                        pause = self.renewal_interval();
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
    async fn renew(&self, lease: Lease, master: &Master) -> Option<(Nonce, bool)> {
        let core = &self.core;
        let nonce = timeout(lease.ttl, self.transactor.port().stamp()).await.ok()?.ok()?;
        let asked =
            futures::future::try_join(core.parts.store.keep_alive(lease.id), core.mastership.master());
        let late = || Err(StoreError::Unreachable("the lease was not renewed".to_owned()));
        let answers = timeout(lease.ttl, asked).await.unwrap_or_else(|_| late());
        let (is_alive, holder) = core.checked(answers).ok()?;
        Some((nonce, is_alive && holder.as_ref() == Some(master)))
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

/// The entries of guid2lid that clash with nothing stored.
fn importable(given: &LidMap, stored: &LidMap) -> Vec<(LidOwner, Option<LidRange>)> {
    let taken: BTreeSet<_> = stored.values().flat_map(|range| range.lids()).collect();
    given
        .iter()
        .filter(|(owner, range)| !stored.contains_key(owner) && range.lids().all(|lid| !taken.contains(&lid)))
        .map(|(&owner, &range)| (owner, Some(range)))
        .collect()
}
