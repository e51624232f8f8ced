//! The cheapest routes to one switch that close no cycle with the turns taken before.
//!
//! A switch that the search cannot reach takes a path that is known to be safe, and the others search again around it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::column::Column;
use crate::dependencies::Dependencies;
use crate::graph::Graph;
use crate::load::Loads;
use crate::network::Network;

pub struct Search<'a> {
    network: &'a Network<'a>,
    graph: &'a Graph,
    pub dependencies: Dependencies<'a>,
    /// By switch: the cost of its route, or of the best one on offer.
    totals: Vec<u64>,
    offers: BinaryHeap<Reverse<(u64, u32)>>,
}

impl<'a> Search<'a> {
    pub fn new(network: &'a Network, dependencies: Dependencies<'a>) -> Self {
        let graph = &network.graph;
        Self { network, graph, dependencies, totals: vec![0; graph.len()], offers: BinaryHeap::new() }
    }

    fn onward(&self, column: &Column, exit: u32) -> u32 {
        column.exit(self.graph.channel(exit).to)
    }

    /// Gives up the turns that `grow` held for `column`.
    pub fn release(&mut self, column: &mut Column) {
        column.carry(self.network, |step, onward, _| self.dependencies.release(step.channel, onward));
    }

    /// Routes every switch to `home`, and holds the turns that adapters' packets take.
    ///
    /// The turns that those take in `fallback` must be held. Without one, the routes are for packets that need
    /// not be kept from deadlock, and nothing is held.
    pub fn grow(&mut self, loads: &Loads, home: u32, fallback: Option<&Column>, column: &mut Column) {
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
