//! One Set of PortInfo.

use std::sync::LazyLock;

use weft_fabric::Port;
use weft_mad::{Field, Lid, Mtu, PhysicalState, PortInfo, PortState};

use super::managed::Managed;

type Show = fn(&PortInfo) -> String;

/// The fields that the SM decides.
const FIELDS: [(Field, Show); 23] = [
    (PortInfo::M_KEY, |_| "hidden".into()),
    (PortInfo::GID_PREFIX, |info| info.gid_prefix().to_string()),
    (PortInfo::LID, |info| info.lid().to_string()),
    (PortInfo::LMC, |info| info.lmc().to_string()),
    (PortInfo::MASTER_SM_LID, |info| info.master_sm_lid().to_string()),
    (PortInfo::MASTER_SM_SL, |info| info.master_sm_sl().to_string()),
    (PortInfo::M_KEY_LEASE_PERIOD, |info| info.m_key_lease_period().to_string()),
    (PortInfo::M_KEY_PROTECTION, |info| info.m_key_protection().to_string()),
    (PortInfo::SUBNET_TIMEOUT, |info| info.subnet_timeout().to_string()),
    (PortInfo::NEIGHBOR_MTU, |info| info.neighbor_mtu().to_string()),
    (PortInfo::OPERATIONAL_VLS, |info| info.operational_vls().to_string()),
    (PortInfo::VL_HIGH_LIMIT, |info| info.vl_high_limit().to_string()),
    (PortInfo::VL_STALL_COUNT, |info| info.vl_stall_count().to_string()),
    (PortInfo::HEAD_OF_QUEUE_LIFE, |info| info.head_of_queue_life().to_string()),
    (PortInfo::LOCAL_PHYSICAL_ERRORS, |info| info.local_physical_errors().to_string()),
    (PortInfo::OVERRUN_ERRORS, |info| info.overrun_errors().to_string()),
    (PortInfo::PARTITION_ENFORCEMENT_INBOUND, |info| info.partition_enforcement_inbound().to_string()),
    (PortInfo::PARTITION_ENFORCEMENT_OUTBOUND, |info| info.partition_enforcement_outbound().to_string()),
    (PortInfo::LINK_WIDTH_ENABLED, |info| {
        format!("{:?}", Vec::from_iter(info.link_width_enabled().members()))
    }),
    (PortInfo::LINK_SPEED_ENABLED, |info| format!("{:#x}", info.link_speed_enabled())),
    (PortInfo::LINK_SPEED_EXT_ENABLED, |info| format!("{:#x}", info.link_speed_ext_enabled())),
    (PortInfo::LINK_SPEED_EXT2_ENABLED, |info| format!("{:#x}", info.link_speed_ext2_enabled())),
    (PortInfo::CLIENT_REREGISTER, |info| info.client_reregister().to_string()),
];

pub static PORT_INFO: Managed<PortInfo> =
    Managed(LazyLock::new(|| Managed::mask_of(&FIELDS.map(|(field, _)| field))));

/// What a port is taken to hold. Its LID must show, or nothing could reach it.
pub fn held(port: &Port) -> Option<PortInfo> {
    let shown = port.info?;
    Some(PORT_INFO.held(shown, port.acknowledged.as_deref()).with_lid(shown.lid()))
}

/// One PortInfo Set.
#[derive(Clone, Copy, Debug)]
pub struct PortWrite {
    /// What the port holds afterwards.
    pub wanted: PortInfo,
    pub payload: PortInfo,
    /// The LID that it has until then.
    pub former_lid: Lid,
    /// Whether its link runs at a width or a speed that this Set rules out, and so has to train again.
    pub retrains: bool,
}

impl PortWrite {
    pub fn new(held: PortInfo, wanted: PortInfo) -> Self {
        let mut payload = wanted
            .unchanged()
            .with_link_down_default_state(PhysicalState::POLLING)
            .with_client_reregister(wanted.client_reregister())
            // There is no code for "keep the MTU", and a port that was never set may show none.
            .with_neighbor_mtu(wanted.neighbor_mtu().clamp(Mtu::BYTES_256, Mtu::BYTES_4096));
        for field in [
            PortInfo::LINK_WIDTH_ENABLED,
            PortInfo::LINK_SPEED_ENABLED,
            PortInfo::LINK_SPEED_EXT_ENABLED,
            PortInfo::LINK_SPEED_EXT2_ENABLED,
        ] {
            if !field.agrees(&held.0, &wanted.0) {
                field.copy(&wanted.0, &mut payload.0);
            }
        }
        Self {
            wanted: wanted.with_client_reregister(false),
            payload,
            former_lid: held.lid(),
            retrains: false,
        }
    }

    /// The Set that changes only the states. Parameters are never part of it.
    pub fn states(port: &Port, state: PortState, physical: PhysicalState) -> Option<Self> {
        let write = held(port).map(|held| Self::new(held, held))?;
        Some(Self { payload: write.payload.with_state(state).with_physical_state(physical), ..write })
    }

    pub fn changes_states(&self) -> bool {
        (self.payload.state(), self.payload.physical_state()) != (PortState::KEEP, PhysicalState::KEEP)
    }

    /// Such as "lid 4 to 9, neighbor_mtu 2048 to 4096".
    pub fn describe(&self, held: &PortInfo) -> String {
        match (self.payload.state(), self.payload.physical_state()) {
            (PortState::KEEP, PhysicalState::KEEP) => {}
            (_, PhysicalState::DISABLED) => return "is disabled".into(),
            (PortState::KEEP, _) => return "is enabled".into(),
            (PortState::DOWN, _) => return "goes down, and trains again".into(),
            (PortState::ARMED, _) => return "is armed".into(),
            _ => return "is activated".into(),
        }
        let wanted = self.wanted.with_client_reregister(self.payload.client_reregister());
        let differing = FIELDS.into_iter().filter(|(field, _)| !field.agrees(&held.0, &wanted.0));
        let changes =
            differing.map(|(field, show)| format!("{} {} to {}", field.name, show(held), show(&wanted)));
        changes.collect::<Vec<_>>().join(", ")
    }
}
