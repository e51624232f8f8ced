//! The subnet manager: discovery, reconciliation, traps and mastership. Internal to Weft: it may change in any
//! release.

#![forbid(unsafe_code)]

mod administration;
mod election;
mod hub;
mod sweeper;
mod values;
mod worker;

pub use administration::SaCounts;
pub use hub::{EventLog, TrapCount};
pub use values::{
    ChangeOptions, Compute, OperationError, Outcome, ProblemList, Snapshot, Timing, events, report,
};
pub use worker::{
    Concern, Config, Feed, Handover, Leader, LocalPeers, Manager, Member, Parts, PeerError, Peers, Position,
    Role, SNAPSHOT_FORMAT, Status, Successor, Vitals,
};
