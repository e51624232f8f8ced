//! Port states: brings links up, and takes them down where an operator asked for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::{Fabric, PortId};
use weft_mad::{PhysicalState, PortGuid, PortNumber, PortState, SwitchInfo};

use super::{Flow, Inputs, Phase, Planned, lids};
use crate::model::{Model, Part, PortWrite, Write};

pub const ARM_TRUNKS: Phase = Phase::new("arming ports", |model, inputs| {
    raise(model, inputs, waiting_trunks(&model.fabric), PortState::INIT, PortState::ARMED)
});

pub const ACTIVATE_TRUNKS: Phase = Phase::new("activating ports", |model, inputs| {
    raise(model, inputs, waiting_trunks(&model.fabric), PortState::ARMED, PortState::ACTIVE)
        .then(note_stuck_trunks)
});

/// All are armed before any is activated.
pub const ARM: Phase = Phase {
    is_due: has_routes,
    ..Phase::new("arming ports", |model, inputs| {
        raise(model, inputs, model.fabric.ports().map(|(id, _)| id), PortState::INIT, PortState::ARMED)
    })
};

pub const ACTIVATE: Phase = Phase {
    is_due: has_routes,
    ..Phase::new("activating ports", |model, inputs| {
        raise(model, inputs, model.fabric.ports().map(|(id, _)| id), PortState::ARMED, PortState::ACTIVE)
    })
};

/// Enables, disables and resets ports.
pub const SWITCH_ON_AND_OFF: Phase = Phase::new("switching ports", switch_on_and_off);

fn has_routes(model: &Model, _: &Inputs) -> bool {
    model.routed.failure.is_none()
}

/// Both ends of the cables between switches that are not Active, on a fabric that carries traffic.
fn waiting_trunks(fabric: &Fabric) -> Vec<PortId> {
    let (mut is_live, mut ends) = (false, Vec::new());
    for link in fabric.links().map(<[PortId; 2]>::from) {
        if link.iter().all(|&end| fabric.port(end).state() == Some(PortState::ACTIVE)) {
            is_live = true;
        } else if link.iter().all(|end| fabric.node(end.node).is_switch()) {
            ends.extend(link);
        }
    }
    if is_live { ends } else { Vec::new() }
}

/// The routes that are being computed count on these cables, unless they were stuck before.
fn note_stuck_trunks(model: &mut Model, _: &mut Inputs) -> Flow {
    let fabric = &model.fabric;
    let stuck =
        waiting_trunks(fabric).into_iter().filter(|&end| fabric.port(end).state() != Some(PortState::ACTIVE));
    let stuck: BTreeSet<_> = stuck.map(|end| fabric.key(end)).collect();
    if stuck == model.routed.stuck {
        return Flow::Continue;
    }
    model.routed.stuck = stuck;
    Flow::StartAgain
}

fn raise(
    model: &Model,
    inputs: &Inputs,
    ports: impl IntoIterator<Item = PortId>,
    from: PortState,
    to: PortState,
) -> Planned {
    // Until then no port gets its settings, and a link would come up with the least MTU.
    if lids::manager_lid(&model.fabric, &inputs.lids).is_none() {
        return Planned::default();
    }
    let ready = ports
        .into_iter()
        .filter(|&port| model.fabric.port(port).state() == Some(from) && is_ready(model, inputs, port, from));
    let mut stage: Vec<_> =
        ready.filter_map(|port| set_states(model, port, (to, PhysicalState::KEEP))).collect();
    stage.sort_by_key(|(port, _)| port.number);
    Planned::new(vec![stage])
}

fn set_states(
    model: &Model,
    port: PortId,
    (state, physical): (PortState, PhysicalState),
) -> Option<(PortId, Write)> {
    Some((port, Write::Port(Box::new(PortWrite::states(model.fabric.port(port), state, physical)?))))
}

/// Whether both ends of the link at `port` are set up, and have reached `state`.
fn is_ready(model: &Model, inputs: &Inputs, port: PortId, state: PortState) -> bool {
    let (fabric, pending) = (&model.fabric, &model.pending);
    let is_set_up = |id: PortId| {
        let (port, key) = (fabric.port(id), fabric.key(id));
        let has_its_lid =
            |guid: PortGuid| port.lids().is_some() && inputs.lids.get(&guid.into()).copied() == port.lids();
        port.state() >= Some(state)
            && port.guid.is_none_or(has_its_lid)
            && !pending.links.get(&key).is_some_and(|change| change.goes_down)
            && !pending.failures(key).any(|(part, _)| part == Part::Settings || part.is_pkeys())
    };
    if port.number == PortNumber::MANAGEMENT {
        return fabric.node(port.node).switch_info().is_some_and(SwitchInfo::enhanced_port0)
            && is_set_up(port);
    }
    fabric.port(port).peer.is_some_and(|peer| is_set_up(port) && is_set_up(peer))
}

fn switch_on_and_off(model: &Model, inputs: &Inputs) -> Planned {
    let (fabric, mut states) = (&model.fabric, BTreeMap::new());
    let resets = model.pending.links.iter().filter(|(_, change)| change.goes_down);
    for port in resets.filter_map(|(&key, _)| fabric.find_port(key)) {
        if fabric.port(port).info.is_some_and(|info| info.has_link()) && !lacks_settings(model, port) {
            // The answer from the nearer end does not have to cross the link.
            let ends = [port, fabric.port(port).peer.unwrap_or(port)];
            let near = ends.into_iter().min_by_key(|&end| (model.depth(end), end));
            // Down alone may leave the physical link as it is, with its old width and speed.
            states.extend(near.map(|near| (near, (PortState::DOWN, PhysicalState::POLLING))));
        }
    }
    for (&key, settings) in &inputs.policy.ports {
        let port = fabric.find_port(key).filter(|&it| fabric.node(it.node).is_switch() && model.is_exit(it));
        let Some((port, info)) = port.and_then(|port| Some((port, fabric.port(port).info?))) else {
            continue;
        };
        match (settings.enabled, info.physical_state() == PhysicalState::DISABLED) {
            _ if model.pending.holds.get(&key).is_some_and(|hold| hold.link) => None,
            (Some(false), false) => states.insert(port, (PortState::DOWN, PhysicalState::DISABLED)),
            (Some(true), true) => states.insert(port, (PortState::KEEP, PhysicalState::POLLING)),
            _ => None,
        };
    }
    // A link that is down would cut the directed routes to the ports beyond it, so the farthest go first.
    let mut by_depth: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (port, states) in states {
        by_depth.entry(Reverse(model.depth(port))).or_default().extend(set_states(model, port, states));
    }
    Planned::new(by_depth.into_values().collect()).then(forget_link_changes)
}

/// A reset would be in vain while an end of the link lacks the settings that it is for.
fn lacks_settings(model: &Model, port: PortId) -> bool {
    model
        .link(port)
        .into_iter()
        .any(|end| model.pending.failures(end).any(|(part, _)| part == Part::Settings))
}

/// A reset that keeps failing is given up: it must not surprise anyone later.
fn forget_link_changes(model: &mut Model, _: &mut Inputs) -> Flow {
    let is_owed = |port| {
        let mut failures = model.link(port).into_iter().flat_map(|end| model.pending.failures(end));
        failures.any(|(part, unmet)| part == Part::State && !unmet.is_persistent())
            || lacks_settings(model, port)
    };
    let mut links = model.pending.links.clone();
    links.retain(|&key, _| model.fabric.find_port(key).is_some_and(is_owed));
    model.pending.links = links;
    Flow::Continue
}
