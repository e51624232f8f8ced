//! Asks for what only a vendor's attribute tells: whether a link runs at FDR10, and whether a switch routes adaptively.
//!
//! No write depends on the answers, so they are asked for once the fabric is up. A refusal or silence is no fault.

use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::{AdaptiveRoutingInfo, Attribute, ExtendedPortInfo, GeneralInfo, PortNumber, Speed};
use weft_port::Failure;

use super::Wire;
use crate::model::{Model, Topic};

/// How many nodes are asked together.
const SLICE: usize = 32;

/// Notes the nodes with something to ask: what is unknown, and all of a node that is audited.
pub fn note_questions(model: &mut Model) {
    let fabric = &model.fabric;
    let is_open = |id: NodeId| {
        let is_asked = |answer: Option<bool>| answer.is_none() || model.audited.contains(&id);
        let switch = fabric.node(id).switch.as_ref().filter(|_| fabric.node(id).info.may_route_adaptively());
        switch.is_some_and(|switch| is_asked(switch.is_adaptive))
            || doubtful_links(fabric, id).any(|port| is_asked(fabric.port(port).is_fdr10))
    };
    let open = Vec::from_iter(fabric.nodes().filter(|&(id, _)| is_open(id)).map(|(_, node)| node.guid()));
    model.questioned.extend(open);
}

/// The ports of `id` that show QDR, with a device at each end that could do more.
fn doubtful_links(fabric: &Fabric, id: NodeId) -> impl Iterator<Item = PortId> {
    let is_able = |node: NodeId| fabric.node(node).info.may_run_at_fdr10();
    let ports = is_able(id).then(|| fabric.node(id).port_numbers()).into_iter().flatten();
    ports.map(move |number| id.port(number)).filter(move |&port| {
        fabric.port(port).peer.is_some_and(|peer| is_able(peer.node))
            && matches!(fabric.speed(port), Some(Speed::Qdr | Speed::Fdr10))
    })
}

impl Wire {
    /// It stops early when `is_wanted_elsewhere`, or after a timeout. A later sweep goes on.
    pub async fn inquire(&self, model: &mut Model, is_wanted_elsewhere: impl Fn() -> bool) {
        let mut is_slow = false;
        while !model.questioned.is_empty() && !is_slow && !is_wanted_elsewhere() {
            let guids = Vec::from_iter(std::iter::from_fn(|| model.questioned.pop_first()).take(SLICE));
            let nodes = Vec::from_iter(guids.into_iter().filter_map(|guid| model.fabric.find(guid)));
            let links = nodes.iter().flat_map(|&id| doubtful_links(&model.fabric, id));
            let links = links.map(|port| (port, port.number.0.into())).collect();
            for (port, info) in self.ask::<ExtendedPortInfo>(model, links, &mut is_slow).await {
                let known = model.fabric.port(port).is_fdr10;
                let answer = info.map(|info| info.runs_at_fdr10()).or(known).or(Some(false));
                if answer != known {
                    model.fabric.port_mut(port).is_fdr10 = answer;
                    model.revisions.raise(Topic::Shown);
                }
            }

            let switches = nodes.iter().filter(|&&id| model.fabric.node(id).info.may_route_adaptively());
            let switches = switches.map(|id| (id.port(PortNumber::MANAGEMENT), GeneralInfo::CAPABILITIES));
            let mut able = Vec::new();
            for (port, info) in self.ask::<GeneralInfo>(model, switches.collect(), &mut is_slow).await {
                match info.map(|info| info.has_adaptive_routing()) {
                    Some(true) => able.push((port, 0)),
                    answer => record_adaptive(model, port.node, answer),
                }
            }
            for (port, info) in self.ask::<AdaptiveRoutingInfo>(model, able, &mut is_slow).await {
                record_adaptive(model, port.node, info.map(|info| info.is_enabled()));
            }
        }
    }

    /// Each question is a port and a modifier.
    pub(super) async fn ask<A: Attribute>(
        &self,
        model: &Model,
        questions: Vec<(PortId, u32)>,
        is_slow: &mut bool,
    ) -> Vec<(PortId, Option<A>)> {
        let (mut batch, mut answers) = (self.transactor.batch(), Vec::new());
        for (port, modifier) in questions {
            if let Some(target) = model.target(port) {
                batch.submit(target.get::<A>(modifier), port);
            }
        }
        while let Some((port, result)) = batch.next().await {
            *is_slow |= result.is_err_and(|failure| !matches!(failure, Failure::Refused(_)));
            answers.push((port, result.ok().map(|data| data.read())));
        }
        answers
    }
}

/// Without an answer, what was known stays.
fn record_adaptive(model: &mut Model, id: NodeId, answer: Option<bool>) {
    let known = model.fabric.node(id).switch.as_ref().and_then(|switch| switch.is_adaptive);
    let answer = answer.or(known).or(Some(false));
    if answer != known
        && let Some(switch) = &mut model.fabric.node_mut(id).switch
    {
        switch.is_adaptive = answer;
        model.revisions.raise(Topic::Shown);
    }
}
