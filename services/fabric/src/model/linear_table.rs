//! A switch's unicast forwarding table, as far as it is known.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weft_mad::{Lid, LinearBlock, PortNumber};

/// Clones share their entries until one is changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinearTable {
    /// A whole number of blocks. Blocks beyond them are unknown.
    entries: Arc<Vec<u8>>,
    unknown: BTreeSet<u16>,
}

impl LinearTable {
    /// A table that is known to hold `entries`, indexed by LID.
    pub fn known(mut entries: Arc<Vec<u8>>) -> Self {
        let whole = entries.len().next_multiple_of(LinearBlock::LIDS);
        if whole != entries.len() {
            Arc::make_mut(&mut entries).resize(whole, PortNumber::NO_ROUTE.0);
        }
        Self { entries, unknown: BTreeSet::new() }
    }

    /// Indexed by LID. A block that is not known has no routes.
    pub fn entries(&self) -> &Arc<Vec<u8>> {
        &self.entries
    }

    pub fn block_count(&self) -> u16 {
        (self.entries.len() / LinearBlock::LIDS) as u16
    }

    /// Whether every block below `block_count` is known.
    pub fn is_whole(&self) -> bool {
        self.unknown.is_empty()
    }

    pub fn port(&self, lid: Lid) -> Option<PortNumber> {
        self.entries.get(lid.index()).copied().map(PortNumber).filter(|&port| port != PortNumber::NO_ROUTE)
    }

    pub fn block(&self, index: u16) -> Option<LinearBlock> {
        self.known_block(index).copied().map(LinearBlock)
    }

    /// As `block`, without a copy.
    pub fn known_block(&self, index: u16) -> Option<&[u8; LinearBlock::LIDS]> {
        self.entries.as_chunks().0.get(usize::from(index)).filter(|_| !self.unknown.contains(&index))
    }

    pub fn set_block(&mut self, index: u16, block: &LinearBlock) {
        self.unknown.extend(self.block_count()..index);
        self.unknown.remove(&index);
        let start = usize::from(index) * LinearBlock::LIDS;
        let entries = Arc::make_mut(&mut self.entries);
        if entries.len() <= start {
            if entries.capacity() <= start {
                // These tables are most of a large fabric's memory, and doubling could leave half of it unused.
                entries.reserve_exact(start + start / 8 + LinearBlock::LIDS - entries.len());
            }
            entries.resize(start + LinearBlock::LIDS, PortNumber::NO_ROUTE.0);
        }
        entries[start..start + LinearBlock::LIDS].copy_from_slice(&block.0);
    }

    /// After a write that was never acknowledged, the switch may hold either version.
    pub fn forget_block(&mut self, index: u16) {
        if index < self.block_count() {
            self.set_block(index, &LinearBlock::UNROUTED);
            self.unknown.insert(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_blocks_that_were_set_are_known() {
        let mut table = LinearTable::default();
        table.set_block(2, &LinearBlock([7; 64]));
        table.set_block(0, &LinearBlock([5; 64]));
        assert_eq!([0, 1, 2, 3].map(|index| table.block(index).is_some()), [true, false, true, false]);
        assert_eq!(
            [5, 64, 128].map(|lid| table.port(Lid(lid))),
            [Some(PortNumber(5)), None, Some(PortNumber(7))]
        );

        let snapshot = table.clone();
        table.forget_block(2);
        assert_eq!(table.block(2), None);
        assert_eq!(snapshot.block(2), Some(LinearBlock([7; 64])));
    }
}
