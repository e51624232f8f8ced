//! The lane map: a key for each row, so that a new switch costs one write.

use weft_fabric::LaneMap;

use super::{decode, encode};
use crate::{Change, Entry, Result, StoreError, keys};

/// What turns the stored map into `new`. `old` is the stored one, if that is known. An interruption leaves the first
/// rows of `new`, which are a map too.
pub fn changes(old: Option<&LaneMap>, new: &LaneMap) -> Vec<Vec<Change>> {
    let kept = old.filter(|old| new.rows().starts_with(old.rows())).map(|old| old.rows().len());
    let rows = new.rows().iter().enumerate().skip(kept.unwrap_or(0));
    let rows = rows.map(|(index, row)| Change::put(format!("{}{index:05}", keys::LANES), encode(row)));
    vec![Vec::from_iter(kept.is_none().then(|| Change::DeletePrefix(keys::LANES.into()))), rows.collect()]
}

/// `entries` are in order of key.
pub fn read<'a>(entries: impl Iterator<Item = &'a Entry>) -> Result<LaneMap> {
    let mut map = LaneMap::default();
    for Entry { key, value, .. } in entries {
        map.push_row(decode(key, value)?).map_err(|fault| StoreError::damaged(key, fault))?;
    }
    Ok(map)
}
