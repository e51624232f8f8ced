//! Finds the port that the end of a planned cable means.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use weft_mad::PortGuid;

use super::End;
use crate::{NodeId, PortId, Subnet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unfound {
    Absent,
    /// Several nodes have its name.
    Ambiguous,
    /// Its node has fewer ports.
    NoSuchPort,
}

/// In lower case. `None` stands for several nodes.
type Names = FxHashMap<String, Option<NodeId>>;

pub(super) struct Finder<'a> {
    subnet: &'a Subnet,
    /// Whole names, then short ones. A plan of GUIDs needs neither.
    names: OnceCell<[Names; 2]>,
}

impl<'a> Finder<'a> {
    pub fn new(subnet: &'a Subnet) -> Self {
        Self { subnet, names: OnceCell::new() }
    }

    pub fn node(&self, end: &End) -> Result<NodeId, Unfound> {
        if let Some(guid) = end.guid {
            let by_port = || Some(self.subnet.port_by_guid(PortGuid(guid.0))?.node);
            return self.subnet.fabric().find(guid).or_else(by_port).ok_or(Unfound::Absent);
        }
        let name = end.name.to_lowercase();
        let found = self.names.get_or_init(|| self.index()).iter().find_map(|names| names.get(&name));
        found.filter(|_| !name.is_empty()).ok_or(Unfound::Absent)?.ok_or(Unfound::Ambiguous)
    }

    pub fn port(&self, end: &End) -> Result<PortId, Unfound> {
        let id = self.node(end)?;
        self.subnet.fabric().node(id).port(end.port).map(|_| id.port(end.port)).ok_or(Unfound::NoSuchPort)
    }

    fn index(&self) -> [Names; 2] {
        let mut indexes = [Names::default(), Names::default()];
        for (id, node) in self.subnet.fabric().nodes() {
            let name = self.subnet.policy.node_name(node).to_lowercase();
            for (names, name) in indexes.iter_mut().zip([name.trim(), short(&name)]) {
                names.entry(name.to_owned()).and_modify(|found| *found = None).or_insert(Some(id));
            }
        }
        indexes
    }
}

/// `gpu01` for `gpu01 mlx5_0`, and `leaf-3` for a managed switch's `mf0;leaf-3:mqm8700/u1`.
fn short(name: &str) -> &str {
    let inner = name.strip_prefix("mf0;").and_then(|rest| rest.split(':').next());
    inner.or(name.split_whitespace().next()).unwrap_or_default()
}
