//! New hardware takes the place of old: its LID, partitions, settings and cables.

use weft_mad::{NodeGuid, PortGuid};

use super::{Partitions, Policy, Selector};
use crate::cabling::Cabling;
use crate::{LidMap, PortKey, Subnet};

/// A port of an adapter, or a switch, and the one that follows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Replacement {
    pub ports: [PortGuid; 2],
    pub nodes: [NodeGuid; 2],
}

impl Replacement {
    /// `cabling` tells the old port's node, and the fabric the new one's. Where only one is known, the other is taken
    /// to be numbered alike.
    pub fn new(ports @ [old, new]: [PortGuid; 2], cabling: &Cabling, subnet: &Subnet) -> Self {
        let nodes = [
            cabling.ends().find(|end| end.port_guid == Some(old)).and_then(|end| end.guid),
            subnet.port_by_guid(new).map(|port| subnet.fabric().node(port.node).guid()),
        ];
        let offset =
            [0, 1].into_iter().find_map(|side| Some(ports[side].0.wrapping_sub(nodes[side]?.0))).unwrap_or(0);
        let is_listed = |node: &NodeGuid| cabling.ends().any(|end| end.guid == Some(*node));
        let old_node = nodes[0].or(Some(NodeGuid(old.0)).filter(is_listed));
        let [old_guess, new_guess] = ports.map(|port| NodeGuid(port.0.wrapping_sub(offset)));
        Self { ports, nodes: [old_node.unwrap_or(old_guess), nodes[1].unwrap_or(new_guess)] }
    }

    /// Returns what has moved, in words. It is nothing if the old port is not known.
    pub fn apply(&self, policy: &mut Policy, lids: &LidMap) -> Vec<String> {
        let (Self { ports: [old, new], nodes: [old_node, new_node] }, mut moved) = (*self, Vec::new());
        if let Some(lid) =
            policy.pinned_lids.get(&old).copied().or(lids.get(&old.into()).map(|range| range.base))
        {
            policy.pinned_lids.remove(&old);
            policy.pinned_lids.insert(new, lid);
            moved.push(format!("LID {lid}"));
        }
        moved.extend(self.rename_members(&mut policy.api_partitions, ""));
        if let Some(layer) = &mut policy.file_partitions {
            moved.extend(self.rename_members(layer, " (change the partition file too)"));
        }

        let renamed =
            |key: PortKey| if key.node == old_node { PortKey { node: new_node, ..key } } else { key };
        let mut ports = (*policy.ports).clone();
        let own = Vec::from_iter(ports.extract_if(.., |key, _| key.node == old_node));
        moved.extend((!own.is_empty()).then(|| "the settings of its ports".to_owned()));
        ports.extend(own.into_iter().map(|(key, settings)| (renamed(key), settings)));
        ports.values_mut().for_each(|settings| settings.far_end = settings.far_end.map(renamed));
        policy.ports = ports.into();

        if let Some(name) = policy.node_names.get(&old_node).cloned() {
            policy.node_names.remove(&old_node);
            policy.node_names.insert(new_node, name);
            moved.push("its name (change the node-name map too)".to_owned());
        }
        if policy.routing.roots.remove(&old_node) {
            policy.routing.roots.insert(new_node);
            moved.push("its place among the roots (change that file too)".to_owned());
        }
        let cabling = self.in_cabling(&policy.cabling);
        moved.extend((cabling != policy.cabling).then(|| "its place in the plan".to_owned()));
        policy.cabling = cabling;
        moved
    }

    /// The new node's own cables give way to the old one's.
    pub fn in_cabling(&self, cabling: &Cabling) -> Cabling {
        let Self { ports: [old, new], nodes: [old_node, new_node] } = *self;
        if cabling.ends().all(|end| end.guid != Some(old_node)) {
            return cabling.clone();
        }
        let others = cabling.cables().filter(|cable| cable.ends.iter().all(|end| end.guid != Some(new_node)));
        Cabling::from_iter(others.cloned()).with_ends(|end| {
            if end.guid == Some(old_node) {
                (end.guid, end.port_guid) =
                    (Some(new_node), end.port_guid.map(|own| if own == old { new } else { own }));
            }
        })
    }

    fn rename_members(&self, layer: &mut Partitions, note: &str) -> Vec<String> {
        let [old, new] = self.ports.map(Selector::Port);
        let keys = Vec::from_iter(layer.mentions(old).map(|(key, _)| key));
        for &key in &keys {
            layer.edit(key, |partition| {
                let was_in_order = partition.is_in_order();
                partition.members.retain(|member| member.selector != new);
                partition
                    .members
                    .iter_mut()
                    .filter(|member| member.selector == old)
                    .for_each(|member| member.selector = new);
                if was_in_order {
                    partition.members.sort_by_key(|member| member.selector);
                }
            });
        }
        keys.into_iter().map(|key| format!("partition {key}{note}")).collect()
    }
}
