//! The SL-to-VL and arbitration tables that a port should hold.
//!
//! They depend on the port's OperationalVLs, so they are asked for after its link parameters are set.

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

fn subject<'a>(
    fabric: &'a Fabric,
    policy: &'a Policy,
    port: PortId,
) -> Option<(&'a LaneTables, &'a PortInfo)> {
    let qos = policy.qos.as_ref()?;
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
