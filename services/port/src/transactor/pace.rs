//! How many SMPs to keep in flight, and how long an answer should take. Pure: the caller passes the time.

use std::time::Duration;

use tokio::time::Instant;

use super::Limits;

/// A round trip this short is prompt however quick an idle fabric is.
const PROMPT: Duration = Duration::from_millis(1);
/// So is one that takes this many times as long as on an idle fabric. A node's second SMP waits for its first.
const PROMPT_FACTOR: u32 = 3;
/// An answer is overdue after this many times the slowest of late, which lets a full VL15 buffer drain.
const PATIENCE_FACTOR: u32 = 3;
/// And never before this part of the timeout.
const LEAST_PATIENCE: u32 = 20;
/// A slow answer is remembered for one or two of these.
const MEMORY: Duration = Duration::from_secs(1);

pub(super) struct Pace {
    least: usize,
    most: usize,
    timeout: Duration,
    size: usize,
    /// Up to here the size doubles with each round trip. Beyond, it rises by one.
    threshold: usize,
    prompt_answers: usize,
    /// The SMPs that had been sent at the last cut. Their losses have one cause, and bring no other cut.
    cut_at: u64,
    /// Whether an SMP is overdue and nothing else has been answered for as long.
    is_stalled: bool,
    last_answer: Instant,
    round_trip: Duration,
    /// Of the SMPs that were sent while few others were in flight.
    idle_round_trip: Duration,
    /// The slowest since `remembered_from`, and in the period before.
    slowest: [Duration; 2],
    remembered_from: Instant,
}

impl Pace {
    pub fn new(limits: Limits, now: Instant) -> Self {
        let most = limits.outstanding.max(1);
        let least = limits.least_outstanding.clamp(1, most);
        Self {
            least,
            most,
            timeout: limits.timeout,
            size: least,
            threshold: most,
            prompt_answers: 0,
            cut_at: 0,
            is_stalled: false,
            last_answer: now,
            round_trip: Duration::ZERO,
            idle_round_trip: Duration::ZERO,
            slowest: [Duration::ZERO; 2],
            remembered_from: now,
        }
    }

    /// Whether another SMP may join `total` in flight, of which `expected` are not overdue.
    pub fn has_room(&self, expected: usize, total: usize) -> bool {
        total < self.most && expected < if self.is_stalled { self.least } else { self.size }
    }

    pub fn is_light(&self, expected: usize) -> bool {
        expected <= self.least
    }

    /// How long an answer may take before it is overdue.
    pub fn patience(&self) -> Duration {
        let slowest = self.slowest[0].max(self.slowest[1]);
        (slowest * PATIENCE_FACTOR).clamp(self.timeout / LEAST_PATIENCE, self.timeout)
    }

    /// After a rest the window starts small, so that no job begins with a burst.
    pub fn begin(&mut self, now: Instant) {
        if now - self.last_answer > self.timeout {
            (self.threshold, self.size) = (self.threshold.max(self.size), self.least);
        }
    }

    pub fn heard(&mut self, now: Instant) {
        (self.last_answer, self.is_stalled) = (now, false);
    }

    /// Takes the round trip of an SMP that was sent once. `expected` were in flight when it was answered.
    pub fn measured(&mut self, now: Instant, round_trip: Duration, was_light: bool, expected: usize) {
        let round_trip = round_trip.min(self.timeout);
        if now - self.remembered_from >= MEMORY {
            (self.slowest, self.remembered_from) = ([Duration::ZERO, self.slowest[0]], now);
        }
        self.slowest[0] = self.slowest[0].max(round_trip);
        let smooth = |mean: &mut Duration| *mean = (*mean * 7 + round_trip) / 8;
        smooth(&mut self.round_trip);
        if was_light {
            smooth(&mut self.idle_round_trip);
        }
        // A window that is not full shows nothing about a larger one.
        if expected >= self.size && self.round_trip <= PROMPT.max(self.idle_round_trip * PROMPT_FACTOR) {
            self.prompt_answers += 1;
            if self.size < self.threshold || self.prompt_answers >= self.size {
                (self.size, self.prompt_answers) = (self.most.min(self.size + 1), 0);
            }
        }
    }

    pub fn overdue(&mut self, now: Instant) {
        self.is_stalled = now - self.last_answer >= self.patience();
    }

    /// The SMP that was sent as number `order`, of `sent` so far, was lost on its way to a node that does answer.
    pub fn lost(&mut self, order: u64, sent: u64) {
        if order >= self.cut_at {
            self.size = self.least.max(self.size / 2);
            (self.threshold, self.prompt_answers, self.cut_at) = (self.size, 0, sent);
        }
    }
}
