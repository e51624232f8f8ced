//! The switches and hosts of a fabric, as Slurm's scheduler takes them.

use std::collections::{BTreeMap, BTreeSet};

use super::Source;
use crate::{Node, NodeId, hosts};

/// Slurm's `topology.conf` for the tree plugin. A switch with hosts is a leaf, and any other is the parent of
/// its neighbours that are nearer to one. If no switch is then above every leaf, `fabric` is added above them all.
/// Comments at the top name each node that is left out.
pub fn slurm<'a>(source: impl Into<Source<'a>>) -> String {
    let source @ Source { fabric, .. } = source.into();
    // A backslash at the end would join the next line to the comment.
    let comment = |id: NodeId| source.name(fabric.node(id)).replace('\\', "/");
    let neighbours = |id: NodeId| fabric.node(id).ports.iter().filter_map(|port| Some(port.peer?.node));
    let name = |id: NodeId| format!("sw-{:016x}", fabric.node(id).guid().0);
    let entry = |id: NodeId, key: &str, members: BTreeSet<String>| {
        format!("\n# {}\nSwitchName={} {key}={}\n", comment(id), name(id), Vec::from_iter(members).join(","))
    };

    let mut text = String::new();
    let mut leaves_below = BTreeMap::<NodeId, BTreeSet<NodeId>>::new();
    for (id, _) in fabric.switches() {
        let hosts: BTreeSet<_> =
            neighbours(id).filter_map(|peer| host_name(source, fabric.node(peer)).ok()).collect();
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
    let heading = "# Written by Weft. A host's name is the first word of its adapter's name.\n".to_owned();
    heading + &left_out.collect::<String>() + &text
}

/// The error says why the node has none.
fn host_name(source: Source, node: &Node) -> Result<String, &'static str> {
    if !hosts::is_host_adapter(node) {
        return Err("it is no host");
    }
    let name = hosts::host_name(&source.name(node)).map(str::to_owned);
    name.ok_or("that starts with no host name; give it one in the node-name map")
}
