//! Follows packets through tables, each on the service level that a lane map gives it. It knows nothing of the
//! engine.

use rayon::prelude::*;
use weft_fabric::LaneMap;

use crate::dependencies::Turns;
use crate::graph::{NONE, Step};
use crate::network::{Kind, Network, Target};
use crate::tables::Tables;

const LEVELS: usize = 16;

pub struct Traffic<'a> {
    network: &'a Network<'a>,
    map: &'a LaneMap,
    /// By switch: its row in the map.
    places: Vec<Option<usize>>,
}

impl<'a> Traffic<'a> {
    pub fn new(network: &'a Network, map: &'a LaneMap) -> Self {
        let place = |&id| map.place(network.fabric.node(id).guid());
        Self { network, map, places: network.graph.nodes.iter().map(place).collect() }
    }

    pub fn level(&self, one: u32, other: u32) -> Option<u8> {
        self.map.level_at(self.places[one as usize]?, self.places[other as usize]?)
    }

    pub fn uses(&self, level: usize) -> bool {
        self.map.levels().any(|used| usize::from(used) == level)
    }

    /// A switch with adapters that the map does not know.
    pub fn stranger(&self) -> Option<u32> {
        let is_strange = |&switch: &u32| {
            self.network.sources[switch as usize].live && self.places[switch as usize].is_none()
        };
        self.network.graph.switches().find(is_strange)
    }

    /// Calls `turn` with each level and turn that packets for `target` may take, where each switch may hold the entry
    /// of any of `tables`. Packets that are dropped later count too. Returns false if some packet could circle.
    pub fn follow<const N: usize>(
        &self,
        tables: [&Tables; N],
        target: &Target,
        mut turn: impl FnMut(usize, Step, u32),
    ) -> bool {
        let graph = &self.network.graph;
        let exits_of = |switch: u32| {
            let mut exits = tables.map(|tables| graph.step_at(switch, tables.get(switch, target.lid)));
            if N > 1 && exits[0] == exits[N - 1] {
                exits[0] = Step::NOWHERE;
            }
            exits
        };
        let all_exits: Vec<[Step; N]> = graph.switches().map(exits_of).collect();
        let exits = |switch: u32| all_exits[switch as usize].into_iter().filter(|step| step.to != NONE);
        let mut feeders = vec![0_u32; graph.len()];
        graph.switches().flat_map(exits).for_each(|step| feeders[step.to as usize] += 1);
        let sent = |switch: u32| {
            let counts = target.kind != Kind::Switch && self.network.sources[switch as usize].live;
            self.level(target.home, switch).filter(|_| counts).map_or(0, |level| 1 << level)
        };
        let mut levels: Vec<u16> = graph.switches().map(sent).collect();
        let mut ready: Vec<u32> = graph.switches().filter(|&switch| feeders[switch as usize] == 0).collect();
        let mut done = 0;
        while let Some(switch) = ready.pop() {
            done += 1;
            for step in exits(switch) {
                let mut left = levels[switch as usize];
                levels[step.to as usize] |= left;
                while left != 0 {
                    exits(step.to)
                        .for_each(|onward| turn(left.trailing_zeros() as usize, step, onward.channel));
                    left &= left - 1;
                }
                feeders[step.to as usize] -= 1;
                ready.extend((feeders[step.to as usize] == 0).then_some(step.to));
            }
        }
        done == graph.len()
    }

    /// By level: the turns that adapters' packets take.
    pub fn turns(&self, tables: &Tables) -> Vec<Turns> {
        let graph = &self.network.graph;
        let share = self.network.targets.len().div_ceil(rayon::current_num_threads()).max(256);
        let parts = self.network.targets.par_chunks(share).map(|targets| {
            let mut turns = vec![Turns::new(graph); LEVELS];
            for target in targets.iter().filter(|target| target.kind != Kind::Switch) {
                self.follow([tables], target, |level, step, onward| {
                    turns[level].insert(graph.turn(step, onward))
                });
            }
            turns
        });
        let merge = |mut all: Vec<Turns>, more: Vec<Turns>| {
            all.iter_mut().zip(&more).for_each(|(turns, more)| _ = turns.extend(more));
            all
        };
        parts.reduce_with(merge).unwrap_or_else(|| vec![Turns::new(graph); LEVELS])
    }
}
