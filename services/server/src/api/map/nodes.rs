//! The nodes and cables that are there, together with those that should be.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use weft_api::v1::{MapCable, MapNode, NodeKind};
use weft_fabric::cabling::{Cabling, End};
use weft_fabric::{Node, PortKey, Subnet, hosts};
use weft_mad::{NodeGuid, PortNumber, PortState, printable};

use crate::api::show;

/// By `id`.
pub fn all(subnet: &Subnet, expected: &Cabling) -> BTreeMap<u64, MapNode> {
    let fabric = subnet.fabric();
    let mut nodes =
        BTreeMap::from_iter(fabric.nodes().map(|(_, node)| (node.guid().0, present(subnet, node))));
    for host in hosts::hosts(subnet) {
        for adapter in host.adapters {
            let name = host.name.clone().unwrap_or_default();
            nodes.entry(fabric.node(adapter).guid().0).and_modify(|node| node.host = name);
        }
    }
    for (one, other) in fabric.links() {
        let cable = MapCable {
            rate_mbps: fabric.rate(one).map_or(0, |rate| rate.megabits()),
            inactive: [one, other].iter().any(|&end| fabric.port(end).state() != Some(PortState::ACTIVE)),
            ..MapCable::default()
        };
        attach(&mut nodes, subnet, [fabric.key(one), fabric.key(other)], cable);
    }
    for ends in expected.unmet(subnet) {
        let keys = ends.map(|(end, found)| match found {
            Some(port) => fabric.key(port),
            None => {
                let by_name = || BuildHasherDefault::<DefaultHasher>::new().hash_one(end.name.to_lowercase());
                let id = end.guid.map_or_else(by_name, |guid| guid.0);
                nodes.entry(id).or_insert_with(|| absent(id, end));
                PortKey { node: NodeGuid(id), number: end.port }
            }
        });
        attach(&mut nodes, subnet, keys, MapCable { absent: true, ..MapCable::default() });
    }
    nodes
}

fn present(subnet: &Subnet, node: &Node) -> MapNode {
    let (id, display_name) = (node.guid().0, subnet.policy.node_name(node));
    let own = PortKey { node: node.guid(), number: PortNumber::MANAGEMENT };
    MapNode {
        id,
        kind: show::kind(node).into(),
        description: Some(node.description.to_string()).filter(|it| *it != display_name).unwrap_or_default(),
        display_name,
        port_count: node.info.port_count().into(),
        lids: node.ports.iter().filter_map(|port| Some(port.lids()?.base.0.into())).collect(),
        port_guids: node.ports.iter().filter_map(|port| Some(port.guid?.0)).filter(|&it| it != id).collect(),
        drained: subnet.policy.ports.get(&own).is_some_and(|settings| settings.drained),
        ..MapNode::default()
    }
}

fn absent(id: u64, end: &End) -> MapNode {
    MapNode {
        id,
        kind: if end.is_switch { NodeKind::Switch } else { NodeKind::Adapter }.into(),
        display_name: printable(&end.name),
        host: hosts::host_name(&end.name).filter(|_| !end.is_switch).unwrap_or_default().to_owned(),
        port_guids: Vec::from_iter(end.port_guid.map(|guid| guid.0)),
        absent: true,
        ..MapNode::default()
    }
}

fn attach(nodes: &mut BTreeMap<u64, MapNode>, subnet: &Subnet, mut ends: [PortKey; 2], cable: MapCable) {
    let is_switch = |end: &PortKey| nodes.get(&end.node.0).is_some_and(|it| it.kind() == NodeKind::Switch);
    ends.sort_by_key(|end| (!is_switch(end), *end));
    let settings = || ends.iter().filter_map(|end| subnet.policy.ports.get(end));
    let cable = MapCable {
        port: ends[0].number.0.into(),
        peer: ends[1].node.0,
        peer_port: ends[1].number.0.into(),
        drained: settings().any(|settings| settings.drained),
        disabled: settings().any(|settings| settings.enabled == Some(false)),
        ..cable
    };
    nodes.entry(ends[0].node.0).and_modify(|node| node.cables.push(cable));
}
