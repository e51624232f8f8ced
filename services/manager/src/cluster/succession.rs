//! Whom a new master must outwait before it writes. Switches know no epochs, and a key that has vanished proves
//! nothing: its holder may still be inside its deadline.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::records::{Term, TermRecord};

/// A term matters for one lease after its end, and few fit into that.
const KEPT: usize = 8;

/// The terms that this worker has seen. They count where the store has lost its record of them.
#[derive(Default)]
pub struct History {
    seen: VecDeque<Seen>,
}

struct Seen {
    term: Term,
    /// When its key was found gone.
    ended: Option<Instant>,
    is_fenced: bool,
}

/// A term that may still write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Predecessor {
    pub term: Term,
    pub ended: Instant,
}

impl History {
    /// Notes who holds the master key.
    pub fn observe(&mut self, holder: Option<&Term>, now: Instant) {
        for seen in &mut self.seen {
            seen.ended = if Some(&seen.term) == holder { None } else { seen.ended.or(Some(now)) };
        }
        if let Some(holder) = holder {
            self.entry(holder);
        }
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
            self.entry(&record.term).is_fenced |= record.resigned;
        }
        // The recorded term has waited for those before it. Epochs that are no lower are from before a wipe.
        let is_outwaited = |term: &Term| record.is_some_and(|record| term.epoch < record.term.epoch);
        self.seen
            .iter()
            .filter(|seen| seen.term != *own && !seen.is_fenced && !is_outwaited(&seen.term))
            .map(|seen| Predecessor { term: seen.term.clone(), ended: seen.ended.unwrap_or(now) })
            .filter(|predecessor| now < predecessor.ended + predecessor.term.lease())
            .collect()
    }

    fn entry(&mut self, term: &Term) -> &mut Seen {
        let index = self.seen.iter().position(|seen| seen.term == *term).unwrap_or_else(|| {
            self.seen.truncate(KEPT - 1);
            self.seen.push_front(Seen { term: term.clone(), ended: None, is_fenced: false });
            0
        });
        &mut self.seen[index]
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use weft_mad::PortGuid;
    use weft_port::Epoch;

    use super::*;
    use crate::cluster::records::Claim;

    fn term(epoch: u64) -> Term {
        let claim =
            Claim { name: "a".into(), address: "a".into(), port: PortGuid(epoch), lease_milliseconds: 3000 };
        Term { epoch: Epoch(epoch), claim }
    }

    fn record(epoch: u64, resigned: bool) -> Option<TermRecord> {
        Some(TermRecord { term: term(epoch), resigned, successor: None })
    }

    /// Each of `seen` holds the key for a second, and the winner asks `later` seconds after the last began.
    fn outwaited(seen: &[u64], record: Option<TermRecord>, later: u64) -> Vec<u64> {
        let (mut history, mut now) = (History::default(), Instant::now());
        for &epoch in seen {
            now += Duration::from_secs(1);
            history.observe(Some(&term(epoch)), now);
        }
        let predecessors = history.predecessors(&term(99), record.as_ref(), now + Duration::from_secs(later));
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
    fn a_winner_that_never_wrote_does_not_hide_the_one_before_it() {
        assert_eq!(outwaited(&[5, 6, 99], record(5, false), 0), [6, 5]);
    }
}
