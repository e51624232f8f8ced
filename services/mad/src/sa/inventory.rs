//! The records that show what nodes, ports and their tables hold.

use crate::field::layout;
use crate::sa::Record;
use crate::{
    Field, GuidBlock, Layout, Lid, LinearBlock, MulticastBlock, NodeDescription, NodeInfo, PKeyBlock,
    PortInfo, PortNumber, SlToVlTable, SmInfo, SwitchInfo, VlArbitrationBlock,
};

layout!(
    NodeRecord[108] = NODE_RECORD {
        lid: Lid = 0..16,
        reserved: u16 = 16..32,
        info: NodeInfo = 32..352,
        description: NodeDescription = 352..864,
    }
);

impl Record for NodeRecord {
    fn components() -> impl Iterator<Item = Field> {
        [Self::LID, Self::RESERVED]
            .into_iter()
            .chain(Self::INFO.expanded::<NodeInfo>())
            .chain([Self::DESCRIPTION])
    }
}

layout!(
    PortInfoRecord[68] = PORT_INFO_RECORD {
        /// On a switch, that of port 0.
        lid: Lid = 0..16,
        port: PortNumber = 16..24,
        options: u8 = 24..32,
        info: PortInfo = 32..544,
    }
);

impl PortInfoRecord {
    /// In `options`: the requester knows extended speeds.
    pub const EXTENDED_SPEEDS: u8 = 0x80;
    /// In the modifier: a capability mask matches if it has the bits that were asked for, whatever its others.
    pub const CAPABILITY_MATCH_MODIFIER: u32 = 1 << 31;
}

impl Record for PortInfoRecord {
    /// XDR's three fields were carved out of a reserved byte, which still has one bit of the mask.
    fn components() -> impl Iterator<Item = Field> {
        let byte = PortInfo::RESERVED3.bits.start..PortInfo::LINK_SPEED_EXT2_ENABLED.bits.end;
        let inner = PortInfo::FIELDS.iter().filter_map(move |field| match field.bits.start {
            start if start == byte.start => Some(Field { name: field.name, bits: byte.clone() }),
            start if byte.contains(&start) => None,
            _ => Some(field.clone()),
        });
        [Self::LID, Self::PORT, Self::OPTIONS].into_iter().chain(inner.map(|field| Self::INFO.inner(&field)))
    }
}

layout!(
    SwitchInfoRecord[24] =
        SWITCH_INFO_RECORD { lid: Lid = 0..16, reserved: u16 = 16..32, info: SwitchInfo = 32..192 }
);

impl Record for SwitchInfoRecord {
    fn components() -> impl Iterator<Item = Field> {
        [Self::LID, Self::RESERVED].into_iter().chain(Self::INFO.expanded::<SwitchInfo>())
    }
}

layout!(
    SmInfoRecord[25] = SM_INFO_RECORD { lid: Lid = 0..16, reserved: u16 = 16..32, info: SmInfo = 32..200 }
);

impl Record for SmInfoRecord {
    fn components() -> impl Iterator<Item = Field> {
        [Self::LID, Self::RESERVED].into_iter().chain(Self::INFO.expanded::<SmInfo>())
    }
}

layout!(
    LinkRecord[6] = LINK_RECORD {
        from_lid: Lid = 0..16,
        from_port: PortNumber = 16..24,
        to_port: PortNumber = 24..32,
        to_lid: Lid = 32..48,
    }
);

layout!(
    LinearRecord[72] = LINEAR_RECORD {
        lid: Lid = 0..16,
        block: u16 = 16..32,
        reserved: u32 = 32..64,
        table: LinearBlock = 64..576,
    }
);

layout!(
    MulticastRecord[72] = MULTICAST_RECORD {
        lid: Lid = 0..16,
        position: u8 = 16..20,
        reserved: u8 = 20..23,
        block: u16 = 23..32,
        reserved2: u32 = 32..64,
        table: MulticastBlock = 64..576,
    }
);

layout!(
    PKeyRecord[72] = PKEY_RECORD {
        lid: Lid = 0..16,
        block: u16 = 16..32,
        port: PortNumber = 32..40,
        reserved: u32 = 40..64,
        table: PKeyBlock = 64..576,
    }
);

layout!(
    SlToVlRecord[16] = SL_TO_VL_RECORD {
        lid: Lid = 0..16,
        input: PortNumber = 16..24,
        output: PortNumber = 24..32,
        reserved: u32 = 32..64,
        table: SlToVlTable = 64..128,
    }
);

layout!(
    VlArbitrationRecord[72] = VL_ARBITRATION_RECORD {
        lid: Lid = 0..16,
        port: PortNumber = 16..24,
        block: u8 = 24..32,
        reserved: u32 = 32..64,
        table: VlArbitrationBlock = 64..576,
    }
);

layout!(
    GuidInfoRecord[72] = GUID_INFO_RECORD {
        lid: Lid = 0..16,
        block: u8 = 16..24,
        reserved: u8 = 24..32,
        reserved2: u32 = 32..64,
        table: GuidBlock = 64..576,
    }
);

impl Record for GuidInfoRecord {
    fn components() -> impl Iterator<Item = Field> {
        [Self::LID, Self::BLOCK, Self::RESERVED, Self::RESERVED2].into_iter().chain(Self::TABLE.elements(64))
    }
}

impl Record for LinkRecord {}
impl Record for LinearRecord {}
impl Record for MulticastRecord {}
impl Record for PKeyRecord {}
impl Record for SlToVlRecord {}
impl Record for VlArbitrationRecord {}
