//! The SMPs that await an answer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use weft_mad::{MKey, NodeGuid};

use super::schedule::{BatchId, Job};
use super::shown_keys::ShownKey;

/// How often one request may be chased, and how often repeated before its timeout.
const HURRIES: u8 = 2;
/// Each chaser waits this many times as long as the one before.
const BACKOFF: u32 = 4;

pub(super) struct Flight {
    pub batch: BatchId,
    pub job: Job,
    pub key: usize,
    /// It has one of these at most, which takes every other attempt.
    pub shown: Option<ShownKey>,
    pub marker: Option<MKey>,
    pub tries_other_key: bool,
    pub timed_out: bool,
    pub attempts_left: usize,
    pub ticks_left: u32,
    /// Whether its node has answered anything since it timed out.
    pub node_answered: bool,
    /// When it was first sent under its transaction ID, and as which SMP of the session.
    pub sent_at: Instant,
    pub order: u64,
    /// Whether few others were in flight then.
    pub was_light: bool,
    /// Whether an SMP that followed it on its route has been answered.
    pub is_overtaken: bool,
    /// It then leaves its place in the window to another.
    pub is_overdue: bool,
    pub may_hurry: bool,
    pub chases: u8,
    pub early_repeats: u8,
}

/// What to do about an answer that is late.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Remedy {
    GiveUpPlace,
    /// Send a Get after it. A node answers in order, so an answer to that shows a loss from a slow node.
    Chase,
    Repeat,
}

impl Flight {
    pub fn other_key(&self) -> Option<MKey> {
        self.shown.map(|shown| shown.key).or(self.marker)
    }

    /// The next remedy, and when it is due.
    pub fn remedy(&self, patience: Duration) -> Option<(Remedy, Instant)> {
        let (remedy, round) = if !self.is_overdue {
            (Remedy::GiveUpPlace, 0)
        } else if !self.may_hurry || self.timed_out || self.early_repeats == HURRIES {
            return None;
        } else if self.is_overtaken {
            (Remedy::Repeat, self.early_repeats)
        } else if self.chases < HURRIES {
            (Remedy::Chase, self.chases)
        } else {
            return None;
        };
        Some((remedy, self.sent_at + patience * BACKOFF.pow(round.into())))
    }
}

/// By the sequence number in their transaction IDs.
#[derive(Default)]
pub(super) struct Flights {
    all: BTreeMap<u32, Box<Flight>>,
    by_node: BTreeSet<(Option<NodeGuid>, u32)>,
    overdue: usize,
}

impl Flights {
    pub fn total(&self) -> usize {
        self.all.len()
    }

    /// Those that are not overdue.
    pub fn expected(&self) -> usize {
        self.all.len() - self.overdue
    }

    pub fn get(&self, sequence: u32) -> Option<&Flight> {
        self.all.get(&sequence).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Flight)> {
        self.all.iter().map(|(&sequence, flight)| (sequence, &**flight))
    }

    pub fn insert(&mut self, sequence: u32, flight: Box<Flight>) {
        self.overdue += usize::from(flight.is_overdue);
        self.by_node.insert((flight.job.request.node, sequence));
        self.all.insert(sequence, flight);
    }

    pub fn remove(&mut self, sequence: u32) -> Option<Box<Flight>> {
        let flight = self.all.remove(&sequence)?;
        self.overdue -= usize::from(flight.is_overdue);
        self.by_node.remove(&(flight.job.request.node, sequence));
        Some(flight)
    }

    /// Tells the other flights to its node that `answered` was, and returns those that it has overtaken.
    pub fn note_answer(&mut self, answered: &Flight) -> Vec<u32> {
        let (request, mut overtaken) = (&answered.job.request, Vec::new());
        for &(_, sequence) in self.by_node.range((request.node, 0)..=(request.node, u32::MAX)) {
            let Some(other) = self.all.get_mut(&sequence) else { continue };
            other.node_answered |= other.timed_out && request.node.is_some();
            if other.order < answered.order && other.job.request.target == request.target {
                other.is_overtaken = true;
                overtaken.push(sequence);
            }
        }
        overtaken
    }

    /// Counts a tick, and returns the flights that have had their last.
    pub fn tick(&mut self) -> Vec<u32> {
        let expired = self.all.iter_mut().filter_map(|(&sequence, flight)| {
            flight.ticks_left -= 1;
            (flight.ticks_left == 0).then_some(sequence)
        });
        expired.collect()
    }
}
