//! The layout of one subnet's keys, and its version.

use crate::{Change, Result, StoreError};

/// Raised only when an older weft would misread what a newer one stores. A store of an earlier version gets
/// this number with the first change of its policy, so until then older workers can still stand in.
pub const SCHEMA_VERSION: u32 = 2;

pub const SCHEMA: &str = "schema";

pub const MASTER: &str = "master";
pub const MEMBERS: &str = "members/";
/// Counts the master's commits.
pub const SEQUENCE: &str = "sequence";
pub const TERM: &str = "term";

/// What a master loads.
pub const STATE: &str = "state/";
pub const ADOPT_LIVE_LIDS: &str = "state/adopt-live-lids";
pub const GIVEN: &str = "state/given";
pub const LANES: &str = "state/lanes/";
pub const LIDS: &str = "state/lids/";
pub const POLICY: &str = "state/policy/";
pub const REGISTRY: &str = "state/registry/";
pub const RESTORING: &str = "state/restoring";
pub const UNWRITTEN: &str = "state/unwritten";

/// What masters have seen of the fabric. Only with a key for each port do takeovers and backups need it. The 1 is
/// its version.
pub const SEEN: &str = "seen/1/";
pub const SEEN_CABLES: &str = "seen/1/cables/";
pub const ACCEPTED: &str = "seen/1/accepted";

pub fn put_schema() -> Change {
    Change::put(SCHEMA, SCHEMA_VERSION.to_string())
}

pub fn check_version(found: u32) -> Result<()> {
    if found > SCHEMA_VERSION { Err(StoreError::NewerSchema { found }) } else { Ok(()) }
}

/// Refuses a newer schema, and says whether the store has one at all.
pub async fn check_schema(store: &dyn crate::Store) -> Result<bool> {
    match store.list(SCHEMA).await?.get(SCHEMA) {
        Some(entry) => check_version(crate::records::decode(SCHEMA, &entry.value)?).map(|()| true),
        None => Ok(false),
    }
}
