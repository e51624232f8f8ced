//! What a worker says about itself and its cluster.

use std::collections::BTreeMap;
use std::fmt;

use weft_mad::{PortGuid, SmInfo};
use weft_port::{Epoch, PortIdentity};

use super::report::ProblemKind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It cannot lead: it has no usable port, cannot load the state, has not joined the cluster yet, or has stopped.
    #[default]
    Offline,
    Standby,
    /// It holds the lease, and is waiting out its predecessor or looking for other SMs.
    TakingOver,
    /// It holds the lease, and another SM runs the fabric.
    Deferring,
    Master,
    /// Neither the store nor its backers have let it go on. It writes nothing, and goes on answering the SA's reads.
    Fenced,
}

impl Role {
    const ALL: [Self; 6] =
        [Self::Offline, Self::Standby, Self::TakingOver, Self::Deferring, Self::Master, Self::Fenced];

    pub fn name(self) -> &'static str {
        match self {
            Self::Offline => "offline",
            Self::Standby => "standby",
            Self::TakingOver => "taking-over",
            Self::Deferring => "deferring",
            Self::Master => "master",
            Self::Fenced => "fenced",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name() == name)
    }

    /// Whether calls that need the master belong here.
    pub fn holds_lease(self) -> bool {
        !matches!(self, Self::Offline | Self::Standby)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// What can keep a worker from its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    Port,
    /// The store does not answer.
    Store,
    /// The store answers, and refuses writes.
    StoreFull,
    /// The stored state cannot be loaded.
    State,
    OtherFabric,
    OtherManager,
    DuplicateName,
    /// A standby finds no way to the master over the fabric.
    CutOff,
    /// A takeover would start without the master's snapshot.
    ColdStandby,
    /// A takeover waits for proof that the last master has stopped.
    Predecessor,
}

impl Concern {
    /// The kind of problem that it shows as. The election posts its own, each with its port.
    pub(crate) fn kind(self) -> Option<ProblemKind> {
        match self {
            Self::Port => Some(ProblemKind::LocalPortDown),
            Self::Store | Self::StoreFull | Self::State => Some(ProblemKind::StoreUnavailable),
            Self::OtherFabric
            | Self::DuplicateName
            | Self::CutOff
            | Self::ColdStandby
            | Self::Predecessor => Some(ProblemKind::Worker),
            Self::OtherManager => None,
        }
    }
}

/// The worker that holds the lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub name: String,
    pub address: String,
    pub port: PortGuid,
    pub epoch: Epoch,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub name: String,
    pub role: Role,
    /// Whether it is the master, and hosts have been pointed at it.
    pub serving: bool,
    /// It has been asked to stop.
    pub is_leaving: bool,
    pub port: Option<PortIdentity>,
    /// As last read. It may be this worker.
    pub leader: Option<Leader>,
    /// The SM that this worker defers to.
    pub foreign_master: Option<SmInfo>,
    /// Each with its cause and remedy.
    pub concerns: BTreeMap<Concern, String>,
    /// What this worker's own files and flags would change in the cluster's policy.
    pub policy_differences: Vec<String>,
}

impl Status {
    pub fn has(&self, concern: Concern) -> bool {
        self.concerns.contains_key(&concern)
    }

    pub fn is_store_reachable(&self) -> bool {
        !self.has(Concern::Store)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub node: String,
    pub address: String,
    pub device: String,
    pub port: PortGuid,
    /// `None` if it does not answer.
    pub role: Option<Role>,
    /// How many of the master's snapshots it has yet to receive. `None` if it has none of this master's.
    pub lag: Option<u64>,
}

/// Who is to take over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Successor {
    /// The standby that lags least.
    #[default]
    Any,
    Named(String),
    /// Any standby that neither runs on this machine nor uses its port.
    AwayFrom(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handover {
    pub from: String,
    /// The same as `from` if the master already was where it should be.
    pub to: Leader,
}
