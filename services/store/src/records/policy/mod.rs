//! The policy: a record for its settings, one for any forwarding tables, one for each partition, port, pinned LID
//! and node name, and one for the planned cables of each switch.
//!
//! A partition's record lists its members. A change of a few of them leaves that record alone, and is stored as an
//! amendment for each. Version 1 had no amendments, and is otherwise the same.
//!
//! The policy lives in one of two slots. A change that fits one transaction is made in place. A larger one fills the
//! other slot and then selects it, so a reader never sees half of it.

mod read;
mod write;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weft_fabric::policy::{Membership, Partition};

pub use self::read::{read, read_settings, read_slot};
use super::encode;
use crate::{Change, keys};

const SELECTED: &str = "state/policy/slot";
const SETTINGS: &str = "settings";
const FILE_PARTITIONS: &str = "file-partitions";
const API_PARTITIONS: &str = "api-partitions";
const PORTS: &str = "ports";
const PINNED_LIDS: &str = "pinned-lids";
const LFTS: &str = "lfts";
const NODE_NAMES: &str = "node-names";
const CABLING: &str = "cabling";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Slot {
    A,
    B,
}

impl Slot {
    pub fn other(self) -> Self {
        if self == Self::A { Self::B } else { Self::A }
    }

    fn prefix(self) -> String {
        format!("{}{}/", keys::POLICY, if self == Self::A { 'a' } else { 'b' })
    }

    pub fn select(self) -> Change {
        Change::put(SELECTED, encode(&self))
    }

    pub fn clear(self) -> Change {
        Change::DeletePrefix(self.prefix())
    }
}

/// What a writer must know of the stored records, beside the policy that they make.
pub struct Layout {
    pub slot: Slot,
    /// The records that are in several parts, with their number.
    parts: BTreeMap<String, usize>,
    /// The partitions that have amendments, as their own records have them.
    amended: BTreeMap<String, Partition>,
}

impl Layout {
    pub fn empty(slot: Slot) -> Self {
        Self { slot, parts: BTreeMap::new(), amended: BTreeMap::new() }
    }
}

/// An amendment's value, which is `null` for a member that is taken out. Its key ends in the selector.
#[derive(Serialize, Deserialize)]
struct Terms {
    membership: Membership,
    index0: bool,
}
