//! What is wrong with the fabric, in words. One cause is one problem.

use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::cabling::{Deviation, Difference};
use weft_fabric::{Fabric, Policy, PortId, PortKey};
use weft_mad::{NodeGuid, PortNumber};

use super::{ailments, holds, links, tenants};
use crate::model::{Model, Obstacle, Part, Why};
use crate::values::name_some;
use crate::values::report::{Problem, ProblemKind};

/// The differences from what is expected that are listed one by one. A plan for another fabric has one for every node.
const LISTED_DIFFERENCES: usize = 1000;

pub fn problems(model: &Model, policy: &Policy, differences: &[Difference]) -> Vec<Problem> {
    let fabric = &model.fabric;
    let mut problems = routing(model, policy);
    problems.extend(holds::problem(model));
    problems.extend(of_policy(fabric, policy));
    problems.extend(tenants::problems(fabric, policy));
    problems.extend(failed_writes(model));
    problems.extend(adaptive_routing(fabric));
    // A switch that has fallen silent is one problem, and not one for each of its cables.
    let lost = differences.iter().filter(|difference| difference.kind == Deviation::MissingSwitch);
    let silent: BTreeSet<_> = lost.flat_map(|switch| silent_ports(model, switch)).collect();
    let obstacles = model.obstacles.iter().filter(|(near, _)| !silent.contains(near));
    problems.extend(obstacles.filter_map(|(&key, it)| Some(obstacle(fabric, fabric.find_port(key)?, it))));
    problems.extend(model.flaps.held().filter_map(|key| Some(flapping(fabric, fabric.find_port(key)?))));
    problems.extend(ailments::problems(model));
    for (one, other) in fabric.links() {
        problems.extend(degraded(fabric, one, other).into_iter().chain(differing(model, policy, one, other)));
    }
    let mut unexpected = differences.iter().filter_map(|difference| unexpected(model, policy, difference));
    problems.extend(unexpected.by_ref().take(LISTED_DIFFERENCES));
    if unexpected.next().is_some() {
        let message =
            "the fabric differs from what is expected in more ways than are listed; see `weft expected diff`";
        problems.push(Problem::general(ProblemKind::Miscabled, message));
    }
    problems
}

pub fn routing_failure(model: &Model) -> Option<Problem> {
    let message =
        format!("no new routes are written, and no port is brought up: {}", model.routed.failure.as_ref()?);
    Some(Problem::general(ProblemKind::RoutingFailed, message))
}

pub fn routing(model: &Model, policy: &Policy) -> Vec<Problem> {
    let fallback =
        model.routed.summary.as_ref().filter(|summary| !summary.failures.is_empty()).map(|summary| {
            let failures: Vec<String> = summary.failures.iter().map(ToString::to_string).collect();
            let instead = match summary.engine {
                Some(engine) => format!("the {engine} engine routes the fabric"),
                None => "the tables that the switches had stay in use".to_owned(),
            };
            Problem::general(
                ProblemKind::RoutingFallback,
                format!("{instead}, since {}", failures.join("; ")),
            )
        });
    let roots = weft_routing::absent_roots(&model.fabric, &policy.routing);
    let roots = (!roots.is_empty()).then(|| {
        let roots = name_some(&Vec::from_iter(roots.iter().map(ToString::to_string)));
        let message = format!("no switch on the fabric has the root GUID {roots}; correct the list of roots");
        Problem::general(ProblemKind::Configuration, message)
    });
    routing_failure(model).or(fallback).into_iter().chain(roots).collect()
}

/// What an operator has set, and must not forget.
fn of_policy(fabric: &Fabric, policy: &Policy) -> Vec<Problem> {
    let mut problems = Vec::new();
    if policy.paused {
        let message =
            "writes are paused, so no change reaches a port and no fault is repaired; run `weft resume`";
        problems.push(Problem::general(ProblemKind::Paused, message));
    }
    if policy.has_tenants() && policy.keys.has_well_known_sa_key() {
        let message = "the SA_Key is one that every host knows, so any tenant can ask the SA as a trusted caller; \
                       apply a secret one with `weft apply --sa-key-file`";
        problems.push(Problem::general(ProblemKind::WeakKey, message));
    }
    for (&key, settings) in &policy.ports {
        let (state, remedy) = match (settings.enabled, settings.drained) {
            (Some(false), _) => ("disabled", "port enable"),
            (_, true) => ("drained", "undrain"),
            _ => continue,
        };
        let name = match fabric.find_port(key) {
            Some(port) if key.number == PortNumber::MANAGEMENT => switch_name(fabric, port),
            Some(port) => format!("the link at {}", fabric.describe(port)),
            None => format!("the absent port {key}"),
        };
        let message = format!("{name} is {state}; `weft {remedy} {key}` ends that");
        problems.push(Problem { kind: ProblemKind::Drained, port: Some(key), lost_peer: None, message });
    }
    problems
}

fn adaptive_routing(fabric: &Fabric) -> Option<Problem> {
    let adaptive = fabric
        .switches()
        .filter(|(_, node)| node.switch.as_ref().is_some_and(|it| it.is_adaptive == Some(true)));
    let names =
        Vec::from_iter(adaptive.map(|(_, node)| format!("\"{}\" ({})", node.description, node.guid())));
    (!names.is_empty()).then(|| {
        let message = format!(
            "adaptive routing is on in {}, so packets may leave the routes that Weft has verified; drain and reboot \
             each such switch",
            name_some(&names)
        );
        Problem::general(ProblemKind::AdaptiveRouting, message)
    })
}

fn switch_name(fabric: &Fabric, port: PortId) -> String {
    let node = fabric.node(port.node);
    format!("the switch \"{}\" ({})", node.description, node.guid())
}

fn silent_ports(model: &Model, difference: &Difference) -> Vec<PortKey> {
    let ports = difference.ports.iter().filter(|port| model.obstacles.get(port) == Some(&Obstacle::Silent));
    ports.copied().collect()
}

/// `None` where another problem already names the cause.
fn unexpected(model: &Model, policy: &Policy, difference: &Difference) -> Option<Problem> {
    let (fabric, Difference { subject, trouble, ports, .. }) = (&model.fabric, difference);
    let is_explained = |end: &PortKey| {
        let is_out_of_use =
            |port| policy.ports.get(port).is_some_and(|it| it.drained || it.enabled == Some(false));
        model.obstacles.contains_key(end) || is_out_of_use(end) || model.flaps.held().any(|held| held == *end)
    };
    let is_degraded = |&end: &PortKey| {
        fabric.find_port(end).and_then(|near| degraded(fabric, near, fabric.port(near).peer?)).is_some()
    };
    let kind = match difference.kind {
        Deviation::MissingCable | Deviation::MissingHost if ports.iter().any(is_explained) => return None,
        Deviation::Slower if ports.iter().any(is_degraded) => return None,
        Deviation::MissingSwitch => ProblemKind::LostSwitch,
        Deviation::MissingCable => ProblemKind::LostLink,
        Deviation::MissingHost => ProblemKind::MissingHost,
        Deviation::Slower => ProblemKind::DegradedLink,
        Deviation::Extra => ProblemKind::Unplanned,
        Deviation::Swapped | Deviation::WrongPort | Deviation::Replaced | Deviation::Unclear => {
            ProblemKind::Miscabled
        }
    };
    let message = if kind == ProblemKind::LostSwitch && !silent_ports(model, difference).is_empty() {
        format!("{subject} does not answer, though its links are up; check its firmware and its M_Key")
    } else if difference.kind <= Deviation::MissingHost {
        format!("{subject} {trouble}, or run `weft health --accept` if that is meant")
    } else {
        format!("{subject} {trouble}")
    };
    let is_cable = matches!(difference.kind, Deviation::MissingCable | Deviation::MissingHost);
    let lost_peer = ports.get(1).copied().filter(|_| is_cable);
    Some(Problem { kind, port: ports.first().copied(), lost_peer, message })
}

/// Such as "refuses its P_Keys (invalid field)".
pub fn failure(part: Part, why: Why) -> String {
    match why {
        Why::Silent => format!("does not acknowledge {part}"),
        Why::Refused(status) => format!("refuses {part} ({status})"),
        Why::Unread => format!("does not show {part}"),
        Why::HeldBack => format!("waits for {part}, until another port has taken its own"),
        Why::Unsent => format!("lacks {part}"),
    }
}

/// One for each node, unless it is already known not to answer.
fn failed_writes(model: &Model) -> Vec<Problem> {
    let fabric = &model.fabric;
    let mut by_node: BTreeMap<NodeGuid, Problem> = BTreeMap::new();
    for (key, part, unmet) in model.pending.unmet().filter(|(.., unmet)| unmet.why != Why::HeldBack) {
        if let Some(port) = fabric.find_port(key).filter(|&port| !model.is_silent(port)) {
            by_node.entry(key.node).or_insert_with(|| {
                let remedy =
                    if unmet.why == Why::Silent { "its M_Key and its firmware" } else { "its firmware" };
                let message =
                    format!("{} {}; check {remedy}", fabric.describe(port), failure(part, unmet.why));
                Problem::at(fabric, port, ProblemKind::RefusedWrite, message)
            });
        }
    }
    by_node.into_values().collect()
}

fn flapping(fabric: &Fabric, port: PortId) -> Problem {
    const AVOIDED: &str = "so routes avoid it where they can";
    if port.number == PortNumber::MANAGEMENT {
        let message = format!(
            "{} keeps rebooting, {AVOIDED}; check its power and its firmware",
            switch_name(fabric, port)
        );
        return Problem::at(fabric, port, ProblemKind::FlappingSwitch, message);
    }
    let name = fabric.describe(port);
    let message =
        format!("the link at {name} keeps going down or reporting errors, {AVOIDED}; replace its cable");
    Problem::at(fabric, port, ProblemKind::FlappingLink, message)
}

fn obstacle(fabric: &Fabric, exit: PortId, obstacle: &Obstacle) -> Problem {
    let node = match fabric.port(exit).peer {
        Some(far) => format!("{}, behind", fabric.describe(far)),
        None => "the node behind".into(),
    };
    let (kind, trouble) = match obstacle {
        Obstacle::Silent => {
            (ProblemKind::SilentNode, "does not answer; check its firmware and its M_Key".into())
        }
        Obstacle::Malformed => {
            (ProblemKind::SilentNode, "gives an impossible NodeInfo; check its firmware".into())
        }
        Obstacle::TooFar => (ProblemKind::SilentNode, "is more than 63 hops from the subnet manager".into()),
        Obstacle::Twin(twin) => (
            ProblemKind::DuplicateGuid,
            format!("has the GUID of {twin}, and is left out; give it one of its own"),
        ),
    };
    Problem::at(fabric, exit, kind, format!("{node} {} {trouble}", fabric.describe(exit)))
}

fn degraded(fabric: &Fabric, one: PortId, other: PortId) -> Option<Problem> {
    let (near, (best_width, best_speed)) = (fabric.port(one).info.as_ref()?, fabric.best_rate(one)?);
    let (width, speed) = (near.link_width_active(), fabric.speed(one).max(fabric.speed(other))?);
    (width.lanes()? < best_width.lanes()? || speed < best_speed).then(|| {
        let (from, to) = (fabric.describe(one), fabric.describe(other));
        let message = format!(
            "the link from {from} to {to} runs at {width} {speed}, and both ends allow {best_width} {best_speed}; check its cable"
        );
        Problem::at(fabric, one, ProblemKind::DegradedLink, message)
    })
}

/// A link that is about to be changed does not count.
pub fn differing(model: &Model, policy: &Policy, one: PortId, other: PortId) -> Option<Problem> {
    let fabric = &model.fabric;
    let ((mtu, lanes), wish) =
        (links::live_parameters(fabric, one, other)?, links::wish(fabric, policy, one)?);
    ((mtu, lanes) != (wish.mtu, wish.lanes) && !model.pending.links.contains_key(&fabric.key(one))).then(|| {
        let message = format!(
            "the link at {} has MTU {mtu} and {lanes} lanes, where policy gives MTU {} and {}; reset it to change them",
            fabric.describe(one),
            wish.mtu,
            wish.lanes
        );
        Problem::at(fabric, one, ProblemKind::LinkDiffers, message)
    })
}
