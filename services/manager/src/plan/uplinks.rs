//! What drains leave of the cables from each leaf to other switches.

use std::collections::BTreeSet;

use weft_fabric::hosts::is_host_adapter;
use weft_fabric::{Policy, PortId};
use weft_mad::PortNumber;

use super::routes;
use crate::model::Model;
use crate::values::report::Uplinks;

/// The leaves at which routes could use fewer uplinks under `new`, those with the smallest share first.
pub fn lessened(model: &Model, old: &Policy, new: &Policy) -> Vec<Uplinks> {
    if old.ports == new.ports {
        return Vec::new();
    }
    let (fabric, [before, after]) = (&model.fabric, [old, new].map(|policy| routes::avoided(model, policy)));
    let mut leaves = Vec::new();
    for (id, node) in fabric.switches() {
        let peers = || {
            node.port_numbers().filter_map(|number| Some([id.port(number), node.ports[number.index()].peer?]))
        };
        let uplinks = || peers().filter(|[_, far]| fabric.node(far.node).is_switch());
        let usable = |avoid: &BTreeSet<PortId>| {
            let is_usable =
                |&end: &PortId| !avoid.contains(&end) && !avoid.contains(&fabric.end_port_of(end));
            uplinks().filter(|ends| ends.iter().all(is_usable)).count()
        };
        if peers().any(|[_, far]| is_host_adapter(fabric.node(far.node))) && usable(&after) < usable(&before)
        {
            let (switch, name) = (fabric.key(id.port(PortNumber::MANAGEMENT)), new.node_name(node));
            leaves.push(Uplinks { switch, name, left: usable(&after), total: uplinks().count() });
        }
    }
    leaves.sort_by(|one, other| {
        (one.left * other.total).cmp(&(other.left * one.total)).then(one.name.cmp(&other.name))
    });
    leaves
}
