//! Unicast tables: when they are computed, and the writes that lead to them.

use std::collections::BTreeSet;
use std::sync::Arc;

use weft_fabric::{Fabric, LaneMap, LinearTable, NodeId, Policy, PortId};
use weft_mad::{PortNumber, PortState};
use weft_routing::{BlockWrite, Input, Lanes, Routing, RoutingError, Violation};

use super::{Flow, Inputs, Phase, Planned, ailments, lanes, links};
use crate::model::{Model, Recipe, Topic, Trunks, Why, Write};

pub const BLOCKS: Phase =
    Phase { is_due: |_, inputs| inputs.routes.is_some(), ..Phase::new("writing routes", plan) };

/// Routes leave up to this many links before they are reset. More are a change of the whole fabric, with no way round.
const AVOIDED_RESETS: usize = 16;

/// Verified tables, with the writes that lead to them.
pub struct Tables {
    routing: Arc<Routing>,
    stages: Vec<Vec<BlockWrite>>,
    trunks: Trunks,
    lanes: Option<Arc<LaneMap>>,
}

/// The cables between switches that routes may use.
pub fn usable_trunks(fabric: &Fabric, avoid: &BTreeSet<PortId>) -> Trunks {
    let is_usable = |port: PortId| {
        fabric.node(port.node).is_switch()
            && !avoid.contains(&port)
            && !avoid.contains(&fabric.end_port_of(port))
    };
    let trunks = fabric.links().filter(|&(one, other)| is_usable(one) && is_usable(other));
    Arc::new(trunks.map(|(one, other)| (fabric.key(one), fabric.key(other))).collect())
}

pub fn avoided(model: &Model, policy: &Policy) -> BTreeSet<PortId> {
    let fabric = &model.fabric;
    let unwell = model.flaps.held().chain(model.routed.stuck.iter().copied());
    let mut resets = links::resets(fabric, &model.pending.links);
    resets.retain(|&port| {
        let joins_switches = |peer: PortId| [port, peer].iter().all(|end| fabric.node(end.node).is_switch());
        fabric.port(port).state() == Some(PortState::ACTIVE)
            && fabric.port(port).peer.is_some_and(joins_switches)
    });
    if resets.len() > AVOIDED_RESETS {
        resets.clear();
    }
    let mut avoid = links::shunned(fabric, policy).collect();
    let failing = ailments::avoided(model, &avoid);
    avoid.extend(unwell.filter_map(|key| fabric.find_port(key)).chain(resets).chain(failing));
    avoid
}

/// The work of computing tables, which needs nothing more of the model. `None` if they are known to be right.
pub fn start(
    model: &mut Model,
    inputs: &Inputs,
) -> Option<impl FnOnce() -> Result<Tables, RoutingError> + Send + use<>> {
    let avoid = avoided(model, &inputs.policy);
    let levels = lanes::levels(&model.fabric, &inputs.policy);
    if (&avoid, &levels) != (&model.routed.avoid, &model.routed.levels) {
        (model.routed.avoid, model.routed.levels) = (avoid.clone(), levels.clone());
        model.revisions.raise(Topic::Unicast);
    }
    let routed = &model.routed;
    let has_new_recipe = routed.recipe != recipe(model, inputs);
    if routed.basis == Some(basis(model)) && !has_new_recipe && routed.adaptive.is_empty() {
        return None;
    }
    let (mut fabric, lids, policy) = (model.fabric.clone(), inputs.lids.clone(), inputs.policy.clone());
    let (before, adaptive, span) = (routed.trunks.clone(), routed.adaptive.clone(), tracing::Span::current());
    let verified = routed.verified.clone();
    let (held, is_first) = (routed.lanes.clone(), routed.summary.is_none());
    let is_ordered = lanes::are_ordered(model);
    Some(move || {
        let trunks = usable_trunks(&fabric, &avoid);
        let afresh = has_new_recipe || before.is_some_and(|before| !trunks.is_subset(&before));
        let _span = tracing::info_span!(parent: &span, "routing", afresh).entered();
        let (lids, policy, avoid) = (&*lids, &policy.routing, &avoid);
        let input = Input { fabric: &fabric, lids, policy, avoid };
        let mut lanes = Lanes { levels, held, has_strangers: false };
        let is_in_use = lanes::are_in_use(&fabric);
        // With no connection to keep its level, the levels may as well suit the fabric as it is now. Tables that
        // deadlock on the stored levels are those of another manager, and so are the levels that hosts have.
        if lanes.held.is_some()
            && ((afresh || is_first) && !is_in_use
                || is_first && matches!(lanes.verify(&input), Err(Violation::CreditLoop { .. })))
        {
            lanes.held = None;
        }
        let is_unbidden = if policy.place_of_multi_lane().is_some() { !is_ordered } else { is_first };
        lanes.has_strangers = is_in_use && lanes.held.is_none() && is_unbidden;
        let routed = if afresh { lanes.route(&input) } else { lanes.repair(&input, verified.as_deref()) }?;
        if routed.map.as_ref().is_some_and(|map| !lanes.is_continued_by(map)) {
            tracing::warn!(
                "a lane is gone, so some paths get another service level; restart their connections"
            );
        }
        for guid in adaptive {
            if let Some(switch) = fabric.find(guid).and_then(|id| fabric.node_mut(id).switch.as_mut()) {
                switch.linear = LinearTable::default();
            }
        }
        Ok(Tables {
            stages: lanes.write_order(&Input { fabric: &fabric, lids, policy, avoid }, &routed)?,
            routing: Arc::new(routed.routing),
            lanes: routed.map,
            trunks,
        })
    })
}

/// Takes what the work of `start` has given, if there was any.
pub fn take(model: &mut Model, inputs: &mut Inputs, tables: Option<Result<Tables, RoutingError>>) {
    (model.routed.failure, inputs.former_lanes) = (None, model.routed.lanes.clone());
    match tables {
        Some(Ok(tables)) => {
            (model.routed.basis, model.routed.top) = (None, Some(tables.routing.top));
            if tables.lanes.is_some() {
                set_lanes(model, tables.lanes.clone());
            }
            inputs.routes = Some(Arc::new(tables));
        }
        Some(Err(error)) => model.routed.failure = Some(error),
        None => {}
    }
}

fn set_lanes(model: &mut Model, lanes: Option<Arc<LaneMap>>) {
    if model.routed.lanes != lanes {
        model.routed.lanes = lanes;
        model.revisions.raise(Topic::Shown);
    }
}

fn basis(model: &Model) -> [u64; 2] {
    [model.revisions.cables, model.revisions.unicast]
}

fn recipe(model: &Model, inputs: &Inputs) -> Recipe {
    Recipe::new(&inputs.policy, model.revisions.reroutes)
}

fn plan(_: &Model, inputs: &Inputs) -> Planned {
    let Some(Tables { routing, stages, .. }) = inputs.routes.as_deref() else { return Planned::default() };
    let write = |&write: &BlockWrite| {
        (write.switch.port(PortNumber::MANAGEMENT), Write::Linear(routing.clone(), write))
    };
    Planned::new(stages.iter().map(|stage| stage.iter().map(write).collect()).collect()).then(conclude)
}

fn conclude(model: &mut Model, inputs: &mut Inputs) -> Flow {
    let Some(tables) = inputs.routes.take() else { return Flow::Continue };
    let (fabric, pending) = (&model.fabric, &model.pending);
    model.routed.adaptive.retain(|&switch| pending.failed_routes(switch).next().is_some());
    let failures = Vec::from_iter(fabric.switches().flat_map(|(_, node)| pending.failed_routes(node.guid())));
    if !failures.is_empty() {
        // A block that was merely lost is sent again before ports come up. One that keeps failing is reported, and
        // must not keep the rest of the fabric down.
        let was_lost = failures.iter().any(|unmet| unmet.why == Why::Silent && !unmet.is_persistent());
        return if was_lost { Flow::StartAgain } else { Flow::Continue };
    }

    // The model shares the engine's tables, so that no second copy stays.
    for (table, id) in tables.routing.tables.iter().zip((0..).map(NodeId)) {
        let Some(table) = table else { continue };
        let known = model.fabric.node(id).switch.as_ref().map(|switch| switch.linear.entries());
        if known.is_some_and(|known| !Arc::ptr_eq(known, table))
            && let Some(switch) = &mut model.fabric.node_mut(id).switch
        {
            switch.linear = LinearTable::known(table.clone());
        }
    }
    let summary = tables.routing.summary.clone();
    model.routed.summary = Some(match &model.routed.summary {
        Some(previous) => summary.after(previous),
        None => summary,
    });
    (model.routed.basis, model.routed.recipe) = (Some(basis(model)), recipe(model, inputs));
    (model.routed.trunks, model.routed.verified) =
        (Some(tables.trunks.clone()), Some(tables.routing.clone()));
    set_lanes(model, tables.lanes.clone());
    Flow::Continue
}
