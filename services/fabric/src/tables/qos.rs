//! The SL-to-VL and arbitration tables that a port should hold.
//!
//! They depend on the port's OperationalVLs, so they are asked for after its link parameters are set.

use std::collections::BTreeSet;

use weft_mad::{Capabilities, NodeType, PortInfo, PortNumber, SlToVlTable, VirtualLanes, VlArbitrationBlock};

use crate::policy::LaneTables;
use crate::{Fabric, Policy, PortId};

/// On a switch, the table for packets that leave by `port`. `None` where nothing is to be written.
pub fn sl_to_vl(fabric: &Fabric, policy: &Policy, port: PortId) -> Option<SlToVlTable> {
    let (tables, info) = subject(fabric, policy, port)?;
    let lanes = usable_lanes(info);
    let fold = |lane| if lane == SlToVlTable::DROP { lane } else { lane % lanes };
    let has_table = fabric.port(fabric.end_port_of(port)).has(Capabilities::SL_MAPPING);
    has_table.then(|| SlToVlTable::new(tables.sl_to_vl.map(fold)))
}

/// By block number, as far as the port's tables go. Empty where nothing is to be written.
pub fn vl_arbitration(fabric: &Fabric, policy: &Policy, port: PortId) -> Vec<(u8, VlArbitrationBlock)> {
    let Some((tables, info)) = arbiter(fabric, policy, port) else { return Vec::new() };
    let lanes = usable_lanes(info);
    let mut blocks = Vec::new();
    for (numbers, entries, capacity) in [
        ([1, 2], &tables.low_arbitration, info.vl_arbitration_low_cap()),
        ([3, 4], &tables.high_arbitration, info.vl_arbitration_high_cap()),
    ] {
        let capacity = usize::from(capacity);
        for (number, first) in numbers.into_iter().zip((0..capacity).step_by(VlArbitrationBlock::ENTRIES)) {
            let folded =
                entries.iter().take(capacity).skip(first).map(|&(lane, weight)| (lane % lanes, weight));
            blocks.push((number, VlArbitrationBlock::new(folded)));
        }
    }
    blocks
}

/// PortInfo's VLHighLimit. `None` leaves it as it is.
pub fn high_limit(fabric: &Fabric, policy: &Policy, port: PortId) -> Option<u8> {
    arbiter(fabric, policy, port).map(|(tables, _)| tables.high_limit)
}

/// The service levels that `multi-lane` may give to paths, in the order in which it takes them. On every link between
/// switches, each has a lane that gets a share of the link, and that neither another of them nor multicast is on.
///
/// `lanes` gives the number of lanes on the link between two ports.
pub fn routing_levels(
    fabric: &Fabric,
    policy: &Policy,
    lanes: impl Fn(PortId, PortId) -> Option<VirtualLanes>,
) -> Vec<u8> {
    let Some(qos) = policy.routing.place_of_multi_lane().and(policy.lane_tables()) else { return Vec::new() };
    let mut kinds = BTreeSet::new();
    // No loop runs through a host's link, and what one host says of itself must not change the levels of all.
    let is_trunk =
        |&(one, other): &(PortId, PortId)| [one, other].iter().all(|end| fabric.node(end.node).is_switch());
    for (id, peer) in fabric.links().filter(is_trunk).flat_map(|(one, other)| [(one, other), (other, one)]) {
        let known = fabric.port(id).info.zip(fabric.port(fabric.end_port_of(id)).info).zip(lanes(id, peer));
        let Some(((info, owner), lanes)) = known else { continue };
        let count = lanes.count().filter(|_| owner.capabilities().contains(Capabilities::SL_MAPPING));
        kinds.insert((count.unwrap_or(1), [info.vl_arbitration_low_cap(), info.vl_arbitration_high_cap()]));
    }
    let lane_maps = kinds.into_iter().flat_map(|(count, capacities)| {
        [
            (true, served_lanes(&qos.switch_external, count, capacities)),
            (false, served_lanes(&qos.adapter, count, capacities)),
        ]
    });
    let lane_maps = Vec::from_iter(lane_maps);

    let partitions = policy.partition_keys().filter_map(|key| policy.partition_settings(key));
    let groups =
        partitions.flat_map(|it| it.groups.into_iter().map(|group| group.parameters).chain([it.parameters]));
    let mut taken =
        BTreeSet::from_iter(groups.map(|group| group.service_level).chain([0, policy.sm_service_level]));
    let mut levels = Vec::new();
    for level in 0..16 {
        let is_free = |(is_trunk, lanes): &(bool, [Option<u8>; 16])| {
            let lane = |level: u8| lanes.get(usize::from(level)).copied().flatten();
            lane(level).is_some() && !(*is_trunk && taken.iter().any(|&other| lane(other) == lane(level)))
        };
        if lane_maps.iter().all(is_free) && taken.insert(level) {
            levels.push(level);
        }
    }
    // Partitions mostly get the low levels, so those stay free the longest.
    levels.reverse();
    levels
}

/// By service level: its lane on a link with `count` of them, unless it is dropped or never gets a turn.
fn served_lanes(tables: &LaneTables, count: u8, [low, high]: [u8; 2]) -> [Option<u8>; 16] {
    let entries = tables
        .low_arbitration
        .iter()
        .take(low.into())
        .chain(tables.high_arbitration.iter().take(high.into()));
    let is_served =
        |lane| count == 1 || entries.clone().any(|&(other, weight)| other % count == lane && weight > 0);
    tables
        .sl_to_vl
        .map(|lane| Some(lane % count).filter(|&folded| lane != SlToVlTable::DROP && is_served(folded)))
}

fn subject<'a>(
    fabric: &'a Fabric,
    policy: &'a Policy,
    port: PortId,
) -> Option<(&'a LaneTables, &'a PortInfo)> {
    let qos = policy.lane_tables()?;
    let node = fabric.node(port.node);
    let info = fabric.port(port).info.as_ref().filter(|info| info.has_link())?;
    let tables = match node.info.node_type() {
        NodeType::SWITCH if port.number != PortNumber::MANAGEMENT => &qos.switch_external,
        // A base port 0 has no lanes.
        NodeType::SWITCH => node.switch_info()?.enhanced_port0().then_some(&qos.switch_port0)?,
        NodeType::ROUTER => &qos.router,
        _ => &qos.adapter,
    };
    Some((tables, info))
}

/// A port with one lane has nothing to arbitrate, and no tables for it.
fn arbiter<'a>(
    fabric: &'a Fabric,
    policy: &'a Policy,
    port: PortId,
) -> Option<(&'a LaneTables, &'a PortInfo)> {
    subject(fabric, policy, port).filter(|(_, info)| info.vl_cap() > VirtualLanes::ONE)
}

fn usable_lanes(info: &PortInfo) -> u8 {
    info.operational_vls().count().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use weft_mad::{NodeInfo, PortState};

    use super::*;
    use crate::Node;
    use crate::policy::Qos;

    fn adapter(lanes: VirtualLanes) -> (Fabric, PortId) {
        let mut fabric = Fabric::default();
        let node = Node::new(NodeInfo::default().with_node_type(NodeType::ADAPTER).with_port_count(1));
        let port = fabric.insert(node).port(PortNumber(1));
        let info = PortInfo::default()
            .with_state(PortState::INIT)
            .with_capabilities(Capabilities::SL_MAPPING)
            .with_vl_cap(lanes)
            .with_operational_vls(lanes)
            .with_vl_arbitration_low_cap(40)
            .with_vl_arbitration_high_cap(2);
        fabric.port_mut(port).info = Some(info);
        (fabric, port)
    }

    fn policy() -> Policy {
        let adapter = LaneTables {
            sl_to_vl: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
            high_arbitration: vec![(0, 9), (5, 8), (1, 7)],
            low_arbitration: vec![(1, 64); 64],
            ..LaneTables::default()
        };
        Policy { qos: Some(Qos { adapter, ..Qos::default() }), ..Policy::default() }
    }

    #[test]
    fn lanes_that_the_link_lacks_are_folded_but_drop_stays_drop() {
        let (fabric, port) = adapter(VirtualLanes::FOUR);
        let table = sl_to_vl(&fabric, &policy(), port).unwrap();
        assert_eq!(table.lanes(), [0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 15]);
    }

    #[test]
    fn routes_get_the_lanes_that_links_have_and_qos_leaves() {
        let fabric = crate::topology::load("tree-32").unwrap();
        let levels = |policy: &Policy, lanes| routing_levels(&fabric, policy, |_, _| Some(lanes));
        let mut policy = Policy::default();
        assert_eq!(levels(&policy, VirtualLanes::EIGHT).len(), 0);
        policy.routing.engines = vec![crate::policy::EngineName::MultiLane];
        assert_eq!(levels(&policy, VirtualLanes::EIGHT), [7, 6, 5, 4, 3, 2, 1]);
        assert_eq!(levels(&policy, VirtualLanes::FOUR), [3, 2, 1]);
        assert_eq!(levels(&policy, VirtualLanes::ONE).len(), 0);

        // Level 1 shares the lane of multicast, 2 is a partition's, 3 is dropped, 4 is starved, and 6 shares with 5.
        let tables = &mut policy.qos.insert(Qos::default()).switch_external;
        tables.sl_to_vl = [0, 0, 2, 15, 4, 5, 5, 7, 0, 0, 0, 0, 0, 0, 0, 0];
        tables.low_arbitration[4].1 = 0;
        policy.api_partitions.edit(weft_mad::PKey(9), |partition| partition.parameters.service_level = 2);
        assert_eq!(levels(&policy, VirtualLanes::EIGHT), [7, 5]);
    }

    #[test]
    fn arbitration_is_cut_to_what_the_port_holds() {
        let (fabric, port) = adapter(VirtualLanes::FOUR);
        let blocks = [(1, vec![(1, 64); 32]), (2, vec![(1, 64); 8]), (3, vec![(0, 9), (1, 8)])];
        let expected = blocks.map(|(number, entries)| (number, VlArbitrationBlock::new(entries)));
        assert_eq!(vl_arbitration(&fabric, &policy(), port), expected);
    }

    #[test]
    fn nothing_is_arbitrated_on_one_lane_or_without_qos() {
        for (lanes, policy) in [(VirtualLanes::ONE, policy()), (VirtualLanes::EIGHT, Policy::default())] {
            let (fabric, port) = adapter(lanes);
            assert_eq!(
                (vl_arbitration(&fabric, &policy, port), high_limit(&fabric, &policy, port)),
                (vec![], None)
            );
        }
    }
}
