//! Tests of the crate's public functions, judged by a plain packet-by-packet model.

mod drains;
mod engines;
mod file;
mod lanes;
mod multicast;
mod oracle;
mod repair;
mod scene;
mod verifier;
mod write_order;
