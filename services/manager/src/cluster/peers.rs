//! How workers reach each other.

use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use weft_port::Epoch;
use weft_store::LeaseId;

use crate::values::Role;
use crate::values::events::Marks;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PeerError(pub String);

/// The master's snapshots, as frames that only a worker with the same `SNAPSHOT_FORMAT` can read.
pub type Feed = BoxStream<'static, Result<Vec<u8>, PeerError>>;

/// Names one of a master's snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub epoch: Epoch,
    pub sequence: u64,
}

/// What a worker tells another that asks how it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vitals {
    pub role: Role,
    pub serving: bool,
    /// The newest snapshot that it holds.
    pub position: Option<Position>,
}

/// A master's request that a standby write nothing for a while.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plea {
    /// The master's, which names its term.
    pub lease: LeaseId,
    /// The standby that is meant. An address can lead to another.
    pub name: String,
    pub node: String,
    pub length: Duration,
}

/// The answer to a `Plea`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Promise {
    Given,
    /// It is not the worker that was meant, or does not know of that term.
    Withheld,
    /// It has seen that term lose the master key.
    Over,
}

/// A call may hang: the caller sets the time limit.
#[async_trait]
pub trait Peers: Send + Sync {
    /// Calls `Manager::vitals` at `address`.
    async fn probe(&self, address: &str) -> Result<Vitals, PeerError>;

    /// Calls `Manager::promise` at `address`.
    async fn promise(&self, address: &str, plea: Plea) -> Result<Promise, PeerError>;

    /// Calls `Manager::take_relayed` at `address`.
    async fn relay(&self, address: &str, frame: Vec<u8>) -> Result<(), PeerError>;

    /// Calls `Manager::feed` at `address`.
    async fn follow(&self, address: &str, format: u32) -> Result<Feed, PeerError>;

    /// Calls `Manager::recount` at `address`.
    async fn recount(&self, address: &str, marks: Marks) -> Result<Feed, PeerError>;
}
