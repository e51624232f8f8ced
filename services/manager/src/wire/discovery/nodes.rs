//! Reads one node: its identity, then SwitchInfo, then its ports.

use weft_fabric::{NodeId, PortId};
use weft_mad::{Attribute, NodeDescription, NodeInfo, PortInfo, PortNumber, PortState, SmpData, SwitchInfo};
use weft_port::Failure;

use super::{Observer, Query};
use crate::model::{Need, PORT_INFO, Topic};

impl Observer<'_> {
    pub(super) fn begin(&mut self, port: PortId, need: Need) {
        if self.model.is_silent(port) {
            return;
        }
        if need.check {
            self.model.recent.checked.insert(port);
        }
        if self.model.recent.confirmed.contains(&port) {
            self.visit(port, need);
        } else if !need.is_only_a_check() {
            self.ask::<NodeInfo>(port, 0, Query::Identity(port, need));
        } else if self.glances_at_switch(port, &need) {
            self.ask::<SwitchInfo>(port, 0, Query::Glance(port, need));
        } else {
            self.ask::<PortInfo>(port, self.model.port_modifier(port), Query::Glance(port, need));
        }
    }

    fn ask<A: Attribute>(&mut self, port: PortId, modifier: u32, query: Query) {
        if let Some(target) = self.model.target(port) {
            self.batch.submit(target.get::<A>(modifier), query);
        }
    }

    fn glances_at_switch(&self, port: PortId, need: &Need) -> bool {
        port.number == PortNumber::MANAGEMENT && !need.address
    }

    pub(super) fn glanced(&mut self, port: PortId, need: Need, data: SmpData) {
        let node = self.model.fabric.node(port.node);
        if self.glances_at_switch(port, &need) {
            let info = data.read::<SwitchInfo>().with_possible_top();
            if !info.port_state_change() && node.switch_info() == Some(&info) {
                return self.model.record_link_changes(port.node, false);
            }
        } else {
            // No two ports have one LID, so the right LID is as good as the right GUID.
            let info: PortInfo = data.read();
            let known = self.model.fabric.port(port).info;
            if info.lid().is_unicast() && known.is_some_and(|known| known.lid() == info.lid()) {
                let is_switch = node.is_switch();
                self.model.recent.confirmed.insert(port);
                self.port_answered(port, false, true, info);
                if is_switch {
                    self.visit(port, Need { address: false, ..need });
                }
                return;
            }
        }
        self.ask::<NodeInfo>(port, 0, Query::Identity(port, need));
    }

    pub(super) fn identified(&mut self, port: PortId, need: Need, info: NodeInfo) {
        let node = self.model.fabric.node(port.node);
        let is_same =
            info.node_guid() == node.guid() && Some(info.port_guid()) == self.model.fabric.port(port).guid;
        if !is_same {
            return self.lost(port, need);
        }
        if info.system_image_guid() != node.info.system_image_guid() {
            self.model.fabric.node_mut(port.node).info.set_system_image_guid(info.system_image_guid());
            self.model.revisions.raise(Topic::Other);
        }
        self.model.recent.confirmed.insert(port);
        self.visit(port, need);
    }

    /// Reads what `need` asks of an end port whose identity is confirmed.
    pub(super) fn visit(&mut self, port: PortId, need: Need) {
        if need.description || need.audit {
            self.ask::<NodeDescription>(port, 0, Query::Description(port));
        }
        if need.audit {
            self.model.audited.insert(port.node);
        }
        let is_checked = need.check || need.scan || need.audit;
        if is_checked {
            self.model.recent.checked.insert(port);
        }
        if port.number != PortNumber::MANAGEMENT {
            if is_checked || !need.ports.is_empty() {
                self.read_port(port, need.audit || need.ports.values().any(|&probe| probe));
            }
        } else if is_checked {
            self.ask::<SwitchInfo>(port, 0, Query::Switch(port, need));
        } else {
            self.read_ports(port, need);
        }
    }

    pub(super) fn switch_answered(&mut self, port: PortId, mut need: Need, data: SmpData) {
        let info = data.read::<SwitchInfo>().with_possible_top();
        let known = self.model.fabric.node(port.node).switch_info();
        if known.is_some_and(|known| known.linear_fdb_top() != info.linear_fdb_top()) {
            self.model.forget_switch_tables(port.node);
            need.scan = true;
        }
        self.model.record_switch(port.node, info, Topic::Other);
        self.model.record_link_changes(port.node, info.port_state_change());
        need.scan |= info.port_state_change();
        // The bit is cleared before the ports are read, so that no change falls between the two.
        match self.model.target(port).filter(|_| info.port_state_change() && self.may_write) {
            Some(target) => self.batch.submit(target.set(0, &info), Query::ClearChange(port, need)),
            None => self.read_switch_ports(port, need),
        }
    }

    pub(super) fn cleared(&mut self, port: PortId, need: Need, result: Result<SmpData, Failure>) {
        if let Ok(data) = result {
            self.wire.writes += 1;
            let info = data.read::<SwitchInfo>().with_possible_top();
            self.model.record_switch(port.node, info.with_port_state_change(false), Topic::Other);
        }
        self.read_switch_ports(port, need);
    }

    fn read_switch_ports(&mut self, port: PortId, need: Need) {
        if self.model.fabric.port(port).info.is_none() {
            self.ask::<PortInfo>(port, 0, Query::ManagementPort(port, Need { scan: true, ..need }));
        } else {
            if need.scan || need.audit || need.address {
                self.read_port(port, false);
            }
            self.read_ports(port, need);
        }
    }

    pub(super) fn read_ports(&mut self, switch: PortId, need: Need) {
        let is_whole = need.scan || need.audit;
        for number in self.model.fabric.node(switch.node).port_numbers() {
            let named = need.ports.get(&number).copied();
            if named.is_some() || is_whole && number != PortNumber::MANAGEMENT {
                self.read_port(switch.node.port(number), need.audit || named == Some(true));
            }
            if need.cables.contains(&number) {
                self.probe(switch.node.port(number));
            }
        }
    }

    fn read_port(&mut self, port: PortId, probe: bool) {
        let modifier = self.model.port_modifier(port);
        let extended = modifier & PortInfo::EXTENDED_SPEEDS_MODIFIER != 0;
        self.ask::<PortInfo>(port, modifier, Query::Port { port, probe, extended });
    }

    pub(super) fn port_answered(&mut self, port: PortId, probe: bool, extended: bool, info: PortInfo) {
        let known = self.model.fabric.port(port).info;
        if port.number == PortNumber::MANAGEMENT && known.is_some_and(|known| known.lid() != info.lid()) {
            self.model.forget_switch_tables(port.node);
        }
        let shown = info.with_client_reregister(false);
        if info.state() == PortState::INIT && known.is_some_and(|known| !PORT_INFO.agree(&known, &shown)) {
            self.model.forget_port_tables(port);
        }
        let is_new = self.model.record_port(port, info, Topic::Other);
        let hid_speeds =
            !extended && self.model.port_modifier(port) & PortInfo::EXTENDED_SPEEDS_MODIFIER != 0;
        if hid_speeds {
            // No Set is made from this answer.
            self.model.recent.fresh.remove(&port);
            self.read_port(port, false);
        }
        if is_new && !probe && self.model.fabric.port(port).peer.is_none() {
            self.unexplored.push_back(port);
        } else if is_new || probe && info.has_link() && self.model.is_exit(port) {
            self.probe(port);
        }
    }

    pub(super) fn described(&mut self, id: NodeId, description: NodeDescription) {
        if self.model.fabric.node(id).description != description {
            self.model.fabric.node_mut(id).description = description;
            self.model.revisions.raise(Topic::Other);
        }
    }
}
