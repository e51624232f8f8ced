//! The fabric as it last answered, with what has yet to be read of it and what its ports still lack. Nothing here
//! does I/O: answers come in as values, and requests go out as values.

mod flaps;
mod forwarding;
mod managed;
mod needs;
mod pending;
mod port_write;
mod prune;
mod record;
mod revisions;
pub mod tables;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use weft_fabric::model::Routes;
use weft_fabric::{Fabric, NodeId, PortId, PortKey};
use weft_mad::{Attribute, Capabilities, DirectedRoute, NodeGuid, PortGuid, PortInfo, PortNumber};
use weft_port::Request;

pub use self::flaps::Flaps;
pub use self::forwarding::{Recipe, Routed, Trees, Trunks};
pub use self::managed::SWITCH_INFO;
pub use self::needs::{Need, Obstacle, Recent};
pub use self::pending::{Cause, Hold, LinkChange, Part, Pending, Unmet, Why};
pub use self::port_write::{PORT_INFO, PortWrite, held};
pub use self::revisions::{Revisions, Topic};
pub use self::tables::Block;
pub use self::write::{Chain, Stages, Write};
use crate::values::counters::Ailment;

#[derive(Default)]
pub struct Model {
    pub fabric: Fabric,
    /// The ways by which SMPs reach each node.
    pub routes: Routes,
    /// Whether a cable came or went since `routes` was made.
    pub is_rewired: bool,
    pub revisions: Revisions,

    /// By end port.
    pub needs: BTreeMap<PortId, Need>,
    /// Ports last read before their switch's PortStateChange was cleared. A Set's reply saves reading them again.
    pub stale: BTreeSet<PortId>,
    /// Ports that were in Init since their switch last showed no change. A reset leaves no mark on those.
    pub rising: FxHashSet<PortId>,
    /// Switch ports whose cable was seen from the other end alone, and so may be that of a switch with the same GUID.
    pub unproven: BTreeSet<PortId>,
    /// Nodes whose tables are to be read though they are known.
    pub audited: BTreeSet<NodeId>,
    /// Nodes whose vendor attributes are yet to be read.
    pub questioned: BTreeSet<NodeGuid>,
    /// By the near end of the link.
    pub obstacles: BTreeMap<PortKey, Obstacle>,
    pub recent: Recent,

    pub pending: Pending,
    pub flaps: Flaps,
    /// Oldest first.
    pub ailments: Vec<Ailment>,
    pub routed: Routed,
    pub trees: Trees,
    /// Whether hosts have changed their alias GUIDs since those were last written.
    pub has_new_aliases: bool,
}

/// The way to one node.
pub struct Target {
    route: DirectedRoute,
    node: NodeGuid,
    port: Option<PortGuid>,
}

impl Target {
    pub fn get<A: Attribute>(self, modifier: u32) -> Request {
        Request::get::<A>(self.route, Some(self.node), modifier).for_port(self.port)
    }

    pub fn set<A: Attribute>(self, modifier: u32, value: &A) -> Request {
        Request::set(self.route, Some(self.node), modifier, value).for_port(self.port)
    }
}

impl Model {
    /// What is known, without what is being read, for a plan that is made elsewhere. The nodes are shared.
    pub fn copy(&self) -> Self {
        Self {
            fabric: self.fabric.clone(),
            routes: self.routes.clone(),
            is_rewired: self.is_rewired,
            revisions: self.revisions,
            obstacles: self.obstacles.clone(),
            pending: self.pending.clone(),
            flaps: self.flaps.clone(),
            ailments: self.ailments.clone(),
            routed: self.routed.clone(),
            trees: self.trees.clone(),
            ..Self::default()
        }
    }

    /// The model of a fabric of which nothing is known, for the same term.
    pub fn emptied(&self) -> Self {
        let routed = self.routed.emptied();
        Self { revisions: self.revisions, pending: self.pending.clone(), routed, ..Self::default() }
    }

    /// Whether a pass would find nothing that an earlier one could not do.
    pub fn is_whole(&self) -> bool {
        self.pending.unmet().next().is_none() && self.routed.failure.is_none()
    }

    /// Has a pass try again what keeps failing.
    pub fn retry_failures(&mut self) {
        self.pending.retry();
        if self.routed.failure.is_some() {
            self.revisions.raise(Topic::Retry);
        }
    }

    /// The names of both ends of the link at `port`; its own twice, if it has none.
    pub fn link(&self, port: PortId) -> [PortKey; 2] {
        [port, self.fabric.port(port).peer.unwrap_or(port)].map(|end| self.fabric.key(end))
    }

    pub fn is_confirmed(&self, port: PortId) -> bool {
        self.recent.confirmed.contains(&self.fabric.end_port_of(port))
    }

    /// The SM's own port and each switch's: those that pass SMPs on.
    pub fn relays(&self) -> Vec<PortId> {
        let switches = self.fabric.switches().map(|(id, _)| id.port(PortNumber::MANAGEMENT));
        switches.chain(self.fabric.local).collect()
    }

    /// Has every port, cable and table read again.
    pub fn doubt_everything(&mut self) {
        self.recent = Recent::default();
        self.revisions.raise(Topic::Managers);
        self.relays().into_iter().for_each(|port| self.need(port).audit = true);
    }

    /// Has one relay read whole, with the hosts that are cabled to it.
    pub fn doubt_node(&mut self, guid: NodeGuid) {
        let Some(id) = self.fabric.find(guid) else { return };
        let own = self.fabric.local.filter(|local| local.node == id);
        self.need(own.unwrap_or(id.port(PortNumber::MANAGEMENT))).audit = true;
    }

    /// Has every host told to register again, since the SA may lack its joins.
    pub fn doubt_joins(&mut self) {
        let fabric = &self.fabric;
        self.pending.reregister.extend(fabric.end_ports().map(|(id, _)| fabric.key(id)));
        self.revisions.raise(Topic::Retry);
    }

    /// After another SM: its tables were made for nothing that is known here, and may not be those in use.
    pub fn doubt_routes(&mut self) {
        let adaptive = self.fabric.switches().filter(|(_, node)| node.info.may_route_adaptively());
        self.routed.adaptive = adaptive.map(|(_, node)| node.guid()).collect();
        self.routed.trunks = None;
        self.revisions.raise(Topic::Retry);
    }

    /// After another SM that surely was the master: hosts have its service levels.
    pub fn forget_lanes(&mut self) {
        if self.routed.lanes.take().is_some() {
            (self.routed.summary, self.routed.basis) = (None, None);
            self.revisions.raise(Topic::Shown);
        }
    }

    /// Has each cable that was taken on trust probed from its other end.
    pub fn doubt_unproven_cables(&mut self) {
        for port in std::mem::take(&mut self.unproven) {
            if self.fabric.port(port).peer.is_some() {
                self.need(port).cables.push(port.number);
            }
        }
    }

    pub fn target(&self, port: PortId) -> Option<Target> {
        let fabric = &self.fabric;
        let (route, node) = (self.routes.to(fabric, port)?, fabric.node(port.node).guid());
        Some(Target { route, node, port: fabric.end_port_guid(port) })
    }

    /// The number of cables between the SM and `port`.
    pub fn depth(&self, port: PortId) -> Option<usize> {
        Some(self.routes.to(&self.fabric, port)?.hops().len())
    }

    pub fn need(&mut self, port: PortId) -> &mut Need {
        self.needs.entry(self.fabric.end_port_of(port)).or_default()
    }

    pub fn read_again(&mut self, port: PortId) {
        self.need(port).ports.entry(port.number).or_default();
    }

    pub fn probe_again(&mut self, exit: PortId) {
        self.need(exit).ports.insert(exit.number, true);
    }

    pub fn has_needs(&self) -> bool {
        !self.needs.is_empty() || !self.stale.is_empty()
    }

    /// Whether an SMP can leave by this port.
    pub fn is_exit(&self, port: PortId) -> bool {
        let relays = self.fabric.node(port.node).is_switch() || self.fabric.local == Some(port);
        relays && port.number != PortNumber::MANAGEMENT
    }

    /// Whether this is an adapter's port that has stopped answering, though its link stays up.
    pub fn is_silent(&self, port: PortId) -> bool {
        let near = self.fabric.port(port).peer.filter(|_| !self.is_exit(port));
        near.is_some_and(|near| self.obstacles.contains_key(&self.fabric.key(near)))
    }

    pub fn obstruct(&mut self, exit: PortId, obstacle: Obstacle) {
        if self.obstacles.insert(self.fabric.key(exit), obstacle).is_none() {
            self.revisions.raise(Topic::Obstacles);
        }
    }

    pub fn unobstruct(&mut self, exit: PortId) {
        if self.obstacles.remove(&self.fabric.key(exit)).is_some() {
            self.revisions.raise(Topic::Other);
        }
    }

    /// PortInfo's modifier, which asks for extended speeds where the port is known to have them.
    pub fn port_modifier(&self, port: PortId) -> u32 {
        let is_extended = self.fabric.port(self.fabric.end_port_of(port)).has(Capabilities::EXTENDED_SPEEDS);
        u32::from(port.number.0) | if is_extended { PortInfo::EXTENDED_SPEEDS_MODIFIER } else { 0 }
    }
}
