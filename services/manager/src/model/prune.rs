//! Removes what can no longer be reached.

use weft_fabric::model::Routes;
use weft_fabric::{Fabric, NodeId, Port, PortId};

use super::Model;

impl Model {
    /// Node numbers are used again, so nothing may be in flight, and no note about a removed node may stay.
    pub fn prune(&mut self) {
        (self.routes, self.is_rewired) = (Routes::new(&self.fabric), false);
        let unreachable = self.fabric.end_ports().map(|(id, _)| id).filter(|&id| self.depth(id).is_none());
        let unreachable: Vec<PortId> = unreachable.collect();
        if unreachable.is_empty() {
            return;
        }
        let Self { fabric, needs, stale, rising, unproven, audited, obstacles, recent, .. } = self;
        for port in unreachable {
            if !fabric.node(port.node).is_switch() {
                fabric.disconnect(port);
                *fabric.port_mut(port) = Port::default();
            }
            let node = fabric.node(port.node);
            if node.is_switch() || node.ports.iter().all(|port| port.guid.is_none()) {
                fabric.remove(port.node);
            }
        }
        let is_left = |port: &PortId| has_end_port(fabric, *port);
        needs.retain(|port, _| is_left(port));
        stale.retain(is_left);
        unproven.retain(is_left);
        audited.retain(|&id: &NodeId| fabric.get(id).is_some());
        obstacles.retain(|&key, _| fabric.find_port(key).is_some());
        for ports in
            [rising, &mut recent.checked, &mut recent.confirmed, &mut recent.fresh, &mut recent.proven]
        {
            ports.retain(is_left);
        }
    }
}

fn has_end_port(fabric: &Fabric, port: PortId) -> bool {
    fabric.get(port.node).is_some() && fabric.port(fabric.end_port_of(port)).guid.is_some()
}
