//! Keeps old and new routes, each free of credit loops, from closing one together.

use rayon::prelude::*;
use weft_fabric::NodeId;
use weft_mad::LinearBlock;

use super::PATIENCE;
use super::change::Change;
use crate::dependencies::{Dependencies, Turns};
use crate::graph::Graph;
use crate::network::{Kind, Network};

/// How many turns the searches for cycles may look at in one stage. After that, more writes wait.
const CYCLE_EFFORT: u64 = 20_000_000;

/// The traffic that must not deadlock, and the turns that it takes under the new tables.
#[derive(Debug, PartialEq)]
pub struct Usage {
    graph: Graph,
    turns: Turns,
    sources: Vec<NodeId>,
    /// By block: the LIDs of adapters.
    destinations: Vec<u64>,
}

impl Usage {
    pub fn new(network: &Network, turns: Turns) -> Self {
        let graph = network.graph.clone();
        let live = graph.nodes.iter().zip(&network.sources).filter(|(_, traffic)| traffic.live);
        let sources = live.map(|(&id, _)| id).collect();
        let mut destinations = vec![0; network.top.index() / LinearBlock::LIDS + 1];
        for target in network.targets.iter().filter(|target| target.kind != Kind::Switch) {
            destinations[target.lid.index() / LinearBlock::LIDS] |=
                1 << (target.lid.index() % LinearBlock::LIDS);
        }
        Self { graph, turns, sources, destinations }
    }
}

/// A change whose routes, taken over all its stages, have a credit loop.
pub struct Risk<'a> {
    graph: &'a Graph,
    sources: Vec<u32>,
    destinations: &'a [u64],
}

impl<'a> Risk<'a> {
    /// `None` if the plans of `changes` are safe, however far apart they run. It looks
    /// only at the LIDs that lose a route, so a small repair costs little.
    pub fn assess(graph: &'a Graph, usage: &'a Usage, changes: &mut [Change]) -> Option<Self> {
        if changes.iter().all(|change| change.replaced == 0) {
            return None;
        }
        let sources = usage.sources.iter().filter_map(|&id| graph.switch(id)).collect();
        let risk = Self { graph, sources, destinations: &usage.destinations };
        let mixed = risk.gather(changes, |change, turns| {
            let wanted = change.replaced & risk.destinations_of(change);
            change.replay(|mixture, changing| {
                let turn = |step, onward| turns.insert(graph.turn(step, onward));
                mixture.survey(&risk.sources, wanted & changing, turn);
            });
        });
        let mut all = usage.turns.renumbered(&usage.graph, graph);
        (all.extend(&mixed) && all.sorted_channels(graph).is_err()).then_some(risk)
    }

    /// A write joins a stage only if its turns close no cycle with those of the tables and of the stage so far.
    pub fn plan(&self, changes: &mut [Change]) {
        let mut settled = Turns::new(self.graph);
        let mut open: Vec<&mut Change> = changes.iter_mut().collect();
        let mut is_stuck = false;
        for stage in 0..=PATIENCE {
            let mut done: Vec<&mut Change> = open.extract_if(.., |change| change.is_planned()).collect();
            if open.is_empty() {
                return;
            }
            settled.extend(&self.turns_of(&mut done));
            let mut held = self.turns_of(&mut open);
            held.extend(&settled);
            // Tables that have a credit loop already are best replaced at once.
            let order = held.sorted_channels(self.graph).ok();
            let mut turns = order.map(|order| Dependencies::new(self.graph, &held, &order, CYCLE_EFFORT));
            if is_stuck || stage == PATIENCE {
                return open.into_iter().for_each(|change| change.plan_rest(turns.as_mut()));
            }
            let moving = open.iter_mut().map(|change| change.plan_stage(stage, turns.as_mut()));
            is_stuck = moving.filter(|&moves| moves).count() == 0 && stage > 0;
        }
    }

    fn destinations_of(&self, change: &Change) -> u64 {
        self.destinations.get(usize::from(change.block)).copied().unwrap_or(0)
    }

    /// The turns that packets take once the stages planned so far have landed.
    fn turns_of(&self, changes: &mut [&mut Change]) -> Turns {
        self.gather(changes, |change, turns| {
            let wanted = self.destinations_of(change);
            change
                .mixture
                .survey(&self.sources, wanted, |step, onward| turns.insert(self.graph.turn(step, onward)));
        })
    }

    fn gather<T: Send>(&self, items: &mut [T], add: impl Fn(&mut T, &mut Turns) + Sync) -> Turns {
        let share = items.len().div_ceil(2 * rayon::current_num_threads()).max(1);
        let parts = items.par_chunks_mut(share).map(|items| {
            let mut turns = Turns::new(self.graph);
            items.iter_mut().for_each(|item| add(item, &mut turns));
            turns
        });
        let merge = |mut one: Turns, other: Turns| {
            one.extend(&other);
            one
        };
        parts.reduce_with(merge).unwrap_or_else(|| Turns::new(self.graph))
    }
}
