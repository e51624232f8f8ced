//! What hosts have registered, in the form in which it is stored.
//!
//! These types are stored as JSON. A field may be added with a default, but never renamed or removed.

use std::fmt;

use serde::{Deserialize, Serialize};
use weft_mad::sa::{InformInfo, JoinState, ServiceRecord};
use weft_mad::{Address, Gid, Lid, Mtu, PKey, PortGuid, Rate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub mgid: Gid,
    pub mlid: Lid,
    pub pkey: PKey,
    pub q_key: u32,
    pub mtu: Mtu,
    pub rate: Rate,
    pub packet_life: u8,
    pub service_level: u8,
    pub traffic_class: u8,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub scope: u8,
    /// The port whose quota it counts against. `None`: the policy made it, and it lasts without members.
    pub creator: Option<PortGuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub mgid: Gid,
    /// It may be an alias.
    pub port: PortGuid,
    pub join_state: JoinState,
    /// The port that joined on its behalf, if another did.
    pub proxy: Option<PortGuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    /// The port that registered it.
    pub owner: PortGuid,
    /// It holds the ServiceKey, which is a secret.
    pub record: ServiceRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub subscriber: PortGuid,
    /// Tells one subscriber's subscriptions apart.
    pub number: u16,
    /// Where reports go, but for the LID, which is the subscriber's at the time.
    pub address: Address,
    pub filter: InformInfo,
    /// Whether it was made with the SA key, and so gets security traps.
    #[serde(default)]
    pub trusted: bool,
}

/// A further GUID of a port, for one of its virtual functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alias {
    pub port: PortGuid,
    /// Its place in the port's GUIDInfo, from 1.
    pub index: u8,
    pub guid: PortGuid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Group(Group),
    Member(Member),
    Service(Service),
    Subscription(Subscription),
    Alias(Alias),
}

/// A record's identity. `Display` gives its stable key in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RecordKey {
    Group(Gid),
    Member(Gid, PortGuid),
    Service(u64, Gid, PKey),
    Subscription(PortGuid, u16),
    Alias(PortGuid, u8),
}

/// Changes need not be stored atomically: a registry can be rebuilt after any part of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Put(Record),
    Remove(RecordKey),
}

impl Record {
    pub fn key(&self) -> RecordKey {
        match self {
            Self::Group(group) => RecordKey::Group(group.mgid),
            Self::Alias(alias) => RecordKey::Alias(alias.port, alias.index),
            Self::Member(member) => RecordKey::Member(member.mgid, member.port),
            Self::Service(Service { record, .. }) => {
                RecordKey::Service(record.id(), record.gid(), record.pkey())
            }
            Self::Subscription(subscription) => {
                RecordKey::Subscription(subscription.subscriber, subscription.number)
            }
        }
    }
}

impl Change {
    pub fn key(&self) -> RecordKey {
        match self {
            Self::Put(record) => record.key(),
            Self::Remove(key) => *key,
        }
    }
}

impl fmt::Display for RecordKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Group(mgid) => write!(formatter, "group/{:032x}", mgid.0),
            Self::Alias(port, index) => write!(formatter, "alias/{:016x}/{index:02x}", port.0),
            Self::Member(mgid, port) => write!(formatter, "member/{:032x}/{:016x}", mgid.0, port.0),
            Self::Service(id, gid, pkey) => {
                write!(formatter, "service/{id:016x}/{:032x}/{:04x}", gid.0, pkey.0)
            }
            Self::Subscription(port, number) => {
                write!(formatter, "subscription/{:016x}/{number:04x}", port.0)
            }
        }
    }
}
