//! The PortInfo that each port should hold: addresses and link parameters.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use weft_fabric::tables::qos;
use weft_fabric::{Fabric, LidMap, LidRange, Policy, PortId};
use weft_mad::{
    Capabilities, Capabilities2, Lid, MKey, PortGuid, PortInfo, PortNumber, PortState, Speed, SwitchInfo,
};

use super::links::{self, LinkWish};
use super::{Flow, Inputs, Phase, Planned, lids};
use crate::model::{LinkChange, Model, PORT_INFO, PortWrite, Write, held};

pub const SETTINGS: Phase = Phase::new("addressing ports", plan);

/// New routes may have put a port's path to the SA on another lane.
pub const LEVELS_TO_MANAGER: Phase =
    Phase { is_due: |model, inputs| model.routed.lanes != inputs.former_lanes, ..SETTINGS };

fn level_to_manager(model: &Model, policy: &Policy, port: PortId) -> u8 {
    let lane = || model.routed.lanes.as_ref()?.between(&model.fabric, port, model.fabric.local?);
    lane().unwrap_or(policy.sm_service_level)
}

fn plan(model: &Model, inputs: &Inputs) -> Planned {
    let fabric = &model.fabric;
    let Some(manager) = lids::manager_lid(fabric, &inputs.lids) else { return Planned::default() };
    let wishes = Wishes { model, policy: &inputs.policy, lids: &inputs.lids, enforce: &inputs.enforce };
    let write = |(id, _)| Some((id, Box::new(wishes.write(fabric, manager, id)?)));
    let mut writes: Vec<(PortId, Box<PortWrite>)> = fabric.ports().filter_map(write).collect();
    // Adapters go first, since it is they that ask the SA.
    writes.sort_by_cached_key(|(id, _)| (fabric.node(id.node).is_switch(), id.number));

    // The SM's own port comes first, since the others are pointed at it, and a port that takes over another's LID
    // comes last.
    let lids_of = |port| fabric.port(port).lids().into_iter().flat_map(LidRange::lids);
    let in_use: FxHashSet<Lid> = writes.iter().flat_map(|(port, _)| lids_of(*port)).collect();
    let mut stages = vec![Vec::new(); 3];
    for (port, write) in writes {
        let wanted = LidRange { base: write.wanted.lid(), lmc: write.wanted.lmc() };
        let takes_over = fabric.port(port).guid.is_some()
            && wanted.lids().any(|lid| in_use.contains(&lid) && lids_of(port).all(|own| own != lid));
        stages[if takes_over { 2 } else { usize::from(Some(port) != fabric.local) }]
            .push((port, Write::Port(write)));
    }
    Planned::new(stages).then(|model, _| {
        let fabric = &model.fabric;
        model
            .pending
            .reregister
            .retain(|&key| fabric.find_port(key).is_some_and(|it| can_reregister(fabric, it)));
        Flow::Continue
    })
}

/// A port that is not Active has no joins, and makes them when it comes up.
fn can_reregister(fabric: &Fabric, port: PortId) -> bool {
    let port = fabric.port(port);
    port.state() == Some(PortState::ACTIVE) && port.has(Capabilities::CLIENT_REREGISTER)
}

struct Wishes<'a> {
    model: &'a Model,
    policy: &'a Policy,
    lids: &'a LidMap,
    enforce: &'a BTreeMap<PortId, (bool, bool)>,
}

impl Wishes<'_> {
    fn write(&self, fabric: &Fabric, manager: Lid, id: PortId) -> Option<PortWrite> {
        let (node, port) = (fabric.node(id.node), fabric.port(id));
        let held = held(port)?;
        let mut wanted = held;
        if let Some(guid) = port.guid {
            self.address(guid, manager, &mut wanted)?;
            wanted.set_master_sm_sl(level_to_manager(self.model, self.policy, id));
            let is_misdirected =
                [PortInfo::MASTER_SM_LID, PortInfo::MASTER_SM_SL, PortInfo::GID_PREFIX, PortInfo::LID]
                    .iter()
                    .any(|field| !field.agrees(&held.0, &wanted.0));
            let has_lost_members =
                can_reregister(fabric, id) && self.model.pending.reregister.contains(&fabric.key(id));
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
        let write = (!PORT_INFO.agree(&wanted, &held)).then(|| PortWrite::new(held, wanted))?;
        let retrains =
            held.state() == PortState::INIT && changes_training(&write) && must_retrain(fabric, id, &wanted);
        Some(PortWrite { retrains, ..write })
    }

    /// `None` for a port that got no LID: it would refuse any Set.
    fn address(&self, guid: PortGuid, manager: Lid, wanted: &mut PortInfo) -> Option<()> {
        let (range, Policy { keys, link, .. }) = (self.lids.get(&guid.into())?, self.policy);
        wanted.set_lid(range.base);
        wanted.set_lmc(range.lmc);
        wanted.set_gid_prefix(self.policy.subnet_prefix);
        wanted.set_master_sm_lid(manager);
        wanted.set_subnet_timeout(link.subnet_timeout);
        wanted.set_m_key(keys.rule().key(Some(guid)));
        wanted.set_m_key_protection(keys.protection());
        if keys.m_key != MKey::NONE {
            wanted.set_m_key_lease_period(keys.m_key_lease_seconds);
        }
        Some(())
    }

    fn link(&self, fabric: &Fabric, id: PortId, wanted: &mut PortInfo) {
        let change = self.model.pending.links.get(&fabric.key(id));
        let Some(wish) = links::wish(fabric, self.policy, id) else { return };
        let peer = fabric.port(id).peer.filter(|_| wanted.has_link());
        if peer.is_some() || change.is_some() {
            limit_training(fabric, id, &wish, change.copied().unwrap_or_default(), wanted);
        }
        let Some(peer) = peer else { return };
        match links::live_parameters(fabric, id, peer) {
            None => *wanted = wanted.with_neighbor_mtu(wish.mtu).with_operational_vls(wish.lanes),
            Some((_, lanes)) if change.is_some_and(|change| !change.goes_down) => {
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

/// A limit that leaves a port nothing that it supports is not applied.
fn limit_training(fabric: &Fabric, id: PortId, wish: &LinkWish, change: LinkChange, wanted: &mut PortInfo) {
    let widths = wish.widths.or(change.frees_widths.then(|| wanted.link_width_supported()));
    if let Some(widths) = widths.filter(|widths| widths.0 != 0) {
        wanted.set_link_width_enabled(widths);
    }
    let Some(owner) = &fabric.port(fabric.end_port_of(id)).info else { return };
    let speeds =
        wish.speeds.clone().or(change.frees_speeds.then(|| wanted.supported_speeds(owner).collect()));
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

fn changes_training(write: &PortWrite) -> bool {
    let payload = write.payload;
    payload.link_width_enabled().0 | payload.link_speed_enabled() | payload.link_speed_ext_enabled() != 0
}

/// Whether the link runs at a width or speed that `wanted` does not enable.
fn must_retrain(fabric: &Fabric, port: PortId, wanted: &PortInfo) -> bool {
    let Some(owner) = &fabric.port(fabric.end_port_of(port)).info else { return false };
    wanted.link_width_enabled().0 & wanted.link_width_active().0 == 0
        || wanted
            .active_speed(owner)
            .is_some_and(|active| wanted.enabled_speeds(owner).all(|speed| speed != active))
}
