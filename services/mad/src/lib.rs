//! InfiniBand wire formats and identifiers. Internal to Weft: it may change in any release.
//!
//! An attribute is a fixed array of bytes with typed accessors, so its length is checked once, no read can
//! panic, and bits that Weft does not know survive a read-modify-write.

#![forbid(unsafe_code)]

mod address;
pub mod field;
mod header;
mod identifier;
mod key_rule;
mod link;
mod node;
mod notice;
mod performance;
mod port_info;
pub mod sa;
mod sm_info;
mod smp;
mod table;
mod vendor;

pub use address::{Address, GlobalRoute};
pub use field::{Attribute, Field, Layout, Truncated};
pub use header::{AttributeId, Class, Header, MAD_SIZE, Method, Status};
pub use identifier::{
    Gid, InvalidIdentifier, Lid, Lmc, MKey, NodeGuid, PKey, PortGuid, PortNumber, SmKey, SubnetPrefix,
};
pub use key_rule::{Exit, KeyRule};
pub use link::{Mtu, Rate, Speed, VirtualLanes, Width};
pub use node::{NodeDescription, NodeInfo, NodeType, SwitchInfo, printable};
pub use notice::{LocalChanges, Notice, TrapNumber};
pub use performance::{Counter, CounterCapabilities, CounterSet, CounterValues, PerformanceMad};
pub use port_info::{Capabilities, Capabilities2, PhysicalState, PortInfo, PortState};
pub use sm_info::{Priority, SmControl, SmInfo, SmState};
pub use smp::{DirectedRoute, SMP_DATA_SIZE, Smp, SmpData};
pub use table::{GuidBlock, LinearBlock, MulticastBlock, PKeyBlock, SlToVlTable, VlArbitrationBlock};
pub use vendor::{AdaptiveRoutingInfo, ExtendedPortInfo, GeneralInfo, VirtualPortInfo, VirtualizationInfo};
