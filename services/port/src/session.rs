//! A worker's hold on a port, be it in this process or behind `weft agent`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Failure, GateError, Packet, PortError, PortIdentity, Sink};

/// Names one term of one master. Epochs are compared only for equality: they fall when a store is rebuilt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u64);

impl fmt::Display for Epoch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A moment on the agent's clock, known to one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Nonce(pub u64);

/// What `MadPort::open_gate` found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Renewal {
    /// This epoch's former deadline had passed, so Sets may have been refused.
    pub lapsed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PortEvent {
    /// The session is over, and its epoch is fenced.
    Lost(PortError),
    /// The link went up or down. Not every adapter says so: poll as well.
    LinkChanged,
    /// Another session of this agent closed, and its epoch will never write through this port again.
    Fenced(Epoch),
    /// A Set of this epoch passed the gate in time, but may have left after the deadline. Whoever is master now
    /// should read the fabric back.
    Leaked(Epoch),
}

/// One session. Its port shows IsSM for as long as it lasts.
///
/// A master calls `stamp`, sends its keep-alive, and once that is acknowledged calls `open_gate`.
#[async_trait]
pub trait MadPort: Send + Sync {
    fn identity(&self) -> PortIdentity;

    /// Whether other workers may hold this port too. If not, opening it proved that its former holder is gone.
    fn is_shared(&self) -> bool;

    /// Replaces the sink. `Transactor::new` calls this.
    fn listen(&self, sink: Sink);

    /// As `Adapter::send`, but an SMP Set fails as `Fenced` unless the gate is open: here, or later through the
    /// sink. Of a request's transaction ID, only the lowest 24 bits come back unchanged.
    fn send(&self, packet: Packet, timeout: Duration) -> Result<(), Failure>;

    /// Notes the time. It fails while the MAD loop is stalled, and then no keep-alive may be sent.
    async fn stamp(&self) -> Result<Nonce, PortError>;

    /// Lets this session's Sets pass until `duration` after `nonce` was stamped, and sends it the requests of hosts
    /// and other SMs from now on.
    async fn open_gate(&self, epoch: Epoch, nonce: Nonce, duration: Duration) -> Result<Renewal, GateError>;

    /// After `Ok`, no Set passes until the gate is opened with a nonce stamped later.
    async fn close_gate(&self) -> Result<(), PortError>;

    /// Whether `epoch` belonged to a session that has closed, or has lost the gate to another. That is proof of
    /// death only for a master that was using this very port.
    async fn is_fenced(&self, epoch: Epoch) -> Result<bool, PortError>;

    /// Ends the session, as dropping it does: its epoch is fenced, and a port that is not shared loses IsSM.
    fn close(&self);
}

#[async_trait]
pub trait PortSource: Send + Sync {
    async fn open(&self) -> Result<Arc<dyn MadPort>, PortError>;
}
