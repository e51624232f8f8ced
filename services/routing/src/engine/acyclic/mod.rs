//! Balanced routes on any graph, on one virtual lane.
//!
//! Which turns are allowed decides how good the routes can be, so those are chosen first, by what the traffic asks
//! for. Then, as in Nue (Domke, Hoefler and Matsuoka, 2016), each destination gets a cheapest-path search that closes
//! no cycle, with the turns of a spanning tree set aside so that a way always remains. Later passes route each
//! destination anew. There its former routes are the way that remains, so what was set aside is given up.

mod order;
mod search;
mod tree;

use self::order::Order;
use self::search::Search;
use self::tree::SpanningTree;
use crate::column::Column;
use crate::dependencies::{Dependencies, Turns};
use crate::load::Loads;
use crate::network::{Kind, Network, Target};
use crate::tables::Tables;

/// How many turns the searches for cycles may look at.
const CYCLE_EFFORT: u64 = 200_000_000;
/// How many channels the passes after the first may look at.
const PASS_EFFORT: usize = 150_000_000;
const MOST_PASSES: usize = 4;
/// Passes end when one saves less than this part of the cost.
const NEGLIGIBLE: u64 = 200;

pub fn route(network: &Network, root: u32) -> Tables<'static> {
    let graph = &network.graph;
    let tree = SpanningTree::new(graph, root);
    let mut tables = Tables::empty(network);
    let (mut column, mut former) = (Column::new(graph), Column::new(graph));
    let (services, switches): (Vec<_>, Vec<_>) =
        network.other_targets().into_iter().partition(|target| target.kind == Kind::Service);
    let mut layers: Vec<_> =
        network.host_layers().into_iter().map(|layer| (interleaved(layer), Loads::new(network))).collect();
    layers.push((services, Loads::new(network)));

    let mut order = Order::new(network, &tree);
    let (first, loads) = &mut layers[0];
    order.negotiate(first, &mut tables, loads);
    let mut dependencies = Dependencies::new(graph, &Turns::new(graph), &order.channels(), CYCLE_EFFORT);
    let mut reserved: Vec<(u32, u32)> = tree.turns(graph).chain(order.turns()).collect();
    reserved.retain(|&(channel, onward)| dependencies.admit(channel, onward));
    let mut search = Search::new(network, dependencies);

    for pass in 0..=(PASS_EFFORT / pass_size(network).max(1)).min(MOST_PASSES) {
        if pass == 1 {
            reserved.iter().for_each(|&(channel, onward)| search.dependencies.release(channel, onward));
        }
        let (mut before, mut after) = (0, 0);
        for (layer, loads) in &mut layers {
            search.dependencies.forget_refusals();
            for target in &*layer {
                former.follow(graph, &tables, target);
                before += loads.remove(network, &mut former);
                if pass == 0 {
                    tree.lead(graph, target.home, &mut former);
                }
                loads.apart_from_siblings(network, &tables, target, |loads| {
                    search.grow(loads, target.home, Some(&former), &mut column);
                });
                if pass > 0 {
                    search.release(&mut former);
                }
                after += loads.add(network, &mut column);
                tables.store(graph, target, &column.steps);
            }
        }
        if pass > 0 && before.saturating_sub(after) <= before / NEGLIGIBLE {
            break;
        }
    }
    for target in &switches {
        order.route(&layers[0].1, 0, target.home, &mut column);
        tables.store(graph, target, &column.steps);
    }
    tables
}

/// Whether there is time for a second pass, without which the routes are seldom the best.
pub fn is_affordable(network: &Network) -> bool {
    pass_size(network) <= PASS_EFFORT
}

/// How many channels one pass looks at.
fn pass_size(network: &Network) -> usize {
    network.targets.len() * network.graph.channels.len()
}

/// One host of each switch, then a second of each, so that no switch has the pick of the turns.
fn interleaved(layer: Vec<Target>) -> Vec<Target> {
    let homes = layer.chunk_by(|one, other| one.home == other.home);
    let mut numbered: Vec<(usize, Target)> =
        homes.flat_map(|targets| targets.iter().copied().enumerate()).collect();
    numbered.sort_unstable();
    numbered.into_iter().map(|(_, target)| target).collect()
}
