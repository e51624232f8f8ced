//! Who may write, and until when. Pure: the caller passes the time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::SessionId;
use crate::{Epoch, GateError, Nonce, Renewal};

/// A master stamps about 30 in the time for which one is of use.
const NONCES_KEPT: usize = 64;
/// A fenced epoch matters only until its lease has run out.
const FENCED_KEPT: usize = 256;

#[derive(Default)]
pub(super) struct Gate {
    claims: BTreeMap<SessionId, Claim>,
    /// Stays after the deadline, since the last master goes on answering hosts.
    holder: Option<Holder>,
    fenced: VecDeque<Epoch>,
    last_nonce: u64,
}

#[derive(Default)]
struct Claim {
    epoch: Option<Epoch>,
    nonces: VecDeque<(Nonce, Duration)>,
}

#[derive(Clone, Copy)]
pub(super) struct Holder {
    pub session: SessionId,
    pub epoch: Epoch,
    pub deadline: Duration,
}

impl Gate {
    pub fn holder(&self) -> Option<Holder> {
        self.holder
    }

    pub fn admits(&self, session: SessionId, now: Duration) -> Option<Holder> {
        self.holder.filter(|holder| holder.session == session && now < holder.deadline)
    }

    pub fn is_fenced(&self, epoch: Epoch) -> bool {
        self.fenced.contains(&epoch)
    }

    pub fn stamp(&mut self, session: SessionId, now: Duration) -> Nonce {
        // Drawn from the clock, so that a restarted agent does not repeat its predecessor's nonces.
        self.last_nonce = (self.last_nonce + 1).max(now.as_nanos() as u64);
        let nonces = &mut self.claims.entry(session).or_default().nonces;
        push_bounded(nonces, (Nonce(self.last_nonce), now), NONCES_KEPT);
        Nonce(self.last_nonce)
    }

    pub fn open(
        &mut self,
        session: SessionId,
        epoch: Epoch,
        nonce: Nonce,
        duration: Duration,
        now: Duration,
    ) -> Result<Renewal, GateError> {
        let taken = self.claims.iter().any(|(&other, claim)| other != session && claim.epoch == Some(epoch));
        if taken || self.is_fenced(epoch) {
            return Err(GateError::Fenced(epoch));
        }
        if let Some(other) = self.holder.filter(|holder| holder.session != session && now < holder.deadline) {
            return Err(GateError::Held(other.epoch));
        }
        let claim = self.claims.entry(session).or_default();
        let stamped = claim.nonces.iter().find(|(issued, _)| *issued == nonce).map(|&(_, at)| at);
        let deadline = stamped.map(|at| at.saturating_add(duration)).filter(|&deadline| now < deadline);
        let deadline = deadline.ok_or(GateError::Expired)?;
        let renewed = claim.epoch.replace(epoch) == Some(epoch);
        let running = self.admits(session, now).filter(|_| renewed);
        // Acknowledgements may overtake each other.
        let deadline = running.map_or(deadline, |running| running.deadline.max(deadline));
        // The new holder counts on this: with the promises of its backers, the old one could ask again at any time.
        if let Some(other) = self.holder.replace(Holder { session, epoch, deadline })
            && other.session != session
        {
            push_bounded(&mut self.fenced, other.epoch, FENCED_KEPT);
        }
        if !renewed {
            // An earlier term that has yet to open the gate must ask the store again.
            let others = self.claims.iter_mut().filter(|(other, _)| **other != session);
            others.for_each(|(_, claim)| claim.nonces.clear());
        }
        Ok(Renewal { lapsed: renewed && running.is_none() })
    }

    pub fn close(&mut self, session: SessionId) {
        if let Some(holder) = self.holder.as_mut().filter(|holder| holder.session == session) {
            holder.deadline = Duration::ZERO;
        }
        if let Some(claim) = self.claims.get_mut(&session) {
            claim.nonces.clear();
        }
    }

    /// Forgets a session, and returns the epoch that this fences.
    pub fn fence(&mut self, session: SessionId) -> Option<Epoch> {
        self.holder.take_if(|holder| holder.session == session);
        let epoch = self.claims.remove(&session)?.epoch?;
        push_bounded(&mut self.fenced, epoch, FENCED_KEPT);
        Some(epoch)
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() == limit {
        queue.pop_front();
    }
    queue.push_back(item);
}
