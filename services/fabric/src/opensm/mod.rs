//! OpenSM's files, read with the meaning that they have to OpenSM.

pub mod conf;
pub mod guid2lid;
pub mod nodes;
pub mod partitions;
mod words;

pub use self::words::{nearest, number, quote};
