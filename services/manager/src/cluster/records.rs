//! What workers leave in the store for each other. It is JSON: a field may be added with a default, and
//! `version` rises only if older workers must not go by a record.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weft_mad::PortGuid;
use weft_port::Epoch;
use weft_store::{LeaseId, Master};

use crate::values::Leader;

const VERSION: u32 = 1;
/// Ten years.
const ENDLESS_MILLISECONDS: u64 = 3650 * 86_400_000;

/// The value of the master key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Claim {
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node: String,
    pub address: String,
    pub port: PortGuid,
    /// As granted. Workers may differ in it.
    pub lease_milliseconds: u64,
    /// It tells terms apart, where a rebuilt store gives out an epoch again. A master that takes no promises has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease_id: Option<LeaseId>,
}

impl Claim {
    pub fn seat(&self) -> Seat<'_> {
        Seat { name: &self.name, node: &self.node, address: &self.address }
    }
}

/// One worker's time as the holder of the master key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Term {
    pub epoch: Epoch,
    pub claim: Claim,
}

impl Term {
    /// `None` if the key is no worker's, as during a restore.
    pub fn of(master: &Master) -> Option<Self> {
        Some(Self { epoch: master.epoch, claim: decode(&master.value)? })
    }

    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.claim.lease_milliseconds)
    }

    pub fn leader(&self) -> Leader {
        let Claim { name, address, port, .. } = self.claim.clone();
        Leader { name, address, port, epoch: self.epoch }
    }
}

/// The last term whose gate may have opened. It is stored once all earlier ones are known to be over, so a
/// successor has only this one to wait for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredTerm", into = "StoredTerm")]
pub struct TermRecord {
    pub term: Term,
    /// Its gate is closed for good.
    pub resigned: bool,
    /// The worker that the others are to let win.
    pub successor: Option<String>,
    /// The standbys without whose promises it does not write.
    pub backers: BTreeSet<Backer>,
}

impl TermRecord {
    pub fn of(term: Term) -> Self {
        Self { term, resigned: false, successor: None, backers: BTreeSet::new() }
    }
}

/// A standby, as it was listed when the master enlisted it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Backer {
    pub name: String,
    pub node: String,
    pub address: String,
    pub lease: LeaseId,
}

impl Backer {
    pub fn seat(&self) -> Seat<'_> {
        Seat { name: &self.name, node: &self.node, address: &self.address }
    }
}

/// What a worker shares only with one that has been started in its place. Two on one machine have the same name by
/// default, but cannot listen at the same address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat<'a> {
    pub name: &'a str,
    pub node: &'a str,
    pub address: &'a str,
}

/// A term with backers outlasts its lease. A worker that knows nothing of backers is shown a lease without end, and
/// so waits for a resignation or for proof of death.
#[derive(Serialize, Deserialize)]
struct StoredTerm {
    reign: Term,
    resigned: bool,
    successor: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    backing: Option<StoredBacking>,
}

#[derive(Serialize, Deserialize)]
struct StoredBacking {
    lease_milliseconds: u64,
    backers: BTreeSet<Backer>,
}

impl From<TermRecord> for StoredTerm {
    fn from(TermRecord { term: mut reign, resigned, successor, backers }: TermRecord) -> Self {
        let backing = (!backers.is_empty()).then(|| StoredBacking {
            lease_milliseconds: std::mem::replace(&mut reign.claim.lease_milliseconds, ENDLESS_MILLISECONDS),
            backers,
        });
        Self { reign, resigned, successor, backing }
    }
}

impl From<StoredTerm> for TermRecord {
    fn from(StoredTerm { reign, resigned, successor, backing }: StoredTerm) -> Self {
        let mut record = Self { resigned, successor, ..Self::of(reign) };
        if let Some(StoredBacking { lease_milliseconds, backers }) = backing {
            (record.term.claim.lease_milliseconds, record.backers) = (lease_milliseconds, backers);
        }
        record
    }
}

/// A worker's entry in the list of members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub node: String,
    pub address: String,
    pub device: String,
    pub port: PortGuid,
    /// How many of its Sets may have left after their deadline.
    pub leaks: u64,
    pub cut_off: Option<CutOff>,
    /// It has been asked to stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_leaving: bool,
    /// What troubles it as a standby, for the master to show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub concerns: Vec<String>,
    /// It can be a backer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub promises: bool,
}

/// A standby's word that the master is not on its side of the fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CutOff {
    pub from: Epoch,
    /// The stored ports that the standby reaches.
    pub ports: usize,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

pub fn encode<T: Serialize>(record: &T) -> Vec<u8> {
    serde_json::to_vec(&Versioned { version: VERSION, record }).expect("these records hold no maps")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    serde_json::from_slice::<Versioned<T>>(bytes)
        .ok()
        .filter(|read| read.version == VERSION)
        .map(|read| read.record)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: &str = r#"{"version":1,"reign":{"epoch":7,"claim":{"name":"a","address":"http://a:7471","port":"0x0002c90300000001","lease_milliseconds":3000}},"resigned":true,"successor":"b"}"#;
    const CARD: &str = r#"{"version":1,"node":"n","address":"http://a:7471","device":"mlx5_0/1","port":"0x0002c90300000001","leaks":0,"cut_off":{"from":7,"ports":40}}"#;

    #[test]
    fn version_1_reads_and_writes_as_it_was_released() {
        assert_eq!(encode(&decode::<TermRecord>(TERM.as_bytes()).unwrap()), TERM.as_bytes());
        assert_eq!(encode(&decode::<Card>(CARD.as_bytes()).unwrap()), CARD.as_bytes());
    }

    #[test]
    fn a_worker_that_knows_no_backers_is_shown_a_lease_that_it_cannot_outwait() {
        let backer =
            Backer { name: "b".into(), node: "n".into(), address: "http://b:7471".into(), lease: LeaseId(9) };
        let term = decode::<TermRecord>(TERM.as_bytes()).unwrap().term;
        let record = TermRecord { backers: [backer].into(), ..TermRecord::of(term) };
        let bytes = encode(&record);
        assert!(decode::<StoredTerm>(&bytes).unwrap().reign.lease() > Duration::from_secs(365 * 86_400));
        assert_eq!(decode(&bytes), Some(record));
    }

    #[test]
    fn a_new_field_is_passed_over_and_a_new_version_is_not() {
        assert!(decode::<Card>(CARD.replace("\"leaks\"", "\"rack\":4,\"leaks\"").as_bytes()).is_some());
        assert_eq!(decode::<Card>(CARD.replace("\"version\":1", "\"version\":2").as_bytes()), None);
    }
}
