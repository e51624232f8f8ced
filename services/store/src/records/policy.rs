//! The policy: a record for its settings, and one for each partition, port, pinned LID and node name.
//!
//! It lives in one of two slots. A change that fits one transaction is made in place. A larger one fills the other
//! slot and then selects it, so a reader never sees half of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weft_fabric::{Policy, PortKey};
use weft_mad::PortNumber;

use super::{decode, encode as json};
use crate::{Change, Entry, Result, StoreError, keys};

const SELECTED: &str = "state/policy/slot";
const SETTINGS: &str = "settings";
/// A longer record goes on under `NAME+0001` and so forth.
const PART_BYTES: usize = 256 << 10;

/// What a slot holds, by the keys within it.
pub type Parts = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Slot {
    A,
    B,
}

impl Slot {
    pub fn other(self) -> Self {
        if self == Self::A { Self::B } else { Self::A }
    }

    fn prefix(self) -> String {
        format!("{}{}/", keys::POLICY, if self == Self::A { 'a' } else { 'b' })
    }

    pub fn select(self) -> Change {
        Change::put(SELECTED, json(&self))
    }

    pub fn clear(self) -> Change {
        Change::DeletePrefix(self.prefix())
    }

    pub fn changes(self, stored: &Parts, wanted: &Parts) -> Vec<Change> {
        let prefix = self.prefix();
        let gone = stored.keys().filter(|name| !wanted.contains_key(*name));
        let different = wanted.iter().filter(|(name, value)| stored.get(*name) != Some(value));
        gone.map(|name| Change::Delete(format!("{prefix}{name}")))
            .chain(different.map(|(name, value)| Change::put(format!("{prefix}{name}"), value.clone())))
            .collect()
    }
}

pub fn encode(policy: &Policy) -> Parts {
    let mut parts = Parts::new();
    let mut add = |name: String, record: Vec<u8>| {
        for (index, part) in record.chunks(PART_BYTES).enumerate() {
            parts.insert(if index == 0 { name.clone() } else { format!("{name}+{index:04}") }, part.to_vec());
        }
    };
    let mut settings = policy.clone();
    for (key, partition) in settings.file_partitions.as_mut().map(std::mem::take).unwrap_or_default().iter() {
        add(format!("file-partitions/{key}"), json(&partition));
    }
    for (key, partition) in std::mem::take(&mut settings.api_partitions).iter() {
        add(format!("api-partitions/{key}"), json(&partition));
    }
    for (port, port_settings) in &std::mem::take(&mut settings.ports) {
        add(format!("ports/{}/{}", port.node, port.number), json(&port_settings));
    }
    for (port, lid) in &std::mem::take(&mut settings.pinned_lids) {
        add(format!("pinned-lids/{port}"), json(&lid));
    }
    for (node, name) in &std::mem::take(&mut settings.node_names) {
        add(format!("node-names/{node}"), json(&name));
    }
    add(SETTINGS.into(), json(&settings));
    parts
}

/// The selected slot and its contents. The other may hold the remains of a change that was interrupted.
pub fn current(entries: &[Entry]) -> Result<(Slot, Parts)> {
    let Some(selected) = entries.iter().find(|entry| entry.key == SELECTED) else {
        return Ok((Slot::A, Parts::new()));
    };
    let slot: Slot = decode(SELECTED, &selected.value)?;
    let prefix = slot.prefix();
    let parts: Parts = entries
        .iter()
        .filter_map(|entry| Some((entry.key.strip_prefix(&prefix)?.to_owned(), entry.value.clone())))
        .collect();
    if !parts.contains_key(SETTINGS) {
        return Err(StoreError::damaged(&(prefix + SETTINGS), "it is missing"));
    }
    Ok((slot, parts))
}

/// The whole records of a slot.
fn join(parts: Parts) -> Parts {
    let mut records = Parts::new();
    for (name, part) in parts {
        let whole = name.split_once('+').map_or(&*name, |(whole, _)| whole);
        records.entry(whole.to_owned()).or_default().extend(part);
    }
    records
}

pub fn read(entries: &[Entry]) -> Result<Option<Policy>> {
    let (slot, parts) = current(entries)?;
    let (prefix, mut records) = (slot.prefix(), join(parts));
    let Some(settings) = records.remove(SETTINGS) else { return Ok(None) };
    let mut policy: Policy = decode(&format!("{prefix}{SETTINGS}"), &settings)?;
    for (name, value) in records {
        let key = format!("{prefix}{name}");
        match name.split('/').collect::<Vec<_>>()[..] {
            ["file-partitions", pkey] => {
                policy
                    .file_partitions
                    .get_or_insert_default()
                    .insert(parse(&key, pkey)?, decode(&key, &value)?);
            }
            ["api-partitions", pkey] => {
                policy.api_partitions.insert(parse(&key, pkey)?, decode(&key, &value)?);
            }
            ["ports", node, number] => {
                let port = PortKey { node: parse(&key, node)?, number: PortNumber(parse(&key, number)?) };
                policy.ports.insert(port, decode(&key, &value)?);
            }
            ["pinned-lids", port] => {
                policy.pinned_lids.insert(parse(&key, port)?, decode(&key, &value)?);
            }
            ["node-names", node] => {
                policy.node_names.insert(parse(&key, node)?, decode(&key, &value)?);
            }
            _ => return Err(StoreError::damaged(&key, "it is no part of a policy")),
        }
    }
    Ok(Some(policy))
}

fn parse<T: std::str::FromStr<Err: ToString>>(key: &str, text: &str) -> Result<T> {
    text.parse().map_err(|error| StoreError::damaged(key, error))
}
