//! What the nodes of a described fabric would say about themselves, since files and generators say less.

use weft_mad::{
    Capabilities, Capabilities2, Lid, Mtu, NodeGuid, NodeInfo, NodeType, PKey, PhysicalState, PortGuid,
    PortInfo, PortNumber, PortState, Speed, SubnetPrefix, SwitchInfo, VirtualLanes, Width,
};

use crate::{Fabric, Node, PortId};

/// The most that one port can do. A link runs at what both of its ends can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hardware {
    pub width: Width,
    pub speed: Speed,
    pub mtu: Mtu,
    pub lanes: VirtualLanes,
}

impl Default for Hardware {
    fn default() -> Self {
        Self { width: Width::X4, speed: Speed::Hdr, mtu: Mtu::BYTES_4096, lanes: VirtualLanes::EIGHT }
    }
}

impl Hardware {
    fn widths(self) -> Width {
        let usable = |width: &Width| {
            width.lanes() <= self.width.lanes() && (*width != Width::X2 || self.has_two_lanes())
        };
        Width(Width::ALL.into_iter().filter(usable).map(|width| width.0).sum())
    }

    fn has_two_lanes(self) -> bool {
        self.speed >= Speed::Hdr || self.width == Width::X2
    }

    fn speeds(self) -> [u8; 3] {
        let usable = || Speed::ALL.into_iter().filter(|&speed| speed <= self.speed);
        [0, 1, 2].map(|field| usable().map(|speed| speed.bits()[field]).sum())
    }

    fn capabilities(self) -> (Capabilities, Capabilities2) {
        let second = [
            (self.has_two_lanes(), Capabilities2::WIDTH_2X),
            (self.speed >= Speed::Hdr, Capabilities2::HDR),
            (self.speed >= Speed::Ndr, Capabilities2::NDR),
            (self.speed >= Speed::Xdr, Capabilities2::EXTENDED_SPEEDS2 | Capabilities2::XDR),
        ];
        let first = [
            (self.speed >= Speed::Fdr, Capabilities::EXTENDED_SPEEDS),
            (self.has_two_lanes(), Capabilities::CAPABILITIES2),
        ];
        (
            Capabilities(first.iter().filter(|(has, _)| *has).map(|(_, flag)| flag.0).sum()),
            Capabilities2(second.iter().filter(|(has, _)| *has).map(|(_, flag)| flag.0).sum()),
        )
    }

    fn port_info(self, number: PortNumber) -> PortInfo {
        let [base, extended, extended2] = self.speeds();
        PortInfo::default()
            .with_local_port(number)
            .with_state(PortState::DOWN)
            .with_physical_state(PhysicalState::POLLING)
            .with_link_down_default_state(PhysicalState::POLLING)
            .with_link_width_supported(self.widths())
            .with_link_width_enabled(self.widths())
            .with_link_speed_supported(base)
            .with_link_speed_enabled(base)
            .with_link_speed_ext_supported(extended)
            .with_link_speed_ext_enabled(extended)
            .with_link_speed_ext2_supported(extended2)
            .with_link_speed_ext2_enabled(extended2)
            .with_mtu_cap(self.mtu)
            .with_neighbor_mtu(Mtu::BYTES_256)
            .with_vl_cap(self.lanes)
            .with_operational_vls(VirtualLanes::ONE)
            .with_vl_arbitration_high_cap(8)
            .with_vl_arbitration_low_cap(8)
    }
}

/// `port` once its link has trained: in Init, and showing the slower fields as real ports do.
pub fn trained(port: PortInfo, width: Width, speed: Speed) -> PortInfo {
    port.with_state(PortState::INIT)
        .with_physical_state(PhysicalState::LINK_UP)
        .with_link_width_active(width)
        .with_link_speed_active(speed.min(Speed::Qdr).bits()[0])
        .with_link_speed_ext_active(speed.min(Speed::Ndr).bits()[1])
        .with_link_speed_ext2_active(speed.bits()[2])
}

/// A node with no PortInfo yet.
pub(super) fn node(kind: NodeType, guid: NodeGuid, port_count: u8, enhanced_port0: bool) -> Node {
    let is_switch = kind == NodeType::SWITCH;
    let mut node = Node::new(
        NodeInfo::default()
            .with_base_version(1)
            .with_class_version(1)
            .with_node_type(kind)
            .with_port_count(port_count)
            .with_node_guid(guid)
            .with_system_image_guid(guid)
            .with_port_guid(PortGuid(guid.0))
            .with_partition_cap(if is_switch { 8 } else { 128 }),
    );
    if let Some(switch) = &mut node.switch {
        switch.info = Some(
            SwitchInfo::default()
                .with_linear_fdb_cap(0xC000)
                .with_multicast_fdb_cap(0x3FFF)
                .with_optimized_sl_to_vl(1)
                .with_partition_enforcement_cap(32)
                .with_inbound_enforcement_cap(true)
                .with_outbound_enforcement_cap(true)
                .with_enhanced_port0(enhanced_port0),
        );
    }
    node
}

/// Gives every port that an SM could reach the GUID and PortInfo that it has at power-on. A switch's ports for
/// which `hardware` has nothing are like its fastest.
pub(super) fn equip(fabric: &mut Fabric, hardware: impl Fn(PortId) -> Option<Hardware>) {
    for id in fabric.nodes().map(|(id, _)| id).collect::<Vec<_>>() {
        let local = fabric.local;
        let node = fabric.node_mut(id);
        let given = || node.port_numbers().filter_map(|number| hardware(id.port(number)));
        let fastest = given().max_by_key(|port| (port.speed, port.has_two_lanes())).unwrap_or_default();
        let (is_switch, guid) = (node.is_switch(), node.guid());
        let is_enhanced = node.switch_info().is_some_and(SwitchInfo::enhanced_port0);
        for number in node.port_numbers().collect::<Vec<_>>().into_iter().rev() {
            let port = &mut node.ports[number.index()];
            if !is_switch && port.peer.is_none() && local != Some(id.port(number)) {
                continue;
            }
            let own = hardware(id.port(number)).unwrap_or(fastest);
            let mut info = own.port_info(number);
            if let Some(far) = port.peer.map(|peer| hardware(peer).unwrap_or(own)) {
                let width = Width(own.widths().0 & far.widths().0).members().last().unwrap_or(Width::X1);
                info = trained(info, width, own.speed.min(far.speed));
                port.is_fdr10 = (own.speed.min(far.speed) == Speed::Fdr10).then_some(true);
            } else if number == PortNumber::MANAGEMENT {
                let state = if is_enhanced { PortState::INIT } else { PortState::ACTIVE };
                info = trained(info, own.width, own.speed).with_state(state);
            }
            if !is_switch || number == PortNumber::MANAGEMENT {
                let port_guid = *port.guid.get_or_insert(PortGuid(guid.0.wrapping_add(number.0.into())));
                info = as_end_port(info, own, is_switch);
                node.info.set_port_guid(port_guid);
                node.info.set_local_port(number);
            }
            port.info = Some(info);
        }
    }
}

fn as_end_port(info: PortInfo, hardware: Hardware, is_switch: bool) -> PortInfo {
    let (first, second) = hardware.capabilities();
    let common = Capabilities::TRAPS
        | Capabilities::SL_MAPPING
        | Capabilities::SYSTEM_IMAGE_GUID
        | Capabilities::CAPABILITY_MASK_NOTICE
        | Capabilities::OTHER_LOCAL_CHANGES_NOTICE;
    let own = if is_switch { Capabilities::MULTICAST_FDB_TOP } else { Capabilities::CLIENT_REREGISTER };
    info.with_capabilities(common | own | first)
        .with_raw_capabilities2(second)
        .with_gid_prefix(SubnetPrefix::LINK_LOCAL)
        .with_guid_cap(if is_switch { 1 } else { 8 })
}

/// Leaves the ports as an SM would, for work on a fabric that no SM runs: LIDs from 1 in order of GUID, every
/// link Active at the MTU and lanes of its weaker end, and every end port a full member of the default partition.
pub fn activate(fabric: &mut Fabric) {
    let ends: Vec<PortId> = fabric.end_ports().map(|(id, _)| id).collect();
    let manager = ends.iter().position(|&id| Some(id) == fabric.local).map_or(0, |index| index as u16 + 1);
    for (&id, lid) in ends.iter().zip(1..=Lid::LAST_UNICAST.0) {
        let mut keys = vec![PKey::EMPTY; fabric.node(id.node).pkey_capacity(id.number).max(1)];
        keys[0] = PKey::DEFAULT.full();
        let port = fabric.port_mut(id);
        port.pkeys = Some(keys.into());
        port.info = port.info.map(|info| info.with_lid(Lid(lid)).with_master_sm_lid(Lid(manager)));
    }
    let linked = fabric.ports().filter_map(|(id, port)| Some((id, port.info.filter(PortInfo::has_link)?)));
    for (id, own) in linked.collect::<Vec<_>>() {
        let far = fabric.port(id).peer.and_then(|peer| fabric.port(peer).info).unwrap_or(own);
        fabric.port_mut(id).info = Some(
            own.with_state(PortState::ACTIVE)
                .with_neighbor_mtu(own.mtu_cap().min(far.mtu_cap()))
                .with_operational_vls(own.vl_cap().min(far.vl_cap())),
        );
    }
}
