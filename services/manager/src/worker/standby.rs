//! From a new lease to the master key.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use weft_store::{Lease, Master, StoreError};

use super::records::{self, Claim, CutOff, Reign, TermRecord};
use super::roster::Roster;
use super::session::Session;
use super::{Concern, RETRY, Role};
use crate::sweeper;

/// Nobody else can take an embedded store's lease, so a stall need not end it.
const EXCLUSIVE_LEASE: Duration = Duration::from_secs(60);
/// The head start of a worker that the last master named.
const SUCCESSOR_LEAD: Duration = Duration::from_secs(1);
/// The head start of a standby that holds the last master's snapshot.
const WARM_LEAD: Duration = Duration::from_millis(50);
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(1);
const RESURVEY: Duration = Duration::from_secs(5);

impl Session {
    /// Stands by, and leads if it wins. It says why it ended, and `release` must follow.
    pub async fn tenure(&self) -> String {
        let core = &self.core;
        let store = &core.parts.store;
        self.wait_until_it_belongs().await;
        let lease = loop {
            match core.checked(self.take_lease().await) {
                Ok(lease) => break lease,
                Err(_) => sleep(RETRY).await,
            }
        };
        let roster = Roster::new(self, lease.id);
        let claim = Claim {
            name: core.config.name.clone(),
            address: core.config.address.clone(),
            port: self.port.guid,
            lease_milliseconds: lease.ttl.as_millis() as u64,
        };
        if !store.is_exclusive() {
            core.set_role(Role::Standby, "it holds its port and a lease");
        }
        let live = async {
            let won = tokio::select! {
                biased;
                () = self.keep_lease(lease) => None,
                master = self.stand_by(lease, &claim, &roster) => Some(master),
            };
            core.set_concern(Concern::ColdStandby, None);
            roster.set_cut_off(None);
            match won {
                Some(master) => {
                    self.term(lease, &master, Reign { epoch: master.epoch, claim }, &roster).await
                }
                None => "its lease has ended".to_owned(),
            }
        };
        tokio::select! {
            biased;
            never = roster.keep() => match never {},
            reason = live => reason,
        }
    }

    async fn take_lease(&self) -> Result<Lease, StoreError> {
        let store = &self.core.parts.store;
        let former = self.held.lock().lease;
        if let Some(former) = former {
            store.revoke(former).await?;
        }
        let lease =
            store.grant(if store.is_exclusive() { EXCLUSIVE_LEASE } else { self.core.config.lease }).await?;
        self.held.lock().lease = Some(lease.id);
        Ok(lease)
    }

    /// Returns when the lease has ended.
    pub async fn keep_lease(&self, lease: Lease) {
        loop {
            sleep(self.renewal_interval()).await;
            if self.transactor.port().stamp().await.is_ok()
                && self.core.checked(self.core.parts.store.keep_alive(lease.id).await) == Ok(false)
            {
                return;
            }
        }
    }

    pub fn renewal_interval(&self) -> Duration {
        self.core.config.lease / 6
    }

    async fn stand_by(&self, lease: Lease, claim: &Claim, roster: &Roster<'_>) -> Master {
        let core = &self.core;
        let mut masters = core.master.subscribe();
        loop {
            let seen = masters.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone()).flatten();
            let reign = seen.as_ref().and_then(Reign::of);
            self.found.lock().get_or_insert_with(|| reign.clone());
            let vacancy = async {
                match (&seen, &reign) {
                    (Some(master), _) if master.lease == lease.id => {}
                    (Some(master), Some(reign)) => {
                        self.outlast(reign, roster).await;
                        tracing::info!("{} is dead; ending its lease", reign.claim.name);
                        while core.checked(core.parts.store.revoke(master.lease).await).is_err() {
                            sleep(RETRY).await;
                        }
                    }
                    (Some(_), None) => std::future::pending().await,
                    (None, _) => self.give_way().await,
                }
                if core.is_leaving() {
                    std::future::pending().await
                }
            };
            tokio::select! {
                biased;
                () = vacancy => {}
                _ = masters.changed() => continue,
            }
            match core.checked(core.mastership.campaign(lease.id, records::encode(claim)).await) {
                Ok(master) if master.lease == lease.id => return master,
                _ => drop(timeout(RETRY, masters.changed()).await),
            }
        }
    }

    /// Follows a master until there is proof that it is dead.
    async fn outlast(&self, reign: &Reign, roster: &Roster<'_>) {
        tokio::select! {
            biased;
            () = self.prove_dead(reign) => {}
            never = self.follow(reign) => match never {},
            never = self.report_cut_off(reign, roster) => match never {},
        }
    }

    /// Lets a better placed worker campaign first.
    async fn give_way(&self) {
        let core = &self.core;
        let record = core.mastership.term().await.ok().flatten();
        let Some(record) = record.and_then(|bytes| records::decode::<TermRecord>(&bytes)) else { return };
        match record.successor {
            _ if core.parts.store.is_exclusive() => {}
            Some(successor) if successor == core.config.name => {}
            Some(_) => sleep(SUCCESSOR_LEAD).await,
            None if core.inheritance().is_none() => sleep(WARM_LEAD).await,
            None => {}
        }
    }

    /// A master that renews its lease but is cut off from most of the fabric has to be told so.
    async fn report_cut_off(&self, reign: &Reign, roster: &Roster<'_>) -> Infallible {
        let (master, mut resurvey) = (reign.claim.port, Instant::now());
        loop {
            sleep(RETRY).await;
            if self.sentry.silence(master) < SUSPICIOUS_SILENCE || self.reaches(master).await {
                roster.set_cut_off(None);
                continue;
            } else if Instant::now() < resurvey {
                continue;
            }
            self.core.load_keys(&self.transactor).await;
            let fabric = sweeper::survey(&self.transactor).await;
            let reached: Vec<_> = fabric.end_ports().filter_map(|(_, port)| port.guid).collect();
            if reached.contains(&master) {
                roster.set_cut_off(None);
            } else if let Ok(stored) = weft_store::load(&*self.core.parts.store).await {
                let ports = reached.iter().filter(|&&guid| stored.lids.contains_key(&guid.into())).count();
                roster.set_cut_off(Some(CutOff { from: reign.epoch, ports }));
            }
            resurvey = Instant::now() + RESURVEY;
        }
    }
}
