//! The topology model, LID allocation, policy and their file formats. Internal to Weft: it may change in any
//! release.

#![forbid(unsafe_code)]

pub mod cabling;
pub mod hosts;
pub mod lids;
pub mod model;
pub mod opensm;
pub mod policy;
pub mod tables;
pub mod text;
pub mod topology;

pub use lids::{LidMap, LidOwner, LidRange};
pub use model::{Fabric, LaneMap, LaneRow, LinearTable, Node, NodeId, Port, PortId, PortKey, Subnet, Switch};
pub use policy::Policy;
