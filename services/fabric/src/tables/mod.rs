//! What the tables of ports should hold, as pure functions of the fabric and the policy.

pub mod pkeys;
pub mod qos;
