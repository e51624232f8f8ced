//! What happened, as it is told to operators.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use weft_fabric::PortKey;
use weft_mad::{Lid, TrapNumber};

use super::report::ProblemKind;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Counts from 1 in each worker process.
    pub sequence: u64,
    pub time: SystemTime,
    pub kind: EventKind,
    /// One line of printable text.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    Trap {
        number: TrapNumber,
        issuer: Lid,
        port: Option<PortKey>,
    },
    Topology {
        change: TopologyChange,
        port: PortKey,
        peer: Option<PortKey>,
    },
    Sweep {
        cause: String,
        duration: Duration,
        smps: u64,
        writes: u64,
    },
    /// This worker's role is now `role`.
    Mastership {
        role: String,
    },
    /// An operator changed something.
    Change {
        caller: String,
    },
    Problem {
        kind: ProblemKind,
        port: Option<PortKey>,
        resolved: bool,
    },
    /// So much happened at once that events were left out.
    Omitted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopologyChange {
    LinkUp,
    LinkDown,
    NodeAdded,
    NodeRemoved,
    NodeRenamed,
}

/// What follows a reader's place.
#[derive(Clone, Debug, Default)]
pub struct EventPage {
    /// How many events before these have left the log unread.
    pub missed: u64,
    pub events: Vec<Arc<Event>>,
}
