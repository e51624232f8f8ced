//! Unreliable datagrams between queue pairs. They take no time, and go only where the switches' tables lead.

use std::collections::BTreeSet;
use std::time::Duration;

use weft_fabric::PortId;
use weft_mad::{
    Address, Class, Gid, GlobalRoute, Header, Layout, Lid, Notice, PKey, PortNumber, PortState, SubnetPrefix,
    TrapNumber,
};
use weft_port::Packet;

use crate::check::forwards;
use crate::driver::Signal;
use crate::path::{self, Dropped};
use crate::state::{Event, State};

const MULTICAST_QUEUE_PAIR: u32 = 0x00FF_FFFF;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datagram {
    pub source_queue_pair: u32,
    /// Its P_Key index and path bits are the sender's.
    pub destination: Address,
    pub q_key: u32,
    pub payload: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Received {
    pub queue_pair: u32,
    /// Its P_Key index and path bits are the receiver's.
    pub source: Address,
    /// Present if the datagram had a global route header.
    pub destination_gid: Option<Gid>,
    pub payload: Vec<u8>,
}

/// A datagram, with what the sending port has added to its headers.
struct InFlight {
    datagram: Datagram,
    key: PKey,
    source_lid: Lid,
    source_gid: Gid,
}

impl State {
    pub fn carry(&mut self, from: PortId, datagram: Datagram) {
        let mut is_delivered = false;
        if let Some(packet) = self.depart(from, datagram) {
            for port in self.spread(from, &packet) {
                is_delivered |= self.accept(port, &packet);
            }
        }
        self.counts.undeliverable += u64::from(!is_delivered);
    }

    fn depart(&self, from: PortId, datagram: Datagram) -> Option<InFlight> {
        let (port, address) = (self.live.port(from), datagram.destination);
        let info = port.info.filter(|info| info.state() == PortState::ACTIVE)?;
        let key = *port.pkeys.as_ref()?.get(usize::from(address.pkey_index)).filter(|key| !key.is_empty())?;
        let source_lid = Lid(info.lid().0 | u16::from(address.path_bits) & (info.lmc().lid_count() - 1));
        Some(InFlight { datagram, key, source_lid, source_gid: Gid::new(info.gid_prefix(), port.guid?) })
    }

    /// The end ports that the packet reaches. The sender is among them if it is addressed too.
    fn spread(&mut self, from: PortId, packet: &InFlight) -> Vec<PortId> {
        let lid = packet.datagram.destination.lid;
        if self.owns(from, lid) {
            return vec![from];
        }
        let mut reached = Vec::from_iter(lid.is_multicast().then_some(from));
        // A cable is crossed once in each direction, so that a loop in the tables comes to an end.
        let (mut exits, mut crossed) = (vec![from], BTreeSet::new());
        while let Some(exit) = exits.pop() {
            if exit.number == PortNumber::MANAGEMENT {
                reached.push(exit);
            } else if crossed.insert(exit)
                && let Some(entry) = self.cross(exit, packet)
            {
                match self.live.node(entry.node).is_switch() {
                    true => exits.extend(self.exits(entry, lid)),
                    false => reached.push(entry),
                }
            }
        }
        reached
    }

    fn exits(&self, entry: PortId, lid: Lid) -> Vec<PortId> {
        let node = self.live.node(entry.node);
        let routed = node.switch.as_ref().and_then(|switch| {
            switch.linear.port(lid).filter(|_| switch.info.is_some_and(|info| lid <= info.linear_fdb_top()))
        });
        let leads_on = |&exit: &PortNumber| Some(exit) == routed || forwards(node, lid, exit);
        let exits = node.port_numbers().filter(|&exit| exit != entry.number).filter(leads_on);
        exits.map(|exit| entry.node.port(exit)).collect()
    }

    /// The far end of the cable at `exit`, if both ends let the packet pass.
    fn cross(&mut self, exit: PortId, packet: &InFlight) -> Option<PortId> {
        let entry = self.live.port(exit).peer?;
        for (end, inbound) in [(exit, false), (entry, true)] {
            let verdict = path::passes(&self.live, end, packet.key, inbound);
            if let Err(Dropped::Filtered(port)) = verdict {
                self.report_bad_pkey(port, packet.source_lid, packet.datagram.destination.lid);
            }
            verdict.ok()?;
        }
        let mtu = self.info(exit).neighbor_mtu().min(self.info(entry).mtu_cap()).bytes()?;
        (packet.datagram.payload.len() <= mtu as usize).then_some(entry)
    }

    fn owns(&self, port: PortId, lid: Lid) -> bool {
        self.live.port(port).lids().is_some_and(|own| (own.base..=own.last()).contains(&lid))
    }

    /// Whether some queue pair of `port` took the packet.
    fn accept(&mut self, port: PortId, packet: &InFlight) -> bool {
        let Address { lid, queue_pair, global, .. } = packet.datagram.destination;
        let is_own = |gid: Gid| {
            (Some(gid.guid()) == self.live.port(port).guid
                || self.live.port(port).alias_guids().any(|it| it == gid.guid()))
                && [self.info(port).gid_prefix(), SubnetPrefix::LINK_LOCAL].contains(&gid.prefix())
        };
        let takers: Vec<u32> = match (global, self.drivers.get(&port)) {
            (Some(route), Some(driver)) if lid.is_multicast() && queue_pair == MULTICAST_QUEUE_PAIR => driver
                .groups
                .range((route.gid, 0)..=(route.gid, u32::MAX))
                .map(|&(_, number)| number)
                .collect(),
            _ if self.owns(port, lid) && global.is_none_or(|route| is_own(route.gid)) => vec![queue_pair],
            _ => Vec::new(),
        };
        takers.into_iter().filter(|&number| self.offer(port, number, packet).is_some()).count() > 0
    }

    fn offer(&mut self, port: PortId, number: u32, packet: &InFlight) -> Option<()> {
        let (datagram, destination) = (&packet.datagram, packet.datagram.destination);
        // An adapter's firmware answers for its counters, whatever its driver does.
        let is_for_firmware = Header::decode(&datagram.payload).is_ok_and(|header| {
            number == 1 && header.class() == Class::PERFORMANCE && !header.method().is_response()
        });
        let settings = match self.drivers.get(&port).filter(|_| !is_for_firmware) {
            Some(driver) => Some(*driver.queue_pairs.get(&number).filter(|_| number != 0)?),
            None if number == 1 => None,
            None => return None,
        };
        let held = self.live.port(port).pkeys.as_deref().unwrap_or_default();
        let may_use = |index: u16| number == 1 || settings.is_some_and(|own| own.pkey_index == index);
        let matching = (0..).zip(held).find(|&(index, held)| may_use(index) && held.admits(packet.key));
        let Some((pkey_index, _)) = matching else {
            self.report_bad_pkey(port, packet.source_lid, destination.lid);
            return None;
        };
        if settings.is_some_and(|own| own.q_key != datagram.q_key) {
            self.report_bad_q_key(port, packet.source_lid, destination.lid);
            return None;
        }
        let source = Address {
            lid: packet.source_lid,
            queue_pair: datagram.source_queue_pair,
            service_level: destination.service_level,
            pkey_index,
            path_bits: (destination.lid.0 & (self.info(port).lmc().lid_count() - 1)) as u8,
            global: destination.global.map(|route| GlobalRoute { gid: packet.source_gid, ..route }),
        };
        let (destination_gid, payload) =
            (destination.global.map(|route| route.gid), datagram.payload.clone());
        if settings.is_some() {
            self.signal(
                port,
                Signal::Received(Received { queue_pair: number, source, destination_gid, payload }),
            );
        } else {
            let packet = Packet { address: source, bytes: payload };
            self.schedule(Duration::ZERO, Event::Arrive { port, packet, hops: 0 });
        }
        Some(())
    }

    fn report_bad_q_key(&mut self, port: PortId, source: Lid, destination: Lid) {
        let info = self.info_mut(port);
        info.set_q_key_violations(info.q_key_violations().saturating_add(1));
        let notice = Notice::default().with_trap_number(TrapNumber::BAD_Q_KEY);
        self.raise(port, notice.with_subject_lid(source).with_destination_lid(destination));
    }
}
