//! How groups live and die, and which MLIDs they get.

use std::time::Duration;

use weft_fabric::opensm::partitions;
use weft_fabric::policy::{Partition, PreconfiguredGroup};
use weft_mad::sa::JoinState;
use weft_mad::{Lid, Mtu, Notice, PKey, Rate, Status, TrapNumber};
use weft_sa::{Record, Registrar, Registry};

use crate::fixture::requests::*;
use crate::fixture::{Host, Sa, sorted, subnet};

fn limit_mlids(sa: &mut Sa, host: Host, count: u16) {
    sa.change(|fabric, _| {
        let switch = fabric.node_mut(fabric.port(host.id).peer.unwrap().node).switch.as_mut().unwrap();
        switch.info.as_mut().unwrap().set_multicast_fdb_cap(count);
    });
}

#[test]
fn a_group_dies_with_its_last_full_member_and_frees_its_mlid() {
    let (mut sa, [_, full, listener, ..]) = subnet();
    let mgid = application_group(1);
    let mlid = sa.set(full, rdma_cm_join(full, mgid)).unwrap().mlid();
    sa.set(listener, membership(listener, mgid, JoinState::NON_MEMBER)).unwrap();
    assert_eq!(sa.registry().multicast_members()[&mlid], sorted([full.guid, listener.guid]));
    sa.registrar.take_effects();

    sa.delete(full, membership(full, mgid, JoinState::FULL)).unwrap();
    assert_eq!((sa.registry().group(mgid), sa.registry().members().len()), (None, 0));
    assert_eq!(sa.registrar.take_effects().mlids, [mlid].into());
    assert_eq!(sa.set(full, rdma_cm_join(full, application_group(2))).unwrap().mlid(), mlid);
}

#[test]
fn the_policys_groups_follow_the_policy_and_keep_their_mlids() {
    let (mut sa, [_, host, ..]) = subnet();
    let extra = PreconfiguredGroup {
        mgid: application_group(1),
        parameters: Default::default(),
        has_own_service_level: false,
    };
    let partition = Partition { ipoib: true, groups: vec![extra], ..Partition::default() };
    sa.change(|_, policy| policy.api_partitions = [(PKey(0x10), partition)].into());
    sa.give_keys(host, &[0xFFFF, 0x8010]);
    let before = sa.set(host, broadcast_join(host, 0x8010)).unwrap();
    let leave = membership(host, before.mgid(), JoinState::FULL);
    sa.delete(host, leave).unwrap();
    assert_eq!(sa.registry().groups().len(), 3);

    sa.change(|_, policy| {
        policy.api_partitions.edit(PKey(0x10), |partition| partition.parameters.mtu = Mtu::BYTES_4096)
    });
    assert_eq!(sa.set(host, broadcast_join(host, 0x8010)), Ok(before.with_mtu(Mtu::BYTES_4096)));

    sa.change(|_, policy| policy.api_partitions = [].into());
    assert_eq!(sa.registry().groups().len(), 2, "a group in use outlasts its policy");
    sa.delete(host, leave).unwrap();
    assert_eq!(sa.registry().groups().len(), 1);
}

fn give_file(sa: &mut Sa, text: &str) {
    sa.change(|_, policy| policy.file_partitions = Some(partitions::parse(text).unwrap().into()));
}

#[test]
fn without_qos_a_group_keeps_its_own_service_level_but_not_its_partitions() {
    let (mut sa, _) = subnet();
    give_file(&mut sa, "Default, sl=2:\n mgid=ff12::1, sl=3\n mgid=ff12::2\n mgid=ff12::3, sl=2\n ALL=full;");
    let levels = |sa: &Sa| Vec::from_iter(sa.registry().groups().map(|group| group.service_level));
    assert_eq!(levels(&sa), [3, 0, 2]);
    sa.change(|_, policy| policy.qos = Some(Default::default()));
    assert_eq!(levels(&sa), [3, 2, 2]);
}

#[test]
fn a_cap_on_the_rate_code_lowers_the_policys_groups() {
    let (mut sa, _) = subnet();
    give_file(&mut sa, "Default, ipoib, rate=20: ALL=full;");
    sa.change(|_, policy| policy.max_rate = Some(Rate(18)));
    assert_eq!(sa.registry().group(BROADCAST).unwrap().rate, Rate(7));
}

#[test]
fn a_group_that_two_partitions_list_outlasts_either() {
    let (mut sa, _) = subnet();
    give_file(&mut sa, "a=1: mgid=ff12::1; b=2: mgid=ff12::1;");
    give_file(&mut sa, "a=1: mgid=ff12::1;");
    assert_eq!(Vec::from_iter(sa.registry().groups().map(|group| group.pkey)), [PKey(0x8001)]);
}

#[test]
fn a_partition_that_got_no_mlid_takes_the_next_that_another_frees() {
    let (mut sa, [_, host, ..]) = subnet();
    limit_mlids(&mut sa, host, 1);
    let keys = |sa: &Sa| Vec::from_iter(sa.registry().groups().map(|group| group.pkey.0));
    give_file(&mut sa, "a=1, ipoib: ALL; b=2, ipoib: ALL;");
    assert_eq!(keys(&sa), [0x8001]);
    give_file(&mut sa, "b=2, ipoib: ALL;");
    assert_eq!(keys(&sa), [0x8002]);
}

#[test]
fn a_port_that_loses_a_key_leaves_that_partitions_groups() {
    let (mut sa, [_, host, ..]) = subnet();
    sa.set(host, broadcast_join(host, 0xFFFF)).unwrap();
    sa.change(|fabric, _| fabric.port_mut(host.id).pkeys = None);
    assert_eq!(sa.registry().members().len(), 1, "a table that is not read yet proves nothing");
    sa.give_keys(host, &[0x8010]);
    assert_eq!(sa.registry().members().len(), 0);
}

#[test]
fn solicited_node_groups_share_an_mlid_until_the_last_one_ends() {
    let (mut sa, [_, a, b, ..]) = subnet();
    let join = |sa: &mut Sa, host, mgid| {
        let broadcast = sa.set(host, broadcast_join(host, 0xFFFF)).unwrap();
        sa.set(host, ipoib_join(broadcast, mgid, JoinState::FULL)).unwrap()
    };
    let first = join(&mut sa, a, "ff12:601b:ffff::1:ff00:1");
    assert_eq!(join(&mut sa, b, "ff12:601b:ffff::1:ff12:3456").mlid(), first.mlid());
    assert_eq!(sa.registry().multicast_members()[&first.mlid()], sorted([a.guid, b.guid]));
    sa.delete(a, membership(a, first.mgid(), JoinState::FULL)).unwrap();
    assert_ne!(join(&mut sa, a, "ff12:601b:ffff::1").mlid(), first.mlid());

    sa.change(|_, policy| policy.share_solicited_node_mlids = false);
    assert_ne!(join(&mut sa, a, "ff12:601b:ffff::1:ff00:1").mlid(), first.mlid());
}

#[test]
fn one_port_cannot_use_up_the_mlids_and_no_group_gets_one_that_a_switch_lacks() {
    let (mut sa, hosts) = subnet();
    limit_mlids(&mut sa, hosts[0], 8);
    let mut numbers = 0..;
    let created = hosts.map(|host| {
        let mut create = || sa.set(host, rdma_cm_join(host, application_group(numbers.next().unwrap())));
        let count = std::iter::from_fn(|| create().ok()).count();
        assert_eq!(create(), Err(Status::NO_RESOURCES));
        count
    });
    assert_eq!(created, [2, 2, 2, 1, 0, 0]);
    assert_eq!(sa.registry().groups().map(|group| group.mlid).max(), Some(Lid(0xC007)));
}

#[test]
fn a_restart_loses_no_member_though_discovery_has_not_found_it_yet() {
    let (mut sa, [_, host, late, ..]) = subnet();
    for member in [host, late] {
        sa.set(member, rdma_cm_join(member, application_group(1))).unwrap();
    }
    let (before, whole) = (sa.registry().clone(), sa.fabric().clone());
    sa.restart();
    sa.change(|fabric, _| drop(fabric.remove(late.id.node)));
    sa.registrar.advance(Duration::from_secs(300));
    sa.change(|fabric, _| *fabric = whole);
    sa.registrar.advance(Duration::from_secs(3000));
    assert_eq!(sa.registrar.take_effects().changes, []);
    assert_eq!(sa.registry(), &before);
}

#[test]
fn a_port_that_has_gone_loses_its_memberships() {
    let (mut sa, [manager, seen_to_go, missing, ..]) = subnet();
    for host in [seen_to_go, missing] {
        sa.set(host, broadcast_join(host, 0xFFFF)).unwrap();
        sa.change(|fabric, _| drop(fabric.remove(host.id.node)));
    }
    sa.registrar.announce(Notice::from_manager(TrapNumber::PORT_GONE, manager.lid, seen_to_go.gid));
    assert_eq!(sa.registry().multicast_members()[&Lid(0xC000)], [missing.guid]);
    sa.registrar.advance(Duration::from_secs(601));
    assert_eq!(sa.registry().members().len(), 0);
}

#[test]
fn half_of_a_creation_in_the_store_is_cleared_away() {
    let (mut sa, [_, host, ..]) = subnet();
    let clean = sa.registry().clone();
    sa.set(host, rdma_cm_join(host, application_group(1))).unwrap();
    for half in sa.registry().records().filter(|record| clean.get(record.key()).is_none()) {
        let torn: Registry = clean.records().chain([half]).collect();
        assert_eq!(Registrar::new(torn, sa.directory.clone()).registry(), &clean, "{half:?}");
    }
    assert!(sa.registry().records().any(|record| matches!(record, Record::Member(_))));
}
