//! State to store.

use weft_fabric::policy::{Member, Membership, Partition, Selector};
use weft_fabric::{LidOwner, LidRange, Policy};
use weft_mad::sa::JoinState;
use weft_mad::{Lid, PKey, PortGuid};
use weft_sa::{Change, Record};
use weft_store::Stored;

pub const BACKUP: &str = include_str!("version-1.json");

/// A record of every kind.
pub fn state() -> Stored {
    weft_store::backup::parse(BACKUP).unwrap()
}

pub fn lid(port: u64, lid: u16) -> (LidOwner, Option<LidRange>) {
    (PortGuid(port).into(), Some(LidRange::single(Lid(lid))))
}

pub fn lids(count: u16) -> Vec<(LidOwner, Option<LidRange>)> {
    (1..=count).map(|index| lid(index.into(), index)).collect()
}

pub fn joins(count: u64) -> Vec<Change> {
    let group = *state().registry.groups().next().unwrap();
    let mgid = group.mgid;
    let member = |port| weft_sa::Member { mgid, port: PortGuid(port), join_state: JoinState(1), proxy: None };
    let members = (1..=count).map(|port| Record::Member(member(port)));
    members.chain([Record::Group(group)]).map(Change::Put).collect()
}

pub fn policy(partitions: u16, members: u64) -> Policy {
    let member = |port| Member::new(Selector::Port(PortGuid(port)), Membership::Full);
    let partition = Partition { members: (1..=members).map(member).collect(), ..Partition::default() };
    let api_partitions = (1..=partitions).map(|key| (PKey(key), partition.clone())).collect();
    Policy { api_partitions, ..Policy::default() }
}
