//! Who is behind each exit. With a key for each port, even NodeInfo needs the key, and the key depends on the GUID
//! that NodeInfo tells. Trying one port's key after another would hand them all to a host that merely keeps silent.

use rustc_hash::FxHashMap;
use weft_mad::{Exit, MKey, PortGuid};

use super::Request;

/// More exits than any subnet has. Only ports that have left can fill it.
const MOST_EXITS: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Neighbors {
    remembered: FxHashMap<Exit, PortGuid>,
    /// Those that have named themselves in a trap, and have not answered since.
    heard: FxHashMap<Exit, PortGuid>,
    /// By the marker that was sent through each.
    marked: FxHashMap<u64, Exit>,
}

impl Neighbors {
    pub fn remember(&mut self, neighbors: impl IntoIterator<Item = (Exit, PortGuid)>) {
        self.remembered.extend(neighbors);
    }

    /// The port whose key `request` is to carry.
    pub fn owner(&self, request: &Request) -> Option<PortGuid> {
        let behind = |known: &FxHashMap<Exit, PortGuid>| known.get(&request.probe?.exit).copied();
        behind(&self.heard).or(request.owner).or_else(|| behind(&self.remembered))
    }

    /// A cable that has just come up may have been moved, and its new node must not see the old one's key.
    pub fn must_ask_first(&self, request: &Request) -> bool {
        request.probe.is_some_and(|probe| {
            !self.heard.contains_key(&probe.exit) && (probe.is_new || self.owner(request).is_none())
        })
    }

    pub fn mark(&mut self, marker: MKey, exit: Exit) {
        if self.marked.len().max(self.remembered.len()) >= MOST_EXITS {
            *self = Self::default();
        }
        self.marked.insert(marker.0, exit);
    }

    pub fn note_refusal(&mut self, key: MKey, port: PortGuid) {
        self.heard.extend(self.marked.get(&key.0).map(|&exit| (exit, port)));
    }

    pub fn note_answer(&mut self, marker: MKey, exit: Exit, port: PortGuid) {
        self.marked.remove(&marker.0);
        self.heard.remove(&exit);
        self.remembered.insert(exit, port);
    }
}
