//! Fabrics put together node by node, for generators and tests.

use rustc_hash::FxHashMap;
use weft_mad::{NodeDescription, NodeGuid, NodeType, PortNumber};

use super::hardware::{self, Hardware};
use crate::{Fabric, NodeId, PortId};

/// `NodeId`s count from 0 in the order of the calls. GUIDs follow no order, as in a real machine room, but are
/// the same in every run. The SM's port is the first adapter's, unless `local` names another.
#[derive(Debug, Default)]
pub struct Builder {
    fabric: Fabric,
    hardware: FxHashMap<PortId, Hardware>,
    hosts: usize,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    /// A switch with an enhanced port 0.
    pub fn switch(&mut self, name: &str, port_count: u8) -> NodeId {
        self.add(NodeType::SWITCH, name, port_count, true)
    }

    /// A switch whose port 0 has no states to go through.
    pub fn base_switch(&mut self, name: &str, port_count: u8) -> NodeId {
        self.add(NodeType::SWITCH, name, port_count, false)
    }

    pub fn adapter(&mut self, name: &str, port_count: u8) -> NodeId {
        self.add(NodeType::ADAPTER, name, port_count, false)
    }

    pub fn router(&mut self, name: &str, port_count: u8) -> NodeId {
        self.add(NodeType::ROUTER, name, port_count, false)
    }

    /// Cables one-port adapters to `switch`, named `host-0`, `host-1` and so on, and returns their ports.
    pub fn hosts(&mut self, switch: NodeId, count: usize) -> Vec<PortId> {
        let add = |_| {
            let host = self.adapter(&format!("host-{}", self.hosts), 1);
            self.hosts += 1;
            self.cable(switch, host).1
        };
        (0..count).map(add).collect()
    }

    /// Joins the lowest free port of each. Panics if either has none.
    pub fn cable(&mut self, one: NodeId, other: NodeId) -> (PortId, PortId) {
        let near = self.free_ports(one).next().expect("a free port");
        let far = self.free_ports(other).find(|&port| port != near).expect("a free port");
        self.cable_ports(near, far);
        (near, far)
    }

    pub fn cable_ports(&mut self, one: PortId, other: PortId) {
        self.fabric.connect(one, other);
    }

    pub fn free_ports(&self, id: NodeId) -> impl Iterator<Item = PortId> {
        let ports =
            (1..=self.fabric.node(id).info.port_count()).map(move |number| id.port(PortNumber(number)));
        ports.filter(|&port| self.fabric.port(port).peer.is_none())
    }

    /// Ports are `Hardware::default()` otherwise.
    pub fn hardware(&mut self, port: PortId, hardware: Hardware) {
        self.hardware.insert(port, hardware);
    }

    pub fn local(&mut self, port: PortId) {
        self.fabric.local = Some(port);
    }

    /// The fabric at power-on: links in Init, no LIDs, no tables.
    pub fn finish(self) -> Fabric {
        let Self { mut fabric, hardware, .. } = self;
        let nodes = || (0..fabric.slots().len() as u32).map(NodeId);
        let first =
            nodes().find(|&id| fabric.node(id).info.node_type() == NodeType::ADAPTER).or(nodes().next());
        fabric.local = fabric.local.or(first.map(|id| super::first_end_port(&fabric, id)));
        hardware::equip(&mut fabric, |port| Some(hardware.get(&port).copied().unwrap_or_default()));
        fabric
    }

    fn add(&mut self, kind: NodeType, name: &str, port_count: u8, enhanced_port0: bool) -> NodeId {
        let guid = NodeGuid(0x0002_C903_0000_0000 | scatter(self.fabric.node_count() as u64 + 1) << 8);
        let mut node = hardware::node(kind, guid, port_count, enhanced_port0);
        node.description = NodeDescription::new(name);
        self.fabric.insert(node)
    }
}

/// A permutation of the 24-bit numbers: each step can be undone.
fn scatter(number: u64) -> u64 {
    [0x9E_3779, 0x85_EBCB].into_iter().fold(number, |value, odd| {
        let product = (value * odd) & 0xFF_FFFF;
        product ^ product >> 11
    })
}
