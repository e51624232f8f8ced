//! What the routes to a LID have in common.
//!
//! Following a route misses the processor's cache at every hop. But on most fabrics all routes to a LID carry the
//! same, so once a block of LIDs is in demand, all its routes are followed together, and what they agree on is kept.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use weft_mad::{DirectedRoute, Lid, LinearBlock, PortNumber};

use super::forwarding::{Place, Relay};
use super::{Capacity, Directory, EndPort};

const LIDS: usize = LinearBlock::LIDS;
/// A block is in demand after this many routes. A few stray queries do not pay for a summary, and a job soon does.
const DEMAND: usize = 8;

#[derive(Debug, Default)]
struct Block {
    demand: AtomicUsize,
    capacities: OnceLock<[Option<Capacity>; LIDS]>,
}

#[derive(Debug, Default)]
pub struct Summaries {
    /// The switches that adapters are cabled to. Those of one group have the same cables to other switches.
    entrances: Vec<Vec<usize>>,
    blocks: Vec<Block>,
}

impl Summaries {
    pub fn new(ports: &[EndPort], relays: &[Relay], lid_count: usize) -> Self {
        let switches: BTreeSet<usize> = ports.iter().filter_map(EndPort::uplink).collect();
        let mut groups = FxHashMap::<Vec<_>, Vec<usize>>::default();
        for switch in switches {
            let cables = relays[switch].exits.iter().map(|&exit| exit.to.switch().map(|_| exit));
            groups.entry(cables.collect()).or_default().push(switch);
        }
        let entrances = groups.into_values().collect();
        Self { entrances, blocks: (0..lid_count.div_ceil(LIDS)).map(|_| Block::default()).collect() }
    }

    /// What the routes to `lid` from all entrances but its own carry, if they all arrive and carry the same. `None`
    /// too while its block is in little demand.
    #[inline]
    pub fn get(&self, directory: &Directory, lid: Lid) -> Option<Capacity> {
        let (block, offset) = (self.blocks.get(lid.index() / LIDS)?, lid.index() % LIDS);
        if let Some(capacities) = block.capacities.get() {
            return capacities[offset];
        }
        if block.demand.fetch_add(1, Relaxed) != DEMAND {
            return None;
        }
        block.capacities.get_or_init(|| self.summarize(directory, lid.index() - offset))[offset]
    }

    fn summarize(&self, directory: &Directory, first_lid: usize) -> [Option<Capacity>; LIDS] {
        let relays = &directory.forwarding.relays[..];
        let row = |relay: &Relay| relay.table.as_chunks().0.get(first_lid / LIDS).copied();
        let mut walk = Walk {
            relays,
            // Copied in one loop, the rows come from memory side by side, where a route would wait for each in turn.
            rows: relays.iter().map(|relay| row(relay).unwrap_or(LinearBlock::UNROUTED.0)).collect(),
            agreeing: vec![0; relays.len()],
            agreed: [None; LIDS],
        };
        // Few ask for paths to switches, whose routes also have less in common.
        let targets: [_; LIDS] = std::array::from_fn(|offset| {
            let port = directory.by_lid(Lid((first_lid + offset) as u16))?;
            Some((port.uplink()?, Place::end(port.id)))
        });
        let mut open = bits(|offset| targets[offset].is_some());
        for group in &self.entrances {
            // The entries that are known to agree in this group. The leaves of a tree differ in few others.
            let mut good = [PortNumber::NO_ROUTE.0; LIDS];
            let mut unseen = u64::MAX;
            for &switch in group {
                let row = walk.rows[switch];
                let mut doubtful = open & (unseen | bits(|offset| row[offset] != good[offset]));
                while doubtful != 0 {
                    let offset = doubtful.trailing_zeros() as usize;
                    doubtful &= doubtful - 1;
                    let Some((_, end)) = targets[offset].filter(|&(home, _)| home != switch) else {
                        continue;
                    };
                    let route = walk.rest(switch, offset, end, 0);
                    let agrees =
                        route.is_some() && walk.agreed[offset].is_none_or(|agreed| route == Some(agreed));
                    walk.agreed[offset] = route.filter(|_| agrees);
                    open &= !(u64::from(!agrees) << offset);
                    unseen &= !(1 << offset);
                    good[offset] = row[offset];
                }
            }
        }
        walk.agreed
    }
}

/// A bit for each LID of a block for which `holds` does.
#[inline]
fn bits(holds: impl Fn(usize) -> bool) -> u64 {
    // Flags in bytes let the compiler compare many at once, and the product gathers eight of them.
    let flags: [u8; LIDS] = std::array::from_fn(|offset| holds(offset).into());
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}

/// Follows the routes to one block of LIDs. They soon merge, so it stops where it meets one that it has followed.
struct Walk<'a> {
    relays: &'a [Relay],
    /// By switch, its entries for the block.
    rows: Vec<[u8; LIDS]>,
    /// By switch, a bit for each LID whose route from there is known to arrive, and to carry what is agreed.
    agreeing: Vec<u64>,
    /// By LID, what the routes that were followed so far carry.
    agreed: [Option<Capacity>; LIDS],
}

impl Walk<'_> {
    /// What the route from `switch` carries, if it comes to `end`. It has crossed `depth` switches before this one.
    fn rest(&mut self, switch: usize, offset: usize, end: Place, depth: usize) -> Option<Capacity> {
        if self.agreeing[switch] >> offset & 1 != 0 {
            return self.agreed[offset];
        }
        let exit = self.relays[switch].exit(self.rows[switch][offset])?;
        let capacity = match exit.to.switch() {
            Some(next) if depth <= DirectedRoute::MAX_HOPS => {
                exit.capacity.and(self.rest(next, offset, end, depth + 1)?)
            }
            _ => (exit.to == end).then_some(exit.capacity)?,
        };
        self.agreeing[switch] |= u64::from(Some(capacity) == self.agreed[offset]) << offset;
        Some(capacity)
    }
}
