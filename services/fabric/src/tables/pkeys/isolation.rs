//! Whether anyone outside a partition can reach its members, by the tables as they were read back.
//!
//! Root on a host can rewrite its own port's table. So what a host can send is decided by the switch port that faces
//! it, and by its own table only where that port does not enforce.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use weft_mad::{MKey, PKey, PortGuid};

use super::roster::Roster;
use super::{end_ports, enforcement, guard};
use crate::{Fabric, Policy, PortId};

/// A hole names this many ports, and counts the rest.
const NAMED_PORTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// Outsiders hold a key with which they reach members.
    SharedKey(PKey),
    /// No switch port holds these hosts to their keys.
    Unenforced,
    Unread,
    /// Any host can rewrite any table.
    NoPortKeys,
    /// These ports do not hold their own M_Key yet, or show it.
    Unprotected,
    KnownSaKey,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hole {
    pub flaw: Flaw,
    pub ports: Vec<PortId>,
}

struct Holder {
    port: PortId,
    /// The base keys of the partitions that it is meant to be in.
    meant: Vec<PKey>,
    /// Those that it can use.
    keys: Vec<PKey>,
}

/// What all partitions' verdicts share.
pub struct Survey {
    /// The hosts and routers. Switches and their aggregation nodes are the operator's own.
    holders: Vec<Holder>,
    /// Indexes into `holders`, without those of subnet managers, by the key that they can use.
    by_key: BTreeMap<PKey, Vec<usize>>,
    /// The same, by the partition that they are meant to be in.
    by_partition: BTreeMap<PKey, Vec<usize>>,
    /// The partitions that have an `index0` member on the fabric.
    pub tenancies: BTreeSet<PKey>,
    /// The holes of every partition.
    pub common: Vec<Hole>,
}

impl Survey {
    /// The master's port is a manager too.
    pub fn new(fabric: &Fabric, policy: &Policy, managers: &[PortGuid]) -> Self {
        let (roster, rule) =
            (Roster::new(policy, fabric.local.and_then(|it| fabric.port(it).guid)), policy.keys.rule());
        let (holders, by_key, by_partition, tenancies, common) = Default::default();
        let mut survey = Self { holders, by_key, by_partition, tenancies, common };
        let mut flawed = BTreeMap::<Flaw, Vec<PortId>>::new();
        for (id, node, port) in end_ports(fabric) {
            let Some(guid) = port.guid else { continue };
            let is_protected = port.info.is_some_and(|info| {
                info.m_key_protection() > 0 && [MKey::NONE, rule.key(Some(guid))].contains(&info.m_key())
            });
            if rule.differs_by_port() && !is_protected {
                flawed.entry(Flaw::Unprotected).or_default().push(id);
            }
            let is_manager = fabric.local == Some(id) || managers.contains(&guid);
            let entitlement = roster.entitlement(guid, node.info.node_type());
            // A description is a host's own word, so only a port that is built into a switch passes for one.
            let is_built_in = node.is_aggregation_node()
                && port.peer.is_some_and(|peer| {
                    fabric.node(peer.node).info.system_image_guid() == node.info.system_image_guid()
                });
            if node.is_switch() || is_built_in {
                continue;
            }
            let filter = guard(fabric, id)
                .map(|it| fabric.port(it))
                .filter(|it| enforcement(it) == Some((true, true)));
            let table = filter.unwrap_or(port);
            if !is_manager && (filter.is_none() || table.pkeys.is_none()) {
                flawed.entry(filter.map_or(Flaw::Unenforced, |_| Flaw::Unread)).or_default().push(id);
            }
            let keys = Vec::from_iter(table.held_pkeys());
            let meant = if policy.manages_partitions() { &entitlement.keys } else { &keys };
            let (meant, index) =
                (Vec::from_iter(meant.iter().map(|key| key.base()).dedup()), survey.holders.len());
            if !is_manager {
                keys.iter().for_each(|&key| survey.by_key.entry(key).or_default().push(index));
                meant.iter().for_each(|&key| survey.by_partition.entry(key).or_default().push(index));
                survey.tenancies.extend(entitlement.first.into_iter().filter(|&key| key != PKey::DEFAULT));
            }
            survey.holders.push(Holder { port: id, meant, keys });
        }
        flawed.extend((!rule.differs_by_port()).then_some((Flaw::NoPortKeys, Vec::new())));
        flawed.extend(policy.keys.has_well_known_sa_key().then_some((Flaw::KnownSaKey, Vec::new())));
        survey.common = flawed.into_iter().map(|(flaw, ports)| Hole { flaw, ports }).collect();
        survey
    }

    /// Those on the fabric, other than subnet managers.
    pub fn members(&self, partition: PKey) -> impl Iterator<Item = PortId> {
        self.listed(partition).map(|member| member.port)
    }

    fn listed(&self, partition: PKey) -> impl Iterator<Item = &Holder> {
        self.by_partition.get(&partition).into_iter().flatten().map(|&index| &self.holders[index])
    }

    /// For each key that members can use, the outsiders that reach one of them with it. They are found as they are taken.
    pub fn outsiders(&self, partition: PKey) -> impl Iterator<Item = (PKey, impl Iterator<Item = PortId>)> {
        let mut has_full_member = BTreeMap::<PKey, bool>::new();
        for key in self.listed(partition).flat_map(|member| &member.keys) {
            *has_full_member.entry(key.base()).or_default() |= key.is_full();
        }
        has_full_member.into_iter().map(move |(base, has_full_member)| {
            let admitted = [base.full()].into_iter().chain(has_full_member.then_some(base));
            let holders =
                admitted.flat_map(|key| self.by_key.get(&key)).flatten().map(|&index| &self.holders[index]);
            (base, holders.filter(move |it| !it.meant.contains(&partition)).map(|it| it.port).unique())
        })
    }

    pub fn holes(&self, partition: PKey) -> Vec<Hole> {
        let shared = self
            .outsiders(partition)
            .map(|(key, ports)| Hole { flaw: Flaw::SharedKey(key), ports: ports.collect() });
        shared.filter(|hole| !hole.ports.is_empty()).chain(self.common.iter().cloned()).collect()
    }
}

impl Hole {
    pub fn cause(&self, fabric: &Fabric) -> String {
        let named = self.ports.iter().take(NAMED_PORTS).map(|&port| fabric.describe(port)).join(", ");
        match self.ports.len().saturating_sub(NAMED_PORTS) {
            _ if named.is_empty() => self.flaw.cause(),
            0 => format!("{}: {named}", self.flaw.cause()),
            rest => format!("{}: {named} and {rest} more", self.flaw.cause()),
        }
    }
}

impl Flaw {
    /// It names no port.
    pub fn cause(self) -> String {
        match self {
            Self::SharedKey(key) => return format!("outsiders can reach members through partition {key}"),
            Self::Unenforced => "some hosts can send and receive with any P_Key, since no switch port filters them",
            Self::Unread => "the P_Keys of the switch ports that face some hosts could not be read",
            Self::NoPortKeys => "root on any host can rewrite every port's partitions, since ports have no M_Keys of their own",
            Self::Unprotected => "some ports do not hide an M_Key of their own",
            Self::KnownSaKey => "any host can ask the SA as a trusted caller, since the SA_Key is a well-known one",
        }
        .to_owned()
    }

    pub fn remedy(self, partition: PKey) -> String {
        match self {
            Self::SharedKey(PKey::DEFAULT) => {
                "run `weft partition add 0x7fff all --membership limited`, and leave no host a full member"
            }
            Self::SharedKey(key) if key == partition => {
                "see why `weft health` says that they have not lost the key"
            }
            Self::SharedKey(key) => {
                return format!("take them or the members out of {key}, or make both limited members of it");
            }
            Self::Unenforced => "run `weft apply --partition-enforcement both`, on switches that can enforce",
            Self::Unread | Self::Unprotected => "see why in `weft health`, or run `weft sweep --full`",
            Self::NoPortKeys => {
                "run `weft apply --m-key-per-port --m-key-file FILE`, with a new secret in the file"
            }
            Self::KnownSaKey => "apply a secret one with `weft apply --sa-key-file FILE`",
        }
        .to_owned()
    }
}
