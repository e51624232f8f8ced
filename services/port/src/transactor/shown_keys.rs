//! The M_Keys that ports have shown. At protection level 0 a port shows its key to anyone who reads its PortInfo, but
//! takes a Set only with that key.

use std::collections::BTreeMap;

use weft_mad::{AttributeId, Capabilities, Lid, MKey, Method, NodeGuid, PortInfo, PortNumber, SmpData};

use super::Request;

/// No subnet has more end ports than LIDs, so any more keys are those of ports that have left.
const MOST_KEYS: usize = Lid::FIRST_MULTICAST.0 as usize;

type EndPort = (NodeGuid, PortNumber);

#[derive(Clone, Copy)]
pub(super) struct ShownKey {
    port: EndPort,
    pub key: MKey,
}

/// Holds only keys that are not ours, and each only until its port has ours.
#[derive(Default)]
pub(super) struct ShownKeys(BTreeMap<EndPort, MKey>);

impl ShownKeys {
    /// A Get needs none, or the port would not have shown its key.
    pub fn for_request(&self, request: &Request) -> Option<ShownKey> {
        let node = request.node.filter(|_| request.method == Method::SET)?;
        // Of an adapter's attributes, only PortInfo names its port. A switch has one key, that of port 0.
        let named = named_port(request).map(|(_, number)| number);
        let mut ports = self.0.range((node, PortNumber(0))..=(node, PortNumber(u8::MAX)));
        let (&port, &key) = ports.find(|((_, number), _)| {
            *number == PortNumber::MANAGEMENT || named.is_none_or(|it| it == *number)
        })?;
        Some(ShownKey { port, key })
    }

    /// Notes the key that a port holds after `request` has succeeded.
    pub fn note(&mut self, request: &Request, answer: SmpData, ours: MKey) {
        let Some(port) = named_port(request) else { return };
        let shown: PortInfo = answer.read();
        // A switch's outer ports have neither capabilities nor a key.
        if shown.capabilities() == Capabilities::default() {
            return;
        }
        // The answer to a Set that changed the key may already hide it.
        let written = request.data.as_ref().filter(|_| request.method == Method::SET);
        let key = written.map_or(shown, |data| data.read()).m_key();
        if key == ours || key == MKey::NONE {
            self.0.remove(&port);
        } else {
            if self.0.len() >= MOST_KEYS {
                self.0.clear();
            }
            self.0.insert(port, key);
        }
    }

    pub fn forget(&mut self, shown: Option<ShownKey>) {
        if let Some(shown) = shown {
            self.0.remove(&shown.port);
        }
    }
}

fn named_port(request: &Request) -> Option<EndPort> {
    let node = request.node.filter(|_| request.attribute == AttributeId::PORT_INFO)?;
    Some((node, PortNumber(request.modifier as u8)))
}

#[cfg(test)]
mod tests {
    use weft_mad::DirectedRoute;

    use super::*;

    #[test]
    fn ports_that_come_and_go_fill_no_more_than_a_subnet_would() {
        let mut keys = ShownKeys::default();
        let info = PortInfo::default().with_capabilities(Capabilities::TRAPS).with_m_key(MKey(7));
        let nodes = (0..MOST_KEYS as u64 + 10).map(|guid| Some(NodeGuid(guid)));
        for node in nodes {
            keys.note(&Request::get::<PortInfo>(DirectedRoute::LOCAL, node, 1), SmpData::of(&info), MKey(1));
            let set = Request::set(DirectedRoute::LOCAL, node, 1, &info);
            assert_eq!(keys.for_request(&set).map(|shown| shown.key), Some(MKey(7)));
            assert!(keys.0.len() <= MOST_KEYS);
        }
    }
}
