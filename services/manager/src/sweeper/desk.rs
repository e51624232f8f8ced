//! Operators' commands: admitted, stored in batches, and answered once the ports that they concern show them.

use std::mem::take;
use std::sync::Arc;

use tokio::time::Instant;
use weft_fabric::Policy;
use weft_store::StoreError;

use super::office::{Office, Proposal};
use super::previews::Previews;
use super::records::News;
use super::waiters::{Answers, Waiter};
use crate::hub::Hub;
use crate::model::{Cause, Model, Topic};
use crate::plan::Findings;
use crate::plan::verdict::Expectation;
use crate::values::events::EventKind;
use crate::values::{ChangeOptions, Command, Operation, OperationError, Outcome, Reply, Subject};

pub struct Desk {
    hub: Arc<Hub>,
    previews: Previews,
    /// The batch that is being stored.
    tickets: Vec<Ticket>,
    waiters: Vec<Waiter>,
    /// How many batches have changed something in this term.
    changes: u64,
    /// The spans of the calls that no sweep has followed yet.
    pub causes: Vec<tracing::Span>,
}

/// A command that has been admitted.
struct Ticket {
    change: ChangeOptions,
    reply: Reply,
    proposal: Proposal,
}

impl Desk {
    pub fn new(hub: Arc<Hub>, previews: Previews, model: &mut Model) -> Self {
        // What the ports lack at the start of a term may be the last master's change.
        model.pending.note_change(Cause { number: 0, is_subnet_wide: true });
        Self { hub, previews, tickets: Vec::new(), waiters: Vec::new(), changes: 0, causes: Vec::new() }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.waiters.iter().filter_map(Waiter::deadline).min()
    }

    /// Each change is admitted on top of those before it, and all are stored as one.
    pub fn take(&mut self, office: &mut Office, batch: Vec<Command>) {
        let mut policy = office.records.policy().clone();
        for Command { span, change, operation, reply } in batch {
            self.causes.extend((!change.dry_run && !span.is_disabled()).then_some(span));
            match operation {
                Operation::Sweep { full } => self.ask_for_sweep(office, &change, full, reply),
                Operation::Accept => self.accept_problems(office, &change, reply),
                Operation::Plan => {
                    self.previews.start(office.draft(&policy), true, Outcome::default(), reply)
                }
                operation => match office.propose(&policy, &change, operation) {
                    Err(error) => drop(reply.send(Err(error))),
                    Ok(proposal) if change.dry_run => {
                        let mut draft = office.draft(&proposal.admitted.policy);
                        proposal.admitted.enact(&mut draft.model);
                        self.previews.start(draft, false, proposal.outcome(), reply);
                    }
                    Ok(proposal) => {
                        policy = proposal.admitted.policy.clone();
                        self.tickets.push(Ticket { change, reply, proposal });
                    }
                },
            }
        }
        // While an earlier write is in doubt, only the store can say that it holds what is asked for.
        let is_doubtful = office.records.is_policy_in_doubt()
            && self.tickets.iter().any(|ticket| ticket.proposal.admitted.deed.is_none());
        if policy != *office.records.policy() || is_doubtful {
            office.records.store_policy(policy);
        } else {
            self.stored(office, Ok(News::Nothing));
        }
    }

    fn ask_for_sweep(&mut self, office: &mut Office, change: &ChangeOptions, full: bool, reply: Reply) {
        match full {
            true => office.agenda.audit(office.model, office.state, "operator"),
            false => office.agenda.ask_every_switch(office.model, "operator"),
        }
        office.model.retry_failures();
        self.log(change);
        self.waiters.push(Waiter::new(
            reply,
            Outcome { changed: true, ..Outcome::default() },
            None,
            office.wire,
        ));
    }

    fn accept_problems(&self, office: &mut Office, change: &ChangeOptions, reply: Reply) {
        let mut outcome = Outcome { applied: true, ..Outcome::default() };
        outcome.plan.problems = office.publisher.accept_problems();
        outcome.changed = !outcome.plan.problems.is_empty();
        self.log(change);
        let _ = reply.send(Ok(outcome));
    }

    fn log(&self, ChangeOptions { caller, summary, subject, .. }: &ChangeOptions) {
        let kind =
            EventKind::Change { caller: caller.clone(), ports: subject.ports(&self.hub.snapshot().subnet) };
        self.hub.events.record(kind, format!("{caller} asked for: {summary}"));
    }

    /// Takes the end of a write to the store.
    pub fn stored(&mut self, office: &mut Office, result: Result<News, StoreError>) {
        match result {
            Ok(News::Nothing) => {}
            Ok(News::Lids) => office.model.revisions.raise(Topic::Unicast),
            Ok(News::Policy) => office.adopt_policy(),
            Err(error) => {
                let error = match error {
                    StoreError::Deposed => OperationError::NotMaster,
                    error => OperationError::Store(error.to_string()),
                };
                return self.tickets.drain(..).for_each(|ticket| drop(ticket.reply.send(Err(error.clone()))));
            }
        }
        match self.tickets.iter_mut().find_map(|ticket| ticket.proposal.frees.take()) {
            Some(port) => office.records.release_lids(port.into()),
            None if self.tickets.is_empty() => {}
            None => self.enact(office),
        }
    }

    fn enact(&mut self, office: &mut Office) {
        let tickets = take(&mut self.tickets);
        let changed = || tickets.iter().filter(|ticket| ticket.proposal.is_changed);
        if changed().next().is_some() {
            self.changes += 1;
            let is_subnet_wide = changed().any(|ticket| ticket.change.subject == Subject::Subnet);
            office.model.pending.note_change(Cause { number: self.changes, is_subnet_wide });
            office.agenda.add_cause("operator");
        }
        changed().for_each(|ticket| self.log(&ticket.change));
        tickets.iter().for_each(|ticket| ticket.proposal.admitted.enact(office.model));
        // Whoever repeats a command that failed wants it tried again.
        if tickets.iter().any(|ticket| ticket.change.wait && !ticket.proposal.is_changed) {
            office.model.retry_failures();
        }
        // A caller that reads next must see its own change.
        office.publisher.publish_if_read(office.model, office.records, office.state);
        if office.agenda.is_pass_due(office.model) {
            office.publisher.unsettle();
        }
        for Ticket { change, reply, proposal } in tickets {
            let outcome = proposal.outcome();
            let Proposal { admitted, is_changed, concerns_holds, given, .. } = proposal;
            given.into_iter().for_each(|given| office.records.note_given(given));
            if change.wait {
                let number = is_changed.then_some(self.changes);
                let expected =
                    Expectation { subject: change.subject, number, resets: admitted.resets, concerns_holds };
                self.waiters.push(Waiter::new(reply, outcome, Some(expected), office.wire));
            } else {
                let _ = reply.send(Ok(outcome));
            }
        }
    }

    /// After a whole pass, or when none was due.
    pub fn judge(&mut self, model: &Model, policy: &Policy, findings: &Findings) {
        self.waiters.iter_mut().for_each(|waiter| waiter.judge(model, policy, findings));
    }

    /// At the end of a sweep, which `is_whole` unless it stopped early.
    pub fn ready_answers(&mut self, office: &mut Office, is_whole: bool) -> Answers {
        let now = Instant::now();
        let is_swept = !office.agenda.has_slices_left() || !is_whole;
        let ready = self.waiters.extract_if(.., |waiter| match waiter.deadline() {
            Some(deadline) => waiter.is_decided() || deadline <= now,
            None => is_swept,
        });
        let answers = ready.map(|waiter| {
            let sweep = waiter.sweep(office.wire);
            waiter.answer(None, sweep)
        });
        Answers(answers.collect())
    }

    /// After the report, for the commands that no pass will serve.
    pub fn judge_unwritten(&mut self, office: &mut Office) {
        let Some(obstacle) = office.obstacle(office.records.policy()) else { return };
        let (mut sweeps, mut changes): (Vec<_>, Vec<_>) =
            take(&mut self.waiters).into_iter().partition(Waiter::is_sweep);
        self.waiters.append(&mut sweeps);
        for waiter in changes.extract_if(.., |waiter| waiter.concerns_nothing()) {
            waiter.answer(None, None).send(0);
        }
        if !changes.is_empty() {
            self.previews.judge(office.draft(office.records.policy()), changes, obstacle);
        }
    }
}
