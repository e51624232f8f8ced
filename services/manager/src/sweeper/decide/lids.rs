//! Puts the present ports' case to the LID allocator.

use weft_fabric::lids::{Allocation, Claim, LidError, allocate};
use weft_fabric::{Fabric, LidMap, Policy, PortId};
use weft_mad::{Lid, Lmc, PortGuid, PortState, SwitchInfo};

/// With `adopt`, every running port's own LID counts for more than the map.
pub fn allocation(fabric: &Fabric, policy: &Policy, lids: &LidMap, adopt: bool) -> Allocation {
    let manager = manager_lid(fabric, lids);
    let mut ports: Vec<PortId> = fabric.end_ports().map(|(id, _)| id).collect();
    // A leaf's hosts get neighbouring LIDs, so that a change of their routes touches few forwarding blocks.
    ports.sort_by_cached_key(|&id| {
        let node = fabric.node(id.node);
        let place = fabric.key(fabric.port(id).peer.unwrap_or(id));
        (Some(id) != fabric.local, node.is_switch(), node.is_aggregation_node(), place)
    });
    let claim = |id: PortId| {
        let (node, port) = (fabric.node(id.node), fabric.port(id));
        let info = port.info?;
        let takes_lmc = !node.is_switch()
            || policy.lmc_on_switches && node.switch_info().is_some_and(SwitchInfo::enhanced_port0);
        Some(Claim {
            port: port.guid?,
            lmc: if takes_lmc { policy.lmc } else { Lmc(0) },
            live: Some(info.lid()).filter(|lid| lid.is_unicast()),
            running: info.state() >= PortState::ARMED,
            foreign: adopt || Some(info.master_sm_lid()) != manager,
        })
    };
    let claims: Vec<Claim> = ports.into_iter().filter_map(claim).collect();
    let capacities =
        fabric.switches().filter_map(|(_, node)| node.switch_info()?.linear_fdb_cap().checked_sub(1));
    let last = capacities.map(Lid).fold(Lid::LAST_UNICAST, Lid::min);
    allocate(&claims, lids, &policy.pinned_lids, last)
}

/// The map as it would be, and the ports that would get no LID.
pub fn decided(
    fabric: &Fabric,
    policy: &Policy,
    lids: &LidMap,
    adopt: bool,
) -> (LidMap, Vec<(PortGuid, LidError)>) {
    let (allocation, mut lids) = (allocation(fabric, policy, lids, adopt), lids.clone());
    allocation.apply(&mut lids);
    (lids, allocation.errors)
}

/// How many ports hold another LID than `lids` gives them.
pub fn moved(fabric: &Fabric, lids: &LidMap) -> usize {
    let ports =
        fabric.end_ports().filter_map(|(_, port)| Some((port.lids()?, lids.get(&port.guid?.into())?)));
    ports.filter(|(live, wanted)| live.base != wanted.base).count()
}

pub fn manager_lid(fabric: &Fabric, lids: &LidMap) -> Option<Lid> {
    Some(lids.get(&fabric.port(fabric.local?).guid?.into())?.base)
}
