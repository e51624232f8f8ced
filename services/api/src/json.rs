//! The fields whose JSON form differs from their Rust one.

use prost_types::{Duration, FieldMask, Timestamp};
use serde::{Serialize, Serializer};

/// An enumeration's value by name, or by number if it is newer than this crate.
pub fn name<E: TryFrom<i32> + Serialize, S: Serializer>(
    value: &i32,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match E::try_from(*value) {
        Ok(known) => known.serialize(serializer),
        Err(_) => value.serialize(serializer),
    }
}

/// In RFC 3339.
pub fn time<S: Serializer>(value: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(|time| time.to_string()).serialize(serializer)
}

pub fn paths<S: Serializer>(value: &Option<FieldMask>, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(|mask| &mask.paths).serialize(serializer)
}

pub fn seconds<S: Serializer>(value: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(|span| span.seconds as f64 + f64::from(span.nanos) / 1e9).serialize(serializer)
}
