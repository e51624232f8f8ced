//! MAD I/O: paced transactions, the write gate, the agent and libibumad. Internal to Weft: it may change in any
//! release.
//!
//! ```text
//! Transactor ──▶ MadPort (one session) ──▶ Agent (issm, write gate) ──▶ Adapter (libibumad, simulator)
//! ```
//!
//! Sends go right, under the locks of the layers that they pass. What arrives goes left through sinks, which are
//! called with no lock held, so a sink may send.

mod adapter;
mod agent;
mod clock;
mod error;
mod packet;
mod session;
mod transactor;
pub mod umad;

pub use adapter::{Adapter, Delivery, PortIdentity, Sink};
pub use agent::{Agent, ExclusivePort};
pub use clock::Clock;
pub use error::{Failure, GateError, PortError};
pub use packet::Packet;
pub use session::{Epoch, MadPort, Nonce, PortEvent, PortSource, Renewal};
pub use transactor::{Batch, Handler, Limits, Request, Transactor};
