//! A running host outranks a record. Where the stored policy may be older than the fabric, the running ports that it
//! would harm are held as they are until an operator consents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weft_fabric::tables::pkeys;
use weft_fabric::{Fabric, LidMap, Policy, PortId, PortKey};
use weft_mad::{KeyRule, MKey, PKey, PKeyBlock, PhysicalState, PortState, SubnetPrefix};

use super::lids;
use crate::model::{Hold, Model};
use crate::values::name_some;
use crate::values::report::{Problem, ProblemKind};

/// How far the stored policy is doubted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caution {
    /// It is what the operator wants, but another SM set the fabric up: nobody is renumbered, and no port that has
    /// partitions gets into more.
    Takeover,
    /// The store may have gone back in time: no running host's LIDs, P_Keys or link change.
    Restore,
}

/// The hosts' ports that others may be talking to.
pub fn running_hosts(fabric: &Fabric) -> impl Iterator<Item = PortId> {
    let hosts = fabric.end_ports().map(|(id, _)| id).filter(|id| !fabric.node(id.node).is_switch());
    hosts.filter(|&id| lids::running_lids(fabric, id).is_some())
}

/// The running ports that would get other LIDs, or be disabled.
pub fn of_ports(
    fabric: &Fabric,
    policy: &Policy,
    map: &Arc<LidMap>,
    caution: Caution,
) -> BTreeMap<PortKey, Hold> {
    let mut holds: BTreeMap<PortKey, Hold> = BTreeMap::new();
    let [wanted, kept] = [false, true]
        .map(|keeps| lids::decided(map, &lids::allocation_keeping(fabric, policy, map, true, |_| keeps)));
    for (port, live, _) in lids::changed(fabric, &wanted) {
        // Of two ports that share a LID, one has to move whatever the policy says.
        let could_stay = fabric.port(port).guid.and_then(|guid| kept.get(&guid.into())) == Some(&live);
        if could_stay && lids::running_lids(fabric, port).is_some() {
            holds.entry(fabric.key(port)).or_default().lids = true;
        }
    }
    for (&key, _) in policy.ports.iter().filter(|(_, settings)| settings.enabled == Some(false)) {
        let state = fabric.find_port(key).and_then(|port| fabric.port(port).state());
        if caution == Caution::Restore && state == Some(PortState::ACTIVE) {
            holds.entry(key).or_default().link = true;
        }
    }
    holds
}

/// The P_Key tables that `policy` would change, as they would be.
pub fn changed_tables(fabric: &Fabric, policy: &Policy) -> BTreeMap<PortId, Vec<PKey>> {
    let mut wanted: BTreeMap<PortId, Vec<PKey>> = BTreeMap::new();
    for (port, index, block) in pkeys::plan(fabric, policy).writes {
        let table = wanted
            .entry(port)
            .or_insert_with(|| fabric.port(port).pkeys.as_deref().unwrap_or_default().into());
        let slots = table.iter_mut().skip(usize::from(index) * PKeyBlock::KEYS);
        slots.zip(block.keys()).for_each(|(slot, key)| *slot = key);
    }
    wanted
}

/// The hosts whose P_Key tables are known, and would change in a way that `caution` rules out.
fn of_tables(fabric: &Fabric, policy: &Policy, caution: Caution) -> BTreeSet<PortId> {
    let is_harmed = |port: PortId, table: &[PKey]| {
        let held = BTreeSet::from_iter(fabric.port(port).held_pkeys());
        // The last master's port had keys that go with being the master.
        let was_master = fabric.port(port).info.is_some_and(|info| info.lid() == info.master_sm_lid());
        let is_new = |key: &PKey| !key.is_empty() && !held.contains(key) && !held.contains(&key.full());
        match caution {
            _ if fabric.local == Some(port) || fabric.node(port.node).is_switch() => false,
            Caution::Takeover => {
                table.iter().any(is_new) && held.iter().any(|&key| key != PKey::DEFAULT.full())
            }
            Caution::Restore => !was_master || table.iter().any(is_new),
        }
    };
    changed_tables(fabric, policy)
        .into_iter()
        .filter(|(port, table)| is_harmed(*port, table))
        .map(|(port, _)| port)
        .collect()
}

/// Holds the tables of those harmed hosts that `is_doubted` names.
pub fn hold_tables(
    model: &mut Model,
    policy: &Policy,
    caution: Caution,
    is_doubted: impl Fn(&PortKey) -> bool,
) {
    for port in of_tables(&model.fabric, policy, caution) {
        let key = model.fabric.key(port);
        if is_doubted(&key) {
            model.pending.holds.entry(key).or_default().pkeys = model.fabric.port(port).pkeys.clone();
        }
    }
}

/// For a preview: holds what a takeover of this fabric from another SM would, and returns the policy that it goes by.
pub fn assume_takeover(model: &mut Model, policy: &Policy, map: &Arc<LidMap>) -> Policy {
    let fabric = &model.fabric;
    let running = BTreeSet::from_iter(running_hosts(fabric).map(|port| fabric.key(port)));
    let subnet_prefix = kept_prefix(fabric, policy, Caution::Takeover).unwrap_or(policy.subnet_prefix);
    model.pending.holds.extend(of_ports(fabric, policy, map, Caution::Takeover));
    hold_tables(model, policy, Caution::Takeover, |port| running.contains(port));
    Policy { subnet_prefix, ..policy.clone() }
}

/// Ends the holds that have lost their reason, as after an operator has mended the policy.
pub fn review(model: &mut Model, policy: &Policy, map: &Arc<LidMap>) {
    if model.pending.holds.is_empty() {
        return;
    }
    let fabric = &model.fabric;
    let ports = of_ports(fabric, policy, map, Caution::Takeover);
    let tables = BTreeSet::from_iter(pkeys::plan(fabric, policy).writes.into_iter().map(|(port, ..)| port));
    model.pending.holds.retain(|key, hold| {
        let port = fabric.find_port(*key);
        let is_known = |port: &PortId| fabric.port(*port).pkeys.is_some();
        let is_disabled = port
            .and_then(|port| fabric.port(port).info)
            .is_some_and(|it| it.physical_state() == PhysicalState::DISABLED);
        hold.lids &= ports.get(key).is_some_and(|now| now.lids);
        hold.link &= policy.ports.get(key).is_some_and(|it| it.enabled == Some(false)) && !is_disabled;
        hold.pkeys.take_if(|_| port.filter(is_known).is_some_and(|port| !tables.contains(&port)));
        hold.lids || hold.link || hold.pkeys.is_some()
    });
}

/// The prefix that most running hosts have, unless an operator has asked for another. The SA could not serve a part
/// of the hosts under a prefix of their own.
pub fn kept_prefix(fabric: &Fabric, policy: &Policy, caution: Caution) -> Option<SubnetPrefix> {
    if caution == Caution::Takeover && policy.subnet_prefix != SubnetPrefix::LINK_LOCAL {
        return None;
    }
    let mut counts: BTreeMap<SubnetPrefix, usize> = BTreeMap::new();
    for info in running_hosts(fabric).filter_map(|port| fabric.port(port).info) {
        *counts.entry(info.gid_prefix()).or_default() += 1;
    }
    counts.remove(&SubnetPrefix(0));
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(prefix, _)| prefix)
}

/// Whether most running hosts show the keys of `rule`, or hide theirs as they do from one who asks with another.
pub fn runs_with_m_keys(fabric: &Fabric, rule: &KeyRule) -> bool {
    let ports = running_hosts(fabric).map(|port| fabric.port(port));
    let ports = Vec::from_iter(ports.filter_map(|port| Some((port.guid, port.info?))));
    let keyed = ports.iter().filter(|(guid, info)| {
        info.m_key() == rule.key(*guid) || info.m_key() == MKey::NONE && info.m_key_protection() > 0
    });
    2 * keyed.count() > ports.len()
}

pub fn describe(fabric: &Fabric, key: PortKey, hold: &Hold) -> String {
    let name = fabric.find_port(key).map_or_else(|| format!("port {key}"), |port| fabric.describe(port));
    let kept = [(hold.lids, "LIDs"), (hold.pkeys.is_some(), "P_Keys"), (hold.link, "link")];
    let kept: Vec<_> = kept.into_iter().filter_map(|(is_kept, what)| is_kept.then_some(what)).collect();
    format!("{name} keeps its {}", kept.join(" and "))
}

pub const REMEDY: &str =
    "`weft resume --dry-run` shows what would change, and `weft resume --force` goes ahead";

pub fn problem(model: &Model) -> Option<Problem> {
    let held =
        Vec::from_iter(model.pending.holds.iter().map(|(&key, hold)| describe(&model.fabric, key, hold)));
    let message = format!("the stored policy would change running ports, so {}; {REMEDY}", name_some(&held));
    (!held.is_empty()).then(|| Problem::general(ProblemKind::HeldPorts, message))
}
