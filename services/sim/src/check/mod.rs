//! Judges a fabric's true state. Nothing here is shared with the routing crate, so that one mistake cannot pass
//! both. Each check takes `Fabric::local` for the SM's port.

mod lanes;
mod multicast;
mod unicast;

use std::collections::BTreeMap;

use weft_fabric::{Fabric, PortId};
use weft_mad::PortState;

pub use self::lanes::lane_loops;
pub(crate) use self::multicast::forwards;
pub use self::multicast::multicast_receivers;
pub use self::unicast::{forwarding_loops, routes};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub String);

/// The fabric is fully up: `lids`, `links` and `routes`.
pub fn all(fabric: &Fabric) -> Result<(), Violation> {
    lids(fabric)?;
    links(fabric)?;
    routes(fabric)
}

/// As `all`, where each path is on the service level that `level` gives for its two end ports.
pub fn all_on_lanes(fabric: &Fabric, level: impl Fn(PortId, PortId) -> u8) -> Result<(), Violation> {
    lids(fabric)?;
    links(fabric)?;
    unicast::waits(fabric)?;
    lane_loops(fabric, level)
}

/// Every port GUID has aligned LIDs of its own, on all of its planes, and the SM's LID and prefix.
pub fn lids(fabric: &Fabric) -> Result<(), Violation> {
    let manager = fabric.local.and_then(|local| fabric.port(local).info).unwrap_or_default();
    let mut owners = BTreeMap::new();
    for (id, port) in fabric.end_ports() {
        let fault = |what: String| Violation(format!("{} {what}", fabric.describe(id)));
        let range =
            port.lids().filter(|range| range.is_valid()).ok_or_else(|| fault("has no valid LID".into()))?;
        let is_stranger = |other: &PortId| other.node != id.node || fabric.port(*other).guid != port.guid;
        if let Some(twin) = range.lids().find_map(|lid| owners.insert(lid, id).filter(is_stranger)) {
            return Err(fault(format!("shares a LID with {}", fabric.describe(twin))));
        } else if fabric.planes(id).any(|plane| fabric.port(plane).lids() != Some(range)) {
            return Err(fault("has other LIDs than another plane of its port".into()));
        }
        let info = port.info.unwrap_or_default();
        if info.master_sm_lid() != manager.lid() {
            return Err(fault(format!(
                "looks for the SM at LID {}, not {}",
                info.master_sm_lid(),
                manager.lid()
            )));
        } else if info.gid_prefix() != manager.gid_prefix() {
            return Err(fault(format!("has the prefix {}", info.gid_prefix())));
        }
    }
    Ok(())
}

/// Every port with a link is Active, and agrees with its far end on MTU and lanes.
pub fn links(fabric: &Fabric) -> Result<(), Violation> {
    for (id, port) in fabric.ports() {
        let Some(own) = port.info.filter(|info| info.has_link()) else { continue };
        let far = port.peer.and_then(|peer| fabric.port(peer).info).unwrap_or(own);
        if own.state() != PortState::ACTIVE {
            return Err(Violation(format!("{} is {}, not active", fabric.describe(id), own.state())));
        } else if (own.neighbor_mtu(), own.operational_vls()) != (far.neighbor_mtu(), far.operational_vls()) {
            return Err(Violation(format!(
                "{} differs from its far end in MTU or lanes",
                fabric.describe(id)
            )));
        }
    }
    Ok(())
}
