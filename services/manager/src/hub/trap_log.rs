//! Counts traps, and tells a storm from single ones.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use weft_fabric::PortKey;
use weft_mad::{Lid, PortNumber, TrapNumber};

/// Traps that follow each other within this time are in a row.
const STORM_GAP: Duration = Duration::from_secs(5);
const COUNTERS: usize = 65_536;
const EVENTS_PER_SECOND: u32 = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct TrapCount {
    pub lid: Lid,
    pub port: Option<PortKey>,
    pub number: TrapNumber,
    pub count: u64,
}

#[derive(Default)]
pub(crate) struct TrapLog(Mutex<Counters>);

#[derive(Default)]
struct Counters {
    by_subject: BTreeMap<(Lid, PortNumber, TrapNumber), Counter>,
    /// When the present second of events began, and how many it has had.
    second: Option<(Instant, u32)>,
}

struct Counter {
    port: Option<PortKey>,
    total: u64,
    in_a_row: u32,
    last: Instant,
}

impl TrapLog {
    pub fn counts(&self) -> Vec<TrapCount> {
        let counters = self.0.lock();
        let counts = counters.by_subject.iter();
        counts
            .map(|(&(lid, _, number), it)| TrapCount { lid, port: it.port, number, count: it.total })
            .collect()
    }

    /// Returns how many like it have come in a row.
    pub fn count(&self, subject: (Lid, PortNumber, TrapNumber), port: Option<PortKey>, now: Instant) -> u32 {
        let by_subject = &mut self.0.lock().by_subject;
        if by_subject.len() == COUNTERS && !by_subject.contains_key(&subject) {
            by_subject.pop_last();
        }
        let counter = by_subject.entry(subject).or_insert(Counter { port, total: 0, in_a_row: 0, last: now });
        counter.in_a_row =
            if now - counter.last < STORM_GAP { counter.in_a_row.saturating_add(1) } else { 1 };
        (counter.port, counter.total, counter.last) = (port, counter.total + 1, now);
        counter.in_a_row
    }

    /// `Equal` for the first trap of a second that has no room.
    pub fn room_for_event(&self, now: Instant) -> Ordering {
        let second = &mut self.0.lock().second;
        let (start, events) =
            second.filter(|&(start, _)| now - start < Duration::from_secs(1)).unwrap_or((now, 0));
        *second = Some((start, events.saturating_add(1)));
        events.cmp(&EVENTS_PER_SECOND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_takes_bounded_room_and_ends_with_a_pause() {
        let (log, start) = (TrapLog::default(), Instant::now());
        let subject = |index: u32| (Lid(index as u16), PortNumber((index >> 16) as u8), TrapNumber::BAD_PKEY);
        assert_eq!(
            [0, 4, 8, 14].map(|at| log.count(subject(1), None, start + Duration::from_secs(at))),
            [1, 2, 3, 1]
        );
        for index in 2..70_000 {
            log.count(subject(index), None, start);
        }
        assert_eq!(log.counts().len(), COUNTERS);
        assert_eq!(
            (0..500).filter(|_| log.room_for_event(start).is_lt()).count(),
            EVENTS_PER_SECOND as usize
        );
    }
}
