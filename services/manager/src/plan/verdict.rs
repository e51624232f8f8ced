//! Whether the ports that a command concerns show it. Another port's trouble is not its failure.

use std::collections::BTreeSet;

use weft_fabric::policy::Selector;
use weft_fabric::{Fabric, Policy, PortId, PortKey};
use weft_mad::{NodeType, PKey, PortGuid, PortNumber, PortState};

use super::{Findings, health, holds};
use crate::model::{Cause, Hold, Model, Part, Unmet, Why};
use crate::values::Subject;

/// More reasons than these are counted.
const NAMED_REASONS: usize = 20;

#[derive(Clone, Debug)]
pub struct Expectation {
    pub subject: Subject,
    /// Of its change. `None` for a command that changed nothing, as when it is repeated.
    pub number: Option<u64>,
    /// One end of each link that it takes down, and that must be Active again.
    pub resets: Vec<PortKey>,
    /// Whether every held port keeps it from being applied.
    pub concerns_holds: bool,
}

/// The command is applied if there are no reasons.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// Each names a port, and what it lacks.
    pub reasons: Vec<String>,
    /// Whether waiting may yet help with all of them.
    pub may_change: bool,
}

/// `model` and `findings` are those after a whole pass with the command.
pub fn judge(model: &Model, policy: &Policy, findings: &Findings, expected: &Expectation) -> Verdict {
    let judge = Judge::new(model, expected);
    let fabric = &model.fabric;
    let (mut lasting, mut passing) = (BTreeSet::new(), BTreeSet::new());

    for (key, part, unmet) in model.pending.unmet() {
        if let Some(port) = fabric.find_port(key).filter(|&port| judge.concerns(port, part, unmet)) {
            let reason = format!("{} {}", fabric.describe(port), health::failure(part, unmet.why));
            if unmet.is_persistent() { &mut lasting } else { &mut passing }.insert(reason);
        }
    }
    for (&key, hold) in &model.pending.holds {
        if expected.concerns_holds || fabric.find_port(key).is_some_and(|port| judge.is_kept_by(port, hold)) {
            lasting.insert(format!("{}; {}", holds::describe(fabric, key, hold), holds::REMEDY));
        }
    }
    for &key in &expected.resets {
        let port = fabric.find_port(key);
        let is_active = port.and_then(|port| fabric.port(port).state()) == Some(PortState::ACTIVE);
        if !is_active || model.pending.links.contains_key(&key) {
            let name = port.map_or_else(|| format!("port {key}"), |port| fabric.describe(port));
            passing.insert(format!("the link at {name} has not come back"));
        }
    }
    lasting.extend(judge.shortfalls(policy, findings));

    let may_change = lasting.is_empty();
    let mut reasons = Vec::from_iter(lasting.into_iter().chain(passing));
    if let unnamed @ 1.. = reasons.len().saturating_sub(NAMED_REASONS) {
        reasons.splice(NAMED_REASONS.., [format!("and {unnamed} more")]);
    }
    Verdict { reasons, may_change }
}

struct Judge<'a> {
    model: &'a Model,
    expected: &'a Expectation,
    /// Both ends of the link that is the subject.
    ends: Vec<PortId>,
}

impl<'a> Judge<'a> {
    fn new(model: &'a Model, expected: &'a Expectation) -> Self {
        let port = match expected.subject {
            Subject::Link(key) => model.fabric.find_port(key),
            _ => None,
        };
        let ends = port.into_iter().chain(port.and_then(|port| model.fabric.port(port).peer)).collect();
        Self { model, expected, ends }
    }

    fn concerns(&self, port: PortId, part: Part, unmet: &Unmet) -> bool {
        let fabric = &self.model.fabric;
        let is_own = unmet.cause.is_some_and(|cause| Some(cause.number) == self.expected.number);
        match &self.expected.subject {
            Subject::Nothing => false,
            Subject::Subnet => {
                let is_blamed = |cause: Cause| {
                    cause.is_subnet_wide && self.expected.number.is_none_or(|number| cause.number >= number)
                };
                unmet.why == Why::Unsent || unmet.cause.is_some_and(is_blamed)
            }
            Subject::Link(_) if part.is_forwarding() => is_own || self.sends_to_subject(port),
            Subject::Link(_) => self.ends.contains(&port) && !part.is_pkeys(),
            Subject::Lid(guid) => is_own || part == Part::Settings && fabric.port(port).guid == Some(*guid),
            Subject::Partition { members, .. } => {
                // Only a switch port's settings have to do with partitions: they enforce them.
                let is_about_keys =
                    part.is_pkeys() || part == Part::Settings && fabric.port(port).guid.is_none();
                let is_owed = is_own || self.expected.number.is_none() && unmet.cause.is_some();
                let is_member = || covers(fabric, members, host_at(fabric, port));
                is_about_keys
                    && if members.is_empty() { is_owed || unmet.why == Why::Unsent } else { is_member() }
            }
        }
    }

    /// Whether the switch of `port` could be sending traffic into the link or the switch that is the subject.
    fn sends_to_subject(&self, port: PortId) -> bool {
        let neighbours = || self.model.fabric.node(port.node).ports.iter().filter_map(|port| port.peer);
        self.ends.iter().any(|end| match end.number {
            PortNumber::MANAGEMENT => neighbours().any(|peer| peer.node == end.node),
            _ => end.node == port.node,
        })
    }

    fn is_kept_by(&self, port: PortId, hold: &Hold) -> bool {
        let fabric = &self.model.fabric;
        match &self.expected.subject {
            Subject::Link(_) => hold.link && self.ends.contains(&port),
            Subject::Lid(guid) => hold.lids && fabric.port(port).guid == Some(*guid),
            Subject::Partition { key, members } => hold.pkeys.as_ref().is_some_and(|table| {
                let is_concerned = covers(fabric, members, port)
                    || members.is_empty() && table.iter().any(|held| held.base() == *key);
                is_concerned && !hold.revoked.contains(key)
            }),
            Subject::Nothing | Subject::Subnet => false,
        }
    }

    /// What the command asks for, and no write could give.
    fn shortfalls(&self, policy: &Policy, findings: &Findings) -> Vec<String> {
        let (model, fabric) = (self.model, &self.model.fabric);
        let no_routes = || health::routing_failure(model).map(|problem| problem.message);
        match &self.expected.subject {
            Subject::Nothing => Vec::new(),
            Subject::Subnet => no_routes().into_iter().collect(),
            Subject::Link(_) => {
                let settings = self.ends.iter().filter_map(|&end| policy.ports.get(&fabric.key(end)));
                let is_limited =
                    settings.into_iter().any(|it| it.mtu.is_some() || it.operational_vls.is_some());
                let differing = match self.ends[..] {
                    [one, other] if is_limited => health::differing(model, policy, one, other),
                    _ => None,
                };
                no_routes().into_iter().chain(differing.map(|problem| problem.message)).collect()
            }
            Subject::Lid(guid) => lacks_pinned_lid(fabric, policy, *guid).into_iter().collect(),
            Subject::Partition { key, members } => {
                let is_concerned = |(port, lacks, _): &&(PortKey, Vec<PKey>, String)| {
                    let is_member = |port| members.is_empty() || covers(fabric, members, port);
                    lacks.contains(key) && fabric.find_port(*port).is_some_and(is_member)
                };
                findings.shortfalls.iter().filter(is_concerned).map(|(.., reason)| reason.clone()).collect()
            }
        }
    }
}

fn lacks_pinned_lid(fabric: &Fabric, policy: &Policy, guid: PortGuid) -> Option<String> {
    let pin = *policy.pinned_lids.get(&guid)?;
    let (id, port) = fabric.end_ports().find(|(_, port)| port.guid == Some(guid))?;
    let has_it = port.lids().is_some_and(|range| range.base == pin);
    (!has_it).then(|| format!("{} does not have LID {pin}", fabric.describe(id)))
}

/// The end port whose keys `port` holds: itself, or the one that it faces.
fn host_at(fabric: &Fabric, port: PortId) -> PortId {
    fabric.port(port).peer.filter(|_| fabric.port(port).guid.is_none()).unwrap_or(port)
}

fn covers(fabric: &Fabric, members: &[Selector], port: PortId) -> bool {
    let (node, Some(guid)) = (fabric.node(port.node), fabric.port(port).guid) else { return false };
    members.iter().any(|selector| match *selector {
        Selector::All => true,
        Selector::Adapters => node.info.node_type() == NodeType::ADAPTER,
        Selector::Switches => node.is_switch(),
        Selector::Routers => node.info.node_type() == NodeType::ROUTER,
        Selector::Manager => fabric.local == Some(port),
        // The GUID of a node or of a virtual function is no member, and its port is named as lacking the key.
        Selector::Port(member) => {
            member == guid
                || member.0 == node.guid().0
                || fabric.port(port).function_guids().any(|it| it == member)
        }
    })
}
