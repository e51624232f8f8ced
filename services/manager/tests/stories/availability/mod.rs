//! Whole clusters in virtual time, on the simulator and the memory store.

mod agents;
mod backers;
mod failover;
mod handover;
mod health;
mod policy;
mod registration;
mod rivals;
mod store;
