//! Forwarding tables that the operator has made.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use weft_mad::{Lid, NodeGuid, PortGuid};

use super::Shared;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lfts {
    /// Each LID of the file, with its port where the file names one. The routes follow that port to its present LID.
    pub destinations: Vec<(Lid, Option<PortGuid>)>,
    pub switches: BTreeMap<NodeGuid, Exits>,
}

impl Lfts {
    /// Switches times destinations. The tables are stored with the policy, so they must stay small beside a store.
    pub const MAX_ENTRIES: usize = 8_000_000;
}

impl Shared<Lfts> {
    pub fn is_empty(&self) -> bool {
        self.switches.is_empty()
    }
}

/// One switch's port for each destination, in their order. It has no route to those beyond the end.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Exits(#[serde(with = "hex")] pub Vec<u8>);

impl fmt::Debug for Exits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(&self.0))
    }
}
