//! Finds which way is up.
//!
//! A switch is the higher the nearer it is to all hosts. Unlike the distance from the nearest host, that is not
//! misled by hosts on spines, by empty leaves, or by sub-trees that hang from the roots.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rayon::prelude::*;

use crate::graph::{Graph, NONE};
use crate::network::Network;

pub struct Shape {
    /// Why this is no tree.
    pub flaw: Option<String>,
    /// The switch nearest to all hosts.
    pub centre: u32,
    /// By switch; lower is nearer the top.
    depths: Vec<(bool, u64, Reverse<u32>)>,
    /// By switch: hops from the nearest leaf.
    levels: Vec<u32>,
}

impl Shape {
    /// The graph must have a switch.
    pub fn of(network: &Network) -> Self {
        let graph = &network.graph;
        let remoteness = remoteness(network);
        let leaves = leaves(network);
        let levels = graph.distances(leaves.iter().copied());
        let depths = levels.iter().zip(&remoteness).map(|(&level, &far)| (level == 0, far, Reverse(level)));
        let key = |&switch: &u32| (remoteness[switch as usize], Reverse(graph.links(switch).len()));
        let centre = graph.switches().min_by_key(key).unwrap_or(0);

        let on_leaves: u32 = leaves.iter().map(|&leaf| network.hosts(leaf)).sum();
        let level_of = |switch: u32| levels[switch as usize];
        let sideways = graph.channels.iter().filter(|link| level_of(link.from) == level_of(link.to)).count();
        let is_transit = |&switch: &u32| {
            network.hosts(switch) > 0
                && level_of(switch) > 0
                && graph.links(switch).iter().any(|link| level_of(link.to) == 0)
        };
        let between: u32 = graph.switches().filter(is_transit).map(|switch| network.hosts(switch)).sum();
        let flaw = if sideways * 8 > graph.channels.len() {
            Some(format!("{} of {} links join switches of one level", sideways / 2, graph.channels.len() / 2))
        } else if between * 3 > on_leaves {
            Some(format!("{between} of {} hosts are on switches between the leaves", network.host_count))
        } else {
            None
        };
        Self { flaw, centre, depths: depths.collect(), levels }
    }

    pub fn ranks(&self, graph: &Graph) -> Vec<u32> {
        ranks(graph, &self.depths)
    }

    /// The switches with none above them, and the number of levels.
    pub fn roots(&self, network: &Network) -> (Vec<u32>, u32) {
        let (graph, depth) = (&network.graph, |switch: u32| self.depths[switch as usize]);
        let is_top = |&switch: &u32| graph.links(switch).iter().all(|link| depth(link.to) >= depth(switch));
        let roots: Vec<u32> = graph.switches().filter(is_top).collect();
        let levels = roots.iter().map(|&root| self.levels[root as usize] + 1).max().unwrap_or(1);
        (roots, levels)
    }
}

pub fn ranks_below(graph: &Graph, roots: &[u32]) -> Vec<u32> {
    ranks(graph, &graph.distances(roots.iter().copied()))
}

/// Numbers the switches for up/down routing, where a route may not step to a higher number and then to a lower.
///
/// Numbering level by level would leave roots unable to reach each other, and aggregation nodes need that. Here
/// every switch but the first has a neighbour numbered before it, so everything is connected. A switch is
/// followed at once by all above it that have no number yet. Those then have no other child before them, so
/// every route that climbs and descends the real tree stays legal, whichever cables are missing.
fn ranks<Depth: Copy + Ord>(graph: &Graph, depths: &[Depth]) -> Vec<u32> {
    let entry = |switch: u32| Reverse((depths[switch as usize], switch));
    let mut frontier: BinaryHeap<_> = graph.switches().map(entry).max().into_iter().collect();
    let (mut ranks, mut numbered) = (vec![NONE; graph.len()], 0);
    while let Some(Reverse((_, start))) = frontier.pop() {
        let mut climb = VecDeque::from([start]);
        while let Some(switch) = climb.pop_front() {
            if ranks[switch as usize] != NONE {
                continue;
            }
            ranks[switch as usize] = numbered;
            numbered += 1;
            for link in graph.links(switch).iter().filter(|link| ranks[link.to as usize] == NONE) {
                if depths[link.to as usize] < depths[switch as usize] {
                    climb.push_back(link.to);
                } else {
                    frontier.push(entry(link.to));
                }
            }
        }
    }
    ranks
}

/// Switches with about as many hosts as is usual, no two of them neighbours. Never empty.
fn leaves(network: &Network) -> Vec<u32> {
    let graph = &network.graph;
    let mut fullest: Vec<u32> = graph.switches().collect();
    fullest.sort_by_key(|&switch| (Reverse(network.hosts(switch)), graph.links(switch).len()));
    let mut counted = 0;
    let median = fullest.iter().map(|&switch| network.hosts(switch)).find(|hosts| {
        counted += hosts;
        2 * counted >= network.host_count
    });
    let least = median.unwrap_or(0).div_ceil(2).max(1);
    let (mut leaves, mut is_leaf) = (Vec::new(), vec![false; graph.len()]);
    for switch in fullest {
        let is_apart = graph.links(switch).iter().all(|link| !is_leaf[link.to as usize]);
        if leaves.is_empty() || network.hosts(switch) >= least && is_apart {
            is_leaf[switch as usize] = true;
            leaves.push(switch);
        }
    }
    leaves
}

/// By switch: the sum of its distances to all hosts. One search serves 64 starts, a bit for each.
fn remoteness(network: &Network) -> Vec<u64> {
    let graph = &network.graph;
    let starts: Vec<u32> = graph.switches().filter(|&switch| network.hosts(switch) > 0).collect();
    let search = |starts: &[u32]| {
        let (mut sums, mut reached) = (vec![0; graph.len()], vec![0_u64; graph.len()]);
        starts.iter().enumerate().for_each(|(bit, &start)| reached[start as usize] = 1 << bit);
        for distance in 1.. {
            let before = reached.clone();
            for switch in graph.switches() {
                let near = graph.links(switch).iter().fold(0, |bits, link| bits | before[link.to as usize]);
                let mut new = near & !before[switch as usize];
                reached[switch as usize] |= new;
                while new != 0 {
                    let hosts = network.hosts(starts[new.trailing_zeros() as usize]);
                    sums[switch as usize] += distance * u64::from(hosts);
                    new &= new - 1;
                }
            }
            if reached == before {
                break;
            }
        }
        sums
    };
    let add =
        |one: Vec<u64>, other: Vec<u64>| one.iter().zip(other).map(|(one, other)| one + other).collect();
    starts.par_chunks(64).map(search).reduce(|| vec![0; graph.len()], add)
}
