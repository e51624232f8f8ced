//! Notice: the payload of traps and reports.

use crate::field::{code, flags, layout};
use crate::{AttributeId, Capabilities, Capabilities2, Gid, Lid, MKey, Method, NodeGuid, PortNumber};

code!(#[derive(PartialOrd, Ord)] TrapNumber(u16) {
    PORT_REACHABLE = 64 "port reachable",
    PORT_GONE = 65 "port gone",
    GROUP_CREATED = 66 "multicast group created",
    GROUP_DELETED = 67 "multicast group deleted",
    LINK_STATE_CHANGE = 128 "link state change",
    LINK_INTEGRITY = 129 "link integrity errors",
    BUFFER_OVERRUN = 130 "buffer overrun",
    FLOW_CONTROL_WATCHDOG = 131 "flow control watchdog",
    LOCAL_CHANGE = 144 "local change",
    SYSTEM_IMAGE_CHANGE = 145 "system image GUID change",
    BAD_M_KEY = 256 "bad M_Key",
    BAD_PKEY = 257 "bad P_Key",
    BAD_Q_KEY = 258 "bad Q_Key",
    BAD_PKEY_AT_SWITCH = 259 "bad P_Key at a switch",
});

flags!(
    /// What trap 144 reports besides the capability mask.
    LocalChanges(u16) {
        NODE_DESCRIPTION = 0x01,
        WIDTH_ENABLED = 0x02,
        SPEED_ENABLED = 0x04,
        SM_PRIORITY = 0x08,
        HIERARCHY = 0x10,
        CAPABILITIES2 = 0x20,
    }
);

layout!(
    /// The fields between `count` and `issuer_gid` overlap: the trap number says which ones hold.
    Notice[80] = NOTICE {
        is_generic: bool = 0..1,
        /// 0 fatal, 1 urgent, 2 security, 3 subnet management, 4 informational.
        notice_type: u8 = 1..8,
        /// A node type, or 4 for a class manager.
        producer: u32 = 8..32,
        trap_number: TrapNumber = 32..48,
        issuer_lid: Lid = 48..64,
        toggle: bool = 64..65,
        count: u16 = 65..80,
        /// Traps 64 to 67.
        subject_gid: Gid = 128..256,
        /// Trap 128.
        switch_lid: Lid = 80..96,
        /// Traps 129 to 131, 144, 145 and 256; the packet's source in 257 to 259.
        subject_lid: Lid = 96..112,
        /// Traps 129 to 131.
        subject_port: PortNumber = 112..120,
        /// Trap 144.
        other_local_changes: bool = 127..128,
        /// Trap 144.
        capabilities: Capabilities = 128..160,
        /// Trap 144; see `local_changes`.
        change_flags: LocalChanges = 160..176,
        /// Trap 144.
        capabilities2: Capabilities2 = 176..192,
        /// Trap 145.
        system_image_guid: NodeGuid = 128..192,
        /// Trap 256.
        refused_method: Method = 128..136,
        /// Trap 256.
        refused_attribute: AttributeId = 144..160,
        /// Trap 256.
        refused_key: MKey = 192..256,
        /// Traps 257 to 259.
        destination_lid: Lid = 112..128,
        /// Trap 259.
        enforcing_switch_lid: Lid = 464..480,
        /// Trap 259.
        enforcing_port: PortNumber = 480..488,
        /// Only in the SA's reports; an SMP ends before it.
        issuer_gid: Gid = 512..640,
    }
);

impl Notice {
    /// Trap 144's flags, which count only beside OtherLocalChanges.
    pub fn local_changes(&self) -> LocalChanges {
        if self.other_local_changes() { self.change_flags() } else { LocalChanges::default() }
    }

    /// One of traps 64 to 67, which the SM itself makes.
    pub fn from_manager(trap_number: TrapNumber, manager: Lid, subject: Gid) -> Self {
        Self::default()
            .with_is_generic(true)
            .with_notice_type(3)
            .with_producer(4)
            .with_trap_number(trap_number)
            .with_issuer_lid(manager)
            .with_subject_gid(subject)
    }
}
