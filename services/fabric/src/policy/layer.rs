//! One layer of partitions, the file's or the API's, with an index by member.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use weft_mad::PKey;

use super::{Membership, Partition, Selector, Shared};

/// Partitions by base key. A clone shares all that is not changed, so cloning, editing, comparing and looking up a
/// port cost nothing for the partitions that have no part in it.
#[derive(Clone, Default)]
pub struct Partitions {
    by_key: OrdMap<PKey, Shared<Partition>>,
    mentions: OrdMap<(Selector, PKey), Mention>,
    tenancies: usize,
}

/// The last that a partition says of a selector.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mention {
    /// Of two mentions that cover a port, the higher holds. Only classes raise it, so that a new port leaves the
    /// ranks of the others as they are.
    pub rank: u32,
    pub membership: Membership,
    pub index0: bool,
}

impl Mention {
    pub fn is_tenancy(self, key: PKey) -> bool {
        self.index0 && key != PKey::DEFAULT
    }
}

impl Partitions {
    pub(super) fn none() -> &'static Self {
        static NONE: LazyLock<Partitions> = LazyLock::new(Partitions::default);
        &NONE
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn get(&self, key: &PKey) -> Option<&Partition> {
        self.by_key.get(key).map(|partition| &**partition)
    }

    pub fn contains_key(&self, key: &PKey) -> bool {
        self.by_key.contains_key(key)
    }

    /// In order of key.
    pub fn iter(&self) -> impl Iterator<Item = (&PKey, &Partition)> {
        self.by_key.iter().map(|(key, partition)| (key, &**partition))
    }

    /// In order.
    pub fn keys(&self) -> impl Iterator<Item = PKey> {
        self.by_key.keys().copied()
    }

    pub fn insert(&mut self, key: PKey, partition: Partition) {
        if self.get(&key) != Some(&partition) {
            self.reindex(key, Some(&partition));
            self.by_key.insert(key, partition.into());
        }
    }

    /// Says whether it was there.
    pub fn remove(&mut self, key: &PKey) -> bool {
        self.reindex(*key, None);
        self.by_key.remove(key).is_some()
    }

    /// A partition that is missing starts out empty.
    pub fn edit<T>(&mut self, key: PKey, edit: impl FnOnce(&mut Partition) -> T) -> T {
        let mut partition = self.get(&key).cloned().unwrap_or_default();
        let value = edit(&mut partition);
        self.insert(key, partition);
        value
    }

    /// The partitions that differ, in order of key: each as it is here, and as it is in `new`.
    pub fn changes<'a>(
        &'a self,
        new: &'a Self,
    ) -> impl Iterator<Item = (PKey, Option<&'a Partition>, Option<&'a Partition>)> {
        self.by_key.diff(&new.by_key).map(|item| match item {
            DiffItem::Add(&key, new) => (key, None, Some(&**new)),
            DiffItem::Update { old: (&key, old), new: (_, new) } => (key, Some(&**old), Some(&**new)),
            DiffItem::Remove(&key, old) => (key, Some(&**old), None),
        })
    }

    pub(super) fn mention(&self, selector: Selector, key: PKey) -> Option<Mention> {
        self.mentions.get(&(selector, key)).copied()
    }

    /// The partitions that name `selector` itself, in order of key.
    pub(crate) fn mentions(&self, selector: Selector) -> impl Iterator<Item = (PKey, Mention)> {
        let range = (selector, PKey(0))..=(selector, PKey(u16::MAX));
        self.mentions.range(range).map(|(&(_, key), &mention)| (key, mention))
    }

    pub(super) fn has_tenants(&self) -> bool {
        self.tenancies > 0
    }

    /// In order, each once.
    pub(super) fn tenants(&self) -> impl Iterator<Item = Selector> {
        let mentions = self.has_tenants().then(|| self.mentions.iter()).into_iter().flatten();
        mentions
            .filter(|((_, key), mention)| mention.is_tenancy(*key))
            .map(|(&(selector, _), _)| selector)
            .dedup()
    }

    fn reindex(&mut self, key: PKey, new: Option<&Partition>) {
        let [old, new] = [self.get(&key), new].map(|partition| partition.map(mentions).unwrap_or_default());
        for pair in old.into_iter().merge_join_by(new, |old, new| old.0.cmp(&new.0)) {
            let replaced = match pair {
                EitherOrBoth::Both(old, new) if old == new => None,
                EitherOrBoth::Left((selector, _)) => self.mentions.remove(&(selector, key)),
                EitherOrBoth::Both(_, (selector, mention)) | EitherOrBoth::Right((selector, mention)) => {
                    self.tenancies += usize::from(mention.is_tenancy(key));
                    self.mentions.insert((selector, key), mention)
                }
            };
            self.tenancies -= usize::from(replaced.is_some_and(|mention| mention.is_tenancy(key)));
        }
    }
}

/// In order of selector.
fn mentions(partition: &Partition) -> Vec<(Selector, Mention)> {
    let mut mentions = Vec::with_capacity(partition.members.len());
    let mut classes = 0;
    for member in &partition.members {
        let is_class = u32::from(!matches!(member.selector, Selector::Port(_)));
        let mention =
            Mention { rank: 2 * classes + is_class, membership: member.membership, index0: member.index0 };
        mentions.push((member.selector, mention));
        classes += is_class;
    }
    mentions.reverse();
    mentions.sort_by_key(|&(selector, _)| selector);
    mentions.dedup_by_key(|&mut (selector, _)| selector);
    mentions
}

impl PartialEq for Partitions {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.changes(other).next().is_none()
    }
}

impl fmt::Debug for Partitions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

impl std::ops::Index<&PKey> for Partitions {
    type Output = Partition;

    fn index(&self, key: &PKey) -> &Partition {
        &self.by_key[key]
    }
}

impl FromIterator<(PKey, Partition)> for Partitions {
    fn from_iter<I: IntoIterator<Item = (PKey, Partition)>>(partitions: I) -> Self {
        let mut layer = Self::default();
        partitions.into_iter().for_each(|(key, partition)| layer.insert(key, partition));
        layer
    }
}

impl From<BTreeMap<PKey, Partition>> for Partitions {
    fn from(partitions: BTreeMap<PKey, Partition>) -> Self {
        Self::from_iter(partitions)
    }
}

impl<const N: usize> From<[(PKey, Partition); N]> for Partitions {
    fn from(partitions: [(PKey, Partition); N]) -> Self {
        Self::from_iter(partitions)
    }
}

impl Serialize for Partitions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Partitions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from)
    }
}
