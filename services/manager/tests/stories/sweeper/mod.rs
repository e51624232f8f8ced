//! One worker on the strict simulator, in virtual time.

mod bring_up;
mod faults;
mod operations;
mod property;
mod regressions;
mod traps;
