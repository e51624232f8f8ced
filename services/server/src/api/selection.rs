//! Names that may stand for several ports: a switch's, an adapter's or a host's.

use std::collections::BTreeSet;

use weft_fabric::cabling::{Cabling, End};
use weft_fabric::{PortKey, Subnet, hosts};
use weft_mad::{NodeGuid, PortNumber};
use weft_manager::OperationError;

use super::names;

#[derive(Debug, PartialEq)]
pub enum Selection {
    All,
    Nodes(BTreeSet<NodeGuid>),
    Ports(Vec<PortKey>),
}

impl Selection {
    /// Of what is on the fabric.
    pub fn of(subnet: &Subnet, text: &str) -> Result<Self, OperationError> {
        let (fabric, text) = (subnet.fabric(), text.trim());
        if ["", "nodes/-"].contains(&text) {
            return Ok(Self::All);
        }
        // A host cannot take the name of a switch, nor anything that reads as a GUID or a LID.
        let may_be_host = names::guid(text).is_none()
            && names::lid(text).is_none()
            && names::matches(subnet, text).iter().all(|&(id, _)| !fabric.node(id).is_switch());
        let host = may_be_host
            .then(|| hosts::hosts(subnet).into_iter().find(|host| host.name.as_deref() == Some(text)));
        if let Some(host) = host.flatten() {
            return Ok(Self::Nodes(host.adapters.iter().map(|&id| fabric.node(id).guid()).collect()));
        }
        Ok(match names::only_match(subnet, text)? {
            (id, None | Some(PortNumber::MANAGEMENT)) => Self::Nodes([fabric.node(id).guid()].into()),
            _ => Self::Ports(vec![fabric.key(names::port(subnet, text)?)]),
        })
    }

    /// For the history, which is also about what has gone. A port stands for both ends of its cable.
    pub fn ever(subnet: &Subnet, expected: &Cabling, text: &str) -> Result<Self, OperationError> {
        let text = text.trim();
        let mut selection = Self::of(subnet, text).or_else(|error| match error {
            OperationError::NotFound(_) => Self::absent(expected, text).ok_or(error),
            _ => Err(error),
        })?;
        if let Self::Ports(ports) = &mut selection {
            let (fabric, own) = (subnet.fabric(), ports[0]);
            ports.extend(
                fabric.find_port(own).and_then(|port| fabric.port(port).peer).map(|peer| fabric.key(peer)),
            );
        }
        Ok(selection)
    }

    fn absent(expected: &Cabling, text: &str) -> Option<Self> {
        if let Some(key) = names::key(text) {
            return Some(Self::Ports(vec![key]));
        } else if let Some(guid) = names::guid(text) {
            let owner = expected.ends().find(|end| end.port_guid == Some(guid)).and_then(|end| end.guid);
            return Some(Self::Nodes([owner.unwrap_or(NodeGuid(guid.0))].into()));
        }
        let is_named = |end: &&End| end.name == text || hosts::host_name(&end.name) == Some(text);
        let nodes = BTreeSet::from_iter(expected.ends().filter(is_named).filter_map(|end| end.guid));
        let port = || expected.ends().find(|end| format!("{}/{}", end.name, end.port) == text)?.key();
        if nodes.is_empty() { port().map(|key| Self::Ports(vec![key])) } else { Some(Self::Nodes(nodes)) }
    }

    pub fn contains(&self, port: PortKey) -> bool {
        match self {
            Self::Ports(ports) => ports.contains(&port),
            _ => self.touches(port.node),
        }
    }

    pub fn touches(&self, node: NodeGuid) -> bool {
        match self {
            Self::All => true,
            Self::Nodes(nodes) => nodes.contains(&node),
            Self::Ports(ports) => ports.iter().any(|port| port.node == node),
        }
    }
}
