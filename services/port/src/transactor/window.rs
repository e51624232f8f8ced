//! The SMPs in flight: sending them, and what follows an answer, a late answer or none.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;
use weft_mad::{AttributeId, Layout, NodeInfo, PortGuid, Smp, SmpData, Status};

use super::flight::{Flight, Flights, Remedy};
use super::inboxes::Inboxes;
use super::keys::Keys;
use super::neighbors::Neighbors;
use super::pace::Pace;
use super::schedule::{BatchId, Job, Recipient, Schedule};
use super::shown_keys::ShownKeys;
use super::{Limits, Sequence, ticks_for};
use crate::{Failure, MadPort, Packet};

/// Chasers take their turn as a batch does. Nobody awaits their results, so they are never retried.
const CHASERS: BatchId = BatchId::MAX;

pub(super) struct Window {
    limits: Limits,
    pace: Pace,
    schedule: Schedule,
    flights: Flights,
    pub inboxes: Inboxes,
    pub keys: Keys,
    shown_keys: ShownKeys,
    pub neighbors: Neighbors,
    own_port: PortGuid,
    pub sequence: Sequence,
    pub sent: u64,
    /// Rung when `watch` has to be called again, after it has returned `None`.
    alarm: Arc<Notify>,
    is_watched: bool,
}

impl Window {
    pub fn new(limits: Limits, own_port: PortGuid, alarm: Arc<Notify>) -> Self {
        Self {
            limits,
            pace: Pace::new(limits, Instant::now()),
            schedule: Schedule::new(limits.per_node.max(1)),
            flights: Flights::default(),
            inboxes: Inboxes::default(),
            keys: Keys::default(),
            shown_keys: ShownKeys::default(),
            neighbors: Neighbors::default(),
            own_port,
            sequence: Sequence::default(),
            sent: 0,
            alarm,
            is_watched: false,
        }
    }

    pub fn submit(&mut self, batch: BatchId, job: Job) {
        if self.flights.total() == 0 {
            self.pace.begin(Instant::now());
        }
        self.inboxes.open.entry(batch).or_default().unsent += 1;
        self.schedule.push(batch, job);
    }

    pub fn cancel(&mut self, batch: BatchId) {
        self.inboxes.open.remove(&batch);
        self.schedule.cancel(batch);
    }

    fn has_room(&self) -> bool {
        self.pace.has_room(self.flights.expected(), self.flights.total())
    }

    /// Fills the window, and wakes the batches that should look at their results.
    pub fn pump(&mut self, port: &dyn MadPort) {
        while self.has_room()
            && let Some((batch, job)) = self.schedule.pop()
        {
            self.inboxes.take_unsent(batch);
            let (flight, sequence) = (self.prepare(batch, job), self.sequence.next());
            self.launch(port, sequence, Box::new(flight));
        }
        self.inboxes.wake(!self.has_room() && self.flights.expected() > 0);
    }

    fn prepare(&mut self, batch: BatchId, mut job: Job) -> Flight {
        job.request.owner = job.request.owner.or(job.request.is_local().then_some(self.own_port));
        let request = &job.request;
        let shown = self.shown_keys.for_request(request);
        let marker = request.probe.filter(|_| self.keys.differ_by_port()).map(|probe| {
            let marker = self.keys.current().marker(probe.exit);
            self.neighbors.mark(marker, probe.exit);
            marker
        });
        let has_other_key = shown.is_some() || marker.is_some();
        let attempts = self.keys.attempts(request.retries.unwrap_or(self.limits.retries));
        Flight {
            batch,
            key: self.keys.first(request.node),
            shown,
            marker,
            tries_other_key: shown.is_some() || marker.is_some() && self.neighbors.must_ask_first(request),
            timed_out: false,
            attempts_left: if has_other_key { 2 * attempts } else { attempts },
            ticks_left: 0,
            node_answered: false,
            sent_at: Instant::now(),
            order: self.sent,
            was_light: self.pace.is_light(self.flights.expected() + 1),
            is_overtaken: false,
            is_overdue: false,
            // Silence may mean a wrong key, and each SMP with one counts against us at the port.
            may_hurry: self.limits.retries > 0
                && request.may_hurry()
                && !has_other_key
                && self.keys.is_sure(request.node),
            chases: 0,
            early_repeats: 0,
            job,
        }
    }

    fn launch(&mut self, port: &dyn MadPort, sequence: u32, mut flight: Box<Flight>) {
        let request = &flight.job.request;
        let timeout = request.timeout().unwrap_or(self.limits.timeout);
        flight.attempts_left -= 1;
        flight.ticks_left = ticks_for(timeout);
        let key = flight.other_key().filter(|_| flight.tries_other_key);
        let key = key.unwrap_or_else(|| self.keys.get(flight.key, self.neighbors.owner(request)));
        match port.send(request.packet(sequence, key), timeout) {
            Ok(()) => {
                self.sent += 1;
                self.flights.insert(sequence, flight);
                self.ring();
            }
            Err(failure) => self.retry_or_finish(port, sequence, flight, failure),
        }
    }

    fn ring(&mut self) {
        if !std::mem::replace(&mut self.is_watched, true) {
            self.alarm.notify_one();
        }
    }

    pub fn answer(&mut self, port: &dyn MadPort, sequence: u32, packet: &Packet) {
        let Ok(smp) = Smp::decode(&packet.bytes) else { return };
        let (header, now, expected) = (smp.header(), Instant::now(), self.flights.expected());
        if self.flights.get(sequence).map(|flight| flight.job.request.attribute) != Some(header.attribute()) {
            return;
        }
        let Some(mut flight) = self.flights.remove(sequence) else { return };
        self.pace.heard(now);
        if flight.timed_out {
            // Unless it was for want of the key, or the node was busy.
            if flight.may_hurry {
                self.pace.lost(flight.order, self.sent);
            }
        } else if flight.job.request.is_for_agent() {
            self.pace.measured(now, now - flight.sent_at, flight.was_light, expected);
        }
        let overtaken = self.flights.note_answer(&flight);
        match header.status() {
            Status::SUCCESS => {
                self.learn_keys(&flight, smp.data());
                self.finish(&flight, Ok(smp.data()));
            }
            // The node did nothing. The next tick asks again.
            Status::BUSY if flight.attempts_left > 0 => {
                (flight.ticks_left, flight.node_answered, flight.may_hurry) = (1, true, false);
                self.flights.insert(sequence, flight);
            }
            status => self.finish(&flight, Err(Failure::Refused(status))),
        }
        for sequence in overtaken {
            self.mend(port, sequence, now);
            self.ring();
        }
    }

    fn learn_keys(&mut self, flight: &Flight, answer: SmpData) {
        let request = &flight.job.request;
        if flight.tries_other_key {
            self.keys.learn_if_rekeyed(request);
        } else {
            self.shown_keys.forget(flight.shown);
            self.keys.learn(request, flight.key, flight.timed_out);
        }
        if let Some((marker, probe)) = flight.marker.zip(request.probe) {
            self.neighbors.note_answer(marker, probe.exit, answer.read::<NodeInfo>().port_guid());
        } else if request.attribute == AttributeId::PORT_INFO {
            self.shown_keys.note(request, answer, self.keys.current().key(request.owner));
        }
    }

    /// Sees to the answers that are late, and says when to call again.
    pub fn watch(&mut self, port: &dyn MadPort) -> Option<Duration> {
        let now = Instant::now();
        for sequence in Vec::from_iter(self.flights.iter().map(|(sequence, _)| sequence)) {
            self.mend(port, sequence, now);
        }
        self.pump(port);
        let patience = self.pace.patience();
        let next = self.flights.iter().filter_map(|(_, flight)| Some(flight.remedy(patience)?.1)).min();
        self.is_watched = next.is_some();
        next.map(|next| (next - now).min(patience))
    }

    /// Applies each remedy that is due for one flight.
    fn mend(&mut self, port: &dyn MadPort, sequence: u32, now: Instant) {
        let patience = self.pace.patience();
        while let Some((remedy, _)) =
            self.flights.get(sequence).and_then(|flight| flight.remedy(patience)).filter(|it| it.1 <= now)
            && let Some(mut flight) = self.flights.remove(sequence)
        {
            let recipient = flight.job.request.recipient();
            match remedy {
                Remedy::GiveUpPlace => {
                    flight.is_overdue = true;
                    self.pace.overdue(now);
                    // A known node keeps waiting for itself, but no probe should wait for another node.
                    if recipient == Some(Recipient::Unknown) {
                        self.schedule.release(Recipient::Unknown);
                    }
                }
                Remedy::Chase => {
                    flight.chases += 1;
                    // If its node has no room, the other SMP in flight there does as well.
                    if !matches!(recipient, Some(node @ Recipient::Node(_)) if self.schedule.is_full(node)) {
                        let request = flight.job.request.chaser().with_timeout(2 * patience);
                        self.schedule.push(CHASERS, Job { request, slot: 0 });
                    }
                }
                Remedy::Repeat if self.inboxes.open.contains_key(&flight.batch) => {
                    return self.repeat(port, flight, now);
                }
                Remedy::Repeat => return self.finish(&flight, Err(Failure::Silent)),
            }
            self.flights.insert(sequence, flight);
        }
    }

    /// It costs no attempt, and takes a new transaction ID, since the kernel refuses one that it still waits for.
    fn repeat(&mut self, port: &dyn MadPort, mut flight: Box<Flight>, now: Instant) {
        self.pace.lost(flight.order, self.sent);
        flight.attempts_left += 1;
        flight.early_repeats += 1;
        (flight.sent_at, flight.order, flight.is_overtaken, flight.chases) = (now, self.sent, false, 0);
        let sequence = self.sequence.next();
        self.launch(port, sequence, flight);
    }

    pub fn fail(&mut self, port: &dyn MadPort, sequence: u32, failure: Failure) {
        if let Some(flight) = self.flights.remove(sequence) {
            self.retry_or_finish(port, sequence, flight, failure);
        }
    }

    /// A retry keeps its transaction ID, so that a slow answer to the attempt before it still counts.
    fn retry_or_finish(
        &mut self,
        port: &dyn MadPort,
        sequence: u32,
        mut flight: Box<Flight>,
        failure: Failure,
    ) {
        if failure == Failure::Silent && self.inboxes.open.contains_key(&flight.batch) {
            if flight.attempts_left > 0 {
                flight.key += usize::from(!flight.tries_other_key);
                flight.tries_other_key = flight.other_key().is_some() && !flight.tries_other_key;
                flight.timed_out = true;
                return self.launch(port, sequence, flight);
            }
            // A dead switch with a table's worth of blocks queued would otherwise hold its batch for minutes.
            if !flight.node_answered && flight.job.request.retries.is_none() {
                for job in self.schedule.abandon(flight.batch, &flight.job.request) {
                    self.inboxes.take_unsent(flight.batch);
                    self.inboxes.post(flight.batch, (job.slot, Err(failure)));
                }
            }
        }
        self.finish(&flight, Err(failure));
    }

    fn finish(&mut self, flight: &Flight, result: Result<SmpData, Failure>) {
        match flight.job.request.recipient() {
            Some(Recipient::Unknown) if flight.is_overdue => {}
            recipient => recipient.into_iter().for_each(|recipient| self.schedule.release(recipient)),
        }
        self.inboxes.post(flight.batch, (flight.job.slot, result));
    }

    pub fn tick(&mut self, port: &dyn MadPort) {
        for sequence in self.flights.tick() {
            self.fail(port, sequence, Failure::Silent);
        }
        self.pump(port);
        self.inboxes.wake(false);
    }

    /// Fails what is in flight. What is queued fails as it is pumped into the lost port.
    pub fn lose(&mut self) {
        for (_, flight) in std::mem::take(&mut self.flights).iter() {
            self.finish(flight, Err(Failure::PortLost));
        }
    }
}
