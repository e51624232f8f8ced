//! The gRPC types and client of the Weft subnet manager.
//!
//! ```no_run
//! use weft_api::{Client, Connector, v1};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new(Connector::new("http://127.0.0.1:7471")?.connect().await?);
//! let page = client.fabric().list_nodes(v1::ListNodesRequest::default()).await?.into_inner();
//! for node in page.nodes {
//!     println!("{} {}", node.guid, node.display_name);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Messages gain fields, so build them with `..Default::default()`.

#![forbid(unsafe_code)]

mod client;
mod connection;
mod host;
mod json;

pub use client::Client;
pub use connection::{Bearer, ConnectError, Connection, Connector};
/// The versions whose types appear in this crate's signatures.
pub use {prost_types, tonic};

/// The messages, clients and servers of the package `weft.v1`. Messages serialize as `weft --json` prints them.
pub mod v1 {
    tonic::include_proto!("weft.v1");

    /// The package's encoded `FileDescriptorSet`, with its comments.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

    macro_rules! holds_keys {
        ($($message:ident),*) => {$(
            impl std::fmt::Debug for $message {
                fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    formatter.debug_struct(stringify!($message)).finish_non_exhaustive()
                }
            }
        )*};
    }
    holds_keys!(ApplyPolicyRequest, BackUpStateResponse, RevealKeysResponse, RevealPolicyResponse);
}
