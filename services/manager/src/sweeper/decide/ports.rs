//! The PortInfo that each port should hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use weft_fabric::tables::qos;
use weft_fabric::{Fabric, LidMap, Policy, Port, PortId, PortKey};
use weft_mad::{
    Capabilities, Capabilities2, Field, Lid, MKey, Mtu, PhysicalState, PortGuid, PortInfo, PortNumber,
    PortState, Speed, SwitchInfo, VirtualLanes,
};

use super::links::{self, LinkWish, Renewal};
use super::{Managed, lids};

type Show = fn(&PortInfo) -> String;

/// The fields that the SM decides.
const FIELDS: [(Field, Show); 23] = [
    (PortInfo::M_KEY, |_| "hidden".into()),
    (PortInfo::GID_PREFIX, |info| info.gid_prefix().to_string()),
    (PortInfo::LID, |info| info.lid().to_string()),
    (PortInfo::LMC, |info| info.lmc().to_string()),
    (PortInfo::MASTER_SM_LID, |info| info.master_sm_lid().to_string()),
    (PortInfo::MASTER_SM_SL, |info| info.master_sm_sl().to_string()),
    (PortInfo::M_KEY_LEASE_PERIOD, |info| info.m_key_lease_period().to_string()),
    (PortInfo::M_KEY_PROTECTION, |info| info.m_key_protection().to_string()),
    (PortInfo::SUBNET_TIMEOUT, |info| info.subnet_timeout().to_string()),
    (PortInfo::NEIGHBOR_MTU, |info| info.neighbor_mtu().to_string()),
    (PortInfo::OPERATIONAL_VLS, |info| info.operational_vls().to_string()),
    (PortInfo::VL_HIGH_LIMIT, |info| info.vl_high_limit().to_string()),
    (PortInfo::VL_STALL_COUNT, |info| info.vl_stall_count().to_string()),
    (PortInfo::HEAD_OF_QUEUE_LIFE, |info| info.head_of_queue_life().to_string()),
    (PortInfo::LOCAL_PHYSICAL_ERRORS, |info| info.local_physical_errors().to_string()),
    (PortInfo::OVERRUN_ERRORS, |info| info.overrun_errors().to_string()),
    (PortInfo::PARTITION_ENFORCEMENT_INBOUND, |info| info.partition_enforcement_inbound().to_string()),
    (PortInfo::PARTITION_ENFORCEMENT_OUTBOUND, |info| info.partition_enforcement_outbound().to_string()),
    (PortInfo::LINK_WIDTH_ENABLED, |info| {
        format!("{:?}", Vec::from_iter(info.link_width_enabled().members()))
    }),
    (PortInfo::LINK_SPEED_ENABLED, |info| format!("{:#x}", info.link_speed_enabled())),
    (PortInfo::LINK_SPEED_EXT_ENABLED, |info| format!("{:#x}", info.link_speed_ext_enabled())),
    (PortInfo::LINK_SPEED_EXT2_ENABLED, |info| format!("{:#x}", info.link_speed_ext2_enabled())),
    (PortInfo::CLIENT_REREGISTER, |info| info.client_reregister().to_string()),
];

pub static PORT_INFO: Managed<PortInfo> =
    Managed(LazyLock::new(|| Managed::mask_of(&FIELDS.map(|(field, _)| field))));

/// What a port is taken to hold. Its LID must show, or nothing could reach it.
pub fn held(port: &Port) -> Option<PortInfo> {
    let shown = port.info?;
    Some(PORT_INFO.held(shown, port.acknowledged.as_deref()).with_lid(shown.lid()))
}

/// One PortInfo Set.
#[derive(Clone, Copy, Debug)]
pub struct PortWrite {
    /// What the port holds afterwards.
    pub wanted: PortInfo,
    pub payload: PortInfo,
}

impl PortWrite {
    fn new(held: PortInfo, wanted: PortInfo) -> Self {
        let mut payload = wanted
            .unchanged()
            .with_link_down_default_state(PhysicalState::POLLING)
            .with_client_reregister(wanted.client_reregister())
            // There is no code for "keep the MTU", and a port that was never set may show none.
            .with_neighbor_mtu(wanted.neighbor_mtu().clamp(Mtu::BYTES_256, Mtu::BYTES_4096));
        for field in [
            PortInfo::LINK_WIDTH_ENABLED,
            PortInfo::LINK_SPEED_ENABLED,
            PortInfo::LINK_SPEED_EXT_ENABLED,
            PortInfo::LINK_SPEED_EXT2_ENABLED,
        ] {
            if !field.agrees(&held.0, &wanted.0) {
                field.copy(&wanted.0, &mut payload.0);
            }
        }
        Self { wanted: wanted.with_client_reregister(false), payload }
    }

    /// The Set that changes only the states. Parameters are never part of it.
    pub fn states(port: &Port, state: PortState, physical: PhysicalState) -> Option<Self> {
        let write = held(port).map(|held| Self::new(held, held))?;
        Some(Self { payload: write.payload.with_state(state).with_physical_state(physical), ..write })
    }

    /// Such as "lid 4 to 9, neighbor_mtu 2048 to 4096".
    pub fn describe(&self, held: &PortInfo) -> String {
        let wanted = self.wanted.with_client_reregister(self.payload.client_reregister());
        let differing = FIELDS.into_iter().filter(|(field, _)| !field.agrees(&held.0, &wanted.0));
        let changes =
            differing.map(|(field, show)| format!("{} {} to {}", field.name, show(held), show(&wanted)));
        changes.collect::<Vec<_>>().join(", ")
    }
}

#[derive(Clone, Copy)]
pub struct Wishes<'a> {
    pub policy: &'a Policy,
    pub lids: &'a LidMap,
    /// The enforcement bits that are to change, inbound and outbound.
    pub enforce: &'a BTreeMap<PortId, (bool, bool)>,
    pub renewals: &'a BTreeMap<PortKey, Renewal>,
    /// Ports that are to register with the SA again, though they already point at this SM.
    pub reregister: &'a BTreeSet<PortGuid>,
}

impl Wishes<'_> {
    /// The ports that need a Set, with adapters first: it is they that ask the SA.
    pub fn writes(&self, fabric: &Fabric) -> Vec<(PortId, PortWrite)> {
        let Some(manager) = lids::manager_lid(fabric, self.lids) else { return Vec::new() };
        let write = |(id, _)| Some((id, self.write(fabric, manager, id)?));
        let mut writes: Vec<(PortId, PortWrite)> = fabric.ports().filter_map(write).collect();
        writes.sort_by_cached_key(|(id, _)| (fabric.node(id.node).is_switch(), id.number));
        writes
    }

    fn write(&self, fabric: &Fabric, manager: Lid, id: PortId) -> Option<PortWrite> {
        let (node, port) = (fabric.node(id.node), fabric.port(id));
        let held = held(port)?;
        let mut wanted = held;
        if let Some(guid) = port.guid {
            self.address(guid, manager, &mut wanted)?;
            let is_misdirected =
                [PortInfo::MASTER_SM_LID, PortInfo::MASTER_SM_SL, PortInfo::GID_PREFIX, PortInfo::LID]
                    .iter()
                    .any(|field| !field.agrees(&held.0, &wanted.0));
            let has_lost_members = held.state() == PortState::ACTIVE && self.reregister.contains(&guid);
            wanted.set_client_reregister(
                port.has(Capabilities::CLIENT_REREGISTER) && (is_misdirected || has_lost_members),
            );
        }
        if id.number != PortNumber::MANAGEMENT {
            self.link(fabric, id, &mut wanted);
        } else if node.switch_info().is_some_and(SwitchInfo::enhanced_port0)
            && held.state() == PortState::INIT
        {
            wanted.set_neighbor_mtu(held.mtu_cap());
        }
        if let Some(limit) = qos::high_limit(fabric, self.policy, id) {
            wanted.set_vl_high_limit(limit);
        }
        (!PORT_INFO.agree(&wanted, &held)).then(|| PortWrite::new(held, wanted))
    }

    /// `None` for a port that got no LID: it would refuse any Set.
    fn address(&self, guid: PortGuid, manager: Lid, wanted: &mut PortInfo) -> Option<()> {
        let (range, Policy { keys, link, .. }) = (self.lids.get(&guid.into())?, self.policy);
        wanted.set_lid(range.base);
        wanted.set_lmc(range.lmc);
        wanted.set_gid_prefix(self.policy.subnet_prefix);
        wanted.set_master_sm_lid(manager);
        wanted.set_master_sm_sl(self.policy.sm_service_level);
        wanted.set_subnet_timeout(link.subnet_timeout);
        wanted.set_m_key(keys.m_key);
        wanted.set_m_key_protection(keys.m_key_protection);
        if keys.m_key != MKey::NONE {
            wanted.set_m_key_lease_period(keys.m_key_lease_seconds);
        }
        Some(())
    }

    fn link(&self, fabric: &Fabric, id: PortId, wanted: &mut PortInfo) {
        let renewal = self.renewals.get(&fabric.key(id));
        let Some(wish) = links::wish(fabric, self.policy, id) else { return };
        let peer = fabric.port(id).peer.filter(|_| wanted.has_link());
        if peer.is_some() || renewal.is_some() {
            limit_training(fabric, id, &wish, renewal.copied().unwrap_or_default(), wanted);
        }
        let Some(peer) = peer else { return };
        match live_parameters(fabric, id, peer) {
            None => *wanted = wanted.with_neighbor_mtu(wish.mtu).with_operational_vls(wish.lanes),
            Some((_, lanes)) if renewal.is_some_and(|renewal| !renewal.goes_down) => {
                *wanted = wanted.with_neighbor_mtu(wish.mtu).with_operational_vls(lanes);
            }
            Some((mtu, lanes)) => *wanted = wanted.with_neighbor_mtu(mtu).with_operational_vls(lanes),
        }
        let link = &self.policy.link;
        wanted.set_local_physical_errors(link.local_physical_errors);
        wanted.set_overrun_errors(link.overrun_errors);
        if fabric.node(id.node).is_switch() {
            let is_leaf = !fabric.node(peer.node).is_switch();
            wanted.set_head_of_queue_life(if is_leaf {
                link.leaf_head_of_queue_life
            } else {
                link.head_of_queue_life
            });
            wanted.set_vl_stall_count(if is_leaf { link.leaf_vl_stall_count } else { link.vl_stall_count });
        }
        if let Some(&(inbound, outbound)) = self.enforce.get(&id) {
            wanted.set_partition_enforcement_inbound(inbound);
            wanted.set_partition_enforcement_outbound(outbound);
        }
    }
}

/// The MTU and lanes of a link that is past Init. They stay as they are, since changing them takes it down.
pub fn live_parameters(fabric: &Fabric, port: PortId, peer: PortId) -> Option<(Mtu, VirtualLanes)> {
    let live = [port, peer]
        .into_iter()
        .map(|end| fabric.port(end))
        .find(|end| end.state() >= Some(PortState::ARMED));
    held(live?).map(|held| (held.neighbor_mtu(), held.operational_vls()))
}

/// A limit that leaves a port nothing that it supports is not applied.
fn limit_training(fabric: &Fabric, id: PortId, wish: &LinkWish, renewal: Renewal, wanted: &mut PortInfo) {
    let widths = wish.widths.or(renewal.frees_widths.then(|| wanted.link_width_supported()));
    if let Some(widths) = widths.filter(|widths| widths.0 != 0) {
        wanted.set_link_width_enabled(widths);
    }
    let Some(owner) = &fabric.port(fabric.end_port_of(id)).info else { return };
    let speeds =
        wish.speeds.clone().or(renewal.frees_speeds.then(|| wanted.supported_speeds(owner).collect()));
    let Some(speeds) = speeds.filter(|speeds| !speeds.is_empty()) else { return };
    let [base, extended, extended2] =
        [0, 1, 2].map(|field| speeds.iter().map(|speed| speed.bits()[field]).sum::<u8>());
    // Every link starts its training at SDR.
    wanted.set_link_speed_enabled(base | Speed::Sdr.bits()[0]);
    if owner.capabilities().contains(Capabilities::EXTENDED_SPEEDS) {
        let is_off = [0, PortInfo::EXTENDED_SPEEDS_OFF].contains(&wanted.link_speed_ext_enabled());
        match extended {
            0 if is_off => {}
            0 => wanted.set_link_speed_ext_enabled(PortInfo::EXTENDED_SPEEDS_OFF),
            bits => wanted.set_link_speed_ext_enabled(bits),
        }
    }
    // The code that turns XDR off is not published, so it is only ever turned on.
    if extended2 != 0 && owner.capabilities2().contains(Capabilities2::EXTENDED_SPEEDS2) {
        wanted.set_link_speed_ext2_enabled(extended2);
    }
}
