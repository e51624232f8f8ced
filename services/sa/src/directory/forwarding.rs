//! Cables and forwarding tables, packed so that following a route touches little memory.

use std::sync::Arc;

use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::{DirectedRoute, Lid, Mtu, PortNumber, PortState, Rate, SlToVlTable};

/// What a link, or a whole route, can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub mtu: Mtu,
    pub rate: Rate,
    /// A bit for each service level that it drops.
    pub dropped_levels: u16,
}

impl Capacity {
    const UNLIMITED: Self = Self { mtu: Mtu::BYTES_4096, rate: Rate(24), dropped_levels: 0 };

    pub fn of_port(fabric: &Fabric, id: PortId) -> Self {
        let port = fabric.port(id);
        // A live link keeps the MTU that it came up with, which may be less than both ends could do.
        let is_live = id.number != PortNumber::MANAGEMENT && port.state() >= Some(PortState::ARMED);
        let mtus =
            port.info.iter().flat_map(|info| [Some(info.mtu_cap()), is_live.then(|| info.neighbor_mtu())]);
        let dropped = |table: SlToVlTable| {
            let levels = table.lanes().into_iter().enumerate();
            levels.map(|(level, lane)| u16::from(lane == SlToVlTable::DROP) << level).sum()
        };
        Self {
            mtu: mtus.flatten().filter(|mtu| mtu.bytes().is_some()).min().unwrap_or(Self::UNLIMITED.mtu),
            rate: fabric.rate(id).unwrap_or(Rate::GBPS_2_5),
            dropped_levels: port.sl_to_vl.map_or(0, dropped),
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            mtu: self.mtu.min(other.mtu),
            rate: self.rate.slower(other.rate),
            dropped_levels: self.dropped_levels | other.dropped_levels,
        }
    }
}

/// Why there is no route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoute {
    Broken,
    /// A table on the way has not been read or written yet.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
struct Exit {
    /// `NOWHERE` without a cable.
    node: NodeId,
    port: PortNumber,
    capacity: Capacity,
}

const NOWHERE: NodeId = NodeId(u32::MAX);

#[derive(Debug, Default)]
struct Relay {
    first_exit: u32,
    port_count: u8,
    table: Option<Arc<Vec<u8>>>,
}

#[derive(Debug, Default)]
pub struct Forwarding {
    /// By `NodeId`.
    relays: Vec<Relay>,
    exits: Vec<Exit>,
}

impl Forwarding {
    pub fn new(fabric: &Fabric) -> Self {
        let mut forwarding = Self::default();
        for (slot, id) in fabric.slots().iter().zip((0..).map(NodeId)) {
            let Some(node) = slot else {
                forwarding.relays.push(Relay::default());
                continue;
            };
            forwarding.relays.push(Relay {
                first_exit: forwarding.exits.len() as u32,
                port_count: node.info.port_count(),
                table: node.switch.as_ref().map(|switch| Arc::clone(switch.linear.entries())),
            });
            forwarding.exits.extend(node.ports.iter().zip(0..=u8::MAX).map(
                |(port, number)| match port.peer {
                    Some(peer) => {
                        let capacity = Capacity::of_port(fabric, id.port(PortNumber(number)));
                        Exit { node: peer.node, port: peer.number, capacity }
                    }
                    None => Exit { node: NOWHERE, port: PortNumber::NO_ROUTE, capacity: Capacity::UNLIMITED },
                },
            ));
        }
        forwarding
    }

    /// The port to which `switch` sends what is for `lid`, and what that link can carry.
    pub fn hop(&self, switch: NodeId, lid: Lid) -> Option<(PortId, Capacity)> {
        let relay = self.relays.get(switch.index())?;
        let number = *relay.table.as_ref()?.get(lid.index())?;
        let is_port = number <= relay.port_count && number != PortNumber::NO_ROUTE.0;
        let exit = is_port.then(|| self.exits[relay.first_exit as usize + usize::from(number)])?;
        Some((exit.node.port(exit.port), exit.capacity))
    }

    /// What the ports that send on the way from `source` to `lid`, which is `target`'s, can carry.
    pub fn follow(
        &self,
        fabric: &Fabric,
        source: PortId,
        target: PortId,
        lid: Lid,
    ) -> Result<Capacity, NoRoute> {
        let (mut at, mut capacity) = (source, Capacity::UNLIMITED);
        for _ in 0..=DirectedRoute::MAX_HOPS + 2 {
            if at == target {
                return Ok(capacity);
            }
            let relay = self.relays.get(at.node.index()).ok_or(NoRoute::Broken)?;
            let number = match &relay.table {
                Some(table) => table.get(lid.index()).copied().unwrap_or(PortNumber::NO_ROUTE.0),
                None if at == source => at.number.0,
                None => break,
            };
            if number == 0 && at.node == target.node {
                return Ok(capacity);
            }
            if number > relay.port_count || number == PortNumber::NO_ROUTE.0 {
                let block =
                    fabric.node(at.node).switch.as_ref().and_then(|switch| switch.linear.block(lid.0 / 64));
                return Err(block.map_or(NoRoute::Unknown, |_| NoRoute::Broken));
            }
            let exit = self.exits[relay.first_exit as usize + usize::from(number)];
            capacity = capacity.and(exit.capacity);
            at = exit.node.port(exit.port);
        }
        Err(NoRoute::Broken)
    }
}
