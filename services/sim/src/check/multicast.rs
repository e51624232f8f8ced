//! Follows the multicast tables.

use std::collections::BTreeSet;

use weft_fabric::{Fabric, Node, PortId};
use weft_mad::{Capabilities, Lid, MulticastBlock, PortNumber};

use super::Violation;

/// The end ports that get a packet that the end port `sender` sends to `group`. It is a violation for a switch or
/// a port to get it twice.
pub fn multicast_receivers(
    fabric: &Fabric,
    sender: PortId,
    group: Lid,
) -> Result<BTreeSet<PortId>, Violation> {
    let first = if fabric.node(sender.node).is_switch() { Some(sender) } else { fabric.port(sender).peer };
    let mut arrivals = Vec::from_iter(first);
    let (mut receivers, mut switches) = (BTreeSet::new(), BTreeSet::new());
    while let Some(entry) = arrivals.pop() {
        let node = fabric.node(entry.node);
        if !if node.is_switch() { switches.insert(entry.node) } else { receivers.insert(entry) } {
            return Err(Violation(format!("MLID {:#x} reaches {} twice", group.0, fabric.describe(entry))));
        }
        for exit in node.port_numbers().filter(|&exit| exit != entry.number && forwards(node, group, exit)) {
            if exit == PortNumber::MANAGEMENT {
                receivers.insert(entry.node.port(exit));
            }
            arrivals.extend(node.ports[exit.index()].peer);
        }
    }
    Ok(receivers)
}

pub fn forwards(node: &Node, group: Lid, exit: PortNumber) -> bool {
    let (Some(switch), Some(index)) = (&node.switch, group.index().checked_sub(Lid::FIRST_MULTICAST.index()))
    else {
        return false;
    };
    let is_above_top = node.ports[0].has(Capabilities::MULTICAST_FDB_TOP)
        && switch.info.is_some_and(|info| group > info.multicast_fdb_top());
    let key = ((index / MulticastBlock::MLIDS) as u16, (exit.index() / MulticastBlock::PORTS) as u8);
    let mask = switch.multicast.get(&key).map_or(0, |block| block.masks()[index % MulticastBlock::MLIDS]);
    !is_above_top && mask >> (exit.index() % MulticastBlock::PORTS) & 1 != 0
}
