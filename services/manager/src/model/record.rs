//! Takes what ports and switches answer into the model.

use weft_fabric::{NodeId, Port, PortId};
use weft_mad::{Capabilities, PortInfo, PortNumber, PortState, SwitchInfo};

use super::{Model, Topic};

impl Model {
    /// Takes the answer to a Get or a Set, and says whether the port's cable has to be probed. A difference is news
    /// under `topic`.
    pub fn record_port(&mut self, port: PortId, info: PortInfo, topic: Topic) -> bool {
        let info = info.with_client_reregister(false);
        let old = self.fabric.port(port).info;
        self.recent.fresh.insert(port);
        self.stale.remove(&port);
        // The local port is the one that the SMP came in by, and so changes with the route.
        if old.is_none_or(|old| old.with_local_port(info.local_port()) != info) {
            self.fabric.port_mut(port).info = Some(info);
            self.revisions.raise(topic);
            if self.fabric.port(port).guid.is_some() {
                self.record_end_port(port, old, info);
            }
        }
        if port.number == PortNumber::MANAGEMENT {
            return false;
        }
        if old.is_some_and(|old| info.state() < old.state() && info.state() <= PortState::INIT) {
            self.record_fall(port);
        }
        if !info.has_link() {
            self.unobstruct(port);
            // Without its own link the SM sees nothing, which says nothing about the rest.
            if self.fabric.local != Some(port) {
                self.cut(port);
            }
            return false;
        }
        if info.state() == PortState::INIT && self.is_exit(port) {
            self.rising.insert(port);
        }
        let is_new = info.state() == PortState::INIT && !self.recent.proven.contains(&port);
        self.is_exit(port) && (is_new || self.fabric.port(port).peer.is_none())
    }

    fn record_end_port(&mut self, port: PortId, old: Option<PortInfo>, info: PortInfo) {
        let is_manager = |info: PortInfo| info.capabilities().contains(Capabilities::IS_SM);
        if is_manager(info) != old.is_some_and(is_manager) {
            self.revisions.raise(Topic::Managers);
        }
        // A LID outlasts a link's fall, but not a reboot.
        if !info.lid().is_unicast() && old.is_none_or(|old| old.lid().is_unicast()) {
            self.flaps.saw_reboot(self.fabric.key(port));
        }
    }

    fn record_fall(&mut self, port: PortId) {
        self.recent.proven.remove(&port);
        self.forget_port_tables(port);
        let link = self.link(port);
        self.pending.link_fell(link);
        // A fall that the other end has shown already is not counted again.
        if self
            .fabric
            .port(port)
            .peer
            .is_some_and(|peer| self.fabric.port(peer).state() > Some(PortState::INIT))
        {
            self.flaps.saw_fall(link);
        }
    }

    /// Forgets the cable at `port`, and has its other end read.
    pub fn cut(&mut self, port: PortId) {
        let Some(peer) = self.fabric.disconnect(port) else { return };
        self.recent.proven.remove(&port);
        self.recent.proven.remove(&peer);
        self.rewired();
        if self.is_exit(peer) {
            self.read_again(peer);
        }
    }

    pub fn rewired(&mut self) {
        self.is_rewired = true;
        self.revisions.raise(Topic::Cables);
    }

    pub fn record_switch(&mut self, id: NodeId, info: SwitchInfo, topic: Topic) {
        if self.fabric.node(id).switch_info() != Some(&info)
            && let Some(switch) = &mut self.fabric.node_mut(id).switch
        {
            switch.info = Some(info);
            self.revisions.raise(topic);
        }
    }

    /// Takes a switch's word on whether any of its links went down or came up.
    pub fn record_link_changes(&mut self, id: NodeId, has_changed: bool) {
        for port in self.fabric.node(id).port_numbers().map(|number| id.port(number)) {
            let is_rising = self.fabric.port(port).state() == Some(PortState::INIT);
            let was_rising = if is_rising { self.rising.contains(&port) } else { self.rising.remove(&port) };
            if was_rising && has_changed {
                let ends = [Some(port), self.fabric.port(port).peer];
                ends.into_iter().flatten().for_each(|end| self.forget_port_tables(end));
            }
        }
    }

    pub fn forget_port_tables(&mut self, port: PortId) {
        forget_tables(self.fabric.port_mut(port));
        self.revisions.raise(Topic::Ports);
    }

    /// After a reset, or another SM's work.
    pub fn forget_switch_tables(&mut self, id: NodeId) {
        let node = self.fabric.node_mut(id);
        node.ports.iter_mut().for_each(forget_tables);
        if let Some(switch) = &mut node.switch {
            *switch = weft_fabric::Switch { info: switch.info, ..Default::default() };
        }
        self.revisions.raise(Topic::Unicast);
    }
}

fn forget_tables(port: &mut Port) {
    *port = Port { guid: port.guid, info: port.info, peer: port.peer, ..Port::default() };
}
