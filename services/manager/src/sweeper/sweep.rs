//! One sweep: rounds of reading and writing, until nothing is left or nothing helps.

use tokio::time::Instant;
use weft_port::Failure;

use super::desk::Desk;
use super::pass::Pass;
use super::schedule::Retry;
use super::waiters::Tally;
use super::{Sweeper, TermState};
use crate::election::Verdict;
use crate::model::{Recent, tables};
use crate::plan::{Findings, POINTING_PASS, REGISTRY_PASS, Step, WHOLE_PASS, holds, trees};
use crate::values::report::{Problem, ProblemKind};
use crate::wire::{self, Halt};

/// After this many, the rest waits for a retry.
const ROUNDS: usize = 8;

impl Sweeper {
    /// It ends early, after a whole round, if `is_awaited` says that commands wait.
    #[tracing::instrument(skip_all)]
    pub(super) async fn sweep(&mut self, is_awaited: impl Fn() -> bool) {
        let (tally, shown) = (Tally::start(&self.wire), self.model.revisions.shown);
        if !self.records.is_storing() {
            self.desk.causes.drain(..).for_each(|cause| _ = tracing::Span::current().follows_from(&cause));
        }
        self.model.recent = Recent::default();
        self.agenda.collect(&self.hub.inbox);
        self.agenda.serve_timers(&mut self.model, self.state, Instant::now());

        let mut result = Ok(());
        for _ in 0..ROUNDS {
            result = self.round().await;
            let is_done = result.is_ok() && (!self.has_work() && !self.hub.inbox.is_urgent() || is_awaited());
            if is_done || self.records.is_deposed() || !matches!(result, Ok(()) | Err(Halt::Changed)) {
                break;
            }
        }
        if result.is_ok() && !self.has_work() {
            let inbox = &self.hub.inbox;
            self.wire.inquire(&mut self.model, || inbox.is_urgent() || is_awaited()).await;
        }
        if matches!(result, Err(Halt::Isolated)) {
            self.agenda.ask_every_switch(&mut self.model, "local link down");
        }
        let reasons = [
            (Retry::Halt, result.is_err()),
            (Retry::Unfinished, self.has_work()),
            (Retry::Failures, self.may_write() && !self.model.is_whole()),
        ];
        self.agenda.plan_retries(&self.model, reasons, Instant::now());

        let causes = self.agenda.take_causes();
        // Joins come by the thousand, and would push everything else out of the event log.
        let is_routine = causes.iter().all(|cause| ["multicast change", "alias GUIDs"].contains(cause));
        let is_news = self.model.revisions.shown != shown && !is_routine;
        let sweep = is_news.then(|| tally.end(&self.wire, &Vec::from_iter(causes).join(", ")));
        let is_settled = self.may_write()
            && reasons.iter().all(|(_, holds)| !holds)
            && !self.records.lacks_lids()
            && self.hub.seen.borrow().is_some();
        let others =
            [hindrance(&result), self.records.problem(), self.takeover.problem(self.records.policy())];

        let answers = self.at_desk(|desk, office| desk.ready_answers(office, result.is_ok()));
        let sweep = answers.longest_sweep().or(sweep);
        self.publisher.publish_if_read(&self.model, &self.records, self.state);
        let others = others.into_iter().flatten().collect();
        let number = self.publisher.report(&self.model, &self.records, others, is_settled, sweep);
        self.hub.progress.send_if_modified(|progress| progress.take().is_some());
        self.hub.inbox.swept();
        answers.send(number);
        self.at_desk(Desk::judge_unwritten);
    }

    fn may_write(&self) -> bool {
        self.state == TermState::Leading && !self.records.policy().paused && !self.takeover.has_errand()
    }

    fn has_work(&self) -> bool {
        self.model.has_needs() || self.may_write() && self.agenda.is_pass_due(&self.model)
    }

    async fn round(&mut self) -> Result<(), Halt> {
        if self.model.fabric.local.is_none() {
            self.find_own_port().await?;
        }
        self.agenda.collect(&self.hub.inbox);
        if self.state != TermState::Pointing {
            self.agenda.serve_triggers(&mut self.model, self.publisher.subnet(), self.state, Instant::now());
        }
        self.observe().await?;
        self.takeover.restart(&mut self.records);
        if self.takeover.is_waiting(self.records.policy()) {
            return Ok(());
        }
        if self.agenda.is_review_due(&self.model) {
            self.review().await?;
        }
        if self.state == TermState::Pointing {
            return self.point_hosts_here().await;
        }

        if self.agenda.is_pass_due(&self.model) || !self.model.audited.is_empty() {
            self.read_tables().await?;
        }
        if self.state == TermState::Leading {
            self.takeover.examine(&mut self.model, self.records.policy(), self.records.lids());
            if !self.model.pending.holds.is_empty() {
                self.records.note_restored(true);
            }
        }
        if !self.may_write() {
            return Ok(());
        }
        if self.agenda.is_pass_due(&self.model) {
            self.write_everything().await?;
        } else if trees::has_work(&self.model) || self.model.has_new_aliases {
            self.pass(REGISTRY_PASS).await?;
        }
        self.desk.judge(&self.model, self.records.policy(), self.publisher.findings());
        Ok(())
    }

    async fn find_own_port(&mut self) -> Result<(), Halt> {
        if wire::locate(&mut self.model, &self.wire.transactor).await? {
            self.state = TermState::Pointing;
            self.publisher.publish(&self.model, &self.records, self.state);
        } else {
            self.model.routed = self.model.routed.emptied();
            self.publisher.forget_inheritance();
        }
        Ok(())
    }

    async fn observe(&mut self) -> Result<(), Halt> {
        for port in std::mem::take(&mut self.model.stale) {
            self.model.read_again(port);
        }
        let leads = self.state == TermState::Leading
            || self.state == TermState::Pointing && self.agenda.has_reviewed();
        let observed =
            wire::observe(&mut self.model, &mut self.wire, leads && !self.records.policy().paused).await;
        self.model.flaps.count(Instant::now());
        observed.map(drop)
    }

    async fn read_tables(&mut self) -> Result<(), Halt> {
        let blocks = tables::wanted(&self.model, self.records.policy());
        self.model.pending.begin_pass();
        self.wire.read(&mut self.model, blocks).await?;
        self.wire.read_virtual_ports(&mut self.model).await;
        wire::note_questions(&mut self.model);
        self.model.audited.clear();
        Ok(())
    }

    /// Takes part in the SMInfo election, which decides whether anything is written.
    async fn review(&mut self) -> Result<(), Halt> {
        let review = self.election.review(&self.model.fabric, self.records.policy()).await;
        self.agenda.note_review(&self.model);
        self.publisher.show_managers(&mut self.model, review.managers);
        let was = self.state;
        let Verdict::Lead { after_foreign_master } = review.verdict else {
            if was == TermState::Pointing {
                self.agenda.read_everything(&mut self.model, "foreign master");
            }
            self.state = TermState::Deferring;
            self.publisher.set_serving(false);
            return Ok(());
        };
        let was_deferring = was == TermState::Deferring;
        self.takeover.lead(&mut self.model, self.records.policy(), after_foreign_master, was_deferring);
        let doubts_model = after_foreign_master
            || was_deferring
            || was == TermState::Pointing && self.takeover.is_cautious();
        if was != TermState::Pointing || doubts_model {
            self.state = TermState::Leading;
        }
        let is_all_read = || self.model.fabric.switches().all(|(id, _)| self.model.audited.contains(&id));
        if doubts_model && was != TermState::Starting && !is_all_read() {
            self.agenda.read_everything(&mut self.model, "takeover");
            return Err(Halt::Changed);
        }
        Ok(())
    }

    /// The quick half of a takeover: one Get and one Set for each port. The read-back follows.
    async fn point_hosts_here(&mut self) -> Result<(), Halt> {
        if !self.records.policy().paused {
            let ports = self.model.fabric.end_ports().map(|(id, _)| id);
            for port in ports.filter(|port| !self.model.recent.fresh.contains(port)).collect::<Vec<_>>() {
                let need = self.model.need(port);
                (need.check, need.address) = (true, true);
            }
            self.observe().await?;
            self.read_tables().await?;
            self.pass(POINTING_PASS).await?;
            self.publisher.publish(&self.model, &self.records, self.state);
            self.publisher.set_serving(true);
        }
        self.state = TermState::Leading;
        self.agenda.read_everything(&mut self.model, "takeover");
        Ok(())
    }

    async fn write_everything(&mut self) -> Result<(), Halt> {
        self.publisher.begin_pass(&self.model, &self.records, self.state);
        holds::review(&mut self.model, self.records.policy(), self.records.lids());
        let findings = self.pass(WHOLE_PASS).await?;
        self.model.pending.end_pass();
        self.agenda.note_pass(&self.model);
        self.publisher.end_pass(&self.model, &self.records, findings);

        if !self.records.lacks_lids() {
            self.takeover.note_lids_stored();
            self.records.note_restored(!self.model.pending.holds.is_empty());
        }
        // A port that never takes its write must not keep a later restore from being doubted.
        if self.model.pending.unmet().all(|(.., unmet)| unmet.cause.is_none() || unmet.is_persistent()) {
            self.records.note_written();
        }
        self.model.doubt_unproven_cables();
        Ok(())
    }

    async fn pass(&mut self, steps: &[Step]) -> Result<Findings, Halt> {
        let Self { hub, wire, model, records, publisher, .. } = self;
        let (compute, state, adopts_live_lids) = (self.compute, self.state, self.takeover.adopts_live_lids());
        Pass { inbox: &hub.inbox, wire, model, records, publisher, compute, state, adopts_live_lids }
            .run(steps)
            .await
    }
}

/// Why a sweep stopped early, if an operator can do something about it.
fn hindrance(result: &Result<(), Halt>) -> Option<Problem> {
    let message = match result {
        Err(Halt::Isolated) => "the subnet manager's own link is down; check its cable",
        Err(Halt::Port(Failure::Silent | Failure::Refused(_))) => {
            "the local adapter does not answer; check its driver"
        }
        Ok(()) | Err(Halt::Changed | Halt::Port(Failure::Fenced | Failure::PortLost)) => return None,
    };
    Some(Problem::general(ProblemKind::LocalPortDown, message))
}
