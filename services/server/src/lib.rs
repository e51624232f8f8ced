//! gRPC and HTTP services, and the network side of agents and peers. Internal to Weft: it may change in any
//! release.

#![forbid(unsafe_code)]

pub mod agent;
mod api;
mod console;
pub mod peer;
mod security;
mod ufm;

pub use api::names::{node as find_node, port as find_port};
pub use api::outcome::problem_kind;
pub use api::{Api, member_selector, simulator_service};
pub use security::{Caller, Credentials, Listener, Role, Security, SecurityError, connect};
