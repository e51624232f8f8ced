//! Balanced routes on any graph, on one virtual lane.
//!
//! As in Nue (Domke, Hoefler and Matsuoka, 2016), each destination gets a cheapest-path search that takes no turn
//! which would close a cycle with those taken before, and the turns of one spanning tree are set aside so that a
//! way always remains. A switch that the search cannot reach takes the spanning tree's path, and the others search
//! again around it. Later passes route each destination anew, knowing the load of all the others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::shape::ranks_below;
use crate::column::Column;
use crate::dependencies::{Dependencies, Turns};
use crate::graph::{Graph, NONE};
use crate::load::Loads;
use crate::network::{Network, Target};
use crate::tables::Tables;

/// How many turns the searches for cycles may look at.
const CYCLE_EFFORT: u64 = 1_000_000_000;
/// How many channels the passes after the first may look at.
const PASS_EFFORT: usize = 60_000_000;
const MOST_PASSES: usize = 8;

pub fn route(network: &Network, root: u32) -> Tables<'static> {
    let graph = &network.graph;
    let mut search = Search::new(graph, root);
    let mut tables = Tables::empty(network);
    let (mut column, mut former) = (Column::new(graph), Column::new(graph));
    let layers = network.host_layers();
    let pass_size = layers.iter().map(Vec::len).sum::<usize>() * graph.channels.len();
    let passes = (PASS_EFFORT / pass_size.max(1)).min(MOST_PASSES);
    let mut loads = Loads::new(network);
    for layer in layers {
        let layer = interleaved(layer);
        loads = Loads::new(network);
        for pass in 0..=passes {
            search.dependencies.forget_refusals();
            for target in &layer {
                if pass > 0 {
                    former.follow(graph, &tables, target);
                    loads.remove(network, &mut former);
                    search.release(&former);
                }
                loads.apart_from_siblings(network, &tables, target, |loads| {
                    search.grow(loads, target.home, &mut column);
                });
                loads.add(network, &mut column);
                tables.store(graph, target, &column.steps);
            }
        }
    }
    for targets in network.other_targets().chunk_by(|one, other| one.home == other.home) {
        search.grow(&loads, targets[0].home, &mut column);
        for target in targets {
            tables.store(graph, target, &column.steps);
        }
    }
    tables
}

/// One host of each switch, then a second of each, so that no switch has the pick of the turns.
fn interleaved(layer: Vec<Target>) -> Vec<Target> {
    let homes = layer.chunk_by(|one, other| one.home == other.home);
    let mut numbered: Vec<(usize, Target)> =
        homes.flat_map(|targets| targets.iter().copied().enumerate()).collect();
    numbered.sort_unstable();
    numbered.into_iter().map(|(_, target)| target).collect()
}

struct Search<'a> {
    graph: &'a Graph,
    dependencies: Dependencies<'a>,
    /// By switch: its channel towards the root of the spanning tree.
    escapes: Vec<u32>,
    /// By switch: the cost of its route, or of the best one on offer.
    totals: Vec<u64>,
    offers: BinaryHeap<Reverse<(u64, u32)>>,
}

impl<'a> Search<'a> {
    fn new(graph: &'a Graph, root: u32) -> Self {
        let ranks = ranks_below(graph, &[root]);
        let rank = |switch: u32| i64::from(ranks[switch as usize]);
        let escape = |switch: u32| {
            let upward = graph.exits(switch).filter(|&exit| rank(graph.channel(exit).to) < rank(switch));
            upward.min_by_key(|&exit| rank(graph.channel(exit).to)).unwrap_or(NONE)
        };
        let escapes: Vec<u32> = graph.switches().map(escape).collect();
        let mut turns = Turns::new(graph);
        for switch in graph.switches() {
            let in_tree = |&exit: &u32| {
                let link = graph.channel(exit);
                escapes[switch as usize] == exit || escapes[link.to as usize] == link.back
            };
            let exits: Vec<u32> = graph.exits(switch).filter(in_tree).collect();
            for &entry in &exits {
                for &exit in exits.iter().filter(|&&exit| exit != entry) {
                    turns.insert(graph.turn(graph.step(graph.channel(entry).back), exit));
                }
            }
        }
        // The order of up/down routing, which suits the spanning tree.
        let mut order: Vec<u32> = (0..graph.channels.len() as u32).collect();
        order.sort_by_key(|&channel| {
            let link = graph.channel(channel);
            if rank(link.to) < rank(link.from) { -rank(link.from) } else { rank(link.from) }
        });
        let dependencies = Dependencies::new(graph, &turns, &order, CYCLE_EFFORT);
        Self { graph, dependencies, escapes, totals: vec![0; graph.len()], offers: BinaryHeap::new() }
    }

    fn onward(&self, column: &Column, exit: u32) -> u32 {
        column.exit(self.graph.channel(exit).to)
    }

    fn release(&mut self, column: &Column) {
        for &switch in &column.order[1..] {
            let exit = column.exit(switch);
            self.dependencies.release(exit, self.onward(column, exit));
        }
    }

    /// Routes every switch to `home`, and holds the turns taken.
    fn grow(&mut self, loads: &Loads, home: u32, column: &mut Column) {
        let mut forced = Vec::new();
        loop {
            column.start(Some(home));
            self.totals.fill(u64::MAX);
            self.totals[home as usize] = 0;
            for &exit in &forced {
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
            if column.is_whole() {
                return;
            }
            self.release(column);
            self.force_escapes(column, home, &mut forced);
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

    /// Adds the spanning tree's paths from the switches that are stuck next to one that is not, nearest `home` first.
    fn force_escapes(&self, column: &Column, home: u32, forced: &mut Vec<u32>) {
        let graph = self.graph;
        let mut homeward = self.escapes.clone();
        let (mut at, mut down) = (home, NONE);
        loop {
            let up = std::mem::replace(&mut homeward[at as usize], down);
            if up == NONE {
                break;
            }
            (at, down) = (graph.channel(up).to, graph.channel(up).back);
        }
        let next = |switch: u32| graph.channel(homeward[switch as usize]).to;
        let mut is_forced = vec![false; graph.len()];
        is_forced[home as usize] = true;
        forced.iter().for_each(|&exit| is_forced[graph.channel(exit).from as usize] = true);
        for stuck in
            graph.switches().filter(|&at| column.hops(at).is_none() && column.hops(next(at)).is_some())
        {
            let (first, mut at) = (forced.len(), stuck);
            while !std::mem::replace(&mut is_forced[at as usize], true) {
                forced.push(homeward[at as usize]);
                at = next(at);
            }
            forced[first..].reverse();
        }
    }
}
