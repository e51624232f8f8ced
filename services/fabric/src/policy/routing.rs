//! Which routing engine runs, and with what.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use weft_mad::NodeGuid;

use super::{Lfts, Shared};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoutingPolicy {
    /// Tried in order. When it is empty, or all of them fail, `auto` runs.
    pub engines: Vec<EngineName>,
    /// For `updn` and `fat-tree`, which otherwise find their own.
    pub roots: BTreeSet<NodeGuid>,
    /// Lets the tables of `minhop` and `file` through though they have a credit loop.
    pub allow_credit_loops: bool,
    /// For `file`.
    #[serde(skip_serializing_if = "Shared::<Lfts>::is_empty")]
    pub lfts: Shared<Lfts>,
}

impl RoutingPolicy {
    /// Where `multi-lane` stands among the engines that may get a turn.
    pub fn place_of_multi_lane(&self) -> Option<usize> {
        let mut tried = self.engines.iter().take_while(|&&engine| engine != EngineName::Auto);
        tried.position(|&engine| engine == EngineName::MultiLane)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EngineName {
    Auto,
    FatTree,
    /// Balanced and deadlock-free on any graph, on one virtual lane.
    Acyclic,
    Updn,
    Minhop,
    /// The operator's own tables.
    File,
    /// Balanced shortest paths, kept from deadlock by the service levels that the SA gives them.
    MultiLane,
}

impl fmt::Display for EngineName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Auto => "auto",
            Self::FatTree => "fat-tree",
            Self::Acyclic => "acyclic",
            Self::Updn => "updn",
            Self::Minhop => "minhop",
            Self::File => "file",
            Self::MultiLane => "multi-lane",
        })
    }
}

/// Takes OpenSM's names too, where there is an equivalent.
impl FromStr for EngineName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "fat-tree" | "ftree" => Ok(Self::FatTree),
            "acyclic" | "nue" | "sssp" => Ok(Self::Acyclic),
            "multi-lane" | "dfsssp" | "lash" | "torus-2qos" => Ok(Self::MultiLane),
            "updn" | "dnup" => Ok(Self::Updn),
            "minhop" => Ok(Self::Minhop),
            "file" => Ok(Self::File),
            _ => Err(format!(
                "there is no routing engine {name:?}; use auto, fat-tree, acyclic, multi-lane, updn, minhop or file"
            )),
        }
    }
}
