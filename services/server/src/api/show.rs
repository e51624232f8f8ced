//! Nodes, ports and cables as messages.

use weft_api::v1;
use weft_fabric::{Node, NodeId, Port, PortId, PortKey, Subnet};
use weft_mad::{NodeType, PortInfo, PortNumber, PortState, Speed, VirtualPortInfo, Width};

use super::{names, settings};

pub fn kind(node: &Node) -> v1::NodeKind {
    match node.info.node_type() {
        NodeType::SWITCH => v1::NodeKind::Switch,
        NodeType::ROUTER => v1::NodeKind::Router,
        _ if node.is_aggregation_node() => v1::NodeKind::Aggregation,
        _ => v1::NodeKind::Adapter,
    }
}

pub fn node(subnet: &Subnet, id: NodeId) -> v1::Node {
    let node = subnet.fabric().node(id);
    let active = node.ports.iter().skip(1).filter(|port| port.state() == Some(PortState::ACTIVE));
    v1::Node {
        name: names::of_node(node.guid()),
        guid: node.guid().to_string(),
        kind: kind(node).into(),
        description: node.description.to_string(),
        display_name: subnet.policy.node_name(node),
        system_image_guid: node.info.system_image_guid().to_string(),
        vendor_id: node.info.vendor_id(),
        device_id: node.info.device_id().into(),
        port_count: node.info.port_count().into(),
        active_port_count: active.count() as u32,
        lids: node.ports.iter().filter_map(|port| Some(port.lids()?.base.0.into())).collect(),
    }
}

pub fn reference(subnet: &Subnet, key: PortKey) -> v1::PortReference {
    let node = subnet.fabric().find(key.node).map(|id| subnet.fabric().node(id));
    v1::PortReference {
        name: names::of_port(key),
        node_guid: key.node.to_string(),
        node_display_name: node.map(|node| subnet.policy.node_name(node)).unwrap_or_default(),
        number: key.number.0.into(),
    }
}

pub fn reference_to(subnet: &Subnet, id: PortId) -> v1::PortReference {
    reference(subnet, subnet.fabric().key(id))
}

/// Of a port that is absent, only the names and settings are known.
pub fn port(subnet: &Subnet, key: PortKey) -> v1::Port {
    let v1::PortReference { name, node_guid, node_display_name, number } = reference(subnet, key);
    let settings = Some(subnet.policy.ports.get(&key).map(settings::show).unwrap_or_default());
    let named = v1::Port { name, node_guid, node_display_name, number, settings, ..v1::Port::default() };
    let fabric = subnet.fabric();
    let Some(id) = fabric.find_port(key) else { return named };
    let port = fabric.port(id);
    let info = port.info.unwrap_or_default();
    let owner = fabric.port(fabric.end_port_of(id));
    let capabilities = owner.info.unwrap_or_default();
    let (width, speed, rate_mbps) = signalling(subnet, id);
    v1::Port {
        node_kind: kind(fabric.node(id.node)).into(),
        guid: port.guid.map(|guid| guid.to_string()).unwrap_or_default(),
        lid: owner.lids().map_or(0, |lids| lids.base.0.into()),
        lmc: owner.lids().map_or(0, |lids| lids.lmc.0.into()),
        state: state(port.state()).into(),
        physical_state: v1::PhysicalState::try_from(i32::from(info.physical_state().0))
            .unwrap_or_default()
            .into(),
        width,
        speed,
        rate_mbps,
        mtu_bytes: info.neighbor_mtu().bytes().unwrap_or(0),
        operational_vls: info.operational_vls().count().unwrap_or(0).into(),
        supported_widths: widths(info.link_width_supported()),
        supported_speeds: speeds(info.supported_speeds(&capabilities)),
        enabled_widths: widths(info.link_width_enabled()),
        enabled_speeds: speeds(info.enabled_speeds(&capabilities)),
        peer: port.peer.map(|peer| reference_to(subnet, peer)),
        pkeys: port.held_pkeys().map(|key| key.to_string()).collect(),
        alias_guids: port.alias_guids().map(|guid| guid.to_string()).collect(),
        virtualization: virtualization(port),
        ..named
    }
}

fn virtualization(port: &Port) -> Option<v1::Virtualization> {
    let (info, answers) = (port.virtualization()?, &port.functions.as_ref()?.answers);
    let show = |(index, answer): (u16, &VirtualPortInfo)| v1::VirtualPort {
        index: index.into(),
        guid: answer.guid().to_string(),
        lid: if answer.has_own_lid() { answer.lid().0.into() } else { 0 },
    };
    Some(v1::Virtualization {
        believable: port.virtual_ports().is_some(),
        ports: port.virtual_ports().into_iter().flatten().map(show).collect(),
        answers: [hex::encode(info.0)]
            .into_iter()
            .chain(answers.iter().map(|answer| hex::encode(answer.0)))
            .collect(),
    })
}

pub fn link(subnet: &Subnet, one: PortId, other: PortId) -> v1::Link {
    let (width, speed, rate_mbps) = signalling(subnet, one);
    v1::Link {
        one: Some(reference_to(subnet, one)),
        other: Some(reference_to(subnet, other)),
        state: state(subnet.fabric().port(one).state().min(subnet.fabric().port(other).state())).into(),
        width,
        speed,
        rate_mbps,
        ..v1::Link::default()
    }
}

pub fn lost_link(subnet: &Subnet, one: PortKey, other: PortKey) -> v1::Link {
    let [one, other] = [one, other].map(|end| Some(reference(subnet, end)));
    v1::Link { one, other, state: v1::PortState::Down.into(), ..v1::Link::default() }
}

/// The API's numbers for states are those of the specification.
pub fn state(state: Option<PortState>) -> v1::PortState {
    state.and_then(|state| i32::from(state.0).try_into().ok()).unwrap_or_default()
}

/// Width, speed and rate. A port without a link keeps those of its last one, which would mislead.
pub fn signalling(subnet: &Subnet, id: PortId) -> (u32, String, u32) {
    let fabric = subnet.fabric();
    match fabric.port(id).info.filter(PortInfo::has_link) {
        Some(info) if id.number != PortNumber::MANAGEMENT => (
            info.link_width_active().lanes().unwrap_or(0).into(),
            fabric.speed(id).map(|speed| speed.to_string()).unwrap_or_default(),
            fabric.rate(id).map_or(0, |rate| rate.megabits()),
        ),
        _ => Default::default(),
    }
}

pub fn widths(set: Width) -> Vec<u32> {
    set.members().filter_map(Width::lanes).map(u32::from).collect()
}

pub fn speeds(set: impl Iterator<Item = Speed>) -> Vec<String> {
    set.map(|speed| speed.to_string()).collect()
}
