//! Picks among the shortest legal routes.
//!
//! First each host gets a trunk: the least loaded way down from the top, which all routes to it join as early as
//! they can. That takes constant time for an entry, and on a regular tree it cannot be bettered. Where it leaves
//! links unevenly loaded, each host's routes are then taken out in turn and put back where they cost least.

use rayon::prelude::*;

use super::choices::Choices;
use crate::column::Column;
use crate::graph::NONE;
use crate::load::Loads;
use crate::network::{Network, Target};
use crate::tables::Tables;

/// How many exits the improving passes may weigh in all. A count, so that the tables do not depend on a clock.
const EFFORT: usize = 400_000_000;
const MOST_PASSES: usize = 12;
/// Passes end when one saves less than this part of the cost.
const NEGLIGIBLE: u64 = 5000;

pub fn route(network: &Network, ranks: &[u32]) -> Tables<'static> {
    let mut tables = Tables::empty(network);
    let mut column = Column::new(&network.graph);
    let layers = network.host_layers();
    for layer in &layers {
        let (mut loads, mut trunks) = (Loads::new(network), Trunks::new(network));
        for_each_home(network, ranks, layer, |choices, targets| {
            let transit = transit(network, choices);
            for target in targets {
                loads.apart_from_siblings(network, &tables, target, |loads| {
                    trunks.grow(choices, &transit, loads, target, &mut column);
                });
                loads.add(network, &mut column);
                tables.store(network, target, &column.exits);
            }
            true
        });
        if !is_even(network, &loads, layer) {
            improve(network, ranks, layer, &mut loads, &mut tables, EFFORT / layers.len());
        }
    }
    for_each_home(network, ranks, &network.other_targets(), |choices, targets| {
        for target in targets {
            column.start(Some(target.home));
            for &switch in &choices.order[1..] {
                column.exits[switch as usize] = in_rotation(choices, target, switch);
            }
            tables.store(network, target, &column.exits);
        }
        true
    });
    tables
}

/// Calls `visit` for the targets of each switch in turn, while it returns true. The choices, which depend on no
/// load, are found ahead on other threads.
fn for_each_home(
    network: &Network,
    ranks: &[u32],
    targets: &[Target],
    mut visit: impl FnMut(&Choices, &[Target]) -> bool + Send,
) {
    let homes: Vec<&[Target]> = targets.chunk_by(|one, other| one.home == other.home).collect();
    let mut batches = homes.chunks(8);
    let mut ready: Vec<(Choices, &[Target])> = Vec::new();
    loop {
        let batch = batches.next().unwrap_or_default();
        let find = |&targets: &&'_ [Target]| Choices::towards(&network.graph, ranks, targets[0].home);
        let (goes_on, found) = rayon::join(
            || ready.iter().all(|(choices, targets)| visit(choices, targets)),
            || batch.par_iter().map(find).collect::<Vec<_>>(),
        );
        if !goes_on || batch.is_empty() {
            return;
        }
        ready = found.into_iter().zip(batch.iter().copied()).collect();
    }
}

/// By switch: the traffic from other switches that would pass it, if each spread its own over all its exits.
/// Every switch sends a little, since its hosts may be yet to boot.
pub fn transit(network: &Network, choices: &Choices) -> Vec<f32> {
    let mut transit = vec![0.0; network.graph.len()];
    for &switch in choices.order[1..].iter().rev() {
        let exits = choices.exits(switch);
        let share = (transit[switch as usize] + network.hosts(switch) as f32 + 0.01) / exits.len() as f32;
        exits.iter().for_each(|&(_, next)| transit[next as usize] += share);
    }
    transit
}

/// For routes that carry next to nothing.
fn in_rotation(choices: &Choices, target: &Target, switch: u32) -> u32 {
    let exits = choices.exits(switch);
    let turn = target.home + u32::from(target.port.0) + u32::from(target.offset) + switch;
    exits[(turn % exits.len() as u32) as usize].0
}

pub struct Trunks<'a> {
    network: &'a Network<'a>,
    /// By switch: how many trunks pass it.
    counts: Vec<u32>,
    /// By switch: at which step of the present trunk it joins.
    joins: Vec<u32>,
    queue: Vec<u32>,
}

impl<'a> Trunks<'a> {
    pub fn new(network: &'a Network) -> Self {
        let switches = network.graph.len();
        Self { network, counts: vec![0; switches], joins: vec![NONE; switches], queue: Vec::new() }
    }

    pub fn grow(
        &mut self,
        choices: &Choices,
        transit: &[f32],
        loads: &Loads,
        target: &Target,
        column: &mut Column,
    ) {
        let graph = &self.network.graph;
        column.start(Some(target.home));
        self.joins.fill(NONE);
        let mut trunk = vec![target.home];
        while let Some(entry) = self.climb(choices, transit, loads, trunk[trunk.len() - 1]) {
            let switch = graph.channel(entry).from;
            (column.exits[switch as usize], self.joins[switch as usize]) = (entry, 0);
            self.counts[switch as usize] += 1;
            trunk.push(switch);
        }
        for &switch in trunk[1..].iter().rev() {
            self.gather(choices, loads, switch, &mut column.exits);
        }
        for &switch in &choices.order[1..] {
            let exit = if self.joins[switch as usize] != NONE {
                column.exits[switch as usize]
            } else if self.network.hosts(switch) == 0 {
                in_rotation(choices, target, switch)
            } else {
                let exits = choices.exits(switch).iter().map(|&(exit, _)| exit);
                exits.min_by_key(|&exit| loads.cost(exit)).unwrap_or(NONE)
            };
            column.attach(graph, exit);
        }
    }

    /// The least loaded channel into `switch`, among those that much traffic from further away could take.
    fn climb(&self, choices: &Choices, transit: &[f32], loads: &Loads, switch: u32) -> Option<u32> {
        let feeders = || self.network.graph.links(switch).iter().filter(|link| choices.is_fed_by(link));
        let share = |from: u32| transit[from as usize] / choices.exits(from).len() as f32;
        let most = feeders().map(|link| share(link.to)).fold(0.0, f32::max);
        let wide = feeders().filter(|link| 2.0 * share(link.to) > most);
        wide.min_by_key(|link| (loads.cost(link.back), self.counts[link.to as usize])).map(|link| link.back)
    }

    /// Leads to `top` the switches below it. They are no further from it than the destination is.
    fn gather(&mut self, choices: &Choices, loads: &Loads, top: u32, exits: &mut [u32]) {
        let step = choices.distance(top);
        self.queue.clear();
        self.queue.push(top);
        let mut done = 0;
        while let Some(&switch) = self.queue.get(done).filter(|&&switch| choices.distance(switch) < 2 * step)
        {
            done += 1;
            for link in self.network.graph.links(switch).iter().filter(|link| choices.is_fed_by(link)) {
                let (joins, exit) = (&mut self.joins[link.to as usize], &mut exits[link.to as usize]);
                if *joins == NONE {
                    (*joins, *exit) = (step, link.back);
                    self.queue.push(link.to);
                } else if *joins == step && loads.cost(link.back) < loads.cost(*exit) {
                    *exit = link.back;
                }
            }
        }
    }
}

/// Whether, at each switch, all channels of one direction cost the same.
fn is_even(network: &Network, loads: &Loads, layer: &[Target]) -> bool {
    let graph = &network.graph;
    let levels = graph.distances(layer.iter().map(|target| target.home));
    graph.switches().all(|switch| {
        let mut costs = [None; 3];
        graph.links(switch).iter().zip(graph.exits(switch)).all(|(link, exit)| {
            let direction = levels[link.to as usize] + 1 - levels[switch as usize];
            *costs[direction as usize].get_or_insert(loads.cost(exit)) == loads.cost(exit)
        })
    })
}

fn improve(
    network: &Network,
    ranks: &[u32],
    layer: &[Target],
    loads: &mut Loads,
    tables: &mut Tables,
    mut effort: usize,
) {
    let mut column = Column::new(&network.graph);
    for _ in 0..MOST_PASSES {
        let (mut before, mut after) = (0, 0);
        for_each_home(network, ranks, layer, |choices, targets| {
            for target in targets {
                column.follow(&network.graph, tables, target);
                before += loads.remove(network, &mut column);
                loads.apart_from_siblings(network, tables, target, |loads| {
                    cheapest(network, choices, loads, &mut column);
                });
                after += loads.add(network, &mut column);
                tables.store(network, target, &column.exits);
            }
            effort = effort.saturating_sub(targets.len() * choices.exit_count());
            effort > 0
        });
        if effort == 0 || before.saturating_sub(after) <= before / NEGLIGIBLE {
            return;
        }
    }
}

/// Gives every switch its cheapest route. It keeps the exit in `column` where that is as cheap as any.
pub fn cheapest(network: &Network, choices: &Choices, loads: &Loads, column: &mut Column) {
    let mut totals = vec![0; network.graph.len()];
    column.start(Some(choices.order[0]));
    for &switch in &choices.order[1..] {
        let present = column.exits[switch as usize];
        let mut best = (u64::MAX, NONE);
        for &(exit, next) in choices.exits(switch) {
            let key = 2 * (loads.cost(exit) + totals[next as usize]) + u64::from(exit != present);
            if key < best.0 {
                best = (key, exit);
            }
        }
        totals[switch as usize] = best.0 / 2;
        column.attach(&network.graph, best.1);
    }
}
