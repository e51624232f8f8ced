//! Which M_Key to try. A port that wants another one says nothing.

use rustc_hash::FxHashMap;
use weft_mad::{AttributeId, MKey, Method, NodeGuid, PortInfo};

use super::Request;

#[derive(Default)]
pub(super) struct Keys {
    current: MKey,
    former: Vec<MKey>,
    /// Nodes that last answered to a former key, with its index among all keys.
    behind: FxHashMap<NodeGuid, usize>,
}

impl Keys {
    pub fn replace(&mut self, current: MKey, former: &[MKey]) {
        let former: Vec<_> = former.iter().copied().filter(|&key| key != current).collect();
        if current != self.current || former != self.former {
            *self = Self { current, former, behind: FxHashMap::default() };
        }
    }

    /// Each key gets two tries, so that one lost packet does not rule it out.
    pub fn attempts(&self, retries: u8) -> usize {
        let usual = usize::from(retries) + 1;
        usual.max((self.former.len() + 1) * usual.min(2))
    }

    /// The index of the key to try first.
    pub fn first(&self, node: Option<NodeGuid>) -> usize {
        node.and_then(|node| self.behind.get(&node).copied()).unwrap_or(0)
    }

    /// Indices wrap around, so each retry adds one.
    pub fn get(&self, index: usize) -> MKey {
        self.wrapped(index).checked_sub(1).map_or(self.current, |former| self.former[former])
    }

    /// Notes that `request` succeeded with the key at `index`.
    pub fn learn(&mut self, request: &Request, index: usize) {
        let Some(node) = request.node.filter(|_| !self.former.is_empty()) else { return };
        // Key 0 tells nothing: a switch's outer ports carry it whatever the switch's key is.
        let rekeyed = (request.method, request.attribute) == (Method::SET, AttributeId::PORT_INFO)
            && self.current != MKey::NONE
            && request.data.as_ref().is_some_and(|data| data.read::<PortInfo>().m_key() == self.current);
        match self.wrapped(index) {
            index if index == 0 || rekeyed => self.behind.remove(&node),
            index => self.behind.insert(node, index),
        };
    }

    fn wrapped(&self, index: usize) -> usize {
        index % (self.former.len() + 1)
    }
}
