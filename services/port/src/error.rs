//! Why a request, a port or the gate failed.

use weft_mad::Status;

use crate::Epoch;

/// Why a request has no useful answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// A Set may have been applied all the same.
    #[error("no answer")]
    Silent,
    /// A Set may have been applied in part.
    #[error("refused: {0}")]
    Refused(Status),
    /// An earlier attempt, whose answer was lost, may have been applied.
    #[error("the write gate is closed")]
    Fenced,
    #[error("the local port is lost")]
    PortLost,
}

/// Why a port cannot be used. The message is one line with the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PortError {
    #[error("{port} is held by another subnet manager; stop that one, or choose another port")]
    IssmHeld { port: String },
    #[error("{port} has IsSMdisabled set, so it may run no subnet manager; choose another port")]
    SmDisabled { port: String },
    /// Waiting will not help: no adapter, an Ethernet port, no permission, a refused token.
    #[error("{0}")]
    Unusable(String),
    /// It may be back soon: an adapter that failed, an agent that is down or stalled.
    #[error("{0}")]
    Lost(String),
}

/// Why the write gate did not open.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GateError {
    /// Try again: that deadline may lapse.
    #[error("epoch {0} holds the write gate until its deadline")]
    Held(Epoch),
    /// Campaign again for a new epoch.
    #[error("epoch {0} belongs to another session, or has been shut out for good")]
    Fenced(Epoch),
    /// Try again with a new nonce.
    #[error("the keep-alive took longer than the lease allows")]
    Expired,
    #[error(transparent)]
    Port(#[from] PortError),
}
