//! The subnet manager: discovery, reconciliation, traps and mastership. Internal to Weft: it may change in any
//! release.

#![forbid(unsafe_code)]

mod administration;
mod cluster;
mod election;
mod history;
mod hub;
mod model;
mod monitor;
mod plan;
mod sweeper;
mod values;
mod wire;
mod worker;

pub use administration::SaCounts;
pub use cluster::{Config, Feed, PeerError, Peers, Plea, Position, Promise, SNAPSHOT_FORMAT, Vitals};
pub use hub::{EventLog, TrapCount};
pub use values::{
    ChangeOptions, Compute, Concern, Handover, Leader, Member, Monitoring, OperationError, Outcome,
    ProblemList, Role, Snapshot, Status, Subject, Successor, Timing, counters, events, report,
};
pub use worker::{Call, LocalPeers, Manager, Parts};
