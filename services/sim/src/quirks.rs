//! Hardware that is unusual, and what another SM may have left in it. None of these raises a trap.

use std::time::Duration;

use weft_fabric::{NodeId, PortId};
use weft_mad::{
    Capabilities, Capabilities2, Lid, LinearBlock, MKey, PortGuid, PortState, VirtualPortInfo,
    VirtualizationInfo,
};

use crate::Simulator;

const NVIDIA: u32 = 0x2C9;
const QUANTUM: u16 = 0xD2F0;

impl Simulator {
    /// Makes `node` take this long for each SMP.
    pub fn slow_down(&self, node: NodeId, answer_time: Duration) {
        self.change(|state| state.device(node).answer_time = Some(answer_time));
    }

    /// Makes `adapter` a multi-plane one: all its ports have the GUID of its first. Call it before an SM looks.
    pub fn join_planes(&self, adapter: NodeId) {
        self.change(|state| {
            for fabric in [&mut state.layout, &mut state.live] {
                let ports = &mut fabric.node_mut(adapter).ports[1..];
                let guid = ports.first().and_then(|port| port.guid);
                ports.iter_mut().for_each(|port| port.guid = guid);
            }
        });
    }

    /// Sets the LinearFDBTop that `switch` shows now and after each reboot. Under an impossible one it forwards
    /// nothing, and it refuses a Set that echoes it.
    pub fn show_linear_top(&self, switch: NodeId, top: Lid) {
        self.change(|state| {
            for fabric in [&mut state.layout, &mut state.live] {
                let switch = fabric.node_mut(switch).switch.as_mut().expect("a switch");
                switch.info = switch.info.map(|info| info.with_linear_fdb_top(top));
            }
        });
    }

    /// Makes `switch` an NVIDIA Quantum with adaptive routing on. A Get shows each forwarding block as it is now,
    /// until that block is written. `fabric` and `tamper` see the table in use, and `verify` fails meanwhile.
    pub fn turn_on_adaptive_routing(&self, switch: NodeId) {
        self.change(|state| {
            for fabric in [&mut state.layout, &mut state.live] {
                let info = &mut fabric.node_mut(switch).info;
                *info = info.with_vendor_id(NVIDIA).with_device_id(QUANTUM);
            }
            let tables = state.live.node(switch).switch.as_ref().expect("a switch");
            let top = tables.info.map_or(Lid::NONE, |info| info.with_possible_top().linear_fdb_top());
            let block = |index| (index, tables.linear.block(index).unwrap_or(LinearBlock::UNROUTED));
            let blocks = (0..=top.0 / LinearBlock::LIDS as u16).map(block).collect();
            state.device(switch).unused_blocks = blocks;
            state.device(switch).shows_adaptive_routing = true;
        });
    }

    /// Whether any block of `switch` is yet to be written since `turn_on_adaptive_routing`.
    pub fn routes_adaptively(&self, switch: NodeId) -> bool {
        self.read(|state| !state.devices[switch.index()].unused_blocks.is_empty())
    }

    /// Leaves `port` with running virtual ports, each with a GUID and perhaps a LID, until its node loses power.
    /// Unless `heeds_index`, each answer about one is that of the physical port.
    pub fn add_virtual_ports(&self, port: PortId, functions: &[(PortGuid, Option<Lid>)], heeds_index: bool) {
        self.change(|state| {
            state.device(port.node).ignores_virtual_index = !heeds_index;
            let info = state.info_mut(port);
            *info = info
                .with_capabilities(info.capabilities() | Capabilities::CAPABILITIES2)
                .with_raw_capabilities2(info.raw_capabilities2() | Capabilities2::VIRTUALIZATION);
            let port = state.live.port_mut(port);
            let all = port.guid.map(|own| (own, None)).into_iter().chain(functions.iter().copied());
            let answer = |(guid, lid): (PortGuid, Option<Lid>)| {
                let info = VirtualPortInfo::default().with_state(PortState::ACTIVE).with_guid(guid);
                info.with_has_own_lid(lid.is_some()).with_lid(lid.unwrap_or_default())
            };
            let info = VirtualizationInfo::default().with_capacity(128).with_top(functions.len() as u16);
            port.functions_mut().answers = all.map(answer).collect();
            port.functions_mut().virtualization = Some(info.with_is_enabled(true));
        });
    }

    /// Gives the end port `port` an M_Key, until its node loses power. A lease of 0 never runs out.
    pub fn lock(&self, port: PortId, key: MKey, protection: u8, lease_seconds: u16) {
        self.change(|state| {
            state.device(port.node).leases.remove(&port.number);
            let info = state.info_mut(port);
            *info =
                info.with_m_key(key).with_m_key_protection(protection).with_m_key_lease_period(lease_seconds);
        });
    }
}
