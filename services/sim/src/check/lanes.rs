//! Credit loops where traffic is on several lanes, by the SL-to-VL tables that the switches really hold.

use std::collections::BTreeSet;

use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::{Lid, MulticastBlock};

use super::unicast::{credit_loop, exit};
use super::{Violation, forwards};

/// No credit loop among the packets between adapters, their replies, and multicast on service level 0. `level` gives
/// the service level of a path, from one end port to another. Packets that are dropped on the way count too, so this
/// should hold in the middle of a repair.
pub fn lane_loops(fabric: &Fabric, level: impl Fn(PortId, PortId) -> u8) -> Result<(), Violation> {
    let is_switch = |port: PortId| fabric.node(port.node).is_switch();
    let is_trunk = |port: &PortId| fabric.port(*port).peer.is_some_and(is_switch);
    let lane = |port: PortId, level: u8| {
        let (table, info) = (fabric.port(port).sl_to_vl, fabric.port(port).info.unwrap_or_default());
        let lane = table.map(|table| table.lanes()[usize::from(level)]);
        let lane = lane.filter(|&lane| info.operational_vls().count().is_some_and(|count| lane < count));
        let fault = || Violation(format!("{} has no lane for service level {level}", fabric.describe(port)));
        Ok::<_, Violation>((port, lane.ok_or_else(fault)?))
    };
    let adapters = fabric.end_ports().filter(|&(id, _)| !is_switch(id) && is_trunk(&id));
    let adapters =
        Vec::from_iter(adapters.filter_map(|(id, port)| Some((id, port.peer?.node, port.lids()?))));

    let mut waits = BTreeSet::new();
    for &(source, entrance, _) in &adapters {
        for &(target, _, lids) in &adapters {
            for (lid, level) in
                lids.lids().flat_map(|lid| [(lid, level(source, target)), (lid, level(target, source))])
            {
                let leave = |at| exit(fabric, at, lid).filter(is_trunk);
                let route = std::iter::successors(leave(entrance), |&out| leave(fabric.port(out).peer?.node));
                let route: Vec<_> = route.take(64).map(|out| lane(out, level)).collect::<Result<_, _>>()?;
                waits.extend(route.windows(2).map(|pair| (pair[0], pair[1])));
            }
        }
    }
    for mlid in multicast_lids(fabric) {
        let branches = |id: NodeId| {
            let numbers =
                fabric.node(id).port_numbers().filter(move |&number| forwards(fabric.node(id), mlid, number));
            numbers.map(move |number| id.port(number)).filter(is_trunk)
        };
        for held in fabric.switches().flat_map(|(node, _)| branches(node)) {
            let Some(far) = fabric.port(held).peer else { continue };
            for wanted in branches(far.node).filter(|&wanted| wanted != far) {
                waits.insert((lane(held, 0)?, lane(wanted, 0)?));
            }
        }
    }
    credit_loop(&waits).map_or(Ok(()), |(port, lane)| {
        Err(Violation(format!("a credit loop holds lane {lane} of {}", fabric.describe(port))))
    })
}

fn multicast_lids(fabric: &Fabric) -> impl Iterator<Item = Lid> {
    let tables = fabric.switches().filter_map(|(_, node)| node.switch.as_ref());
    let blocks =
        tables.flat_map(|switch| switch.multicast.keys().map(|&(block, _)| block + 1)).max().unwrap_or(0);
    (0..blocks * MulticastBlock::MLIDS as u16).map(|offset| Lid(Lid::FIRST_MULTICAST.0 + offset))
}
