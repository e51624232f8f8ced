//! The dimensions of a torus, a mesh or a hypercube, found from its cables alone.
//!
//! Routes that cross the dimensions in one order take few kinds of turns, and so need few lanes. Any other fabric
//! comes out as one dimension.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashSet;

use super::ledger::{Seat, Seats};
use crate::graph::{Graph, NONE, Parts};
use crate::load::Loads;
use crate::network::Network;

/// Shorter rings have no shortest routes that could close a cycle.
const SHORTEST_CYCLIC_RING: usize = 5;

#[derive(Default)]
pub struct Dimensions {
    /// By channel: a number that is the same for all of one dimension.
    pub of: Vec<u32>,
    /// By channel: a number that is the same for all that join the same two planes.
    slices: Vec<u32>,
    /// One slice of each dimension whose rings are long enough to need it.
    cuts: Vec<u32>,
    /// The pairs for whose cuts there is no lane. They go the long way round the first cut.
    diverted: FxHashSet<(u32, u32)>,
}

impl Dimensions {
    pub fn new(graph: &Graph) -> Self {
        let (of, slices) = classes(graph);
        let mut dimensions: BTreeMap<u32, BTreeSet<u32>> = BTreeMap::new();
        of.iter().zip(&slices).for_each(|(&of, &slice)| _ = dimensions.entry(of).or_default().insert(slice));
        let long = dimensions.values().filter(|it| dimensions.len() > 1 && it.len() >= SHORTEST_CYCLIC_RING);
        let mut cuts: Vec<u32> = long.filter_map(|slices| slices.first().copied()).collect();
        let uncut = Self { of, slices, ..Self::default() };
        cuts.retain(|&cut| !uncut.distances(graph, 0, cut).contains(&NONE));
        Self { cuts, ..uncut }
    }

    /// Under these loads, a route crosses a cut only where no other is as short.
    pub fn tolls(&self, network: &Network) -> Loads {
        Loads::of(network, self.slices.iter().map(|slice| self.cuts.contains(slice).into()).collect())
    }

    /// The pairs that must cross the same cuts share a lane, as far as there are `lanes`.
    pub fn seat(&mut self, graph: &Graph, seats: &mut Seats, lanes: usize) {
        let cuts = &self.cuts[..self.cuts.len().min(lanes.next_power_of_two().ilog2() as usize)];
        for one in graph.switches().filter(|_| !cuts.is_empty()) {
            let direct = graph.distances([one]);
            let around: Vec<Vec<u32>> = cuts.iter().map(|&cut| self.distances(graph, one, cut)).collect();
            for other in 0..one as usize {
                let lane = around.iter().fold(0, |lane, it| 2 * lane + u8::from(it[other] > direct[other]));
                if usize::from(lane) < lanes {
                    seats.set(one, other as u32, Seat::Chosen(lane));
                } else {
                    seats.set(one, other as u32, Seat::Chosen(lane - (1 << (cuts.len() - 1))));
                    self.diverted.insert((one, other as u32));
                }
            }
        }
    }

    /// Whether a switch may send by `exit` and then along `rest`, to `home`.
    pub fn allow(&self, graph: &Graph, home: u32, exit: u32, rest: impl Iterator<Item = u32>) -> bool {
        let switch = graph.channel(exit).from;
        !self.diverted.contains(&(switch.max(home), switch.min(home)))
            || self.of[exit as usize] == self.of[self.cuts[0] as usize]
                && rest.chain([exit]).all(|channel| self.slices[channel as usize] != self.cuts[0])
    }

    /// From `start`, without the channels of the slice `cut`.
    fn distances(&self, graph: &Graph, start: u32, cut: u32) -> Vec<u32> {
        let (mut distances, mut queue) = (vec![NONE; graph.len()], VecDeque::from([start]));
        distances[start as usize] = 0;
        while let Some(near) = queue.pop_front() {
            for exit in graph.exits(near).filter(|&exit| self.slices[exit as usize] != cut) {
                let far = graph.channel(exit).to;
                if distances[far as usize] == NONE {
                    distances[far as usize] = distances[near as usize] + 1;
                    queue.push_back(far);
                }
            }
        }
        distances
    }
}

/// By channel: its dimension, and its slice.
fn classes(graph: &Graph) -> (Vec<u32>, Vec<u32>) {
    let mut parts = Parts::new(graph.channels.len());
    // Opposite sides of a square run the same way, and neighbouring sides do not.
    let mut corners = Vec::new();
    let mut reached_by = vec![(NONE, NONE, NONE); graph.len()];
    for start in graph.switches() {
        for first in graph.exits(start) {
            let link = graph.channel(first);
            parts.join(first, link.back);
            for second in graph.exits(link.to).filter(|&second| graph.channel(second).to != start) {
                let end = graph.channel(second).to as usize;
                match reached_by[end] {
                    (from, one, other) if from == start && graph.channel(one).to == link.to => {
                        _ = (parts.join(one, first), parts.join(other, second));
                    }
                    (from, one, other) if from == start => {
                        _ = (parts.join(one, second), parts.join(other, first));
                        corners.push((first, second));
                    }
                    _ => reached_by[end] = (start, first, second),
                }
            }
        }
    }
    let slices: Vec<u32> = (0..graph.channels.len() as u32).map(|channel| parts.find(channel)).collect();
    let pair = |one: u32, other: u32| (slices[one as usize], slices[other as usize]);
    let crossing: FxHashSet<_> = corners.into_iter().map(|(one, other)| pair(one, other)).collect();
    for switch in graph.switches() {
        for (one, other) in graph.exits(switch).flat_map(|one| graph.exits(switch).map(move |it| (one, it))) {
            if !crossing.contains(&pair(one, other)) && !crossing.contains(&pair(other, one)) {
                parts.join(one, other);
            }
        }
    }
    ((0..graph.channels.len() as u32).map(|channel| parts.find(channel)).collect(), slices)
}
