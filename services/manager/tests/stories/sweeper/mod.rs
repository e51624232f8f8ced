//! One worker on the strict simulator, in virtual time.

mod bring_up;
mod failed_writes;
mod faults;
mod hardware;
mod health;
mod operations;
mod outcomes;
mod pacing;
mod previews;
mod property;
mod regressions;
mod restarts;
mod traps;
