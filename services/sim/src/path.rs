//! Where a packet goes, by its list of ports or by the switches' tables.

use weft_fabric::{Fabric, PortId};
use weft_mad::{Lid, PKey, PortNumber, PortState, Smp};

/// The port by which a packet enters its last node, and the cables that it crossed.
pub type Arrival = (PortId, u32);

/// Follows a directed route out, noting the way back as switches do, or follows that way back.
pub fn directed(fabric: &Fabric, from: PortId, smp: &mut Smp) -> Option<Arrival> {
    let header = smp.header();
    let hops = usize::from(header.hop_count());
    let (out, mut back) = (smp.initial_path(), smp.return_path());
    let mut at = from;
    for hop in 1..=hops {
        let exit = PortNumber(*if header.returning() { back.get(hops + 1 - hop)? } else { out.get(hop)? });
        let node = fabric.node(at.node);
        if !node.is_switch() && (hop > 1 || exit != from.number) {
            return None;
        }
        at = node.port(exit)?.peer?;
        if !header.returning() {
            back[hop] = at.number.0;
        }
    }
    smp.set_return_path(back);
    smp.set_header(header.with_hop_pointer(if header.returning() { 0 } else { hops as u8 + 1 }));
    Some((at, hops as u32))
}

pub enum Dropped {
    Undeliverable,
    /// By the switch port that enforces partitions.
    Filtered(PortId),
}

/// An SMP has no `key`, and crosses any link that is up. Other packets need Active links.
pub fn by_lid(fabric: &Fabric, from: PortId, lid: Lid, key: Option<PKey>) -> Result<Arrival, Dropped> {
    let mut at = from;
    for hops in 0..64 {
        let node = fabric.node(at.node);
        let owns = fabric
            .port(fabric.end_port_of(at))
            .lids()
            .is_some_and(|own| (own.base..=own.last()).contains(&lid));
        let exit = match &node.switch {
            _ if owns && (hops == 0 || !node.is_switch()) => return Ok((at, hops)),
            None if hops == 0 => Some(at.number),
            None => None,
            Some(switch) => switch
                .linear
                .port(lid)
                .filter(|_| switch.info.is_some_and(|info| lid <= info.with_possible_top().linear_fdb_top())),
        };
        if exit == Some(PortNumber::MANAGEMENT) && owns {
            return Ok((at, hops));
        }
        let far = exit.and_then(|exit| node.port(exit)?.peer).ok_or(Dropped::Undeliverable)?;
        if let (Some(key), Some(exit)) = (key, exit) {
            passes(fabric, at.node.port(exit), key, false)?;
            passes(fabric, far, key, true)?;
        }
        at = far;
    }
    Err(Dropped::Undeliverable)
}

pub fn passes(fabric: &Fabric, id: PortId, key: PKey, inbound: bool) -> Result<(), Dropped> {
    let port = fabric.port(id);
    let info = port.info.filter(|info| info.state() == PortState::ACTIVE).ok_or(Dropped::Undeliverable)?;
    // On the way in, a limited member may not pose as a full one.
    let allows = |held: PKey| held.base() == key.base() && (!inbound || held.is_full() || !key.is_full());
    let enforces =
        if inbound { info.partition_enforcement_inbound() } else { info.partition_enforcement_outbound() };
    if enforces && !port.held_pkeys().any(allows) { Err(Dropped::Filtered(id)) } else { Ok(()) }
}
