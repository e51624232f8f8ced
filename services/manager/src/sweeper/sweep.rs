//! One sweep: passes of reading and writing, until nothing is left or nothing helps.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use weft_port::Failure;
use weft_store::StoreError;

use super::observe::{self, tables};
use super::view::Recent;
use super::wire::Halt;
use super::{Stage, Sweeper};
use crate::election::Verdict;
use crate::values::events::EventKind;
use crate::values::report::{Problem, ProblemKind, Sweep};

/// After this many, the rest waits for a retry, and operators get their turn.
const PASSES: usize = 8;
/// A closed gate, a store or the local link may be back at any moment, and asking costs next to nothing.
const HALTED_RETRY: Duration = Duration::from_millis(400);

impl Sweeper {
    #[tracing::instrument(skip_all)]
    pub(super) async fn sweep(&mut self) {
        let start = Instant::now();
        let (sent, writes, blocks) = (self.wire.transactor.sent(), self.wire.writes, self.routed.blocks);
        let before = self.published.clone();
        self.view.recent = Recent::default();
        self.take_timers(start);

        let mut result = Ok(());
        for _ in 0..PASSES {
            result = self.pass().await;
            let is_done = result.is_ok() && !self.view.has_needs() && !self.hub.inbox.is_urgent();
            if is_done || !matches!(result, Ok(()) | Err(Halt::Changed)) {
                break;
            }
        }
        self.conclude(result);

        let writes = self.wire.writes - writes;
        let is_news =
            writes > 0 || self.view.changes.any || !std::sync::Arc::ptr_eq(&before, &self.published);
        let causes = std::mem::take(&mut self.causes);
        // Joins come by the thousand, and would push everything else out of the event log.
        let is_routine = causes.iter().all(|&cause| cause == "multicast change") && self.waiters.is_empty();
        let sweep = (is_news && !is_routine || self.waiters.iter().any(|waiter| waiter.sweep.is_none()))
            .then(|| Sweep {
                number: self.report.last_sweep.as_ref().map_or(0, |last| last.number) + 1,
                cause: Vec::from_iter(causes).join(", "),
                ended: SystemTime::now(),
                duration: start.elapsed(),
                smps: self.wire.transactor.sent() - sent,
                writes,
                linear_blocks: self.routed.blocks - blocks,
            });
        self.publish_with(sweep.clone());
        self.hub.progress.send_if_modified(|progress| progress.take().is_some());
        if let Some(Sweep { cause, duration, smps, writes, .. }) = sweep.clone() {
            let message = format!("sweep ({cause}) in {duration:.1?}; SMPs: {smps}, writes: {writes}");
            self.hub.events.record(EventKind::Sweep { cause, duration, smps, writes }, message);
        }
        self.answer_waiters(sweep);
    }

    async fn pass(&mut self) -> Result<(), Halt> {
        if self.view.fabric.local.is_none() {
            self.find_own_port().await?;
        }
        if self.stage != Stage::Pointing {
            self.take_triggers(Instant::now());
        }
        for port in std::mem::take(&mut self.view.stale) {
            self.view.read_again(port);
        }
        let may_clear = self.may_clear();
        let observed = observe::observe(&mut self.view, &mut self.wire, may_clear).await;
        self.take_changes();
        observed?;
        if self.needs_review {
            self.review().await?;
        }
        self.store_policy_if_in_doubt().await.map_err(Halt::Store)?;

        if self.stage == Stage::Pointing {
            return self.point_hosts_here().await;
        }
        self.has_unread_tables = false;
        if self.is_dirty || !self.view.audited.is_empty() {
            self.read_tables().await?;
        }
        if self.stage != Stage::Leading || self.policy.paused {
            return Ok(());
        }
        if self.is_dirty {
            if !*self.serving.borrow() || self.published.policy != self.policy {
                // Hosts that are told of a new SM, or of a new prefix, ask the SA at once.
                self.publish();
            }
            self.reconcile(false).await?;
            self.is_dirty =
                self.leftovers.has_failed_write || self.has_unread_tables || self.view.changes.forwarding;
            self.forget_adoption().await?;
            self.publish();
            self.announce_missing();
            self.serving.send_if_modified(|serving| !std::mem::replace(serving, true));
        } else {
            self.write_multicast().await?;
            self.is_dirty = self.groups.has_work() || self.has_unread_tables;
        }
        Ok(())
    }

    fn may_clear(&self) -> bool {
        matches!(self.stage, Stage::Leading | Stage::Pointing)
            && !self.policy.paused
            && !self.needs_first_review()
    }

    fn needs_first_review(&self) -> bool {
        self.stage == Stage::Pointing && self.needs_review
    }

    async fn find_own_port(&mut self) -> Result<(), Halt> {
        if observe::locate(&mut self.view, &self.wire.transactor).await? {
            self.stage = Stage::Pointing;
            self.view.changes.any = true;
            self.publish();
        } else {
            (self.published, self.routed) = Default::default();
        }
        Ok(())
    }

    pub(super) async fn read_tables(&mut self) -> Result<(), Halt> {
        self.read_blocks(tables::wanted(&self.view, &self.policy)).await?;
        self.view.audited.clear();
        self.take_changes();
        Ok(())
    }

    fn take_changes(&mut self) {
        let (changes, now) = (&mut self.view.changes, Instant::now());
        self.is_dirty |= changes.any;
        changes.settings = false;
        self.needs_review |= std::mem::take(&mut changes.managers);
        if std::mem::take(&mut changes.obstacles) {
            self.schedule.start_afresh();
        }
        std::mem::take(&mut changes.downs).into_iter().for_each(|link| self.flaps.went_down(link, now));
    }

    /// Takes part in the SMInfo election, which decides whether anything is written.
    async fn review(&mut self) -> Result<(), Halt> {
        let review = self.election.review(&self.view.fabric, &self.policy).await;
        self.needs_review = false;
        self.view.changes.any |= self
            .managers
            .iter()
            .map(|it| it.with_activity_count(0))
            .ne(review.managers.iter().map(|it| it.with_activity_count(0)));
        self.managers = review.managers;
        let Verdict::Lead { after_foreign_master } = review.verdict else {
            if self.stage == Stage::Pointing {
                self.read_everything("foreign master");
            }
            self.stage = Stage::Deferring;
            self.serving.send_if_modified(|serving| std::mem::replace(serving, false));
            return Ok(());
        };
        let was = self.stage;
        if was != Stage::Pointing || after_foreign_master {
            self.stage = Stage::Leading;
        }
        if was == Stage::Starting && !self.adopts_live_lids {
            // They were never out of sight: this SM has only just begun to look.
            self.view.returned.clear();
        }
        if after_foreign_master || was == Stage::Deferring {
            (self.adopts_live_lids, self.is_dirty, self.routed.trunks) = (true, true, None);
            self.view.returned.extend(self.view.fabric.end_ports().filter_map(|(_, port)| port.guid));
            let is_all_read = self.view.fabric.switches().all(|(id, _)| self.view.audited.contains(&id));
            if was != Stage::Starting && !is_all_read {
                self.read_everything("foreign master");
                return Err(Halt::Changed);
            }
        }
        Ok(())
    }

    /// The quick half of a takeover: one Get and one Set for each port. The read-back follows.
    async fn point_hosts_here(&mut self) -> Result<(), Halt> {
        if !self.policy.paused {
            let ports = self.view.fabric.end_ports().map(|(id, _)| id);
            for port in ports.filter(|port| !self.view.recent.fresh.contains(port)).collect::<Vec<_>>() {
                let need = self.view.need(port);
                (need.check, need.address) = (true, true);
            }
            observe::observe(&mut self.view, &mut self.wire, true).await?;
            self.take_changes();
            self.read_tables().await?;
            self.reconcile(true).await?;
            self.publish();
            self.serving.send_replace(true);
        }
        self.stage = Stage::Leading;
        self.read_everything("takeover");
        Ok(())
    }

    async fn forget_adoption(&mut self) -> Result<(), Halt> {
        if self.adopts_live_lids {
            self.writer.put_adopt_live_lids(false).await.map_err(Halt::Store)?;
            self.adopts_live_lids = false;
        }
        Ok(())
    }

    /// Notes why the sweep stopped, and when to try again.
    fn conclude(&mut self, result: Result<(), Halt>) {
        let now = Instant::now();
        let problem = |kind, message| Some(Problem { kind, port: None, message });
        self.hindrance = match &result {
            Err(Halt::Store(StoreError::Deposed)) => {
                self.stage = Stage::Deposed;
                None
            }
            Err(Halt::Store(error)) => {
                problem(ProblemKind::StoreUnavailable, format!("nothing is written: {error}"))
            }
            Err(Halt::Isolated) => {
                self.ask_every_switch("local link down");
                problem(
                    ProblemKind::LocalPortDown,
                    "the subnet manager's own link is down; check its cable".into(),
                )
            }
            Err(Halt::Port(Failure::Silent | Failure::Refused(_))) => problem(
                ProblemKind::LocalPortDown,
                "the local adapter does not answer; check its driver".into(),
            ),
            Ok(()) | Err(Halt::Changed | Halt::Port(Failure::Fenced | Failure::PortLost)) => None,
        };
        self.is_dirty |= result.is_err();
        let could_write = self.stage == Stage::Leading && !self.policy.paused;
        if result.is_err() || self.view.has_needs() {
            self.schedule.retry_later(now, result.is_err().then_some(HALTED_RETRY));
        } else if self.is_dirty && could_write || !self.view.obstacles.is_empty() {
            self.schedule.retry_later(now, None);
        } else {
            self.schedule.start_afresh();
        }
    }
}
