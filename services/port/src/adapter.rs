//! One raw port: libibumad, or the simulator.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use weft_mad::{PortGuid, PortNumber};

use crate::{Failure, Packet, PortError, PortEvent};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PortIdentity {
    /// Such as `mlx5_0`.
    pub device: String,
    /// 0 on a switch.
    pub number: PortNumber,
    pub guid: PortGuid,
}

impl fmt::Display for PortIdentity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} port {} ({})", self.device, self.number, self.guid)
    }
}

/// What comes out of a port.
#[derive(Debug)]
pub enum Delivery {
    /// An answer, or someone else's request.
    Packet(Packet),
    /// The request with this lower half of a transaction ID will get no answer.
    Failed {
        transaction: u32,
        failure: Failure,
    },
    Event(PortEvent),
}

/// Runs on the receive path, so it must not block. It may send.
pub type Sink = Arc<dyn Fn(Delivery) + Send + Sync>;

/// An implementation never calls its sink from inside one of these methods, nor while it holds a lock that they
/// take.
pub trait Adapter: Send + Sync {
    fn identity(&self) -> PortIdentity;

    /// Replaces the sink. What arrives before the first one is dropped.
    fn listen(&self, sink: Sink);

    /// Sends once. A request with no answer within `timeout` comes back as `Delivery::Failed` with
    /// `Failure::Silent`; with a zero `timeout`, as answers have, nothing comes back.
    fn send(&self, packet: Packet, timeout: Duration) -> Result<(), Failure>;

    /// Sets IsSM, without waiting for another holder to leave.
    fn hold_issm(&self) -> Result<(), PortError>;

    fn release_issm(&self);

    /// Whether the receive loop has stopped turning.
    fn is_stalled(&self) -> bool {
        false
    }
}
