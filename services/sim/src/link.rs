//! Links that train and fall, and nodes that lose and regain power.

use weft_fabric::{LinearTable, Node, NodeId, PortId, topology};
use weft_mad::{
    Capabilities, Lid, Lmc, MKey, Mtu, PKey, PhysicalState, PortGuid, PortInfo, PortNumber, PortState,
    SubnetPrefix, VirtualLanes, Width,
};
use weft_port::{Delivery, PortEvent};

use crate::state::{Event, State};

fn without_link(info: PortInfo) -> PortInfo {
    let is_disabled = info.physical_state() == PhysicalState::DISABLED;
    // What a port without a link says of its width and speed means nothing.
    topology::trained(info, Width::X1, weft_mad::Speed::Sdr)
        .with_state(PortState::DOWN)
        .with_physical_state(if is_disabled { PhysicalState::DISABLED } else { PhysicalState::POLLING })
}

/// Gives a node what a `Fabric` may leave unknown: adapter ports without a cable, and P_Key tables.
pub fn complete(node: &mut Node) {
    let model = node.ports.iter().find_map(|port| port.info).unwrap_or_default();
    for number in node.port_numbers() {
        let (capacity, is_switch, guid) = (node.pkey_capacity(number), node.is_switch(), node.guid());
        let port = &mut node.ports[number.index()];
        port.info.get_or_insert(without_link(model).with_lid(Lid::NONE));
        if !is_switch {
            port.guid.get_or_insert(PortGuid(guid.0.wrapping_add(number.0.into())));
        }
        let mut keys = port.pkeys.take().map_or(vec![PKey::DEFAULT.full()], Vec::from);
        keys.resize(capacity, PKey::EMPTY);
        port.pkeys = Some(keys.into());
    }
}

/// The node with nothing that an SM wrote. It keeps its cables, and its P_Key tables are left to `complete`.
pub fn at_power_on(node: &Node) -> Node {
    let mut fresh = node.clone();
    for port in &mut fresh.ports {
        let info = port.info.map(|info| {
            without_link(info.with_physical_state(PhysicalState::POLLING))
                .with_lid(Lid::NONE)
                .with_lmc(Lmc(0))
                .with_master_sm_lid(Lid::NONE)
                .with_gid_prefix(port.guid.map_or(SubnetPrefix(0), |_| SubnetPrefix::LINK_LOCAL))
                .with_m_key(MKey::NONE)
                .with_m_key_protection(0)
                .with_m_key_lease_period(0)
                .with_capabilities(info.capabilities().without(Capabilities::IS_SM))
                .with_neighbor_mtu(Mtu::BYTES_256)
                .with_operational_vls(VirtualLanes::ONE)
                .with_partition_enforcement_inbound(false)
                .with_partition_enforcement_outbound(false)
        });
        *port = weft_fabric::Port {
            guid: port.guid,
            info,
            peer: port.peer,
            is_fdr10: port.is_fdr10,
            ..Default::default()
        };
    }
    if let Some(switch) = &mut fresh.switch {
        switch.linear = LinearTable::default();
        switch.multicast.clear();
        switch.info =
            switch.info.map(|info| info.with_linear_fdb_top(Lid::NONE).with_multicast_fdb_top(Lid::NONE));
        let is_enhanced = switch.info.is_some_and(|info| info.enhanced_port0());
        let state = if is_enhanced { PortState::INIT } else { PortState::ACTIVE };
        if let (Some(fresh), Some(old)) = (&mut fresh.ports[0].info, node.ports[0].info) {
            let speed = old.active_speed(&old).unwrap_or(weft_mad::Speed::Sdr);
            *fresh = topology::trained(*fresh, old.link_width_active(), speed).with_state(state);
        }
    }
    fresh
}

impl State {
    pub fn info(&self, port: PortId) -> PortInfo {
        self.live.port(port).info.unwrap_or_default()
    }

    pub fn info_mut(&mut self, port: PortId) -> &mut PortInfo {
        self.live.port_mut(port).info.get_or_insert_default()
    }

    /// Brings up the link at `port` if it is down and nothing keeps it so, at the best that both ends enable.
    pub fn train(&mut self, port: PortId) {
        let Some(peer) = self.layout.port(port).peer.filter(|_| self.live.port(port).peer.is_none()) else {
            return;
        };
        let is_held_down = |end: PortId| {
            self.devices[end.node.index()].is_off
                || self.pulled.contains(&end)
                || self.training.contains(&end)
                || self.info(end).physical_state() == PhysicalState::DISABLED
        };
        let speeds = |end: PortId| self.info(end).enabled_speeds(&self.info(self.live.end_port_of(end)));
        let speed = speeds(port).rfind(|&speed| speeds(peer).any(|far| far == speed));
        let widths = Width(self.info(port).link_width_enabled().0 & self.info(peer).link_width_enabled().0);
        let kept = self.kept_rates.get(&port).filter(|_| self.kept_rates.contains_key(&peer));
        if let Some((width, speed)) = kept.copied().or(widths.members().last().zip(speed))
            && !is_held_down(port)
            && !is_held_down(peer)
        {
            [port, peer].into_iter().for_each(|end| self.count_link_change(end));
            self.live.connect(port, peer);
            for end in [port, peer] {
                self.kept_rates.remove(&end);
                *self.info_mut(end) = topology::trained(self.info(end), width, speed);
            }
            for end in [port, peer] {
                self.announce_link(end);
            }
        }
    }

    /// Takes down the link at `port`, and returns the far end, which is yet to be told.
    fn cut(&mut self, port: PortId) -> Option<PortId> {
        let peer = self.live.port(port).peer?;
        for end in [port, peer] {
            self.count_link_change(end);
            *self.info_mut(end) = without_link(self.info(end));
        }
        self.live.disconnect(port);
        Some(peer)
    }

    pub fn drop_link(&mut self, port: PortId) {
        self.kept_rates.remove(&port);
        if let Some(peer) = self.cut(port) {
            self.announce_link(port);
            self.announce_link(peer);
        }
    }

    /// What a Set of Down, Polling or Disabled does. Only the far end takes it for a change to report. Down alone
    /// leaves the physical layer as it is, so the link returns at its old width and speed.
    pub fn reset_link(&mut self, port: PortId, retrains: bool) {
        let is_in_init = |end: PortId| self.info(end).state() == PortState::INIT;
        if !retrains && is_in_init(port) && self.live.port(port).peer.is_some_and(is_in_init) {
            // It is back in Init before it answers. OpenSM counts on that: it sends Down with an adapter's first LID.
            self.counts.link_resets += 1;
            return;
        }
        if retrains {
            self.kept_rates.remove(&port);
        } else if let (Some(peer), Some(speed)) = (self.live.port(port).peer, self.live.speed(port)) {
            let rate = (self.info(port).link_width_active(), speed);
            self.kept_rates.extend([(port, rate), (peer, rate)]);
        }
        if let Some(peer) = self.cut(port) {
            self.counts.link_resets += 1;
            self.announce_link(peer);
        }
        self.training.insert(port);
        self.schedule(self.options.training_time, Event::Trained(port));
    }

    fn announce_link(&mut self, port: PortId) {
        if let Some(switch) = &mut self.live.node_mut(port.node).switch {
            switch.info = switch.info.map(|info| info.with_port_state_change(true));
            self.report_link_change(port.node);
        }
        if self.options.link_events {
            let here = self.clients.iter().filter(|(_, client)| client.port == port);
            for client in here.map(|(&id, _)| id).collect::<Vec<_>>() {
                self.deliver(client, Delivery::Event(PortEvent::LinkChanged));
            }
        }
    }

    pub fn power_off(&mut self, id: NodeId) {
        self.device(id).is_off = true;
        let ports: Vec<PortId> = self.live.node(id).port_numbers().map(|number| id.port(number)).collect();
        let peers: Vec<PortId> = ports.iter().filter_map(|&port| self.cut(port)).collect();
        for peer in peers {
            self.announce_link(peer);
        }
        for port in ports {
            if let Some(manager) = self.issm_holder(port) {
                self.lose_client(manager);
            }
        }
        self.reset_counters(id);
        let mut fresh = self.layout.node(id).clone();
        fresh.ports.iter_mut().for_each(|port| port.peer = None);
        complete(&mut fresh);
        *self.live.node_mut(id) = fresh;
        self.unrepressed.retain(|(port, _), _| port.node != id);
        self.kept_rates.retain(|port, _| port.node != id);
        let device = self.device(id);
        device.unused_blocks.clear();
        device.shows_adaptive_routing = false;
        device.leases.clear();
        device.sl_to_vl.clear();
    }

    pub fn power_on(&mut self, id: NodeId) {
        self.device(id).is_off = false;
        for number in (1..=self.live.node(id).info.port_count()).map(PortNumber) {
            self.train(id.port(number));
        }
    }
}
