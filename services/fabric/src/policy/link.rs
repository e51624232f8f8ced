//! Settings for every link.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weft_mad::{Speed, VirtualLanes, Width};

/// Times are exponents: 4.096 µs × 2^n.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkPolicy {
    pub subnet_timeout: u8,
    pub switch_life_time: u8,
    pub head_of_queue_life: u8,
    /// On switch ports that face an adapter.
    pub leaf_head_of_queue_life: u8,
    pub vl_stall_count: u8,
    pub leaf_vl_stall_count: u8,
    pub local_physical_errors: u8,
    pub overrun_errors: u8,
    pub max_operational_vls: VirtualLanes,
    /// The widths that links may train to. `None` leaves each port's own choice.
    pub widths: Option<Width>,
    /// The speeds that links may train to. `None` leaves each port's own choice.
    pub speeds: Option<BTreeSet<Speed>>,
    /// Whether an operator's change of a live link's MTU is written without taking the link down.
    pub change_mtu_live: bool,
}

impl Default for LinkPolicy {
    fn default() -> Self {
        Self {
            subnet_timeout: 18,
            switch_life_time: 18,
            head_of_queue_life: 18,
            leaf_head_of_queue_life: 16,
            vl_stall_count: 7,
            leaf_vl_stall_count: 7,
            local_physical_errors: 8,
            overrun_errors: 8,
            max_operational_vls: VirtualLanes::FIFTEEN,
            widths: None,
            speeds: None,
            change_mtu_live: false,
        }
    }
}
