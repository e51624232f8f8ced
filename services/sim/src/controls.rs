//! What people and accidents do to a fabric. Each takes effect at once, and raises the traps that it would.

use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::{Capabilities, LocalChanges, NodeDescription, Notice};
use weft_port::Packet;

use crate::{Options, Simulator};

impl Simulator {
    /// Pulls the cable at `port`, and returns its other end. There is none if the port never had a cable.
    pub fn pull(&self, port: PortId) -> Option<PortId> {
        self.change(|state| {
            let peer = state.layout.port(port).peer?;
            state.pulled.extend([port, peer]);
            state.drop_link(port);
            Some(peer)
        })
    }

    /// Puts back the cable at `port`, or a sound one in place of one that was degraded, and returns its other end.
    pub fn restore(&self, port: PortId) -> Option<PortId> {
        self.change(|state| {
            let peer = state.layout.port(port).peer?;
            if state.mend_cable(port) | state.mend_cable(peer) {
                state.drop_link(port);
            }
            state.pulled.retain(|&end| end != port && end != peer);
            state.train(port);
            Some(peer)
        })
    }

    /// Lays a cable between two ports, in place of any at either.
    pub fn connect(&self, one: PortId, other: PortId) {
        self.change(|state| {
            for end in [one, other] {
                state.drop_link(end);
                state.pulled.retain(|&pulled| pulled != end && Some(pulled) != state.layout.port(end).peer);
            }
            state.layout.connect(one, other);
            state.train(one);
        });
    }

    /// The node forgets all that an SM wrote, and an SM that ran on it loses its port.
    pub fn power_off(&self, node: NodeId) {
        self.change(|state| state.power_off(node));
    }

    pub fn power_on(&self, node: NodeId) {
        self.change(|state| state.power_on(node));
    }

    /// Off and on again in no time, so that only the node's forgotten state shows what happened.
    pub fn reboot(&self, node: NodeId) {
        self.change(|state| {
            state.power_off(node);
            state.power_on(node);
        });
    }

    pub fn rename(&self, node: NodeId, description: &str) {
        self.change(|state| {
            state.layout.node_mut(node).description = NodeDescription::new(description);
            state.live.node_mut(node).description = NodeDescription::new(description);
            state.report_local_change(
                weft_fabric::topology::first_end_port(&state.live, node),
                LocalChanges::NODE_DESCRIPTION,
            );
        });
    }

    /// A silent node's agent answers nothing and raises no traps. A silent switch still passes packets on.
    pub fn set_silent(&self, node: NodeId, is_silent: bool) {
        self.change(|state| state.device(node).is_silent = is_silent);
    }

    /// Makes `node` answer with the GUIDs of `other`, or with its own again.
    pub fn duplicate_guids(&self, node: NodeId, other: Option<NodeId>) {
        self.change(|state| state.device(node).poses_as = other);
    }

    /// Changes an end port's capability mask, as for IsSMdisabled, until its node loses power.
    pub fn set_capability(&self, port: PortId, flag: Capabilities, is_set: bool) {
        self.change(|state| state.set_capability(port, flag, is_set));
    }

    /// Sends a trap from the node of `port`. The fields that name its issuer and its kind are filled in.
    pub fn raise(&self, port: PortId, notice: Notice) {
        self.change(|state| state.raise(state.live.end_port_of(port), notice));
    }

    /// Changes settings and tables behind the SM's back, with no trap. Nodes and cables must stay as they are.
    pub fn tamper<T>(&self, change: impl FnOnce(&mut Fabric) -> T) -> T {
        self.change(|state| change(&mut state.live))
    }

    /// Changes loss, latency and the rest from now on. The seed has had its effect already.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        self.change(|state| change(&mut state.options));
    }

    /// Loses each packet for which `drops`, given the port that it leaves, is true. It replaces the former filter,
    /// and must not call the simulator.
    pub fn filter(&self, drops: impl FnMut(PortId, &Packet) -> bool + Send + 'static) {
        drop(self.change(|state| state.filter.replace(Box::new(drops))));
    }
}
