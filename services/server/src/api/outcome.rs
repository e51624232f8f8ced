//! What the manager reports, as messages.

use weft_api::v1;
use weft_mad::printable;
use weft_manager::Outcome;
use weft_manager::report::{Preview, Problem, ProblemKind, Progress, Sweep, Uplinks};

use super::names;

pub fn change(summary: String, outcome: Outcome) -> v1::Change {
    v1::Change {
        summary,
        changed: outcome.changed,
        applied: outcome.applied,
        unmet: outcome.unmet.iter().map(|reason| printable(reason)).collect(),
        plan: Some(plan(&outcome.plan)),
        sweep: outcome.sweep.as_ref().map(sweep),
    }
}

pub fn plan(plan: &Preview) -> v1::Plan {
    let steps = plan.steps.iter();
    v1::Plan {
        lids_changed: plan.lids_changed as u32,
        port_writes: plan.port_writes as u32,
        pkey_blocks: plan.pkey_blocks as u32,
        lft_blocks: plan.linear_blocks as u32,
        switch_writes: plan.switch_writes as u32,
        mft_blocks: plan.multicast_blocks as u32,
        links_reset: plan.links_reset as u32,
        cut_off: plan.cut_off.clone(),
        uplinks: plan.uplinks.iter().map(uplinks).collect(),
        steps: steps
            .map(|step| v1::Step {
                port: names::of_port(step.port),
                description: printable(&step.description),
            })
            .collect(),
        problems: plan.problems.iter().map(problem).collect(),
    }
}

fn uplinks(leaf: &Uplinks) -> v1::Uplinks {
    let (node, display_name) = (names::of_node(leaf.switch.node), leaf.name.clone());
    v1::Uplinks { node, display_name, left: leaf.left as u32, total: leaf.total as u32 }
}

pub fn sweep(sweep: &Sweep) -> v1::Sweep {
    v1::Sweep {
        number: sweep.number,
        cause: printable(&sweep.cause),
        end_time: Some(sweep.ended.into()),
        duration: sweep.duration.try_into().ok(),
        smps: sweep.smps,
        writes: sweep.writes,
        lft_blocks: sweep.linear_blocks,
    }
}

pub fn progress(progress: Progress) -> v1::Progress {
    v1::Progress { phase: progress.phase.to_owned(), done: progress.done, total: progress.total }
}

pub fn problem(problem: &Problem) -> v1::Problem {
    v1::Problem {
        kind: problem_kind(problem.kind).into(),
        port: problem.port.map(names::of_port).unwrap_or_default(),
        message: printable(&problem.message),
    }
}

pub fn problem_kind(kind: ProblemKind) -> v1::ProblemKind {
    match kind {
        ProblemKind::LocalPortDown => v1::ProblemKind::LocalPortDown,
        ProblemKind::StoreUnavailable => v1::ProblemKind::StoreUnavailable,
        ProblemKind::DuplicateGuid => v1::ProblemKind::DuplicateGuid,
        ProblemKind::SilentNode => v1::ProblemKind::SilentNode,
        ProblemKind::NoLid => v1::ProblemKind::NoLid,
        ProblemKind::RoutingFailed => v1::ProblemKind::RoutingFailed,
        ProblemKind::RoutingFallback => v1::ProblemKind::RoutingFallback,
        ProblemKind::Partitions => v1::ProblemKind::Partitions,
        ProblemKind::RefusedWrite => v1::ProblemKind::RefusedWrite,
        ProblemKind::LinkDiffers => v1::ProblemKind::LinkDiffers,
        ProblemKind::FlappingLink => v1::ProblemKind::FlappingLink,
        ProblemKind::DegradedLink => v1::ProblemKind::DegradedLink,
        ProblemKind::LostSwitch => v1::ProblemKind::LostSwitch,
        ProblemKind::LostLink => v1::ProblemKind::LostLink,
        ProblemKind::FlappingSwitch => v1::ProblemKind::FlappingSwitch,
        ProblemKind::Drained => v1::ProblemKind::Drained,
        ProblemKind::Paused => v1::ProblemKind::Paused,
        ProblemKind::HeldPorts => v1::ProblemKind::HeldPorts,
        ProblemKind::AdaptiveRouting => v1::ProblemKind::AdaptiveRouting,
        ProblemKind::WeakKey => v1::ProblemKind::WeakKey,
        ProblemKind::Configuration => v1::ProblemKind::Configuration,
        ProblemKind::StandbyGone => v1::ProblemKind::StandbyGone,
        ProblemKind::OtherManager => v1::ProblemKind::OtherManager,
        ProblemKind::MissingHost => v1::ProblemKind::MissingHost,
        ProblemKind::Miscabled => v1::ProblemKind::Miscabled,
        ProblemKind::Unplanned => v1::ProblemKind::Unplanned,
        ProblemKind::FailingLink => v1::ProblemKind::FailingLink,
        ProblemKind::CongestedLink => v1::ProblemKind::CongestedLink,
        ProblemKind::UnreadCounters => v1::ProblemKind::UnreadCounters,
        ProblemKind::Isolation => v1::ProblemKind::Isolation,
        ProblemKind::VirtualPorts => v1::ProblemKind::VirtualPorts,
        ProblemKind::Worker => v1::ProblemKind::Worker,
    }
}
