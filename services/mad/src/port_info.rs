//! PortInfo: a port's state, address and link parameters.

use crate::field::{code, flags, layout};
use crate::{Lid, Lmc, MKey, Mtu, PortNumber, Speed, SubnetPrefix, VirtualLanes, Width};

code!(#[derive(PartialOrd, Ord)] PortState(u8) {
    KEEP = 0 "unchanged",
    DOWN = 1 "down",
    INIT = 2 "init",
    ARMED = 3 "armed",
    ACTIVE = 4 "active",
});

code!(PhysicalState(u8) {
    KEEP = 0 "unchanged",
    SLEEP = 1 "sleep",
    POLLING = 2 "polling",
    DISABLED = 3 "disabled",
    TRAINING = 4 "training",
    LINK_UP = 5 "link-up",
    ERROR_RECOVERY = 6 "error-recovery",
    TEST = 7 "test",
});

flags!(Capabilities(u32) {
    IS_SM = 0x2,
    TRAPS = 0x8,
    SL_MAPPING = 0x40,
    SM_DISABLED = 0x400,
    SYSTEM_IMAGE_GUID = 0x800,
    EXTENDED_SPEEDS = 0x4000,
    CAPABILITIES2 = 0x8000,
    CAPABILITY_MASK_NOTICE = 0x0040_0000,
    CLIENT_REREGISTER = 0x0200_0000,
    OTHER_LOCAL_CHANGES_NOTICE = 0x0400_0000,
    MULTICAST_FDB_TOP = 0x4000_0000,
});

flags!(Capabilities2(u16) {
    VIRTUALIZATION = 0x04,
    WIDTH_2X = 0x10,
    HDR = 0x20,
    NDR = 0x400,
    EXTENDED_SPEEDS2 = 0x800,
    XDR = 0x1000,
});

layout!(
    PortInfo[64] = PORT_INFO {
        m_key: MKey = 0..64,
        gid_prefix: SubnetPrefix = 64..128,
        lid: Lid = 128..144,
        master_sm_lid: Lid = 144..160,
        /// On a switch, only port 0 has it.
        capabilities: Capabilities = 160..192,
        diagnostic_code: u16 = 192..208,
        m_key_lease_period: u16 = 208..224,
        local_port: PortNumber = 224..232,
        link_width_enabled: Width = 232..240,
        link_width_supported: Width = 240..248,
        link_width_active: Width = 248..256,
        link_speed_supported: u8 = 256..260,
        state: PortState = 260..264,
        physical_state: PhysicalState = 264..268,
        link_down_default_state: PhysicalState = 268..272,
        m_key_protection: u8 = 272..274,
        reserved: u8 = 274..277,
        lmc: Lmc = 277..280,
        link_speed_active: u8 = 280..284,
        link_speed_enabled: u8 = 284..288,
        neighbor_mtu: Mtu = 288..292,
        master_sm_sl: u8 = 292..296,
        vl_cap: VirtualLanes = 296..300,
        init_type: u8 = 300..304,
        vl_high_limit: u8 = 304..312,
        vl_arbitration_high_cap: u8 = 312..320,
        vl_arbitration_low_cap: u8 = 320..328,
        init_type_reply: u8 = 328..332,
        mtu_cap: Mtu = 332..336,
        vl_stall_count: u8 = 336..339,
        head_of_queue_life: u8 = 339..344,
        operational_vls: VirtualLanes = 344..348,
        partition_enforcement_inbound: bool = 348..349,
        partition_enforcement_outbound: bool = 349..350,
        filter_raw_inbound: bool = 350..351,
        filter_raw_outbound: bool = 351..352,
        m_key_violations: u16 = 352..368,
        pkey_violations: u16 = 368..384,
        q_key_violations: u16 = 384..400,
        guid_cap: u8 = 400..408,
        client_reregister: bool = 408..409,
        multicast_pkey_trap_suppression: u8 = 409..411,
        subnet_timeout: u8 = 411..416,
        reserved2: u8 = 416..419,
        response_time: u8 = 419..424,
        local_physical_errors: u8 = 424..428,
        overrun_errors: u8 = 428..432,
        max_credit_hint: u16 = 432..448,
        reserved3: u8 = 448..449,
        link_speed_ext2_active: u8 = 449..451,
        link_speed_ext2_supported: u8 = 451..453,
        link_speed_ext2_enabled: u8 = 453..456,
        link_round_trip_latency: u32 = 456..480,
        raw_capabilities2: Capabilities2 = 480..496,
        link_speed_ext_active: u8 = 496..500,
        link_speed_ext_supported: u8 = 500..504,
        reserved4: u8 = 504..507,
        link_speed_ext_enabled: u8 = 507..512,
    }
);

impl PortInfo {
    /// In the modifier: the SM knows extended speeds. Only for ports with `Capabilities::EXTENDED_SPEEDS`.
    pub const EXTENDED_SPEEDS_MODIFIER: u32 = 1 << 31;
    /// In LinkSpeedExtEnabled: no extended speed.
    pub const EXTENDED_SPEEDS_OFF: u8 = 30;

    pub fn capabilities2(&self) -> Capabilities2 {
        let valid = self.capabilities().contains(Capabilities::CAPABILITIES2);
        if valid { self.raw_capabilities2() } else { Capabilities2::default() }
    }

    pub fn has_link(&self) -> bool {
        self.state() > PortState::DOWN
    }

    /// `owner` holds the capability masks: this same PortInfo, or port 0's on a switch.
    pub fn active_speed(&self, owner: &Self) -> Option<Speed> {
        owner
            .speeds([self.link_speed_active(), self.link_speed_ext_active(), self.link_speed_ext2_active()])
            .last()
    }

    pub fn supported_speeds(&self, owner: &Self) -> impl DoubleEndedIterator<Item = Speed> + use<> {
        owner.speeds([
            self.link_speed_supported(),
            self.link_speed_ext_supported(),
            self.link_speed_ext2_supported(),
        ])
    }

    pub fn enabled_speeds(&self, owner: &Self) -> impl DoubleEndedIterator<Item = Speed> + use<> {
        let extended = Some(self.link_speed_ext_enabled()).filter(|&bits| bits != Self::EXTENDED_SPEEDS_OFF);
        owner.speeds([self.link_speed_enabled(), extended.unwrap_or(0), self.link_speed_ext2_enabled()])
    }

    fn speeds(&self, [base, extended, extended2]: [u8; 3]) -> impl DoubleEndedIterator<Item = Speed> + use<> {
        let has_extended = self.capabilities().contains(Capabilities::EXTENDED_SPEEDS);
        let has_extended2 = self.capabilities2().contains(Capabilities2::EXTENDED_SPEEDS2);
        Speed::in_fields([base, extended * u8::from(has_extended), extended2 * u8::from(has_extended2)])
    }

    /// The Set that changes nothing. A reply cannot simply be echoed: ports refuse their own states.
    pub fn unchanged(self) -> Self {
        self.with_state(PortState::KEEP)
            .with_physical_state(PhysicalState::KEEP)
            .with_link_down_default_state(PhysicalState::KEEP)
            .with_link_width_enabled(Width(0))
            .with_link_speed_enabled(0)
            .with_link_speed_ext_enabled(0)
            .with_link_speed_ext2_enabled(0)
            .with_client_reregister(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Layout;

    #[test]
    fn the_fields_cover_every_bit_once() {
        let end = PortInfo::FIELDS.iter().fold(0, |next, field| {
            assert_eq!(field.bits.start, next, "{}", field.name);
            field.bits.end
        });
        assert_eq!(end, 512);
    }

    #[test]
    fn an_extended_speed_counts_only_with_its_capability() {
        let mut port = PortInfo::default().with_link_speed_active(4).with_link_speed_ext_active(8);
        port.0[56] = 0b0010_0000;
        let extended = PortInfo::default().with_capabilities(Capabilities::EXTENDED_SPEEDS);
        let xdr = PortInfo::default()
            .with_capabilities(Capabilities::EXTENDED_SPEEDS | Capabilities::CAPABILITIES2)
            .with_raw_capabilities2(Capabilities2::EXTENDED_SPEEDS2);
        assert_eq!(port.active_speed(&PortInfo::default()), Some(Speed::Qdr));
        assert_eq!(port.active_speed(&extended), Some(Speed::Ndr));
        assert_eq!(port.active_speed(&xdr), Some(Speed::Xdr));
    }
}
