//! Quality of service: which lane a service level takes, and how lanes share a link.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::Policy;

impl Policy {
    /// The tables that ports get. Routes on several lanes need some, even where QoS is off.
    pub fn lane_tables(&self) -> Option<&Qos> {
        static PLAIN: LazyLock<Qos> = LazyLock::new(Qos::default);
        self.qos.as_ref().or_else(|| self.routing.place_of_multi_lane().map(|_| &*PLAIN))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Qos {
    pub adapter: LaneTables,
    pub router: LaneTables,
    pub switch_port0: LaneTables,
    pub switch_external: LaneTables,
}

impl Qos {
    pub fn tables(&self) -> [&LaneTables; 4] {
        [&self.adapter, &self.router, &self.switch_port0, &self.switch_external]
    }

    pub fn tables_mut(&mut self) -> [&mut LaneTables; 4] {
        [&mut self.adapter, &mut self.router, &mut self.switch_port0, &mut self.switch_external]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaneTables {
    pub high_limit: u8,
    pub sl_to_vl: [u8; 16],
    /// Pairs of lane and weight.
    pub high_arbitration: Vec<(u8, u8)>,
    pub low_arbitration: Vec<(u8, u8)>,
}

impl Default for LaneTables {
    fn default() -> Self {
        Self {
            high_limit: 0,
            sl_to_vl: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 7],
            high_arbitration: (0..15).map(|lane| (lane, if lane == 0 { 4 } else { 0 })).collect(),
            low_arbitration: (0..15).map(|lane| (lane, if lane == 0 { 0 } else { 4 })).collect(),
        }
    }
}
