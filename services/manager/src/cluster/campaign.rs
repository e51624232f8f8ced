//! From a new lease to the master key.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use weft_store::{Lease, LeaseId, Master, StoreError};

use super::records::{self, Claim, CutOff, Term, TermRecord};
use super::{
    CheckedStore, Config, Link, MasterWatch, RELEASE_LIMIT, RETRY, Replica, Roster, Sentry, StatusBoard,
};
use crate::wire::survey;

/// Nobody else can take an embedded store's lease, so a stall need not end it.
const EXCLUSIVE_LEASE: Duration = Duration::from_secs(60);
/// The head start of a worker that the last master named.
const SUCCESSOR_LEAD: Duration = Duration::from_secs(1);
/// The head start of a standby that holds the last master's snapshot.
const WARM_LEAD: Duration = Duration::from_millis(50);
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(1);
const RESURVEY: Duration = Duration::from_secs(5);

pub struct Campaign {
    config: Arc<Config>,
    link: Arc<Link>,
    store: Arc<CheckedStore>,
    board: Arc<StatusBoard>,
    /// Until the store has confirmed its end.
    lease: Mutex<Option<LeaseId>>,
}

impl Campaign {
    pub fn new(
        config: Arc<Config>,
        link: Arc<Link>,
        store: Arc<CheckedStore>,
        board: Arc<StatusBoard>,
    ) -> Self {
        Self { config, link, store, board, lease: Mutex::default() }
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
        let (store, mut masters) = (&self.store, masters.subscribe());
        let claim = Claim {
            name: self.config.name.clone(),
            address: self.config.address.clone(),
            port: self.link.identity().guid,
            lease_milliseconds: lease.ttl.as_millis() as u64,
        };
        loop {
            let seen = masters.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone()).flatten();
            let term = seen.as_ref().and_then(Term::of);
            sentry.note_master(term.as_ref());
            let vacancy = async {
                match (&seen, &term) {
                    (Some(master), _) if master.lease == lease.id => {}
                    (Some(master), Some(term)) => {
                        tokio::select! {
                            biased;
                            () = sentry.prove_dead(term) => {}
                            never = replica.follow(term, &self.link) => match never {},
                            never = self.report_cut_off(term, sentry, roster) => match never {},
                        }
                        tracing::info!("{} is dead; ending its lease", term.claim.name);
                        while store.checked(store.raw().revoke(master.lease).await).is_err() {
                            sleep(RETRY).await;
                        }
                    }
                    (Some(_), None) => std::future::pending().await,
                    (None, _) => self.give_way(replica).await,
                }
                self.board.until(|status| !status.is_leaving).await;
            };
            tokio::select! {
                biased;
                () = vacancy => {}
                _ = masters.changed() => continue,
            }
            match store.checked_write(store.mastership().campaign(lease.id, records::encode(&claim)).await) {
                Ok(master) if master.lease == lease.id => {
                    let term = Term { epoch: master.epoch, claim };
                    return (master, term);
                }
                _ => drop(timeout(RETRY, masters.changed()).await),
            }
        }
    }

    /// Lets a better placed worker campaign first.
    async fn give_way(&self, replica: &Replica) {
        let record = self.store.mastership().term().await.ok().flatten();
        let Some(record) = record.and_then(|bytes| records::decode::<TermRecord>(&bytes)) else { return };
        match record.successor {
            _ if self.store.is_exclusive() => {}
            Some(successor) if successor == self.config.name => {}
            Some(_) => sleep(SUCCESSOR_LEAD).await,
            None if replica.inheritance().is_none() => sleep(WARM_LEAD).await,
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
