//! What operators can ask of the fabric. Reads work on any worker; changes need the master.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use weft_fabric::policy::Given;
use weft_fabric::{Policy, PortKey, Subnet};
use weft_mad::PortGuid;

use super::Manager;
use crate::hub::{EventLog, TrapCount};
use crate::values::events::EventKind;
use crate::values::report::{Preview, Problem, Progress, Sweep};
use crate::values::{
    ChangeOptions, Command, Operation, OperationError, Outcome, ProblemList, Role, Snapshot, Subject,
};

const NAMED_GROUPS: usize = 20;

impl Manager {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.hub.snapshot()
    }

    /// Wakes after each new snapshot.
    pub fn published(&self) -> watch::Receiver<()> {
        self.hub.published()
    }

    /// What is wrong with the fabric, as its master last said, and with this worker.
    pub fn problems(&self) -> ProblemList {
        self.hub.problems()
    }

    /// Whether the last sweep left nothing to write, and no repair has been called for since.
    pub fn is_settled(&self) -> bool {
        let is_repairing = self.hub.inbox.is_repairing() && self.status().role == Role::Master;
        !is_repairing && self.snapshot().report.settled
    }

    pub fn events(&self) -> &EventLog {
        &self.hub.events
    }

    /// `None` between sweeps.
    pub fn progress(&self) -> watch::Receiver<Option<Progress>> {
        self.hub.progress.subscribe()
    }

    /// The traps that this worker has received, by port and number.
    pub fn trap_counts(&self) -> Vec<TrapCount> {
        self.hub.traps.counts()
    }

    /// A light sweep asks each switch whether a port changed; a full one reads every port and table.
    pub async fn sweep(&self, caller: String, full: bool) -> Result<Sweep, OperationError> {
        let summary = format!("{} sweep", if full { "full" } else { "light" });
        let change = ChangeOptions { caller, summary, wait: true, ..ChangeOptions::default() };
        self.submit(change, Operation::Sweep { full }).await?.sweep.ok_or(OperationError::NotMaster)
    }

    /// Edits the stored policy. `edit` sees the policy as it is when the change's turn comes.
    ///
    /// `enabled` on an adapter's port moves to the switch port that it faces, since nothing could reach the
    /// adapter to enable it again.
    pub async fn change_policy(
        &self,
        change: ChangeOptions,
        edit: impl FnOnce(&mut Policy, &Subnet) -> Result<(), OperationError> + Send + 'static,
    ) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Edit(Box::new(edit))).await
    }

    /// Replaces what this worker's files and flags say and, on the master, takes it into the policy.
    pub async fn reload_policy(&self, change: ChangeOptions, own: Policy) -> Result<Outcome, OperationError> {
        self.set_own_policy(own.clone());
        let given = Given::of(&own);
        let edit = move |policy: &mut Policy, _: &Subnet| {
            *policy = policy.configured_like(&own);
            Ok(())
        };
        self.submit(change, Operation::Configure(Box::new(edit), given)).await
    }

    /// Stops all writes to the fabric, under this master and any later one.
    pub async fn pause(&self, change: ChangeOptions) -> Result<Outcome, OperationError> {
        let edit = |policy: &mut Policy, _: &Subnet| {
            policy.paused = true;
            Ok(())
        };
        self.change_policy(ChangeOptions { subject: Subject::Nothing, ..change }, edit).await
    }

    /// Allows writes again. With `force`, that includes the running ports that are held after a restore.
    pub async fn resume(&self, change: ChangeOptions) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Resume).await
    }

    /// Takes the problems that may be meant, such as a switch that has gone, off the list. Returns them.
    pub async fn accept_problems(&self, caller: String) -> Result<Vec<Problem>, OperationError> {
        let change =
            ChangeOptions { caller, summary: "accept the present problems".into(), ..Default::default() };
        Ok(self.submit(change, Operation::Accept).await?.plan.problems)
    }

    /// Takes a link down and lets it train again.
    pub async fn reset_port(&self, change: ChangeOptions, port: PortKey) -> Result<Outcome, OperationError> {
        self.submit(ChangeOptions { subject: Subject::Link(port), ..change }, Operation::Reset(port)).await
    }

    /// Unpins a port's LID and, if the port is absent, frees it for others.
    pub async fn release_lid(
        &self,
        change: ChangeOptions,
        port: PortGuid,
    ) -> Result<Outcome, OperationError> {
        self.submit(ChangeOptions { subject: Subject::Lid(port), ..change }, Operation::Release(port)).await
    }

    /// Routes from scratch. The plan counts the blocks, in a real run too.
    pub async fn reroute(&self, change: ChangeOptions) -> Result<Outcome, OperationError> {
        let is_counted = change.dry_run || change.wait;
        let mut outcome = self.submit(change, Operation::Reroute).await?;
        if let Some(sweep) = &outcome.sweep {
            outcome.plan.linear_blocks = sweep.linear_blocks as usize;
        }
        outcome.changed &= !is_counted || outcome.plan.linear_blocks > 0;
        Ok(outcome)
    }

    /// Reads the whole fabric and says what would be written. Beside a foreign master, that is what a takeover
    /// would write.
    pub async fn plan(&self) -> Result<Preview, OperationError> {
        let change = ChangeOptions { dry_run: true, ..ChangeOptions::default() };
        Ok(self.submit(change, Operation::Plan).await?.plan)
    }

    /// Puts a change that was not made into the history.
    pub fn note_refusal(&self, change: &ChangeOptions, error: &OperationError) {
        let ChangeOptions { caller, summary, subject, dry_run, .. } = change;
        // The fate of a change is unknown when the master changes.
        if !dry_run && *error != OperationError::NotMaster {
            let kind =
                EventKind::Refusal { caller: caller.clone(), ports: subject.ports(&self.snapshot().subnet) };
            self.hub.events.record(kind, format!("{caller} asked in vain for: {summary}: {error}"));
        }
    }

    async fn submit(&self, change: ChangeOptions, operation: Operation) -> Result<Outcome, OperationError> {
        let (reply, answer) = oneshot::channel();
        let makes_groups = matches!(operation, Operation::Edit(_) | Operation::Configure(..));
        let (subject, before) = (change.subject.clone(), self.worker.administration.unmade_groups());
        self.hub.inbox.submit(Command {
            span: tracing::Span::current(),
            change: change.clone(),
            operation,
            reply,
        })?;
        let answer = answer.await.unwrap_or(Err(OperationError::NotMaster));
        let mut outcome = answer.inspect_err(|error| self.note_refusal(&change, error))?;
        // The SA makes a partition's groups, and a host has no IPoIB without them.
        if outcome.applied && makes_groups && matches!(subject, Subject::Subnet | Subject::Partition { .. }) {
            let mut unmade = self.worker.administration.unmade_groups_once_current().await;
            unmade.retain(|group| match subject {
                Subject::Partition { key, .. } => group.partition == key,
                _ => !outcome.changed || !before.contains(group),
            });
            outcome.unmet = unmade.into_iter().take(NAMED_GROUPS).map(|group| group.message).collect();
            outcome.applied = outcome.unmet.is_empty();
        }
        Ok(outcome)
    }
}
