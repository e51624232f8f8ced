//! Why a join was refused, in words for the operator.

use std::fmt::Display;

use weft_mad::{Gid, Mtu, PKey, PortGuid, Rate, Status};

use crate::wish::Wish;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("link is {link}, group needs {group}")]
    SlowLink { link: Rate, group: Rate },
    #[error("link's MTU is {link} bytes, group needs {group}")]
    SmallMtu { link: Mtu, group: Mtu },
    #[error("the port is not in the group's partition, {0}")]
    OutsidePartition(PKey),
    #[error("the port's P_Key table could not be read; see `weft health`")]
    UnreadKeys,
    #[error("it asks for {parameter} {asked:#x}, group has {held:#x}")]
    Differs { parameter: &'static str, asked: u32, held: u32 },
    #[error("it asks for {parameter} {wish}, and {held} is what there is")]
    Unmet { parameter: &'static str, wish: String, held: String },
    #[error("partition {0} has no IPoIB broadcast group; give it the flag `ipoib`")]
    NoIpoib(PKey),
    #[error("an IP group needs a broadcast group, and partition {0} has none of that scope")]
    NoBroadcastGroup(PKey),
    #[error("the group does not exist, and the request lacks the parameters to create it")]
    CannotCreate,
    #[error("the group does not exist, and only a full member can create it")]
    NoSuchGroup,
    #[error(
        "multi-lane routes leave multicast only service level 0 and that of the group's partition, not {0}"
    )]
    LevelOfRoutes(u8),
    #[error("a host may not give a group that MGID")]
    ReservedMgid,
    #[error("it may not act for the port {0}")]
    NotItsPort(Gid),
    #[error("its port GID {0} is of another subnet")]
    ForeignGid(Gid),
    #[error("all {0} MLIDs that the switches have are in use")]
    NoMlid(usize),
    #[error("the limit of {limit} {what} for {whom} is reached")]
    Quota { limit: usize, what: &'static str, whom: &'static str },
    #[error("the request is malformed ({0})")]
    Malformed(Status),
}

impl Reason {
    pub(crate) fn unmet<T: Display>(parameter: &'static str, wish: Wish<T>, held: T) -> Self {
        Self::Unmet { parameter, wish: wish.to_string(), held: held.to_string() }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Malformed(status) => *status,
            Self::CannotCreate | Self::NoIpoib(_) => Status::TOO_FEW_COMPONENTS,
            Self::ForeignGid(_) => Status::INVALID_GID,
            Self::NoMlid(_) | Self::Quota { .. } => Status::NO_RESOURCES,
            _ => Status::INVALID_REQUEST,
        }
    }
}

impl From<Status> for Reason {
    fn from(status: Status) -> Self {
        Self::Malformed(status)
    }
}

/// A join that was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub port: PortGuid,
    pub mgid: Gid,
    pub reason: Reason,
}
