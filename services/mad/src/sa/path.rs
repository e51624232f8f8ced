//! The records that ask for paths, and describe them.

use crate::field::{code, layout};
use crate::sa::Record;
use crate::{Gid, Lid, Mtu, PKey, Rate};

code!(
    /// How an MTU, a rate or a packet lifetime is to compare with the one in a request.
    Selector(u8) {
        GREATER = 0 "greater than",
        LESS = 1 "less than",
        EXACTLY = 2 "exactly",
        BEST = 3 "the best",
    }
);

layout!(
    PathRecord[64] = PATH_RECORD {
        service_id_high: u8 = 0..8,
        service_id_low: u64 = 8..64,
        dgid: Gid = 64..192,
        sgid: Gid = 192..320,
        dlid: Lid = 320..336,
        slid: Lid = 336..352,
        raw_traffic: bool = 352..353,
        reserved: u8 = 353..356,
        flow_label: u32 = 356..376,
        /// Above 0, hosts add a global route header.
        hop_limit: u8 = 376..384,
        traffic_class: u8 = 384..392,
        reversible: bool = 392..393,
        path_count: u8 = 393..400,
        pkey: PKey = 400..416,
        qos_class: u16 = 416..428,
        service_level: u8 = 428..432,
        mtu_selector: Selector = 432..434,
        mtu: Mtu = 434..440,
        rate_selector: Selector = 440..442,
        rate: Rate = 442..448,
        packet_life_selector: Selector = 448..450,
        packet_life: u8 = 450..456,
        /// 0 is the best.
        preference: u8 = 456..464,
    }
);

layout!(
    /// The source GIDs follow it, and then the destination GIDs.
    MultiPathRecord[24] = MULTIPATH_RECORD {
        raw_traffic: bool = 0..1,
        reserved: u8 = 1..4,
        flow_label: u32 = 4..24,
        hop_limit: u8 = 24..32,
        traffic_class: u8 = 32..40,
        reversible: bool = 40..41,
        path_count: u8 = 41..48,
        pkey: PKey = 48..64,
        qos_class: u16 = 64..76,
        service_level: u8 = 76..80,
        mtu_selector: Selector = 80..82,
        mtu: Mtu = 82..88,
        rate_selector: Selector = 88..90,
        rate: Rate = 90..96,
        packet_life_selector: Selector = 96..98,
        packet_life: u8 = 98..104,
        service_id_high: u8 = 104..112,
        independence: u8 = 112..114,
        reserved2: u8 = 114..120,
        source_count: u8 = 120..128,
        destination_count: u8 = 128..136,
        service_id_low: u64 = 136..192,
    }
);

impl Record for PathRecord {}
impl Record for MultiPathRecord {}
