//! Decides every present port's LIDs, moving as few as it can.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use weft_mad::{Lid, Lmc, PortGuid};

use super::{LidMap, LidOwner, LidRange};

/// A present port's case for its LIDs.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub port: PortGuid,
    pub lmc: Lmc,
    /// The base LID that it holds now.
    pub live: Option<Lid>,
    /// Whether others may be talking to it by that LID.
    pub running: bool,
    /// Whether another SM may have given it that LID, in which case the map is out of date.
    pub foreign: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LidError {
    #[error(
        "no {} aligned LIDs are free up to {last}, the last that every switch can route; lower `lmc`, or split \
         the subnet", lmc.lid_count()
    )]
    Exhausted { lmc: Lmc, last: Lid },
    #[error("its pinned LID {0} is misaligned, beyond what the switches route or pinned twice; pin another")]
    Pin(Lid),
}

#[derive(Debug, Default, PartialEq)]
pub struct Allocation {
    /// What must be stored before any port is written. `None` takes an owner's LIDs away.
    pub changes: Vec<(LidOwner, Option<LidRange>)>,
    pub errors: Vec<(PortGuid, LidError)>,
}

impl Allocation {
    pub fn apply(&self, map: &mut LidMap) {
        for &(owner, range) in &self.changes {
            match range {
                Some(range) => map.insert(owner, range),
                None => map.remove(&owner),
            };
        }
    }
}

/// New LIDs are given out in the order of `claims`. `last` is the highest LID that may be used.
/// `virtual_ports` keep the LIDs that they hold, unless a physical port that is present has a right to them.
pub fn allocate(
    claims: &[Claim],
    virtual_ports: &[(LidOwner, Lid)],
    stored: &LidMap,
    pinned: &BTreeMap<PortGuid, Lid>,
    last: Lid,
) -> Allocation {
    let mut space = Space { taken: vec![false; last.index() + 1], given: LidMap::new(), searched: [1; 8] };
    let mut errors = Vec::new();
    let stored_base = |claim: &Claim| stored.get(&claim.port.into()).map(|range| range.base);

    for (&port, &base) in pinned {
        let claim = claims.iter().find(|claim| claim.port == port);
        let lmc = claim.map(|claim| claim.lmc).or(stored.get(&port.into()).map(|range| range.lmc));
        if !space.give(port.into(), LidRange { base, lmc: lmc.unwrap_or_default() }) {
            errors.push((port, LidError::Pin(base)));
        }
    }
    space.give_each(claims, |claim| claim.live.filter(|&live| stored_base(claim) == Some(live)));
    space.give_each(claims, |claim| {
        claim.live.filter(|_| claim.running && (claim.foreign || stored_base(claim).is_none()))
    });
    space.give_each(claims, stored_base);

    let mut present: FxHashSet<LidOwner> = claims.iter().map(|claim| claim.port.into()).collect();
    for &(owner, lid) in virtual_ports {
        space.give(owner, LidRange::single(lid));
        present.insert(owner);
    }
    let mut absent = Vec::new();
    for (&owner, &range) in stored.iter().filter(|(owner, _)| !present.contains(owner)) {
        // A switch with a small table must not cost absent ports their LIDs.
        if range.last() > last {
            space.given.entry(owner).or_insert(range);
        } else if (owner.virtual_port != 0 || !pinned.contains_key(&owner.port)) && space.give(owner, range) {
            absent.push(owner);
        }
    }
    space.give_each(claims, |claim| claim.live);

    // Two ports that swap LIDs would share one until both are written.
    let mut vacated: Vec<LidRange> = claims
        .iter()
        .filter(|claim| claim.running)
        .filter_map(|claim| claim.live)
        .map(LidRange::single)
        .collect();
    vacated.retain(|&range| space.take(range));

    for claim in claims {
        while !space.give_first_free(claim) {
            let Some(range) = vacated.pop().or_else(|| space.given.remove(&absent.pop()?)) else {
                errors.push((claim.port, LidError::Exhausted { lmc: claim.lmc, last }));
                break;
            };
            space.free(range);
        }
    }

    let lost = stored.keys().filter(|owner| !space.given.contains_key(owner)).map(|&owner| (owner, None));
    let new = space.given.iter().filter(|&(owner, range)| stored.get(owner) != Some(range));
    Allocation { changes: lost.chain(new.map(|(&owner, &range)| (owner, Some(range)))).collect(), errors }
}

struct Space {
    /// By LID.
    taken: Vec<bool>,
    given: LidMap,
    /// By LMC: no range of that size is free below this LID.
    searched: [usize; 8],
}

impl Space {
    /// Fails if the owner already has LIDs, or the range is not free.
    fn give(&mut self, owner: LidOwner, range: LidRange) -> bool {
        let is_given = !self.given.contains_key(&owner) && self.take(range);
        if is_given {
            self.given.insert(owner, range);
        }
        is_given
    }

    fn take(&mut self, range: LidRange) -> bool {
        let Some(lids) = self.taken.get_mut(range.base.index()..=range.last().index()) else { return false };
        let is_free = range.is_valid() && !lids.contains(&true);
        if is_free {
            lids.fill(true);
        }
        is_free
    }

    fn give_each(&mut self, claims: &[Claim], base: impl Fn(&Claim) -> Option<Lid>) {
        for claim in claims {
            if let Some(base) = base(claim) {
                self.give(claim.port.into(), LidRange { base, lmc: claim.lmc });
            }
        }
    }

    /// Whether the port has LIDs afterwards.
    fn give_first_free(&mut self, claim: &Claim) -> bool {
        let (owner, size) = (claim.port.into(), usize::from(claim.lmc.lid_count()));
        let class = size.ilog2() as usize;
        while !self.given.contains_key(&owner) {
            let base = self.searched[class].next_multiple_of(size);
            if base >= self.taken.len() {
                return false;
            }
            self.searched[class] = base + size;
            self.give(owner, LidRange { base: Lid(base as u16), lmc: claim.lmc });
        }
        true
    }

    fn free(&mut self, range: LidRange) {
        self.taken[range.base.index()..=range.last().index()].fill(false);
        for (class, searched) in self.searched.iter_mut().enumerate() {
            *searched = (*searched).min(range.base.index() >> class << class).max(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn blank(guid: u64) -> Claim {
        Claim { port: PortGuid(guid), lmc: Lmc(0), live: None, running: false, foreign: false }
    }

    fn running(guid: u64, lid: u16) -> Claim {
        Claim { live: Some(Lid(lid)), running: true, ..blank(guid) }
    }

    fn decide(claims: &[Claim], stored: &[(u64, u16)], pinned: &[(u64, u16)], last: u16) -> Vec<(u64, u16)> {
        let mut map =
            stored.iter().map(|&(guid, lid)| (PortGuid(guid).into(), LidRange::single(Lid(lid)))).collect();
        let pinned = pinned.iter().map(|&(guid, lid)| (PortGuid(guid), Lid(lid))).collect();
        allocate(claims, &[], &map, &pinned, Lid(last)).apply(&mut map);
        map.iter().map(|(owner, range)| (owner.port.0, range.base.0)).collect()
    }

    #[test]
    fn an_absent_port_keeps_its_lid_until_the_space_runs_out() {
        assert_eq!(decide(&[blank(2)], &[(1, 1)], &[], 2), [(1, 1), (2, 2)]);
        assert_eq!(decide(&[blank(2), blank(3)], &[(1, 1)], &[], 2), [(2, 2), (3, 1)]);
    }

    #[test]
    fn the_map_wins_unless_another_manager_numbered_the_port() {
        assert_eq!(decide(&[running(1, 9)], &[(1, 4)], &[], 99), [(1, 4)]);
        assert_eq!(decide(&[Claim { foreign: true, ..running(1, 9) }], &[(1, 4)], &[], 99), [(1, 9)]);
    }

    #[test]
    fn only_a_running_newcomer_takes_the_lid_of_an_absent_port() {
        assert_eq!(decide(&[running(2, 4)], &[(1, 4)], &[], 99), [(2, 4)]);
        assert_eq!(
            decide(&[Claim { running: false, ..running(2, 4) }], &[(1, 4)], &[], 99),
            [(1, 4), (2, 1)]
        );
    }

    #[test]
    fn a_clash_moves_only_the_port_that_the_map_does_not_back() {
        let claims = [Claim { foreign: true, ..running(1, 5) }, running(2, 5)];
        assert_eq!(decide(&claims, &[(1, 7), (2, 5)], &[], 99), [(1, 7), (2, 5)]);
    }

    #[test]
    fn a_pin_moves_the_holder_and_is_kept_for_an_absent_port() {
        assert_eq!(decide(&[running(2, 5)], &[(2, 5)], &[(1, 5)], 99), [(1, 5), (2, 1)]);
    }

    #[test]
    fn two_ports_swap_lids_only_where_no_other_is_free() {
        let (claims, stored) = ([running(1, 1), running(2, 2)], [(1, 1), (2, 2)]);
        assert_eq!(decide(&claims, &stored, &[(1, 2)], 99), [(1, 2), (2, 3)]);
        assert_eq!(decide(&claims, &stored, &[(1, 2)], 2), [(1, 2), (2, 1)]);
    }

    #[test]
    fn a_port_that_finds_no_room_is_named() {
        let claims = [Claim { lmc: Lmc(2), ..blank(1) }, Claim { lmc: Lmc(2), ..blank(2) }];
        let allocation = allocate(&claims, &[], &LidMap::new(), &BTreeMap::new(), Lid(10));
        assert_eq!(allocation.errors, [(PortGuid(2), LidError::Exhausted { lmc: Lmc(2), last: Lid(10) })]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn ranges_never_overlap_and_a_second_pass_changes_nothing(
            ports in prop::collection::btree_map(1..30u64, (0..3u8, 0..40u16, any::<[bool; 2]>()), 0..20),
            stored in prop::collection::btree_map(1..30u64, 1..40u16, 0..20),
        ) {
            let mut claims: Vec<Claim> = ports.into_iter().map(|(guid, (lmc, lid, [running, foreign]))| Claim {
                port: PortGuid(guid), lmc: Lmc(lmc), live: (lid > 0).then_some(Lid(lid)), running, foreign,
            }).collect();
            let mut map: LidMap =
                stored.into_iter().map(|(guid, lid)| (PortGuid(guid).into(), LidRange::single(Lid(lid)))).collect();
            allocate(&claims, &[], &map, &BTreeMap::new(), Lid(255)).apply(&mut map);

            let mut seen = FxHashSet::default();
            prop_assert!(map.values().all(|range| range.is_valid() && range.lids().all(|lid| seen.insert(lid))));
            for claim in &mut claims {
                prop_assert_eq!(map[&claim.port.into()].lmc, claim.lmc);
                claim.live = Some(map[&claim.port.into()].base);
            }
            prop_assert_eq!(allocate(&claims, &[], &map, &BTreeMap::new(), Lid(255)), Allocation::default());
        }
    }
}
