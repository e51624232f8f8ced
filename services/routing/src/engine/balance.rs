//! Picks among the shortest legal routes.
//!
//! First each host gets a trunk: the least loaded way down from the top, which all routes to it join as early as
//! they can. That takes constant time for an entry, and on a regular tree it cannot be bettered. Where it leaves
//! links unevenly loaded, each host's routes are then taken out in turn and put back where they cost least.

use rayon::prelude::*;

use super::choices::Choices;
use crate::column::Column;
use crate::graph::{NONE, Step};
use crate::load::Loads;
use crate::network::{Kind, Network, Target};
use crate::tables::{Batch, Tables};

/// How many exits the improving passes may weigh in all. A count, so that the tables do not depend on a clock.
const EFFORT: usize = 400_000_000;
const MOST_PASSES: usize = 12;
/// Passes end when one saves less than this part of the cost.
const NEGLIGIBLE: u64 = 5000;

pub fn route(network: &Network, ranks: &[u32]) -> Tables<'static> {
    let graph = &network.graph;
    let (mut tables, mut column, mut batch) = (Tables::empty(network), Column::new(graph), Batch::default());
    let mut layers = network.host_layers();
    let effort = EFFORT / layers.len().max(1);
    layers.resize(layers.len().max(1), Vec::new());
    let mut others = network.other_targets();
    for layer in &layers {
        // The LIDs that need no balance go along with the first layer, and share its choices.
        let mut all = [layer.as_slice(), &std::mem::take(&mut others)].concat();
        all.sort_unstable();
        let (mut loads, mut trunks) = (Loads::new(network), Trunks::new(network));
        for_each_home(network, ranks, &all, |choices, targets| {
            let mut transit_here = None;
            for target in targets {
                if target.kind == Kind::Host {
                    let transit = transit_here.get_or_insert_with(|| transit(network, choices));
                    loads.apart_from_siblings(network, &tables, target, |loads| {
                        trunks.grow(choices, transit, loads, target, &mut column);
                    });
                    loads.add(network, &mut column);
                } else {
                    for &switch in &choices.order[1..] {
                        column.steps[switch as usize] = in_rotation(choices, target, switch);
                    }
                }
                batch.push(graph, target, &column.steps);
                if batch.is_full() {
                    tables.store_batch(&mut batch);
                }
            }
            true
        });
        tables.store_batch(&mut batch);
        if !layer.is_empty() && !is_even(network, &loads, layer) {
            improve(network, ranks, layer, &mut loads, &mut tables, effort);
        }
    }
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
        let find = |&targets: &&'_ [Target]| Choices::towards(network, ranks, targets[0].home);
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
        exits.iter().for_each(|step| transit[step.to as usize] += share);
    }
    transit
}

/// Roughly, the part of the traffic between switches that `ranks` keep off shortest paths which it could take. In a
/// true tree there is none.
pub fn displaced_share(network: &Network, ranks: &[u32]) -> f32 {
    const SAMPLED_HOMES: usize = 32;
    let graph = &network.graph;
    let homes: Vec<u32> = graph.switches().filter(|&switch| network.hosts(switch) > 0).collect();
    let level = vec![0; graph.len()];
    let (mut displaced, mut all) = (0.0, f32::MIN_POSITIVE);
    for &home in homes.iter().step_by(homes.len().div_ceil(SAMPLED_HOMES).max(1)) {
        let [bound, free] =
            [ranks, &level].map(|ranks| transit(network, &Choices::towards(network, ranks, home)));
        let weight = network.hosts(home) as f32;
        displaced += weight * bound.iter().zip(&free).map(|(bound, free)| (bound - free).abs()).sum::<f32>();
        all += weight * free.iter().sum::<f32>();
    }
    displaced / all
}

/// For routes that carry next to nothing.
#[inline]
fn in_rotation(choices: &Choices, target: &Target, switch: u32) -> Step {
    /// Multiples of it spread evenly over the range of a `u32`.
    const GOLDEN_RATIO: u32 = 0x9E37_79B9;
    let exits = choices.exits(switch);
    let turn = target.home + u32::from(target.port.0) + u32::from(target.offset) + switch;
    exits[((u64::from(turn.wrapping_mul(GOLDEN_RATIO)) * exits.len() as u64) >> 32) as usize]
}

pub struct Trunks<'a> {
    network: &'a Network<'a>,
    /// By switch: how many trunks pass it.
    counts: Vec<u32>,
    /// By switch: at which stage of the present trunk it joins.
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
        while let Some(entry) = self.climb(choices, transit, loads, target, trunk[trunk.len() - 1]) {
            let switch = graph.channel(entry).from;
            (column.steps[switch as usize], self.joins[switch as usize]) = (graph.step(entry), 0);
            self.counts[switch as usize] += 1;
            trunk.push(switch);
        }
        for &switch in trunk[1..].iter().rev() {
            self.gather(choices, loads, switch, &mut column.steps);
        }
        for &switch in &choices.order[1..] {
            let exit = if self.joins[switch as usize] != NONE {
                column.steps[switch as usize]
            } else if self.network.hosts(switch) == 0 {
                in_rotation(choices, target, switch)
            } else {
                let exits = choices.exits(switch).iter().copied();
                exits.min_by_key(|exit| loads.cost(exit.channel)).unwrap_or(Step::NOWHERE)
            };
            column.attach(switch, exit);
        }
    }

    /// The least loaded channel into `switch`, among those that much traffic from further away could take.
    /// Among equals, each further LID of a port starts one channel later, which leaves one free for the last host.
    fn climb(
        &self,
        choices: &Choices,
        transit: &[f32],
        loads: &Loads,
        target: &Target,
        switch: u32,
    ) -> Option<u32> {
        let feeders = || self.network.graph.links(switch).iter().filter(|link| choices.is_fed_by(link));
        let share = |from: u32| transit[from as usize] / choices.exits(from).len() as f32;
        let most = feeders().map(|link| share(link.to)).fold(0.0, f32::max);
        let wide = feeders().filter(|link| 2.0 * share(link.to) > most);
        let count = wide.clone().count();
        let rotated = wide.cycle().skip(target.offset.into()).take(count);
        rotated
            .min_by_key(|link| (loads.cost(link.back), self.counts[link.to as usize]))
            .map(|link| link.back)
    }

    /// Leads to `top` the switches below it. They are no further from it than the destination is.
    fn gather(&mut self, choices: &Choices, loads: &Loads, top: u32, exits: &mut [Step]) {
        let stage = choices.distance(top);
        self.queue.clear();
        self.queue.push(top);
        let mut done = 0;
        while let Some(&switch) = self.queue.get(done).filter(|&&switch| choices.distance(switch) < 2 * stage)
        {
            done += 1;
            for link in self.network.graph.links(switch).iter().filter(|link| choices.is_fed_by(link)) {
                let (joins, exit) = (&mut self.joins[link.to as usize], &mut exits[link.to as usize]);
                let back = Step { channel: link.back, to: switch };
                if *joins == NONE {
                    (*joins, *exit) = (stage, back);
                    self.queue.push(link.to);
                } else if *joins == stage && loads.cost(link.back) < loads.cost(exit.channel) {
                    *exit = back;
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
        let (mut before, mut after, allowed) = (0, 0, effort);
        for_each_home(network, ranks, layer, |choices, targets| {
            for target in targets {
                column.follow(&network.graph, tables, target);
                before += loads.remove(network, &mut column);
                loads.apart_from_siblings(network, tables, target, |loads| {
                    cheapest(choices, loads, &mut column);
                });
                after += loads.add(network, &mut column);
                tables.store(&network.graph, target, &column.steps);
            }
            effort = effort.saturating_sub(targets.len() * choices.exit_count());
            effort > 0
        });
        let has_enough_for_another = 2 * effort >= allowed;
        if !has_enough_for_another || before.saturating_sub(after) <= before / NEGLIGIBLE {
            return;
        }
    }
}

/// Gives every switch its cheapest route. It keeps the exit in `column` where that is as cheap as any.
pub fn cheapest(choices: &Choices, loads: &Loads, column: &mut Column) {
    let mut totals = vec![0; column.steps.len()];
    column.start(Some(choices.order[0]));
    for &switch in &choices.order[1..] {
        let (present, exits) = (column.exit(switch), choices.exits(switch));
        // One number holds the cost, whether it is a change, and the exit, so the least is found without a branch.
        let key = |(exit, index): (&Step, u64)| {
            (loads.cost(exit.channel) + totals[exit.to as usize]) << 9
                | u64::from(exit.channel != present) << 8
                | index
        };
        let best = exits.iter().zip(0..).map(key).min().unwrap_or_default();
        totals[switch as usize] = best >> 9;
        column.attach(switch, exits[usize::from(best as u8)]);
    }
}
