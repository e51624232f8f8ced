//! Failover among real processes: with a three-member etcd, on ibsim, and beside OpenSM.

mod agent;
mod cluster;
mod faults;
mod handover;
mod ledger;
mod opensm;
mod takeover;
