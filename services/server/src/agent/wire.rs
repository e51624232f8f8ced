//! Between the port's types and the protocol's.

use weft_mad::{Address, Gid, GlobalRoute, Lid, PortGuid, PortNumber, printable};
use weft_port::{Packet, PortIdentity};

use super::proto;

pub(super) fn mad(Packet { address, bytes }: Packet) -> proto::Mad {
    proto::Mad {
        data: bytes,
        lid: address.lid.0.into(),
        queue_pair: address.queue_pair,
        service_level: address.service_level.into(),
        pkey_index: address.pkey_index.into(),
        path_bits: address.path_bits.into(),
        global_route: address.global.map(|global| proto::GlobalRoute {
            gid: global.gid.0.to_be_bytes().to_vec(),
            gid_index: global.gid_index.into(),
            hop_limit: global.hop_limit.into(),
            traffic_class: global.traffic_class.into(),
            flow_label: global.flow_label,
        }),
    }
}

/// `None` if a field of the address is out of range.
pub(super) fn packet(mad: proto::Mad) -> Option<Packet> {
    let global = match mad.global_route {
        None => None,
        Some(global) => Some(GlobalRoute {
            gid: Gid(u128::from_be_bytes(global.gid.try_into().ok()?)),
            gid_index: global.gid_index.try_into().ok()?,
            hop_limit: global.hop_limit.try_into().ok()?,
            traffic_class: global.traffic_class.try_into().ok()?,
            flow_label: global.flow_label,
        }),
    };
    let address = Address {
        lid: Lid(mad.lid.try_into().ok()?),
        queue_pair: mad.queue_pair,
        service_level: mad.service_level.try_into().ok()?,
        pkey_index: mad.pkey_index.try_into().ok()?,
        path_bits: mad.path_bits.try_into().ok()?,
        global,
    };
    Some(Packet { address, bytes: mad.data })
}

pub(super) fn port(identity: PortIdentity) -> proto::Port {
    proto::Port { device: identity.device, number: identity.number.0.into(), guid: identity.guid.0 }
}

pub(super) fn identity(port: &proto::Port) -> Option<PortIdentity> {
    let number = PortNumber(port.number.try_into().ok()?);
    Some(PortIdentity { device: printable(&port.device), number, guid: PortGuid(port.guid) })
}
