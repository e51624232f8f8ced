//! What a node says about itself.

use std::fmt;

use crate::field::{code, layout};
use crate::{Lid, NodeGuid, PortGuid, PortNumber};

code!(NodeType(u8) {
    ADAPTER = 1 "adapter",
    SWITCH = 2 "switch",
    ROUTER = 3 "router",
});

layout!(
    NodeInfo[40] = NODE_INFO {
        base_version: u8 = 0..8,
        class_version: u8 = 8..16,
        node_type: NodeType = 16..24,
        port_count: u8 = 24..32,
        system_image_guid: NodeGuid = 32..96,
        node_guid: NodeGuid = 96..160,
        /// Of the port that the SMP came in by; on a switch, of port 0.
        port_guid: PortGuid = 160..224,
        partition_cap: u16 = 224..240,
        device_id: u16 = 240..256,
        revision: u32 = 256..288,
        /// The port that the SMP came in by.
        local_port: PortNumber = 288..296,
        vendor_id: u32 = 296..320,
    }
);

layout!(
    SwitchInfo[20] = SWITCH_INFO {
        linear_fdb_cap: u16 = 0..16,
        random_fdb_cap: u16 = 16..32,
        multicast_fdb_cap: u16 = 32..48,
        linear_fdb_top: Lid = 48..64,
        default_port: PortNumber = 64..72,
        default_multicast_primary_port: PortNumber = 72..80,
        default_multicast_not_primary_port: PortNumber = 80..88,
        life_time: u8 = 88..93,
        /// Writing 1 clears it.
        port_state_change: bool = 93..94,
        optimized_sl_to_vl: u8 = 94..96,
        lids_per_port: u16 = 96..112,
        partition_enforcement_cap: u16 = 112..128,
        inbound_enforcement_cap: bool = 128..129,
        outbound_enforcement_cap: bool = 129..130,
        filter_raw_inbound_cap: bool = 130..131,
        filter_raw_outbound_cap: bool = 131..132,
        enhanced_port0: bool = 132..133,
        reserved: u16 = 133..144,
        multicast_fdb_top: Lid = 144..160,
    }
);

impl NodeInfo {
    /// It sells NVIDIA's chips under device IDs of its own.
    pub(crate) const BULL: u32 = 0x119F;

    /// Whether another SM may have left adaptive routing on. Such a switch shows a forwarding table that it does
    /// not use, until each block is written. This goes by the model alone.
    pub fn may_route_adaptively(&self) -> bool {
        // NVIDIA's device IDs rise with each generation, and other vendors sell its chips under the same IDs.
        const SWITCH_X: u16 = 0xC738;
        self.node_type() == NodeType::SWITCH
            && (self.device_id() >= SWITCH_X || self.vendor_id() == Self::BULL)
    }
}

impl SwitchInfo {
    /// Takes an impossible LinearFDBTop as 0. Some switches show one, and refuse a Set that echoes it.
    #[must_use]
    pub fn with_possible_top(self) -> Self {
        let top = self.linear_fdb_top();
        let is_possible = top <= Lid::LAST_UNICAST && top.0 < self.linear_fdb_cap();
        if is_possible { self } else { self.with_linear_fdb_top(Lid::NONE) }
    }
}

layout!(
    /// Any host can set its own to any bytes. `Display` gives them as one harmless line of text.
    NodeDescription[64] = NODE_DESCRIPTION { raw: [u8; 64] = 0..512 }
);

impl NodeDescription {
    /// Cuts `text` to the 64 bytes that fit.
    pub fn new(text: &str) -> Self {
        let fitting = &text.as_bytes()[..text.floor_char_boundary(64)];
        let mut description = Self::default();
        description.0[..fitting.len()].copy_from_slice(fitting);
        description
    }
}

impl fmt::Display for NodeDescription {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len());
        formatter.pad(printable(&String::from_utf8_lossy(&self.0[..length])).trim())
    }
}

/// Replaces with spaces the characters that could end a line, steer a terminal or reorder text.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.replace(steers, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_description_stays_one_line_of_text() {
        assert_eq!(NodeDescription::new("a\nb\x1b[2J\u{202E}c ").to_string(), "a b [2J c");
        assert_eq!(NodeDescription([0xFF; 64]).to_string(), "\u{FFFD}".repeat(64));
    }

    #[test]
    fn adaptive_routing_is_suspected_on_switches_from_switch_x_on() {
        let suspects = |kind, vendor, device| {
            let info = NodeInfo::default().with_node_type(kind).with_vendor_id(vendor);
            info.with_device_id(device).may_route_adaptively()
        };
        for (vendor, device) in [(0x2C9, 0xC738), (0x2C9, 0xCB20), (0x2C9, 0xD2F2), (0x119F, 0x1B02)] {
            assert!(suspects(NodeType::SWITCH, vendor, device), "{device:#x}");
        }
        for (vendor, device) in [(0x2C9, 0xB924), (0x8F1, 0xA87C), (0x1175, 0x7320), (0, 0)] {
            assert!(!suspects(NodeType::SWITCH, vendor, device), "{device:#x}");
        }
        // The aggregation node of a Quantum switch.
        assert!(!suspects(NodeType::ADAPTER, 0x2C9, 0xCF09));
    }

    #[test]
    fn a_top_beyond_the_table_or_the_unicast_lids_is_taken_as_0() {
        let taken = |capacity, top| {
            let info = SwitchInfo::default().with_linear_fdb_cap(capacity).with_linear_fdb_top(Lid(top));
            info.with_possible_top().linear_fdb_top().0
        };
        assert_eq!([taken(0xC000, 0xBFFF), taken(0xFFFF, 0xC000)], [0xBFFF, 0]);
        assert_eq!([taken(2048, 2047), taken(2048, 2048)], [2047, 0]);
    }

    #[test]
    fn a_long_description_is_cut_between_characters() {
        assert_eq!(NodeDescription::new(&"€".repeat(30)).to_string(), "€".repeat(21));
    }
}
