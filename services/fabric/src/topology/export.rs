//! A fabric as text for other tools. Hosts choose their own descriptions, so each format gets them with
//! whatever it would take for syntax removed.

use std::collections::{BTreeMap, BTreeSet};

use weft_mad::{Lid, NodeType, PortInfo, SwitchInfo};

use crate::{Fabric, Node, NodeId, PortId};

/// In ibnetdiscover's format. The SM's node comes first, which is where ibsim attaches a client by default.
pub fn ibnetdiscover(fabric: &Fabric) -> String {
    let mut text = "#\n# Topology file: written by Weft\n#\n".to_owned();
    if let Some((local, guid)) = fabric.local.and_then(|local| Some((local, fabric.port(local).guid?))) {
        text += &format!(
            "# Initiated from node {:016x} port {:016x}\n",
            fabric.node(local.node).guid().0,
            guid.0
        );
    }
    let mut nodes: Vec<_> = fabric.nodes().collect();
    nodes.sort_by_key(|&(id, node)| (fabric.local.map(|local| local.node) != Some(id), !node.is_switch()));
    for (id, node) in nodes {
        text += &node_record(node);
        for near in node.port_numbers().map(|number| id.port(number)) {
            text.extend(fabric.port(near).peer.map(|far| cable_record(fabric, near, far)));
        }
    }
    text
}

fn record_name(node: &Node) -> String {
    let letter = match node.info.node_type() {
        NodeType::SWITCH => 'S',
        NodeType::ROUTER => 'R',
        _ => 'H',
    };
    format!("\"{letter}-{:016x}\"", node.guid().0)
}

/// ibsim ends a description at a quote, and has room for 64 bytes of it.
fn record_description(node: &Node) -> String {
    node.description.to_string().replace('"', "'").replace(char::REPLACEMENT_CHARACTER, "?")
}

fn address(info: Option<PortInfo>) -> String {
    let info = info.unwrap_or_default();
    format!("lid {} lmc {}", info.lid(), info.lmc())
}

fn node_record(node: &Node) -> String {
    let (info, guid) = (node.info, node.guid().0);
    let (identity, kind, facts) = match info.node_type() {
        NodeType::SWITCH => {
            let port0 =
                if node.switch_info().is_some_and(SwitchInfo::enhanced_port0) { "enhanced" } else { "base" };
            let facts = format!(" {port0} port 0 {}", address(node.ports[0].info));
            (format!("switchguid={guid:#x}({:x})", info.port_guid().0), "Switch", facts)
        }
        NodeType::ROUTER => (format!("rtguid={guid:#x}"), "Rt", String::new()),
        _ => (format!("caguid={guid:#x}"), "Ca", String::new()),
    };
    format!(
        "\nvendid={:#x}\ndevid={:#x}\nsysimgguid={:#x}\n{identity}\n{kind}\t{} {}\t\t# \"{}\"{facts}\n",
        info.vendor_id(),
        info.device_id(),
        info.system_image_guid().0,
        info.port_count(),
        record_name(node),
        record_description(node),
    )
}

fn cable_record(fabric: &Fabric, near: PortId, far: PortId) -> String {
    let [near_guid, far_guid] = [near, far]
        .map(|end| fabric.port(end).guid.map(|guid| format!("({:x}) ", guid.0)).unwrap_or_default());
    let own = fabric.port(near).guid.map(|_| address(fabric.port(near).info) + " ").unwrap_or_default();
    let peer = fabric.node(far.node);
    format!(
        "[{}]{near_guid}\t{}[{}]{far_guid}\t\t# {own}\"{}\" lid {} {}\n",
        near.number,
        record_name(peer),
        far.number,
        // Anywhere on a cable's line, ibsim takes `=` for an option.
        record_description(peer).replace('=', ":"),
        fabric.port(fabric.end_port_of(far)).info.map_or(Lid::NONE, |info| info.lid()),
        link(fabric, near).unwrap_or_else(|| "??".to_owned()),
    )
}

fn link(fabric: &Fabric, port: PortId) -> Option<String> {
    Some(format!("{}{}", fabric.port(port).info?.link_width_active().name()?, fabric.speed(port)?))
}

/// An undirected graph for Graphviz: switches are boxes, and each cable is an edge with its port numbers.
pub fn graphviz(fabric: &Fabric) -> String {
    let mut text = "graph fabric {\n".to_owned();
    for (_, node) in fabric.nodes() {
        let label =
            node.description.to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let shape = if node.is_switch() { "box" } else { "ellipse" };
        text += &format!("  \"{}\" [label=\"{label}\", shape={shape}];\n", node.guid());
    }
    for (near, far) in fabric.links() {
        text += &format!(
            "  \"{}\" -- \"{}\" [taillabel={}, headlabel={}, tooltip=\"{}\"];\n",
            fabric.node(near.node).guid(),
            fabric.node(far.node).guid(),
            near.number,
            far.number,
            link(fabric, near).unwrap_or_default(),
        );
    }
    text + "}\n"
}

/// Slurm's `topology.conf` for the tree plugin. A switch with hosts is a leaf, and any other is the parent of
/// its neighbours that are nearer to one. If no switch is then above every leaf, `fabric` is added above them all.
pub fn slurm(fabric: &Fabric) -> String {
    let neighbours = |id: NodeId| fabric.node(id).ports.iter().filter_map(|port| Some(port.peer?.node));
    let name = |id: NodeId| format!("sw-{:016x}", fabric.node(id).guid().0);
    let entry = |id: NodeId, key: &str, members: BTreeSet<String>| {
        // A backslash at the end would join the next line to the comment.
        let description = fabric.node(id).description.to_string().replace('\\', "/");
        format!("\n# {description}\nSwitchName={} {key}={}\n", name(id), Vec::from_iter(members).join(","))
    };

    let mut text =
        "# Written by Weft. A host's name is the first word of its adapter's description.\n".to_owned();
    let mut leaves_below = BTreeMap::<NodeId, BTreeSet<NodeId>>::new();
    for (id, _) in fabric.switches() {
        let hosts: BTreeSet<_> = neighbours(id).filter_map(|peer| host_name(fabric.node(peer))).collect();
        if !hosts.is_empty() {
            text += &entry(id, "Nodes", hosts);
            leaves_below.insert(id, BTreeSet::from([id]));
        }
    }
    let leaf_count = leaves_below.len();
    let mut tops: BTreeSet<NodeId> = leaves_below.keys().copied().collect();
    loop {
        let unplaced = fabric.switches().map(|(id, _)| id).filter(|id| !leaves_below.contains_key(id));
        let level: Vec<(NodeId, BTreeSet<NodeId>)> = unplaced
            .map(|id| {
                (id, neighbours(id).filter(|peer| leaves_below.contains_key(peer)).collect::<BTreeSet<_>>())
            })
            .filter(|(_, children)| !children.is_empty())
            .collect();
        if level.is_empty() {
            break;
        }
        for (id, children) in level {
            text += &entry(id, "Switches", children.iter().copied().map(name).collect());
            leaves_below
                .insert(id, children.iter().flat_map(|child| &leaves_below[child]).copied().collect());
            tops.retain(|top| !children.contains(top));
            tops.insert(id);
        }
    }
    if leaves_below.values().map(BTreeSet::len).max().is_some_and(|most| most < leaf_count) {
        let names: BTreeSet<String> = tops.into_iter().map(name).collect();
        text += &format!("\nSwitchName=fabric Switches={}\n", Vec::from_iter(names).join(","));
    }
    text
}

/// `None` for a router, a switch's own engine, a factory description, and anything that is no host name.
fn host_name(node: &Node) -> Option<String> {
    let description = node.description.to_string();
    let word = description.split_whitespace().next()?;
    let is_name = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    let is_host = node.info.node_type() == NodeType::ADAPTER && !node.is_aggregation_node();
    (is_host && is_name && !description.contains("Mellanox Technologies")).then(|| word.to_owned())
}
