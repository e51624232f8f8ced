//! The switches, and the cables between switches, that were once on the fabric.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weft_fabric::{Fabric, PortKey};
use weft_mad::NodeGuid;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Losses {
    /// With their last descriptions.
    pub switches: BTreeMap<NodeGuid, String>,
    /// One is forgotten once either end has a cable again.
    pub cables: BTreeSet<[PortKey; 2]>,
}

impl Losses {
    pub(crate) fn update(&mut self, before: &Fabric, after: &Fabric) {
        let is_cabled =
            |end: &PortKey| after.find_port(*end).is_some_and(|port| after.port(port).peer.is_some());
        for (id, node) in before.switches() {
            match after.find(node.guid()) {
                Some(now) if std::ptr::eq(node, after.node(now)) => continue,
                Some(_) => {}
                None => drop(self.switches.insert(node.guid(), node.description.to_string())),
            }
            for near in node.port_numbers().map(|number| id.port(number)) {
                let Some(far) = before.port(near).peer.filter(|far| before.node(far.node).is_switch()) else {
                    continue;
                };
                let ends = [near, far].map(|end| before.key(end));
                if !ends.iter().any(is_cabled) {
                    self.cables.insert([ends[0].min(ends[1]), ends[0].max(ends[1])]);
                }
            }
        }
        self.switches.retain(|&guid, _| after.find(guid).is_none());
        self.cables.retain(|ends| !ends.iter().any(is_cabled));
    }

    /// The ports that were cabled to a switch that is lost, each with that switch.
    pub(crate) fn ports_toward_switches(&self) -> BTreeMap<PortKey, NodeGuid> {
        let ends = self.cables.iter().flat_map(|&[one, other]| [(one, other.node), (other, one.node)]);
        ends.filter(|(_, far)| self.switches.contains_key(far)).collect()
    }
}
