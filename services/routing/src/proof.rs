//! What the verifier knew of the tables that it last passed. With that, it follows only the routes that differ now.

use std::collections::BTreeMap;
use std::sync::Arc;

use weft_mad::{Lid, LinearBlock};

use crate::dependencies::Turns;
use crate::graph::{Graph, NONE};
use crate::network::{Kind, Network, Target, Traffic};
use crate::tables::Tables;
use crate::verify::Survey;

/// Following single routes costs about this many times as much for an entry as a whole survey does.
const SLOWER: usize = 4;
/// So few steps are not worth a second way of counting.
const FEW_STEPS: usize = 100_000;

/// Tables that reach everything and have no credit loop.
#[derive(Debug, PartialEq)]
pub struct Proof {
    pub graph: Graph,
    pub sources: Vec<Traffic>,
    pub targets: Vec<Target>,
    /// Free of cycles. They include every turn that is taken, and may include some that earlier tables took.
    pub turns: Turns,
    paths: Vec<u64>,
    rows: Vec<Arc<Vec<u8>>>,
}

/// For each LID of a survey's `broken`, the switches that have lost their way to it.
pub type Lost = BTreeMap<Lid, Vec<u32>>;

impl Proof {
    pub fn new(network: &Network, rows: Vec<Arc<Vec<u8>>>, Survey { turns, paths, .. }: Survey) -> Self {
        let Network { graph, sources, targets, .. } = network;
        Self { graph: graph.clone(), sources: sources.clone(), targets: targets.clone(), turns, paths, rows }
    }

    /// As `Survey::of` for all targets, but turns that are no longer taken stay. `None` if so much has changed that
    /// a whole survey is quicker.
    pub fn survey(&self, network: &Network, tables: &Tables) -> Option<(Survey, Lost)> {
        let graph = &network.graph;
        let channels = self.graph.channels_in(graph);
        let mut review = Review {
            proof: self,
            network,
            tables,
            former: graph.nodes.iter().map(|&id| self.graph.switch(id)).collect(),
            former_paths: self.paths.clone(),
            survey: Survey {
                broken: Vec::new(),
                turns: self.turns.renumbered(&self.graph, graph),
                paths: vec![0; graph.channels.len()],
            },
            lost: Lost::new(),
            path: Vec::new(),
            effort: (graph.len() * network.targets.len() / SLOWER).max(FEW_STEPS),
        };
        review.run(&channels)?;
        let Review { mut survey, former_paths, lost, .. } = review;
        for (channel, paths) in channels.into_iter().zip(former_paths).filter(|&(it, _)| it != NONE) {
            survey.paths[channel as usize] += paths;
        }
        survey.broken.sort_unstable_by_key(|(target, _)| target.lid);
        Some((survey, lost))
    }
}

/// A route is as it was if its source, its target, and each entry and cable on its way are. Every other route is
/// taken off the loads, and followed again. A method gives `None` when the effort is spent.
struct Review<'a> {
    proof: &'a Proof,
    network: &'a Network<'a>,
    tables: &'a Tables<'a>,
    /// By switch: its number in the proof.
    former: Vec<Option<u32>>,
    former_paths: Vec<u64>,
    survey: Survey,
    lost: Lost,
    path: Vec<u32>,
    effort: usize,
}

impl Review<'_> {
    fn run(&mut self, channels: &[u32]) -> Option<()> {
        let (proof, network, graph) = (self.proof, self.network, &self.network.graph);
        let mut changes = self.changed_entries(channels)?;
        let is_as_before = |&switch: &u32| {
            self.former[switch as usize].map(|former| proof.sources[former as usize])
                == Some(network.sources[switch as usize])
        };
        let other_sources: Vec<u32> = graph.switches().filter(|switch| !is_as_before(switch)).collect();
        let is_gone = |&former: &u32| graph.switch(proof.graph.nodes[former as usize]).is_none();
        let gone: Vec<u32> = proof.graph.switches().filter(is_gone).collect();

        let mut is_kept = vec![false; proof.targets.len()];
        let mut is_listed = vec![false; graph.len()];
        for target in &network.targets {
            let former = self.former[target.home as usize].map(|home| Target { home, ..*target });
            let Some(index) = former.and_then(|former| proof.targets.binary_search(&former).ok()) else {
                self.follow(target, graph.switches())?;
                continue;
            };
            is_kept[index] = true;
            let mut doubted = std::mem::take(&mut changes[target.lid.index()]);
            self.tables.add_feeders(graph, target.lid, &mut doubted, &mut is_listed);
            self.effort = self.effort.checked_sub(doubted.len() * graph.degree / SLOWER)?;
            doubted.extend(&other_sources);
            doubted.sort_unstable();
            doubted.dedup();
            let former = doubted.iter().filter_map(|&switch| self.former[switch as usize]);
            self.take_off(&proof.targets[index], former.chain(gone.iter().copied()).collect::<Vec<_>>())?;
            self.follow(target, doubted)?;
        }
        let mut dropped = proof.targets.iter().zip(is_kept).filter(|&(_, is_kept)| !is_kept);
        dropped.try_for_each(|(target, _)| self.take_off(target, proof.graph.switches()))
    }

    /// By LID: the switches whose entry is another, or names a cable that has gone.
    fn changed_entries(&mut self, channels: &[u32]) -> Option<Vec<Vec<u32>>> {
        let proof = self.proof;
        let length = self.tables.rows.first().map_or(0, |row| row.len());
        let mut changes = vec![Vec::new(); length];
        for ((row, switch), former) in self.tables.rows.iter().zip(0..).zip(&self.former) {
            let Some(former) = *former else { continue };
            let was = &proof.rows[former as usize][..];
            let cut = proof.graph.exits(former).filter(|&exit| channels[exit as usize] == NONE);
            let cut: Vec<u8> = cut.map(|exit| proof.graph.entry(exit)).collect();
            if cut.is_empty() && std::ptr::eq(was, &**row) {
                continue;
            }
            let [now, was] = [row, was].map(|row| row.as_chunks::<{ LinearBlock::LIDS }>().0);
            for ((now, was), changes) in now.iter().zip(was).zip(changes.chunks_mut(LinearBlock::LIDS)) {
                if now == was && !cut.iter().any(|port| was.contains(port)) {
                    continue;
                }
                for ((now, was), changes) in now.iter().zip(was).zip(changes) {
                    if now != was || cut.contains(was) {
                        self.effort = self.effort.checked_sub(1)?;
                        changes.push(switch);
                    }
                }
            }
        }
        Some(changes)
    }

    /// Both arguments are numbered as in the proof.
    fn take_off(&mut self, target: &Target, switches: impl IntoIterator<Item = u32>) -> Option<()> {
        let proof = self.proof;
        for switch in switches {
            let pairs = pairs(target, proof.sources[switch as usize]);
            if pairs > 0 {
                let entry = |at: u32| proof.rows[at as usize][target.lid.index()];
                target.route_from(&proof.graph, switch, entry, &mut self.path);
                self.effort = self.effort.checked_sub(self.path.len())?;
                self.path.iter().for_each(|&channel| self.former_paths[channel as usize] -= pairs);
            }
        }
        Some(())
    }

    fn follow(&mut self, target: &Target, switches: impl IntoIterator<Item = u32>) -> Option<()> {
        let (network, graph, mut lost) = (self.network, &self.network.graph, Vec::new());
        for switch in switches {
            let source = network.sources[switch as usize];
            if !target.route_from(graph, switch, |at| self.tables.get(at, target.lid), &mut self.path) {
                lost.push(switch);
            } else if source.live && target.kind != Kind::Switch {
                self.path.iter().for_each(|&exit| self.survey.paths[exit as usize] += pairs(target, source));
                for turn in self.path.windows(2) {
                    self.survey.turns.insert(graph.turn(graph.step(turn[0]), turn[1]));
                }
            }
            self.effort = self.effort.checked_sub(self.path.len() + 1)?;
        }
        if let Some(&switch) = lost.iter().find(|&&switch| network.must_reach(switch, target)) {
            self.survey.broken.push((*target, switch));
            self.lost.insert(target.lid, lost);
        }
        Some(())
    }
}

fn pairs(target: &Target, source: Traffic) -> u64 {
    if target.kind == Kind::Host && target.offset == 0 { source.hosts.into() } else { 0 }
}
