//! Subnet Administration: its header, and its records with their component masks.

mod header;
mod inventory;
mod path;
mod query;
mod registration;

pub use self::header::{ClassPortInfo, SaCapabilities, SaCapabilities2, SaHeader};
pub use self::inventory::{
    GuidInfoRecord, LinearRecord, LinkRecord, MulticastRecord, NodeRecord, PKeyRecord, PortInfoRecord,
    SlToVlRecord, SmInfoRecord, SwitchInfoRecord, VlArbitrationRecord,
};
pub use self::path::{MultiPathRecord, PathRecord, Selector};
pub use self::query::{Query, Record};
pub use self::registration::{
    InformInfo, InformInfoRecord, JoinState, MemberRecord, ServiceKey, ServiceRecord,
};
