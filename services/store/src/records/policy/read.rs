//! From records to a policy.

use std::collections::BTreeMap;

use weft_fabric::cabling::Bundle;
use weft_fabric::policy::{Member, Partition, Selector};
use weft_fabric::{Policy, PortKey};
use weft_mad::PortNumber;

use super::{
    API_PARTITIONS, CABLING, FILE_PARTITIONS, LFTS, Layout, NODE_NAMES, PINNED_LIDS, PORTS, SELECTED,
    SETTINGS, Slot, Terms,
};
use crate::records::decode;
use crate::{Entry, Result, StoreError};

/// Whole records, by their names within a slot.
type Records = BTreeMap<String, Vec<u8>>;

/// The slot that counts. The other may hold the remains of a change that was interrupted.
pub fn read_slot(entries: &[Entry]) -> Result<Option<Slot>> {
    entries.iter().find(|entry| entry.key == SELECTED).map(|entry| decode(SELECTED, &entry.value)).transpose()
}

fn selected(entries: &[Entry]) -> Result<Option<(Policy, Layout, Records)>> {
    let Some(slot) = read_slot(entries)? else { return Ok(None) };
    let (prefix, mut layout, mut records) = (slot.prefix(), Layout::empty(slot), Records::new());
    for entry in entries {
        let Some(name) = entry.key.strip_prefix(&prefix) else { continue };
        let whole = name.split_once('+').map_or(name, |(whole, _)| whole);
        if whole != name {
            *layout.parts.entry(whole.to_owned()).or_insert(1) += 1;
        }
        records.entry(whole.to_owned()).or_default().extend(&entry.value);
    }
    let key = prefix + SETTINGS;
    let settings = records.remove(SETTINGS).ok_or_else(|| StoreError::damaged(&key, "it is missing"))?;
    Ok(Some((decode(&key, &settings)?, layout, records)))
}

/// The policy without its tables, which can be read even where one of those is damaged.
pub fn read_settings(entries: &[Entry]) -> Result<Option<Policy>> {
    Ok(selected(entries)?.map(|(settings, ..)| settings))
}

pub fn read(entries: &[Entry]) -> Result<Option<(Policy, Layout)>> {
    let Some((mut policy, mut layout, records)) = selected(entries)? else { return Ok(None) };
    let prefix = layout.slot.prefix();
    let mut amendments = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (name, value) in &records {
        let key = format!("{prefix}{name}");
        match name.split('/').collect::<Vec<_>>()[..] {
            [FILE_PARTITIONS, pkey] => {
                policy
                    .file_partitions
                    .get_or_insert_default()
                    .insert(parse(&key, pkey)?, decode(&key, value)?);
            }
            [API_PARTITIONS, pkey] => policy.api_partitions.insert(parse(&key, pkey)?, decode(&key, value)?),
            [layer @ (FILE_PARTITIONS | API_PARTITIONS), pkey, selector] => {
                let (selector, terms): (Selector, Option<Terms>) =
                    (parse(&key, selector)?, decode(&key, value)?);
                let member =
                    terms.map(|Terms { membership, index0 }| Member { selector, membership, index0 });
                amendments.entry((layer, pkey)).or_default().insert(selector, member);
            }
            [PORTS, node, number] => {
                let port = PortKey { node: parse(&key, node)?, number: PortNumber(parse(&key, number)?) };
                policy.ports.insert(port, decode(&key, value)?);
            }
            [PINNED_LIDS, port] => drop(policy.pinned_lids.insert(parse(&key, port)?, decode(&key, value)?)),
            [LFTS] => policy.routing.lfts = decode(&key, value)?,
            [NODE_NAMES, node] => drop(policy.node_names.insert(parse(&key, node)?, decode(&key, value)?)),
            [CABLING, bundle] => {
                drop(policy.cabling.bundles.insert(Bundle(parse(&key, bundle)?), decode(&key, value)?))
            }
            _ => return Err(StoreError::damaged(&key, "it is no part of a policy")),
        }
    }
    for ((layer, pkey), amendments) in amendments {
        let name = format!("{layer}/{pkey}");
        let key = format!("{prefix}{name}");
        let pkey = parse(&key, pkey)?;
        let layer = match layer {
            FILE_PARTITIONS => policy.file_partitions.get_or_insert_default(),
            _ => &mut policy.api_partitions,
        };
        let record = layer.get(&pkey).cloned().filter(Partition::is_in_order);
        let record = record
            .ok_or_else(|| StoreError::damaged(&key, "it is missing, or its members are out of order"))?;
        layer.edit(pkey, |partition| partition.amend(amendments));
        layout.amended.insert(name, record);
    }
    Ok(Some((policy, layout)))
}

fn parse<T: std::str::FromStr<Err: ToString>>(key: &str, text: &str) -> Result<T> {
    text.parse().map_err(|error| StoreError::damaged(key, error))
}
