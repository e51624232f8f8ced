//! What the operator wants of the fabric. It is cluster state: stored, and the same under every master.
//!
//! These types are stored as JSON. A field may be added with a default, but never renamed or removed.

mod change;
mod combine;
mod delta;
mod given;
mod keys;
mod layer;
mod lfts;
mod link;
mod partition;
mod port;
mod qos;
mod qos_policy;
mod replacement;
mod routing;
mod shared;
mod validate;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weft_mad::{Lid, Lmc, NodeGuid, PortGuid, Priority, Rate, SmKey, SubnetPrefix};

pub use self::delta::{Amendment, Delta};
pub use self::given::Given;
pub use self::keys::Keys;
pub(crate) use self::layer::Mention;
pub use self::layer::Partitions;
pub use self::lfts::{Exits, Lfts};
pub use self::link::LinkPolicy;
pub use self::partition::{
    Enforcement, GroupParameters, Member, Membership, Partition, PreconfiguredGroup, Selector,
};
pub use self::port::PortSettings;
pub use self::qos::{LaneTables, Qos};
pub use self::qos_policy::{PortGroup, Purpose, QosLevel, QosPolicy, QosRule, Ranges};
pub use self::replacement::Replacement;
pub use self::routing::{EngineName, RoutingPolicy};
pub use self::shared::Shared;
pub use self::validate::InvalidPolicy;
use crate::cabling::Cabling;
use crate::{Node, PortKey};

/// A clone shares its tables with the original, so making one and comparing the two cost only what has changed.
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
    /// Without it or `multi-lane`, SL-to-VL and arbitration tables are left alone and every path is on SL 0.
    pub qos: Option<Qos>,
    /// Only beside `qos`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qos_policy: Option<Shared<QosPolicy>>,
    /// The highest rate code that the SA gives in paths and groups. Older kernels refuse codes that they do not know.
    pub max_rate: Option<Rate>,
    /// The partitions of the file, by base key. `None` where no file was ever given.
    pub file_partitions: Option<Partitions>,
    /// The partitions made through the API, by base key.
    pub api_partitions: Partitions,
    /// Set when the API's last partition is deleted, since its keys must still be taken from the ports.
    pub had_partitions: bool,
    pub enforcement: Enforcement,
    /// Whether a port may hold a partition's full and limited keys at once.
    pub allow_both_pkeys: bool,
    /// Whether IPv6 solicited-node groups share an MLID.
    pub share_solicited_node_mlids: bool,
    /// A switch as a whole is named by its port 0.
    #[serde(with = "pairs")]
    pub ports: Shared<BTreeMap<PortKey, PortSettings>>,
    pub pinned_lids: Shared<BTreeMap<PortGuid, Lid>>,
    /// The operator's names for nodes, in place of their own descriptions.
    pub node_names: Shared<BTreeMap<NodeGuid, String>>,
    /// The cables that the fabric should have. It is empty without a plan.
    #[serde(skip_serializing_if = "Cabling::is_empty")]
    pub cabling: Cabling,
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
            qos_policy: None,
            max_rate: None,
            file_partitions: None,
            api_partitions: Partitions::default(),
            had_partitions: false,
            enforcement: Enforcement::default(),
            allow_both_pkeys: false,
            share_solicited_node_mlids: true,
            ports: Shared::default(),
            pinned_lids: Shared::default(),
            node_names: Shared::default(),
            cabling: Cabling::default(),
            paused: false,
        }
    }
}

impl Policy {
    /// A new subnet's first policy. `random` becomes its SA_Key, unless one is given.
    #[must_use]
    pub fn seeded(mut self, random: u64) -> Self {
        // Neither 0, which is no key, nor a well-known one.
        self.keys.sa_key.get_or_insert(SmKey(random | 2));
        self
    }

    /// What people call `node`, as one harmless line of text.
    pub fn node_name(&self, node: &Node) -> String {
        let name = self.node_names.get(&node.guid());
        name.map_or_else(|| node.description.to_string(), |name| weft_mad::printable(name))
    }
}

/// JSON has only strings for keys, so a map with structured ones is a list of pairs.
mod pairs {
    use super::{BTreeMap, Deserialize, PortKey, PortSettings, Shared};

    type Ports = Shared<BTreeMap<PortKey, PortSettings>>;

    pub fn serialize<S: serde::Serializer>(ports: &Ports, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(ports)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Ports, D::Error> {
        Ok(BTreeMap::from_iter(Vec::deserialize(deserializer)?).into())
    }
}
