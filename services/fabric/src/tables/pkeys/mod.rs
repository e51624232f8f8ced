//! P_Key tables, and their enforcement by the switch ports that face hosts.

mod layout;
mod roster;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use weft_mad::{PKey, PKeyBlock, PortNumber};

use self::layout::{arrange, keys_of};
use self::roster::Roster;
use crate::policy::Enforcement;
use crate::{Fabric, Node, NodeId, Policy, Port, PortId};

/// More than these are counted and not named, so that one bad change does not bury the status.
const NAMED_PROBLEMS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Blocks that differ, by number. Those that let the master serve the SA come first.
    pub writes: Vec<(PortId, u16, PKeyBlock)>,
    /// The inbound and outbound bits of the switch ports that show other ones. Set them after the writes.
    pub enforce: BTreeMap<PortId, (bool, bool)>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub port: PortId,
    /// Names the port, the cause and the remedy.
    pub message: String,
}

/// The ports whose tables `plan` needs, and does not have yet.
pub fn ports_to_read(fabric: &Fabric, policy: &Policy) -> Vec<PortId> {
    let mut ports = Vec::new();
    for (id, _, _) in end_ports(fabric) {
        let is_ours = if policy.manages_partitions() {
            policy.enforcement != Enforcement::Off
        } else {
            fabric.local == Some(id)
                && guard(fabric, id).is_some_and(|guard| is_enforcing(fabric.port(guard)))
        };
        let guard = if is_ours { guard(fabric, id) } else { None };
        ports.extend([id].into_iter().chain(guard).filter(|&id| {
            fabric.port(id).pkeys.is_none() && fabric.node(id.node).pkey_capacity(id.number) > 0
        }));
    }
    ports
}

/// What must change, judging by the tables that are known.
pub fn plan(fabric: &Fabric, policy: &Policy) -> Plan {
    let mut planner = Planner { fabric, plan: Plan::default(), unnamed: 0, lax_switches: BTreeSet::new() };
    if policy.manages_partitions() {
        planner.manage(policy);
    } else {
        planner.preserve();
    }
    let Planner { mut plan, unnamed, .. } = planner;
    if let Some(last) = plan.problems.last_mut().filter(|_| unnamed > 0) {
        last.message += &format!(" ({unnamed} more ports have problems with their P_Keys)");
    }
    let own = [fabric.local, fabric.local.and_then(|local| guard(fabric, local))];
    plan.writes.sort_by_key(|&(port, ..)| !own.contains(&Some(port)));
    plan
}

/// `Fabric::end_ports` without its walk over switches' external ports, which are most of a fabric.
fn end_ports(fabric: &Fabric) -> impl Iterator<Item = (PortId, &Node, &Port)> {
    fabric.nodes().flat_map(|(id, node)| {
        let ports = node.ports.iter().zip((0..=u8::MAX).map(PortNumber));
        let candidates = ports.take(if node.is_switch() { 1 } else { usize::MAX });
        candidates
            .filter(|(port, _)| port.guid.is_some())
            .map(move |(port, number)| (id.port(number), node, port))
    })
}

/// The switch port that faces the end port `id`.
fn guard(fabric: &Fabric, id: PortId) -> Option<PortId> {
    fabric.port(id).peer.filter(|peer| fabric.node(peer.node).is_switch())
}

fn enforcement(port: &Port) -> Option<(bool, bool)> {
    port.info
        .as_ref()
        .map(|info| (info.partition_enforcement_inbound(), info.partition_enforcement_outbound()))
}

fn is_enforcing(port: &Port) -> bool {
    enforcement(port).is_some_and(|(inbound, outbound)| inbound || outbound)
}

struct Planner<'a> {
    fabric: &'a Fabric,
    plan: Plan,
    unnamed: usize,
    /// Those that were reported as unable to enforce.
    lax_switches: BTreeSet<NodeId>,
}

impl Planner<'_> {
    fn manage(&mut self, policy: &Policy) {
        let fabric = self.fabric;
        let roster = Roster::new(policy, fabric.local.and_then(|local| fabric.port(local).guid));
        for (id, node, port) in end_ports(fabric) {
            let Some(guid) = port.guid else { continue };
            let entitlement = roster.entitlement(guid, node.info.node_type());
            let held = port.pkeys.as_deref().map(|present| {
                let incumbent = entitlement.first.iter().find(|key| present.first() == Some(key));
                // The default key sorts last.
                let first = incumbent.or(entitlement.first.first()).or(entitlement.keys.last());
                keys_of(&self.fill(id, present, &entitlement.keys, first.copied()))
            });
            // A host that hides its table is held to its entitlement all the same.
            if let Some(guard) = guard(fabric, id) {
                self.enforce(guard, policy.enforcement, &held.unwrap_or(entitlement.keys));
            }
        }
        // A port that once faced a host would go on filtering the traffic of a whole switch.
        for (id, node) in fabric.switches() {
            for (port, number) in node.ports.iter().zip((0..=u8::MAX).map(PortNumber)) {
                if is_enforcing(port) && port.peer.is_some_and(|peer| fabric.node(peer.node).is_switch()) {
                    self.plan.enforce.insert(id.port(number), (false, false));
                }
            }
        }
    }

    fn enforce(&mut self, guard: PortId, directions: Enforcement, keys: &[PKey]) {
        let (node, port) = (self.fabric.node(guard.node), self.fabric.port(guard));
        let Some(switch) = node.switch_info() else { return };
        let has_table = switch.partition_enforcement_cap() > 0;
        let inbound = matches!(directions, Enforcement::Both | Enforcement::Inbound);
        let outbound = matches!(directions, Enforcement::Both | Enforcement::Outbound);
        let possible = (
            inbound && has_table && switch.inbound_enforcement_cap(),
            outbound && has_table && switch.outbound_enforcement_cap(),
        );
        if directions != Enforcement::Off {
            if possible == (false, false) && self.lax_switches.insert(guard.node) {
                self.report(guard.node.port(PortNumber::MANAGEMENT), || {
                    "cannot enforce partitions, so the switch's hosts are trusted to keep to them; turn \
                     partition enforcement off to accept that"
                        .to_owned()
                });
            }
            let Some(present) = &port.pkeys else { return };
            self.fill(guard, present, keys, None);
        }
        if enforcement(port).is_some_and(|shown| shown != possible) {
            self.plan.enforce.insert(guard, possible);
        }
    }

    /// Without a policy, any table but the factory's is someone's isolation, which is not ours to undo.
    fn preserve(&mut self) {
        let fabric = self.fabric;
        let open = PKey::DEFAULT.full();
        let mut isolated = None;
        for (id, _, port) in end_ports(fabric) {
            let Some(present) = port.pkeys.as_deref() else { continue };
            // No early exit, so that it compiles to vector instructions: this runs on every port at each event.
            let (has_open, has_other) = present.iter().fold((false, false), |(has_open, has_other), &key| {
                (has_open | (key == open), has_other | ((key != open) & !key.is_empty()))
            });
            if has_other {
                isolated = isolated.or(Some(id));
            }
            if fabric.local == Some(id) || !(has_open || has_other) {
                self.add_default_key(id);
            }
        }
        let own_guard = fabric.local.and_then(|local| guard(fabric, local));
        if let Some(guard) = own_guard.filter(|&guard| is_enforcing(fabric.port(guard))) {
            self.add_default_key(guard);
        }
        if let Some(example) = isolated {
            self.report(example, || {
                "has partitions that Weft was not told of; all such are left alone, and new hosts get none, \
                 until a partitions file is applied"
                    .to_owned()
            });
        }
    }

    fn add_default_key(&mut self, id: PortId) {
        let open = PKey::DEFAULT.full();
        if let Some(present) = self.fabric.port(id).pkeys.as_deref().filter(|table| !table.contains(&open)) {
            let mut wanted = keys_of(present);
            wanted.retain(|&key| key != PKey::DEFAULT);
            wanted.push(open);
            self.fill(id, present, &wanted, None);
        }
    }

    /// Plans the writes that put `wanted` in a table, and returns the table as it will be.
    fn fill(&mut self, id: PortId, present: &[PKey], wanted: &[PKey], first: Option<PKey>) -> Vec<PKey> {
        let layout = arrange(present, wanted, first);
        let blocks = present.chunks(PKeyBlock::KEYS).zip(layout.table.chunks(PKeyBlock::KEYS));
        for ((old, new), number) in blocks.zip(0..) {
            if old != new {
                self.plan.writes.push((id, number, PKeyBlock::new(new)));
            }
        }
        if let [key, rest @ ..] = &layout.left_out[..] {
            self.report(id, || {
                let others =
                    if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
                format!(
                    "has room for {} P_Keys, so it lacks partition {}{others}; take the host out of some",
                    present.len(),
                    key.base()
                )
            });
        }
        layout.table
    }

    fn report(&mut self, port: PortId, cause: impl FnOnce() -> String) {
        if self.plan.problems.len() < NAMED_PROBLEMS {
            let message = format!("{} {}", self.fabric.describe(port), cause());
            self.plan.problems.push(Problem { port, message });
        } else {
            self.unnamed += 1;
        }
    }
}
