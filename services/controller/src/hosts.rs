//! Which of the fabric's hosts a Node is.

use std::collections::{BTreeMap, HashMap};

use weft_api::v1::Host;

use crate::resource::Condition;

/// As much of a Node as matters here.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub condition: Option<Condition>,
}

pub struct Directory<'a> {
    hosts: HashMap<String, Vec<&'a Host>>,
    node_counts: HashMap<String, usize>,
}

/// One side often has the domain, and the other does not.
fn short(name: &str) -> String {
    name.split('.').next().unwrap_or_default().to_ascii_lowercase()
}

impl<'a> Directory<'a> {
    pub fn new(hosts: &'a [Host], nodes: &[Node]) -> Self {
        let mut directory = Self { hosts: HashMap::new(), node_counts: HashMap::new() };
        for host in hosts {
            directory.hosts.entry(short(&host.name)).or_default().push(host);
        }
        for node in nodes {
            *directory.node_counts.entry(short(&node.name)).or_default() += 1;
        }
        directory
    }

    /// `None` if no host has its name, and an error if the name is not one host's alone.
    pub fn host(&self, node: &Node) -> Result<Option<&'a Host>, String> {
        let key = short(&node.name);
        let is_alone = self.node_counts.get(&key) == Some(&1);
        let mut named = self.hosts.get(&key).cloned().unwrap_or_default();
        // Two different domains are two different machines.
        named.retain(|host| {
            let lacks_domain = !host.name.contains('.') || !node.name.contains('.');
            host.name.eq_ignore_ascii_case(&node.name) || (lacks_domain && is_alone)
        });
        if named.iter().any(|host| host.name_trusted) {
            named.retain(|host| host.name_trusted);
        }
        match named[..] {
            [] => Ok(None),
            [host] if !host.name_contested => Ok(Some(host)),
            _ => Err(format!("two hosts call themselves {key:?}; check `weft ports {key}`")),
        }
    }
}
