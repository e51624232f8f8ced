//! gRPC and HTTP services, and the network side of agents and peers. Internal to Weft: it may change in any
//! release.

#![forbid(unsafe_code)]

mod security;

pub use security::{Caller, Credentials, Listener, Role, Security, SecurityError, connect};
