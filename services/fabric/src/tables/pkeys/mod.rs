//! P_Key tables, and their enforcement by the switch ports that face hosts.

pub mod isolation;
mod layout;
mod roster;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use weft_mad::{PKey, PKeyBlock, PortGuid, PortNumber};

use self::layout::{arrange, keys_of};
use self::roster::Roster;
use crate::policy::Enforcement;
use crate::{Fabric, Node, NodeId, Policy, Port, PortId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Blocks that differ, by number. Those that let the master serve the SA come first.
    pub writes: Vec<(PortId, u16, PKeyBlock)>,
    /// The inbound and outbound bits of the switch ports that show other ones. Set them after the writes.
    pub enforce: BTreeMap<PortId, (bool, bool)>,
    /// All of them, so there may be one for each port.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// Where a member lacks a key, its end port, even if the full table is that of its switch port.
    pub port: PortId,
    /// The base keys of the partitions that the port is meant to be in, and cannot use.
    pub lacks: Vec<PKey>,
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
    let mut planner = Planner { fabric, plan: Plan::default(), lax_switches: BTreeSet::new() };
    if policy.manages_partitions() {
        planner.manage(policy);
    } else {
        planner.preserve();
    }
    let mut plan = planner.plan;
    let own = [fabric.local, fabric.local.and_then(|local| guard(fabric, local))];
    plan.writes.sort_by_key(|&(port, ..)| !own.contains(&Some(port)));
    plan
}

/// A port whose table is not the factory's, while the policy says nothing of partitions. The first partition that it
/// gets takes those keys away.
pub fn port_with_unknown_partitions(fabric: &Fabric, policy: &Policy) -> Option<PortId> {
    let is_foreign = |key: PKey| key != PKey::DEFAULT.full();
    let mut ports = end_ports(fabric).take_while(|_| !policy.manages_partitions());
    ports.find(|(.., port)| port.held_pkeys().any(is_foreign)).map(|(id, ..)| id)
}

/// The port that someone means who lists an adapter's node GUID, unless that is or may be a port's GUID too.
pub fn port_meant_by_node(fabric: &Fabric, id: NodeId) -> Option<(PortId, PortGuid)> {
    let node = fabric.node(id);
    // Where a port shares the node's GUID it is the first, whose GUID is not known while it has no link.
    let first = node.ports.get(1)?.guid?;
    let is_a_ports = node.ports.iter().any(|port| port.guid == Some(PortGuid(node.guid().0)));
    (!is_a_ports).then_some((id.port(PortNumber(1)), first))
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
            port.function_guids().for_each(|function| self.find_function(&roster, id, function));
            let held = port.pkeys.as_deref().map(|present| {
                let first = entitlement.index0(present);
                keys_of(&self.fill(id, id, present, &entitlement.keys, first))
            });
            // A host that hides its table is held to its entitlement all the same.
            if let Some(guard) = guard(fabric, id) {
                self.enforce(id, guard, policy, &held.unwrap_or(entitlement.keys));
            }
        }
        self.find_node_guids(&roster);
        // A port that once faced a host would go on filtering the traffic of a whole switch.
        for (id, node) in fabric.switches() {
            for (port, number) in node.ports.iter().zip((0..=u8::MAX).map(PortNumber)) {
                if is_enforcing(port) && port.peer.is_some_and(|peer| fabric.node(peer.node).is_switch()) {
                    self.plan.enforce.insert(id.port(number), (false, false));
                }
            }
        }
    }

    fn find_function(&mut self, roster: &Roster<'_>, id: PortId, function: PortGuid) {
        let lacks = roster.listing(function);
        if !lacks.is_empty() {
            let cause = format!(
                "has the virtual function {function}, which partition {} lists; Weft writes the P_Keys of physical \
                 ports only, so list the port's GUID instead",
                name_first(&lacks)
            );
            self.report(id, lacks, &cause);
        }
    }

    /// A node's GUID looks like its port's, and listing it by mistake would leave the host out in silence.
    fn find_node_guids(&mut self, roster: &Roster<'_>) {
        let mut port_guids = None;
        for (node_id, node) in self.fabric.nodes() {
            let Some((id, guid)) = port_meant_by_node(self.fabric, node_id) else { continue };
            let mistaken = PortGuid(node.guid().0);
            let mut lacks = roster.listing(mistaken);
            if lacks.is_empty() {
                continue;
            }
            let all = || end_ports(self.fabric).filter_map(|(.., port)| port.guid).collect::<BTreeSet<_>>();
            let keys = roster.entitlement(guid, node.info.node_type()).keys;
            lacks.retain(|&listed| keys.iter().all(|key| key.base() != listed));
            if !lacks.is_empty() && !port_guids.get_or_insert_with(all).contains(&mistaken) {
                let cause = format!(
                    "lacks partition {}, which lists its node's GUID {mistaken}; list the port's GUID {guid} instead",
                    name_first(&lacks)
                );
                self.report(id, lacks, &cause);
            }
        }
    }

    fn enforce(&mut self, member: PortId, guard: PortId, policy: &Policy, keys: &[PKey]) {
        let directions = policy.enforcement;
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
            let has_partitions = policy.file_partitions.is_some() || !policy.api_partitions.is_empty();
            if possible == (false, false) && has_partitions && self.lax_switches.insert(guard.node) {
                let cause = "cannot enforce partitions, so the switch's hosts are trusted to keep to them; turn \
                             partition enforcement off to accept that";
                self.report(guard.node.port(PortNumber::MANAGEMENT), Vec::new(), cause);
            }
            let Some(present) = &port.pkeys else { return };
            self.fill(member, guard, present, keys, None);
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
            let cause = "has partitions that Weft was not told of; all such are left alone, and new hosts get none, \
                         until a partitions file is applied";
            self.report(example, Vec::new(), cause);
        }
    }

    fn add_default_key(&mut self, id: PortId) {
        let open = PKey::DEFAULT.full();
        if let Some(present) = self.fabric.port(id).pkeys.as_deref().filter(|table| !table.contains(&open)) {
            let mut wanted = keys_of(present);
            wanted.retain(|&key| key != PKey::DEFAULT);
            wanted.push(open);
            self.fill(id, id, present, &wanted, None);
        }
    }

    /// Plans the writes that put `member`'s keys in the table of `id`, and returns the table as it will be.
    fn fill(
        &mut self,
        member: PortId,
        id: PortId,
        present: &[PKey],
        wanted: &[PKey],
        first: Option<PKey>,
    ) -> Vec<PKey> {
        let layout = arrange(present, wanted, first);
        let blocks = present.chunks(PKeyBlock::KEYS).zip(layout.table.chunks(PKeyBlock::KEYS));
        for ((old, new), number) in blocks.zip(0..) {
            if old != new {
                self.plan.writes.push((id, number, PKeyBlock::new(new)));
            }
        }
        if !layout.left_out.is_empty() {
            let mut lacks: Vec<_> = layout.left_out.iter().map(|key| key.base()).collect();
            lacks.dedup();
            let through = match id == member {
                true => String::new(),
                false => format!("is cabled to {}, which ", self.fabric.describe(id)),
            };
            let cause = format!(
                "{through}has room for {} P_Keys, so it lacks partition {}; take the host out of some",
                present.len(),
                name_first(&lacks)
            );
            self.report(member, lacks, &cause);
        }
        layout.table
    }

    fn report(&mut self, port: PortId, lacks: Vec<PKey>, cause: &str) {
        self.plan.problems.push(Problem {
            port,
            lacks,
            message: format!("{} {cause}", self.fabric.describe(port)),
        });
    }
}

fn name_first(keys: &[PKey]) -> String {
    match keys {
        [] => String::new(),
        [key] => key.to_string(),
        [key, rest @ ..] => format!("{key} and {} more", rest.len()),
    }
}
