//! The partitions that a port is in.

use std::sync::Arc;

use weft_mad::PKey;

/// The keys in a port's table, by partition, with a full one before a limited one. `None`: it could not
/// be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys(pub(super) Option<Arc<[PKey]>>);

impl Keys {
    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    fn all(&self) -> &[PKey] {
        self.0.as_deref().unwrap_or_default()
    }

    /// The stronger of its keys to the partition that `key` names.
    #[inline]
    fn find(&self, key: PKey) -> Option<PKey> {
        let index = self.all().partition_point(|held| held.base() < key.base());
        self.all().get(index).copied().filter(|held| held.base() == key.base())
    }

    pub fn holds(&self, key: PKey) -> bool {
        self.find(key).is_some()
    }

    pub fn is_full_in(&self, key: PKey) -> bool {
        self.find(key).is_some_and(PKey::is_full)
    }

    /// Whether the two ports can talk in the partition that `key` names.
    #[inline]
    pub fn talk_in(&self, other: &Self, key: PKey) -> bool {
        self.find(key).zip(other.find(key)).is_some_and(|(own, theirs)| own.admits(theirs))
    }

    /// This port's key to the first partition in which the two can talk.
    #[inline]
    pub fn shared(&self, other: &Self) -> Option<PKey> {
        self.shared_among(other, |_| true)
    }

    #[inline]
    pub fn shared_among(&self, other: &Self, is_allowed: impl Fn(PKey) -> bool) -> Option<PKey> {
        let mut allowed = self.all().iter().copied().filter(|&own| is_allowed(own));
        allowed.find(|&own| other.find(own).is_some_and(|theirs| own.admits(theirs)))
    }
}
