//! Follows the unicast tables.

use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::{Lid, PortNumber};

use super::Violation;

/// The cabled port by which `switch` sends `lid` on, or its port 0.
pub(super) fn exit(fabric: &Fabric, switch: NodeId, lid: Lid) -> Option<PortId> {
    let node = fabric.node(switch);
    let number = node.switch.as_ref()?.linear.port(lid).filter(|_| {
        node.switch_info().is_some_and(|info| lid <= info.with_possible_top().linear_fdb_top())
    })?;
    (number == PortNumber::MANAGEMENT || node.port(number)?.peer.is_some()).then_some(switch.port(number))
}

/// Every adapter reaches every LID, every switch reaches the SM, and traffic between adapters has no credit loop.
pub fn routes(fabric: &Fabric) -> Result<(), Violation> {
    credit_loop(&waits(fabric)?)
        .map_or(Ok(()), |port| Err(Violation(format!("a credit loop holds {}", fabric.describe(port)))))
}

/// Fails unless every packet arrives.
pub(super) fn waits(fabric: &Fabric) -> Result<BTreeSet<(PortId, PortId)>, Violation> {
    let is_switch = |id: NodeId| fabric.node(id).is_switch();
    let switches: Vec<NodeId> = fabric.switches().map(|(id, _)| id).collect();
    let has_adapter = |id: &NodeId| {
        fabric.node(*id).ports.iter().any(|port| port.peer.is_some_and(|peer| !is_switch(peer.node)))
    };
    let edges: Vec<NodeId> = switches.iter().copied().filter(has_adapter).collect();

    // A packet that holds a buffer of the first link can wait for one of the second.
    let mut waits = BTreeSet::<(PortId, PortId)>::new();
    let mut walked_for = vec![Lid::NONE; fabric.slots().len()];
    for (target, port) in fabric.end_ports() {
        for lid in port.lids().into_iter().flat_map(|range| range.lids()) {
            let others = if fabric.local == Some(target) { &switches[..] } else { &[] };
            for (order, &start) in edges.iter().chain(others).enumerate() {
                let is_data = order < edges.len() && !is_switch(target.node);
                let fault = |what: &str, at: NodeId| {
                    let [start, at] = [start, at].map(|id| fabric.node(id).description);
                    Violation(format!(
                        "from \"{start}\", LID {lid} of {} {what} at \"{at}\"",
                        fabric.describe(target)
                    ))
                };
                let (mut at, mut held, mut path) = (start, None, Vec::new());
                loop {
                    let out = exit(fabric, at, lid).ok_or_else(|| fault("is dropped", at))?;
                    waits.extend(held.filter(|_| is_data).map(|held| (held, out)));
                    if path.contains(&at) {
                        return Err(fault("loops", at));
                    } else if std::mem::replace(&mut walked_for[at.index()], lid) == lid {
                        break;
                    }
                    path.push(at);
                    match fabric.port(out).peer.unwrap_or(out) {
                        next if next.node == target.node && fabric.port(next).guid == port.guid => break,
                        next if next != out && is_switch(next.node) => (at, held) = (next.node, Some(out)),
                        _ => return Err(fault("goes to the wrong port", at)),
                    }
                }
            }
        }
    }
    Ok(waits)
}

/// Frees each link for which nothing waits. Any that are left are in a cycle, or behind one.
pub(super) fn credit_loop<Link: Copy + Ord>(waits: &BTreeSet<(Link, Link)>) -> Option<Link> {
    let mut waiters = BTreeMap::<Link, usize>::new();
    let mut wanted = BTreeMap::<Link, Vec<Link>>::new();
    for &(held, next) in waits {
        *waiters.entry(next).or_default() += 1;
        wanted.entry(held).or_default().push(next);
    }
    let mut free: Vec<Link> = wanted.keys().copied().filter(|link| !waiters.contains_key(link)).collect();
    while let Some(link) = free.pop() {
        for next in wanted.remove(&link).unwrap_or_default() {
            let count = waiters.entry(next).or_default();
            *count -= 1;
            free.extend((*count == 0).then_some(next));
        }
    }
    wanted.into_keys().next()
}

/// No packet for one of `lids` circles for ever. Unlike `routes`, this should hold in the middle of a repair too.
pub fn forwarding_loops(fabric: &Fabric, lids: impl IntoIterator<Item = Lid>) -> Result<(), Violation> {
    let switches: Vec<NodeId> = fabric.switches().map(|(id, _)| id).collect();
    for lid in lids {
        let mut walked_from = vec![None; fabric.slots().len()];
        for &start in &switches {
            let next = |&at: &NodeId| Some(fabric.port(exit(fabric, at, lid)?).peer?.node);
            for at in std::iter::successors(Some(start), next) {
                match walked_from[at.index()] {
                    None => walked_from[at.index()] = Some(start),
                    Some(earlier) if earlier != start => break,
                    Some(_) => {
                        return Err(Violation(format!(
                            "LID {lid} loops at \"{}\"",
                            fabric.node(at).description
                        )));
                    }
                }
            }
        }
    }
    Ok(())
}
