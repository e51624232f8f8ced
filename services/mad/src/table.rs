//! Blocks of the tables that ports and switches hold, and the modifiers that address them.

use crate::field::layout;
use crate::{PKey, PortGuid, PortNumber};

layout!(
    /// The output ports of 64 consecutive LIDs. The modifier is the first LID over 64.
    LinearBlock[64] = LINEAR_FORWARDING_TABLE { ports: [u8; 64] = 0..512 }
);
layout!(
    /// For 32 consecutive MLIDs, which of 16 consecutive ports get a copy.
    MulticastBlock[64] = MULTICAST_FORWARDING_TABLE { raw: [u8; 64] = 0..512 }
);
layout!(PKeyBlock[64] = PKEY_TABLE { raw: [u8; 64] = 0..512 });
layout!(GuidBlock[64] = GUID_INFO { first: PortGuid = 0..64, aliases: [u8; 56] = 64..512 });
layout!(SlToVlTable[8] = SL_TO_VL_TABLE { raw: [u8; 8] = 0..64 });
layout!(VlArbitrationBlock[64] = VL_ARBITRATION_TABLE { raw: [u8; 64] = 0..512 });

fn words(bytes: &[u8; 64]) -> [u16; 32] {
    std::array::from_fn(|index| u16::from_be_bytes([bytes[2 * index], bytes[2 * index + 1]]))
}

fn from_words(words: impl IntoIterator<Item = u16>) -> [u8; 64] {
    let mut bytes = [0; 64];
    for (pair, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *pair = word.to_be_bytes();
    }
    bytes
}

impl GuidBlock {
    pub const GUIDS: u8 = 8;

    pub fn new(guids: [PortGuid; 8]) -> Self {
        Self(std::array::from_fn(|index| guids[index / 8].0.to_be_bytes()[index % 8]))
    }

    /// An empty entry is 0.
    pub fn guids(&self) -> [PortGuid; 8] {
        std::array::from_fn(|index| PortGuid(u64::from_be_bytes(self.0.as_chunks().0[index])))
    }
}

impl LinearBlock {
    pub const LIDS: usize = 64;
    pub const UNROUTED: Self = Self([PortNumber::NO_ROUTE.0; 64]);
}

impl MulticastBlock {
    pub const MLIDS: usize = 32;
    pub const PORTS: usize = 16;

    /// `position` is the first port over 16.
    pub fn modifier(block: u16, position: u8) -> u32 {
        u32::from(position) << 28 | u32::from(block)
    }

    pub fn new(masks: [u16; 32]) -> Self {
        Self(from_words(masks))
    }

    pub fn masks(&self) -> [u16; 32] {
        words(&self.0)
    }
}

impl PKeyBlock {
    pub const KEYS: usize = 32;

    /// `switch_port` is 0 for anything but a switch's external port.
    pub fn modifier(switch_port: PortNumber, block: u16) -> u32 {
        u32::from(switch_port.0) << 16 | u32::from(block)
    }

    /// Takes the first 32 keys, and leaves the remaining slots empty.
    pub fn new(keys: &[PKey]) -> Self {
        Self(from_words(keys.iter().map(|key| key.0)))
    }

    pub fn keys(&self) -> [PKey; 32] {
        words(&self.0).map(PKey)
    }
}

impl SlToVlTable {
    pub const ALL_INPUTS: u32 = 1 << 17;
    pub const ALL_OUTPUTS: u32 = 1 << 16;
    /// The lane that stands for "drop".
    pub const DROP: u8 = 15;

    /// For switches. An adapter's modifier is 0.
    pub fn modifier(input: PortNumber, output: PortNumber) -> u32 {
        u32::from(input.0) << 8 | u32::from(output.0)
    }

    pub fn new(lanes: [u8; 16]) -> Self {
        Self(std::array::from_fn(|index| lanes[2 * index] << 4 | lanes[2 * index + 1] & 15))
    }

    pub fn lanes(&self) -> [u8; 16] {
        std::array::from_fn(|level| self.0[level / 2] >> (4 - level % 2 * 4) & 15)
    }
}

impl VlArbitrationBlock {
    pub const ENTRIES: usize = 32;

    /// Blocks 1 and 2 are the low-priority table, 3 and 4 the high-priority one.
    pub fn modifier(block: u8, port: PortNumber) -> u32 {
        u32::from(block) << 16 | u32::from(port.0)
    }

    /// Takes the first 32 pairs of lane and weight.
    pub fn new(entries: impl IntoIterator<Item = (u8, u8)>) -> Self {
        Self(from_words(entries.into_iter().map(|(lane, weight)| u16::from_be_bytes([lane & 15, weight]))))
    }
}
