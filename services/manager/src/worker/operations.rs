//! What operators can ask of the fabric. Reads work on any worker; changes need the master.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use weft_fabric::{Policy, PortKey, Subnet};
use weft_mad::PortGuid;

use super::Manager;
use crate::hub::{EventLog, TrapCount};
use crate::values::report::{Preview, Progress, Sweep};
use crate::values::{ChangeOptions, Command, Operation, OperationError, Outcome, ProblemList, Snapshot};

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

    /// Takes a link down and lets it train again.
    pub async fn reset_port(&self, change: ChangeOptions, port: PortKey) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Reset(port)).await
    }

    /// Unpins a port's LID and, if the port is absent, frees it for others.
    pub async fn release_lid(
        &self,
        change: ChangeOptions,
        port: PortGuid,
    ) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Release(port)).await
    }

    /// Routes from scratch. The plan counts the blocks, in a real run too.
    pub async fn reroute(&self, change: ChangeOptions) -> Result<Outcome, OperationError> {
        self.submit(change, Operation::Reroute).await
    }

    /// Reads the whole fabric and says what would be written. Beside a foreign master, that is what a takeover
    /// would write.
    pub async fn plan(&self) -> Result<Preview, OperationError> {
        let change = ChangeOptions { dry_run: true, ..ChangeOptions::default() };
        Ok(self.submit(change, Operation::Plan).await?.plan)
    }

    async fn submit(&self, change: ChangeOptions, operation: Operation) -> Result<Outcome, OperationError> {
        let (reply, answer) = oneshot::channel();
        self.hub.inbox.submit(Command { change, operation, reply })?;
        answer.await.unwrap_or(Err(OperationError::NotMaster))
    }
}
