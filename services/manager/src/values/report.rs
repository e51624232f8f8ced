//! What the sweeper tells operators.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use weft_fabric::PortKey;

use super::counters::Ailment;
pub use super::problems::{Problem, ProblemKind};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub counts: Counts,
    /// Of the tables that were last verified.
    pub routing: Option<weft_routing::Summary>,
    /// What is wrong now, sorted. Each is logged once when it appears, and once when it goes.
    pub problems: Vec<Problem>,
    /// What is wrong, and an operator has accepted.
    pub accepted: Vec<Problem>,
    /// Oldest first.
    pub ailments: Vec<Ailment>,
    /// The last sweep that was asked for, or that found or wrote something.
    pub last_sweep: Option<Sweep>,
    /// Whether the last sweep left nothing to write.
    pub settled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub switches: usize,
    pub adapters: usize,
    pub routers: usize,
    pub links: usize,
    pub active_links: usize,
    /// Adapter ports that have a link, but are not Active or have no route.
    pub unusable_host_ports: usize,
    /// Ports that have a LID in the map and are not on the fabric.
    pub absent_ports: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    /// Counts from 1 in each term.
    pub number: u64,
    pub cause: String,
    pub ended: SystemTime,
    pub duration: Duration,
    pub smps: u64,
    /// Acknowledged Sets.
    pub writes: u64,
    /// Those of `writes` that were unicast forwarding blocks.
    pub linear_blocks: u64,
}

/// How far a running sweep is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// Such as "discovering" or "writing routes".
    pub phase: &'static str,
    /// SMPs answered in this phase.
    pub done: u64,
    /// It grows during discovery.
    pub total: u64,
}

/// What a change, or the next sweep, would write.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    /// Ports that hold a LID and would get another.
    pub lids_changed: usize,
    /// Sets of PortInfo and of QoS tables.
    pub port_writes: usize,
    /// Sets of SwitchInfo.
    pub switch_writes: usize,
    pub pkey_blocks: usize,
    pub linear_blocks: usize,
    pub multicast_blocks: usize,
    /// Links that would go down for a moment.
    pub links_reset: usize,
    /// The hosts that would lose their way to the SM, described.
    pub cut_off: Vec<String>,
    /// The leaves that lose uplinks, those with the smallest share first.
    pub uplinks: Vec<Uplinks>,
    /// The first `MAX_STEPS` of the writes to ports.
    pub steps: Vec<Step>,
    pub problems: Vec<Problem>,
}

impl Preview {
    pub const MAX_STEPS: usize = 1000;
}

/// The cables from a switch with hosts to other switches.
#[derive(Clone, Debug, PartialEq)]
pub struct Uplinks {
    /// Its port 0.
    pub switch: PortKey,
    pub name: String,
    /// Those that routes may still use.
    pub left: usize,
    pub total: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub port: PortKey,
    /// Such as `"leaf-3" port 7 (…): neighbor_mtu 4 to 5`.
    pub description: String,
}
