//! Partitions, their members and their preconfigured multicast groups.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use weft_mad::{Gid, Mtu, NodeType, PortGuid, Rate};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    pub name: String,
    /// Where several of them cover a port, the last one holds.
    pub members: Vec<Member>,
    /// Whether it has an IPoIB broadcast group.
    pub ipoib: bool,
    /// The scopes of its broadcast groups; link-local (2) where none is given.
    pub scopes: Vec<u8>,
    /// For its broadcast groups. The service level is that of its paths too.
    pub parameters: GroupParameters,
    pub groups: Vec<PreconfiguredGroup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub selector: Selector,
    pub membership: Membership,
    /// Whether the key takes index 0 of the port's table.
    #[serde(default)]
    pub index0: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    All,
    Adapters,
    Switches,
    Routers,
    /// The port of the master SM.
    Manager,
    Port(PortGuid),
}

impl Selector {
    pub const CLASSES: [Self; 5] = [Self::All, Self::Adapters, Self::Switches, Self::Routers, Self::Manager];

    pub fn class_of(node_type: NodeType) -> Self {
        match node_type {
            NodeType::SWITCH => Self::Switches,
            NodeType::ROUTER => Self::Routers,
            _ => Self::Adapters,
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::All => "all",
            Self::Adapters => "adapters",
            Self::Switches => "switches",
            Self::Routers => "routers",
            Self::Manager => "manager",
            Self::Port(guid) => return guid.fmt(formatter),
        })
    }
}

impl FromStr for Selector {
    type Err = <PortGuid as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let class = Self::CLASSES.into_iter().find(|class| class.to_string() == text);
        class.map_or_else(|| text.parse().map(Self::Port), Ok)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    Limited,
    Full,
    /// Full, unless the policy allows both keys.
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupParameters {
    pub mtu: Mtu,
    pub rate: Rate,
    pub service_level: u8,
    pub q_key: u32,
    pub traffic_class: u8,
    pub flow_label: u32,
}

impl Default for GroupParameters {
    fn default() -> Self {
        Self {
            mtu: Mtu::BYTES_2048,
            rate: Rate::GBPS_10,
            service_level: 0,
            q_key: 0x0B1B,
            traffic_class: 0,
            flow_label: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreconfiguredGroup {
    /// Whole: with its scope and, in an IP group, its partition's key.
    pub mgid: Gid,
    pub parameters: GroupParameters,
    /// Whether the service level is the group's own and not its partition's. Only then does it hold without QoS.
    #[serde(default)]
    pub has_own_service_level: bool,
}

/// The directions in which switch ports filter the traffic of the adapters that they face.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Enforcement {
    #[default]
    Both,
    Inbound,
    Outbound,
    Off,
}
