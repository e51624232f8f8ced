//! The records that hosts register: group memberships, services and subscriptions.

use std::fmt;

use crate::field::{flags, layout, transparent_value};
use crate::sa::{Record, Selector};
use crate::{Field, Gid, Layout, Lid, Mtu, PKey, Rate, TrapNumber};

flags!(JoinState(u8) {
    FULL = 1,
    NON_MEMBER = 2,
    SEND_ONLY = 4,
    SEND_ONLY_FULL = 8,
});

impl JoinState {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether such a member may create a group, and keeps it alive.
    pub fn is_full(self) -> bool {
        self.contains(Self::FULL) || self.contains(Self::SEND_ONLY_FULL)
    }
}

layout!(
    /// MCMemberRecord: a multicast group, and one port's part in it.
    MemberRecord[52] = MEMBER_RECORD {
        mgid: Gid = 0..128,
        port_gid: Gid = 128..256,
        q_key: u32 = 256..288,
        mlid: Lid = 288..304,
        mtu_selector: Selector = 304..306,
        mtu: Mtu = 306..312,
        traffic_class: u8 = 312..320,
        pkey: PKey = 320..336,
        rate_selector: Selector = 336..338,
        rate: Rate = 338..344,
        packet_life_selector: Selector = 344..346,
        packet_life: u8 = 346..352,
        service_level: u8 = 352..356,
        flow_label: u32 = 356..376,
        hop_limit: u8 = 376..384,
        scope: u8 = 384..388,
        join_state: JoinState = 388..392,
        proxy_join: bool = 392..393,
    }
);

impl Record for MemberRecord {}

/// The key that guards a service's record. `Debug` hides it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ServiceKey(pub u128);
transparent_value!(ServiceKey);

impl fmt::Debug for ServiceKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<hidden>")
    }
}

layout!(
    ServiceRecord[176] = SERVICE_RECORD {
        id: u64 = 0..64,
        gid: Gid = 64..192,
        pkey: PKey = 192..208,
        reserved: u16 = 208..224,
        /// In seconds, or `FOREVER`.
        lease: u32 = 224..256,
        key: ServiceKey = 256..384,
        name: [u8; 64] = 384..896,
        data8: [u8; 16] = 896..1024,
        data16: [u8; 16] = 1024..1152,
        data32: [u8; 16] = 1152..1280,
        data64: [u8; 16] = 1280..1408,
    }
);

impl ServiceRecord {
    pub const FOREVER: u32 = u32::MAX;
}

impl Record for ServiceRecord {
    fn components() -> impl Iterator<Item = Field> {
        let arrays = [(Self::DATA8, 8), (Self::DATA16, 16), (Self::DATA32, 32), (Self::DATA64, 64)];
        let plain = Self::FIELDS.iter().take_while(|&field| *field != Self::DATA8).cloned();
        plain.chain(arrays.into_iter().flat_map(|(array, width)| array.elements(width)))
    }
}

layout!(
    /// The notices that a subscriber wants. A field of all ones matches anything.
    InformInfo[36] = INFORM_INFO {
        /// Where it is not 0, it stands in for the range of LIDs.
        gid: Gid = 0..128,
        first_lid: Lid = 128..144,
        last_lid: Lid = 144..160,
        reserved: u16 = 160..176,
        is_generic: u8 = 176..184,
        subscribe: u8 = 184..192,
        notice_type: u16 = 192..208,
        /// A device ID, for a vendor's notices.
        trap_number: TrapNumber = 208..224,
        queue_pair: u32 = 224..248,
        reserved2: u8 = 248..251,
        response_time: u8 = 251..256,
        reserved3: u8 = 256..264,
        /// A vendor ID, for a vendor's notices.
        producer: u32 = 264..288,
    }
);

impl InformInfo {
    pub const ANY_TYPE: u16 = 0xFFFF;
    pub const ANY_TRAP: TrapNumber = TrapNumber(0xFFFF);
    pub const ANY_PRODUCER: u32 = 0xFF_FFFF;
}

layout!(
    InformInfoRecord[60] = INFORM_INFO_RECORD {
        subscriber: Gid = 0..128,
        /// Tells one subscriber's records apart.
        number: u16 = 128..144,
        reserved: u64 = 144..192,
        info: InformInfo = 192..480,
    }
);

impl Record for InformInfoRecord {
    fn components() -> impl Iterator<Item = Field> {
        [Self::SUBSCRIBER, Self::NUMBER, Self::RESERVED]
            .into_iter()
            .chain(Self::INFO.expanded::<InformInfo>())
    }
}
