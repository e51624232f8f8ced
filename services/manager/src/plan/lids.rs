//! Puts the present ports' case to the LID allocator.

use std::cell::LazyCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use weft_fabric::lids::{Allocation, Claim, allocate};
use weft_fabric::{Fabric, LidMap, LidOwner, LidRange, Policy, PortId};
use weft_mad::{Lid, Lmc, PortState, SwitchInfo};

use crate::model::Model;
use crate::values::report::{Problem, ProblemKind};

/// With `adopt`, every running port's own LID counts for more than the map.
pub fn allocation(model: &Model, policy: &Policy, lids: &LidMap, adopt: bool) -> Allocation {
    let is_held = |port| model.pending.holds.get(&model.fabric.key(port)).is_some_and(|hold| hold.lids);
    allocation_keeping(&model.fabric, policy, lids, adopt, is_held)
}

/// The running ports that `keeps` names keep their LIDs, whatever the pins and the LMC say.
pub fn allocation_keeping(
    fabric: &Fabric,
    policy: &Policy,
    lids: &LidMap,
    adopt: bool,
    keeps: impl Fn(PortId) -> bool,
) -> Allocation {
    let manager = manager_lid(fabric, lids);
    let kept = |id| running_lids(fabric, id).filter(|_| keeps(id));
    let mut ports: Vec<PortId> = fabric.addressed_ports().map(|(id, _)| id).collect();
    // A leaf's hosts get neighbouring LIDs, so that a change of their routes touches few forwarding blocks.
    ports.sort_by_cached_key(|&id| {
        let node = fabric.node(id.node);
        let place = fabric.key(fabric.port(id).peer.unwrap_or(id));
        (kept(id).is_none(), Some(id) != fabric.local, node.is_switch(), node.is_aggregation_node(), place)
    });
    let mut pinned = policy.pinned_lids.clone();
    let keepers = ports.iter().map_while(|&id| Some((fabric.port(id).guid?, kept(id)?)));
    for (guid, range) in keepers.filter(|_| !policy.pinned_lids.is_empty()) {
        pinned.retain(|&owner, &mut lid| owner != guid && !(range.base..=range.last()).contains(&lid));
    }
    let claim = |id: PortId| {
        let (node, port) = (fabric.node(id.node), fabric.port(id));
        let info = port.info?;
        let takes_lmc = !node.is_switch()
            || policy.lmc_on_switches && node.switch_info().is_some_and(SwitchInfo::enhanced_port0);
        Some(Claim {
            port: port.guid?,
            lmc: kept(id).map_or(if takes_lmc { policy.lmc } else { Lmc(0) }, |range| range.lmc),
            live: Some(info.lid()).filter(|lid| lid.is_unicast()),
            running: info.state() >= PortState::ARMED,
            foreign: adopt || Some(info.master_sm_lid()) != manager,
        })
    };
    let claims: Vec<Claim> = ports.iter().copied().filter_map(claim).collect();
    let capacities =
        fabric.switches().filter_map(|(_, node)| node.switch_info()?.linear_fdb_cap().checked_sub(1));
    let last = capacities.map(Lid).fold(Lid::LAST_UNICAST, Lid::min);
    allocate(&claims, &virtual_claims(fabric, lids, adopt), lids, &pinned, last)
}

/// Where a virtual port's index is not known, it goes by this plus its LID.
const UNNUMBERED: u16 = 0x4000;

/// The LIDs that virtual ports say they hold. Where their answers cannot be believed, a takeover keeps every LID that
/// the switch sends to their port, and that is nobody else's.
fn virtual_claims(fabric: &Fabric, lids: &LidMap, adopt: bool) -> Vec<(LidOwner, Lid)> {
    let stored = LazyCell::new(|| FxHashSet::from_iter(lids.values().flat_map(|range| range.lids())));
    let mut claims = Vec::new();
    for (_, port) in fabric.addressed_ports().filter(|(_, port)| port.virtualization().is_some()) {
        let Some(guid) = port.guid else { continue };
        let claim = |virtual_port, lid| (LidOwner { port: guid, virtual_port }, lid);
        if let Some(answers) = port.virtual_ports() {
            let holders = answers.filter(|(_, answer)| answer.has_own_lid() && answer.lid().is_unicast());
            claims.extend(holders.map(|(index, answer)| claim(index, answer.lid())));
        } else if adopt
            && let Some(peer) = port.peer
            && let Some(switch) = &fabric.node(peer.node).switch
        {
            let top = switch.info.map_or(Lid::NONE, |info| info.linear_fdb_top().min(Lid::LAST_UNICAST));
            let sent_here = (1..=top.0).map(Lid).filter(|&lid| switch.linear.port(lid) == Some(peer.number));
            claims.extend(
                sent_here.filter(|lid| !stored.contains(lid)).map(|lid| claim(UNNUMBERED + lid.0, lid)),
            );
        }
    }
    claims
}

/// The map after `allocation`.
pub fn decided(lids: &Arc<LidMap>, allocation: &Allocation) -> Arc<LidMap> {
    let mut lids = lids.clone();
    if !allocation.changes.is_empty() {
        allocation.apply(Arc::make_mut(&mut lids));
    }
    lids
}

/// What a pass may go by while `decided` cannot be stored: a port whose entry would change keeps the LIDs that it
/// holds, and gets no others.
pub fn meanwhile(fabric: &Fabric, stored: &LidMap, decided: &LidMap) -> LidMap {
    let mut lids = decided.clone();
    lids.retain(|owner, range| stored.get(owner) == Some(range));
    let mut taken: FxHashSet<Lid> = lids.values().flat_map(|range| range.lids()).collect();
    for map in [decided, stored] {
        for (owner, range) in
            fabric.end_ports().filter_map(|(_, port)| Some((port.guid?.into(), port.lids()?)))
        {
            if map.get(&owner) == Some(&range) && range.lids().all(|lid| !taken.contains(&lid)) {
                taken.extend(range.lids());
                lids.entry(owner).or_insert(range);
            }
        }
    }
    lids
}

pub fn problems(fabric: &Fabric, allocation: &Allocation) -> Vec<Problem> {
    let problem = |(guid, error): &(_, _)| {
        let port = fabric.end_ports().find(|(_, port)| port.guid == Some(*guid)).map(|(id, _)| id);
        let name = port.map_or_else(|| format!("port {guid}"), |port| fabric.describe(port));
        let (port, message) = (port.map(|port| fabric.key(port)), format!("cannot address {name}: {error}"));
        Problem { kind: ProblemKind::NoLid, port, lost_peer: None, message }
    };
    allocation.errors.iter().map(problem).collect()
}

/// The ports that hold other LIDs than `lids` gives them: each with those that it holds, and those that it would get.
pub fn changed<'a>(
    fabric: &'a Fabric,
    lids: &'a LidMap,
) -> impl Iterator<Item = (PortId, LidRange, LidRange)> + 'a {
    let ports = fabric.addressed_ports();
    let ports = ports.filter_map(|(id, port)| Some((id, port.lids()?, *lids.get(&port.guid?.into())?)));
    ports.filter(|(_, live, wanted)| live != wanted)
}

/// The LIDs by which others may be talking to `port`.
pub fn running_lids(fabric: &Fabric, port: PortId) -> Option<LidRange> {
    let port = fabric.port(port);
    port.lids().filter(|_| port.state() >= Some(PortState::ARMED))
}

pub fn manager_lid(fabric: &Fabric, lids: &LidMap) -> Option<Lid> {
    Some(lids.get(&fabric.port(fabric.local?).guid?.into())?.base)
}
