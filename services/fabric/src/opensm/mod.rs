//! OpenSM's files, read with the meaning that they have to OpenSM.

pub mod conf;
pub mod guid2lid;
pub mod guid2mkey;
pub mod lfts;
pub mod nodes;
pub mod partitions;
pub mod qos_policy;
mod words;

pub use self::words::{nearest, number, quote};
