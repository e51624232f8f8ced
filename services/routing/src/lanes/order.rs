//! The order in which to write changed blocks, where traffic is on several lanes.
//!
//! A LID goes straight from its old entries to its new ones if no mix of them loops, or closes a credit loop with
//! either the old or the new routes. The others lose their changed entries in a first stage, and get the new ones in
//! a second. In between, each of their routes is a part of an old one, and from then on of a new one.

use weft_fabric::{LaneMap, NodeId};
use weft_mad::LinearBlock;

use super::ledger::release;
use super::traffic::Traffic;
use crate::dependencies::Dependencies;
use crate::graph::NONE;
use crate::network::{Network, Target};
use crate::tables::Tables;
use crate::{BlockWrite, Routing};

/// How many turns the searches for cycles may look at in one lane. After that, more LIDs take two stages.
const CYCLE_EFFORT: u64 = 20_000_000;

/// `network` must have every cable, since old routes may use those that new ones avoid. Without a `map` that holds
/// before and after, no LID goes straight.
pub fn write_order(network: &Network, routing: &Routing, map: Option<&LaneMap>) -> Vec<Vec<BlockWrite>> {
    let graph = &network.graph;
    let old = Tables::programmed(network);
    let new = tables_of(network, routing);
    let is_replaced = |switch: u32, lid| {
        old.get(switch, lid) != new.get(switch, lid) && graph.step_at(switch, old.get(switch, lid)).to != NONE
    };
    let is_changed =
        |target: &&Target| graph.switches().any(|at| old.get(at, target.lid) != new.get(at, target.lid));
    let mut risky: Vec<&Target> = network.targets.iter().filter(is_changed).collect();
    if !risky.iter().any(|target| graph.switches().any(|switch| is_replaced(switch, target.lid))) {
        risky.clear();
    } else if let Some(map) = map {
        keep_risky(network, &Traffic::new(network, map), [&old, &new], &mut risky);
    }

    let mut by_block = vec![Vec::new(); routing.top.index() / LinearBlock::LIDS + 1];
    risky.iter().for_each(|target| by_block[target.lid.index() / LinearBlock::LIDS].push(target.lid));
    let mut stages = vec![Vec::new(), Vec::new()];
    for (lids, block) in by_block.iter().zip(0..) {
        for (&id, switch) in graph.nodes.iter().zip(0..) {
            let held = network.fabric.node(id).switch.as_ref().and_then(|it| it.linear.known_block(block));
            if lids.iter().any(|&lid| is_replaced(switch, lid)) {
                let changed = lids.iter().filter(|&&lid| old.get(switch, lid) != new.get(switch, lid));
                let withheld = changed.fold(0, |mask, lid| mask | 1 << (lid.index() % LinearBlock::LIDS));
                stages[0].push(BlockWrite::clearing(id, block, withheld));
            }
            if held != new.rows[switch as usize].as_chunks().0.get(usize::from(block)) {
                stages[1].push(BlockWrite::whole(id, block));
            }
        }
    }
    stages.retain(|stage| !stage.is_empty());
    stages
}

pub fn tables_of<'a>(network: &Network, routing: &'a Routing) -> Tables<'a> {
    let row = |id: &NodeId| routing.tables[id.index()].as_deref().expect("a routed switch").as_slice().into();
    Tables { rows: network.graph.nodes.iter().map(row).collect() }
}

/// Drops the targets that can go straight.
fn keep_risky(network: &Network, traffic: &Traffic, tables: [&Tables; 2], targets: &mut Vec<&Target>) {
    let graph = &network.graph;
    let mut lanes = Vec::new();
    for (level, turns) in tables.iter().flat_map(|tables| traffic.turns(tables).into_iter().enumerate()) {
        let Ok(order) = turns.sorted_channels(graph) else { return };
        if traffic.uses(level) {
            lanes.push((level, Dependencies::new(graph, &turns, &order, CYCLE_EFFORT)));
        }
    }
    let mut mixed = vec![Vec::new(); 16];
    targets.retain(|target| {
        mixed.iter_mut().for_each(Vec::clear);
        if !traffic.follow(tables, target, |level, step, onward| mixed[level].push((step.channel, onward))) {
            return true;
        }
        let refusing = lanes.iter_mut().position(|(level, lane)| !lane.admit_all(&mixed[*level]));
        lanes[..refusing.unwrap_or(0)].iter_mut().for_each(|(level, lane)| release(lane, &mixed[*level]));
        refusing.is_some()
    });
}
