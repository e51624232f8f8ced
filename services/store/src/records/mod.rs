//! What survives a master, and how it is written: JSON, under keys that name it.

pub(crate) mod lanes;
pub(crate) mod lids;
pub(crate) mod policy;
pub(crate) mod seen;

use serde::Serialize;
use serde::de::DeserializeOwned;
use weft_fabric::policy::Given;
use weft_fabric::{LaneMap, LidMap, Policy};
use weft_sa::{Record, Registry};

use crate::{Entry, Result, Store, StoreError, keys};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    pub lids: LidMap,
    /// `None` where none was ever stored.
    pub policy: Option<Policy>,
    pub registry: Registry,
    /// Empty unless the routes need several lanes.
    pub lanes: LaneMap,
    /// The state came from a backup or a snapshot, so a port's live LID outranks its stored one. The master clears
    /// the mark once it has stored what it found.
    pub adopt_live_lids: bool,
    /// The policy was changed, and no master has yet seen the fabric show it. A backup does not hold this.
    pub is_policy_unwritten: bool,
    /// What the embedded store's worker was last started with. A backup does not hold this.
    pub given: Option<Given>,
    /// Only in a backup, and with a key for each port: the cables that were seen, which say whose key is needed where.
    pub cables: weft_fabric::cabling::Cabling,
}

/// Reads everything, as it was at one moment.
#[tracing::instrument(name = "store.load", skip_all)]
pub async fn load(store: &dyn Store) -> Result<Stored> {
    let (_, listing) = futures::try_join!(keys::check_schema(store), store.list(keys::STATE))?;
    Stored::read(&listing.entries)
}

/// Reads the policy alone.
pub async fn load_policy(store: &dyn Store) -> Result<Option<Policy>> {
    let (_, listing) = futures::try_join!(keys::check_schema(store), store.list(keys::POLICY))?;
    Ok(policy::read(&listing.entries)?.map(|(policy, _)| policy))
}

impl Stored {
    fn read(entries: &[Entry]) -> Result<Self> {
        let under = |prefix| entries.iter().filter(move |entry| entry.key.starts_with(prefix));
        if under(keys::RESTORING).next().is_some() {
            return Err(StoreError::Restoring);
        }
        Ok(Self {
            lids: under(keys::LIDS).map(lids::read).collect::<Result<_>>()?,
            policy: policy::read(entries)?.map(|(policy, _)| policy),
            registry: under(keys::REGISTRY).map(read_registration).collect::<Result<_>>()?,
            lanes: lanes::read(under(keys::LANES))?,
            adopt_live_lids: under(keys::ADOPT_LIVE_LIDS).next().is_some(),
            is_policy_unwritten: under(keys::UNWRITTEN).next().is_some(),
            given: under(keys::GIVEN).next().map(|entry| decode(&entry.key, &entry.value)).transpose()?,
            cables: Default::default(),
        })
    }
}

fn read_registration(entry: &Entry) -> Result<Record> {
    let record = decode(&entry.key, &entry.value)?;
    check_registration(&record).map_err(|fault| StoreError::damaged(&entry.key, fault))?;
    Ok(record)
}

/// A group's MLID is written to switches, and later handed to other groups.
pub(crate) fn check_registration(record: &Record) -> Result<(), &'static str> {
    match record {
        Record::Group(group) if !group.mlid.is_multicast() || !group.mgid.is_multicast() => {
            Err("a group needs a multicast LID and a multicast GID")
        }
        Record::Alias(alias) if alias.index == 0 || alias.guid.0 == 0 => {
            Err("an alias needs an index and a GUID above 0")
        }
        _ => Ok(()),
    }
}

pub(crate) fn encode<T: Serialize>(record: &T) -> Vec<u8> {
    serde_json::to_vec(record).expect("stored types have only strings for map keys")
}

/// The error gives a position and never a value, which could be one of the fabric's keys.
pub(crate) fn decode<T: DeserializeOwned>(key: &str, value: &[u8]) -> Result<T> {
    serde_json::from_slice(value)
        .map_err(|error| StoreError::damaged(key, format!("it goes wrong at byte {}", error.column())))
}
