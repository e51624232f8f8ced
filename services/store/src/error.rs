//! Why the store did not do what was asked.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The store answered: the writer's term is over, or the store no longer holds what the term wrote.
    #[error("this worker is no longer the master; repeat the request on the new one")]
    Deposed,
    #[error("this worker's lease has ended; it needs a new one")]
    LeaseEnded,
    /// No answer came. A write may or may not have taken effect, and is safe to repeat.
    #[error("the store does not answer ({0}); check that it runs, has a quorum and can be reached")]
    Unreachable(String),
    /// The cause, then the remedy. Only an operator can help.
    #[error("{0}")]
    Refused(String),
    #[error("{} is in use by another weft process; stop that one, or give this one its own state directory", .0.display())]
    InUse(PathBuf),
    #[error(
        "the state has schema version {found}, and this weft reads up to version {}; upgrade weft",
        crate::SCHEMA_VERSION
    )]
    NewerSchema { found: u32 },
    #[error("the stored record {key:?} cannot be read ({cause}); restore a backup with `weft restore`")]
    Damaged { key: String, cause: String },
    #[error("a restore of this store has not finished; wait for it, or run `weft restore` again")]
    Restoring,
}

impl StoreError {
    pub(crate) fn damaged(key: &str, cause: impl ToString) -> Self {
        Self::Damaged { key: key.to_owned(), cause: cause.to_string() }
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;
