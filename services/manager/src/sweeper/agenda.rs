//! Turns traps and timers into things to read, and keeps track of what is due.

use std::collections::{BTreeSet, VecDeque};
use std::mem::take;

use tokio::time::Instant;
use weft_fabric::{PortId, PortKey, Subnet};
use weft_mad::{Lid, PortNumber};

use super::TermState;
use super::schedule::{Retry, Schedule};
use crate::hub::{Inbox, Triggers};
use crate::model::{Model, Obstacle, Recent, Topic};
use crate::values::Timing;

/// How many silent links one sweep tries. Each may cost a timeout, so the others wait for repairs to have their turn.
const OBSTACLES_AT_ONCE: usize = 8;

pub struct Agenda {
    schedule: Schedule,
    /// Taken from the inbox, and not yet served.
    triggers: Triggers,
    /// Of the running sweep.
    causes: BTreeSet<&'static str>,
    /// The obstacles that this round has yet to try.
    untried: VecDeque<PortKey>,
    /// The revisions that the last whole pass, election and back-off have dealt with.
    passed: Option<u64>,
    reviewed: Option<u64>,
    obstacles: u64,
}

impl Agenda {
    pub fn new(timing: Timing, now: Instant) -> Self {
        Self {
            schedule: Schedule::new(timing, now),
            triggers: Triggers::default(),
            causes: ["start of term"].into(),
            untried: VecDeque::new(),
            passed: None,
            reviewed: None,
            obstacles: 0,
        }
    }

    pub fn next(&self) -> Instant {
        let can_go_on = !self.untried.is_empty() && !self.schedule.awaits_retry(Retry::Halt);
        if can_go_on { Instant::now() } else { self.schedule.next() }
    }

    /// A write that has failed only once or twice is tried again at once.
    pub fn is_pass_due(&self, model: &Model) -> bool {
        self.passed != Some(model.revisions.due) || model.pending.unmet().any(|(.., it)| !it.is_persistent())
    }

    pub fn note_pass(&mut self, model: &Model) {
        self.passed = Some(model.revisions.due);
    }

    pub fn is_review_due(&self, model: &Model) -> bool {
        self.reviewed != Some(model.revisions.managers)
    }

    pub fn note_review(&mut self, model: &Model) {
        self.reviewed = Some(model.revisions.managers);
    }

    pub fn has_reviewed(&self) -> bool {
        self.reviewed.is_some()
    }

    /// Whether a sweep that an operator asked for has more to read.
    pub fn has_slices_left(&self) -> bool {
        self.schedule.is_audit_awaited() || !self.untried.is_empty()
    }

    pub fn add_cause(&mut self, cause: &'static str) {
        self.causes.insert(cause);
    }

    pub fn take_causes(&mut self) -> BTreeSet<&'static str> {
        take(&mut self.causes)
    }

    /// Empties the inbox, whether or not the triggers can be served now: one that stayed would wake the sweeper at once.
    pub fn collect(&mut self, inbox: &Inbox) {
        self.triggers.merge(inbox.take());
    }

    pub fn serve_timers(&mut self, model: &mut Model, state: TermState, now: Instant) {
        if self.schedule.take_light(now) {
            self.ask_every_switch(model, "light sweep");
        }
        if self.schedule.take_retry(Retry::Halt, now) | self.schedule.take_retry(Retry::Unfinished, now) {
            self.add_cause("retry");
        }
        if self.schedule.take_retry(Retry::Failures, now) {
            self.add_cause("retry");
            model.retry_failures();
        }
        if self.schedule.take_retry(Retry::Obstacles, now) {
            self.add_cause("retry");
            self.try_obstacles(model);
        }
        if model.flaps.release(now) {
            self.add_cause("link calmed down");
            model.revisions.raise(Topic::Other);
        }
        // A repair goes before what only looks for trouble.
        if self.triggers.is_urgent() && state == TermState::Leading {
            return;
        }
        for key in self.untried.drain(..OBSTACLES_AT_ONCE.min(self.untried.len())) {
            if let Some(exit) = model.fabric.find_port(key).filter(|_| model.obstacles.contains_key(&key)) {
                model.probe_again(exit);
            }
        }
        let relays = || model.relays().into_iter().map(|port| model.fabric.node(port.node).guid()).collect();
        for guid in self.schedule.take_audit(now, relays).into_iter().filter(|_| state == TermState::Leading)
        {
            self.add_cause("full sweep");
            model.doubt_node(guid);
        }
    }

    /// `subnet` tells which port a trap's LID stands for.
    pub fn serve_triggers(&mut self, model: &mut Model, subnet: &Subnet, state: TermState, now: Instant) {
        let Triggers {
            full,
            light,
            switches,
            ports,
            descriptions,
            managers,
            failing,
            ailments,
            groups,
            aliases,
            causes,
        } = take(&mut self.triggers);
        self.causes.extend(causes);
        model.trees.stale.extend(groups);
        model.has_new_aliases |= aliases;
        if managers {
            model.revisions.raise(Topic::Managers);
        }
        if let Some(ailments) = ailments.filter(|ailments| *ailments != model.ailments) {
            model.ailments = ailments;
            model.revisions.raise(Topic::Other);
        }
        if !switches.is_empty() {
            // What was read before this change says nothing about it.
            model.recent = Recent::default();
        }
        let mut has_stranger = false;
        for lid in switches.iter().chain(&ports).chain(&descriptions).copied() {
            let Some(port) = port_with(model, subnet, lid) else {
                has_stranger = true;
                continue;
            };
            let need = model.need(port);
            need.scan |= switches.contains(&lid);
            need.description |= descriptions.contains(&lid);
            if ports.contains(&lid) {
                model.recent.confirmed.remove(&port);
                model.read_again(port);
            }
        }
        for (lid, number) in failing.into_iter().filter(|&(_, number)| number != PortNumber::MANAGEMENT) {
            let port =
                port_with(model, subnet, lid).filter(|it| model.fabric.node(it.node).port(number).is_some());
            if port
                .is_some_and(|port| model.flaps.reports_errors(model.fabric.key(port.node.port(number)), now))
            {
                model.revisions.raise(Topic::Other);
            }
        }
        if full {
            self.audit(model, state, "full sweep");
        }
        if light || has_stranger {
            self.ask_every_switch(model, "light sweep");
        }
    }

    pub fn ask_every_switch(&mut self, model: &mut Model, cause: &'static str) {
        self.add_cause(cause);
        model.revisions.raise(Topic::Managers);
        model.relays().into_iter().for_each(|port| model.need(port).check = true);
        self.try_obstacles(model);
    }

    /// Has everything read before anything more is written.
    pub fn read_everything(&mut self, model: &mut Model, cause: &'static str) {
        self.add_cause(cause);
        model.doubt_everything();
    }

    /// Has everything read: by a master, in slices between which repairs and changes go ahead.
    pub fn audit(&mut self, model: &mut Model, state: TermState, cause: &'static str) {
        if state != TermState::Leading {
            return self.read_everything(model, cause);
        }
        self.add_cause(cause);
        model.revisions.raise(Topic::Managers);
        self.schedule.await_audit(Instant::now());
    }

    /// Begins a round over every obstacle, unless one is under way.
    fn try_obstacles(&mut self, model: &Model) {
        if self.untried.is_empty() {
            let obstacles = model.obstacles.iter().filter(|(_, obstacle)| **obstacle != Obstacle::TooFar);
            self.untried = obstacles.map(|(&key, _)| key).collect();
        }
    }

    /// At the end of a sweep.
    pub fn plan_retries(&mut self, model: &Model, reasons: [(Retry, bool); 3], now: Instant) {
        if self.obstacles != model.revisions.obstacles {
            self.obstacles = model.revisions.obstacles;
            self.schedule.retry_if(Retry::Obstacles, false, now);
        }
        reasons.into_iter().for_each(|(reason, holds)| self.schedule.retry_if(reason, holds, now));
        self.schedule.retry_if(Retry::Obstacles, !model.obstacles.is_empty(), now);
    }
}

fn port_with(model: &Model, subnet: &Subnet, lid: Lid) -> Option<PortId> {
    let key = subnet.fabric().key(subnet.port_by_lid(lid)?);
    model.fabric.find_port(key).filter(|&port| model.fabric.port(port).guid.is_some())
}
