//! The machines that adapters are in.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use weft_mad::{NodeGuid, NodeType};

use crate::{Node, NodeId, PortId, Subnet};

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// `None` where its adapters have only the name that they came with.
    pub name: Option<String>,
    pub adapters: Vec<NodeId>,
    /// Whether an operator gave each of its adapters that name, in the node-name map or the cabling plan. Any host
    /// can give itself any description.
    pub is_name_trusted: bool,
    /// The adapters to which an operator gave that name, and that are not on the fabric.
    pub missing_adapters: usize,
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
    let mut hosts = BTreeMap::<Result<String, NodeGuid>, Host>::new();
    for (id, node) in subnet.fabric().nodes().filter(|(_, node)| is_host_adapter(node)) {
        let (given, description) = (names.get(&node.guid()).copied(), node.description.to_string());
        let name = given.or(host_name(&description)).map(str::to_owned);
        let chassis = Some(node.info.system_image_guid()).filter(|guid| guid.0 != 0).unwrap_or(node.guid());
        let host = hosts.entry(name.clone().ok_or(chassis)).or_insert(Host {
            name,
            adapters: Vec::new(),
            is_name_trusted: true,
            missing_adapters: 0,
        });
        host.adapters.push(id);
        host.is_name_trusted &= given.is_some();
    }
    for (_, &name) in names.iter().filter(|(guid, _)| subnet.fabric().find(**guid).is_none()) {
        hosts.entry(Ok(name.to_owned())).and_modify(|host| host.missing_adapters += 1);
    }
    hosts.into_values().collect()
}

/// Slurm's short form of a list of hosts, such as `gpu[01-04,07],login`.
pub fn hostlist<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut groups = BTreeMap::<&str, Vec<&str>>::new();
    for name in names {
        let prefix = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        match &name[prefix.len()..] {
            digits if (1..=9).contains(&digits.len()) => groups.entry(prefix).or_default().push(digits),
            _ => groups.entry(name).or_default().push(""),
        }
    }
    let mut parts = Vec::new();
    for (prefix, mut numbers) in groups {
        numbers.sort_by_key(|digits| (digits.len(), *digits));
        numbers.dedup();
        parts.extend(numbers.extract_if(.., |digits| digits.is_empty()).map(|_| prefix.to_owned()));
        let follows = |one: &&str, next: &&str| {
            one.parse::<u32>().is_ok_and(|number| format!("{:01$}", number + 1, one.len()) == *next)
        };
        let mut ranges =
            numbers.chunk_by(follows).map(|run| [run[0], run[run.len() - 1]].into_iter().dedup().join("-"));
        match numbers[..] {
            [] => {}
            [only] => parts.push(format!("{prefix}{only}")),
            _ => parts.push(format!("{prefix}[{}]", ranges.join(","))),
        }
    }
    parts.join(",")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Policy;
    use crate::cabling::Cabling;
    use crate::topology::Builder;

    #[test]
    fn a_hostlist_keeps_each_names_digits() {
        let names = "gpu02 gpu01 gpu03 gpu07 gpu09 gpu10 login n9 n10 n n1 db1 gpu01 x099 x100";
        assert_eq!(hostlist(names.split(' ')), "db1,gpu[01-03,07,09-10],login,n,n[1,9-10],x[099-100]");
    }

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
        assert_eq!(summary(&second), [("a".into(), 2, true), ("b".into(), 2, false)]);
    }
}
