//! A fabric at one moment, indexed for queries.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use weft_mad::{DirectedRoute, Gid, Lid, PortGuid, PortNumber, SmInfo, SubnetPrefix};

use super::{Fabric, LaneMap, PortId};
use crate::Policy;

/// Immutable once made: the SA and the API read it while the next one is prepared.
#[derive(Clone, Debug, Default)]
pub struct Subnet {
    fabric: Fabric,
    pub policy: Arc<Policy>,
    /// The other subnet managers, as each last answered.
    pub managers: Vec<SmInfo>,
    /// Present while the routes are safe only on the levels that it gives.
    pub lanes: Option<Arc<LaneMap>>,
    by_lid: Vec<Option<PortId>>,
    by_guid: FxHashMap<PortGuid, PortId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TraceError {
    #[error("no port has that LID")]
    UnknownLid,
    #[error("a switch on the way has no route to it")]
    NoRoute(PortId),
    #[error("its route leads to a port without a link")]
    DeadEnd(PortId),
    #[error("its route ends at another port")]
    Misdelivered(PortId),
    #[error("its route loops")]
    Loop,
}

impl Subnet {
    pub fn new(fabric: Fabric, policy: Arc<Policy>, managers: Vec<SmInfo>) -> Self {
        let (mut by_lid, mut by_guid) = (Vec::new(), FxHashMap::default());
        for (id, port) in fabric.addressed_ports() {
            by_guid.extend(port.guid.map(|guid| (guid, id)));
            for lid in port.lids().into_iter().flat_map(|range| range.lids()) {
                by_lid.resize(by_lid.len().max(lid.index() + 1), None);
                by_lid[lid.index()] = Some(id);
            }
        }
        Self { fabric, policy, managers, lanes: None, by_lid, by_guid }
    }

    #[must_use]
    pub fn with_lanes(self, lanes: Option<Arc<LaneMap>>) -> Self {
        Self { lanes, ..self }
    }

    /// The service level that paths between two end ports must take, if their route needs one.
    #[inline]
    pub fn lane_between(&self, one: PortId, other: PortId) -> Option<u8> {
        self.lanes.as_ref()?.between(&self.fabric, one, other)
    }

    pub fn fabric(&self) -> &Fabric {
        &self.fabric
    }

    pub fn port_by_lid(&self, lid: Lid) -> Option<PortId> {
        *self.by_lid.get(lid.index())?
    }

    pub fn port_by_guid(&self, guid: PortGuid) -> Option<PortId> {
        self.by_guid.get(&guid).copied()
    }

    /// The link-local prefix is accepted whatever the subnet's own.
    pub fn port_by_gid(&self, gid: Gid) -> Option<PortId> {
        let is_ours = [self.policy.subnet_prefix, SubnetPrefix::LINK_LOCAL].contains(&gid.prefix());
        self.port_by_guid(gid.guid()).filter(|_| is_ours)
    }

    pub fn gid(&self, port: PortId) -> Option<Gid> {
        Some(Gid::new(self.policy.subnet_prefix, self.fabric.port(port).guid?))
    }

    /// The base LID of `port`, or of its switch.
    pub fn lid(&self, port: PortId) -> Option<Lid> {
        Some(self.fabric.port(self.fabric.end_port_of(port)).lids()?.base)
    }

    pub fn manager_lid(&self) -> Option<Lid> {
        self.lid(self.fabric.local?)
    }

    /// Follows the programmed tables from the end port `source` to `destination`, and calls `cross` with the
    /// two ends of each cable on the way.
    pub fn trace(
        &self,
        source: PortId,
        destination: Lid,
        mut cross: impl FnMut(PortId, PortId),
    ) -> Result<(), TraceError> {
        let target = self.port_by_lid(destination).ok_or(TraceError::UnknownLid)?;
        let mut at = source;
        for _ in 0..=DirectedRoute::MAX_HOPS + 2 {
            if at.node == target.node && self.fabric.leading_plane(at) == target {
                return Ok(());
            }
            let node = self.fabric.node(at.node);
            let exit = match &node.switch {
                Some(switch) => switch.linear.port(destination).ok_or(TraceError::NoRoute(at))?,
                None if at == source => at.number,
                None => return Err(TraceError::Misdelivered(at)),
            };
            let peer = node.port(exit).ok_or(TraceError::NoRoute(at))?.peer;
            let exit = at.node.port(exit);
            if exit.number == PortNumber::MANAGEMENT {
                return if exit == target { Ok(()) } else { Err(TraceError::Misdelivered(exit)) };
            }
            at = peer.ok_or(TraceError::DeadEnd(exit))?;
            cross(exit, at);
        }
        Err(TraceError::Loop)
    }
}
