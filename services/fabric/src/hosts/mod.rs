//! The machines that adapters are in.

mod hostlist;
mod places;

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use weft_mad::{NodeGuid, NodeType};

pub use self::hostlist::{expand, hostlist};
pub use self::places::{Places, switch_name};
use crate::{Node, NodeId, PortId, Subnet};

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// `None` where its adapters have only the name that they came with, or one that an operator gave to others.
    pub name: Option<String>,
    pub adapters: Vec<NodeId>,
    /// Whether an operator gave each of its adapters that name, in the node-name map or the cabling plan. Any host
    /// can give itself any description.
    pub is_name_trusted: bool,
    /// The adapters to which an operator gave that name, and that are not on the fabric.
    pub missing_adapters: usize,
    /// Whether two of its adapters give themselves the same description, as two on one machine would not.
    pub is_contested: bool,
}

impl Host {
    /// Those that are on the fabric, each GUID once.
    pub fn ports<'a>(&'a self, subnet: &'a Subnet) -> impl Iterator<Item = PortId> + 'a {
        let fabric = subnet.fabric();
        let ports = self
            .adapters
            .iter()
            .flat_map(|&id| fabric.node(id).port_numbers().map(move |number| id.port(number)));
        ports.filter(|&port| fabric.port(port).guid.is_some() && fabric.leading_plane(port) == port)
    }
}

pub fn is_host_adapter(node: &Node) -> bool {
    node.info.node_type() == NodeType::ADAPTER && !node.is_aggregation_node()
}

/// The first word of an adapter's name, if that can be a host's.
pub fn host_name(adapter_name: &str) -> Option<&str> {
    let word = adapter_name.split_whitespace().next()?;
    let is_plain = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    // An adapter has these until its host has booted and learnt its own name.
    let is_unset = adapter_name.contains("Mellanox Technologies")
        || ["localhost", "localhost.localdomain"].contains(&word);
    (is_plain && !is_unset).then_some(word)
}

/// In order of name. Adapters without one come last, and belong together if they share a system image GUID.
pub fn hosts(subnet: &Subnet) -> Vec<Host> {
    let policy = &subnet.policy;
    let planned = policy.cabling.ends().filter_map(|end| Some((end.guid?, &end.name)));
    let named = planned.chain(policy.node_names.iter().map(|(&guid, name)| (guid, name)));
    let names: FxHashMap<NodeGuid, &str> =
        named.filter_map(|(guid, name)| Some((guid, host_name(name)?))).collect();
    let taken = FxHashSet::from_iter(names.values().copied());
    let mut hosts = BTreeMap::<Result<String, NodeGuid>, Host>::new();
    for (id, node) in subnet.fabric().nodes().filter(|(_, node)| is_host_adapter(node)) {
        let (given, description) = (names.get(&node.guid()).copied(), node.description.to_string());
        let name = given.or(host_name(&description).filter(|name| !taken.contains(name))).map(str::to_owned);
        let chassis = Some(node.info.system_image_guid()).filter(|guid| guid.0 != 0).unwrap_or(node.guid());
        let host = hosts.entry(name.clone().ok_or(chassis)).or_insert(Host {
            name,
            adapters: Vec::new(),
            is_name_trusted: true,
            missing_adapters: 0,
            is_contested: false,
        });
        host.adapters.push(id);
        host.is_name_trusted &= given.is_some();
    }
    for (_, &name) in names.iter().filter(|(guid, _)| subnet.fabric().find(**guid).is_none()) {
        hosts.entry(Ok(name.to_owned())).and_modify(|host| host.missing_adapters += 1);
    }
    for host in hosts.values_mut().filter(|host| host.name.is_some() && !host.is_name_trusted) {
        host.is_contested =
            !host.adapters.iter().map(|&id| subnet.fabric().node(id).description.to_string()).all_unique();
    }
    hosts.into_values().collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Policy;
    use crate::cabling::Cabling;
    use crate::topology::Builder;

    #[test]
    fn adapters_are_grouped_by_name_and_the_plan_outranks_what_a_host_says() {
        let fabric_with = |names: [&str; 4]| {
            let mut builder = Builder::new();
            let switch = builder.switch("leaf", 8);
            for name in names {
                let adapter = builder.adapter(name, 1);
                builder.cable(adapter, switch);
            }
            builder.finish()
        };
        let summary = |subnet: &Subnet| {
            Vec::from_iter(
                hosts(subnet)
                    .into_iter()
                    .map(|it| (it.name.unwrap_or_default(), it.adapters.len(), it.is_name_trusted)),
            )
        };
        let unset = "MT4123 ConnectX6 Mellanox Technologies";
        let first =
            Subnet::new(fabric_with(["a mlx5_0", "a mlx5_1", "b mlx5_0", unset]), Arc::default(), Vec::new());
        assert_eq!(
            summary(&first),
            [("a".into(), 2, false), ("b".into(), 1, false), (String::new(), 1, false)]
        );

        let policy = Arc::new(Policy { cabling: Cabling::of(&first), ..Policy::default() });
        let second =
            Subnet::new(fabric_with(["a mlx5_0", "a mlx5_1", "a mlx5_2", "b mlx5_1"]), policy, Vec::new());
        assert_eq!(
            summary(&second),
            [("a".into(), 2, true), ("b".into(), 1, true), (String::new(), 1, false)]
        );

        let twins = Subnet::new(
            fabric_with(["a mlx5_0", "a mlx5_1", "b mlx5_0", "b mlx5_0"]),
            Arc::default(),
            Vec::new(),
        );
        assert_eq!(Vec::from_iter(hosts(&twins).iter().map(|host| host.is_contested)), [false, true]);
    }
}
