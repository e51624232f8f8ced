//! A fabric as text for other tools. Hosts choose their own descriptions, so each format gets them with
//! whatever it would take for syntax removed.

mod slurm;

use weft_mad::{Lid, NodeType, PortInfo, SMP_DATA_SIZE, SwitchInfo};

pub use self::slurm::{slurm, slurm_blocks, slurm_yaml};
use crate::{Fabric, Node, Policy, PortId, Subnet};

/// What is exported: a subnet, whose nodes go by the node-name map, or a bare fabric.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    fabric: &'a Fabric,
    policy: Option<&'a Policy>,
}

impl<'a> From<&'a Fabric> for Source<'a> {
    fn from(fabric: &'a Fabric) -> Self {
        Self { fabric, policy: None }
    }
}

impl<'a> From<&'a Subnet> for Source<'a> {
    fn from(subnet: &'a Subnet) -> Self {
        Self { fabric: subnet.fabric(), policy: Some(&subnet.policy) }
    }
}

impl Source<'_> {
    fn name(self, node: &Node) -> String {
        self.policy.map_or_else(|| node.description.to_string(), |policy| policy.node_name(node))
    }
}

/// In ibnetdiscover's format. The SM's node comes first, which is where ibsim attaches a client by default.
pub fn ibnetdiscover<'a>(source: impl Into<Source<'a>>) -> String {
    let source @ Source { fabric, .. } = source.into();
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
        text += &node_record(source, node);
        for near in node.port_numbers().map(|number| id.port(number)) {
            text.extend(fabric.port(near).peer.map(|far| cable_record(source, near, far)));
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
fn record_description(source: Source, node: &Node) -> String {
    let mut name = source.name(node).replace('"', "'").replace(char::REPLACEMENT_CHARACTER, "?");
    name.truncate(name.floor_char_boundary(SMP_DATA_SIZE));
    name
}

fn address(info: Option<PortInfo>) -> String {
    let info = info.unwrap_or_default();
    format!("lid {} lmc {}", info.lid(), info.lmc())
}

fn node_record(source: Source, node: &Node) -> String {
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
        record_description(source, node),
    )
}

fn cable_record(source: Source, near: PortId, far: PortId) -> String {
    let fabric = source.fabric;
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
        record_description(source, peer).replace('=', ":"),
        fabric.port(fabric.end_port_of(far)).info.map_or(Lid::NONE, |info| info.lid()),
        link(fabric, near).unwrap_or_else(|| "??".to_owned()),
    )
}

fn link(fabric: &Fabric, port: PortId) -> Option<String> {
    Some(format!("{}{}", fabric.port(port).info?.link_width_active().name()?, fabric.speed(port)?))
}

/// An undirected graph for Graphviz: switches are boxes, and each cable is an edge with its port numbers.
pub fn graphviz<'a>(source: impl Into<Source<'a>>) -> String {
    let source @ Source { fabric, .. } = source.into();
    let mut text = "graph fabric {\n".to_owned();
    for (_, node) in fabric.nodes() {
        let label = source.name(node).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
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
