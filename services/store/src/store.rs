//! What every store offers: keys, conditional transactions, leases and watches.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::{Result, StoreError};

/// Every call ends within a bounded time, and may be cancelled.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The keys under `prefix` in order, as they were at one moment during the call.
    async fn list(&self, prefix: &str) -> Result<Listing>;

    /// Makes all of the changes if all of the conditions hold, and says whether they did.
    ///
    /// A store may send a transaction again when an answer is late, so `false` can be the doing of the first
    /// copy, and a copy can arrive after the call has ended. No key may be changed twice.
    async fn transact(&self, conditions: &[Condition], changes: &[Change]) -> Result<bool>;

    /// Yields at once, and then whenever the keys under `prefix` may have changed. It never ends.
    fn watch(&self, prefix: &str) -> BoxStream<'static, ()>;

    async fn grant(&self, ttl: Duration) -> Result<Lease>;

    /// One acknowledged renewal. `false`: the lease has ended.
    async fn keep_alive(&self, lease: LeaseId) -> Result<bool>;

    /// Ends anyone's lease, and deletes its keys. It is no error if it has ended already.
    async fn revoke(&self, lease: LeaseId) -> Result<()>;

    /// Whether no other process can be using this store. Its leases then end with the process.
    fn is_exclusive(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LeaseId(pub i64);

/// In hexadecimal, as `etcdctl` takes it.
impl fmt::Display for LeaseId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub id: LeaseId,
    /// As granted, which may be more than was asked for.
    pub ttl: Duration,
}

/// It has no `Debug`, since values hold the fabric's keys.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    pub value: Vec<u8>,
    /// The revision at which the key came to be.
    pub created: u64,
    pub lease: Option<LeaseId>,
}

#[derive(Clone, Default)]
pub struct Listing {
    /// It rises with every write, and falls only when a store is rebuilt.
    pub revision: u64,
    pub entries: Vec<Entry>,
}

impl Listing {
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key == key)
    }
}

#[derive(Clone)]
pub enum Condition {
    Absent(String),
    Equals(String, Vec<u8>),
    Held { key: String, created: u64, lease: LeaseId },
}

#[derive(Clone)]
pub enum Change {
    Put { key: String, value: Vec<u8>, lease: Option<LeaseId> },
    Delete(String),
    DeletePrefix(String),
}

impl Change {
    /// The most that one transaction may hold. Both keep within etcd's default limits.
    pub const MOST: usize = 2048;
    pub const MOST_BYTES: usize = 1 << 20;

    pub fn put(key: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self::Put { key: key.into(), value: value.into(), lease: None }
    }

    pub fn put_leased(key: impl Into<String>, value: impl Into<Vec<u8>>, lease: LeaseId) -> Self {
        Self::Put { key: key.into(), value: value.into(), lease: Some(lease) }
    }

    pub(crate) fn put_or_delete(key: String, value: Option<Vec<u8>>) -> Self {
        match value {
            Some(value) => Self::put(key, value),
            None => Self::Delete(key),
        }
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Put { key, value, .. } => key.len() + value.len(),
            Self::Delete(key) | Self::DeletePrefix(key) => key.len(),
        }
    }

    /// Every store has the same limits, so that what works on one works on all.
    pub(crate) fn check_limits(changes: &[Self]) -> Result<()> {
        let bytes: usize = changes.iter().map(Self::size).sum();
        if changes.len() <= Self::MOST && bytes <= Self::MOST_BYTES {
            return Ok(());
        }
        Err(StoreError::Refused(format!(
            "{} changes of {bytes} bytes do not fit one transaction; keep to {} changes and {} bytes",
            changes.len(),
            Self::MOST,
            Self::MOST_BYTES
        )))
    }
}
