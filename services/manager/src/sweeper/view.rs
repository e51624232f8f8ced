//! The fabric as it last answered, with what has yet to be read and how far each answer can be trusted.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use weft_fabric::model::Routes;
use weft_fabric::{Fabric, NodeId, Port, PortId, PortKey};
use weft_mad::{
    Attribute, Capabilities, DirectedRoute, NodeGuid, PortGuid, PortInfo, PortNumber, PortState, SwitchInfo,
};
use weft_port::Request;

/// What to read of one switch, or of one adapter port. With nothing set, only its identity is confirmed.
#[derive(Clone, Debug, Default)]
pub struct Need {
    /// Its SwitchInfo or, on an adapter, its PortInfo, and more only if that shows a change.
    pub check: bool,
    /// Port 0's PortInfo too, as part of the check.
    pub address: bool,
    /// Its identity, though a check alone would not ask for that.
    pub identify: bool,
    /// Every port.
    pub scan: bool,
    /// Every port, cable and table.
    pub audit: bool,
    pub description: bool,
    /// Ports to read, and for each whether to probe its cable even if it looks unchanged.
    pub ports: BTreeMap<PortNumber, bool>,
}

impl Need {
    pub fn is_only_a_check(&self) -> bool {
        self.check && !(self.identify || self.scan || self.audit || self.description) && self.ports.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        let Self { check, address, identify, scan, audit, description, ports } = other;
        self.check |= check;
        self.address |= address;
        self.identify |= identify;
        self.scan |= scan;
        self.audit |= audit;
        self.description |= description;
        for (number, probe) in ports {
            *self.ports.entry(number).or_default() |= probe;
        }
    }
}

/// Why nothing can be done with what is behind a link that is up.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Silent,
    Malformed,
    TooFar,
    /// It has a GUID of the node described.
    Twin(String),
}

/// What reading has changed, until the sweeper takes note.
#[derive(Debug, Default)]
pub struct Changes {
    pub any: bool,
    /// Cables, LIDs or forwarding tables.
    pub forwarding: bool,
    /// A port has lost what it was set to, so it must be set up again before it is brought up.
    pub settings: bool,
    pub managers: bool,
    pub obstacles: bool,
    /// Links that went down, if only for a moment, by the lower of their two ends.
    pub downs: BTreeSet<PortKey>,
}

#[derive(Default)]
pub struct View {
    pub fabric: Fabric,
    pub routes: Routes,
    /// By end port.
    pub needs: BTreeMap<PortId, Need>,
    /// Ports last read before their switch's PortStateChange was cleared. A Set's reply saves reading them again.
    pub stale: BTreeSet<PortId>,
    /// Ports that were in Init since their switch last showed no change. A reset leaves no mark on those.
    pub rising: FxHashSet<PortId>,
    /// Nodes whose tables are to be read though they are known.
    pub audited: BTreeSet<NodeId>,
    /// By the near end of the link.
    pub obstacles: BTreeMap<PortKey, Obstacle>,
    /// Ports that were out of sight, so that their memberships may have been dropped.
    pub returned: BTreeSet<PortGuid>,
    /// Whether a cable came or went since `routes` was made.
    pub is_rewired: bool,
    pub changes: Changes,
    pub recent: Recent,
}

/// What this sweep has seen for itself.
#[derive(Default)]
pub struct Recent {
    /// End ports that were asked for changes.
    pub checked: FxHashSet<PortId>,
    /// End ports that answered as themselves. Nothing else is written to, since a cable may have moved.
    pub confirmed: FxHashSet<PortId>,
    /// Ports whose PortInfo was read.
    pub fresh: FxHashSet<PortId>,
    /// Both ends of each cable that was probed.
    pub proven: FxHashSet<PortId>,
}

/// The way to one node.
pub struct Target {
    route: DirectedRoute,
    node: NodeGuid,
}

impl Target {
    pub fn get<A: Attribute>(self, modifier: u32) -> Request {
        Request::get::<A>(self.route, Some(self.node), modifier)
    }

    pub fn set<A: Attribute>(self, modifier: u32, value: &A) -> Request {
        Request::set(self.route, Some(self.node), modifier, value)
    }
}

impl View {
    pub fn target(&self, port: PortId) -> Option<Target> {
        Some(Target { route: self.routes.to(&self.fabric, port)?, node: self.fabric.node(port.node).guid() })
    }

    /// The number of cables between the SM and `port`.
    pub fn depth(&self, port: PortId) -> Option<usize> {
        Some(self.routes.to(&self.fabric, port)?.hops().len())
    }

    pub fn need(&mut self, port: PortId) -> &mut Need {
        self.needs.entry(self.fabric.end_port_of(port)).or_default()
    }

    pub fn read_again(&mut self, port: PortId) {
        self.need(port).ports.entry(port.number).or_default();
    }

    pub fn probe_again(&mut self, exit: PortId) {
        self.need(exit).ports.insert(exit.number, true);
    }

    /// Applies `mark` to the need of the SM's own port and of every switch.
    pub fn need_everywhere(&mut self, mark: impl Fn(&mut Need)) {
        let switches = self.fabric.switches().map(|(id, _)| id.port(PortNumber::MANAGEMENT));
        for port in switches.chain(self.fabric.local).collect::<Vec<_>>() {
            mark(self.need(port));
        }
    }

    pub fn has_needs(&self) -> bool {
        !self.needs.is_empty() || !self.stale.is_empty()
    }

    /// Whether an SMP can leave by this port.
    pub fn is_exit(&self, port: PortId) -> bool {
        let relays = self.fabric.node(port.node).is_switch() || self.fabric.local == Some(port);
        relays && port.number != PortNumber::MANAGEMENT
    }

    /// Whether this is an adapter's port that has stopped answering, though its link stays up.
    pub fn is_silent(&self, port: PortId) -> bool {
        let near = self.fabric.port(port).peer.filter(|_| !self.is_exit(port));
        near.is_some_and(|near| self.obstacles.contains_key(&self.fabric.key(near)))
    }

    pub fn obstruct(&mut self, exit: PortId, obstacle: Obstacle) {
        let previous = self.obstacles.insert(self.fabric.key(exit), obstacle);
        self.changes.obstacles |= previous.is_none();
        self.changes.any |= previous.is_none();
    }

    pub fn unobstruct(&mut self, exit: PortId) {
        self.changes.any |= self.obstacles.remove(&self.fabric.key(exit)).is_some();
    }

    /// PortInfo's modifier, which asks for extended speeds where the port is known to have them.
    pub fn port_modifier(&self, port: PortId) -> u32 {
        let is_extended = self.fabric.port(self.fabric.end_port_of(port)).has(Capabilities::EXTENDED_SPEEDS);
        u32::from(port.number.0) | if is_extended { PortInfo::EXTENDED_SPEEDS_MODIFIER } else { 0 }
    }

    /// Takes the answer to a Get or a Set, and says whether the port's cable has to be probed.
    pub fn record_port(&mut self, port: PortId, info: PortInfo) -> bool {
        let info = info.with_client_reregister(false);
        let old = self.fabric.port(port).info;
        self.recent.fresh.insert(port);
        self.stale.remove(&port);
        // The local port is the one that the SMP came in by, and so changes with the route.
        if old.is_none_or(|old| old.with_local_port(info.local_port()) != info) {
            self.fabric.port_mut(port).info = Some(info);
            self.changes.any = true;
            let is_manager = |info: PortInfo| info.capabilities().contains(Capabilities::IS_SM);
            self.changes.managers |=
                self.fabric.port(port).guid.is_some() && is_manager(info) != old.is_some_and(is_manager);
        }
        if port.number == PortNumber::MANAGEMENT {
            return false;
        }
        let fell = old.is_some_and(|old| info.state() < old.state() && info.state() <= PortState::INIT);
        if fell {
            self.recent.proven.remove(&port);
            self.forget_port_tables(port);
            // A fall that the other end has shown already is not counted again.
            let peer = self.fabric.port(port).peer;
            if let Some(peer) = peer.filter(|&peer| self.fabric.port(peer).state() > Some(PortState::INIT)) {
                self.changes.downs.insert(self.fabric.key(port).min(self.fabric.key(peer)));
            }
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
        (self.is_rewired, self.changes.any, self.changes.forwarding) = (true, true, true);
    }

    pub fn record_switch(&mut self, id: NodeId, info: SwitchInfo) {
        if self.fabric.node(id).switch_info() != Some(&info)
            && let Some(switch) = &mut self.fabric.node_mut(id).switch
        {
            switch.info = Some(info);
            self.changes.any = true;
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
        (self.changes.any, self.changes.settings) = (true, true);
    }

    /// After a reset, or another SM's work.
    pub fn forget_switch_tables(&mut self, id: NodeId) {
        let node = self.fabric.node_mut(id);
        node.ports.iter_mut().for_each(forget_tables);
        if let Some(switch) = &mut node.switch {
            *switch = weft_fabric::Switch { info: switch.info, ..Default::default() };
        }
        (self.changes.any, self.changes.forwarding, self.changes.settings) = (true, true, true);
    }
}

fn forget_tables(port: &mut Port) {
    *port = Port { guid: port.guid, info: port.info, peer: port.peer, ..Port::default() };
}
