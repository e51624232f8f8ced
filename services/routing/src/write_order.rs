//! The order in which to write changed blocks, so that no packet loops while old and new tables are mixed.

use std::collections::BTreeSet;

use rayon::prelude::*;
use weft_fabric::{Fabric, LinearTable, NodeId};
use weft_mad::LinearBlock;

use crate::Routing;
use crate::graph::{Graph, NONE};
use crate::tables::NO_ROUTE;

/// After this many stages, the blocks that still wait for each other are written twice instead.
const PATIENCE: usize = 8;

/// One Set of a forwarding block. `Routing::contents` gives what to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockWrite {
    pub switch: NodeId,
    pub block: u16,
    /// A bit for each LID that is left without a route until a later stage.
    withheld: u64,
}

impl Routing {
    /// Panics unless `write` came from `write_order` for these tables.
    pub fn contents(&self, write: BlockWrite) -> LinearBlock {
        let table = self.tables[write.switch.index()].as_ref().expect("a routed switch");
        let mut entries = table.as_chunks().0[usize::from(write.block)];
        slots(write.withheld).for_each(|slot| entries[slot] = NO_ROUTE);
        LinearBlock(entries)
    }
}

/// The blocks that differ from `routing` or are not known, in stages. A stage's writes may land in any order,
/// and must all have landed before the next begins.
///
/// Blocks that disturb no working route come first, so that a new switch is ready before traffic moves to it.
/// Within a stage, blocks that mend a route lead, and neighbours in the list go to different switches.
pub fn write_order(fabric: &Fabric, routing: &Routing) -> Vec<Vec<BlockWrite>> {
    let graph = Graph::new(fabric, &BTreeSet::new());
    let unknown = LinearTable::default();
    let tables: Vec<(&LinearTable, &[u8])> = (graph.nodes.iter())
        .map(|&id| {
            let old = fabric.node(id).switch.as_ref().map_or(&unknown, |switch| &switch.linear);
            (old, routing.tables.get(id.index()).and_then(Option::as_ref).map_or(&[][..], |new| new))
        })
        .collect();
    let is_settled =
        |(old, new): &(&LinearTable, &[u8])| old.is_whole() && std::ptr::eq(&old.entries()[..], *new);
    if tables.iter().all(is_settled) {
        return Vec::new();
    }
    let blocks = 0..=routing.top.0 / LinearBlock::LIDS as u16;
    let planned: Vec<Vec<Planned>> =
        blocks.into_par_iter().map(|block| Change::new(fabric, &graph, &tables, block).plan()).collect();

    let mut stages: Vec<Vec<(bool, u16, BlockWrite)>> = vec![Vec::new(); PATIENCE + 2];
    let mut counts = vec![[[0; 2]; PATIENCE + 2]; graph.len()];
    for Planned { stage, switch, mends, write } in planned.into_iter().flatten() {
        let count = &mut counts[switch as usize][usize::from(stage)][usize::from(mends)];
        stages[usize::from(stage)].push((!mends, *count, write));
        *count += 1;
    }
    let finish = |mut stage: Vec<(bool, u16, BlockWrite)>| {
        stage.sort_by_key(|&(later, round, _)| (later, round));
        stage.into_iter().map(|(.., write)| write).collect()
    };
    stages.into_iter().filter(|stage| !stage.is_empty()).map(finish).collect()
}

fn slots(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let slot = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(slot)
    })
}

struct Planned {
    stage: u8,
    switch: u32,
    mends: bool,
    write: BlockWrite,
}

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Old,
    Either,
    New,
}

/// A switch whose block has to be written.
#[derive(Clone, Copy)]
struct Pending {
    switch: u32,
    changed: u64,
    /// The changed entries whose packets arrive now.
    working: u64,
}

/// One block, on every switch.
struct Change<'a> {
    fabric: &'a Fabric,
    graph: &'a Graph,
    block: u16,
    old: Vec<[u8; 64]>,
    new: Vec<[u8; 64]>,
    holds: Vec<Holds>,
    unwritten: Vec<u32>,
}

impl<'a> Change<'a> {
    fn new(fabric: &'a Fabric, graph: &'a Graph, tables: &[(&LinearTable, &[u8])], block: u16) -> Self {
        let (mut old, mut new, mut unwritten) = (Vec::new(), Vec::new(), Vec::new());
        for (&(held, wanted), switch) in tables.iter().zip(0..) {
            let (held, wanted) =
                (held.block(block).map(|held| held.0), wanted.as_chunks().0.get(usize::from(block)));
            let before = held.unwrap_or([NO_ROUTE; 64]);
            unwritten.extend(wanted.filter(|&&wanted| held != Some(wanted)).map(|_| switch));
            old.push(before);
            new.push(wanted.copied().unwrap_or(before));
        }
        Self { fabric, graph, block, old, new, holds: vec![Holds::Old; graph.len()], unwritten }
    }

    fn plan(mut self) -> Vec<Planned> {
        let mut pending: Vec<Pending> = self.unwritten.iter().map(|&switch| self.examine(switch)).collect();
        let risky = self.risky_slots(&pending);
        let (graph, block) = (self.graph, self.block);
        let planned = |stage: usize, at: &Pending, withheld: u64| Planned {
            stage: stage as u8,
            switch: at.switch,
            mends: at.working != at.changed,
            write: BlockWrite { switch: graph.nodes[at.switch as usize], block, withheld },
        };
        let mut plan = Vec::with_capacity(pending.len());
        let mut marks = vec![Mark::Unseen; graph.len()];
        for stage in 0..PATIENCE {
            let first = plan.len();
            pending.retain(|at| {
                self.holds[at.switch as usize] = Holds::Either;
                let goes = (stage > 0 || at.working == 0)
                    && slots(at.changed & risky).all(|slot| !self.loops(slot, [at.switch], &mut marks));
                if goes {
                    plan.push(planned(stage, at, 0));
                } else {
                    self.holds[at.switch as usize] = Holds::Old;
                }
                !goes
            });
            plan[first..].iter().for_each(|write| self.holds[write.switch as usize] = Holds::New);
            if stage > 0 && plan.len() == first {
                break;
            }
        }
        plan.extend(pending.iter().map(|at| planned(PATIENCE, at, at.changed & risky)));
        plan.extend(pending.iter().map(|at| planned(PATIENCE + 1, at, 0)));
        plan
    }

    fn examine(&self, switch: u32) -> Pending {
        let (old, new) = (&self.old[switch as usize], &self.new[switch as usize]);
        let changed = (0..64).fold(0, |mask, slot| mask | u64::from(old[slot] != new[slot]) << slot);
        let arriving = slots(changed).filter(|&slot| old[slot] != NO_ROUTE && self.arrives(switch, slot));
        Pending { switch, changed, working: arriving.fold(0, |mask, slot| mask | 1 << slot) }
    }

    /// Whether the old route ends where the new one does.
    fn arrives(&self, mut switch: u32, slot: usize) -> bool {
        for _ in 0..self.graph.len().min(64) {
            let port = self.old[switch as usize][slot];
            match self.graph.step_at(switch, port).to {
                NONE => {
                    let ports = &self.fabric.node(self.graph.nodes[switch as usize]).ports;
                    let is_cabled = ports.get(usize::from(port)).is_some_and(|port| port.peer.is_some());
                    return port == self.new[switch as usize][slot] && (port == 0 || is_cabled);
                }
                next => switch = next,
            }
        }
        false
    }

    /// The LIDs for which some mix of old and new entries loops. In a tree there are seldom any.
    fn risky_slots(&mut self, pending: &[Pending]) -> u64 {
        let mut replaced = 0;
        for at in pending.iter().filter(|at| self.old[at.switch as usize] != [NO_ROUTE; 64]) {
            let had_route = slots(at.changed).filter(|&slot| self.old[at.switch as usize][slot] != NO_ROUTE);
            replaced = had_route.fold(replaced, |mask, slot| mask | 1 << slot);
        }
        self.holds.fill(Holds::Either);
        let mut marks = vec![Mark::Unseen; self.graph.len()];
        let risky = slots(replaced).filter(|&slot| {
            let starts = pending.iter().filter(|at| at.changed >> slot & 1 != 0).map(|at| at.switch);
            self.loops(slot, starts, &mut marks)
        });
        let risky = risky.fold(0, |mask, slot| mask | 1 << slot);
        self.holds.fill(Holds::Old);
        risky
    }

    /// Whether a packet from one of `starts` could loop. `marks` is scratch space, and is left as it was.
    fn loops(&self, slot: usize, starts: impl IntoIterator<Item = u32>, marks: &mut [Mark]) -> bool {
        let mut stack: Vec<(u32, bool)> = starts.into_iter().map(|start| (start, false)).collect();
        let (mut seen, mut loops) = (Vec::new(), false);
        while !loops && let Some((switch, is_leaving)) = stack.pop() {
            let index = switch as usize;
            match marks[index] {
                _ if is_leaving => marks[index] = Mark::Done,
                Mark::Done => {}
                Mark::OnPath => loops = true,
                Mark::Unseen => {
                    marks[index] = Mark::OnPath;
                    seen.push(index);
                    stack.push((switch, true));
                    let old = (self.holds[index] != Holds::New).then_some(self.old[index][slot]);
                    let new = (self.holds[index] != Holds::Old).then_some(self.new[index][slot]);
                    let nexts = old.into_iter().chain(new).map(|port| self.graph.step_at(switch, port).to);
                    stack.extend(nexts.filter(|&next| next != NONE).map(|next| (next, false)));
                }
            }
        }
        seen.into_iter().for_each(|index| marks[index] = Mark::Unseen);
        loops
    }
}

#[derive(Clone, Copy)]
enum Mark {
    Unseen,
    OnPath,
    Done,
}
