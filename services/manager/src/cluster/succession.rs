//! Whom a new master must outwait before it writes. Switches know no epochs, and a key that has vanished proves
//! nothing: its holder may still be inside its deadline, or have the promises of its backers (see `permit`). Pure: the
//! caller passes the time.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;
use weft_store::LeaseId;

use super::Promise;
use super::records::{Term, TermRecord};

/// A term matters for one lease after its end, and few fit into that.
const KEPT: usize = 8;

/// The terms that this worker has seen. They count where the store has lost its record of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct History {
    seen: VecDeque<Seen>,
    /// This worker writes nothing until then.
    promised: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Seen {
    term: Term,
    /// When its key was found gone.
    ended: Option<Instant>,
    /// It gets no more promises, even if a restore brings its key back.
    has_ended: bool,
    is_fenced: bool,
}

/// A term that may still write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Predecessor {
    pub term: Term,
    /// Unless it is proved dead before.
    pub until: Instant,
    /// Even after that. It has backers, and this worker stands in the place of none of them, nor of the master.
    pub needs_proof: bool,
}

impl History {
    /// Notes who holds the master key.
    pub fn observe(&mut self, holder: Option<&Term>, now: Instant) {
        for seen in &mut self.seen {
            seen.ended = if Some(&seen.term) == holder { None } else { seen.ended.or(Some(now)) };
            seen.has_ended |= seen.ended.is_some();
        }
        if let Some(holder) = holder {
            self.entry(holder);
        }
    }

    /// Answers the master with this lease, which asks this worker to write nothing for `length`.
    pub fn promise(&mut self, master: LeaseId, length: Duration, now: Instant) -> Promise {
        match self.seen.iter().find(|seen| seen.term.claim.lease_id == Some(master)) {
            Some(seen) if seen.has_ended => Promise::Over,
            // Whoever is started in this worker's place counts on that limit.
            Some(seen) if length <= seen.term.lease() => {
                self.promised = self.promised.max(Some(now + length));
                Promise::Given
            }
            _ => Promise::Withheld,
        }
    }

    pub fn promised(&self) -> Option<Instant> {
        self.promised
    }

    /// Notes proof that `term` will never write again.
    pub fn fence(&mut self, term: &Term) {
        self.entry(term).is_fenced = true;
    }

    /// Whether some other term than `own` ended, or was still on, after `moment`.
    pub fn had_master_since(&self, own: &Term, moment: Instant) -> bool {
        self.seen.iter().any(|seen| seen.term != *own && seen.ended.is_none_or(|ended| ended > moment))
    }

    /// For the holder of `own`, which found `record` in the store.
    pub fn predecessors(
        &mut self,
        own: &Term,
        record: Option<&TermRecord>,
        now: Instant,
    ) -> Vec<Predecessor> {
        if let Some(record) = record {
            let seen = self.entry(&record.term);
            seen.is_fenced |= record.resigned;
            // The watch may not have said so yet. A later epoch means that `own` is the one that is over.
            seen.has_ended |= record.term.epoch < own.epoch;
        }
        // The recorded term has waited for those before it. Epochs that are no lower are from before a wipe.
        let is_outwaited = |term: &Term| record.is_some_and(|record| term.epoch < record.term.epoch);
        let judge = |seen: &Seen| {
            let backers = record.filter(|record| record.term == seen.term).map(|record| &record.backers);
            let backers = || backers.into_iter().flatten();
            // A backer that has lost its lease may have been evicted, or be a new process that forgot its promise.
            let until = match backers().any(|backer| Some(backer.lease) == own.claim.lease_id) {
                true => self.promised.unwrap_or(now),
                false => seen.ended.unwrap_or(now) + seen.term.lease(),
            };
            let seat = own.claim.seat();
            let is_insider = seat == seen.term.claim.seat() || backers().any(|backer| backer.seat() == seat);
            let needs_proof = backers().next().is_some() && !is_insider;
            Predecessor { term: seen.term.clone(), until, needs_proof }
        };
        let others = self.seen.iter().filter(|seen| seen.term != *own);
        others.filter(|seen| !seen.is_fenced && !is_outwaited(&seen.term)).map(judge).collect()
    }

    fn entry(&mut self, term: &Term) -> &mut Seen {
        let index = self.seen.iter().position(|seen| seen.term == *term).unwrap_or_else(|| {
            self.seen.truncate(KEPT - 1);
            self.seen.push_front(Seen {
                term: term.clone(),
                ended: None,
                has_ended: false,
                is_fenced: false,
            });
            0
        });
        &mut self.seen[index]
    }
}

#[cfg(test)]
impl History {
    /// As if `time` had passed, and it were still `now`.
    pub(super) fn age(&mut self, time: Duration, now: Instant) {
        self.promised = self.promised.map(|promised| promised - time).filter(|&promised| now < promised);
        for seen in &mut self.seen {
            seen.ended = seen.ended.map(|ended| (ended - time).max(now - seen.term.lease()));
        }
    }
}

#[cfg(test)]
mod tests {
    use weft_mad::PortGuid;
    use weft_port::Epoch;

    use super::*;
    use crate::cluster::records::{Backer, Claim};

    fn term(epoch: u64) -> Term {
        let (port, lease_id) = (PortGuid(epoch), Some(LeaseId(epoch as i64)));
        let claim = Claim { port, lease_milliseconds: 3000, lease_id, ..Claim::default() };
        Term { epoch: Epoch(epoch), claim }
    }

    fn record(epoch: u64, resigned: bool) -> Option<TermRecord> {
        Some(TermRecord { resigned, ..TermRecord::of(term(epoch)) })
    }

    /// Each of `seen` holds the key for a second, and the winner asks `later` seconds after the last began.
    fn outwaited(seen: &[u64], record: Option<TermRecord>, later: u64) -> Vec<u64> {
        let (mut history, mut now) = (History::default(), Instant::now());
        for &epoch in seen {
            now += Duration::from_secs(1);
            history.observe(Some(&term(epoch)), now);
        }
        now += Duration::from_secs(later);
        let mut predecessors = history.predecessors(&term(99), record.as_ref(), now);
        predecessors.retain(|predecessor| now < predecessor.until);
        predecessors.iter().map(|predecessor| predecessor.term.epoch.0).collect()
    }

    #[test]
    fn only_a_resignation_spares_the_wait_for_the_recorded_reign() {
        assert_eq!(outwaited(&[], None, 0), [0; 0]);
        assert_eq!(outwaited(&[], record(5, false), 60), [5]);
        assert_eq!(outwaited(&[5, 99], record(5, false), 2), [5]);
        assert_eq!(outwaited(&[5, 99], record(5, false), 3), [0; 0]);
        assert_eq!(outwaited(&[4, 5, 99], record(5, true), 0), [0; 0]);
    }

    #[test]
    fn a_reign_that_the_store_has_forgotten_is_outwaited_all_the_same() {
        assert_eq!(outwaited(&[500, 99], None, 0), [500]);
        assert_eq!(outwaited(&[500, 5, 99], record(5, true), 0), [500]);
    }

    #[test]
    fn only_a_worker_with_the_name_node_and_address_of_the_master_or_a_backer_needs_no_proof() {
        let at = |epoch, [name, node, address]: [&str; 3]| {
            let (name, node, address) = (name.into(), node.into(), address.into());
            Term { claim: Claim { name, node, address, ..term(epoch).claim }, ..term(epoch) }
        };
        let backer = Backer { name: "b".into(), node: "m".into(), address: "m:1".into(), lease: LeaseId(7) };
        let record = TermRecord { backers: [backer].into(), ..TermRecord::of(at(5, ["a", "n", "n:1"])) };
        let needs_proof = |seat| {
            History::default().predecessors(&at(99, seat), Some(&record), Instant::now())[0].needs_proof
        };
        assert_eq!([["a", "n", "n:1"], ["b", "m", "m:1"]].map(needs_proof), [false; 2]);
        assert_eq!([["a", "n", "n:2"], ["b", "m", "m:2"], ["b", "k", "m:1"]].map(needs_proof), [true; 3]);
    }

    #[test]
    fn a_winner_that_never_wrote_does_not_hide_the_one_before_it() {
        assert_eq!(outwaited(&[5, 6, 99], record(5, false), 0), [6, 5]);
    }
}
