//! Where keys go in a table. Queue pairs refer to a key by its index, so a key that stays does not move.

use weft_mad::PKey;

pub(super) struct Layout {
    pub table: Vec<PKey>,
    pub left_out: Vec<PKey>,
}

fn order(key: PKey) -> u16 {
    key.0.rotate_left(1)
}

/// Fits `wanted`, in order of base key and limited before full, into the table `present`. `first`, one of
/// them or the empty key, takes index 0. Where room runs out, the default key and keys already held come before new ones.
pub(super) fn arrange(present: &[PKey], wanted: &[PKey], first: Option<PKey>) -> Layout {
    let mut table = present.to_vec();
    let mut placed = vec![false; wanted.len()];
    let mut claim = |key: PKey| {
        let index = wanted.binary_search_by_key(&order(key), |&key| order(key));
        index.is_ok_and(|index| !std::mem::replace(&mut placed[index], true))
    };

    let mut reserved = 0;
    if let (Some(first), Some(slot)) = (first, table.first_mut()) {
        claim(first);
        (*slot, reserved) = (first, 1);
    }
    let used = present.iter().rposition(|key| !key.is_empty()).map_or(0, |last| last + 1).max(reserved);
    let stale: Vec<_> =
        (reserved..used).filter(|&slot| !present[slot].is_empty() && !claim(present[slot])).collect();
    let mut vacated = Vec::new();
    for slot in stale {
        let other_membership = PKey(present[slot].0 ^ 0x8000);
        table[slot] = if claim(other_membership) { other_membership } else { PKey::EMPTY };
        vacated.extend(table[slot].is_empty().then_some(slot));
    }

    // A queue pair may still point at a freed slot, and would find itself in another tenant's partition.
    let holes = (reserved..used).filter(|&slot| present[slot].is_empty());
    let mut free = (used..table.len()).chain(holes).chain(vacated);
    let mut new: Vec<_> =
        wanted.iter().zip(placed).filter(|(_, placed)| !placed).map(|(&key, _)| key).collect();
    new.sort_by_key(|key| (*key != PKey::DEFAULT.full(), key.base() != PKey::DEFAULT));
    let mut left_out = Vec::new();
    for key in new {
        if let Some(slot) = free.next() {
            table[slot] = key;
        } else if key.base() == PKey::DEFAULT && !table.iter().any(|held| held.base() == PKey::DEFAULT) {
            // Without it a port cannot reach the SA.
            left_out.push(table.last_mut().map_or(key, |last| std::mem::replace(last, key)));
        } else {
            left_out.push(key);
        }
    }
    Layout { table, left_out }
}

/// The keys in `table`, in the order that `arrange` takes.
pub(super) fn keys_of(table: &[PKey]) -> Vec<PKey> {
    let mut keys: Vec<_> = table.iter().copied().filter(|key| !key.is_empty()).collect();
    keys.sort_unstable_by_key(|&key| order(key));
    keys.dedup();
    keys
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn arranged(present: &[u16], wanted: &[u16]) -> (Vec<u16>, Vec<u16>) {
        let typed = |keys: &[u16]| keys.iter().copied().map(PKey).collect::<Vec<_>>();
        let layout = arrange(&typed(present), &keys_of(&typed(wanted)), Some(PKey(wanted[0])));
        let plain = |keys: Vec<PKey>| keys.iter().map(|key| key.0).collect();
        (plain(layout.table), plain(layout.left_out))
    }

    #[test]
    fn a_freed_slot_is_the_last_to_be_used_again() {
        assert_eq!(arranged(&[0x7FFF, 1, 0, 2, 0], &[0x7FFF, 2, 3]).0, [0x7FFF, 0, 0, 2, 3]);
        assert_eq!(arranged(&[0x7FFF, 1, 0, 2, 0], &[0x7FFF, 2, 3, 4]).0, [0x7FFF, 0, 4, 2, 3]);
    }

    #[test]
    fn a_change_of_membership_keeps_the_index() {
        assert_eq!(arranged(&[0xFFFF, 0, 0x8001, 0], &[0x7FFF, 1]).0, [0x7FFF, 0, 1, 0]);
    }

    #[test]
    fn in_a_full_table_new_keys_wait_but_the_default_key_does_not() {
        assert_eq!(arranged(&[0x7FFF, 5, 6], &[0x7FFF, 1, 5, 6]), (vec![0x7FFF, 5, 6], vec![1]));
        assert_eq!(arranged(&[0x7FFF, 5, 6], &[1, 5, 6, 0x7FFF]), (vec![1, 5, 0x7FFF], vec![6]));
    }

    fn key() -> impl Strategy<Value = PKey> {
        (0..8_u16, any::<bool>()).prop_map(|(base, full)| PKey(base | u16::from(full) << 15))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn a_table_holds_what_fits_moves_nothing_and_settles_at_once(
            present in prop::collection::vec(key(), 1..10),
            tenants in prop::collection::vec(key(), 0..10),
        ) {
            let wanted = keys_of(&[tenants, vec![PKey::DEFAULT]].concat());
            let Layout { table, left_out } = arrange(&present, &wanted, Some(PKey::DEFAULT));
            prop_assert_eq!(keys_of(&[table.clone(), left_out.clone()].concat()), wanted.clone());
            prop_assert_eq!(left_out.len(), wanted.len().saturating_sub(present.len()));
            for key in wanted.iter().filter(|key| present[1..].contains(key)) {
                prop_assert!(present.iter().zip(&table).any(|(old, new)| old == key && new == key));
            }
            prop_assert_eq!(arrange(&table, &wanted, Some(PKey::DEFAULT)).table, table);
        }
    }
}
