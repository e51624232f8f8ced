//! Multicast trees, and the writes that turn the switches' tables into them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::{Lid, MulticastBlock};

use crate::graph::{Graph, NONE, Parts, attachment};

/// A switch, a block and position, and what to write there.
pub type MulticastWrite = (NodeId, (u16, u8), MulticastBlock);

/// One group's ports on one switch, by position.
type Ports = [u16; 16];

/// The writes that give each of `groups` a tree over its members, which are end ports; one with no members is
/// removed. A stage must have landed before the next begins.
///
/// What works of a tree in `fabric` is kept. Other MLIDs are left alone, but a block up to `top` that is not
/// known is written, with none but `groups` in it. A switch whose MulticastFDBCap is too small for a group is
/// left out of its tree.
pub fn plan(
    fabric: &Fabric,
    avoid: &BTreeSet<PortId>,
    groups: &BTreeMap<Lid, Vec<PortId>>,
    top: Lid,
) -> Vec<Vec<MulticastWrite>> {
    plan_trees(fabric, avoid, groups, top, Roots::Kept)
}

/// As `plan`, but every tree is made of shortest ways to the same root. Packets then go only up and down, so the
/// groups cannot deadlock each other on a lane that carries nothing else.
pub fn plan_from_one_root(
    fabric: &Fabric,
    avoid: &BTreeSet<PortId>,
    groups: &BTreeMap<Lid, Vec<PortId>>,
    top: Lid,
) -> Vec<Vec<MulticastWrite>> {
    plan_trees(fabric, avoid, groups, top, Roots::Shared)
}

#[derive(Clone, Copy, PartialEq)]
enum Roots {
    Kept,
    Shared,
}

fn plan_trees(
    fabric: &Fabric,
    avoid: &BTreeSet<PortId>,
    groups: &BTreeMap<Lid, Vec<PortId>>,
    top: Lid,
    roots: Roots,
) -> Vec<Vec<MulticastWrite>> {
    let graph = Graph::new(fabric, avoid);
    let number = |mlid: Lid| usize::from(mlid.0 - Lid::FIRST_MULTICAST.0);
    let mut blocks: BTreeMap<usize, Vec<(usize, &[PortId])>> = BTreeMap::new();
    if top.is_multicast() {
        blocks.extend((0..=number(top) / MulticastBlock::MLIDS).map(|block| (block, Vec::new())));
    }
    for (&mlid, members) in groups.iter().filter(|(mlid, _)| mlid.is_multicast()) {
        blocks.entry(number(mlid) / MulticastBlock::MLIDS).or_default().push((number(mlid), members));
    }
    let capacity =
        |&id| fabric.node(id).switch_info().map_or(usize::MAX, |info| info.multicast_fdb_cap().into());
    let planner =
        Planner { fabric, graph: &graph, roots, capacities: graph.nodes.iter().map(capacity).collect() };
    let mut stages = vec![Vec::new(), Vec::new()];
    for (block, groups) in blocks {
        planner.plan_block(block, &groups, &mut stages);
    }
    stages.retain(|stage| !stage.is_empty());
    stages
}

struct Planner<'a> {
    fabric: &'a Fabric,
    graph: &'a Graph,
    roots: Roots,
    /// By switch: how many MLIDs it holds.
    capacities: Vec<usize>,
}

/// One position of one block, on one switch.
struct Cell {
    switch: usize,
    position: usize,
    held: Option<[u16; 32]>,
    /// After the first stage, and after the second.
    wanted: [[u16; 32]; 2],
}

impl Planner<'_> {
    fn plan_block(&self, block: usize, groups: &[(usize, &[PortId])], stages: &mut [Vec<MulticastWrite>]) {
        let mut cells = Vec::new();
        for (switch, &id) in self.graph.nodes.iter().enumerate() {
            let node = self.fabric.node(id);
            let has_block = block * MulticastBlock::MLIDS < self.capacities[switch];
            let Some(tables) = node.switch.as_ref().filter(|_| has_block) else { continue };
            for position in 0..node.ports.len().div_ceil(MulticastBlock::PORTS) {
                let held = tables.multicast.get(&(block as u16, position as u8)).map(MulticastBlock::masks);
                cells.push(Cell { switch, position, held, wanted: [held.unwrap_or_default(); 2] });
            }
        }
        for &(group, members) in groups {
            let slot = group % MulticastBlock::MLIDS;
            let mut old = vec![Ports::default(); self.graph.len()];
            cells.iter().for_each(|cell| old[cell.switch][cell.position] = cell.wanted[0][slot]);
            let new = self.tree(group, members, &old);
            // New branches wait until old ones are cut, or the two together might form a loop. Under a shared root, it
            // could be a credit loop with another group's.
            let cuts_a_link = self.roots == Roots::Shared
                || cells.iter().any(|cell| {
                    let cut = old[cell.switch][cell.position] & !new[cell.switch][cell.position];
                    cut != 0 && self.leads_to_a_switch(cell, cut)
                });
            for cell in &mut cells {
                let (old, new) = (old[cell.switch][cell.position], new[cell.switch][cell.position]);
                cell.wanted[0][slot] = if cuts_a_link { old & new } else { new };
                cell.wanted[1][slot] = new;
            }
        }
        cells.sort_by_key(|cell| cell.position);
        for Cell { switch, position, mut held, wanted } in cells {
            for (stage, masks) in stages.iter_mut().zip(wanted) {
                if held.replace(masks) != Some(masks) {
                    stage.push((
                        self.graph.nodes[switch],
                        (block as u16, position as u8),
                        MulticastBlock::new(masks),
                    ));
                }
            }
        }
    }

    fn leads_to_a_switch(&self, cell: &Cell, mask: u16) -> bool {
        let ports =
            &self.fabric.node(self.graph.nodes[cell.switch]).ports[cell.position * MulticastBlock::PORTS..];
        let named = ports.iter().zip(0..u16::BITS).filter(|(_, bit)| mask >> bit & 1 != 0);
        named.filter_map(|(port, _)| port.peer).any(|peer| self.fabric.node(peer.node).is_switch())
    }

    /// By switch.
    fn tree(&self, group: usize, members: &[PortId], old: &[Ports]) -> Vec<Ports> {
        let graph = self.graph;
        let holds = |switch: u32| group < self.capacities[switch as usize];
        let mut ports = vec![Ports::default(); graph.len()];
        let mut homes = Vec::new();
        for at in members.iter().filter_map(|&member| attachment(self.fabric, member)) {
            if let Some(home) = graph.switch(at.node).filter(|&home| holds(home)) {
                set(&mut ports[home as usize], at.number.0);
                homes.push(home);
            }
        }
        homes.sort_unstable();
        homes.dedup();
        if homes.len() < 2 {
            return ports;
        }

        let may_cross = |exit| holds(graph.channel(exit).to);
        let mut search = match self.roots {
            Roots::Kept => self.along_old_tree(group, &homes, old),
            Roots::Shared => Search::from(graph, graph.switches().find(|&at| holds(at)).unwrap_or(homes[0])),
        };
        search.spread(graph, group, &homes, may_cross);
        for mut at in homes {
            while let Some(up) = search.take_parent(at) {
                for link in [graph.channel(up), graph.channel(graph.channel(up).back)] {
                    set(&mut ports[link.from as usize], link.port.0);
                }
                at = graph.channel(up).to;
            }
        }
        // Where the root is no member, the stem that leads to it serves nobody.
        let mut at = search.order[0];
        while ports[at as usize].iter().map(|mask| mask.count_ones()).sum::<u32>() == 1
            && let Some(link) = graph.links(at).iter().find(|link| has(&ports[at as usize], link.port.0))
        {
            let back = graph.channel(link.back).port.0;
            ports[at as usize] = Ports::default();
            ports[link.to as usize][usize::from(back / 16)] &= !(1 << (back % 16));
            at = link.to;
        }
        ports
    }

    /// The largest piece of the old tree stays, and the other members will take their shortest way to it.
    fn along_old_tree(&self, group: usize, homes: &[u32], old: &[Ports]) -> Search {
        let graph = self.graph;
        let was_used = |channel: u32| {
            let link = graph.channel(channel);
            group < self.capacities[link.from as usize] && has(&old[link.from as usize], link.port.0)
        };
        let mut pieces = Parts::new(graph.len());
        let mut is_kept = vec![false; graph.channels.len()];
        for switch in graph.switches().filter(|&switch| old[switch as usize] != Ports::default()) {
            for exit in graph.exits(switch) {
                let link = graph.channel(exit);
                if was_used(exit) && was_used(link.back) && pieces.join(link.from, link.to) {
                    (is_kept[exit as usize], is_kept[link.back as usize]) = (true, true);
                }
            }
        }
        let mut sizes = vec![0; graph.len()];
        homes.iter().for_each(|&home| sizes[pieces.find(home) as usize] += 1);
        let root = homes.iter().copied().min_by_key(|&home| Reverse(sizes[pieces.find(home) as usize]));
        let mut search = Search::from(graph, root.unwrap_or(homes[0]));
        search.spread(graph, group, homes, |exit| is_kept[exit as usize]);
        search
    }
}

fn has(ports: &Ports, port: u8) -> bool {
    ports[usize::from(port / 16)] >> (port % 16) & 1 != 0
}

fn set(ports: &mut Ports, port: u8) {
    ports[usize::from(port / 16)] |= 1 << (port % 16);
}

/// A breadth-first search that can go on under a wider rule.
struct Search {
    order: Vec<u32>,
    is_reached: Vec<bool>,
    /// By switch: its channel towards the root.
    parents: Vec<u32>,
}

impl Search {
    fn from(graph: &Graph, root: u32) -> Self {
        let mut is_reached = vec![false; graph.len()];
        is_reached[root as usize] = true;
        Self { order: vec![root], is_reached, parents: vec![NONE; graph.len()] }
    }

    /// Ends once `homes`, which are sorted, are reached. Each group tries ports in another order, so that groups
    /// spread over the spines.
    fn spread(&mut self, graph: &Graph, group: usize, homes: &[u32], may_cross: impl Fn(u32) -> bool) {
        let mut missing = homes.iter().filter(|&&home| !self.is_reached[home as usize]).count();
        let mut done = 0;
        while missing > 0
            && let Some(&switch) = self.order.get(done)
        {
            done += 1;
            let exits = graph.exits(switch);
            let first = exits.start + (group % exits.len().max(1)) as u32;
            for exit in (first..exits.end).chain(exits.start..first).filter(|&exit| may_cross(exit)) {
                let link = graph.channel(exit);
                if !std::mem::replace(&mut self.is_reached[link.to as usize], true) {
                    self.parents[link.to as usize] = link.back;
                    self.order.push(link.to);
                    missing -= usize::from(homes.binary_search(&link.to).is_ok());
                }
            }
        }
    }

    fn take_parent(&mut self, switch: u32) -> Option<u32> {
        Some(std::mem::replace(&mut self.parents[switch as usize], NONE)).filter(|&up| up != NONE)
    }
}
