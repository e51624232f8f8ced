//! Which keys each end port is entitled to.

use rustc_hash::FxHashMap;
use weft_mad::{NodeType, PKey, PortGuid};

use crate::Policy;
use crate::policy::{Member, Membership, Selector};

/// The partitions turned inside out, so that a port costs only as much as the mentions that cover it.
pub(super) struct Roster {
    /// For adapters, switches and routers.
    by_type: [Vec<Mention>; 3],
    by_guid: FxHashMap<PortGuid, Vec<Mention>>,
    allow_both: bool,
}

#[derive(Clone, Copy)]
struct Mention {
    key: PKey,
    position: usize,
    member: Member,
}

/// The keys of one port.
pub(super) struct Entitlement {
    /// In order of base key.
    pub keys: Vec<PKey>,
    /// Those that ask for index 0.
    pub first: Vec<PKey>,
}

impl Roster {
    pub fn new(policy: &Policy, manager: Option<PortGuid>) -> Self {
        let mut by_type: [Vec<Mention>; 3] = Default::default();
        let mut by_guid = FxHashMap::<_, Vec<_>>::default();
        for (key, partition) in policy.partitions() {
            for (position, member) in partition.members.into_iter().enumerate() {
                let lists = match (member.selector, manager) {
                    (Selector::All, _) => &mut by_type[..],
                    (Selector::Adapters, _) => &mut by_type[0..1],
                    (Selector::Switches, _) => &mut by_type[1..2],
                    (Selector::Routers, _) => &mut by_type[2..3],
                    (Selector::Port(guid), _) | (Selector::Manager, Some(guid)) => {
                        std::slice::from_mut(by_guid.entry(guid).or_default())
                    }
                    (Selector::Manager, None) => &mut [],
                };
                for list in lists {
                    list.pop_if(|earlier| earlier.key == key);
                    list.push(Mention { key, position, member });
                }
            }
        }
        Self { by_type, by_guid, allow_both: policy.allow_both_pkeys }
    }

    pub fn entitlement(&self, guid: PortGuid, node_type: NodeType) -> Entitlement {
        let broad = match node_type {
            NodeType::SWITCH => &self.by_type[1],
            NodeType::ROUTER => &self.by_type[2],
            _ => &self.by_type[0],
        };
        let mut mentions: Vec<_> =
            broad.iter().chain(self.by_guid.get(&guid).into_iter().flatten()).collect();
        // Two sorted runs, which the stable sort merges in one pass.
        mentions.sort_by_key(|mention| (mention.key, mention.position));

        let mut entitlement = Entitlement { keys: Vec::with_capacity(mentions.len()), first: Vec::new() };
        for run in mentions.chunk_by(|one, other| one.key == other.key) {
            let &Mention { key, member, .. } = run[run.len() - 1];
            if member.membership == Membership::Both && self.allow_both {
                entitlement.keys.push(key);
            }
            let held = if member.membership == Membership::Limited { key } else { key.full() };
            entitlement.keys.push(held);
            entitlement.first.extend(member.index0.then_some(held));
        }
        entitlement
    }
}
