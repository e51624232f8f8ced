//! Which M_Key to try. A port that wants another one says nothing, so each wrong guess costs a timeout.

use rustc_hash::FxHashMap;
use weft_mad::{AttributeId, KeyRule, MKey, Method, NodeGuid, PortGuid, PortInfo};

use super::Request;

/// A key is named by its index: 0 for the current one, then the former ones. Indices wrap around.
#[derive(Default)]
pub(super) struct Keys {
    current: KeyRule,
    /// `foreign` is the last of them.
    former: Vec<KeyRule>,
    foreign: Option<KeyRule>,
    known: FxHashMap<NodeGuid, usize>,
    /// For the other nodes, which mostly share one key: the last that worked where the one before it did not.
    guess: usize,
}

impl Keys {
    pub fn replace(&mut self, current: KeyRule, former: &[KeyRule]) {
        let former: Vec<_> =
            former.iter().filter(|&rule| *rule != current).chain(&self.foreign).cloned().collect();
        if current != self.current || former != self.former {
            let outgoing =
                former.iter().position(|rule| *rule == self.current && *rule != KeyRule::default());
            self.guess =
                outgoing.map_or(self.foreign.as_ref().map_or(0, |_| former.len()), |index| index + 1);
            (self.current, self.former, self.known) = (current, former, FxHashMap::default());
        }
    }

    pub fn set_foreign(&mut self, foreign: KeyRule) {
        self.former.push(foreign.clone());
        (self.foreign, self.guess) = (Some(foreign), self.former.len());
    }

    pub fn differ_by_port(&self) -> bool {
        self.current.differs_by_port() || self.former.iter().any(KeyRule::differs_by_port)
    }

    /// Each key gets two tries, so that one lost packet does not rule it out.
    pub fn attempts(&self, retries: u8) -> usize {
        let usual = usize::from(retries) + 1;
        usual.max((self.former.len() + 1) * usual.min(2))
    }

    pub fn current(&self) -> &KeyRule {
        &self.current
    }

    pub fn first(&self, node: Option<NodeGuid>) -> usize {
        node.and_then(|node| self.known.get(&node).copied()).unwrap_or(self.guess)
    }

    /// Whether `first` is more than a guess.
    pub fn is_sure(&self, node: Option<NodeGuid>) -> bool {
        self.former.is_empty() || node.is_some_and(|node| self.known.contains_key(&node))
    }

    pub fn get(&self, index: usize, port: Option<PortGuid>) -> MKey {
        self.wrapped(index).checked_sub(1).map_or(&self.current, |former| &self.former[former]).key(port)
    }

    /// Notes that `request` succeeded with the key at `index`. Most ports answer a Get whatever its key, so one that
    /// succeeds at once proves nothing.
    pub fn learn(&mut self, request: &Request, index: usize, after_silence: bool) {
        let (index, is_set) = (self.wrapped(index), request.method == Method::SET);
        if self.former.is_empty() || !(is_set || after_silence) {
            return;
        }
        let rekeyed = self.is_rekeyed_by(request);
        let before = request.node.and_then(|node| self.known.insert(node, if rekeyed { 0 } else { index }));
        if after_silence && before.is_none() {
            self.guess = index;
        }
    }

    /// Notes that `request` succeeded with a key that is none of these.
    pub fn learn_if_rekeyed(&mut self, request: &Request) {
        if !self.former.is_empty() && self.is_rekeyed_by(request) {
            self.known.extend(request.node.map(|node| (node, 0)));
        }
    }

    /// Key 0 tells nothing: a switch's outer ports carry it whatever the switch's key is.
    fn is_rekeyed_by(&self, request: &Request) -> bool {
        request.method == Method::SET
            && request.attribute == AttributeId::PORT_INFO
            && request.data.as_ref().is_some_and(|data| {
                let written = data.read::<PortInfo>().m_key();
                written != MKey::NONE && written == self.current.key(request.owner)
            })
    }

    fn wrapped(&self, index: usize) -> usize {
        index % (self.former.len() + 1)
    }
}
