//! Hosts and Nodes for tests.

use weft_api::v1::{Host, Port, PortState};
use weft_mad::PortGuid;

use crate::hosts::Node;

pub fn host(name: &str, guid: u64) -> Host {
    let port = Port { guid: PortGuid(guid).to_string(), state: PortState::Active.into(), ..Port::default() };
    let (leaf, spine_block) = ("sw-1".to_owned(), "sw-2".to_owned());
    Host {
        name: name.to_owned(),
        name_trusted: true,
        ports: vec![port],
        leaf,
        spine_block,
        ..Host::default()
    }
}

pub fn node(name: &str) -> Node {
    Node { name: name.to_owned(), labels: [("tenant".into(), "red".into())].into(), condition: None }
}
