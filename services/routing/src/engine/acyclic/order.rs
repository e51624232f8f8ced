//! Finds an order of the channels that suits the traffic. Routes that only ever turn into a later channel have no
//! credit loop.
//!
//! Routes and order adapt to each other in rounds. Some destinations are routed, at a price for each turn into an
//! earlier channel. Then each channel moves to the place where the fewest routes turn backwards through it. The price
//! rises, so the turns that can be done without go first. A backward turn that is taken all the same gains weight,
//! until the order gives way to it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::tree::SpanningTree;
use crate::column::Column;
use crate::graph::{Graph, NONE, Step};
use crate::load::Loads;
use crate::network::{Network, Target};
use crate::tables::Tables;

const ROUNDS: usize = 64;
/// How often each destination is routed, if `ROUTING_EFFORT` channels may be looked at.
const PASSES: usize = 5;
const ROUTING_EFFORT: usize = 100_000_000;
/// How often each channel moves in a round, if `MOVING_EFFORT` turns may be looked at in all.
const MOVES: usize = 2;
const MOVING_EFFORT: usize = 4_000_000;
/// The price of a backward turn in the first round, in mean channels, and its rise in each round.
const PRICE: (f64, f64) = (0.1, 1.06);
/// The noise in the choice of a place, which gets the order out of ruts, in mean loads; and its fall in each round.
const NOISE: (f64, f64) = (0.5, 0.965);
/// The weight that a backward turn gains from one pair of hosts, as a multiple of its price.
const INSISTENCE: f64 = 3.0;
/// The weight of a turn of the spanning tree, for each host.
const TREE_WEIGHT: u32 = 100;
/// After every channel's place.
const END: u64 = 1 << 62;

pub struct Order<'a> {
    network: &'a Network<'a>,
    graph: &'a Graph,
    /// By channel, far apart.
    places: Vec<u64>,
    /// By turn: the pairs of hosts that take it, and the weight that it has gained.
    weights: Vec<u32>,
    /// Seeded, so that the tables repeat.
    random: Xoshiro256PlusPlus,
    totals: Vec<u64>,
    /// Each a total, and in the last 16 bits a switch. A switch takes a LID, so there are no more.
    offers: BinaryHeap<Reverse<u64>>,
}

impl<'a> Order<'a> {
    /// The turns of `tree` will be allowed whatever the order, so they weigh much from the start.
    pub fn new(network: &'a Network, tree: &SpanningTree) -> Self {
        let graph = &network.graph;
        let mut order = Self {
            network,
            graph,
            places: vec![0; graph.channels.len()],
            weights: vec![0; graph.turn_count()],
            random: Xoshiro256PlusPlus::seed_from_u64(0),
            totals: vec![0; graph.len()],
            offers: BinaryHeap::new(),
        };
        order.spread(&tree.order(graph));
        for (channel, onward) in tree.turns(graph) {
            order.weights[graph.turn(graph.step(channel), onward)] = TREE_WEIGHT * network.host_count;
        }
        order
    }

    /// Leaves the last routes to `targets` in `tables` and `loads`. They may still have a credit loop.
    pub fn negotiate(&mut self, targets: &[Target], tables: &mut Tables, loads: &mut Loads) {
        let (network, graph) = (self.network, self.graph);
        if graph.channels.is_empty() {
            return;
        }
        let visits = (PASSES * targets.len()).min(ROUTING_EFFORT / graph.channels.len()).div_ceil(ROUNDS);
        let moves = (MOVING_EFFORT / ROUNDS / graph.turn_count()).clamp(1, MOVES);
        let (mut price, mut noise, mut column) = (PRICE.0, NOISE.0, Column::new(graph));
        let mut targets = targets.iter().cycle();
        for _ in 0..ROUNDS {
            let (cost, paths) = loads.means();
            for target in targets.by_ref().take(visits) {
                column.follow(graph, tables, target);
                column.carry(network, |step, onward, hosts| {
                    loads.remove_paths(step.channel, hosts);
                    self.weigh(step, onward, |weight| weight.saturating_sub(hosts));
                });
                self.route(loads, (price * cost) as u64, target.home, &mut column);
                column.carry(network, |step, onward, hosts| {
                    loads.add_paths(step.channel, hosts);
                    let gain = if self.is_backward(step.channel, onward) {
                        INSISTENCE * price * f64::from(hosts)
                    } else {
                        0.0
                    };
                    self.weigh(step, onward, |weight| weight.saturating_add(hosts + gain as u32));
                });
                tables.store(graph, target, &column.steps);
            }
            (0..moves).for_each(|_| self.move_channels(noise * paths));
            (price, noise) = (price * PRICE.1, noise * NOISE.1);
        }
        self.move_channels(0.0);
    }

    /// The first comes first.
    pub fn channels(&self) -> Vec<u32> {
        let mut channels: Vec<u32> = (0..self.places.len() as u32).collect();
        channels.sort_unstable_by_key(|&channel| (self.places[channel as usize], channel));
        channels
    }

    /// The forward turns that routes have asked for, the heaviest first.
    pub fn turns(&self) -> Vec<(u32, u32)> {
        let graph = self.graph;
        let all = graph
            .channels
            .iter()
            .zip(0..)
            .flat_map(|(link, at)| graph.exits(link.to).map(move |to| (at, to)));
        let mut turns: Vec<_> =
            all.filter(|&(at, to)| self.weight(at, to) > 0 && !self.is_backward(at, to)).collect();
        turns.sort_by_key(|&(at, to)| Reverse(self.weight(at, to)));
        turns
    }

    /// Gives every switch its cheapest route to `home`, where each backward turn costs `price`.
    pub fn route(&mut self, loads: &Loads, price: u64, home: u32, column: &mut Column) {
        column.start(Some(home));
        self.totals.fill(u64::MAX);
        self.totals[home as usize] = 0;
        self.invite(loads, price, home, column);
        while let Some(Reverse(offer)) = self.offers.pop() {
            let switch = u32::from(offer as u16);
            if column.hops(switch).is_none() {
                column.attach(switch, column.steps[switch as usize]);
                self.invite(loads, price, switch, column);
            }
        }
    }

    #[inline]
    fn invite(&mut self, loads: &Loads, price: u64, switch: u32, column: &mut Column) {
        let (onward, rest) = (column.exit(switch), self.totals[switch as usize]);
        for link in self.graph.links(switch) {
            let total = rest + loads.cost(link.back) + price * u64::from(self.is_backward(link.back, onward));
            if total < self.totals[link.to as usize] {
                self.totals[link.to as usize] = total;
                column.steps[link.to as usize] = Step { channel: link.back, to: switch };
                self.offers.push(Reverse(total.min(u64::MAX >> 16) << 16 | u64::from(link.to)));
            }
        }
    }

    #[inline]
    fn is_backward(&self, channel: u32, onward: u32) -> bool {
        self.places[channel as usize] >= self.places.get(onward as usize).copied().unwrap_or(END)
    }

    #[inline]
    fn weight(&self, channel: u32, onward: u32) -> u32 {
        self.weights[self.graph.turn(self.graph.step(channel), onward)]
    }

    #[inline]
    fn weigh(&mut self, step: Step, onward: u32, change: impl FnOnce(u32) -> u32) {
        if onward != NONE {
            let weight = &mut self.weights[self.graph.turn(step, onward)];
            *weight = change(*weight);
        }
    }

    /// Moves each channel into the gap between its neighbours where its backward turns weigh least.
    fn move_channels(&mut self, noise: f64) {
        let (graph, mut neighbours) = (self.graph, Vec::new());
        for (link, channel) in graph.channels.iter().zip(0..) {
            // Each with what it adds to the weight when the channel moves behind it.
            let after = graph.exits(link.to).map(|next| (next, i64::from(self.weight(channel, next))));
            let before =
                graph.links(link.from).iter().map(|it| (it.back, -i64::from(self.weight(it.back, channel))));
            neighbours.clear();
            for (neighbour, change) in after.chain(before).filter(|&(_, change)| change != 0) {
                neighbours.push((self.places[neighbour as usize], change));
            }
            neighbours.sort_unstable();
            neighbours.push((END, 0));
            let (mut low, mut weight, mut best) = (0, 0, (f64::MAX, 1..END));
            for &(high, change) in &neighbours {
                let score = weight as f64 + noise * self.random.random::<f64>();
                if score < best.0 && high > low + 1 {
                    best = (score, low + 1..high);
                }
                (low, weight) = (high, weight + change);
            }
            self.places[channel as usize] = self.random.random_range(best.1);
        }
        self.spread(&self.channels());
    }

    fn spread(&mut self, channels: &[u32]) {
        let gap = END / (channels.len() as u64 + 1);
        channels.iter().zip(1..).for_each(|(&channel, place)| self.places[channel as usize] = place * gap);
    }
}
