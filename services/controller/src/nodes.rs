//! Nodes' labels, and the condition of their links.

use std::collections::BTreeMap;

use weft_api::v1::{Host, PortState, ProblemKind};

use crate::hosts::{Directory, Node};
use crate::resource::{Condition, Outcome};

pub const CONDITION: &str = "InfiniBandUnhealthy";

/// The keys of the labels that say where a Node is.
pub struct Labels {
    pub leaf: String,
    pub block: String,
}

#[derive(Debug, PartialEq)]
pub struct Update {
    pub node: String,
    pub labels: BTreeMap<String, String>,
    pub condition: Option<Condition>,
}

/// Only what differs. A Node that was never on the fabric is left alone, and one that has left keeps its labels.
pub fn updates(nodes: &[Node], directory: &Directory, keys: &Labels, now: &str) -> Vec<Update> {
    let update = |node: &Node| {
        let (host, outcome) = match directory.host(node) {
            Ok(Some(host)) => (Some(host), links(host)),
            Ok(None) if node.condition.is_none() => return None,
            Ok(None) => (None, Outcome::new(true, "LinkDown", "the host is not on the fabric")),
            Err(cause) => (None, Outcome { holds: None, ..Outcome::new(false, "NameContested", cause) }),
        };
        let labels: BTreeMap<_, _> = (host.into_iter())
            .flat_map(|host| [(&keys.leaf, &host.leaf), (&keys.block, &host.spine_block)])
            .filter(|&(key, value)| !value.is_empty() && node.labels.get(key) != Some(value))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let condition = Some(outcome.condition(CONDITION, node.condition.as_ref(), now))
            .filter(|condition| Some(condition) != node.condition.as_ref());
        (condition.is_some() || !labels.is_empty()).then(|| Update {
            node: node.name.clone(),
            labels,
            condition,
        })
    };
    nodes.iter().filter_map(update).collect()
}

fn links(host: &Host) -> Outcome {
    let bad = |reason, what: &str| Outcome::new(true, reason, format!("{what}; run `weft health`"));
    let having = |kinds: &[ProblemKind]| host.ports.iter().find(|port| kinds.contains(&port.problem()));
    if host.missing_adapter_count > 0 || host.ports.is_empty() {
        bad("LinkDown", &format!("adapters without a link: {}", host.missing_adapter_count.max(1)))
    } else if let Some(port) = host.ports.iter().find(|port| port.state() != PortState::Active) {
        bad("LinkDown", &format!("port {} is not active", port.guid))
    } else if let Some(port) = having(&[ProblemKind::FailingLink, ProblemKind::FlappingLink]) {
        bad("LinkFailing", &format!("the cable of port {} is failing", port.guid))
    } else if let Some(port) = having(&[ProblemKind::DegradedLink]) {
        bad("LinkDegraded", &format!("the link of port {} is slower than it should be", port.guid))
    } else {
        Outcome::new(false, "LinksUp", "every link is active")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{host, node};

    fn settle(node: &mut Node, hosts: &[Host]) -> Option<(String, String)> {
        let keys = Labels { leaf: "leaf".into(), block: "block".into() };
        let look = |node: &Node, now| {
            let nodes = [node.clone()];
            updates(&nodes, &Directory::new(hosts, &nodes), &keys, now).pop()
        };
        let update = look(node, "now")?;
        node.labels.extend(update.labels);
        node.condition = update.condition.or(node.condition.take());
        assert_eq!(look(node, "later"), None, "a second pass writes again");
        node.condition.clone().map(|it| (it.status, it.reason))
    }

    #[test]
    fn a_node_follows_its_links_and_keeps_its_labels_while_it_is_away() {
        let (mut node, mut host) = (node("gpu1.example.com"), host("GPU1", 1));
        let said = |status: &str, reason: &str| Some((status.to_owned(), reason.to_owned()));
        assert_eq!(settle(&mut node, &[]), None);
        assert_eq!(settle(&mut node, &[host.clone()]), said("False", "LinksUp"));
        host.ports[0].set_problem(ProblemKind::FailingLink);
        assert_eq!(settle(&mut node, &[host.clone()]), said("True", "LinkFailing"));
        host.missing_adapter_count = 1;
        assert_eq!(settle(&mut node, &[host]), said("True", "LinkDown"));
        assert_eq!(settle(&mut node, &[]), said("True", "LinkDown"));
        assert_eq!((&*node.labels["leaf"], &*node.labels["block"]), ("sw-1", "sw-2"));
    }

    #[test]
    fn a_contested_name_gives_no_label() {
        let (mut node, host) = (node("gpu1"), Host { name_contested: true, ..host("gpu1", 1) });
        assert_eq!(settle(&mut node, &[host]), Some(("Unknown".into(), "NameContested".into())));
        assert!(!node.labels.contains_key("leaf"));
    }
}
