//! The header that ib_umad puts before each MAD (`struct ib_user_mad_hdr`). Its byte order is mixed.

use std::ops::Range;

use weft_mad::{Address, Gid, GlobalRoute, Lid};

pub(super) const ENVELOPE_SIZE: usize = 64;
type Envelope = [u8; ENVELOPE_SIZE];

const STATUS: Range<usize> = 4..8;
const QUEUE_PAIR: Range<usize> = 20..24;
const Q_KEY: Range<usize> = 24..28;
const LID: Range<usize> = 28..30;
const SERVICE_LEVEL: usize = 30;
const PATH_BITS: usize = 31;
const HAS_GLOBAL_ROUTE: usize = 32;
const GID_INDEX: usize = 33;
const HOP_LIMIT: usize = 34;
const TRAFFIC_CLASS: usize = 35;
const GID: Range<usize> = 36..52;
const FLOW_LABEL: Range<usize> = 52..56;
const PKEY_INDEX: Range<usize> = 56..58;

/// The Q_Key of every queue pair but 0. The kernel does not say which one a request carried.
const GENERAL_SERVICES_KEY: u32 = 0x8001_0000;

pub(super) fn addressed_to(address: &Address) -> Envelope {
    let mut envelope = [0; ENVELOPE_SIZE];
    envelope[QUEUE_PAIR].copy_from_slice(&address.queue_pair.to_be_bytes());
    if address.queue_pair != 0 {
        envelope[Q_KEY].copy_from_slice(&GENERAL_SERVICES_KEY.to_be_bytes());
    }
    envelope[LID].copy_from_slice(&address.lid.0.to_be_bytes());
    envelope[SERVICE_LEVEL] = address.service_level;
    envelope[PATH_BITS] = address.path_bits;
    envelope[PKEY_INDEX].copy_from_slice(&address.pkey_index.to_ne_bytes());
    if let Some(global) = address.global {
        envelope[HAS_GLOBAL_ROUTE] = 1;
        envelope[GID_INDEX] = global.gid_index;
        envelope[HOP_LIMIT] = global.hop_limit;
        envelope[TRAFFIC_CLASS] = global.traffic_class;
        envelope[GID].copy_from_slice(&global.gid.0.to_be_bytes());
        envelope[FLOW_LABEL].copy_from_slice(&global.flow_label.to_be_bytes());
    }
    envelope
}

pub(super) fn sender(envelope: &Envelope) -> Address {
    Address {
        lid: Lid(u16::from_be_bytes(field(envelope, LID))),
        queue_pair: u32::from_be_bytes(field(envelope, QUEUE_PAIR)),
        service_level: envelope[SERVICE_LEVEL],
        pkey_index: u16::from_ne_bytes(field(envelope, PKEY_INDEX)),
        path_bits: envelope[PATH_BITS],
        global: (envelope[HAS_GLOBAL_ROUTE] != 0).then(|| GlobalRoute {
            gid: Gid(u128::from_be_bytes(field(envelope, GID))),
            gid_index: envelope[GID_INDEX],
            hop_limit: envelope[HOP_LIMIT],
            traffic_class: envelope[TRAFFIC_CLASS],
            flow_label: u32::from_be_bytes(field(envelope, FLOW_LABEL)),
        }),
    }
}

/// Whether the MAD is one of ours, handed back because nobody answered it.
pub(super) fn is_returned(envelope: &Envelope) -> bool {
    envelope[STATUS] != [0; 4]
}

fn field<const N: usize>(envelope: &Envelope, range: Range<usize>) -> [u8; N] {
    std::array::from_fn(|index| envelope[range.start + index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_keeps_the_whole_address_of_its_request() {
        let global = GlobalRoute {
            gid: Gid(0xFE80 << 112 | 9),
            gid_index: 2,
            hop_limit: 255,
            traffic_class: 6,
            flow_label: 0xABCDE,
        };
        let address = Address {
            lid: Lid(0x1234),
            queue_pair: 0x56,
            service_level: 3,
            pkey_index: 5,
            path_bits: 1,
            global: Some(global),
        };
        let envelope = addressed_to(&address);
        assert_eq!(
            envelope[20..38],
            [0, 0, 0, 0x56, 0x80, 1, 0, 0, 0x12, 0x34, 3, 1, 1, 2, 255, 6, 0xFE, 0x80]
        );
        assert_eq!(sender(&envelope), address);
    }

    #[test]
    fn an_smp_has_no_q_key_and_no_global_route() {
        let envelope = addressed_to(&Address::management(Lid::PERMISSIVE));
        assert_eq!(envelope[20..33], [0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, 0, 0, 0]);
    }
}
