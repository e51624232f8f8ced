//! The fabric as it last answered: nodes, cables, port settings and tables.

mod crossing;
mod functions;
mod lane_map;
mod linear_table;
mod node;
mod routes;
mod subnet;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weft_mad::{Mtu, NodeGuid, PortNumber, Rate, Speed, Width};

pub use self::crossing::Crossing;
pub use self::functions::Functions;
pub use self::lane_map::{LaneMap, LaneRow};
pub use self::linear_table::LinearTable;
pub use self::node::{Acknowledged, Node, Port, Switch};
pub use self::routes::Routes;
pub use self::subnet::{Subnet, TraceError};

/// A node's slot in one `Fabric`. It holds while the node is present, and is reused afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn port(self, number: PortNumber) -> PortId {
        PortId { node: self, number }
    }
}

/// A port in one `Fabric`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortId {
    pub node: NodeId,
    pub number: PortNumber,
}

/// A port's lasting name, which switch ports have too, though they have no GUID of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortKey {
    pub node: NodeGuid,
    pub number: PortNumber,
}

impl fmt::Display for PortKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.node, self.number)
    }
}

/// Nodes are shared between clones until one is changed, so a snapshot costs a pointer a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fabric {
    slots: Vec<Option<Arc<Node>>>,
    by_guid: Arc<BTreeMap<NodeGuid, NodeId>>,
    vacant: Vec<NodeId>,
    /// The SM's own port; in a topology file, the one that the dump was taken from.
    pub local: Option<PortId>,
}

impl Fabric {
    /// Rebuilds a fabric from another's `slots`, with the same `NodeId`s.
    pub fn from_slots(slots: Vec<Option<Arc<Node>>>, local: Option<PortId>) -> Self {
        let numbered = || slots.iter().zip((0..).map(NodeId));
        let by_guid = numbered().filter_map(|(slot, id)| Some((slot.as_ref()?.guid(), id))).collect();
        let vacant = numbered().filter(|(slot, _)| slot.is_none()).map(|(_, id)| id).collect();
        Self { slots, by_guid: Arc::new(by_guid), vacant, local }
    }

    /// Indexed by `NodeId`. Between two clones, `Arc::ptr_eq` shows that a node is unchanged.
    pub fn slots(&self) -> &[Option<Arc<Node>>] {
        &self.slots
    }

    /// Adds a node, in place of any with its GUID.
    pub fn insert(&mut self, node: Node) -> NodeId {
        if let Some(twin) = self.find(node.guid()) {
            self.remove(twin);
        }
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            NodeId(self.slots.len() as u32 - 1)
        });
        Arc::make_mut(&mut self.by_guid).insert(node.guid(), id);
        self.slots[id.index()] = Some(Arc::new(node));
        id
    }

    /// Removes a node and its cables.
    pub fn remove(&mut self, id: NodeId) -> Option<Arc<Node>> {
        for number in self.get(id)?.port_numbers() {
            self.disconnect(id.port(number));
        }
        let node = self.slots[id.index()].take()?;
        Arc::make_mut(&mut self.by_guid).remove(&node.guid());
        self.vacant.push(id);
        Some(node)
    }

    /// Records a cable, in place of any at either end.
    pub fn connect(&mut self, one: PortId, other: PortId) {
        if self.port(one).peer != Some(other) {
            self.disconnect(one);
            self.disconnect(other);
            self.port_mut(one).peer = Some(other);
            self.port_mut(other).peer = Some(one);
        }
    }

    /// Forgets the cable at `port`, and returns its other end.
    pub fn disconnect(&mut self, port: PortId) -> Option<PortId> {
        let peer = self.port(port).peer?;
        self.port_mut(port).peer = None;
        self.port_mut(peer).peer = None;
        Some(peer)
    }

    pub fn find(&self, guid: NodeGuid) -> Option<NodeId> {
        self.by_guid.get(&guid).copied()
    }

    pub fn find_port(&self, key: PortKey) -> Option<PortId> {
        let id = self.find(key.node)?;
        self.node(id).port(key.number).map(|_| id.port(key.number))
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.slots.get(id.index())?.as_deref()
    }

    /// Panics unless `id` came from this fabric, as do the other accessors that take one.
    pub fn node(&self, id: NodeId) -> &Node {
        self.get(id).expect("a node of this fabric")
    }

    pub fn node_mut(&mut self, id: NodeId) -> &mut Node {
        Arc::make_mut(self.slots[id.index()].as_mut().expect("a node of this fabric"))
    }

    pub fn port(&self, id: PortId) -> &Port {
        &self.node(id.node).ports[id.number.index()]
    }

    pub fn port_mut(&mut self, id: PortId) -> &mut Port {
        &mut self.node_mut(id.node).ports[id.number.index()]
    }

    pub fn key(&self, id: PortId) -> PortKey {
        PortKey { node: self.node(id.node).guid(), number: id.number }
    }

    pub fn node_count(&self) -> usize {
        self.by_guid.len()
    }

    /// In order of GUID, so that nothing depends on the order of discovery.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.by_guid.values().map(|&id| (id, self.node(id)))
    }

    pub fn switches(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes().filter(|(_, node)| node.is_switch())
    }

    pub fn ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        self.nodes().flat_map(|(id, node)| {
            node.port_numbers().map(move |number| (id.port(number), &node.ports[number.index()]))
        })
    }

    /// The ports that take a LID: each switch's port 0, and the adapter and router ports that were reached.
    pub fn end_ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        self.ports().filter(|(_, port)| port.guid.is_some())
    }

    /// The end ports, with each port GUID once: a multi-plane adapter counts by its leading plane.
    pub fn addressed_ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        self.end_ports().filter(|&(id, _)| self.leading_plane(id) == id)
    }

    /// The ports of the node of `id` that have its port GUID. Only a multi-plane adapter has more than one. They
    /// share their LIDs and partitions, since both belong to the GUID.
    pub fn planes(&self, id: PortId) -> impl Iterator<Item = PortId> {
        let (node, guid) = (self.node(id.node), self.port(id).guid);
        let numbers = if guid.is_some() && !node.is_switch() {
            1..=node.info.port_count()
        } else {
            id.number.0..=id.number.0
        };
        let ports = numbers.map(move |number| id.node.port(PortNumber(number)));
        ports.filter(move |&port| self.port(port).guid == guid)
    }

    /// The plane to which packets for the LIDs of `id` are routed: the SM's own, or else the lowest with a cable.
    /// How an adapter wants its traffic spread over its planes is not public.
    pub fn leading_plane(&self, id: PortId) -> PortId {
        let rank = |&plane: &PortId| (self.local != Some(plane), self.port(plane).peer.is_none());
        self.planes(id).min_by_key(rank).unwrap_or(id)
    }

    /// Each cable once.
    pub fn links(&self) -> impl Iterator<Item = (PortId, PortId)> {
        self.ports()
            .filter_map(|(id, port)| Some((id, port.peer?)))
            .filter(|&(one, other)| self.key(one) <= self.key(other))
    }

    /// The port that holds the LID, M_Key and capability masks for `id`: itself, or port 0 on a switch.
    pub fn end_port_of(&self, id: PortId) -> PortId {
        if self.node(id.node).is_switch() { id.node.port(PortNumber::MANAGEMENT) } else { id }
    }

    /// That of `id` or, on a switch, of port 0.
    pub fn end_port_guid(&self, id: PortId) -> Option<weft_mad::PortGuid> {
        self.port(self.end_port_of(id)).guid
    }

    pub fn speed(&self, id: PortId) -> Option<Speed> {
        let shown = self.port(id).info?.active_speed(self.port(self.end_port_of(id)).info.as_ref()?)?;
        Some(if shown == Speed::Qdr && self.port(id).is_fdr10 == Some(true) { Speed::Fdr10 } else { shown })
    }

    /// The width and the speed that the link at `id` trains to, with a sound cable.
    pub fn best_rate(&self, id: PortId) -> Option<(Width, Speed)> {
        let with_owner =
            |end| self.port(end).info.as_ref().zip(self.port(self.end_port_of(end)).info.as_ref());
        let ends = [with_owner(id)?, with_owner(self.port(id).peer?)?];
        let widths = ends.map(|(end, _)| end.link_width_enabled().0 & end.link_width_supported().0);
        let is_allowed = |speed: &Speed| {
            ends.iter().all(|(end, owner)| {
                end.enabled_speeds(owner).any(|it| it == *speed)
                    && end.supported_speeds(owner).any(|it| it == *speed)
            })
        };
        let (near, owner) = ends[0];
        Width(widths[0] & widths[1]).members().next_back().zip(near.supported_speeds(owner).rfind(is_allowed))
    }

    pub fn rate(&self, id: PortId) -> Option<Rate> {
        Rate::of_link(self.port(id).info?.link_width_active(), self.speed(id)?)
    }

    /// The largest MTU that both ends of the link at `id` can carry.
    pub fn mtu_cap(&self, id: PortId) -> Option<Mtu> {
        let port = self.port(id);
        let own = port.info?.mtu_cap();
        Some(port.peer.and_then(|peer| self.port(peer).info).map_or(own, |far| own.min(far.mtu_cap())))
    }

    /// Names a port for people: `"leaf-3" port 7 (0x0002c90300001200/7)`.
    pub fn describe(&self, id: PortId) -> String {
        format!("\"{}\" port {} ({})", self.node(id.node).description, id.number, self.key(id))
    }
}
