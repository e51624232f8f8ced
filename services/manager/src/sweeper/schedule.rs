//! The sweeper's own timers.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;
use weft_mad::NodeGuid;

use crate::values::Timing;

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// A full sweep reads a few switches at a time, so that a repair never waits long for it.
pub const AUDIT_SLICE: usize = 4;
/// Between the slices of a periodic one.
const AUDIT_PAUSE: Duration = Duration::from_millis(250);

/// Why to try again. Each has a back-off of its own, so that a long one hides no short one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    /// A sweep stopped early.
    Halt,
    /// A sweep ran out of rounds.
    Unfinished,
    /// Something keeps failing to be read or written.
    Failures,
    /// A link is up, and nothing of use is behind it.
    Obstacles,
}

impl Retry {
    fn longest_wait(self) -> Duration {
        match self {
            // A closed gate or the local link may be back at any moment, and asking costs next to nothing.
            Self::Halt => Duration::from_millis(400),
            Self::Unfinished | Self::Failures | Self::Obstacles => Duration::from_secs(30),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct BackOff {
    due: Option<Instant>,
    last_wait: Duration,
}

pub struct Schedule {
    timing: Timing,
    light: Instant,
    audit: Instant,
    unaudited: VecDeque<NodeGuid>,
    /// Whether someone waits for this round of the audit, which then makes no pauses.
    is_audit_awaited: bool,
    retries: [BackOff; 4],
}

impl Schedule {
    pub fn new(timing: Timing, now: Instant) -> Self {
        let (light, audit) = (now + timing.light_sweep, now + timing.full_sweep);
        Self {
            timing,
            light,
            audit,
            unaudited: VecDeque::new(),
            is_audit_awaited: false,
            retries: Default::default(),
        }
    }

    pub fn next(&self) -> Instant {
        self.retries.iter().filter_map(|retry| retry.due).fold(self.light.min(self.audit), Instant::min)
    }

    pub fn take_light(&mut self, now: Instant) -> bool {
        let is_due = self.light <= now;
        if is_due {
            self.light = now + self.timing.light_sweep;
        }
        is_due
    }

    pub fn awaits_retry(&self, reason: Retry) -> bool {
        self.retries[reason as usize].due.is_some()
    }

    pub fn take_retry(&mut self, reason: Retry, now: Instant) -> bool {
        self.retries[reason as usize].due.take_if(|due| *due <= now).is_some()
    }

    /// Begins a round of the audit at once.
    pub fn await_audit(&mut self, now: Instant) {
        (self.audit, self.is_audit_awaited) = (now, true);
        self.unaudited.clear();
    }

    pub fn is_audit_awaited(&self) -> bool {
        self.is_audit_awaited
    }

    /// The nodes that are due to be read whole. A new round takes all of `nodes`.
    pub fn take_audit(&mut self, now: Instant, nodes: impl FnOnce() -> VecDeque<NodeGuid>) -> Vec<NodeGuid> {
        if self.audit > now {
            return Vec::new();
        }
        if self.unaudited.is_empty() {
            self.unaudited = nodes();
        }
        let slice = self.unaudited.drain(..AUDIT_SLICE.min(self.unaudited.len())).collect();
        self.is_audit_awaited &= !self.unaudited.is_empty();
        let pause = if self.is_audit_awaited { Duration::ZERO } else { AUDIT_PAUSE };
        self.audit = now + if self.unaudited.is_empty() { self.timing.full_sweep } else { pause };
        slice
    }

    /// While a retry `is_needed`, each waits twice as long as the last.
    pub fn retry_if(&mut self, reason: Retry, is_needed: bool, now: Instant) {
        let back_off = &mut self.retries[reason as usize];
        if !is_needed {
            *back_off = BackOff::default();
        } else if back_off.due.is_none() {
            let wait = (2 * back_off.last_wait).clamp(FIRST_RETRY, reason.longest_wait());
            *back_off = BackOff { due: Some(now + wait), last_wait: wait };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_back_off_does_not_delay_the_retry_of_a_halted_sweep() {
        let hour = Duration::from_secs(3600);
        let mut now = Instant::now();
        let mut schedule = Schedule::new(Timing { light_sweep: hour, ..Timing::default() }, now);
        for _ in 0..12 {
            schedule.retry_if(Retry::Obstacles, true, now);
            now = schedule.next();
            assert!(schedule.take_retry(Retry::Obstacles, now));
        }
        schedule.retry_if(Retry::Obstacles, true, now);
        assert_eq!(schedule.next() - now, Duration::from_secs(30));
        schedule.retry_if(Retry::Halt, true, now);
        assert_eq!(schedule.next() - now, FIRST_RETRY);
    }
}
