//! Subnet Administration: answers, and the rules for joins, services and subscriptions. Internal to Weft: it
//! may change in any release.
//!
//! A `Request` says what `Work` it is. `Sources::answer` takes those that only read, and a `Registrar` the rest.

#![forbid(unsafe_code)]

mod answer;
mod directory;
mod group;
pub mod limits;
mod refusal;
mod registrar;
mod registry;
mod request;
mod stored;
mod wish;

pub use answer::{Answer, Explanation, Read, Readings, Sources};
pub use directory::Directory;
pub use refusal::{Reason, Refusal};
pub use registrar::{Effects, Registrar, Report};
pub use registry::Registry;
pub use request::{Request, Work};
pub use stored::{Alias, Change, Group, Member, Record, RecordKey, Service, Subscription};
