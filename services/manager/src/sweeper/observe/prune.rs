//! Removes what can no longer be reached.

use weft_fabric::model::Routes;
use weft_fabric::{Fabric, NodeId, Port, PortId};

use crate::sweeper::view::View;

/// Node numbers are used again, so nothing may be in flight, and no note about a removed node may stay.
pub fn prune(view: &mut View) {
    view.routes = Routes::new(&view.fabric);
    let unreachable = view.fabric.end_ports().map(|(id, _)| id).filter(|&id| view.depth(id).is_none());
    let unreachable: Vec<PortId> = unreachable.collect();
    if unreachable.is_empty() {
        return;
    }
    for port in unreachable {
        if !view.fabric.node(port.node).is_switch() {
            view.fabric.disconnect(port);
            *view.fabric.port_mut(port) = Port::default();
        }
        let node = view.fabric.node(port.node);
        if node.is_switch() || node.ports.iter().all(|port| port.guid.is_none()) {
            view.fabric.remove(port.node);
        }
    }
    let View { fabric, needs, stale, rising, audited, obstacles, recent, .. } = view;
    let is_left = |port: &PortId| has_end_port(fabric, *port);
    needs.retain(|port, _| is_left(port));
    stale.retain(is_left);
    audited.retain(|&id: &NodeId| fabric.get(id).is_some());
    obstacles.retain(|&key, _| fabric.find_port(key).is_some());
    for ports in [rising, &mut recent.checked, &mut recent.confirmed, &mut recent.fresh, &mut recent.proven] {
        ports.retain(is_left);
    }
}

fn has_end_port(fabric: &Fabric, port: PortId) -> bool {
    fabric.get(port.node).is_some() && fabric.port(fabric.end_port_of(port)).guid.is_some()
}
