//! How large a described fabric may be. A short line can ask for much memory, so the size of a file is no bound.

use std::collections::VecDeque;

use weft_mad::{DirectedRoute, Lid};

use crate::{Fabric, NodeId};

/// A dump of a subnet that uses every LID is under half of this.
pub const FILE_MEBIBYTES: u64 = 128;
/// Each takes a LID.
const NODES: usize = Lid::LAST_UNICAST.0 as usize;
/// Each holds a table of all LIDs. A fat tree that uses every LID has under 6,000.
const SWITCHES: usize = 8192;
const PORTS: usize = 1 << 20;

/// Counts what a file describes, before memory is taken for it.
#[derive(Default)]
pub(super) struct Census {
    nodes: usize,
    switches: usize,
    ports: usize,
    cable_ends: usize,
}

impl Census {
    pub fn add_node(&mut self, is_switch: bool, port_count: u8) -> Result<(), String> {
        count(&mut self.nodes, 1, NODES, "nodes")?;
        count(&mut self.switches, is_switch.into(), SWITCHES, "switches")?;
        count(&mut self.ports, port_count.into(), PORTS, "ports")
    }

    pub fn add_cable_end(&mut self) -> Result<(), String> {
        count(&mut self.cable_ends, 1, PORTS, "lines for cables")
    }
}

fn count(total: &mut usize, more: usize, limit: usize, what: &str) -> Result<(), String> {
    *total += more;
    if *total > limit {
        return Err(format!("a topology may have {limit} {what} at most; give one subnet at a time"));
    }
    Ok(())
}

/// Refuses switches that are so far apart that no port, wherever it is, has a directed route to both.
pub(super) fn check_depth(fabric: &Fabric) -> Result<(), String> {
    const REACH: usize = DirectedRoute::MAX_HOPS;
    let mut is_seen = vec![false; fabric.slots().len()];
    for (start, first) in fabric.switches() {
        let mut queue = VecDeque::<(NodeId, usize)>::from([(start, 0)]);
        while let Some((id, hops)) = queue.pop_front() {
            let node = fabric.node(id);
            if !node.is_switch() || std::mem::replace(&mut is_seen[id.index()], true) {
                continue;
            }
            if hops > 2 * REACH {
                return Err(format!(
                    "\"{}\" and \"{}\" are {hops} cables apart, and a subnet manager reaches only {REACH} each way; \
                     add cables, or choose a rounder shape",
                    first.description, node.description
                ));
            }
            queue.extend(node.ports.iter().filter_map(|port| Some((port.peer?.node, hops + 1))));
        }
    }
    Ok(())
}
