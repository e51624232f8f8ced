//! What happened, as it is told to operators.
//!
//! Events are stored as JSON. A kind or a field with a default may be added, but none is renamed or removed.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use weft_fabric::PortKey;
use weft_mad::{Lid, TrapNumber};

use super::report::ProblemKind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Its place in this worker's log. It counts from 1 in each process.
    #[serde(skip)]
    pub sequence: u64,
    pub time: SystemTime,
    /// The run of the worker at which it happened. With `number`, it names the event in every log.
    pub origin: Arc<str>,
    /// Counts from 1 at each origin.
    pub number: u64,
    pub kind: EventKind,
    /// One line of printable text.
    pub message: String,
}

/// For each origin, the number of the last event that a log has had.
pub type Marks = BTreeMap<Arc<str>, u64>;

impl Event {
    pub(crate) fn is_after(&self, marks: &Marks) -> bool {
        marks.get(&self.origin).is_none_or(|&last| self.number > last)
    }

    pub(crate) fn to_line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
        ports: Vec<PortKey>,
    },
    /// An operator asked for a change, and it was not made.
    Refusal {
        caller: String,
        ports: Vec<PortKey>,
    },
    /// A caller was unknown, or lacked the role.
    Denial {
        address: IpAddr,
    },
    Problem {
        kind: ProblemKind,
        port: Option<PortKey>,
        resolved: bool,
    },
    /// So much happened at once that events were left out.
    Omitted,
}

impl EventKind {
    pub const NAMES: [&str; 9] =
        ["trap", "topology", "sweep", "mastership", "change", "refusal", "denial", "problem", "omission"];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Trap { .. } => 0,
            Self::Topology { .. } => 1,
            Self::Sweep { .. } => 2,
            Self::Mastership { .. } => 3,
            Self::Change { .. } => 4,
            Self::Refusal { .. } => 5,
            Self::Denial { .. } => 6,
            Self::Problem { .. } => 7,
            Self::Omitted => 8,
        }]
    }

    /// The ports that it is about.
    pub fn ports(&self) -> Vec<PortKey> {
        match self {
            Self::Trap { port, .. } | Self::Problem { port, .. } => Vec::from_iter(*port),
            Self::Topology { port, peer, .. } => [*port].into_iter().chain(*peer).collect(),
            Self::Change { ports, .. } | Self::Refusal { ports, .. } => ports.clone(),
            Self::Sweep { .. } | Self::Mastership { .. } | Self::Denial { .. } | Self::Omitted => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    /// How many events before or among these have left the log unread.
    pub missed: u64,
    pub events: Vec<Arc<Event>>,
    /// The reader's next place.
    pub end: u64,
}

/// How much a log keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub events_per_kind: usize,
    pub age: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { events_per_kind: 10_000, age: Duration::from_secs(30 * 24 * 3600) }
    }
}
