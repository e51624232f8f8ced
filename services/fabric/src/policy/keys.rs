//! The subnet's secrets.

use serde::{Deserialize, Serialize};
use weft_mad::{KeyRule, MKey, SmKey};

/// A silent port is tried with each former key in turn, so the list is kept short.
const FORMER_M_KEYS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Keys {
    /// 0 turns the ports' checks off.
    pub m_key: MKey,
    /// Earlier M_Keys, newest first. A port that was away during a change still holds one of them.
    pub former_m_keys: Vec<MKey>,
    /// Whether `m_key` is a secret from which each port's own key is derived.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub m_key_per_port: bool,
    /// Earlier such secrets, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_secrets: Vec<MKey>,
    /// As it was given; see `protection`.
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
            m_key_per_port: false,
            former_secrets: Vec::new(),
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

    pub fn rule(&self) -> KeyRule {
        if self.m_key_per_port { KeyRule::PerPort(self.m_key) } else { KeyRule::Shared(self.m_key) }
    }

    /// What ports may hold besides. `own` are a worker's own keys: after a restore, they may be newer than the store's.
    pub fn other_rules(&self, own: Option<&Self>) -> Vec<KeyRule> {
        let secrets = self.former_secrets.iter().copied().map(KeyRule::PerPort);
        let mut rules =
            Vec::from_iter(secrets.chain(self.former_m_keys.iter().copied().map(KeyRule::Shared)));
        // A worker that was given the secret, and not told what it is, must not send it to hosts as a key.
        let own = own.filter(|own| ![MKey::NONE, self.m_key].contains(&own.m_key));
        let own = own.filter(|own| own.m_key_per_port || !self.former_secrets.contains(&own.m_key));
        rules.extend(own.map(Self::rule).filter(|rule| !rules.contains(rule)));
        rules
    }

    /// At level 0 a port would show its own key to anyone.
    pub fn protection(&self) -> u8 {
        if self.m_key_per_port && self.m_key_protection == 0 { 2 } else { self.m_key_protection }
    }

    /// Whether a host that knows its own key could find the secret by trying every number below it.
    pub fn has_short_secret(&self) -> bool {
        self.m_key_per_port && self.m_key.0 < 1 << 52
    }

    /// Keeps the M_Keys of `previous` as former ones, since ports may still hold them.
    pub fn remember(&mut self, previous: &Self) {
        let former = |per_port: bool, lists: [&[MKey]; 2]| {
            let [replaced, current] =
                [previous, self].map(|it| (it.m_key_per_port == per_port).then_some(it.m_key));
            let mut former = Vec::new();
            for key in replaced.into_iter().chain(lists.concat()) {
                if key != MKey::NONE && Some(key) != current && !former.contains(&key) {
                    former.push(key);
                }
            }
            former.truncate(FORMER_M_KEYS);
            former
        };
        (self.former_m_keys, self.former_secrets) = (
            former(false, [&previous.former_m_keys, &self.former_m_keys]),
            former(true, [&previous.former_secrets, &self.former_secrets]),
        );
    }
}
