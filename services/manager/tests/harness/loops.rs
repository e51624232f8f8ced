//! Watches every write of a forwarding block for a loop that it closes.

use std::collections::BTreeMap;
use std::iter::successors;

use weft_fabric::{Fabric, NodeId};
use weft_mad::{AttributeId, Lid, LinearBlock};
use weft_sim::Simulator;

use super::{Violations, report};

const NO_LOOP: &str = "no forwarding loop";

/// A moved cable can make a loop by itself, so only the entries that a write changes are held against it.
pub(super) fn watch(sim: &Simulator, violations: Violations) {
    let mut written: BTreeMap<(NodeId, u32), LinearBlock> = BTreeMap::new();
    sim.observe(move |fabric, write| {
        if write.attribute != AttributeId::LINEAR_FORWARDING_TABLE {
            return;
        }
        let (switch, block) = (write.port.node, write.data.read::<LinearBlock>());
        let before = written.insert((switch, write.modifier), block).unwrap_or(LinearBlock::UNROUTED);
        let changed = (0..LinearBlock::LIDS).filter(|&index| before.0[index] != block.0[index]);
        let mut lids = changed.map(|index| Lid((write.modifier as usize * LinearBlock::LIDS + index) as u16));
        if let Some(lid) = lids.find(|&lid| comes_back(fabric, switch, lid)) {
            let name = fabric.node(switch).description;
            report(
                &violations,
                format!("{NO_LOOP}: after a write to \"{name}\", LID {lid} comes back to it"),
            );
        }
    });
}

fn comes_back(fabric: &Fabric, switch: NodeId, lid: Lid) -> bool {
    let next = |&at: &NodeId| {
        let node = fabric.node(at);
        node.switch_info().filter(|info| lid <= info.linear_fdb_top())?;
        Some(node.port(node.switch.as_ref()?.linear.port(lid)?)?.peer?.node)
    };
    successors(next(&switch), next).take(fabric.slots().len()).any(|at| at == switch)
}
