//! A master's dealings with its backers: asking for promises, and keeping the store's list of those that give them.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};
use weft_port::{MadPort, Nonce};
use weft_store::{LeaseId, Master, StoreError, Writer};

use super::permit::{Grant, Permit, promise_length};
use super::records::{self, Backer, Term, TermRecord};
use super::{CheckedStore, DEPOSED, Peers, Plea, Promise, RETRY, Reason, Roster};

/// How often a backer is asked within one promise.
const ROUNDS: u32 = 6;

/// It lasts for one term.
pub struct Backing<'a> {
    pub term: &'a Term,
    pub master: &'a Master,
    pub writer: &'a Writer,
    pub store: &'a CheckedStore,
    pub peers: &'a dyn Peers,
    pub roster: &'a Roster,
}

impl Backing<'_> {
    /// Returns when the term is over.
    pub(super) async fn keep(&self, port: &dyn MadPort, permit: &watch::Sender<Permit>) -> Reason {
        let named = Mutex::default();
        tokio::select! {
            biased;
            reason = self.collect_promises(port, permit, &named) => reason,
            reason = self.keep_record(permit, &named) => reason,
        }
    }

    /// Asks every standby, and every worker that the record may name. One that is slow holds up no other.
    async fn collect_promises(
        &self,
        port: &dyn MadPort,
        permit: &watch::Sender<Permit>,
        named: &Mutex<BTreeSet<Backer>>,
    ) -> Reason {
        let mut rounds = interval(promise_length(self.term.lease()) / ROUNDS);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut calls, mut awaited) = (FuturesUnordered::new(), BTreeSet::new());
        let mut members = self.roster.standbys();
        loop {
            tokio::select! {
                biased;
                Some((standby, answer)) = calls.next() => {
                    let Backer { lease, name, .. } = standby;
                    awaited.remove(&lease);
                    match answer {
                        Some((Promise::Given, grant)) => permit.send_modify(|it| it.note_promise(lease, grant)),
                        Some((Promise::Over, _)) => return format!("{name} has seen its master key go"),
                        Some((Promise::Withheld, _)) | None => {}
                    }
                    continue;
                }
                _ = members.changed() => {}
                _ = rounds.tick() => {}
            }
            let mut standbys = members.borrow_and_update().clone();
            standbys.extend(named.lock().iter().cloned());
            standbys.retain(|standby| !awaited.contains(&standby.lease));
            if standbys.is_empty() {
                continue;
            }
            // A worker whose port has stalled asks for nothing, and so is replaced.
            let asked = Instant::now();
            let Ok(Ok(nonce)) = timeout(self.term.lease(), port.stamp()).await else { continue };
            let stamped = Instant::now();
            for standby in standbys {
                awaited.insert(standby.lease);
                calls.push(self.ask(standby, permit, nonce, [asked, stamped]));
            }
        }
    }

    async fn ask(
        &self,
        standby: Backer,
        permit: &watch::Sender<Permit>,
        nonce: Nonce,
        [asked, stamped]: [Instant; 2],
    ) -> (Backer, Option<(Promise, Grant)>) {
        let length = permit.borrow().length_to_ask(standby.lease, asked);
        let (name, node) = (standby.name.clone(), standby.node.clone());
        let plea = Plea { lease: self.master.lease, name, node, length };
        let answer =
            timeout(promise_length(self.term.lease()), self.peers.promise(&standby.address, plea)).await;
        (
            standby,
            answer
                .ok()
                .and_then(Result::ok)
                .map(|promise| (promise, Grant::new(nonce, asked, length).stamped(stamped))),
        )
    }

    async fn keep_record(&self, permit: &watch::Sender<Permit>, named: &Mutex<BTreeSet<Backer>>) -> Reason {
        // `None` while a write is in doubt.
        let (mut recorded, mut news) = (Some(BTreeSet::new()), permit.subscribe());
        let fit = || {
            let (mut standbys, permit) = (self.roster.standbys().borrow().clone(), permit.borrow());
            standbys.retain(|standby| permit.is_fit(standby.lease, Instant::now()));
            standbys
        };
        loop {
            let _ = timeout(promise_length(self.term.lease()) / ROUNDS, news.changed()).await;
            // If the last backer were dropped in doubt, its promises would be of no use until the store is back.
            let drops_one = recorded.as_ref().is_some_and(|recorded| !recorded.is_subset(&fit()));
            if drops_one && self.store.checked(self.store.mastership().master().await).is_err() {
                continue;
            }
            let backers = fit();
            if recorded.as_ref() == Some(&backers) {
                continue;
            }
            let leases: BTreeSet<LeaseId> = backers.iter().map(|backer| backer.lease).collect();
            permit.send_modify(|permit| permit.propose(&leases));
            named.lock().extend(backers.iter().cloned());
            let record = TermRecord { backers: backers.clone(), ..TermRecord::of(self.term.clone()) };
            recorded = None;
            match self.store.checked_write(self.writer.put_term(records::encode(&record)).await) {
                Ok(()) => {
                    let names = Vec::from_iter(backers.iter().map(|backer| &backer.name));
                    tracing::debug!("the standbys that back this master are {names:?}");
                    permit.send_modify(|permit| permit.note_recorded(leases));
                    named.lock().clone_from(&backers);
                    recorded = Some(backers);
                }
                Err(StoreError::Deposed) => return DEPOSED.to_owned(),
                Err(StoreError::Refused(_)) => {
                    self.evict_silent(permit, named).await;
                    sleep(RETRY).await;
                }
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// A full store takes no new record, and still revokes leases.
    async fn evict_silent(&self, permit: &watch::Sender<Permit>, named: &Mutex<BTreeSet<Backer>>) {
        let backers = named.lock().clone();
        for backer in backers {
            let is_fit = permit.borrow().is_fit(backer.lease, Instant::now());
            // The backer may have won the key before it lost its lease, and the last renewal would not show that.
            if !is_fit
                && self.store.raw().revoke(backer.lease).await.is_ok()
                && self.store.mastership().master().await.is_ok_and(|key| key.as_ref() == Some(self.master))
            {
                permit.send_modify(|permit| permit.note_eviction(backer.lease));
                named.lock().remove(&backer);
            }
        }
    }
}
