//! The SwitchInfo that each switch should hold.

use weft_fabric::Node;
use weft_mad::{Capabilities, Lid, PortNumber, SwitchInfo};

use super::{Inputs, Phase, Planned};
use crate::model::{Model, SWITCH_INFO, Write};

/// Clears PortStateChange where it was read while this SM could not write.
pub const CLEAR_CHANGES: Phase = Phase::new("clearing port changes", |model, _| {
    for_each_switch(model, |node| {
        node.switch_info()
            .filter(|info| info.port_state_change())
            .map(|&info| Write::ClearChange(Box::new(info)))
    })
});

pub const SETTINGS: Phase = Phase::new("setting up switches", |model, inputs| {
    for_each_switch(model, |node| wanted(model, inputs, node).map(|info| Write::Switch(Box::new(info))))
});

fn for_each_switch(model: &Model, write: impl Fn(&Node) -> Option<Write>) -> Planned {
    let writes = model
        .fabric
        .switches()
        .filter_map(|(id, node)| Some((id.port(PortNumber::MANAGEMENT), write(node)?)));
    Planned::new(vec![writes.collect()])
}

/// The Set to send, if one is needed.
fn wanted(model: &Model, inputs: &Inputs, node: &Node) -> Option<SwitchInfo> {
    let switch = node.switch.as_ref()?;
    let held = SWITCH_INFO.held(switch.info?, switch.acknowledged.as_ref());
    let mut wanted = held.with_life_time(inputs.policy.link.switch_life_time).with_port_state_change(false);
    if let Some(top) = model.routed.top {
        wanted.set_linear_fdb_top(top.min(Lid(held.linear_fdb_cap().saturating_sub(1))));
    }
    if let Some(top) = model.trees.top.filter(|_| node.ports[0].has(Capabilities::MULTICAST_FDB_TOP)) {
        wanted.set_multicast_fdb_top(
            top.min(Lid(Lid::LAST_UNICAST.0.saturating_add(held.multicast_fdb_cap()))),
        );
    }
    (!SWITCH_INFO.agree(&wanted, &held)).then_some(wanted)
}
