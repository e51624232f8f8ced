//! Subnet Administration: answers, and the rules for joins, services and subscriptions. Internal to Weft: it
//! may change in any release.

#![forbid(unsafe_code)]

mod registry;
mod stored;

pub use registry::Registry;
pub use stored::{Change, Group, Member, Record, RecordKey, Service, Subscription};
