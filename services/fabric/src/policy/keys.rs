//! The subnet's secrets.

use serde::{Deserialize, Serialize};
use weft_mad::{MKey, SmKey};

/// A silent port is tried with each former key in turn, so the list is kept short.
const FORMER_M_KEYS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Keys {
    /// 0 turns the ports' checks off.
    pub m_key: MKey,
    /// Earlier M_Keys, newest first. A port that was away during a change still holds one of them.
    pub former_m_keys: Vec<MKey>,
    pub m_key_protection: u8,
    /// With 0, a port whose M_Key is lost stays locked until it is reset.
    pub m_key_lease_seconds: u16,
    pub sm_key: SmKey,
    /// A requester that sends it is trusted by the SA. `None` where none is given: the stored one then stays, and
    /// a new subnet gets a random one.
    pub sa_key: Option<SmKey>,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            m_key: MKey::NONE,
            former_m_keys: Vec::new(),
            m_key_protection: 0,
            m_key_lease_seconds: 60,
            sm_key: Self::WELL_KNOWN,
            sa_key: None,
        }
    }
}

impl Keys {
    /// OpenSM's default for the SM_Key and the SA_Key.
    pub const WELL_KNOWN: SmKey = SmKey(1);

    /// Whether any host can make the SA trust it. Old releases of OpenSM had the key's bytes in the other order.
    pub fn has_well_known_sa_key(&self) -> bool {
        self.sa_key.is_some_and(|key| [key.0, key.0.swap_bytes()].contains(&Self::WELL_KNOWN.0))
    }

    /// Keeps the M_Keys of `previous` as former ones, since ports may still hold them.
    pub fn remember(&mut self, previous: &Self) {
        let replaced = std::iter::once(&previous.m_key).chain(&previous.former_m_keys);
        let mut former = Vec::new();
        for &key in replaced.chain(&self.former_m_keys) {
            if key != MKey::NONE && key != self.m_key && !former.contains(&key) {
                former.push(key);
            }
        }
        former.truncate(FORMER_M_KEYS);
        self.former_m_keys = former;
    }
}
