//! Directed routes from the SM's port to everything that it can reach.

use std::collections::VecDeque;

use weft_mad::{DirectedRoute, PortNumber};

use super::{Fabric, NodeId, PortId};

/// Shortest directed routes over the cables that were known when it was made.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// By `NodeId`, for switches and the SM's own node: nothing else passes an SMP on.
    relays: Vec<Option<DirectedRoute>>,
}

impl Routes {
    pub fn new(fabric: &Fabric) -> Self {
        Self::avoiding(fabric, |_| false)
    }

    /// As if the cables at the ports that `is_cut` names were not there.
    pub fn avoiding(fabric: &Fabric, is_cut: impl Fn(PortId) -> bool) -> Self {
        let mut routes = Self { relays: vec![None; fabric.slots().len()] };
        let Some(local) = fabric.local else { return routes };
        routes.relays[local.node.index()] = Some(DirectedRoute::LOCAL);
        let mut queue = VecDeque::from([local.node]);
        while let Some(near) = queue.pop_front() {
            for exit in fabric.node(near).port_numbers().map(|number| near.port(number)) {
                let Some(far) = fabric.port(exit).peer else { continue };
                let is_new_relay =
                    fabric.node(far.node).is_switch() && routes.relays[far.node.index()].is_none();
                if is_new_relay
                    && !is_cut(exit)
                    && !is_cut(far)
                    && let Some(route) = routes.beyond(fabric, exit)
                {
                    routes.relays[far.node.index()] = Some(route);
                    queue.push_back(far.node);
                }
            }
        }
        routes
    }

    /// Notes the route to a switch that was found since.
    pub fn add(&mut self, switch: NodeId, route: DirectedRoute) {
        if self.relays.len() <= switch.index() {
            self.relays.resize(switch.index() + 1, None);
        }
        self.relays[switch.index()] = Some(route);
    }

    /// The route for an SMP about `port`. An adapter's port is reached through its own cable.
    pub fn to(&self, fabric: &Fabric, port: PortId) -> Option<DirectedRoute> {
        if fabric.node(port.node).is_switch() || fabric.local == Some(port) {
            self.relays.get(port.node.index())?.clone()
        } else {
            self.beyond(fabric, fabric.port(port).peer?)
        }
    }

    /// The route to whatever is at the far end of the cable at `exit`.
    pub fn beyond(&self, fabric: &Fabric, exit: PortId) -> Option<DirectedRoute> {
        let passes_on = fabric.node(exit.node).is_switch() || fabric.local == Some(exit);
        let near = self.relays.get(exit.node.index())?.as_ref()?;
        near.through(exit.number).filter(|_| passes_on && exit.number != PortNumber::MANAGEMENT)
    }
}
