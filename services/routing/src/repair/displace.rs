//! Repairs that move working routes, where every way for a broken one would close a credit loop.
//!
//! Off a tree, the routes take nearly every turn that can be had without a cycle, so a switch that loses its cable
//! may have no legal way left. It then gets a detour, for which switches nearby change their exits to that LID. If
//! there is no detour either, the turn that it needs is taken by force, and the few routes that stood against that
//! turn count as broken.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::cut::{self, Cut};
use super::mend::Mender;
use crate::column::{Column, Tile};
use crate::dependencies::Dependencies;
use crate::graph::{Graph, NONE};
use crate::load::Loads;
use crate::network::{Kind, Network, Target};
use crate::tables::{NO_ROUTE, Tables};

/// How many turns the searches for cycles may look at.
const CYCLE_EFFORT: u64 = 500_000_000;
/// How many switches and turns the rest may look at.
const EFFORT: usize = 100_000_000;
/// How many switches with a working route one detour may move.
const MOST_MOVED: usize = 2;
/// How many refused turns are compared before one is taken by force.
const CANDIDATES: usize = 8;
/// The users that a turn gets when it is taken by force, so that it is never given up in its turn.
const FORCED: u32 = 1 << 30;

/// Makes every route of `tables` arrive, or fails. Those that arrive already must have no credit loop.
pub fn complete<'t>(network: &Network, tables: Tables<'t>) -> Option<Tables<'t>> {
    let mut work = Displacement::new(network, tables)?;
    let mut column = Column::new(&network.graph);
    while let Some((.., target)) = work.broken.pop_first() {
        work.mend(&target, &mut column)?;
    }
    Some(work.tables)
}

/// An entry is set exactly if its packets arrive. Each such route from an adapter to an adapter is one user of its
/// turns, and is in the loads.
struct Displacement<'a, 't> {
    network: &'a Network<'a>,
    graph: &'a Graph,
    /// A switch takes its exit in these again if it can.
    former: Tables<'t>,
    tables: Tables<'t>,
    loads: Loads,
    dependencies: Dependencies<'a>,
    broken: BTreeSet<(Kind, u8, Target)>,
    effort: usize,
}

impl<'a, 't> Displacement<'a, 't> {
    fn new(network: &'a Network, former: Tables<'t>) -> Option<Self> {
        let graph = &network.graph;
        let (mut tables, mut broken) = (former.clone(), BTreeSet::new());
        let (mut loads, mut users) = (Loads::new(network), vec![0; graph.turn_count()]);
        let (mut column, mut tile, mut senders) =
            (Column::new(graph), Tile::new(graph), vec![0; graph.len()]);
        let mut targets = network.targets.clone();
        targets.sort_unstable_by_key(|target| target.lid);
        for target in targets {
            tile.follow(graph, &former, &target, &mut column);
            if !column.is_whole() && column.lost().any(|switch| network.must_reach(switch, &target)) {
                column.lost().for_each(|switch| tables.set(switch, target.lid, NO_ROUTE));
                tables.set(target.home, target.lid, target.port.0);
                broken.insert((target.kind, target.offset, target));
            }
            if target.kind == Kind::Switch {
                continue;
            }
            senders.iter_mut().zip(&network.sources).for_each(|(count, source)| *count = source.live.into());
            column.carry(network, |step, onward, hosts| {
                let count: u32 = senders[graph.channel(step.channel).from as usize];
                senders[step.to as usize] += count;
                loads.add_paths(step.channel, if target.kind == Kind::Host { hosts } else { 0 });
                if onward != NONE {
                    users[graph.turn(step, onward)] += count;
                }
            });
        }
        let dependencies = Dependencies::counted(graph, users, CYCLE_EFFORT)?;
        Some(Self { network, graph, former, tables, loads, dependencies, broken, effort: EFFORT })
    }

    fn mend(&mut self, target: &Target, column: &mut Column) -> Option<()> {
        // A switch on one detour is not moved by the next, so this ends.
        let mut pinned = Vec::new();
        loop {
            self.effort = self.effort.checked_sub(self.graph.len())?;
            column.follow(self.graph, &self.tables, target);
            let lost: Vec<u32> = column.lost().collect();
            for &switch in &lost {
                column.steps[switch as usize] =
                    self.graph.step_at(switch, self.former.get(switch, target.lid));
            }
            let (network, loads, dependencies) =
                (self.network, &mut self.loads, Some(&mut self.dependencies));
            let is_whole = Mender { network, loads, dependencies }.mend(target, column, &lost);
            self.tables.store_arriving(self.graph, target, column, &lost);
            if is_whole {
                return Some(());
            }
            let stuck: Vec<u32> = lost.into_iter().filter(|&switch| column.hops(switch).is_none()).collect();
            match self.detour(column, &stuck, &pinned) {
                Some(path) => self.take_detour(target, column, &path, &mut pinned),
                None => self.force_turn(column, &stuck)?,
            }
        }
    }

    /// The cheapest way from a stuck switch with adapters that takes no turn known to be refused. It ends with the
    /// first channel to a switch that keeps its route.
    fn detour(&mut self, column: &mut Column, stuck: &[u32], pinned: &[u32]) -> Option<Vec<u32>> {
        let graph = self.graph;
        column.carry(self.network, |_, _, _| {});
        let senders = stuck.iter().filter(|&&switch| self.network.sources[switch as usize].live);
        let first = senders.flat_map(|&switch| graph.exits(switch));
        let mut offers: BinaryHeap<_> =
            first.map(|exit| Reverse((self.loads.cost(exit), false, vec![exit]))).collect();
        let mut is_seen = vec![false; graph.channels.len()];
        while let Some(Reverse((total, has_arrived, path))) = offers.pop() {
            let last = path[path.len() - 1];
            let at = graph.channel(last).to;
            if has_arrived {
                return Some(path);
            } else if std::mem::replace(&mut is_seen[last as usize], true) {
                continue;
            }
            self.effort = self.effort.saturating_sub(graph.degree);
            let leads_back =
                |exit: u32| path.iter().any(|&it| graph.channel(it).from == graph.channel(exit).to);
            let mut moved = 0;
            if column.hops(at).is_some() {
                let rest: Vec<u32> = [last].into_iter().chain(column.path(at)).collect();
                if !rest
                    .windows(2)
                    .any(|turn| self.dependencies.refuses(turn[0], turn[1]) || leads_back(turn[1]))
                {
                    let cost: u64 = rest[1..].iter().map(|&exit| self.loads.cost(exit)).sum();
                    offers.push(Reverse((total + cost, true, path.clone())));
                }
                moved = column.traffic[at as usize].hosts / self.network.hosts(at).max(1);
                let count =
                    path.iter().filter(|&&exit| column.hops(graph.channel(exit).to).is_some()).count();
                if column.hops(at) == Some(0) || pinned.contains(&at) || count > MOST_MOVED {
                    continue;
                }
            }
            for exit in
                graph.exits(at).filter(|&exit| !leads_back(exit) && !self.dependencies.refuses(last, exit))
            {
                let cost = self.loads.cost(exit) * u64::from(1 + moved);
                offers.push(Reverse((total + cost, false, [&path[..], &[exit]].concat())));
            }
        }
        None
    }

    /// Does nothing if a turn is refused after all. That is remembered, so the next search goes another way.
    fn take_detour(&mut self, target: &Target, column: &Column, detour: &[u32], pinned: &mut Vec<u32>) {
        let graph = self.graph;
        let end = graph.channel(detour[detour.len() - 1]).to;
        let path: Vec<u32> = detour.iter().copied().chain(column.path(end)).collect();
        if !self.dependencies.admit_path(&path) {
            return;
        }
        detour.iter().for_each(|&exit| self.cut_off(target, graph.channel(exit).from));
        for (index, &exit) in detour.iter().enumerate() {
            let switch = graph.channel(exit).from;
            self.tables.set(switch, target.lid, graph.entry(exit));
            pinned.push(switch);
            if self.network.sources[switch as usize].live {
                self.dependencies.admit_path(&path[index..]);
                let hosts = self.weight(target, switch);
                path[index..].iter().for_each(|&channel| self.loads.add_paths(channel, hosts));
            }
        }
        self.dependencies.release_path(&path);
    }

    /// Of the turns that would lead a stuck switch on, takes the one that the fewest routes stand against.
    fn force_turn(&mut self, column: &Column, stuck: &[u32]) -> Option<()> {
        let graph = self.graph;
        let exits = stuck.iter().flat_map(|&switch| graph.exits(switch));
        let mut ways: Vec<(u32, u32)> =
            exits.filter_map(|exit| Some((column.hops(graph.channel(exit).to)?, exit))).collect();
        ways.sort_unstable();
        let refused = ways.into_iter().filter_map(|(_, exit)| {
            let path: Vec<u32> = [exit].into_iter().chain(column.path(graph.channel(exit).to)).collect();
            path.windows(2)
                .map(|turn| (turn[0], turn[1]))
                .rfind(|turn| self.dependencies.refuses(turn.0, turn.1))
        });
        let mut best: Option<((u32, u32), Cut)> = None;
        for turn in refused.take(CANDIDATES) {
            let limit = best.as_ref().map_or(FORCED, |(_, cut)| cut.users);
            if let Some(cut) = cut::cheapest(graph, &self.dependencies, turn, limit, &mut self.effort) {
                best = Some((turn, cut));
            }
        }
        let ((channel, onward), cut) = best?;
        for turn in cut.turns {
            let [one, other] = [turn.0, turn.1].map(|channel| graph.channel(channel));
            for target in self.network.targets.iter().filter(|target| target.kind != Kind::Switch) {
                if [one, other].iter().all(|link| self.tables.get(link.from, target.lid) == link.port.0) {
                    self.cut_off(target, one.from);
                    self.broken.insert((target.kind, target.offset, *target));
                }
            }
        }
        self.dependencies.forget_refusals();
        self.dependencies.admit_many(channel, onward, FORCED).then_some(())
    }

    /// Takes away the routes to `target` that pass `switch`.
    fn cut_off(&mut self, target: &Target, switch: u32) {
        let (graph, mut behind, mut path) = (self.graph, vec![switch], Vec::new());
        self.tables.add_feeders(graph, target.lid, &mut behind, &mut vec![false; graph.len()]);
        for &switch in behind.iter().rev() {
            if self.network.sources[switch as usize].live
                && target.route_from(graph, switch, |at| self.tables.get(at, target.lid), &mut path)
            {
                self.dependencies.release_path(&path);
                let hosts = self.weight(target, switch);
                path.iter().for_each(|&channel| self.loads.remove_paths(channel, hosts));
            }
            self.tables.set(switch, target.lid, NO_ROUTE);
        }
    }

    fn weight(&self, target: &Target, switch: u32) -> u32 {
        if target.kind == Kind::Host { self.network.hosts(switch) } else { 0 }
    }
}
