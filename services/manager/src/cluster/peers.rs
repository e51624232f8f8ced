//! How workers reach each other. Nothing that passes here decides who may write.

use async_trait::async_trait;
use futures::stream::BoxStream;
use weft_port::Epoch;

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

/// A call may hang: the caller sets the time limit.
#[async_trait]
pub trait Peers: Send + Sync {
    /// Calls `Manager::vitals` at `address`.
    async fn probe(&self, address: &str) -> Result<Vitals, PeerError>;

    /// Calls `Manager::feed` at `address`.
    async fn follow(&self, address: &str, format: u32) -> Result<Feed, PeerError>;

    /// Calls `Manager::recount` at `address`.
    async fn recount(&self, address: &str, marks: Marks) -> Result<Feed, PeerError>;
}
