//! Where hosts are, for schedulers that put a job's hosts near each other.

use std::collections::BTreeMap;

use weft_mad::NodeGuid;

use super::Host;
use crate::{Fabric, NodeId};

/// A name that suits Slurm and Kubernetes, and that no host can choose.
pub fn switch_name(guid: NodeGuid) -> String {
    format!("sw-{:016x}", guid.0)
}

/// Groups of switches, each of which goes by its lowest GUID.
#[derive(Clone, Default)]
struct Groups(BTreeMap<NodeGuid, NodeGuid>);

impl Groups {
    fn find(&self, guid: NodeGuid) -> NodeGuid {
        std::iter::successors(Some(guid), |guid| self.0.get(guid).copied()).last().unwrap_or(guid)
    }

    fn join(&mut self, guids: &[NodeGuid]) {
        let names = Vec::from_iter(guids.iter().map(|&guid| self.find(guid)));
        let Some(&lowest) = names.iter().min() else { return };
        self.0.extend(names.iter().chain(guids).filter(|&&guid| guid != lowest).map(|&guid| (guid, lowest)));
    }
}

pub struct Places<'a> {
    fabric: &'a Fabric,
    /// Where each host has a cable to several leaves, one for each rail, those leaves count as one.
    leaves: Groups,
    blocks: Groups,
}

impl<'a> Places<'a> {
    pub fn new(fabric: &'a Fabric, hosts: &[Host]) -> Self {
        let (mut leaves, mut is_leaf) = (Groups::default(), vec![false; fabric.slots().len()]);
        let guids = |switches: &[NodeId]| Vec::from_iter(switches.iter().map(|&id| fabric.node(id).guid()));
        for host in hosts {
            let switches = Vec::from_iter(host.adapters.iter().flat_map(|&id| switches_beside(fabric, id)));
            switches.iter().for_each(|id| is_leaf[id.index()] = true);
            leaves.join(&guids(&switches));
        }
        let mut blocks = leaves.clone();
        for (spine, _) in fabric.switches().filter(|(id, _)| !is_leaf[id.index()]) {
            blocks.join(&guids(&Vec::from_iter(
                switches_beside(fabric, spine).filter(|id| is_leaf[id.index()]),
            )));
        }
        Self { fabric, leaves, blocks }
    }

    pub fn leaf(&self, host: &Host) -> Option<NodeGuid> {
        let switch = host.adapters.iter().flat_map(|&id| switches_beside(self.fabric, id)).next()?;
        Some(self.leaves.find(self.fabric.node(switch).guid()))
    }

    pub fn block(&self, host: &Host) -> Option<NodeGuid> {
        Some(self.blocks.find(self.leaf(host)?))
    }
}

fn switches_beside(fabric: &Fabric, id: NodeId) -> impl Iterator<Item = NodeId> {
    fabric
        .node(id)
        .ports
        .iter()
        .filter_map(|port| Some(port.peer?.node))
        .filter(|&peer| fabric.node(peer).is_switch())
}
