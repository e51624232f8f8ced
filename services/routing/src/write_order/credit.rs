//! Keeps old and new routes, each free of credit loops, from closing one together.

use rayon::prelude::*;
use weft_mad::{Lid, LinearBlock};

use super::PATIENCE;
use super::change::Change;
use crate::dependencies::{Dependencies, Turns};
use crate::graph::Graph;
use crate::network::Kind;
use crate::proof::Proof;

/// How many turns the searches for cycles may look at in one stage. After that, more writes wait.
const CYCLE_EFFORT: u64 = 20_000_000;

/// A change whose routes, taken over all its stages, have a credit loop.
pub struct Risk<'a> {
    graph: &'a Graph,
    sources: Vec<u32>,
    /// By block: the LIDs of adapters.
    destinations: Vec<u64>,
    /// They include those of the new tables.
    turns: Turns,
}

impl<'a> Risk<'a> {
    /// `None` if the plans of `changes` are safe, however far apart they run. It looks
    /// only at the LIDs that lose a route, so a small repair costs little.
    pub fn assess(graph: &'a Graph, proof: &Proof, changes: &mut [Change]) -> Option<Self> {
        if changes.iter().all(|change| change.replaced == 0) {
            return None;
        }
        let live = proof.graph.nodes.iter().zip(&proof.sources).filter(|(_, traffic)| traffic.live);
        let sources = live.filter_map(|(&id, _)| graph.switch(id)).collect();
        let mut destinations = vec![0; Lid::FIRST_MULTICAST.index() / LinearBlock::LIDS];
        for target in proof.targets.iter().filter(|target| target.kind != Kind::Switch) {
            destinations[target.lid.index() / LinearBlock::LIDS] |=
                1 << (target.lid.index() % LinearBlock::LIDS);
        }
        let risk = Self { graph, sources, destinations, turns: proof.turns.renumbered(&proof.graph, graph) };
        let mixed = risk.gather(changes, |change, turns| {
            let wanted = change.replaced & risk.destinations_of(change);
            change.replay(|mixture, changing| {
                let turn = |step, onward| turns.insert(graph.turn(step, onward));
                mixture.survey(&risk.sources, wanted & changing, turn);
            });
        });
        let mut all = risk.turns.clone();
        (all.extend(&mixed) && all.sorted_channels(graph).is_err()).then_some(risk)
    }

    /// A write joins a stage only if its turns close no cycle with those of the tables and of the stage so far.
    pub fn plan(&self, changes: &mut [Change]) {
        // Each block number with the LIDs whose turns are not yet among the settled ones.
        let mut open: Vec<(&mut Change, u64)> = changes.iter_mut().map(|change| (change, 0)).collect();
        let mut settled = self.begin(&mut open);
        let mut is_stuck = false;
        for stage in 0..=PATIENCE {
            if open.iter().all(|(change, _)| change.is_planned()) {
                return;
            }
            settled.extend(&self.turns_of(&mut open, |change, lids| lids & !change.waiting()));
            open.retain(|(change, _)| !change.is_planned());
            open.iter_mut().for_each(|(change, lids)| *lids &= change.waiting());
            let mut held = self.turns_of(&mut open, |_, lids| lids);
            held.extend(&settled);
            // Tables that have a credit loop already are best replaced at once.
            let order = held.sorted_channels(self.graph).ok();
            let mut turns = order.map(|order| Dependencies::new(self.graph, &held, &order, CYCLE_EFFORT));
            if is_stuck || stage == PATIENCE {
                return open.into_iter().for_each(|(change, _)| change.plan_rest(turns.as_mut()));
            }
            let moving = open.iter_mut().map(|(change, _)| change.plan_stage(stage, turns.as_mut()));
            is_stuck = moving.filter(|&moves| moves).count() == 0 && stage > 0;
        }
    }

    /// Chooses the LIDs to follow, and returns turns that stand for all others. Where the old routes fit the turns of
    /// the new tables, as after most repairs, only the LIDs that lose a route need be followed.
    fn begin(&self, open: &mut [(&mut Change, u64)]) -> Turns {
        open.iter_mut().for_each(|(change, lids)| *lids = self.destinations_of(change));
        let mut both = self.turns_of(open, |change, lids| lids & change.replaced);
        both.extend(&self.turns);
        if both.sorted_channels(self.graph).is_err() {
            return Turns::new(self.graph);
        }
        open.iter_mut().for_each(|(change, lids)| *lids &= change.replaced);
        self.turns.clone()
    }

    fn destinations_of(&self, change: &Change) -> u64 {
        self.destinations[usize::from(change.block)]
    }

    /// The turns that packets for the `wanted` LIDs take once the stages planned so far have landed.
    fn turns_of(&self, open: &mut [(&mut Change, u64)], wanted: fn(&Change, u64) -> u64) -> Turns {
        self.gather(open, |(change, lids), turns| {
            let lids = wanted(change, *lids);
            change
                .mixture
                .survey(&self.sources, lids, |step, onward| turns.insert(self.graph.turn(step, onward)));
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
