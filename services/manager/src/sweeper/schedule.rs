//! The sweeper's own timers.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;
use weft_mad::NodeGuid;

use crate::values::Timing;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// A periodic full sweep reads a few switches at a time, so that a repair never waits long for it.
const AUDIT_SLICE: usize = 4;
const AUDIT_PAUSE: Duration = Duration::from_millis(250);

pub struct Schedule {
    timing: Timing,
    light: Instant,
    audit: Instant,
    unaudited: VecDeque<NodeGuid>,
    retry: Option<Instant>,
    back_off: Duration,
}

impl Schedule {
    pub fn new(timing: Timing, now: Instant) -> Self {
        let (light, audit) = (now + timing.light_sweep, now + timing.full_sweep);
        Self { timing, light, audit, unaudited: VecDeque::new(), retry: None, back_off: FIRST_RETRY }
    }

    pub fn next(&self) -> Instant {
        self.light.min(self.audit).min(self.retry.unwrap_or(self.light))
    }

    pub fn take_light(&mut self, now: Instant) -> bool {
        let is_due = self.light <= now;
        if is_due {
            self.light = now + self.timing.light_sweep;
        }
        is_due
    }

    pub fn take_retry(&mut self, now: Instant) -> bool {
        self.retry.take_if(|retry| *retry <= now).is_some()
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
        self.audit = now + if self.unaudited.is_empty() { self.timing.full_sweep } else { AUDIT_PAUSE };
        slice
    }

    /// Each retry in a row waits twice as long, up to `longest`.
    pub fn retry_later(&mut self, now: Instant, longest: Option<Duration>) {
        if self.retry.is_none() {
            self.retry = Some(now + self.back_off.min(longest.unwrap_or(LAST_RETRY)));
            self.back_off = (2 * self.back_off).min(LAST_RETRY);
        }
    }

    pub fn start_afresh(&mut self) {
        (self.retry, self.back_off) = (None, FIRST_RETRY);
    }
}
