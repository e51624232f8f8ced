//! A packet's way from one port to the agent or process that takes it.

use std::time::Duration;

use weft_fabric::PortId;
use weft_mad::{AttributeId, Class, Header, Layout, Lid, MAD_SIZE, Method, PKey, PhysicalState, Smp, Status};
use weft_port::{Delivery, Packet};

use crate::path::{self, Arrival, Dropped};
use crate::state::{ClientId, Event, RequestKey, State};

/// In an SA message, the byte with RMPP's flags, and the flag that says that RMPP is in use.
const RMPP_ACTIVE: (usize, u8) = (26, 1);

impl State {
    /// Why the kernel would not send this.
    pub fn fault_in(&self, from: PortId, packet: &Packet, header: Header) -> Option<&'static str> {
        if !header.class().is_smp() {
            let is_segmented =
                packet.bytes.get(RMPP_ACTIVE.0).is_some_and(|flags| flags & RMPP_ACTIVE.1 != 0);
            return (packet.bytes.len() > MAD_SIZE && !is_segmented).then_some("over 256 bytes without RMPP");
        }
        let Ok(smp) = <[u8; MAD_SIZE]>::try_from(&packet.bytes[..]).map(Smp) else {
            return Some("an SMP has 256 bytes");
        };
        let lids = [packet.address.lid, smp.directed_source(), smp.directed_destination()];
        let leaves_an_adapter = header.hop_count() > 0 && !self.live.node(from.node).is_switch();
        if header.class() == Class::LID_ROUTED {
            None
        } else if lids != [Lid::PERMISSIVE; 3] || header.hop_count() > 63 {
            Some("a directed route has permissive LIDs and at most 63 hops")
        } else if header.returning() != header.method().is_response() {
            Some("the direction bit is set in answers, and only there")
        } else if !header.returning() && header.hop_pointer() != 0 {
            Some("the hop pointer starts at 0")
        } else if !header.returning() && leaves_an_adapter && smp.initial_path()[1] != from.number.0 {
            Some("the first hop is not the port that was opened")
        } else {
            None
        }
    }

    pub fn transmit(&mut self, from: PortId, mut packet: Packet) {
        let arrival = self.find_way(from, &mut packet);
        self.launch(from, packet, arrival, Duration::ZERO);
    }

    /// Turns the packet's address from its destination into its source.
    fn find_way(&mut self, from: PortId, packet: &mut Packet) -> Option<Arrival> {
        let class = packet.header().filter(|_| !self.devices[from.node.index()].is_off)?.class();
        if class == Class::DIRECTED_ROUTE {
            let mut smp = Smp::decode(&packet.bytes).ok()?;
            let arrival = path::directed(&self.live, from, &mut smp);
            packet.bytes.copy_from_slice(&smp.0);
            return arrival;
        }
        let sender = self.live.port(self.live.end_port_of(from));
        let (source, destination) = (sender.lids()?.base, packet.address.lid);
        packet.address.lid = source;
        if class.is_smp() {
            return path::by_lid(&self.live, self.live.end_port_of(from), destination, None).ok();
        }
        let key = *sender.pkeys.as_ref()?.get(usize::from(packet.address.pkey_index))?;
        let refuser = match path::by_lid(&self.live, self.live.end_port_of(from), destination, Some(key)) {
            Err(Dropped::Undeliverable) => return None,
            Err(Dropped::Filtered(port)) => port,
            Ok((port, hops)) => {
                let held = self.live.port(self.live.end_port_of(port)).pkeys.as_deref().unwrap_or_default();
                if let Some(index) = held.iter().position(|&held| PKey::admits(held, key)) {
                    packet.address.pkey_index = index as u16;
                    return Some((port, hops));
                }
                self.live.end_port_of(port)
            }
        };
        self.report_bad_pkey(refuser, source, destination);
        None
    }

    fn launch(&mut self, from: PortId, packet: Packet, arrival: Option<Arrival>, delay: Duration) {
        let Some((port, hops)) = arrival else {
            self.counts.undeliverable += 1;
            return;
        };
        let is_filtered = self.filter.as_mut().is_some_and(|drops| drops(from, &packet));
        if is_filtered || hops > 0 && self.by_chance(self.options.loss) {
            self.counts.lost += 1;
        } else {
            self.schedule(delay + self.options.hop_latency * hops, Event::Arrive { port, packet, hops });
        }
    }

    /// Returns what a process is to be given.
    pub fn arrive(&mut self, port: PortId, packet: Packet, hops: u32) -> Option<(ClientId, Delivery)> {
        if hops > 0 && self.live.port(port).peer.is_none() || self.device(port.node).is_off {
            self.counts.undeliverable += 1;
            return None;
        }
        let (header, end) = (packet.header()?, self.live.end_port_of(port));
        if header.class() == Class::PERFORMANCE && !header.method().is_response() {
            self.serve_counters(port, packet);
            return None;
        } else if self.is_for_driver(end, header) {
            self.hand_to_driver(end, packet, header);
            return None;
        }
        let method = header.method();
        let is_query = method == Method::GET || method == Method::SET;
        let taker = if method == Method::TRAP_REPRESS {
            self.repress(end, &Smp::decode(&packet.bytes).ok()?);
            None
        } else if method.is_response() {
            let id = (header.transaction() >> 32) as ClientId;
            let client = self.clients.get_mut(&id).filter(|client| client.port == end && !client.is_lost)?;
            let timeout = client.waiting.remove(&RequestKey::new(header.transaction(), header.class()))?;
            self.events.remove(&timeout);
            Some(id)
        } else if method == Method::REPORT {
            let mut here = self.clients.iter().filter(|(_, client)| client.port == end && !client.holds_issm);
            here.next_back().map(|(&id, _)| id)
        } else if is_query && header.class().is_smp() && header.attribute() != AttributeId::SM_INFO {
            self.serve(port, packet, hops);
            return None;
        } else if let Some(manager) = self.issm_holder(end) {
            Some(manager)
        } else {
            if is_query && !self.device(port.node).is_silent {
                self.transmit(port, with_header(packet, header.reply(Status::UNSUPPORTED_ATTRIBUTE)));
            }
            return None;
        };
        Some((taker?, Delivery::Packet(packet)))
    }

    /// Queues an SMP for the node's agent, and sends its answer once that is done.
    fn serve(&mut self, port: PortId, packet: Packet, hops: u32) -> Option<()> {
        let (now, options) = (self.now, self.options);
        let device = self.device(port.node);
        let answer_time = device.answer_time.unwrap_or(options.answer_time);
        let wait = device.busy_until.map_or(Duration::ZERO, |until| until - now) + answer_time;
        if device.is_silent {
            return None;
        } else if hops > 0 && wait > answer_time * options.vl15_buffer {
            self.counts.vl15_overflows += 1;
            return None;
        }
        device.busy_until = Some(now + wait);

        // The way back is found first: an answer leaves before the reset that its Set asked for.
        let request = Smp::decode(&packet.bytes).ok()?;
        let mut answer = with_header(packet, request.header().reply(Status::SUCCESS));
        let requester = answer.address;
        let mut arrival = self.find_way(port, &mut answer);
        let (status, data) = self.answer(port, &request)?;
        if arrival.is_none() {
            // It may have been the Set that gave this node its LID or its route.
            answer.address = requester;
            arrival = self.find_way(port, &mut answer);
        }
        let smp = Smp::decode(&answer.bytes).ok()?;
        answer.bytes.copy_from_slice(&smp.with_header(smp.header().with_status(status)).with_data(data).0);
        let is_cut = hops > 0 && self.info(port).physical_state() == PhysicalState::DISABLED;
        self.launch(port, answer, arrival.filter(|_| !is_cut), wait);
        Some(())
    }
}

pub fn with_header(mut packet: Packet, header: Header) -> Packet {
    packet.bytes[..Header::SIZE].copy_from_slice(&header.0);
    packet
}
