//! A subnet, indexed for the SA's questions.

mod capacity;
mod forwarding;
mod keys;
mod summaries;

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use weft_fabric::policy::QosPolicy;
use weft_fabric::{Fabric, LidRange, Policy, PortId, Subnet};
use weft_mad::{Capabilities2, Gid, Lid, PKey, PortGuid, PortNumber, Rate, SubnetPrefix};

pub(crate) use self::capacity::Capacity;
pub(crate) use self::forwarding::NoRoute;
use self::forwarding::{Exit, Forwarding};
pub(crate) use self::keys::Keys;
use self::summaries::Summaries;
use crate::{Group, Registry};

/// A port that has a LID.
#[derive(Debug)]
pub(crate) struct EndPort {
    pub id: PortId,
    pub guid: PortGuid,
    pub lids: LidRange,
    pub keys: Keys,
    /// Whether its first key is not the default partition's.
    pub is_tenant: bool,
    pub capacity: Capacity,
    capabilities: Capabilities2,
    entrance: Exit,
}

impl EndPort {
    /// The switch that an adapter is cabled to.
    fn uplink(&self) -> Option<usize> {
        self.entrance.to.switch().filter(|_| self.id.number != PortNumber::MANAGEMENT)
    }

    /// Whether the SA may tell this port about `other`.
    #[inline]
    pub fn sees(&self, other: &Self) -> bool {
        self.id == other.id || self.keys.shared(&other.keys).is_some()
    }

    /// A driver refuses a queue pair with a rate code that is newer than its hardware.
    #[inline]
    pub fn knows(&self, rate: Rate) -> bool {
        let needed = match rate.0 {
            ..=18 => return true,
            19 => Capabilities2::WIDTH_2X,
            20 => Capabilities2::WIDTH_2X | Capabilities2::HDR,
            21 | 22 => Capabilities2::HDR | Capabilities2::NDR | Capabilities2::XDR,
            23.. => Capabilities2::NDR | Capabilities2::XDR,
        };
        self.capabilities.0 & needed.0 != 0
    }
}

/// Making one takes time in proportion to the ports, so keep it for as long as its subnet is current.
#[derive(Debug, Default)]
pub struct Directory {
    subnet: Arc<Subnet>,
    /// In order of LID, which is thus the order of every table.
    ports: Vec<EndPort>,
    /// Indexes into `ports`, as are the values of `by_guid`.
    by_lid: Vec<u32>,
    by_guid: FxHashMap<PortGuid, u32>,
    forwarding: Forwarding,
    summaries: Summaries,
    mlid_count: usize,
    /// Like `ports`, under a QoS policy: the groups that each is in, once a query has needed them.
    groups: Vec<OnceLock<Vec<bool>>>,
}

impl Directory {
    pub fn new(subnet: Arc<Subnet>) -> Self {
        let fabric = subnet.fabric();
        let forwarding = Forwarding::new(fabric);
        let ports = end_ports(fabric, &forwarding);
        let (mut by_lid, mut by_guid) = (Vec::new(), FxHashMap::default());
        for (port, index) in ports.iter().zip(0..) {
            by_guid.insert(port.guid, index);
            by_lid.resize(by_lid.len().max(port.lids.last().index() + 1), u32::MAX);
            by_lid[port.lids.base.index()..=port.lids.last().index()].fill(index);
        }
        let capacities =
            fabric.switches().filter_map(|(_, node)| Some(node.switch_info()?.multicast_fdb_cap()));
        let mlid_count = capacities
            .filter(|&count| count > 0)
            .fold(Lid::PERMISSIVE.0 - Lid::FIRST_MULTICAST.0, u16::min)
            .into();
        let summaries = Summaries::new(&ports, &forwarding.relays, by_lid.len());
        let groups = vec![OnceLock::new(); subnet.policy.qos_policy.as_ref().map_or(0, |_| ports.len())];
        Self { subnet, ports, by_lid, by_guid, forwarding, summaries, mlid_count, groups }
    }

    pub fn subnet(&self) -> &Arc<Subnet> {
        &self.subnet
    }

    pub(crate) fn fabric(&self) -> &Fabric {
        self.subnet.fabric()
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.subnet.policy
    }

    pub(crate) fn ports(&self) -> &[EndPort] {
        &self.ports
    }

    #[inline]
    pub(crate) fn by_lid(&self, lid: Lid) -> Option<&EndPort> {
        self.ports.get(*self.by_lid.get(lid.index())? as usize)
    }

    pub(crate) fn by_guid(&self, guid: PortGuid) -> Option<&EndPort> {
        self.ports.get(*self.by_guid.get(&guid)? as usize)
    }

    /// `guid` may be an alias.
    pub(crate) fn by_any_guid(&self, registry: &Registry, guid: PortGuid) -> Option<&EndPort> {
        self.by_guid(guid).or_else(|| self.by_guid(registry.physical(guid)))
    }

    pub(crate) fn by_any_gid(&self, registry: &Registry, gid: Gid) -> Option<&EndPort> {
        self.by_any_guid(registry, gid.guid()).filter(|_| self.is_local(gid))
    }

    /// Limited members hold the same key without seeing each other, and an MGID may hold its maker's address.
    pub(crate) fn shows_group(&self, viewer: &EndPort, group: &Group) -> bool {
        let maker = group.creator.and_then(|creator| self.by_guid(creator));
        viewer.keys.holds(group.pkey) && maker.is_none_or(|maker| viewer.sees(maker))
    }

    /// The end port that speaks for `id`: itself, or port 0 on a switch.
    pub(crate) fn owner(&self, id: PortId) -> Option<&EndPort> {
        self.by_guid(self.fabric().port(self.fabric().end_port_of(id)).guid?)
    }

    pub(crate) fn is_local(&self, gid: Gid) -> bool {
        gid.prefix() == self.policy().subnet_prefix || gid.prefix() == SubnetPrefix::LINK_LOCAL
    }

    pub(crate) fn gid(&self, guid: PortGuid) -> Gid {
        Gid::new(self.policy().subnet_prefix, guid)
    }

    /// A switch's external port can be seen with its switch, or with the adapter that it faces.
    pub(crate) fn shows(&self, viewer: &EndPort, id: PortId) -> bool {
        let fabric = self.fabric();
        let is_seen = |id| self.owner(id).is_some_and(|owner| viewer.sees(owner));
        let faces = fabric.port(id).peer.filter(|&peer| fabric.port(peer).guid.is_some());
        is_seen(id) || fabric.node(id.node).is_switch() && faces.is_some_and(is_seen)
    }

    /// What the programmed route from `source` to `lid`, one of `target`'s, can carry.
    #[inline]
    pub(crate) fn route(&self, source: &EndPort, target: &EndPort, lid: Lid) -> Result<Capacity, NoRoute> {
        if source.id == target.id {
            return Ok(Capacity::UNLIMITED);
        }
        if source.uplink().is_some()
            && source.entrance.to != target.entrance.to
            && let Some(onward) = self.summaries.get(self, lid)
        {
            return Ok(source.entrance.capacity.and(onward));
        }
        self.forwarding.follow(self.fabric(), source.entrance, target.id, lid)
    }

    /// `rules` are those of the subnet's policy.
    pub(crate) fn groups_of(&self, rules: &QosPolicy, port: &EndPort) -> &[bool] {
        let groups = &self.groups[self.by_guid[&port.guid] as usize];
        groups.get_or_init(|| rules.groups_of(self.fabric(), self.policy(), port.id))
    }

    pub(crate) fn service_level(&self, key: PKey) -> u8 {
        self.policy().service_level(key.base())
    }

    /// As many as the smallest multicast table holds.
    pub(crate) fn mlid_count(&self) -> usize {
        self.mlid_count
    }
}

fn end_ports(fabric: &Fabric, forwarding: &Forwarding) -> Vec<EndPort> {
    // Most ports hold the same few sets of keys, which then stay in the processor's cache.
    let mut sets = FxHashMap::<Vec<PKey>, Arc<[PKey]>>::default();
    let ports = fabric.addressed_ports().filter_map(|(id, port)| {
        let mut held: Vec<PKey> = port.held_pkeys().collect();
        held.sort_unstable_by_key(|key| (key.base(), !key.is_full()));
        let set = sets.entry(held).or_insert_with_key(|held| held.as_slice().into());
        let keys = Keys(port.pkeys.is_some().then(|| Arc::clone(set)));
        let capacity = Capacity { dropped_levels: 0, ..Capacity::of_port(fabric, id) };
        let entrance = forwarding.entrance(fabric, id);
        let capabilities = port.info?.capabilities2();
        let first = port.pkeys.as_deref().and_then(<[PKey]>::first);
        let is_tenant = first.is_some_and(|key| !key.is_empty() && key.base() != PKey::DEFAULT);
        Some(EndPort {
            id,
            guid: port.guid?,
            lids: port.lids()?,
            keys,
            is_tenant,
            capacity,
            capabilities,
            entrance,
        })
    });
    let mut ports: Vec<EndPort> = ports.collect();
    ports.sort_by_key(|port| port.lids.base);
    ports
}
