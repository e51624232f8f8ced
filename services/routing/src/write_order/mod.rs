//! The order in which to write changed blocks, so that packets neither loop nor deadlock while old and new tables
//! are mixed.
//!
//! Forwarding loops concern one LID, so each block number is planned alone. A credit loop can join any LIDs. Where
//! the routes of those plans together could close one, all block numbers are planned again, in step.

mod change;
mod credit;
mod mixture;

use std::collections::BTreeSet;

use rayon::prelude::*;
use weft_fabric::{Fabric, LinearTable, NodeId};
use weft_mad::LinearBlock;

use self::change::{Change, Planned};
use self::credit::Risk;
use crate::Routing;
use crate::dependencies::set_bits as slots;
use crate::graph::Graph;
use crate::tables::NO_ROUTE;

/// After this many stages, the blocks that still wait for each other are written twice instead.
const PATIENCE: usize = 8;

/// One Set of a forwarding block. `Routing::contents` gives what to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockWrite {
    pub switch: NodeId,
    pub block: u16,
    is_awaited_by_all: bool,
    /// A bit for each LID that is left without a route until a later stage.
    withheld: u64,
}

impl BlockWrite {
    pub(crate) fn whole(switch: NodeId, block: u16) -> Self {
        Self { switch, block, is_awaited_by_all: false, withheld: 0 }
    }

    /// Takes out routes that must be gone before any later stage.
    pub(crate) fn clearing(switch: NodeId, block: u16, withheld: u64) -> Self {
        Self { switch, block, is_awaited_by_all: true, withheld }
    }

    /// Whether no later stage may be written unless this write has landed, be it that it failed or was itself held
    /// back. That is so where it removes routes that could deadlock with later ones, and never for a block that is
    /// not known. Any other write is awaited only by the later stages of its own block number.
    pub fn is_awaited_by_all(self) -> bool {
        self.is_awaited_by_all
    }

    /// How many LIDs it leaves without a route, until a later stage writes the block again.
    pub fn withheld_entries(self) -> u32 {
        self.withheld.count_ones()
    }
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
    let unplanned = || {
        let blocks = 0..=routing.top.0 / LinearBlock::LIDS as u16;
        blocks.into_par_iter().map(|block| Change::new(fabric, &graph, &tables, block))
    };
    let mut changes: Vec<Change> = unplanned().map(Change::plan_alone).collect();
    if let Some(risk) = routing.proof.as_ref().and_then(|proof| Risk::assess(&graph, proof, &mut changes)) {
        changes = unplanned().collect();
        risk.plan(&mut changes);
    }
    into_stages(&graph, changes.into_iter().flat_map(|change| change.plan))
}

fn into_stages(graph: &Graph, planned: impl Iterator<Item = Planned>) -> Vec<Vec<BlockWrite>> {
    let mut stages: Vec<Vec<(bool, u16, BlockWrite)>> = vec![Vec::new(); PATIENCE + 2];
    let mut counts = vec![[[0; 2]; PATIENCE + 2]; graph.len()];
    for Planned { stage, switch, mends, write, .. } in planned {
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

/// A mask has a bit for each LID of a block.
fn mask_of(slots: impl Iterator<Item = usize>) -> u64 {
    slots.fold(0, |mask, slot| mask | 1 << slot)
}
