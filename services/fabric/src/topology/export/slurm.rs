//! The switches and hosts of a fabric, as Slurm's scheduler takes them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::Source;
use crate::{Node, NodeId, Subnet, hosts};

const HEADING: &str = "# Written by Weft. A host's name is the first word of its adapter's name.\n";

struct Switch {
    name: String,
    comment: Option<String>,
    is_leaf: bool,
    /// Its hosts, or else its children.
    members: BTreeSet<String>,
}

/// Slurm's `topology.conf` for the tree plugin.
pub fn slurm<'a>(source: impl Into<Source<'a>>) -> String {
    let (left_out, switches) = tree(source.into());
    let entry = |Switch { name, comment, is_leaf, members }| {
        let comment = comment.map(|comment| format!("# {comment}\n")).unwrap_or_default();
        format!(
            "\n{comment}SwitchName={name} {}={}\n",
            if is_leaf { "Nodes" } else { "Switches" },
            members.iter().join(",")
        )
    };
    format!("{HEADING}{left_out}{}", switches.into_iter().map(entry).join(""))
}

/// Slurm's `topology.conf` for the block plugin.
pub fn slurm_blocks(subnet: &Subnet) -> String {
    let (blocks, sizes) = blocks(subnet);
    let lines = blocks.iter().map(|(name, hosts)| format!("BlockName={name} Nodes={hosts}\n")).join("");
    format!("{HEADING}{}\n{lines}BlockSizes={sizes}\n", tree(subnet.into()).0)
}

/// Slurm's `topology.yaml`, with a topology named `tree`, which is the default, and one named `blocks`.
pub fn slurm_yaml(subnet: &Subnet) -> String {
    let ((left_out, switches), (blocks, sizes)) = (tree(subnet.into()), blocks(subnet));
    let switches = switches.iter().map(|Switch { name, is_leaf, members, .. }| {
        let key = if *is_leaf { "nodes" } else { "children" };
        format!(
            "      - switch: {name}\n        {key}: \"{}\"\n",
            hosts::hostlist(members.iter().map(String::as_str))
        )
    });
    let blocks =
        blocks.iter().map(|(name, hosts)| format!("      - block: {name}\n        nodes: \"{hosts}\"\n"));
    format!(
        "{HEADING}{left_out}---\n- topology: tree\n  cluster_default: true\n  tree:\n    switches:\n{}\
         - topology: blocks\n  cluster_default: false\n  block:\n    block_sizes: [{sizes}]\n    blocks:\n{}",
        switches.format(""),
        blocks.format("")
    )
}

/// A block for each leaf with its list of hosts, and the sizes. Slurm joins neighbouring blocks, two by two, so a spine
/// block is a size of its own only where each has the same power of two of leaves.
fn blocks(subnet: &Subnet) -> (Vec<(String, String)>, String) {
    let hosts = hosts::hosts(subnet);
    let places = hosts::Places::new(subnet.fabric(), &hosts);
    let placed = hosts
        .iter()
        .filter_map(|host| Some(((places.block(host)?, places.leaf(host)?), host.name.as_deref()?)));
    let leaves = BTreeMap::from_iter(placed.into_group_map());
    let base = leaves.values().map(Vec::len).min().unwrap_or(1);
    let per_block = leaves.keys().counts_by(|&(block, _)| block).into_values().all_equal_value().ok();
    let larger = per_block.filter(|&count| count > 1 && count.is_power_of_two()).map(|count| base * count);
    let blocks =
        leaves.into_iter().map(|((_, leaf), names)| (hosts::switch_name(leaf), hosts::hostlist(names)));
    (blocks.collect(), [base].into_iter().chain(larger).join(","))
}

/// A switch with hosts is a leaf, and any other is the parent of
/// its neighbours that are nearer to one. If no switch is then above every leaf, `fabric` is added above them all.
/// The text has a comment for each node that is left out.
fn tree(source @ Source { fabric, .. }: Source) -> (String, Vec<Switch>) {
    // A backslash at the end would join the next line to the comment.
    let comment = |id: NodeId| source.name(fabric.node(id)).replace('\\', "/");
    let neighbours = |id: NodeId| fabric.node(id).ports.iter().filter_map(|port| Some(port.peer?.node));
    let name = |id: NodeId| hosts::switch_name(fabric.node(id).guid());
    let entry = |id: NodeId, is_leaf, members| Switch {
        name: name(id),
        comment: Some(comment(id)),
        is_leaf,
        members,
    };

    let mut switches = Vec::new();
    let mut leaves_below = BTreeMap::<NodeId, BTreeSet<NodeId>>::new();
    for (id, _) in fabric.switches() {
        let hosts: BTreeSet<_> =
            neighbours(id).filter_map(|peer| host_name(source, fabric.node(peer)).ok()).collect();
        if !hosts.is_empty() {
            switches.push(entry(id, true, hosts));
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
            switches.push(entry(id, false, children.iter().copied().map(name).collect()));
            leaves_below
                .insert(id, children.iter().flat_map(|child| &leaves_below[child]).copied().collect());
            tops.retain(|top| !children.contains(top));
            tops.insert(id);
        }
    }
    if leaves_below.values().map(BTreeSet::len).max().is_some_and(|most| most < leaf_count) {
        let members = tops.into_iter().map(name).collect();
        switches.push(Switch { name: "fabric".to_owned(), comment: None, is_leaf: false, members });
    }

    let left_out = fabric.nodes().filter_map(|(id, node)| {
        let reason = match host_name(source, node) {
            _ if leaves_below.contains_key(&id) => return None,
            Ok(_) if neighbours(id).any(|peer| fabric.node(peer).is_switch()) => return None,
            Ok(_) => "it is cabled to no switch",
            Err(_) if node.is_switch() => "it leads to no named host",
            Err(reason) => reason,
        };
        Some(format!("# Left out: {} \"{}\": {reason}\n", node.guid(), comment(id)))
    });
    (left_out.collect(), switches)
}

/// The error says why the node has none.
fn host_name(source: Source, node: &Node) -> Result<String, &'static str> {
    if !hosts::is_host_adapter(node) {
        return Err("it is no host");
    }
    let name = hosts::host_name(&source.name(node)).map(str::to_owned);
    name.ok_or("that starts with no host name; give it one in the node-name map")
}
