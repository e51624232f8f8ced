//! What operators ask of the master, and what they are told.

use tokio::sync::oneshot;
use weft_fabric::{Policy, PortKey, Subnet};
use weft_mad::PortGuid;

use super::report::{Preview, Sweep};

/// Who changes what, and how.
#[derive(Clone, Debug, Default)]
pub struct ChangeOptions {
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
    pub plan: Preview,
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

pub(crate) type Edit = Box<dyn FnOnce(&mut Policy, &Subnet) -> Result<(), OperationError> + Send>;
pub(crate) type Reply = oneshot::Sender<Result<Outcome, OperationError>>;

pub(crate) enum Operation {
    Sweep { full: bool },
    Edit(Edit),
    Reset(PortKey),
    Release(PortGuid),
    Reroute,
    Plan,
}

pub(crate) struct Command {
    pub change: ChangeOptions,
    pub operation: Operation,
    pub reply: Reply,
}
