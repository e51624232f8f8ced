//! The SwitchInfo that each switch should hold.

use std::sync::LazyLock;

use weft_fabric::{Node, Policy};
use weft_mad::{Capabilities, Lid, SwitchInfo};

use super::Managed;

pub static SWITCH_INFO: Managed<SwitchInfo> = Managed(LazyLock::new(|| {
    Managed::mask_of(&[SwitchInfo::LINEAR_FDB_TOP, SwitchInfo::LIFE_TIME, SwitchInfo::MULTICAST_FDB_TOP])
}));

/// The highest LIDs that switches are to forward. `None` leaves a switch's own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tops {
    pub linear: Option<Lid>,
    pub multicast: Option<Lid>,
}

/// The Set to send, if one is needed.
pub fn wanted(node: &Node, policy: &Policy, tops: Tops) -> Option<SwitchInfo> {
    let switch = node.switch.as_ref()?;
    let held = SWITCH_INFO.held(switch.info?, switch.acknowledged.as_ref());
    let mut wanted = held.with_life_time(policy.link.switch_life_time).with_port_state_change(false);
    if let Some(top) = tops.linear {
        wanted.set_linear_fdb_top(top.min(Lid(held.linear_fdb_cap().saturating_sub(1))));
    }
    if let Some(top) = tops.multicast.filter(|_| node.ports[0].has(Capabilities::MULTICAST_FDB_TOP)) {
        wanted.set_multicast_fdb_top(
            top.min(Lid(Lid::LAST_UNICAST.0.saturating_add(held.multicast_fdb_cap()))),
        );
    }
    (!SWITCH_INFO.agree(&wanted, &held)).then_some(wanted)
}
