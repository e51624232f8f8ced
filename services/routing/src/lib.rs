//! Unicast and multicast tables, their repair and their verifier. Internal to Weft: it may change in any
//! release.
//!
//! Everything here is a pure function of its input. Switches are taken in order of GUID, and only integers are
//! summed across threads, so neither the order of discovery nor the thread count shows in a table.

#![forbid(unsafe_code)]

mod analysis;
mod column;
mod dependencies;
mod engine;
mod graph;
mod lanes;
mod load;
pub mod multicast;
mod network;
mod proof;
mod repair;
mod tables;
mod verify;
mod write_order;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weft_fabric::policy::{EngineName, RoutingPolicy};
use weft_fabric::{Fabric, LidMap, PortId};
use weft_mad::{Lid, NodeGuid};

pub use crate::analysis::{Analysis, Judgement, LinkLoad, analyse, judge};
pub use crate::engine::{absent_roots, route};
pub use crate::lanes::{LaneRouting, Lanes};
pub use crate::repair::repair;
pub use crate::verify::{Violation, verify};
pub use crate::write_order::{BlockWrite, write_order};

#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    /// Every cable counts as usable, whatever the state of its ports.
    pub fabric: &'a Fabric,
    /// Entries for the LIDs of absent ports are left as they are, so that a reboot writes no table.
    pub lids: &'a LidMap,
    pub policy: &'a RoutingPolicy,
    /// Ends of links to use only where nothing else reaches. Port 0 stands for all of a switch's links.
    pub avoid: &'a BTreeSet<PortId>,
}

/// Unicast tables that have passed the verifier.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routing {
    /// By `NodeId`, for each switch that the SM's port leads to: whole blocks up to `top`, indexed by LID.
    /// A table that needs no change is the fabric's own `Arc`.
    pub tables: Vec<Option<Arc<Vec<u8>>>>,
    /// For LinearFDBTop.
    pub top: Lid,
    pub summary: Summary,
    /// `None` where the tables have a credit loop on one lane.
    proof: Option<Arc<proof::Proof>>,
}

impl Routing {
    /// As [`repair`], but it follows only the routes that differ from these tables' or cross a cable that has gone.
    pub fn repair(&self, input: &Input) -> Result<Self, RoutingError> {
        repair::repair_since(input, self.proof.as_deref())
    }

    /// Makes `fabric` what it will be once every block is written.
    pub fn install(&self, fabric: &mut Fabric) {
        for (table, id) in self.tables.iter().zip((0..).map(weft_fabric::NodeId)) {
            if let Some(table) = table
                && let Some(switch) = &mut fabric.node_mut(id).switch
            {
                switch.linear = weft_fabric::LinearTable::known(table.clone());
            }
        }
    }
}

/// How a set of tables came about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// `None` when the tables found in the switches were kept or mended.
    pub engine: Option<EngineName>,
    pub roots: Vec<NodeGuid>,
    /// Why this engine and these roots, for people.
    pub reason: String,
    /// The engines that were asked for first and gave nothing usable.
    pub failures: Vec<EngineFailure>,
    /// Only ever true where the policy allows it.
    pub credit_loop: bool,
}

impl Summary {
    /// Mended tables are still those of the engine that computed them.
    pub fn after(self, previous: &Self) -> Self {
        if self.engine.is_some() || previous.engine.is_none() {
            return self;
        }
        let failures = if self.failures.is_empty() { previous.failures.clone() } else { self.failures };
        Self { credit_loop: self.credit_loop, failures, ..previous.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{engine}: {cause}")]
pub struct EngineFailure {
    pub engine: EngineName,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RoutingError {
    #[error(
        "LID {lid} does not fit the forwarding table of {switch}, which holds {capacity} LIDs; \
         lower `lmc`, release or pin lower LIDs, or remove that switch"
    )]
    BeyondCapacity { lid: Lid, switch: String, capacity: u16 },
    #[error("LID {lid} is given to two ports, or is no unicast LID; release it")]
    BadLid { lid: Lid },
    #[error(
        "no routing engine gave safe tables ({}); please report this with the output of `weft topology`",
        .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
    )]
    EveryEngineFailed(Vec<EngineFailure>),
}
