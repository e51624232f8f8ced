//! Cables and forwarding tables, packed so that following a route touches little memory.

use std::sync::Arc;

use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::{DirectedRoute, Lid, LinearBlock, PortNumber};

use super::Capacity;

/// Why there is no route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoute {
    Broken,
    /// A table on the way has not been read or written yet.
    Unknown,
}

/// Where a packet can be: in a switch, which is named by its index, or at the end port that takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place(u32);

impl Place {
    const END: u32 = 1 << 31;
    const NOWHERE: Self = Self(u32::MAX);

    pub fn end(port: PortId) -> Self {
        Self(Self::END | port.node.0 << 8 | u32::from(port.number.0))
    }

    pub fn switch(self) -> Option<usize> {
        (self.0 < Self::END).then_some(self.0 as usize)
    }
}

/// One step of a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exit {
    pub to: Place,
    pub capacity: Capacity,
}

impl Exit {
    pub const NONE: Self = Self { to: Place::NOWHERE, capacity: Capacity::UNLIMITED };
}

#[derive(Debug)]
pub struct Relay {
    node: NodeId,
    pub table: Arc<Vec<u8>>,
    /// By port number.
    pub exits: Box<[Exit]>,
}

impl Relay {
    /// Where an entry of its table leads.
    #[inline]
    pub fn exit(&self, entry: u8) -> Option<Exit> {
        self.exits.get(usize::from(entry)).copied()
    }
}

#[derive(Debug, Default)]
pub struct Forwarding {
    /// The switches, in order of `NodeId`.
    pub relays: Vec<Relay>,
    /// By `NodeId`; `NOWHERE` for all but switches.
    places: Vec<Place>,
}

impl Forwarding {
    pub fn new(fabric: &Fabric) -> Self {
        let mut forwarding = Self { relays: Vec::new(), places: vec![Place::NOWHERE; fabric.slots().len()] };
        let switches = || fabric.nodes().filter_map(|(id, node)| Some((id, node, node.switch.as_ref()?)));
        switches().zip(0..).for_each(|((id, ..), index)| forwarding.places[id.index()] = Place(index));
        for (id, node, switch) in switches() {
            let numbers = (0..PortNumber::NO_ROUTE.0).take(node.ports.len()).map(PortNumber);
            let exits = numbers.map(|number| match number {
                PortNumber::MANAGEMENT => Exit { to: Place::end(id.port(number)), ..Exit::NONE },
                _ => forwarding.cable(fabric, id.port(number)),
            });
            let relay =
                Relay { node: id, table: Arc::clone(switch.linear.entries()), exits: exits.collect() };
            forwarding.relays.push(relay);
        }
        forwarding
    }

    /// The first step of all that the end port `source` sends.
    pub fn entrance(&self, fabric: &Fabric, source: PortId) -> Exit {
        match self.places[source.node.index()] {
            Place::NOWHERE => self.cable(fabric, source),
            switch => Exit { to: switch, ..Exit::NONE },
        }
    }

    fn cable(&self, fabric: &Fabric, port: PortId) -> Exit {
        fabric.port(port).peer.map_or(Exit::NONE, |peer| Exit {
            to: Some(self.places[peer.node.index()])
                .filter(|&to| to != Place::NOWHERE)
                .unwrap_or(Place::end(peer)),
            capacity: Capacity::of_port(fabric, port),
        })
    }

    /// What the ports that send on the way from `entrance` to `lid`, which is `target`'s, can carry.
    pub fn follow(
        &self,
        fabric: &Fabric,
        entrance: Exit,
        target: PortId,
        lid: Lid,
    ) -> Result<Capacity, NoRoute> {
        let Exit { mut to, mut capacity } = entrance;
        for _ in 0..=DirectedRoute::MAX_HOPS + 1 {
            let Some(relay) = to.switch().map(|index| &self.relays[index]) else { break };
            let Some(exit) = relay.table.get(lid.index()).and_then(|&entry| relay.exit(entry)) else {
                let switch = fabric.node(relay.node).switch.as_ref();
                let block = switch.and_then(|switch| switch.linear.block(lid.0 / LinearBlock::LIDS as u16));
                return Err(block.map_or(NoRoute::Unknown, |_| NoRoute::Broken));
            };
            (to, capacity) = (exit.to, capacity.and(exit.capacity));
        }
        if to == Place::end(target) { Ok(capacity) } else { Err(NoRoute::Broken) }
    }
}
