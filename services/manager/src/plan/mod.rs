//! What to write, as pure functions of the model, of policy and of the LID map. There is no I/O here.
//!
//! A pass is a list of steps. The sweeper and `preview` walk the same lists, so a dry run cannot differ from the
//! real one. Each phase is planned at its turn, since the replies to earlier ones change what it has to do.

pub mod admit;
mod ailments;
mod aliases;
pub mod health;
pub mod holds;
mod lanes;
pub mod lids;
mod links;
mod partitions;
mod ports;
pub mod preview;
mod qos;
mod revocations;
pub mod routes;
mod states;
mod switches;
mod tenants;
pub mod trees;
mod uplinks;
pub mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;

use weft_fabric::{LaneMap, LidMap, Policy, PortId, PortKey};
use weft_mad::PKey;
use weft_sa::Registry;

use self::Step::{GiveLids, Publish, Run, StartRouting, TakeRoutes};
use crate::model::{Block, Model, Stages};
use crate::values::report::Problem;

/// Everything, in an order that is safe at each step.
pub const WHOLE_PASS: &[Step] = &[
    Run(&switches::CLEAR_CHANGES),
    GiveLids,
    StartRouting,
    Run(&partitions::PKEYS),
    Run(&ports::SETTINGS),
    Run(&qos::LANES),
    // On a fabric that carries traffic, a cable between switches must be Active before routes move to it.
    Run(&states::ARM_TRUNKS),
    Run(&states::ACTIVATE_TRUNKS),
    TakeRoutes,
    Run(&switches::SETTINGS),
    Run(&routes::BLOCKS),
    // A host asks for paths as soon as it is Active.
    Publish,
    Run(&ports::LEVELS_TO_MANAGER),
    Run(&trees::BLOCKS),
    Run(&switches::SETTINGS),
    Run(&states::ARM),
    Run(&states::ACTIVATE),
    Run(&aliases::BLOCKS),
    // Routes have left the links that go down.
    Run(&states::SWITCH_ON_AND_OFF),
];

/// The quick half of a takeover, after which hosts know where the SA is.
pub const POINTING_PASS: &[Step] =
    &[Run(&switches::CLEAR_CHANGES), GiveLids, Run(&partitions::PKEYS), Run(&ports::SETTINGS)];

/// For what hosts have registered, when nothing else has changed.
pub const REGISTRY_PASS: &[Step] =
    &[Run(&trees::BLOCKS), Run(&switches::SETTINGS), Run(&aliases::NEW_BLOCKS)];

pub enum Step {
    /// Allocates LIDs, and stores them before any port gets one.
    GiveLids,
    /// Routes are computed beside the phases that follow, until `TakeRoutes`.
    StartRouting,
    TakeRoutes,
    Publish,
    Run(&'static Phase),
}

pub struct Phase {
    /// As progress shows it.
    pub name: &'static str,
    pub is_due: fn(&Model, &Inputs) -> bool,
    /// What must be read first.
    pub reads: fn(&Model, &Inputs) -> Vec<(PortId, Block)>,
    pub plan: fn(&Model, &Inputs) -> Planned,
    /// Whether planning may take long enough to hold up the runtime.
    pub is_heavy: bool,
}

impl Phase {
    const fn new(name: &'static str, plan: fn(&Model, &Inputs) -> Planned) -> Self {
        Self { name, is_due: |_, _| true, reads: |_, _| Vec::new(), plan, is_heavy: false }
    }
}

/// What one pass goes by, beside the model.
#[derive(Clone)]
pub struct Inputs {
    pub policy: Arc<Policy>,
    pub lids: Arc<LidMap>,
    pub registry: Registry,
    /// The enforcement bits that are to change, inbound and outbound, now that the tables hold what they enforce.
    enforce: BTreeMap<PortId, (bool, bool)>,
    routes: Option<Arc<routes::Tables>>,
    /// The lane map from before this pass took its routes.
    former_lanes: Option<Arc<LaneMap>>,
}

impl Inputs {
    pub fn new(policy: Arc<Policy>, lids: Arc<LidMap>, registry: Registry) -> Self {
        Self { policy, lids, registry, enforce: BTreeMap::new(), routes: None, former_lanes: None }
    }
}

#[derive(Default)]
pub struct Planned {
    pub stages: Stages,
    pub findings: Findings,
    /// Runs once every stage has been sent, to note what has been achieved.
    pub conclude: Option<Conclusion>,
}

pub type Conclusion = Box<dyn FnOnce(&mut Model, &mut Inputs) -> Flow + Send>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Continue,
    /// The later phases must not run on what this one has left.
    StartAgain,
}

impl Planned {
    fn new(stages: Stages) -> Self {
        Self { stages, ..Self::default() }
    }

    fn then(self, conclude: impl FnOnce(&mut Model, &mut Inputs) -> Flow + Send + 'static) -> Self {
        Self { conclude: Some(Box::new(conclude)), ..self }
    }
}

/// What no write could put right.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    /// End ports that cannot use partitions of which they are members, each with the reason.
    pub shortfalls: Vec<(PortKey, Vec<PKey>, String)>,
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        self.problems.extend(other.problems);
        self.shortfalls.extend(other.shortfalls);
    }
}
