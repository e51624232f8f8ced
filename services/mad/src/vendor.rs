//! NVIDIA's own attributes. Weft only ever reads them, since what a Set would do is not public.

use crate::field::layout;
use crate::{Lid, NodeInfo, NodeType, PortGuid, PortState};

layout!(
    /// With `GeneralInfo::CAPABILITIES` for a modifier.
    GeneralInfo[16] = GENERAL_INFO {
        reserved: u32 = 0..30,
        has_adaptive_routing: bool = 30..31,
    }
);

impl GeneralInfo {
    pub const CAPABILITIES: u32 = 4;
}

layout!(
    /// The modifier is the port's number. PortInfo shows a link at FDR10 as QDR.
    ExtendedPortInfo[16] = EXTENDED_PORT_INFO {
        reserved: u64 = 0..63,
        supports_fdr10: bool = 63..64,
        reserved2: u32 = 64..95,
        enables_fdr10: bool = 95..96,
        reserved3: u32 = 96..127,
        runs_at_fdr10: bool = 127..128,
    }
);

layout!(AdaptiveRoutingInfo[4] = ADAPTIVE_ROUTING_INFO { reserved: u32 = 0..31, is_enabled: bool = 31..32 });

layout!(
    /// Of a port with `Capabilities2::VIRTUALIZATION`.
    VirtualizationInfo[8] = VIRTUALIZATION_INFO {
        capacity: u16 = 0..16,
        /// The highest virtual port that is enabled.
        top: u16 = 16..32,
        is_enabled: bool = 32..33,
        revision: u8 = 48..56,
    }
);

layout!(
    VirtualPortInfo[28] = VIRTUAL_PORT_INFO {
        /// The codes are not public. These are PortInfo's.
        state: PortState = 0..4,
        has_own_lid: bool = 5..6,
        lid: Lid = 64..80,
        guid: PortGuid = 96..160,
    }
);

impl VirtualPortInfo {
    /// A guess, which is why the answers are checked before they are believed.
    pub fn modifier(index: u16) -> u32 {
        u32::from(index) << 16
    }
}

impl NodeInfo {
    /// Whether it is one of the models that have `ExtendedPortInfo`. Others may never answer.
    pub fn may_run_at_fdr10(&self) -> bool {
        match self.node_type() {
            _ if self.vendor_id() == Self::BULL => true,
            NodeType::SWITCH => {
                matches!(self.device_id(), 0xC738..=0xC73B | 0xC839 | 0xCB20 | 0xCF08 | 0xCF09 | 0xD2F0)
            }
            _ => matches!(self.device_id(), 0x1003..=0x101B | 0xA2D2),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SmpData;

    #[test]
    fn each_flag_is_where_nvidia_has_it() {
        let with =
            |byte: usize, value| SmpData(std::array::from_fn(|index| if index == byte { value } else { 0 }));
        assert!(with(3, 2).read::<GeneralInfo>().has_adaptive_routing());
        assert!(with(3, 1).read::<AdaptiveRoutingInfo>().is_enabled());
        assert!(with(15, 1).read::<ExtendedPortInfo>().runs_at_fdr10());
    }
}
