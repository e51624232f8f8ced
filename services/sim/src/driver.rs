//! An adapter's port as an operating system's driver sees it: queue pairs, and events when the port changes.
//!
//! A `SimulatedAdapter` stands in for the kernel. A `Driver` lies below one, so that a real kernel can sit on top.

use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::PortId;
use weft_mad::{
    Address, AttributeId, Capabilities, Class, Gid, Header, Layout, Method, PKey, PortInfo, PortState, Smp,
    SmpData,
};
use weft_port::Packet;

use crate::Simulator;
use crate::datagram::{Datagram, Received};
use crate::state::State;

/// Dropping it leaves the port to its node's agent alone.
pub struct Driver {
    simulator: Simulator,
    port: PortId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    /// The port as it now is, and the events that the change raises.
    Port {
        info: PortInfo,
        pkeys: Vec<PKey>,
        events: BTreeSet<DriverEvent>,
    },
    Received(Received),
}

/// There is none for a new MasterSMLID, since Mellanox's adapters raise none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DriverEvent {
    PortError,
    GidChange,
    LidChange,
    PKeyChange,
    ClientReregister,
    PortActive,
}

/// What a queue pair demands of the datagrams that it takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueuePair {
    /// Queue pair 1 takes any key in the port's table instead.
    pub pkey_index: u16,
    pub q_key: u32,
}

pub struct Attachment {
    pub listener: Box<dyn FnMut(Signal) + Send>,
    pub queue_pairs: BTreeMap<u32, QueuePair>,
    /// Each multicast group, with a queue pair that is attached to it.
    pub groups: BTreeSet<(Gid, u32)>,
    told: Option<(PortInfo, Vec<PKey>)>,
    owed: BTreeSet<DriverEvent>,
}

impl Simulator {
    /// Takes over an adapter's port. `listener` first gets the port's state. It must not call the simulator.
    pub fn driver(&self, port: PortId, listener: impl FnMut(Signal) + Send + 'static) -> Driver {
        let (queue_pairs, groups, told, owed) = Default::default();
        let attachment = Attachment { listener: Box::new(listener), queue_pairs, groups, told, owed };
        let former = self.change(|state| state.drivers.insert(port, attachment));
        assert!(former.is_none(), "a port has one driver");
        Driver { simulator: self.clone(), port }
    }
}

impl Driver {
    /// Lets a queue pair receive, or with `None` stops it. Queue pair 0 always receives.
    pub fn set_queue_pair(&self, number: u32, settings: Option<QueuePair>) {
        self.edit(|attachment| match settings {
            Some(settings) => _ = attachment.queue_pairs.insert(number, settings),
            None => _ = attachment.queue_pairs.remove(&number),
        });
    }

    pub fn attach(&self, queue_pair: u32, group: Gid) {
        self.edit(|attachment| _ = attachment.groups.insert((group, queue_pair)));
    }

    pub fn detach(&self, queue_pair: u32, group: Gid) {
        self.edit(|attachment| _ = attachment.groups.remove(&(group, queue_pair)));
    }

    pub fn send(&self, datagram: Datagram) {
        self.simulator.change(|state| match Smp::decode(&datagram.payload) {
            _ if datagram.source_queue_pair != 0 => state.carry(self.port, datagram),
            Ok(smp) => state.transmit(self.port, Packet::smp(datagram.destination.lid, &smp)),
            Err(_) => state.counts.undeliverable += 1,
        });
    }

    /// Serves a directed-route SMP of no hops, which never reaches a queue pair. A wrong M_Key gets no answer.
    pub fn ask_own_agent(&self, request: &Smp) -> Option<Smp> {
        let (status, data) = self.simulator.change(|state| state.answer(self.port, request))?;
        Some(request.reply(status, data))
    }

    pub fn change_capabilities(&self, set: Capabilities, clear: Capabilities) {
        self.simulator.change(|state| {
            state.set_capability(self.port, set, true);
            state.set_capability(self.port, clear, false);
        });
    }

    fn edit(&self, edit: impl FnOnce(&mut Attachment)) {
        self.simulator.change(|state| state.drivers.get_mut(&self.port).map(edit));
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        drop(self.simulator.change(|state| state.drivers.remove(&self.port)));
    }
}

impl State {
    /// Whether a MAD that has reached `port` goes to its driver. The node's agent keeps what is meant for it.
    pub fn is_for_driver(&self, port: PortId, header: Header) -> bool {
        let is_for_agent = match header.method() {
            Method::GET | Method::SET => header.attribute() != AttributeId::SM_INFO,
            method => method == Method::TRAP_REPRESS,
        };
        self.drivers.contains_key(&port) && !(header.class().is_smp() && is_for_agent)
    }

    pub fn hand_to_driver(&mut self, port: PortId, mut packet: Packet, header: Header) {
        if header.class() == Class::DIRECTED_ROUTE {
            // The last step along a directed route is the kernel's to take.
            let pointer = if header.returning() { 1 } else { header.hop_count() };
            packet = crate::delivery::with_header(packet, header.with_hop_pointer(pointer));
        }
        let queue_pair = u32::from(!header.class().is_smp());
        let source = Address { queue_pair, ..packet.address };
        let received = Received { queue_pair, source, destination_gid: None, payload: packet.bytes };
        self.signal(port, Signal::Received(received));
    }

    pub fn signal(&mut self, port: PortId, signal: Signal) {
        if let Some(attachment) = self.drivers.get_mut(&port) {
            (attachment.listener)(signal);
        }
    }

    /// Some Sets raise an event even if they change nothing.
    pub fn note_set(&mut self, port: PortId, attribute: AttributeId, data: SmpData) {
        let event = match attribute {
            AttributeId::PKEY_TABLE => DriverEvent::PKeyChange,
            AttributeId::PORT_INFO if data.read::<PortInfo>().client_reregister() => {
                DriverEvent::ClientReregister
            }
            _ => return,
        };
        if let Some(attachment) = self.drivers.get_mut(&port) {
            attachment.owed.insert(event);
        }
    }

    /// Tells each driver whose port has changed since it was last told.
    pub fn signal_changes(&mut self) {
        for (&id, attachment) in &mut self.drivers {
            let port = self.live.port(id);
            let (info, pkeys) = (port.info.unwrap_or_default(), port.pkeys.as_deref().unwrap_or_default());
            let mut events = std::mem::take(&mut attachment.owed);
            if let Some((before, former_pkeys)) = &attachment.told {
                if events.is_empty() && *before == info && former_pkeys == pkeys {
                    continue;
                }
                let [was_active, is_active] = [before, &info].map(|info| info.state() == PortState::ACTIVE);
                let changes = [
                    (was_active && !is_active, DriverEvent::PortError),
                    (before.gid_prefix() != info.gid_prefix(), DriverEvent::GidChange),
                    (before.lid() != info.lid(), DriverEvent::LidChange),
                    (former_pkeys != pkeys, DriverEvent::PKeyChange),
                    (!was_active && is_active, DriverEvent::PortActive),
                ];
                events.extend(changes.into_iter().filter_map(|(holds, event)| holds.then_some(event)));
            }
            attachment.told = Some((info, pkeys.to_vec()));
            (attachment.listener)(Signal::Port { info, pkeys: pkeys.to_vec(), events });
        }
    }
}
