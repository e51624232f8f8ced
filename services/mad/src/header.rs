//! The header that every management datagram starts with.

use crate::field::{code, layout};

pub const MAD_SIZE: usize = 256;

code!(Class(u8) {
    LID_ROUTED = 0x01 "LID-routed SMP",
    ADMINISTRATION = 0x03 "SA",
    PERFORMANCE = 0x04 "performance management",
    DIRECTED_ROUTE = 0x81 "directed-route SMP",
});

impl Class {
    pub fn is_smp(self) -> bool {
        self == Self::LID_ROUTED || self == Self::DIRECTED_ROUTE
    }
}

code!(Method(u8) {
    GET = 0x01 "Get",
    SET = 0x02 "Set",
    TRAP = 0x05 "Trap",
    REPORT = 0x06 "Report",
    TRAP_REPRESS = 0x07 "TrapRepress",
    GET_TABLE = 0x12 "GetTable",
    GET_TRACE_TABLE = 0x13 "GetTraceTable",
    GET_MULTI = 0x14 "GetMulti",
    DELETE = 0x15 "Delete",
    GET_RESPONSE = 0x81 "GetResp",
    REPORT_RESPONSE = 0x86 "ReportResp",
    GET_TABLE_RESPONSE = 0x92 "GetTableResp",
    GET_MULTI_RESPONSE = 0x94 "GetMultiResp",
    DELETE_RESPONSE = 0x95 "DeleteResp",
});

impl Method {
    /// Whether the kernel treats it as an answer, and so leaves its transaction ID alone.
    pub fn is_response(self) -> bool {
        self.0 & 0x80 != 0 || self == Self::TRAP_REPRESS
    }

    /// The method that answers this one.
    pub fn response(self) -> Self {
        match self {
            Self::SET => Self::GET_RESPONSE,
            Self::TRAP => Self::TRAP_REPRESS,
            other => Self(other.0 | 0x80),
        }
    }
}

code!(Status(u16) {
    SUCCESS = 0x0000 "success",
    BUSY = 0x0001 "busy",
    BAD_VERSION = 0x0004 "unsupported version",
    UNSUPPORTED_METHOD = 0x0008 "unsupported method",
    UNSUPPORTED_ATTRIBUTE = 0x000C "unsupported attribute",
    INVALID_FIELD = 0x001C "invalid field or modifier",
    NO_RESOURCES = 0x0100 "no resources",
    INVALID_REQUEST = 0x0200 "invalid request",
    NO_RECORDS = 0x0300 "no records",
    TOO_MANY_RECORDS = 0x0400 "too many records",
    INVALID_GID = 0x0500 "invalid GID",
    TOO_FEW_COMPONENTS = 0x0600 "too few components",
    DENIED = 0x0700 "denied",
});

code!(AttributeId(u16) {
    CLASS_PORT_INFO = 0x01 "ClassPortInfo",
    NOTICE = 0x02 "Notice",
    INFORM_INFO = 0x03 "InformInfo",
    NODE_DESCRIPTION = 0x10 "NodeDescription",
    NODE_INFO = 0x11 "NodeInfo",
    SWITCH_INFO = 0x12 "SwitchInfo",
    GUID_INFO = 0x14 "GUIDInfo",
    PORT_INFO = 0x15 "PortInfo",
    PKEY_TABLE = 0x16 "P_KeyTable",
    SL_TO_VL_TABLE = 0x17 "SLtoVLMappingTable",
    VL_ARBITRATION_TABLE = 0x18 "VLArbitrationTable",
    LINEAR_FORWARDING_TABLE = 0x19 "LinearForwardingTable",
    MULTICAST_FORWARDING_TABLE = 0x1B "MulticastForwardingTable",
    SM_INFO = 0x20 "SMInfo",
    GENERAL_INFO = 0xFF17 "GeneralInfo",
    VIRTUALIZATION_INFO = 0xFFB0 "VirtualizationInfo",
    VIRTUAL_PORT_INFO = 0xFFB1 "VPortInfo",
    ADAPTIVE_ROUTING_INFO = 0xFF20 "ARInfo",
    EXTENDED_PORT_INFO = 0xFF90 "ExtendedPortInfo",
});

/// The SA numbers its records on its own, so their IDs overlap those above, and `name` does not know them.
impl AttributeId {
    pub const NODE_RECORD: Self = Self(0x11);
    pub const PORT_INFO_RECORD: Self = Self(0x12);
    pub const SL_TO_VL_RECORD: Self = Self(0x13);
    pub const SWITCH_INFO_RECORD: Self = Self(0x14);
    pub const LINEAR_RECORD: Self = Self(0x15);
    pub const MULTICAST_RECORD: Self = Self(0x17);
    pub const SM_INFO_RECORD: Self = Self(0x18);
    pub const LINK_RECORD: Self = Self(0x20);
    pub const GUID_INFO_RECORD: Self = Self(0x30);
    pub const SERVICE_RECORD: Self = Self(0x31);
    pub const PKEY_RECORD: Self = Self(0x33);
    pub const PATH_RECORD: Self = Self(0x35);
    pub const VL_ARBITRATION_RECORD: Self = Self(0x36);
    pub const MEMBER_RECORD: Self = Self(0x38);
    pub const MULTIPATH_RECORD: Self = Self(0x3A);
    pub const INFORM_INFO_RECORD: Self = Self(0xF3);
}

/// So does performance management.
impl AttributeId {
    pub const PORT_COUNTERS: Self = Self(0x12);
    pub const PORT_COUNTERS_EXTENDED: Self = Self(0x1D);
}

layout!(Header[24] {
    base_version: u8 = 0..8,
    class: Class = 8..16,
    class_version: u8 = 16..24,
    method: Method = 24..32,
    /// Set in a directed-route SMP on its way back.
    returning: bool = 32..33,
    status: Status = 33..48,
    hop_pointer: u8 = 48..56,
    hop_count: u8 = 56..64,
    /// The kernel overwrites the upper half in requests.
    transaction: u64 = 64..128,
    attribute: AttributeId = 128..144,
    modifier: u32 = 160..192,
});

impl Header {
    pub fn new(class: Class, method: Method, attribute: AttributeId, modifier: u32) -> Self {
        Self::default()
            .with_base_version(1)
            .with_class(class)
            .with_class_version(if class == Class::ADMINISTRATION { 2 } else { 1 })
            .with_method(method)
            .with_attribute(attribute)
            .with_modifier(modifier)
    }

    /// The header of the answer to this request.
    #[inline]
    pub fn reply(self, status: Status) -> Self {
        self.with_method(self.method().response())
            .with_status(status)
            .with_returning(self.class() == Class::DIRECTED_ROUTE)
    }
}
