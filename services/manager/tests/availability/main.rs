//! Whole clusters in virtual time, on the simulator and the memory store.

mod agents;
mod cluster;
mod failover;
mod gates;
mod policy;
mod rivals;
mod store;
