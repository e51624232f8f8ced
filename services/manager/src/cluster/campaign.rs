//! From a new lease to the master key.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use weft_store::{Lease, LeaseId, Master, StoreError};

use super::permit::promise_length;
use super::records::{self, Claim, CutOff, Term, TermRecord};
use super::{
    CheckedStore, Config, Link, MasterWatch, RELEASE_LIMIT, RETRY, Replica, Roster, Sentry, StatusBoard,
};
use crate::values::Concern;
use crate::wire::survey;

/// Nobody else can take an embedded store's lease, so a stall need not end it.
const EXCLUSIVE_LEASE: Duration = Duration::from_secs(60);
/// The head start of a worker that the last master named.
const SUCCESSOR_LEAD: Duration = Duration::from_secs(1);
/// The head start of a standby that backed the last master, and holds its snapshot.
const WARM_LEAD: Duration = Duration::from_millis(50);
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(1);
/// A timer that is later than this shows that this worker has stalled, and may have missed the master's calls.
const STALL: Duration = Duration::from_millis(100);
const RESURVEY: Duration = Duration::from_secs(5);

pub struct Campaign {
    config: Arc<Config>,
    link: Arc<Link>,
    store: Arc<CheckedStore>,
    board: Arc<StatusBoard>,
    /// Until the store has confirmed its end.
    lease: Mutex<Option<LeaseId>>,
    /// It does not campaign before then.
    held_back: Mutex<Instant>,
}

impl Campaign {
    pub fn new(
        config: Arc<Config>,
        link: Arc<Link>,
        store: Arc<CheckedStore>,
        board: Arc<StatusBoard>,
    ) -> Self {
        Self { config, link, store, board, lease: Mutex::default(), held_back: Mutex::new(Instant::now()) }
    }

    /// Lets the others win the next election.
    pub(super) fn hold_back(&self) {
        *self.held_back.lock() = Instant::now() + SUCCESSOR_LEAD;
    }

    pub async fn take_lease(&self) -> Lease {
        loop {
            match self.replace_lease().await {
                Ok(lease) => return lease,
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    async fn replace_lease(&self) -> Result<Lease, StoreError> {
        let (store, former) = (&self.store, *self.lease.lock());
        if let Some(former) = former {
            store.checked(store.raw().revoke(former).await)?;
        }
        let ttl = if store.is_exclusive() { EXCLUSIVE_LEASE } else { self.config.lease };
        let lease = store.checked_write(store.raw().grant(ttl).await)?;
        *self.lease.lock() = Some(lease.id);
        Ok(lease)
    }

    /// Returns when the lease has ended.
    pub async fn keep_lease(&self, lease: Lease) {
        loop {
            sleep(self.config.renewal_interval()).await;
            if self.link.transactor().port().stamp().await.is_ok()
                && self.store.checked(self.store.raw().keep_alive(lease.id).await) == Ok(false)
            {
                return;
            }
        }
    }

    pub async fn end_lease(&self) {
        let Some(lease) = *self.lease.lock() else { return };
        if let Ok(Ok(())) = timeout(RELEASE_LIMIT, self.store.raw().revoke(lease)).await {
            *self.lease.lock() = None;
        }
    }

    /// Follows each master in turn, and returns once this worker holds the master key.
    pub async fn stand_by(
        &self,
        lease: Lease,
        masters: &MasterWatch,
        sentry: &Sentry,
        replica: &Replica,
        roster: &Roster,
    ) -> (Master, Term) {
        let (store, mut keys) = (&self.store, masters.subscribe());
        let claim = Claim {
            name: self.config.name.clone(),
            node: self.config.node.clone(),
            address: self.config.address.clone(),
            port: self.link.identity().guid,
            lease_milliseconds: lease.ttl.as_millis() as u64,
            lease_id: Some(lease.id),
        };
        loop {
            let seen = keys.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone()).flatten();
            let term = seen.as_ref().and_then(Term::of);
            sentry.note_master(term.as_ref());
            let vacancy = async {
                match (&seen, &term) {
                    (Some(master), _) if master.lease == lease.id => {}
                    (Some(master), Some(term)) => {
                        let fate = tokio::select! {
                            biased;
                            () = sentry.prove_dead(term) => "is dead",
                            () = self.give_up_on(term, lease.id, masters, sentry) => "has fallen silent",
                            never = replica.follow(term, &self.link) => match never {},
                            never = self.report_cut_off(term, sentry, roster) => match never {},
                        };
                        tracing::info!("{} {fate}; ending its lease", term.claim.name);
                        while store.checked(store.raw().revoke(master.lease).await).is_err() {
                            sleep(RETRY).await;
                        }
                    }
                    (Some(_), None) => std::future::pending().await,
                    (None, _) => self.give_way(lease.id, replica).await,
                }
                self.board.until(|status| !status.is_leaving).await;
            };
            tokio::select! {
                biased;
                () = vacancy => {}
                _ = keys.changed() => continue,
            }
            match store.checked_write(store.mastership().campaign(lease.id, records::encode(&claim)).await) {
                Ok(master) if master.lease == lease.id => {
                    let term = Term { epoch: master.epoch, claim };
                    return (master, term);
                }
                _ => drop(timeout(RETRY, keys.changed()).await),
            }
        }
    }

    /// Returns once a master that this worker backs has let its promise run out, and has been as silent on the fabric.
    /// One that only cannot reach this worker drops it from its backers instead.
    async fn give_up_on(&self, term: &Term, own: LeaseId, masters: &MasterWatch, sentry: &Sentry) {
        let (patience, mut watched) = (promise_length(term.lease()), Instant::now());
        let due = |watched: Instant| {
            let heard = sentry.last_active(term.claim.port).map_or(watched, |active| active.max(watched));
            masters.history().promised().map_or(heard + patience, |promised| promised.max(heard + patience))
        };
        loop {
            let wake = due(watched).min(Instant::now() + STALL).max(Instant::now());
            sleep_until(wake).await;
            if wake.elapsed() > STALL {
                watched = watched.max(Instant::now() - patience / 2);
            } else if due(watched) <= Instant::now() {
                let backs = |record: TermRecord| {
                    // A winner that still waits for the recorded master is silent for a reason.
                    record.term == *term && record.backers.iter().any(|backer| backer.lease == own)
                };
                // While the store is full, nobody could take the key.
                let may_succeed = !self.board.has(Concern::StoreFull) && !self.board.status().is_leaving;
                if !may_succeed || !self.record().await.is_some_and(backs) {
                    watched = Instant::now();
                } else if due(watched) <= Instant::now() {
                    return;
                }
            }
        }
    }

    async fn record(&self) -> Option<TermRecord> {
        records::decode(&self.store.mastership().term().await.ok()??)
    }

    /// Lets a better placed worker campaign first.
    async fn give_way(&self, own: LeaseId, replica: &Replica) {
        let held_back = *self.held_back.lock();
        if Instant::now() < held_back {
            sleep_until(held_back).await;
        }
        let Some(record) = self.record().await else { return };
        let waits_longer =
            !record.backers.is_empty() && record.backers.iter().all(|backer| backer.lease != own);
        match record.successor {
            _ if self.store.is_exclusive() => {}
            Some(successor) if successor == self.config.name => {}
            Some(_) => sleep(SUCCESSOR_LEAD).await,
            None if waits_longer || replica.inheritance().is_none() => sleep(WARM_LEAD).await,
            None => {}
        }
    }

    /// A master that renews its lease but is cut off from most of the fabric has to be told so.
    async fn report_cut_off(&self, term: &Term, sentry: &Sentry, roster: &Roster) -> Infallible {
        let (master, mut resurvey) = (term.claim.port, Instant::now());
        loop {
            sleep(RETRY).await;
            if sentry.silence(master) < SUSPICIOUS_SILENCE || sentry.reaches(master).await {
                roster.set_cut_off(None);
                continue;
            } else if Instant::now() < resurvey {
                continue;
            }
            self.link.load_keys().await;
            let fabric = survey(self.link.transactor()).await;
            let reached: Vec<_> = fabric.end_ports().filter_map(|(_, port)| port.guid).collect();
            if reached.contains(&master) {
                roster.set_cut_off(None);
            } else if let Ok(stored) = self.store.load().await {
                let ports = reached.iter().filter(|&&guid| stored.lids.contains_key(&guid.into())).count();
                roster.set_cut_off(Some(CutOff { from: term.epoch, ports }));
            }
            resurvey = Instant::now() + RESURVEY;
        }
    }
}
