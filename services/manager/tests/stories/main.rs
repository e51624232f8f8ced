//! Named stories about whole workers, on the strict simulator and the memory store, in virtual time.

#[path = "../harness/mod.rs"]
mod harness;

mod administration;
mod availability;
mod checkers;
mod configured;
mod imports;
mod lanes;
mod monitor;
mod sweeper;
mod tenants;
