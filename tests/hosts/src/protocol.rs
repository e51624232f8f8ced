//! The messages of `/dev/virtual-adapter`, as `adapter/protocol.h` lays them out.

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use weft_mad::{
    Address, Capabilities, Gid, GlobalRoute, Layout, Lid, NodeGuid, PKey, PortGuid, PortInfo, Smp,
};
use weft_sim::{Datagram, DriverEvent, QueuePair, Received};

pub const MAX_SIZE: usize = HEADER_SIZE + ROUTE_HEADER_SIZE + 4096;
const HEADER_SIZE: usize = 36;
const ROUTE_HEADER_SIZE: usize = 40;
const NAME_SIZE: usize = 32;

const PORT: u32 = 0;
const REGISTER: u32 = 1;
const HANG_UP: u32 = 2;
const RECEIVE: u32 = 3;
const ANSWER: u32 = 4;
const SEND: u32 = 5;
const ASK: u32 = 6;
const OPEN: u32 = 7;
const CLOSE: u32 = 8;
const ATTACH: u32 = 9;
const DETACH: u32 = 10;
const CAPABILITIES: u32 = 11;

/// What the kernel asks of its adapter.
pub enum Request {
    Send(Datagram),
    Ask(Box<Smp>),
    SetQueuePair(u32, Option<QueuePair>),
    Attach(u32, Gid),
    Detach(u32, Gid),
    ChangeCapabilities { set: Capabilities, clear: Capabilities },
}

impl Request {
    pub fn decode(message: &[u8]) -> anyhow::Result<Self> {
        let (header, payload) = message.split_at_checked(HEADER_SIZE).context("a short header")?;
        let [
            kind,
            queue_pair,
            remote_queue_pair,
            lid,
            q_key,
            pkey_index,
            service_level,
            path_bits,
            is_global,
        ] = words(header)?;
        let pkey_index = pkey_index as u16;
        Ok(match kind {
            SEND => {
                let (route, payload) = payload.split_first_chunk().context("no route header")?;
                let destination = Address {
                    lid: Lid(lid as u16),
                    queue_pair: remote_queue_pair,
                    service_level: service_level as u8,
                    pkey_index,
                    path_bits: path_bits as u8,
                    global: (is_global != 0).then(|| read_route(route)).transpose()?,
                };
                Self::Send(Datagram {
                    source_queue_pair: queue_pair,
                    destination,
                    q_key,
                    payload: payload.into(),
                })
            }
            ASK => Self::Ask(Box::new(Smp::decode(payload)?)),
            OPEN => Self::SetQueuePair(queue_pair, Some(QueuePair { pkey_index, q_key })),
            CLOSE => Self::SetQueuePair(queue_pair, None),
            ATTACH => Self::Attach(queue_pair, gid(payload)?),
            DETACH => Self::Detach(queue_pair, gid(payload)?),
            CAPABILITIES => {
                let [set, clear] = words(payload)?.map(Capabilities);
                Self::ChangeCapabilities { set, clear }
            }
            _ => bail!("a message of the unknown kind {kind}"),
        })
    }
}

pub fn port(guid: PortGuid, info: &PortInfo, pkeys: &[PKey], events: &BTreeSet<DriverEvent>) -> Vec<u8> {
    // The kernel's `ib_event_type`.
    let bit = |event: &DriverEvent| match event {
        DriverEvent::PortActive => 9,
        DriverEvent::PortError => 10,
        DriverEvent::LidChange => 11,
        DriverEvent::PKeyChange => 12,
        DriverEvent::ClientReregister => 17,
        DriverEvent::GidChange => 18,
    };
    // The kernel's speeds are one bit each too, with FDR10 after QDR.
    let speed = info.active_speed(info).map_or(1, |speed| speed.bits()[0] | speed.bits()[1] << 4);
    let mut payload = bytes(&[
        events.iter().map(|event| 1 << bit(event)).sum(),
        info.state().0.into(),
        info.physical_state().0.into(),
        info.lid().0.into(),
        info.lmc().0.into(),
        info.master_sm_lid().0.into(),
        info.master_sm_sl().into(),
        info.subnet_timeout().into(),
        info.capabilities().0,
        info.mtu_cap().0.into(),
        info.neighbor_mtu().0.into(),
        info.link_width_active().0.into(),
        speed.into(),
    ]);
    payload.extend(Gid::new(info.gid_prefix(), guid).0.to_be_bytes());
    payload.extend(pkeys.iter().flat_map(|key| key.0.to_ne_bytes()));
    message(PORT, &payload)
}

pub fn register(guid: NodeGuid, name: &str) -> Vec<u8> {
    let mut name = name.as_bytes().to_vec();
    name.resize(NAME_SIZE, 0);
    message(REGISTER, &[&guid.0.to_be_bytes(), &name[..]].concat())
}

pub fn hang_up() -> Vec<u8> {
    message(HANG_UP, &[])
}

pub fn answer(smp: Option<Smp>) -> Vec<u8> {
    message(ANSWER, smp.as_ref().map_or(&[], |smp| smp.bytes()))
}

pub fn receive(received: &Received) -> Vec<u8> {
    let source = received.source;
    let header = bytes(&[
        RECEIVE,
        received.queue_pair,
        source.queue_pair,
        source.lid.0.into(),
        0,
        source.pkey_index.into(),
        source.service_level.into(),
        source.path_bits.into(),
        source.global.is_some().into(),
    ]);
    let route = match source.global.zip(received.destination_gid) {
        Some((route, destination)) => write_route(route, destination),
        None => vec![0; ROUTE_HEADER_SIZE],
    };
    [&header[..], &route, &received.payload].concat()
}

fn message(kind: u32, payload: &[u8]) -> Vec<u8> {
    [&kind.to_ne_bytes()[..], &[0; HEADER_SIZE - 4], payload].concat()
}

fn read_route(header: &[u8; ROUTE_HEADER_SIZE]) -> anyhow::Result<GlobalRoute> {
    let first = u32::from_be_bytes(header[..4].try_into()?);
    let (traffic_class, flow_label) = ((first >> 20) as u8, first & 0xF_FFFF);
    Ok(GlobalRoute {
        gid: gid(&header[24..])?,
        gid_index: 0,
        hop_limit: header[7],
        traffic_class,
        flow_label,
    })
}

fn write_route(route: GlobalRoute, destination: Gid) -> Vec<u8> {
    const NEXT_IS_TRANSPORT: u8 = 0x1B;
    let first = 6 << 28 | u32::from(route.traffic_class) << 20 | route.flow_label;
    let second = [0, 0, NEXT_IS_TRANSPORT, route.hop_limit];
    [&first.to_be_bytes()[..], &second, &route.gid.0.to_be_bytes(), &destination.0.to_be_bytes()].concat()
}

fn gid(bytes: &[u8]) -> anyhow::Result<Gid> {
    Ok(Gid(u128::from_be_bytes(bytes.try_into()?)))
}

fn words<const COUNT: usize>(bytes: &[u8]) -> anyhow::Result<[u32; COUNT]> {
    Ok(<[[u8; 4]; COUNT]>::try_from(bytes.as_chunks().0)?.map(u32::from_ne_bytes))
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}
