//! Balanced routes on any graph, on one virtual lane.
//!
//! As in Nue (Domke, Hoefler and Matsuoka, 2016), each destination gets a cheapest-path search that takes no turn
//! which would close a cycle with those taken before, and the turns of one spanning tree are set aside so that a
//! way always remains. A switch that the search cannot reach takes the spanning tree's path, and the others search
//! again around it. Later passes route each destination anew, knowing the load of all the others. There its former
//! routes are the way that remains, so the spanning tree's turns are given up and stand in nobody's way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::shape::ranks_below;
use crate::column::Column;
use crate::dependencies::{Dependencies, Turns};
use crate::graph::{Graph, NONE, Step};
use crate::load::Loads;
use crate::network::{Kind, Network, Target};
use crate::tables::Tables;

/// How many turns the searches for cycles may look at.
const CYCLE_EFFORT: u64 = 1_000_000_000;
/// How many channels the passes after the first may look at.
const PASS_EFFORT: usize = 150_000_000;
const MOST_PASSES: usize = 8;
/// Passes end when one saves less than this part of the cost.
const NEGLIGIBLE: u64 = 2000;

pub fn route(network: &Network, root: u32) -> Tables<'static> {
    let graph = &network.graph;
    let tree = SpanningTree::new(graph, root);
    let mut search = Search::new(network, &tree);
    let mut tables = Tables::empty(network);
    let (mut column, mut former) = (Column::new(graph), Column::new(graph));
    let (services, switches): (Vec<_>, Vec<_>) =
        network.other_targets().into_iter().partition(|target| target.kind == Kind::Service);
    let mut layers: Vec<_> =
        network.host_layers().into_iter().map(|layer| (interleaved(layer), Loads::new(network))).collect();
    layers.push((services, Loads::new(network)));
    for pass in 0..=(PASS_EFFORT / pass_size(network).max(1)).min(MOST_PASSES) {
        if pass == 1 {
            tree.turns(graph).for_each(|(channel, onward)| search.dependencies.release(channel, onward));
        }
        let (mut before, mut after) = (0, 0);
        for (layer, loads) in &mut layers {
            search.dependencies.forget_refusals();
            for target in &*layer {
                if pass == 0 {
                    tree.lead(graph, target.home, &mut former);
                } else {
                    former.follow(graph, &tables, target);
                    before += loads.remove(network, &mut former);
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
        search.grow(&layers[0].1, target.home, None, &mut column);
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

struct SpanningTree {
    ranks: Vec<u32>,
    /// By switch: its channel towards the root.
    upward: Vec<u32>,
}

impl SpanningTree {
    fn new(graph: &Graph, root: u32) -> Self {
        let ranks = ranks_below(graph, &[root]);
        let rank_behind = |&exit: &u32| ranks[graph.channel(exit).to as usize];
        let upward = |switch: u32| {
            let exits = graph.exits(switch).filter(|exit| rank_behind(exit) < ranks[switch as usize]);
            exits.min_by_key(rank_behind).unwrap_or(NONE)
        };
        Self { upward: graph.switches().map(upward).collect(), ranks }
    }

    fn exits(&self, graph: &Graph, switch: u32) -> impl Iterator<Item = u32> {
        graph.exits(switch).filter(move |&exit| {
            let link = graph.channel(exit);
            self.upward[switch as usize] == exit || self.upward[link.to as usize] == link.back
        })
    }

    /// Each as a channel and the one after it.
    fn turns(&self, graph: &Graph) -> impl Iterator<Item = (u32, u32)> {
        graph.switches().flat_map(|switch| self.exits(graph, switch)).flat_map(|channel| {
            let link = graph.channel(channel);
            let onward = self.exits(graph, link.to).filter(move |&onward| onward != link.back);
            onward.map(move |onward| (channel, onward))
        })
    }

    /// The channels in the order of up/down routing, which suits the turns.
    fn order(&self, graph: &Graph) -> Vec<u32> {
        let rank = |switch: u32| i64::from(self.ranks[switch as usize]);
        let mut order: Vec<u32> = (0..graph.channels.len() as u32).collect();
        order.sort_by_key(|&channel| {
            let link = graph.channel(channel);
            if rank(link.to) < rank(link.from) { -rank(link.from) } else { rank(link.from) }
        });
        order
    }

    /// Sets the steps of `column`, and nothing else in it.
    fn lead(&self, graph: &Graph, home: u32, column: &mut Column) {
        let step = |channel| if channel == NONE { Step::NOWHERE } else { graph.step(channel) };
        column.steps.iter_mut().zip(&self.upward).for_each(|(slot, &up)| *slot = step(up));
        let (mut at, mut down) = (home, NONE);
        loop {
            let up = std::mem::replace(&mut column.steps[at as usize], step(down));
            if up == Step::NOWHERE {
                return;
            }
            (at, down) = (up.to, graph.channel(up.channel).back);
        }
    }
}

struct Search<'a> {
    network: &'a Network<'a>,
    graph: &'a Graph,
    dependencies: Dependencies<'a>,
    /// By switch: the cost of its route, or of the best one on offer.
    totals: Vec<u64>,
    offers: BinaryHeap<Reverse<(u64, u32)>>,
}

impl<'a> Search<'a> {
    fn new(network: &'a Network, tree: &SpanningTree) -> Self {
        let graph = &network.graph;
        let mut turns = Turns::new(graph);
        tree.turns(graph).for_each(|(channel, onward)| turns.insert(graph.turn(graph.step(channel), onward)));
        let dependencies = Dependencies::new(graph, &turns, &tree.order(graph), CYCLE_EFFORT);
        Self { network, graph, dependencies, totals: vec![0; graph.len()], offers: BinaryHeap::new() }
    }

    fn onward(&self, column: &Column, exit: u32) -> u32 {
        column.exit(self.graph.channel(exit).to)
    }

    /// Gives up the turns that `grow` held for `column`.
    fn release(&mut self, column: &mut Column) {
        column.carry(self.network, |step, onward, _| self.dependencies.release(step.channel, onward));
    }

    /// Routes every switch to `home`, and holds the turns that adapters' packets take.
    ///
    /// The turns that those take in `fallback` must be held. Without one, the routes are for packets that need
    /// not be kept from deadlock, and nothing is held.
    fn grow(&mut self, loads: &Loads, home: u32, fallback: Option<&Column>, column: &mut Column) {
        let mut forced = Vec::new();
        loop {
            self.spread(loads, home, &forced, column);
            let is_done = fallback.is_none_or(|fallback| !self.force(fallback, column, &mut forced));
            column.carry(self.network, |_, _, _| {});
            for &switch in &column.order[1..] {
                if !(is_done && fallback.is_some() && column.traffic[switch as usize].live) {
                    let exit = column.exit(switch);
                    self.dependencies.release(exit, self.onward(column, exit));
                }
            }
            if is_done {
                break;
            }
        }
        // What is left sends nothing that could deadlock, so any turn will do.
        let mut done = 0;
        while !column.is_whole() {
            for link in self.graph.links(column.order[done]) {
                if column.hops(link.to).is_none() {
                    column.attach(link.to, self.graph.step(link.back));
                }
            }
            done += 1;
        }
    }

    /// Routes the switches that it can, beginning with the exits in `forced`, and holds all their turns.
    fn spread(&mut self, loads: &Loads, home: u32, forced: &[u32], column: &mut Column) {
        column.start(Some(home));
        self.totals.fill(u64::MAX);
        self.totals[home as usize] = 0;
        for &exit in forced {
            self.settle(loads, column, exit);
        }
        for settled in 0..column.order.len() {
            self.invite(loads, column, column.order[settled]);
        }
        while let Some(Reverse((total, exit))) = self.offers.pop() {
            let switch = self.graph.channel(exit).from;
            if column.hops(switch).is_some() || total != self.totals[switch as usize] {
                continue;
            }
            if self.settle(loads, column, exit) {
                self.invite(loads, column, switch);
            } else {
                self.totals[switch as usize] = u64::MAX;
                self.graph.exits(switch).for_each(|exit| self.offer(loads, column, exit));
            }
        }
    }

    fn settle(&mut self, loads: &Loads, column: &mut Column, exit: u32) -> bool {
        let admitted = self.dependencies.admit(exit, self.onward(column, exit));
        if admitted {
            let link = self.graph.channel(exit);
            self.totals[link.from as usize] = self.totals[link.to as usize] + loads.cost(exit);
            column.attach(link.from, self.graph.step(exit));
        }
        admitted
    }

    fn invite(&mut self, loads: &Loads, column: &Column, switch: u32) {
        for link in self.graph.links(switch).iter().filter(|link| column.hops(link.to).is_none()) {
            self.offer(loads, column, link.back);
        }
    }

    #[inline]
    fn offer(&mut self, loads: &Loads, column: &Column, exit: u32) {
        let link = self.graph.channel(exit);
        if column.hops(link.to).is_none() {
            return;
        }
        let total = self.totals[link.to as usize] + loads.cost(exit);
        if total < self.totals[link.from as usize]
            && !self.dependencies.refuses(exit, self.onward(column, exit))
        {
            self.totals[link.from as usize] = total;
            self.offers.push(Reverse((total, exit)));
        }
    }

    /// For each switch with adapters that is stuck, adds the end of its path in `fallback`, from where that first
    /// meets the others. Returns whether there was any.
    fn force(&self, fallback: &Column, column: &Column, forced: &mut Vec<u32>) -> bool {
        let (graph, before) = (self.graph, forced.len());
        let is_stuck = |switch: u32| column.hops(switch).is_none();
        let next = |switch: u32| fallback.steps[switch as usize].to;
        let mut is_forced = vec![false; graph.len()];
        is_forced[column.order[0] as usize] = true;
        forced.iter().for_each(|&exit| is_forced[graph.channel(exit).from as usize] = true);
        for mut at in graph.switches().filter(|&at| is_stuck(at) && self.network.sources[at as usize].live) {
            while is_stuck(next(at)) {
                at = next(at);
            }
            let first = forced.len();
            while !std::mem::replace(&mut is_forced[at as usize], true) {
                forced.push(fallback.exit(at));
                at = next(at);
            }
            forced[first..].reverse();
        }
        forced.len() > before
    }
}
