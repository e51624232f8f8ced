//! A held port waits for consent to gain a key, but loses at once the keys that an operator takes from it.

use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::{Policy, PortKey};
use weft_mad::PKey;

use super::holds;
use crate::model::Model;

/// For each held port, the partitions in which a change leaves it another key, and that key.
#[derive(Clone, Default)]
pub struct Revocations(BTreeMap<PortKey, BTreeMap<PKey, PKey>>);

impl Revocations {
    pub fn between(model: &Model, old: &Policy, new: &Policy) -> Self {
        if model.pending.holds.is_empty() {
            return Self::default();
        }
        let fabric = &model.fabric;
        let tables = [old, new].map(|policy| holds::changed_tables(fabric, policy));
        let changes = model.pending.holds.keys().filter_map(|&key| {
            let port = fabric.find_port(key)?;
            let present = fabric.port(port).pkeys.as_deref()?;
            let [before, after] =
                tables.each_ref().map(|tables| tables.get(&port).map_or(present, Vec::as_slice));
            let bases = BTreeSet::from_iter(before.iter().chain(after).map(|key| key.base()));
            let changed = bases.into_iter().filter(|&base| widest(before, base) != widest(after, base));
            Some((key, changed.map(|base| (base, widest(after, base))).collect()))
        });
        Self(changes.collect())
    }

    pub fn enact(&self, model: &mut Model) {
        for (port, changes) in &self.0 {
            let Some(hold) = model.pending.holds.get_mut(port) else { continue };
            let Some(table) = &mut hold.pkeys else { continue };
            for (&base, &left) in changes {
                if left <= widest(table, base) {
                    narrow(table, base, left);
                    hold.revoked.insert(base);
                } else {
                    hold.revoked.remove(&base);
                }
            }
        }
    }
}

/// The full key of a partition if `table` has it, or else the limited one, or else none.
pub fn widest(table: &[PKey], base: PKey) -> PKey {
    table.iter().copied().filter(|key| key.base() == base).max().unwrap_or(PKey::EMPTY)
}

/// Leaves `table` no more of a partition than `left`. No other key moves.
pub fn narrow(table: &mut [PKey], base: PKey, left: PKey) {
    table.iter_mut().filter(|key| key.base() == base).for_each(|key| *key = left.min(*key));
}
