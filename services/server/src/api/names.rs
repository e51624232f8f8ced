//! The ways in which callers name nodes and ports.
//!
//! Hosts choose their own descriptions. So whatever reads as a GUID or a LID is never looked up as a description,
//! and a name that fits two nodes is refused.

use weft_fabric::{NodeId, PortId, PortKey, Subnet};
use weft_mad::{Lid, NodeGuid, PortGuid, PortNumber};
use weft_manager::OperationError;

pub fn of_node(guid: NodeGuid) -> String {
    format!("nodes/{guid}")
}

pub fn of_port(key: PortKey) -> String {
    format!("nodes/{}/ports/{}", key.node, key.number)
}

pub fn guid(text: &str) -> Option<PortGuid> {
    let digits = text.replace(':', "");
    let is_marked = text.starts_with("0x") || text.starts_with("0X");
    text.parse().ok().filter(|_| is_marked || digits.len() == 16)
}

pub fn lid(text: &str) -> Option<Lid> {
    text.parse().ok().map(Lid)
}

/// A port that is named by its node's GUID and its number, whether or not it is present.
pub fn key(text: &str) -> Option<PortKey> {
    let (node, number) = match text.strip_prefix("nodes/") {
        Some(rest) => rest.split_once("/ports/")?,
        None => text.rsplit_once('/')?,
    };
    Some(PortKey { node: NodeGuid(guid(node)?.0), number: PortNumber(number.parse().ok()?) })
}

/// A node, and the port if the name says which.
type Match = (NodeId, Option<PortNumber>);

fn by_identifier(subnet: &Subnet, text: &str) -> Option<Vec<Match>> {
    let found = if let Some(guid) = guid(text) {
        let port = subnet.port_by_guid(guid).map(|port| (port.node, Some(port.number)));
        port.or_else(|| Some((subnet.fabric().find(NodeGuid(guid.0))?, None)))
    } else {
        subnet.port_by_lid(lid(text)?).map(|port| (port.node, Some(port.number)))
    };
    Some(Vec::from_iter(found))
}

/// Whole names or, failing that, first words: `node17` for `node17 mlx5_0`.
fn by_name(subnet: &Subnet, text: &str) -> Vec<Match> {
    let (mut whole, mut first_words) = (Vec::new(), Vec::new());
    for (id, node) in subnet.fabric().nodes() {
        let names = [subnet.policy.node_name(node), node.description.to_string()];
        if names.iter().any(|name| name == text) {
            whole.push((id, None));
        } else if names.iter().any(|name| name.split(' ').next() == Some(text)) {
            first_words.push((id, None));
        }
    }
    if whole.is_empty() { first_words } else { whole }
}

pub fn matches(subnet: &Subnet, text: &str) -> Vec<Match> {
    if let Some(key) = key(text) {
        let by_port_guid = || subnet.port_by_guid(PortGuid(key.node.0)).map(|port| port.node);
        let node = subnet.fabric().find(key.node).or_else(by_port_guid);
        return Vec::from_iter(node.map(|node| (node, Some(key.number))));
    }
    if let Some(found) = by_identifier(subnet, text.strip_prefix("nodes/").unwrap_or(text)) {
        return found;
    }
    let numbered =
        text.rsplit_once('/').and_then(|(node, number)| Some((node, PortNumber(number.parse().ok()?))));
    let Some((node, number)) = numbered else { return by_name(subnet, text) };
    let with_number = |(node, _): Match| (node, Some(number));
    match by_identifier(subnet, node) {
        Some(found) => found.into_iter().map(with_number).collect(),
        None => by_name(subnet, node).into_iter().map(with_number).chain(by_name(subnet, text)).collect(),
    }
}

pub fn only_match(subnet: &Subnet, text: &str) -> Result<Match, OperationError> {
    let text = text.trim();
    if text.is_empty() {
        return Err(OperationError::Invalid(
            "no node or port is named; give a GUID, LID or description".into(),
        ));
    }
    match &matches(subnet, text)[..] {
        [] => Err(OperationError::NotFound(format!(
            "nothing on the fabric has the GUID, LID or description {text:?}; see `weft nodes`"
        ))),
        [only] => Ok(*only),
        several => {
            let some: Vec<_> =
                several.iter().take(4).map(|&(id, _)| subnet.fabric().node(id).guid().to_string()).collect();
            Err(OperationError::Invalid(format!(
                "{text:?} fits {} nodes; name one by its GUID, such as {}",
                several.len(),
                some.join(" or ")
            )))
        }
    }
}

pub fn node(subnet: &Subnet, text: &str) -> Result<NodeId, OperationError> {
    Ok(only_match(subnet, text)?.0)
}

/// Without a number: a switch's port 0, or an adapter's only port on the fabric.
pub fn port(subnet: &Subnet, text: &str) -> Result<PortId, OperationError> {
    let (id, number) = only_match(subnet, text)?;
    let node = subnet.fabric().node(id);
    let name = subnet.policy.node_name(node);
    let ends: Vec<_> =
        node.port_numbers().filter(|number| node.ports[number.index()].guid.is_some()).collect();
    match (number, &ends[..]) {
        (Some(number), _) if node.port(number).is_none() => Err(OperationError::NotFound(format!(
            "{name:?} has no port {number}; its last is {}",
            node.info.port_count()
        ))),
        (Some(number), _) | (None, &[number]) => Ok(id.port(number)),
        (None, _) => {
            Err(OperationError::Invalid(format!("{name:?} has several ports; say which, as in \"{name}/1\"")))
        }
    }
}

#[cfg(test)]
mod tests {
    use weft_fabric::topology::{Builder, activate};

    use super::*;

    /// A switch with one host for each description.
    fn subnet(descriptions: &[&str]) -> (Subnet, NodeId, Vec<PortId>) {
        let mut builder = Builder::new();
        let switch = builder.switch("MF0;leaf:MQM8700/U1", 8);
        let mut attach = |description: &&str| {
            let host = builder.adapter(description, 1);
            builder.cable(host, switch).0
        };
        let hosts = descriptions.iter().map(&mut attach).collect();
        let mut fabric = builder.finish();
        activate(&mut fabric);
        (Subnet::new(fabric, Default::default(), Vec::new()), switch, hosts)
    }

    #[test]
    fn a_port_is_found_under_each_of_its_names() {
        let (subnet, switch, hosts) = subnet(&["node17 mlx5_0", "node18 mlx5_0"]);
        let (host, third) = (hosts[0], switch.port(PortNumber(3)));
        let guid = subnet.fabric().port(host).guid.unwrap();
        for (name, expected) in [
            (of_port(subnet.fabric().key(host)), host),
            (guid.to_string(), host),
            (format!("{:016X}", guid.0), host),
            (subnet.lid(host).unwrap().to_string(), host),
            ("node17 mlx5_0/1".into(), host),
            ("node17".into(), host),
            ("MF0;leaf:MQM8700/U1".into(), switch.port(PortNumber(0))),
            ("MF0;leaf:MQM8700/U1/3".into(), third),
            (subnet.fabric().key(third).to_string(), third),
            (format!("{}/3", subnet.lid(third).unwrap()), third),
        ] {
            assert_eq!(port(&subnet, &name), Ok(expected), "{name}");
        }
        for name in ["node17/2", "node17/0", "node1", "999", "0x1"] {
            assert!(matches!(port(&subnet, name), Err(OperationError::NotFound(_))), "{name}");
        }
    }

    #[test]
    fn a_host_cannot_take_the_name_of_another_port() {
        let (subnet, _, _) = subnet(&["999", "0x77", "MF0;leaf:MQM8700/U1/3", "twin", "twin"]);
        for name in ["999", "0x77", "MF0;leaf:MQM8700/U1/3", "twin"] {
            assert!(port(&subnet, name).is_err(), "{name}");
        }
    }
}
