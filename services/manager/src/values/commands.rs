//! What operators ask of the master, and what they are told.

use tokio::sync::oneshot;
use weft_fabric::policy::{Given, Selector};
use weft_fabric::{Policy, PortKey, Subnet};
use weft_mad::{PKey, PortGuid};

use super::report::{Preview, Sweep};

/// Who changes what, and how.
#[derive(Clone, Debug, Default)]
pub struct ChangeOptions {
    pub caller: String,
    /// For the event stream, such as "drain leaf-3 port 7".
    pub summary: String,
    pub subject: Subject,
    /// Only make the plan.
    pub dry_run: bool,
    /// Go ahead though running hosts would be cut off, renumbered or reset.
    pub force: bool,
    /// Return once the fabric shows the change, and not once it is stored.
    pub wait: bool,
}

/// The ports that must show a change, for it to count as applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Subject {
    /// Every port that the change has something written to.
    #[default]
    Subnet,
    /// Both ends of the link at a port or, for port 0, a switch, and the routes that lead there.
    Link(PortKey),
    /// The ports that `members` cover or, where there are none, every port whose keys change.
    Partition {
        key: PKey,
        members: Vec<Selector>,
    },
    Lid(PortGuid),
    Nothing,
}

impl Subject {
    /// The ports by which the history finds a change: both ends of a link, or the first members of a partition.
    pub(crate) fn ports(&self, subnet: &Subnet) -> Vec<PortKey> {
        const MEMBERS: usize = 16;
        let fabric = subnet.fabric();
        let by_guid = |guid| Some(fabric.key(subnet.port_by_guid(guid)?));
        match self {
            Self::Link(key) => {
                let peer = fabric.find_port(*key).and_then(|port| fabric.port(port).peer);
                [*key].into_iter().chain(peer.map(|peer| fabric.key(peer))).collect()
            }
            Self::Partition { members, .. } => {
                let guids = members
                    .iter()
                    .filter_map(|it| if let Selector::Port(guid) = it { Some(*guid) } else { None });
                guids.filter_map(by_guid).take(MEMBERS).collect()
            }
            Self::Lid(guid) => Vec::from_iter(by_guid(*guid)),
            Self::Subnet | Self::Nothing => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Whether there was anything to store or to do.
    pub changed: bool,
    /// Made for a dry run; otherwise only `cut_off`, `uplinks` and `links_reset` are filled in.
    pub plan: Preview,
    /// With `wait`: whether the ports that the change concerns show it. It is stored all the same.
    pub applied: bool,
    /// With `wait`: why it is not applied. Each names a port and what it lacks, or what stops all writes.
    pub unmet: Vec<String>,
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

pub(crate) fn name_some(hosts: &[String]) -> String {
    match hosts.split_at_checked(10) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => hosts.join(", "),
    }
}

pub(crate) type Edit = Box<dyn FnOnce(&mut Policy, &Subnet) -> Result<(), OperationError> + Send>;
pub(crate) type Reply = oneshot::Sender<Result<Outcome, OperationError>>;

pub(crate) enum Operation {
    Sweep {
        full: bool,
    },
    Edit(Edit),
    /// An edit that follows this worker's own files and flags, which are then remembered as they were.
    Configure(Edit, Given),
    Resume,
    Accept,
    Reset(PortKey),
    Release(PortGuid),
    Reroute,
    Plan,
}

pub(crate) struct Command {
    /// That of the call which asked for it.
    pub span: tracing::Span,
    pub change: ChangeOptions,
    pub operation: Operation,
    pub reply: Reply,
}
