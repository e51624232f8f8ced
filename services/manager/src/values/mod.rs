//! The values that the manager's tasks pass to each other, and to its callers.

mod commands;
pub mod counters;
pub mod events;
mod problems;
pub mod report;
mod status;
mod timing;

use std::sync::Arc;

use weft_fabric::{LidMap, Subnet};

pub use self::commands::{ChangeOptions, OperationError, Outcome, Subject};
pub(crate) use self::commands::{Command, Operation, Reply, name_some};
pub use self::problems::ProblemList;
pub(crate) use self::problems::ProblemSubject;
use self::report::Report;
pub use self::status::{Concern, Handover, Leader, Member, Role, Status, Successor};
pub use self::timing::{Compute, Monitoring, Timing};

/// Immutable. On a master it comes from the sweeper; on a standby, from the master.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub subnet: Arc<Subnet>,
    /// With absent ports.
    pub lids: Arc<LidMap>,
    pub report: Arc<Report>,
}
