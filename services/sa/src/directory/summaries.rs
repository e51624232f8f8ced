//! What the routes to a LID have in common.
//!
//! Following a route misses the processor's cache at every hop. But on most fabrics all routes to a LID carry the
//! same, so once a block of LIDs is in demand, all its routes are followed together, and what they agree on is kept.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use weft_fabric::NodeId;
use weft_mad::{Lid, LinearBlock};

use super::{Capacity, EndPort};

const LIDS: usize = LinearBlock::LIDS;

#[derive(Debug, Default)]
struct Block {
    demand: AtomicUsize,
    capacities: OnceLock<[Option<Capacity>; LIDS]>,
}

#[derive(Debug, Default)]
pub struct Summaries {
    /// The switches that adapters are cabled to.
    entrances: Vec<NodeId>,
    blocks: Vec<Block>,
}

impl Summaries {
    pub fn new(ports: &[EndPort], lid_count: usize) -> Self {
        let mut entrances: Vec<NodeId> = ports.iter().filter_map(|port| Some(port.uplink?.switch)).collect();
        entrances.sort_unstable();
        entrances.dedup();
        Self { entrances, blocks: (0..lid_count.div_ceil(LIDS)).map(|_| Block::default()).collect() }
    }

    /// What `summarize` finds for `lid`, given the entrances. `None` too while its block is in little demand.
    pub fn get(&self, lid: Lid, summarize: impl Fn(Lid, &[NodeId]) -> Option<Capacity>) -> Option<Capacity> {
        let (block, offset) = (self.blocks.get(lid.index() / LIDS)?, lid.index() % LIDS);
        if let Some(capacities) = block.capacities.get() {
            return capacities[offset];
        }
        // By then, following single routes has cost about as much as following all of them will.
        if block.demand.fetch_add(1, Relaxed) != self.entrances.len() {
            return None;
        }
        let nth = |index| summarize(Lid((lid.index() - offset + index) as u16), &self.entrances);
        block.capacities.get_or_init(|| std::array::from_fn(nth))[offset]
    }
}
