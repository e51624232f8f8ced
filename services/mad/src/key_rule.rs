//! Which M_Key a port holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::{MKey, PortGuid, PortNumber};

#[derive(Clone, Debug, PartialEq)]
pub enum KeyRule {
    Shared(MKey),
    /// Each port's key is derived from this secret, which is never sent.
    PerPort(MKey),
    /// As another subnet manager gave them out.
    Listed(Arc<BTreeMap<PortGuid, MKey>>),
}

impl Default for KeyRule {
    fn default() -> Self {
        Self::Shared(MKey::NONE)
    }
}

/// A port by which SMPs leave a node. A switch's ports all go by the GUID of its port 0.
pub type Exit = (PortGuid, PortNumber);

impl KeyRule {
    /// `MKey::NONE` where the key depends on a port that is not known.
    pub fn key(&self, port: Option<PortGuid>) -> MKey {
        match (self, port) {
            (Self::Shared(key), _) => *key,
            (Self::PerPort(secret), Some(port)) => derive(*secret, b"weft m_key", &port.0.to_be_bytes()),
            (Self::Listed(keys), Some(port)) => keys.get(&port).copied().unwrap_or_default(),
            (_, None) => MKey::NONE,
        }
    }

    pub fn differs_by_port(&self) -> bool {
        !matches!(self, Self::Shared(_))
    }

    /// A key that opens no port, and stands for `exit`. The port that refuses it quotes it in trap 256, and so tells
    /// who is behind that exit. Under a secret, no host can foretell the one of another exit.
    pub fn marker(&self, (guid, number): Exit) -> MKey {
        let secret = if let Self::PerPort(secret) = self { *secret } else { MKey::NONE };
        derive(secret, b"weft marker", &[&guid.0.to_be_bytes()[..], &[number.0]].concat())
    }
}

/// The first 64 bits of HMAC-SHA-256. Ports hold the results, so this must never change.
fn derive(secret: MKey, purpose: &[u8], subject: &[u8]) -> MKey {
    let hash =
        Hmac::<Sha256>::new_from_slice(&secret.0.to_be_bytes()).expect("HMAC takes a key of any length");
    let digest = hash.chain_update(purpose).chain_update(subject).finalize().into_bytes();
    MKey(u64::from_be_bytes(std::array::from_fn(|index| digest[index])).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ports_key_is_the_one_that_the_manual_shows_how_to_compute() {
        let rule = KeyRule::PerPort(MKey(0x1f2e_3d4c_5b6a_7988));
        assert_eq!(rule.key(Some(PortGuid(0x0002_c903_0000_1235))).0, 0xb097_58eb_024e_586a);
        assert_eq!(rule.key(None).0, 0);
    }
}
