//! What operators can ask of the fabric. Reads work on any worker; changes need the master.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use weft_fabric::{Policy, PortKey, Subnet};
use weft_mad::PortGuid;

use crate::Manager;
use crate::events::EventLog;
use crate::inbox::{Command, Operation};
use crate::report::{Plan, Progress, Sweep};
use crate::shared::Snapshot;
use crate::traps::TrapCount;

/// Who changes what, and how.
#[derive(Clone, Debug, Default)]
pub struct Change {
    pub caller: String,
    /// For the event stream, such as "drain leaf-3 port 7".
    pub summary: String,
    /// Only make the plan.
    pub dry_run: bool,
    /// Go ahead though hosts would be cut off.
    pub force: bool,
    /// Return once the fabric shows the change, and not once it is stored.
    pub wait: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Whether there was anything to store or to do.
    pub changed: bool,
    /// Made for a dry run; otherwise only `cut_off` and `links_reset` are filled in.
    pub plan: Plan,
    /// With `wait`: whether the fabric shows the change. It does not while paused, if a port refused it, or if
    /// a link did not come back within 30 s. The change is stored all the same.
    pub applied: bool,
    /// With `wait`: the sweep that applied it.
    pub sweep: Option<Sweep>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OperationError {
    /// After a change was submitted, this means that its fate is unknown: repeat it at the new master.
    #[error("this worker is not the master")]
    NotMaster,
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    AlreadyExists(String),
    /// The state of the fabric or of the policy does not allow it.
    #[error("{0}")]
    Refused(String),
    #[error("this would cut off {}; force it if that is meant", name_some(.0))]
    WouldCutOff(Vec<String>),
    #[error("the store did not confirm the change: {0}; try again")]
    Store(String),
    #[error("too many changes are waiting; try again")]
    Busy,
}

fn name_some(hosts: &[String]) -> String {
    match hosts.split_at_checked(10) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => hosts.join(", "),
    }
}

impl Manager {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.shared.snapshot()
    }

    /// Wakes after each new snapshot.
    pub fn published(&self) -> watch::Receiver<()> {
        self.shared.published()
    }

    pub fn events(&self) -> &EventLog {
        &self.shared.events
    }

    /// `None` between sweeps.
    pub fn progress(&self) -> watch::Receiver<Option<Progress>> {
        self.shared.progress.subscribe()
    }

    /// The traps that this worker has received, by port and number.
    pub fn trap_counts(&self) -> Vec<TrapCount> {
        self.shared.traps.counts()
    }

    /// A light sweep asks each switch whether a port changed; a full one reads every port and table.
    pub async fn sweep(&self, caller: String, full: bool) -> Result<Sweep, OperationError> {
        let summary = format!("{} sweep", if full { "full" } else { "light" });
        let change = Change { caller, summary, wait: true, ..Change::default() };
        self.submit(change, Operation::Sweep { full }).await?.sweep.ok_or(OperationError::NotMaster)
    }

    /// Edits the stored policy. `edit` sees the policy as it is when the change's turn comes.
    ///
    /// `enabled` on an adapter's port moves to the switch port that it faces, since nothing could reach the
    /// adapter to enable it again.
    pub async fn change_policy(
        &self,
        change: Change,
        edit: impl FnOnce(&mut Policy, &Subnet) -> Result<(), OperationError> + Send + 'static,
    ) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Edit(Box::new(edit))).await
    }

    /// Takes a link down and lets it train again.
    pub async fn reset_port(&self, change: Change, port: PortKey) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Reset(port)).await
    }

    /// Unpins a port's LID and, if the port is absent, frees it for others.
    pub async fn release_lid(&self, change: Change, port: PortGuid) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Release(port)).await
    }

    /// Routes from scratch. The plan counts the blocks, in a real run too.
    pub async fn reroute(&self, change: Change) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Reroute).await
    }

    /// Reads the whole fabric and says what would be written. Beside a foreign master, that is what a takeover
    /// would write.
    pub async fn plan(&self) -> Result<Plan, OperationError> {
        let change = Change { dry_run: true, ..Change::default() };
        Ok(self.submit(change, Operation::Plan).await?.plan)
    }

    async fn submit(&self, change: Change, operation: Operation) -> Result<Outcome, OperationError> {
        let (reply, answer) = oneshot::channel();
        self.shared.inbox.submit(Command { change, operation, reply })?;
        answer.await.unwrap_or(Err(OperationError::NotMaster))
    }
}
