//! Cluster state in etcd or an embedded file. Internal to Weft: it may change in any release.
//!
//! A [`Store`] holds plain keys. [`Mastership`] elects a master in it, whose [`Writer`] stores what [`load`] reads.

#![forbid(unsafe_code)]

pub mod backup;
mod error;
mod etcd;
mod file;
mod keys;
mod local;
mod mastership;
mod memory;
mod records;
mod store;
mod writer;

pub use error::{Result, StoreError};
pub use etcd::{EtcdConfig, EtcdStore};
pub use file::FileStore;
pub use keys::SCHEMA_VERSION;
pub use mastership::{Master, Mastership, Member};
pub use memory::{MemorySnapshot, MemoryStore};
pub use records::seen::{Seen, load_seen};
pub use records::{Stored, load, load_policy};
pub use store::{Change, Condition, Entry, Lease, LeaseId, Listing, Store};
pub use writer::Writer;
