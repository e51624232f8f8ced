//! What differs between two snapshots.

use std::sync::Arc;

use weft_fabric::{Fabric, Node, NodeId, PortId, Subnet};
use weft_mad::{Gid, PortState, TrapNumber};

use crate::values::events::{EventKind, TopologyChange};

#[derive(Default)]
pub struct News {
    pub events: Vec<(EventKind, String)>,
    /// Traps 64 and 65.
    pub notices: Vec<(TrapNumber, Gid)>,
}

pub fn between(before: &Subnet, after: &Subnet) -> News {
    let mut news = News::default();
    for (id, node) in touched(before.fabric(), after.fabric()) {
        news.compare(before, after, id, node, [TopologyChange::NodeRemoved, TopologyChange::LinkDown]);
        let gone = end_ports(id, node).filter(|&(_, guid)| after.port_by_guid(guid).is_none());
        news.notices.extend(gone.filter_map(|(port, _)| Some((TrapNumber::PORT_GONE, before.gid(port)?))));
    }
    for (id, node) in touched(after.fabric(), before.fabric()) {
        news.compare(after, before, id, node, [TopologyChange::NodeAdded, TopologyChange::LinkUp]);
        let new = end_ports(id, node).filter(|&(port, guid)| {
            is_usable(after, port) && !before.port_by_guid(guid).is_some_and(|old| is_usable(before, old))
        });
        news.notices.extend(new.filter_map(|(port, _)| Some((TrapNumber::PORT_REACHABLE, after.gid(port)?))));

        let old = before.fabric().find(node.guid()).map(|old| before.fabric().node(old).description);
        if let Some(old) = old.filter(|&old| old != node.description) {
            let message =
                format!("{} is now called \"{}\", and was \"{old}\"", node.guid(), node.description);
            news.push(TopologyChange::NodeRenamed, after.fabric(), first_port(id, node), None, message);
        }
    }
    // Where not all can be listed, nodes matter more than their links.
    news.events.sort_by_key(|(kind, _)| matches!(kind, EventKind::Topology { peer: Some(_), .. }));
    news
}

impl News {
    /// Notes what `node` has in `one` and lacks in `other`.
    fn compare(
        &mut self,
        one: &Subnet,
        other: &Subnet,
        id: NodeId,
        node: &Node,
        [whole, link]: [TopologyChange; 2],
    ) {
        let (one, other) = (one.fabric(), other.fabric());
        let has_come = whole == TopologyChange::NodeAdded;
        if other.find(node.guid()).is_none() {
            let verb = if has_come { "has appeared" } else { "has gone" };
            let message =
                format!("{} \"{}\" ({}) {verb}", node.info.node_type(), node.description, node.guid());
            self.push(whole, one, first_port(id, node), None, message);
        }
        for near in node.port_numbers().map(|number| id.port(number)) {
            let Some(far) = one.port(near).peer.filter(|&far| one.key(near) <= one.key(far)) else {
                continue;
            };
            let same = other.find_port(one.key(near)).and_then(|port| other.port(port).peer);
            if same.map(|peer| other.key(peer)) != Some(one.key(far)) && other.node_count() > 0 {
                let state = if has_come { "up" } else { "down" };
                let message =
                    format!("the link from {} to {} is {state}", one.describe(near), one.describe(far));
                self.push(link, one, near, Some(far), message);
            }
        }
    }

    fn push(
        &mut self,
        change: TopologyChange,
        fabric: &Fabric,
        port: PortId,
        peer: Option<PortId>,
        message: String,
    ) {
        let (port, peer) = (fabric.key(port), peer.map(|peer| fabric.key(peer)));
        self.events.push((EventKind::Topology { change, port, peer }, message));
    }
}

/// The nodes of `one` that `other` does not share.
fn touched<'a>(one: &'a Fabric, other: &'a Fabric) -> impl Iterator<Item = (NodeId, &'a Node)> {
    one.slots().iter().zip((0..).map(NodeId)).filter_map(|(slot, id)| {
        let (node, twin) = (slot.as_ref()?, other.slots().get(id.index()).and_then(Option::as_ref));
        (!twin.is_some_and(|twin| Arc::ptr_eq(node, twin))).then_some((id, &**node))
    })
}

fn end_ports(id: NodeId, node: &Node) -> impl Iterator<Item = (PortId, weft_mad::PortGuid)> {
    node.port_numbers().filter_map(move |number| Some((id.port(number), node.ports[number.index()].guid?)))
}

fn first_port(id: NodeId, node: &Node) -> PortId {
    end_ports(id, node).next().map_or(id.port(node.info.local_port()), |(port, _)| port)
}

fn is_usable(subnet: &Subnet, port: PortId) -> bool {
    let port = subnet.fabric().port(port);
    port.lids().is_some() && port.state() == Some(PortState::ACTIVE)
}
