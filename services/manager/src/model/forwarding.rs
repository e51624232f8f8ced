//! What the tables in the switches were made from.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use weft_fabric::policy::RoutingPolicy;
use weft_fabric::{LaneMap, Policy, PortId, PortKey};
use weft_mad::{Lid, Lmc, NodeGuid};
use weft_routing::{Routing, RoutingError, Summary};

/// Cables between switches.
pub type Trunks = Arc<FxHashSet<(PortKey, PortKey)>>;

/// When this changes, tables are made from scratch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    pub routing: RoutingPolicy,
    lmc: Lmc,
    pub reroutes: u64,
}

impl Recipe {
    pub fn new(policy: &Policy, reroutes: u64) -> Self {
        Self { routing: policy.routing.clone(), lmc: policy.lmc, reroutes }
    }
}

#[derive(Clone, Default)]
pub struct Routed {
    /// The revisions of cables and of unicast tables. When they rise, the tables are repaired. `None` until they are
    /// known to verify, with every block in its switch.
    pub basis: Option<[u64; 2]>,
    /// What routes and trees keep away from.
    pub avoid: BTreeSet<PortId>,
    /// The service levels that routes may use.
    pub levels: Vec<u8>,
    /// The level of each path, from before the first block that needs it until the last such block has gone.
    pub lanes: Option<Arc<LaneMap>>,
    pub recipe: Recipe,
    /// The cables that the tables could use. When there are more, balance is worth a new start.
    pub trunks: Option<Trunks>,
    /// The tables that were last written whole. A repair follows only the routes that differ from theirs.
    pub verified: Option<Arc<Routing>>,
    /// For LinearFDBTop. `None` leaves each switch's own.
    pub top: Option<Lid>,
    pub summary: Option<Summary>,
    /// Why there are no tables for the fabric as it is.
    pub failure: Option<RoutingError>,
    /// Ends of cables between switches that would not become Active.
    pub stuck: BTreeSet<PortKey>,
    /// Switches that may forward by other tables than those that they show, until each block is written.
    pub adaptive: BTreeSet<NodeGuid>,
}

impl Routed {
    /// What still holds when nothing is known of the fabric.
    pub fn emptied(&self) -> Self {
        Self { recipe: self.recipe.clone(), lanes: self.lanes.clone(), ..Self::default() }
    }
}

#[derive(Clone, Default)]
pub struct Trees {
    /// The revisions of cables and of both kinds of tables. `None` until every group has had its tree.
    pub basis: Option<[u64; 3]>,
    /// The MLIDs whose members have changed since.
    pub stale: BTreeSet<Lid>,
    /// For MulticastFDBTop. `None` leaves each switch's own.
    pub top: Option<Lid>,
}
