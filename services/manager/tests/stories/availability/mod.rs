//! Whole clusters in virtual time, on the simulator and the memory store.

mod agents;
mod failover;
mod health;
mod policy;
mod registration;
mod rivals;
mod store;
