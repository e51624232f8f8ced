//! What is wrong with the fabric, in words.

use weft_fabric::{Fabric, Policy, PortId};
use weft_mad::Width;

use crate::sweeper::Sweeper;
use crate::sweeper::decide::{links, ports};
use crate::sweeper::view::Obstacle;
use crate::values::report::{Problem, ProblemKind};

impl Sweeper {
    /// Sorted.
    pub(in crate::sweeper) fn problems(&self) -> Vec<Problem> {
        let fabric = &self.view.fabric;
        let mut problems = self.leftovers.problems.clone();
        problems.extend(self.hindrance.iter().chain(&self.routed.problem).cloned());
        let obstacles = self.view.obstacles.iter();
        problems
            .extend(obstacles.filter_map(|(&key, it)| Some(obstacle(fabric, fabric.find_port(key)?, it))));
        for port in self.flaps.held().filter_map(|key| fabric.find_port(key)) {
            let message = format!(
                "the link at {} keeps going down or reporting errors, so routes avoid it where they can; replace its cable",
                fabric.describe(port)
            );
            problems.insert(at(fabric, port, ProblemKind::FlappingLink, message));
        }
        for (one, other) in fabric.links() {
            problems.extend(degraded(fabric, one, other));
            if !self.renewals.contains_key(&fabric.key(one)) {
                problems.extend(differing(fabric, &self.policy, one, other));
            }
        }
        problems.into_iter().collect()
    }
}

fn at(fabric: &Fabric, port: PortId, kind: ProblemKind, message: String) -> Problem {
    Problem { kind, port: Some(fabric.key(port)), message }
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
    at(fabric, exit, kind, format!("{node} {} {trouble}", fabric.describe(exit)))
}

fn degraded(fabric: &Fabric, one: PortId, other: PortId) -> Option<Problem> {
    let info = |port| fabric.port(port).info.as_ref();
    let (near, far) = (info(one)?, info(other)?);
    let (near_owner, far_owner) = (info(fabric.end_port_of(one))?, info(fabric.end_port_of(other))?);
    let widths = [near, far].map(|end| end.link_width_enabled().0 & end.link_width_supported().0);
    let best_width = Width(widths[0] & widths[1]).members().next_back()?;
    let is_allowed = |speed: &weft_mad::Speed| {
        [(near, near_owner), (far, far_owner)].iter().all(|(end, owner)| {
            end.enabled_speeds(owner).any(|it| it == *speed)
                && end.supported_speeds(owner).any(|it| it == *speed)
        })
    };
    let best_speed = near.supported_speeds(near_owner).rfind(is_allowed)?;
    let (width, speed) = (near.link_width_active(), fabric.speed(one).max(fabric.speed(other))?);
    (width.lanes()? < best_width.lanes()? || speed < best_speed).then(|| {
        let (from, to) = (fabric.describe(one), fabric.describe(other));
        let message = format!(
            "the link from {from} to {to} runs at {width} {speed}, and both ends allow {best_width} {best_speed}; check its cable"
        );
        at(fabric, one, ProblemKind::DegradedLink, message)
    })
}

fn differing(fabric: &Fabric, policy: &Policy, one: PortId, other: PortId) -> Option<Problem> {
    let ((mtu, lanes), wish) =
        (ports::live_parameters(fabric, one, other)?, links::wish(fabric, policy, one)?);
    ((mtu, lanes) != (wish.mtu, wish.lanes)).then(|| {
        let message = format!(
            "the link at {} has MTU {mtu} and {lanes} lanes, where policy gives MTU {} and {}; reset it to change them",
            fabric.describe(one),
            wish.mtu,
            wish.lanes
        );
        at(fabric, one, ProblemKind::LinkDiffers, message)
    })
}
