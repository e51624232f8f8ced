//! One node, with its ports and tables. `None`, or a missing block, always means "not known".

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weft_mad::{
    Capabilities, MulticastBlock, NodeDescription, NodeGuid, NodeInfo, NodeType, PKey, PortGuid, PortInfo,
    PortNumber, PortState, SlToVlTable, SwitchInfo, VlArbitrationBlock,
};

use super::{Functions, LinearTable, PortId};
use crate::LidRange;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// Its port GUID and local port are those of the port by which the node was first reached.
    pub info: NodeInfo,
    pub description: NodeDescription,
    /// Indexed by port number. Only a switch uses index 0.
    pub ports: Vec<Port>,
    /// Present on every switch, and nowhere else.
    pub switch: Option<Switch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub info: Option<SwitchInfo>,
    pub acknowledged: Option<Acknowledged<SwitchInfo>>,
    pub linear: LinearTable,
    /// By block, then position.
    pub multicast: BTreeMap<(u16, u8), MulticastBlock>,
    /// Whether it says that adaptive routing is on.
    pub is_adaptive: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// Present on end ports, and nowhere else. The planes of a multi-plane adapter have the same one.
    pub guid: Option<PortGuid>,
    pub info: Option<PortInfo>,
    pub acknowledged: Option<Box<Acknowledged<PortInfo>>>,
    pub peer: Option<PortId>,
    /// The whole table, with its empty slots.
    pub pkeys: Option<Box<[PKey]>>,
    /// The same for every input port, on a switch.
    pub sl_to_vl: Option<SlToVlTable>,
    /// By block number, 1 to 4.
    pub vl_arbitration: BTreeMap<u8, VlArbitrationBlock>,
    /// Whether what PortInfo shows as QDR is FDR10.
    pub is_fdr10: Option<bool>,
    pub functions: Option<Box<Functions>>,
}

/// A Set that succeeded, though its reply did not show all that was sent. Repeating it would change nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acknowledged<T> {
    pub sent: T,
    pub shown: T,
}

impl Node {
    /// A node of which only NodeInfo is known. A switch gets its port GUID; other ports get theirs when reached.
    pub fn new(info: NodeInfo) -> Self {
        let mut ports = vec![Port::default(); usize::from(info.port_count()) + 1];
        let switch = (info.node_type() == NodeType::SWITCH).then(Switch::default);
        ports[0].guid = switch.is_some().then(|| info.port_guid());
        Self { info, description: NodeDescription::default(), ports, switch }
    }

    pub fn guid(&self) -> NodeGuid {
        self.info.node_guid()
    }

    pub fn is_switch(&self) -> bool {
        self.switch.is_some()
    }

    pub fn switch_info(&self) -> Option<&SwitchInfo> {
        self.switch.as_ref()?.info.as_ref()
    }

    /// Whether this is the reduction engine built into a switch, which needs routes but is no host.
    pub fn is_aggregation_node(&self) -> bool {
        const MARK: &[u8] = b"Aggregation Node";
        !self.is_switch() && self.description.0.windows(MARK.len()).any(|text| text == MARK)
    }

    /// From 0 on a switch, from 1 elsewhere.
    pub fn port_numbers(&self) -> impl Iterator<Item = PortNumber> + use<> {
        (u8::from(!self.is_switch())..=self.info.port_count()).map(PortNumber)
    }

    /// Safe for any number, such as one from the wire.
    pub fn port(&self, number: PortNumber) -> Option<&Port> {
        self.ports.get(number.index()).filter(|_| self.is_switch() || number != PortNumber::MANAGEMENT)
    }

    /// The number of slots in a port's P_Key table.
    pub fn pkey_capacity(&self, number: PortNumber) -> usize {
        usize::from(if self.is_switch() && number != PortNumber::MANAGEMENT {
            self.switch_info().map_or(0, SwitchInfo::partition_enforcement_cap)
        } else {
            self.info.partition_cap()
        })
    }
}

impl Port {
    /// The LIDs that an end port answers to.
    pub fn lids(&self) -> Option<LidRange> {
        let info = self.guid.and(self.info.as_ref())?;
        info.lid().is_unicast().then(|| LidRange { base: info.lid(), lmc: info.lmc() })
    }

    pub fn state(&self) -> Option<PortState> {
        self.info.as_ref().map(PortInfo::state)
    }

    /// Meaningful on end ports.
    pub fn has(&self, capabilities: Capabilities) -> bool {
        self.info.as_ref().is_some_and(|info| info.capabilities().contains(capabilities))
    }

    /// The keys that it holds.
    pub fn held_pkeys(&self) -> impl Iterator<Item = PKey> {
        self.pkeys.iter().flatten().copied().filter(|key| !key.is_empty())
    }
}
