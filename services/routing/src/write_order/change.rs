//! The writes of one block number, stage by stage.

use weft_fabric::{Fabric, LinearTable};

use super::mixture::{Mixture, Versions};
use super::{BlockWrite, PATIENCE, mask_of, slots};
use crate::dependencies::Dependencies;
use crate::graph::{Graph, NONE};
use crate::tables::NO_ROUTE;

const UNROUTED: &[u8; 64] = &[NO_ROUTE; 64];

pub struct Planned {
    pub stage: u8,
    pub switch: u32,
    pub mends: bool,
    pub write: BlockWrite,
    changed: u64,
}

/// A switch whose block has to be written.
#[derive(Clone, Copy)]
struct Pending {
    switch: u32,
    changed: u64,
    /// The changed entries that now lead to another switch. Only those can be part of a loop.
    replaced: u64,
    /// Those of them whose packets arrive.
    working: u64,
}

pub struct Change<'a> {
    pub block: u16,
    pub mixture: Mixture<'a>,
    pub plan: Vec<Planned>,
    /// The LIDs for which some switch is to stop sending to another. The routes to any other LID are at all times
    /// parts of the new ones.
    pub replaced: u64,
    pending: Vec<Pending>,
    /// The LIDs for which some mix of old and new entries loops. In a tree there are seldom any.
    risky: u64,
    /// The switches whose block could not be read, in order. It may hold any route, so they go before the others.
    unknown: Vec<u32>,
}

impl<'a> Change<'a> {
    pub fn new(
        fabric: &Fabric,
        graph: &'a Graph,
        tables: &[(&'a LinearTable, &'a [u8])],
        block: u16,
    ) -> Self {
        let (mut blocks, mut unwritten) = (Vec::with_capacity(tables.len()), Vec::new());
        let mut unknown = Vec::new();
        for (&(held, wanted), switch) in tables.iter().zip(0..) {
            let (held, wanted) = (held.known_block(block), wanted.as_chunks().0.get(usize::from(block)));
            let old = held.unwrap_or(UNROUTED);
            unknown.extend((held.is_none() && wanted.is_some()).then_some(switch));
            unwritten.extend(
                wanted
                    .filter(|&new| !held.is_some_and(|old| std::ptr::eq(old, new) || old == new))
                    .map(|_| switch),
            );
            blocks.push(Versions { old, new: wanted.unwrap_or(old), may_be_old: u64::MAX, may_be_new: 0 });
        }
        let mut mixture = Mixture::new(graph, blocks);
        let pending: Vec<Pending> =
            unwritten.into_iter().map(|switch| examine(fabric, &mixture, switch)).collect();
        let replaced = pending.iter().fold(0, |mask, at| mask | at.replaced);
        let risky = mixture.with_all_in_flight(|mixture| {
            let starts =
                |slot| pending.iter().filter(move |at| at.changed >> slot & 1 != 0).map(|at| at.switch);
            mask_of(slots(replaced).filter(|&slot| mixture.loops(slot, starts(slot))))
        });
        Self { block, mixture, plan: Vec::with_capacity(pending.len()), replaced, pending, risky, unknown }
    }

    pub fn is_planned(&self) -> bool {
        self.pending.is_empty()
    }

    /// The LIDs with an entry that has yet to be planned.
    pub fn waiting(&self) -> u64 {
        self.pending.iter().fold(0, |mask, at| mask | at.changed)
    }

    /// Plans every write, with no regard to credit loops.
    pub fn plan_alone(mut self) -> Self {
        for stage in 0..PATIENCE {
            if !self.plan_stage(stage, None) && stage > 0 {
                break;
            }
        }
        self.plan_rest(None);
        // It is replayed only if it replaces a route, and a cold start holds one for every block number.
        if self.replaced == 0 {
            (self.mixture.blocks, self.unknown) = Default::default();
        }
        self
    }

    /// Plans the blocks that can be written whole, and says whether there were any. `turns` must hold those of the
    /// mixture's last survey.
    pub fn plan_stage(&mut self, stage: usize, mut turns: Option<&mut Dependencies>) -> bool {
        let (first, mut pending) = (self.plan.len(), std::mem::take(&mut self.pending));
        pending.retain(|at| {
            let may_lead = self.unknown.is_empty() || self.unknown.binary_search(&at.switch).is_ok();
            let goes = (stage > 0 || at.working == 0 && may_lead)
                && !self.could_loop(at)
                && self.send(at.switch, at.changed, turns.as_deref_mut());
            if goes {
                self.push(stage, at, 0, turns.is_some());
            }
            !goes
        });
        for write in &self.plan[first..] {
            let block = &mut self.mixture.blocks[write.switch as usize];
            (block.may_be_old, block.may_be_new) = (0, u64::MAX);
        }
        self.pending = pending;
        self.plan.len() > first
    }

    /// Writes what is left without the entries that could close a loop, and then whole. By then no old entry is left
    /// anywhere, so every route is a part of a new one.
    pub fn plan_rest(&mut self, mut turns: Option<&mut Dependencies>) {
        for at in std::mem::take(&mut self.pending) {
            let unsafe_slots = slots(at.changed & !self.risky)
                .filter(|&slot| !self.send(at.switch, 1 << slot, turns.as_deref_mut()));
            let withheld = mask_of(unsafe_slots) | at.changed & self.risky;
            if withheld == 0 || withheld != at.changed || at.replaced != 0 {
                self.push(PATIENCE, &at, withheld, turns.is_some());
            }
            if withheld != 0 {
                self.push(PATIENCE + 1, &at, 0, false);
            }
        }
    }

    /// Calls `look` for each stage of the plan that may meet old entries, with its writes on their way and the LIDs
    /// that they change.
    pub fn replay(&mut self, mut look: impl FnMut(&mut Mixture, u64)) {
        if self.replaced == 0 {
            return;
        }
        for block in &mut self.mixture.blocks {
            (block.may_be_old, block.may_be_new) = (u64::MAX, 0);
        }
        for stage in 0..=PATIENCE as u8 {
            let writes = || self.plan.iter().filter(|planned| planned.stage == stage);
            let mut changing = 0;
            for planned in writes() {
                self.mixture.blocks[planned.switch as usize].may_be_new = !planned.write.withheld;
                changing |= planned.changed;
            }
            if changing != 0 {
                look(&mut self.mixture, changing);
            }
            writes().for_each(|planned| self.mixture.blocks[planned.switch as usize].may_be_old = 0);
        }
    }

    fn could_loop(&mut self, at: &Pending) -> bool {
        self.mixture.blocks[at.switch as usize].may_be_new = u64::MAX;
        let loops = slots(at.changed & self.risky).any(|slot| self.mixture.loops(slot, [at.switch]));
        self.mixture.blocks[at.switch as usize].may_be_new = 0;
        loops
    }

    /// Puts new entries on their way, unless they close a credit loop.
    fn send(&mut self, switch: u32, entries: u64, turns: Option<&mut Dependencies>) -> bool {
        match turns {
            Some(turns) => self.mixture.add_if(switch, entries, |added| turns.admit_all(added)),
            None => {
                self.mixture.blocks[switch as usize].may_be_new |= entries;
                true
            }
        }
    }

    fn push(&mut self, stage: usize, at: &Pending, withheld: u64, is_in_step: bool) {
        let (switch, is_awaited_by_all) =
            (self.mixture.graph.nodes[at.switch as usize], is_in_step && at.replaced != 0);
        let write = BlockWrite { switch, block: self.block, is_awaited_by_all, withheld };
        self.plan.push(Planned {
            stage: stage as u8,
            switch: at.switch,
            mends: at.working != at.changed,
            write,
            changed: at.changed,
        });
    }
}

fn examine(fabric: &Fabric, mixture: &Mixture, switch: u32) -> Pending {
    let Versions { old, new, .. } = mixture.blocks[switch as usize];
    let changed = (0..64).fold(0, |mask, slot| mask | u64::from(old[slot] != new[slot]) << slot);
    let leads_on = |&slot: &usize| mixture.graph.step_at(switch, old[slot]).to != NONE;
    let replaced = if old == UNROUTED { 0 } else { mask_of(slots(changed).filter(leads_on)) };
    let working = mask_of(slots(replaced).filter(|&slot| arrives(fabric, mixture, switch, slot)));
    Pending { switch, changed, replaced, working }
}

/// Whether the old route ends where the new one does.
fn arrives(fabric: &Fabric, mixture: &Mixture, mut switch: u32, slot: usize) -> bool {
    let graph = mixture.graph;
    for _ in 0..graph.len().min(64) {
        let block = &mixture.blocks[switch as usize];
        let port = block.old[slot];
        match graph.step_at(switch, port).to {
            NONE => {
                let ports = &fabric.node(graph.nodes[switch as usize]).ports;
                let is_cabled = ports.get(usize::from(port)).is_some_and(|port| port.peer.is_some());
                return port == block.new[slot] && (port == 0 || is_cabled);
            }
            next => switch = next,
        }
    }
    false
}
