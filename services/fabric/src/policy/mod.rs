//! What the operator wants of the fabric. It is cluster state: stored, and the same under every master.
//!
//! These types are stored as JSON. A field may be added with a default, but never renamed or removed.

mod change;
mod combine;
mod link;
mod partition;
mod port;
mod qos;
mod routing;
mod validate;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weft_mad::{Lid, Lmc, MKey, NodeGuid, PKey, PortGuid, Priority, SmKey, SubnetPrefix};

pub use self::link::LinkPolicy;
pub use self::partition::{
    Enforcement, GroupParameters, Member, Membership, Partition, PreconfiguredGroup, Selector,
};
pub use self::port::PortSettings;
pub use self::qos::{LaneTables, Qos};
pub use self::routing::{EngineName, RoutingPolicy};
pub use self::validate::InvalidPolicy;
use crate::{Node, PortKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub subnet_prefix: SubnetPrefix,
    pub priority: Priority,
    pub lmc: Lmc,
    /// Whether an enhanced switch port 0 gets the LMC too.
    pub lmc_on_switches: bool,
    /// The service level on which hosts reach the SA.
    pub sm_service_level: u8,
    pub keys: Keys,
    pub link: LinkPolicy,
    pub routing: RoutingPolicy,
    /// Without it, SL-to-VL and arbitration tables are left alone and every path is on SL 0.
    pub qos: Option<Qos>,
    /// The partitions of the file, by base key. `None` where no file was ever given.
    pub file_partitions: Option<BTreeMap<PKey, Partition>>,
    /// The partitions made through the API, by base key.
    pub api_partitions: BTreeMap<PKey, Partition>,
    /// Set when the API's last partition is deleted, since its keys must still be taken from the ports.
    pub had_partitions: bool,
    pub enforcement: Enforcement,
    /// Whether a port may hold a partition's full and limited keys at once.
    pub allow_both_pkeys: bool,
    /// Whether IPv6 solicited-node groups share an MLID.
    pub share_solicited_node_mlids: bool,
    /// A switch as a whole is named by its port 0.
    #[serde(with = "pairs")]
    pub ports: BTreeMap<PortKey, PortSettings>,
    pub pinned_lids: BTreeMap<PortGuid, Lid>,
    /// The operator's names for nodes, in place of their own descriptions.
    pub node_names: BTreeMap<NodeGuid, String>,
    /// While it is set, nothing is written to the fabric.
    pub paused: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            subnet_prefix: SubnetPrefix::LINK_LOCAL,
            priority: Priority(0),
            lmc: Lmc(0),
            lmc_on_switches: false,
            sm_service_level: 0,
            keys: Keys::default(),
            link: LinkPolicy::default(),
            routing: RoutingPolicy::default(),
            qos: None,
            file_partitions: None,
            api_partitions: BTreeMap::new(),
            had_partitions: false,
            enforcement: Enforcement::default(),
            allow_both_pkeys: false,
            share_solicited_node_mlids: true,
            ports: BTreeMap::new(),
            pinned_lids: BTreeMap::new(),
            node_names: BTreeMap::new(),
            paused: false,
        }
    }
}

impl Policy {
    /// What people call `node`, as one harmless line of text.
    pub fn node_name(&self, node: &Node) -> String {
        let name = self.node_names.get(&node.guid());
        name.map_or_else(|| node.description.to_string(), |name| weft_mad::printable(name))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Keys {
    /// 0 turns the ports' checks off.
    pub m_key: MKey,
    /// Earlier M_Keys, newest first. A port that was away during a change still holds one of them.
    pub former_m_keys: Vec<MKey>,
    pub m_key_protection: u8,
    pub m_key_lease_seconds: u16,
    pub sm_key: SmKey,
    /// A requester that sends it is trusted by the SA.
    pub sa_key: SmKey,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            m_key: MKey::NONE,
            former_m_keys: Vec::new(),
            m_key_protection: 0,
            m_key_lease_seconds: 0,
            sm_key: SmKey(1),
            sa_key: SmKey(1),
        }
    }
}

/// JSON has only strings for keys, so a map with structured ones is a list of pairs.
mod pairs {
    use super::{BTreeMap, Deserialize, PortKey, PortSettings};

    type Ports = BTreeMap<PortKey, PortSettings>;

    pub fn serialize<S: serde::Serializer>(ports: &Ports, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(ports)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Ports, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}
