//! The gRPC types and client of the Weft subnet manager.

#![forbid(unsafe_code)]

mod connection;

pub use connection::{Bearer, ConnectError, Connection, Connector};
