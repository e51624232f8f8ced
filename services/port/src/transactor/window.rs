//! The SMPs in flight: sending, retrying, and handing results to their batches.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;

use rustc_hash::FxHashMap;
use weft_mad::{Layout, NodeGuid, Smp, SmpData, Status};

use super::keys::Keys;
use super::schedule::{BatchId, Job, Schedule};
use super::shown_keys::{ShownKey, ShownKeys};
use super::{Limits, Sequence, ticks_for};
use crate::{Failure, MadPort, Packet};

/// While the window is full, a batch is woken for this many results at once: it has nothing to add sooner, and a
/// wake-up costs as much as an SMP.
const RESULTS_PER_WAKE: usize = 64;

pub(super) type Outcome = (u32, Result<SmpData, Failure>);

#[derive(Default)]
pub(super) struct Inbox {
    pub results: VecDeque<Outcome>,
    pub waker: Option<Waker>,
    unsent: usize,
}

struct Flight {
    batch: BatchId,
    job: Job,
    key: usize,
    /// Tried first, and then in every other attempt.
    shown: Option<ShownKey>,
    tries_shown: bool,
    timed_out: bool,
    attempts_left: usize,
    ticks_left: u32,
    /// Whether its node has answered anything since it was first sent.
    node_answered: bool,
}

pub(super) struct Window {
    limits: Limits,
    schedule: Schedule,
    flights: BTreeMap<u32, Flight>,
    /// The flights that have been retried, by node.
    doubted: Vec<(NodeGuid, u32)>,
    pub inboxes: FxHashMap<BatchId, Inbox>,
    /// Batches with results that they have not been woken for.
    due: Vec<BatchId>,
    pub keys: Keys,
    shown_keys: ShownKeys,
    pub sequence: Sequence,
    pub sent: u64,
}

impl Window {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits: Limits { outstanding: limits.outstanding.max(1), ..limits },
            schedule: Schedule::new(limits.per_node.max(1)),
            flights: BTreeMap::new(),
            doubted: Vec::new(),
            inboxes: FxHashMap::default(),
            due: Vec::new(),
            keys: Keys::default(),
            shown_keys: ShownKeys::default(),
            sequence: Sequence::default(),
            sent: 0,
        }
    }

    pub fn submit(&mut self, batch: BatchId, job: Job) {
        self.inboxes.entry(batch).or_default().unsent += 1;
        self.schedule.push(batch, job);
    }

    pub fn cancel(&mut self, batch: BatchId) {
        self.inboxes.remove(&batch);
        self.schedule.cancel(batch);
    }

    /// Fills the window, and wakes the batches that should look at their results.
    pub fn pump(&mut self, port: &dyn MadPort) {
        while self.flights.len() < self.limits.outstanding
            && let Some((batch, job)) = self.schedule.pop()
        {
            if let Some(inbox) = self.inboxes.get_mut(&batch) {
                inbox.unsent -= 1;
            }
            let key = self.keys.first(job.request.node);
            let shown = self.shown_keys.for_request(&job.request);
            let attempts = self.keys.attempts(job.request.retries.unwrap_or(self.limits.retries));
            let attempts_left = if shown.is_some() { 2 * attempts } else { attempts };
            let sequence = self.sequence.next();
            self.launch(
                port,
                sequence,
                Flight {
                    batch,
                    job,
                    key,
                    shown,
                    tries_shown: shown.is_some(),
                    timed_out: false,
                    attempts_left,
                    ticks_left: 0,
                    node_answered: false,
                },
            );
        }
        self.wake(self.flights.len() >= self.limits.outstanding);
    }

    fn wake(&mut self, may_defer: bool) {
        self.due.retain(|batch| {
            let Some(inbox) = self.inboxes.get_mut(batch) else { return false };
            let defer = may_defer && inbox.unsent > 0 && inbox.results.len() < RESULTS_PER_WAKE;
            if let Some(waker) = inbox.waker.take_if(|_| !defer) {
                waker.wake();
            }
            defer
        });
    }

    fn launch(&mut self, port: &dyn MadPort, sequence: u32, mut flight: Flight) {
        let request = &flight.job.request;
        let timeout = request.timeout().unwrap_or(self.limits.timeout);
        flight.attempts_left -= 1;
        flight.ticks_left = ticks_for(timeout);
        let key =
            flight.shown.filter(|_| flight.tries_shown).map_or(self.keys.get(flight.key), |shown| shown.key);
        match port.send(request.packet(sequence, key), timeout) {
            Ok(()) => {
                self.sent += 1;
                self.flights.insert(sequence, flight);
            }
            Err(failure) => self.retry_or_finish(port, sequence, flight, failure),
        }
    }

    pub fn answer(&mut self, sequence: u32, packet: &Packet) {
        let Ok(smp) = Smp::decode(&packet.bytes) else { return };
        let header = smp.header();
        let asked = self.flights.get(&sequence).map(|flight| flight.job.request.attribute);
        if asked != Some(header.attribute()) {
            return;
        }
        let Some(mut flight) = self.flights.remove(&sequence) else { return };
        for (_, other) in self.doubted.iter().filter(|(node, _)| Some(*node) == flight.job.request.node) {
            self.flights.entry(*other).and_modify(|other| other.node_answered = true);
        }
        let result = match header.status() {
            Status::SUCCESS => {
                self.learn_keys(&flight, smp.data());
                Ok(smp.data())
            }
            // The node did nothing. The next tick asks again.
            Status::BUSY if flight.attempts_left > 0 => {
                (flight.ticks_left, flight.node_answered) = (1, true);
                self.flights.insert(sequence, flight);
                return;
            }
            status => Err(Failure::Refused(status)),
        };
        self.finish(sequence, flight, result);
    }

    fn learn_keys(&mut self, flight: &Flight, answer: SmpData) {
        let request = &flight.job.request;
        match flight.shown {
            Some(_) if flight.tries_shown => self.keys.learn_if_rekeyed(request),
            shown => {
                self.shown_keys.forget(shown);
                self.keys.learn(request, flight.key, flight.timed_out);
            }
        }
        self.shown_keys.note(request, answer, self.keys.current());
    }

    pub fn fail(&mut self, port: &dyn MadPort, sequence: u32, failure: Failure) {
        if let Some(flight) = self.flights.remove(&sequence) {
            self.retry_or_finish(port, sequence, flight, failure);
        }
    }

    /// A retry keeps its transaction ID, so that a slow answer to the attempt before it still counts.
    fn retry_or_finish(&mut self, port: &dyn MadPort, sequence: u32, mut flight: Flight, failure: Failure) {
        if failure == Failure::Silent && self.inboxes.contains_key(&flight.batch) {
            if flight.attempts_left > 0 {
                let doubt = flight.job.request.node.map(|node| (node, sequence));
                self.doubted.extend(doubt.filter(|doubt| !self.doubted.contains(doubt)));
                flight.key += usize::from(!flight.tries_shown);
                flight.tries_shown = flight.shown.is_some() && !flight.tries_shown;
                flight.timed_out = true;
                return self.launch(port, sequence, flight);
            }
            // A dead switch with a table's worth of blocks queued would otherwise hold its batch for minutes.
            if !flight.node_answered && flight.job.request.retries.is_none() {
                for job in self.schedule.abandon(flight.batch, &flight.job.request) {
                    self.inboxes.entry(flight.batch).and_modify(|inbox| inbox.unsent -= 1);
                    self.post(flight.batch, (job.slot, Err(failure)));
                }
            }
        }
        self.finish(sequence, flight, Err(failure));
    }

    fn finish(&mut self, sequence: u32, flight: Flight, result: Result<SmpData, Failure>) {
        self.doubted.retain(|&(_, other)| other != sequence);
        if let Some(node) = flight.job.request.node {
            self.schedule.release(node);
        }
        self.post(flight.batch, (flight.job.slot, result));
    }

    fn post(&mut self, batch: BatchId, outcome: Outcome) {
        let Some(inbox) = self.inboxes.get_mut(&batch) else { return };
        inbox.results.push_back(outcome);
        if !self.due.contains(&batch) {
            self.due.push(batch);
        }
    }

    pub fn tick(&mut self, port: &dyn MadPort) {
        let overdue = |_: &u32, flight: &mut Flight| {
            flight.ticks_left -= 1;
            flight.ticks_left == 0
        };
        let overdue: Vec<_> = self.flights.extract_if(.., overdue).collect();
        for (sequence, flight) in overdue {
            self.retry_or_finish(port, sequence, flight, Failure::Silent);
        }
        self.pump(port);
        self.wake(false);
    }

    /// Fails what is in flight. What is queued fails as it is pumped into the lost port.
    pub fn lose(&mut self) {
        for (sequence, flight) in std::mem::take(&mut self.flights) {
            self.finish(sequence, flight, Err(Failure::PortLost));
        }
    }
}
