//! The subnet manager: discovery, reconciliation, traps and mastership. Internal to Weft: it may change in any
//! release.

#![forbid(unsafe_code)]

mod administration;
mod election;
pub mod events;
mod handle;
mod inbox;
pub mod report;
mod shared;
mod sweeper;
mod traps;
mod worker;

pub use administration::SaCounts;
pub use handle::{Change, OperationError, Outcome};
pub use shared::Snapshot;
pub use sweeper::{Compute, Timing};
pub use traps::TrapCount;
pub use worker::{
    Concern, Config, Feed, Handover, Leader, LocalPeers, Manager, Member, Parts, PeerError, Peers, Position,
    Role, SNAPSHOT_FORMAT, Status, Successor, Vitals,
};
