//! What makes the event log outlast a worker: a file, and the other workers, who also get the counters' totals.

mod exchange;
mod file;

pub(crate) use self::exchange::{follow, recount};
pub(crate) use self::file::HistoryFile;
