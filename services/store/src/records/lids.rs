//! The LID map: a key for each owner.

use std::collections::BTreeMap;

use weft_fabric::{LidOwner, LidRange};

use super::{decode, encode};
use crate::{Change, Entry, Result, StoreError, keys};

pub fn changes(changes: &[(LidOwner, Option<LidRange>)]) -> Vec<Change> {
    let last: BTreeMap<_, _> = changes.iter().copied().collect();
    last.into_iter()
        .map(|(owner, range)| {
            let key = format!("{}{}/{}", keys::LIDS, owner.port, owner.virtual_port);
            Change::put_or_delete(key, range.as_ref().map(encode))
        })
        .collect()
}

/// Drops the changes that `held` already shows, and returns the deletions that must precede the rest.
pub fn make_room(held: &[Entry], changes: &mut Vec<Change>) -> Vec<Change> {
    let held: BTreeMap<_, _> = held.iter().map(|entry| (&entry.key, &entry.value)).collect();
    let mut deletions = Vec::new();
    changes.retain(|change| match change {
        Change::Put { key, value, .. } if held.get(key) == Some(&value) => false,
        Change::Put { key, .. } => {
            deletions.extend(held.contains_key(key).then(|| Change::Delete(key.clone())));
            true
        }
        _ => {
            deletions.push(change.clone());
            false
        }
    });
    deletions
}

pub fn read(entry: &Entry) -> Result<(LidOwner, LidRange)> {
    let owner = entry.key.strip_prefix(keys::LIDS).and_then(|name| {
        let (port, virtual_port) = name.split_once('/')?;
        Some(LidOwner { port: port.parse().ok()?, virtual_port: virtual_port.parse().ok()? })
    });
    let owner = owner.ok_or_else(|| StoreError::damaged(&entry.key, "its key names no port"))?;
    let range: LidRange = decode(&entry.key, &entry.value)?;
    if !range.is_valid() {
        return Err(StoreError::damaged(&entry.key, "it is no range of unicast LIDs"));
    }
    Ok((owner, range))
}
