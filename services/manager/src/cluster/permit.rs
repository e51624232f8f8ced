//! Until when a master may write. Pure: the caller passes the time.
//!
//! A *backer* is a standby that the store's record of the term names. It promises the master, again and again, not
//! to write for a moment. The master needs the promises of all its backers, so a successor needs the word of only one
//! (see `succession`). With backers, the lease is not needed. Without any, it is all that counts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use weft_port::Nonce;
use weft_store::LeaseId;

/// How long a backer promises at a time, and so how long a frozen master holds it up.
pub fn promise_length(lease: Duration) -> Duration {
    lease / 4
}

/// Leave to write, from the store or from a backer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grant {
    /// The moment of asking, on the gate's clock and on this worker's.
    pub nonce: Nonce,
    pub asked: Instant,
    pub until: Instant,
    /// The nonce may be this much younger than `asked`.
    lag: Duration,
}

impl Grant {
    /// A sixth of `length` is the margin for clocks that run apart, and for Sets on their way.
    pub fn new(nonce: Nonce, asked: Instant, length: Duration) -> Self {
        Self { nonce, asked, until: asked + length - length / 6, lag: Duration::ZERO }
    }

    /// Notes when the nonce came.
    pub fn stamped(self, at: Instant) -> Self {
        Self { lag: at - self.asked, ..self }
    }

    /// It counts from the earlier nonce, in case this worker's clock stood still between the two. The gate
    /// adds that nonce's lag to the time, which only the grant that was asked for after it can bear.
    fn and(self, other: Self) -> Self {
        let (earlier, later) = if self.asked <= other.asked { (self, other) } else { (other, self) };
        Self { until: earlier.until.min(later.until - earlier.lag), ..earlier }
    }
}

/// Standbys go by their leases here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Permit {
    lease: Duration,
    renewal: Option<Grant>,
    promises: BTreeMap<LeaseId, Grant>,
    /// Those that the record may name. A write without an answer may have been stored.
    backers: BTreeSet<LeaseId>,
    /// Whether the record is sure to name a backer.
    is_backed: bool,
    /// The backers whose leases have been revoked. They can succeed this master only as strangers do.
    evicted: BTreeSet<LeaseId>,
    /// The gate may be open until then.
    reach: Option<Instant>,
}

impl Permit {
    /// For a term whose record names no backer yet.
    pub fn new(lease: Duration) -> Self {
        let (promises, backers, evicted) = Default::default();
        Self { lease, renewal: None, promises, backers, is_backed: false, evicted, reach: None }
    }

    /// The store has renewed the lease, and shown that the master key is still this term's.
    pub fn note_renewal(&mut self, grant: Grant) {
        self.renewal = Some(grant);
    }

    pub fn note_promise(&mut self, standby: LeaseId, grant: Grant) {
        self.promises.insert(standby, grant);
    }

    /// The gate cannot be closed by halves, so a new backer's promise has to cover what is open already.
    pub fn length_to_ask(&self, standby: LeaseId, now: Instant) -> Duration {
        let open = self.reach.filter(|_| !self.backers.contains(&standby)).map(|reach| reach - now);
        let covering =
            Duration::from_millis((open.unwrap_or_default() * 6 / 5).as_micros().div_ceil(1000) as u64);
        covering.clamp(promise_length(self.lease), self.lease)
    }

    /// Whether the record may name `standby`, and should. One that is late is dropped before the gate closes on it.
    pub fn is_fit(&self, standby: LeaseId, now: Instant) -> bool {
        self.promises.get(&standby).is_some_and(|promise| {
            let is_prompt = now < promise.asked + promise_length(self.lease) / 2;
            is_prompt && (self.backers.contains(&standby) || self.reach <= Some(promise.until))
        })
    }

    /// Before a record is sent that names `backers`, all of which are fit.
    pub fn propose(&mut self, backers: &BTreeSet<LeaseId>) {
        self.backers.extend(backers);
        self.is_backed &= !backers.is_empty();
    }

    /// The store holds that record, and no earlier one can still arrive.
    pub fn note_recorded(&mut self, backers: BTreeSet<LeaseId>) {
        self.promises.retain(|standby, _| backers.contains(standby));
        self.evicted.retain(|standby| backers.contains(standby));
        (self.is_backed, self.backers) = (!backers.is_empty(), backers);
    }

    /// The backer's lease has been revoked, and the master key was still this term's afterwards.
    pub fn note_eviction(&mut self, backer: LeaseId) {
        self.evicted.insert(backer);
    }

    /// How far the gate may be opened. From now on it counts as open that far.
    pub fn open(&mut self) -> Option<Grant> {
        let with = |grant: Grant, backer: &LeaseId| Some(grant.and(*self.promises.get(backer)?));
        let leased =
            self.renewal.and_then(|grant| self.backers.difference(&self.evicted).try_fold(grant, with));
        let first =
            self.backers.first().filter(|_| self.is_backed).and_then(|first| self.promises.get(first));
        let backed = first.and_then(|&grant| self.backers.iter().try_fold(grant, with));
        let best = leased.into_iter().chain(backed).max_by_key(|grant| grant.until)?;
        self.reach = self.reach.max(Some(best.until));
        Some(best)
    }
}

#[cfg(test)]
impl Grant {
    /// As if `time` had passed, and it were still `now`. It is no longer prompt, and `None` once it has run out.
    pub(super) fn aged(self, time: Duration, now: Instant) -> Option<Self> {
        Some(Self { asked: now - time, until: self.until - time, ..self }).filter(|it| now < it.until)
    }
}

#[cfg(test)]
impl Permit {
    pub(super) fn age(&mut self, time: Duration, now: Instant) {
        self.renewal = self.renewal.and_then(|grant| grant.aged(time, now));
        self.promises.retain(|_, grant| grant.aged(time, now).map(|aged| *grant = aged).is_some());
        self.reach = self.reach.map(|reach| reach - time).filter(|&reach| now < reach);
    }

    pub(super) fn has_renewal(&self) -> bool {
        self.renewal.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nonce_that_was_held_up_does_not_carry_the_gate_past_a_promise() {
        let (lease, asked, backer) = (Duration::from_secs(3), Instant::now(), LeaseId(1));
        let (thawed, mut permit) = (asked + lease / 2, Permit::new(lease));
        permit.note_renewal(Grant::new(Nonce(1), asked, lease).stamped(thawed));
        permit.note_promise(backer, Grant::new(Nonce(2), thawed, promise_length(lease)));
        permit.propose(&[backer].into());
        let grant = permit.open().unwrap();
        assert!(grant.until - grant.asked < promise_length(lease), "either nonce is from the thaw");
    }
}
