//! Dry runs: the steps of a real pass, on a copy of the model whose ports take all that they are given.

use weft_fabric::PortId;

use super::{Findings, Flow, Inputs, Step, WHOLE_PASS, health, holds, lids, links, routes};
use crate::model::{Model, Part, Topic, Why, Write};
use crate::values::report::{Preview, Step as Line};

/// Links that are reset go down in order of their distance, and each distance takes a pass.
const PASSES: usize = 64;

/// What would be written until nothing is left. `adopts` is as for `lids::allocation`.
pub fn preview(mut model: Model, inputs: Inputs, adopts: bool) -> Preview {
    let policy = inputs.policy.clone();
    let mut preview = Preview {
        links_reset: links::resets(&model.fabric, &model.pending.links).len(),
        ..Preview::default()
    };
    let findings =
        rehearse(&mut model, inputs, adopts, |model, port, write| count(&mut preview, model, port, write));
    preview.problems = findings.problems;
    preview.problems.extend(health::routing(&model, &policy).into_iter().chain(holds::problem(&model)));
    preview
}

/// For an SM that writes nothing at present: the model, with all that is to be written noted as unmet.
pub fn unsent(mut model: Model, inputs: Inputs, adopts: bool) -> (Model, Findings) {
    let (mut copy, mut pending) = (model.copy(), model.pending.clone());
    let findings = rehearse(&mut copy, inputs, adopts, |model, port, write| {
        // PortStateChange is no part of what anyone has asked for.
        if !matches!(write, Write::ClearChange(_)) {
            pending.fail(model.fabric.key(port), write.part(), write.fingerprint(), Why::Unsent);
        }
    });
    model.pending = pending;
    (model, findings)
}

fn rehearse(
    model: &mut Model,
    inputs: Inputs,
    adopts: bool,
    mut see: impl FnMut(&Model, PortId, &Write),
) -> Findings {
    let Inputs { policy, mut lids, registry, .. } = inputs;
    let mut findings = Findings::default();
    for _ in 0..PASSES {
        model.pending.begin_pass();
        holds::review(model, &policy, &lids);
        let mut inputs = Inputs::new(policy.clone(), lids, registry.clone());
        findings = Findings::default();
        let flow = pass(model, &mut inputs, adopts, &mut findings, &mut see);
        lids = inputs.lids;
        if flow == Flow::Continue {
            break;
        } else if model.is_rewired {
            model.prune();
        }
    }
    findings
}

fn pass(
    model: &mut Model,
    inputs: &mut Inputs,
    adopts: bool,
    findings: &mut Findings,
    see: &mut impl FnMut(&Model, PortId, &Write),
) -> Flow {
    let mut routing = None;
    for step in WHOLE_PASS {
        match step {
            Step::GiveLids => {
                let allocation = lids::allocation(model, &inputs.policy, &inputs.lids, adopts);
                findings.problems.extend(lids::problems(&model.fabric, &allocation));
                if !allocation.changes.is_empty() {
                    inputs.lids = lids::decided(&inputs.lids, &allocation);
                    model.revisions.raise(Topic::Unicast);
                }
            }
            Step::StartRouting => routing = routes::start(model, inputs),
            Step::TakeRoutes => routes::take(model, inputs, routing.take().map(|work| work())),
            Step::Run(phase) if (phase.is_due)(model, inputs) => {
                let (planned, start) = ((phase.plan)(model, inputs), model.revisions);
                findings.merge(planned.findings);
                for stage in planned.stages {
                    for (port, write) in stage {
                        see(model, port, &write);
                        write.assume(model, port);
                    }
                    if model.revisions.undermine(&start) {
                        return Flow::StartAgain;
                    }
                }
                if planned.conclude.is_some_and(|conclude| conclude(model, inputs) == Flow::StartAgain) {
                    return Flow::StartAgain;
                }
            }
            Step::Run(_) | Step::Publish => {}
        }
    }
    Flow::Continue
}

fn count(preview: &mut Preview, model: &Model, port: PortId, write: &Write) {
    let fabric = &model.fabric;
    *match write {
        Write::Port(_) | Write::SlToVl(..) | Write::Arbitration(..) | Write::Guids(..) => {
            &mut preview.port_writes
        }
        Write::Switch(_) | Write::ClearChange(_) => &mut preview.switch_writes,
        Write::PKeys(..) => &mut preview.pkey_blocks,
        Write::Linear(..) => &mut preview.linear_blocks,
        Write::Multicast(..) => &mut preview.multicast_blocks,
    } += 1;
    if let (Write::Port(set), Part::Settings, Some(live)) = (write, write.part(), fabric.port(port).lids()) {
        preview.lids_changed += usize::from(live.base != set.wanted.lid());
    }
    if preview.steps.len() < Preview::MAX_STEPS
        && let Some(what) = write.describe(model, port)
    {
        preview
            .steps
            .push(Line { port: fabric.key(port), description: format!("{}: {what}", fabric.describe(port)) });
    }
}
