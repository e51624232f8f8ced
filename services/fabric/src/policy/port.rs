//! An operator's settings for one port.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weft_mad::{Mtu, Speed, VirtualLanes, Width};

use crate::PortKey;

/// A limit or a drain at either end of a link holds for both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortSettings {
    /// `None` leaves the port as it is found, so one that another tool disabled stays so.
    pub enabled: Option<bool>,
    pub mtu: Option<Mtu>,
    pub operational_vls: Option<VirtualLanes>,
    pub widths: Option<Width>,
    pub speeds: Option<BTreeSet<Speed>>,
    /// Routes avoid this link or, on port 0, this switch.
    pub drained: bool,
    /// The link's other end when these were set, by which they can be lifted while the link is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub far_end: Option<PortKey>,
}

impl PortSettings {
    pub fn is_empty(&self) -> bool {
        *self == Self { far_end: self.far_end, ..Self::default() }
    }
}
