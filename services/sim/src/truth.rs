//! The fabric's true state, read without a packet.

use weft_fabric::{Fabric, NodeId, Port, PortId, topology};
use weft_mad::PortInfo;

use crate::Simulator;
use crate::check::{self, Violation};
use crate::state::State;

impl Simulator {
    /// Every node and cable, with or without power, pulled or not. It has no settings.
    pub fn layout(&self) -> Fabric {
        self.read(|state| state.layout.clone())
    }

    /// The port that the topology names as the SM's.
    pub fn local(&self) -> PortId {
        self.read(|state| state.layout.local.expect("a topology names its SM's port"))
    }

    /// The node with this description. Panics if there is none.
    pub fn node(&self, description: &str) -> NodeId {
        let found = self.read(|state| topology::named(&state.layout, description));
        found.unwrap_or_else(|| panic!("no node is called {description:?}"))
    }

    /// That node's port 0, or its first cabled port.
    pub fn port(&self, description: &str) -> PortId {
        let node = self.node(description);
        self.read(|state| topology::first_end_port(&state.layout, node))
    }

    /// The lowest port of the node `from` that has a cable to the node `to`. Panics if there is none.
    pub fn cable(&self, from: &str, to: &str) -> PortId {
        let (near, far, layout) = (self.node(from), self.node(to), self.layout());
        let mut ports = layout.node(near).port_numbers().map(|number| near.port(number));
        let found = ports.find(|&port| layout.port(port).peer.is_some_and(|peer| peer.node == far));
        found.unwrap_or_else(|| panic!("no cable joins {from:?} to {to:?}"))
    }

    pub fn port_info(&self, port: PortId) -> PortInfo {
        self.read(|state| state.info(port))
    }

    /// All that directed routes from `local()` reach.
    pub fn fabric(&self) -> Fabric {
        self.fabric_from(self.local())
    }

    /// What a perfect discovery from the end port `origin` would find, under the simulator's `NodeId`s.
    pub fn fabric_from(&self, origin: PortId) -> Fabric {
        self.read(|state| state.seen_from(origin))
    }

    /// Checks that `fabric()` is fully up, by `check::all`, and that each switch uses the table that it shows.
    pub fn verify(&self) -> Result<(), Violation> {
        let fabric = self.fabric();
        check::all(&fabric)?;
        let adaptive = fabric.switches().find(|&(id, _)| self.routes_adaptively(id));
        adaptive.map_or(Ok(()), |(_, node)| {
            Err(Violation(format!("\"{}\" still routes adaptively", node.description)))
        })
    }
}

impl State {
    fn seen_from(&self, origin: PortId) -> Fabric {
        let mut fabric = self.live.clone();
        fabric.local = Some(origin);
        let passes_on = |port: PortId| port == origin || self.live.node(port.node).is_switch();
        let mut is_reached = vec![false; fabric.slots().len()];
        is_reached[origin.node.index()] = true;
        let mut open = vec![origin.node];
        while let Some(id) = open.pop() {
            let exits = self.live.node(id).port_numbers().map(|number| id.port(number));
            for far in exits.filter(|&exit| passes_on(exit)).filter_map(|exit| self.live.port(exit).peer) {
                if !std::mem::replace(&mut is_reached[far.node.index()], true) {
                    open.push(far.node);
                }
            }
        }
        for (id, node) in self.live.nodes() {
            if !is_reached[id.index()] {
                fabric.remove(id);
                continue;
            }
            for port in node.port_numbers().map(|number| id.port(number)) {
                let peer = self.live.port(port).peer;
                if !passes_on(port)
                    && !peer.is_some_and(|peer| is_reached[peer.node.index()] && passes_on(peer))
                {
                    fabric.disconnect(port);
                    *fabric.port_mut(port) = Port::default();
                }
            }
            self.merge_lane_maps(&mut fabric, id);
        }
        fabric
    }

    /// A `Fabric` has one SL-to-VL table for each output, which is unknown unless all inputs agree.
    fn merge_lane_maps(&self, fabric: &mut Fabric, id: NodeId) {
        let (node, own) = (self.live.node(id), &self.devices[id.index()].sl_to_vl);
        for output in node.port_numbers().filter(|_| !own.is_empty()) {
            let common = node.ports[output.index()].sl_to_vl;
            let mut tables = node.port_numbers().map(|input| own.get(&(output, input)).copied().or(common));
            let first = tables.next().flatten();
            fabric.port_mut(id.port(output)).sl_to_vl = first.filter(|_| tables.all(|table| table == first));
        }
    }
}
