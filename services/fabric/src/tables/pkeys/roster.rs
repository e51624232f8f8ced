//! Which keys each end port is entitled to.

use weft_mad::{NodeType, PKey, PortGuid};

use crate::Policy;
use crate::policy::{Membership, Mention, Selector};

/// A port costs only as much as the mentions that cover it.
pub(super) struct Roster<'a> {
    policy: &'a Policy,
    manager: Option<PortGuid>,
    /// For adapters, switches and routers.
    by_type: [Vec<Claim>; 3],
}

#[derive(Clone, Copy)]
struct Claim {
    key: PKey,
    layer: usize,
    mention: Mention,
}

impl Claim {
    /// By key, and for each key the claim that holds comes last.
    fn order(&self) -> (PKey, usize, u32) {
        (self.key, self.layer, self.mention.rank)
    }
}

/// The keys of one port.
#[derive(Debug, PartialEq)]
pub(super) struct Entitlement {
    /// In order of base key, and limited before full.
    pub keys: Vec<PKey>,
    /// The base keys that ask for index 0.
    pub first: Vec<PKey>,
}

impl Entitlement {
    /// The key for index 0. The one that is there stays if it may, be it the full or the limited one.
    pub fn index0(&self, present: &[PKey]) -> Option<PKey> {
        let incumbent = present.first().copied();
        // Where both keys are allowed, OpenSM empties index 0 and puts a limited default key further on.
        if self.first.is_empty()
            && incumbent.is_some_and(PKey::is_empty)
            && present.iter().any(|key| key.base() == PKey::DEFAULT)
        {
            return incumbent;
        }
        let bases = if self.first.is_empty() { &[PKey::DEFAULT][..] } else { &self.first };
        let incumbent = incumbent.filter(|key| bases.contains(&key.base()));
        let base = incumbent.map_or(bases[0], PKey::base);
        let other = || self.keys.iter().copied().rfind(|key| key.base() == base);
        incumbent.filter(|key| self.keys.contains(key)).or_else(other)
    }
}

fn claims(policy: &Policy, selector: Selector) -> impl Iterator<Item = Claim> {
    policy.layers().enumerate().flat_map(move |(layer, partitions)| {
        partitions.mentions(selector).map(move |(key, mention)| Claim { key, layer, mention })
    })
}

impl<'a> Roster<'a> {
    pub fn new(policy: &'a Policy, manager: Option<PortGuid>) -> Self {
        let by_type = [Selector::Adapters, Selector::Switches, Selector::Routers].map(|class| {
            let mut claims: Vec<_> = claims(policy, Selector::All).chain(claims(policy, class)).collect();
            claims.sort_by_key(Claim::order);
            claims
        });
        Self { policy, manager, by_type }
    }

    /// The base keys of the partitions that list `guid` itself.
    pub fn listing(&self, guid: PortGuid) -> Vec<PKey> {
        let mut keys: Vec<_> = claims(self.policy, Selector::Port(guid)).map(|claim| claim.key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    pub fn entitlement(&self, guid: PortGuid, node_type: NodeType) -> Entitlement {
        let (policy, is_manager) = (self.policy, self.manager == Some(guid));
        let mut all = match node_type {
            NodeType::SWITCH => self.by_type[1].clone(),
            NodeType::ROUTER => self.by_type[2].clone(),
            _ => self.by_type[0].clone(),
        };
        all.extend(claims(policy, Selector::Port(guid)));
        if is_manager {
            all.extend(claims(policy, Selector::Manager));
        }
        // A few sorted runs, which the stable sort merges.
        all.sort_by_key(Claim::order);

        let default = if is_manager {
            Some(policy.manager_membership())
        } else if all.last().is_some_and(|claim| claim.key == PKey::DEFAULT) {
            None
        } else {
            Some(policy.default_membership(all.iter().any(|claim| claim.mention.is_tenancy(claim.key))))
        };
        all.extend(default.map(|membership| Claim {
            key: PKey::DEFAULT,
            layer: usize::MAX,
            mention: Mention { rank: 0, membership, index0: false },
        }));

        let mut entitlement = Entitlement { keys: Vec::with_capacity(all.len()), first: Vec::new() };
        for run in all.chunk_by(|one, other| one.key == other.key) {
            let Claim { key, mention, .. } = run[run.len() - 1];
            if mention.membership == Membership::Both && policy.allow_both_pkeys {
                entitlement.keys.push(key);
            }
            entitlement.keys.push(if mention.membership == Membership::Limited { key } else { key.full() });
            entitlement.first.extend(mention.index0.then_some(key));
        }
        entitlement
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::policy::{Member, Partition, Partitions};

    fn member() -> impl Strategy<Value = Member> {
        let classes = [Selector::All, Selector::Adapters, Selector::Switches, Selector::Manager];
        let selectors = classes.into_iter().chain((1..4).map(|guid| Selector::Port(PortGuid(guid))));
        let memberships = vec![Membership::Limited, Membership::Full, Membership::Both];
        (
            prop::sample::select(Vec::from_iter(selectors)),
            prop::sample::select(memberships),
            prop::bool::weighted(0.2),
        )
            .prop_map(|(selector, membership, index0)| Member { selector, membership, index0 })
    }

    /// Each is the outcome of edits, which the index has had to follow.
    fn layer() -> impl Strategy<Value = Partitions> {
        let key = prop::sample::select(vec![PKey(1), PKey(2), PKey::DEFAULT]);
        let edit = (key, prop::option::weighted(0.8, prop::collection::vec(member(), 0..6)));
        prop::collection::vec(edit, 0..8).prop_map(|edits| {
            let mut layer = Partitions::default();
            for (key, members) in edits {
                match members {
                    Some(members) => layer.insert(key, Partition { members, ..Partition::default() }),
                    None => drop(layer.remove(&key)),
                }
            }
            layer
        })
    }

    fn by_reading_every_member(policy: &Policy, guid: PortGuid, is_manager: bool) -> Entitlement {
        let covers = |member: &&Member| match member.selector {
            Selector::All | Selector::Adapters => true,
            Selector::Manager => is_manager,
            selector => selector == Selector::Port(guid),
        };
        let mut entitlement = Entitlement { keys: Vec::new(), first: Vec::new() };
        for (key, partition) in policy.partitions() {
            let Some(member) = partition.members.iter().rfind(covers) else { continue };
            entitlement.keys.extend((member.membership != Membership::Full).then_some(key));
            entitlement.keys.extend((member.membership != Membership::Limited).then_some(key.full()));
            entitlement.first.extend(member.index0.then_some(key));
        }
        entitlement
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn the_index_gives_what_the_partitions_say(file in prop::option::of(layer()), api in layer()) {
            let policy = Policy { file_partitions: file, api_partitions: api, allow_both_pkeys: true, ..Policy::default() };
            let roster = Roster::new(&policy, Some(PortGuid(1)));
            for guid in 1..5 {
                let expected = by_reading_every_member(&policy, PortGuid(guid), guid == 1);
                prop_assert_eq!(roster.entitlement(PortGuid(guid), NodeType::ADAPTER), expected);
            }
        }
    }
}
