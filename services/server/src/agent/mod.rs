//! The network side of `weft agent`: its service, and the port that a worker sees through it.

mod outbox;
mod remote;
mod service;
mod source;
#[cfg(test)]
mod tests;
mod wire;

use std::time::Duration;

pub use self::service::service;
pub use self::source::RemoteAgents;

mod proto {
    tonic::include_proto!("weft.agent.v1");
}

/// The longest that a working agent says nothing.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// Room for the SA's longest table.
const PACKET_LIMIT: usize = 60 << 20;
const MESSAGE_LIMIT: usize = 64 << 20;
