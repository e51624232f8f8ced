//! NVIDIA's own attributes. Weft only ever reads them, since what a Set would do is not public.

use crate::field::layout;
use crate::{NodeInfo, NodeType};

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
