//! Each request that Linux sends, and what it needs of the answer.

use weft_mad::sa::{ClassPortInfo, JoinState, PathRecord, Query, SaHeader, Selector};
use weft_mad::{Address, Layout, Lid, Method, Mtu, PKey, Rate, Status};
use weft_sa::{Answer, Request, Work};

use crate::fixture::requests::*;
use crate::fixture::{sorted, subnet};

#[test]
fn class_port_info_offers_multicast_and_send_only_full_members() {
    let (mut sa, [_, host, ..]) = subnet();
    let info = sa.ask(host, Method::GET, 0, ClassPortInfo::default()).unwrap();
    assert_eq!(info.0[..2], [1, 2]);
    assert_ne!(u16::from_be_bytes([info.0[2], info.0[3]]) & 0x200, 0);
    assert_ne!(u32::from_be_bytes(info.0[4..8].try_into().unwrap()) >> 5 & 1 << 12, 0);
}

#[test]
fn ipoib_gets_a_path_without_a_global_route() {
    let (mut sa, [_, from, _, to, ..]) = subnet();
    let path = sa.get(from, ipoib_path(from, to, 0xFFFF)).unwrap();
    assert_eq!((path.slid(), path.dlid(), path.sgid(), path.dgid()), (from.lid, to.lid, from.gid, to.gid));
    assert_eq!(
        (path.hop_limit(), path.service_level(), path.pkey(), path.reversible()),
        (0, 0, PKey(0xFFFF), true)
    );
    assert_eq!((path.mtu(), path.rate().megabits(), path.packet_life()), (Mtu::BYTES_4096, 200_000, 18));
    assert_eq!(
        [path.mtu_selector(), path.rate_selector(), path.packet_life_selector()],
        [Selector::EXACTLY; 3]
    );
}

#[test]
fn ipoib_refreshes_a_path_by_sending_the_stale_one_back() {
    let (mut sa, [_, from, _, to, ..]) = subnet();
    let path = sa.get(from, ipoib_path(from, to, 0xFFFF)).unwrap();
    let stale = path.with_path_count(0).with_dlid(Lid(999)).with_rate(Rate(63)).with_service_level(9);
    assert_eq!(sa.get(from, Query { record: stale, mask: 0x340C }), Ok(path));
}

#[test]
fn rdma_cm_gets_a_path_whatever_its_service_and_class() {
    let (mut sa, [_, from, _, to, ..]) = subnet();
    let record = ipoib_path(from, to, 0xFFFF).record.with_reversible(true).with_service_id_low(0x0106_4853);
    for mask in [0x780F, 0x3C0F] {
        let query = Query { record: record.with_qos_class(7).with_traffic_class(96), mask };
        assert_eq!(sa.get(from, query).map(|path| path.dlid()), Ok(to.lid));
        let message = sa.message(from, Method::GET, mask, &query.record);
        assert_eq!(Request::new(Address::default(), message).unwrap().work(), Work::Lookup);
    }
}

#[test]
fn the_broadcast_group_exists_before_anyone_joins_it() {
    let (mut sa, [_, host, ..]) = subnet();
    let group = sa.set(host, broadcast_join(host, 0xFFFF)).unwrap();
    assert_eq!((group.mgid(), group.port_gid(), group.mlid()), (BROADCAST, host.gid, Lid(0xC000)));
    assert_eq!((group.q_key(), group.mtu(), group.rate(), group.scope()), (0x0B1B, Mtu(4), Rate(3), 2));
    assert_eq!(
        (group.service_level(), group.traffic_class(), group.flow_label(), group.hop_limit()),
        (0, 0, 0, 0)
    );
    assert_eq!(
        [group.mtu_selector(), group.rate_selector(), group.packet_life_selector()],
        [Selector::EXACTLY; 3]
    );
}

#[test]
fn a_broadcast_join_cannot_create_its_group() {
    let (mut sa, [_, host, ..]) = subnet();
    sa.give_keys(host, &[0xFFFF, 0x8010]);
    assert_eq!(sa.set(host, broadcast_join(host, 0x8010)), Err(Status::TOO_FEW_COMPONENTS));
    assert!(sa.registrar.take_effects().refusals[0].reason.to_string().contains("`ipoib`"));
}

#[test]
fn a_limited_member_joins_with_the_full_key_and_gets_it_back() {
    let (mut sa, [_, host, ..]) = subnet();
    sa.give_keys(host, &[0x7FFF]);
    assert_eq!(sa.set(host, broadcast_join(host, 0xFFFF)).unwrap().pkey(), PKey(0xFFFF));
}

#[test]
fn ipoib_creates_other_groups_like_the_broadcast_group_even_to_send_only() {
    let (mut sa, [_, host, ..]) = subnet();
    let broadcast = sa.set(host, broadcast_join(host, 0xFFFF)).unwrap();
    for (mgid, state) in
        [("ff12:401b:ffff::1", JoinState::FULL), ("ff12:601b:ffff::2", JoinState::SEND_ONLY_FULL)]
    {
        let query = ipoib_join(broadcast, mgid, state);
        let group = sa.set(host, query).unwrap();
        assert!(query.filter()(&group), "{group:?}");
        assert_ne!(group.mlid(), broadcast.mlid());
    }
}

#[test]
fn rdma_cm_leaves_mtu_and_rate_to_the_sa() {
    let (mut sa, [_, host, ..]) = subnet();
    let group = sa.set(host, rdma_cm_join(host, application_group(1))).unwrap();
    assert_eq!((group.mtu(), group.rate().megabits()), (Mtu::BYTES_4096, 200_000));
}

#[test]
fn a_tree_reaches_members_of_every_join_state() {
    let (mut sa, hosts) = subnet();
    for (host, state) in hosts.into_iter().zip([1, 2, 4, 8]) {
        sa.set(host, membership(host, BROADCAST, JoinState(state))).unwrap();
    }
    assert_eq!(
        sa.registry().multicast_members()[&Lid(0xC000)],
        sorted(hosts[..4].iter().map(|host| host.guid))
    );
}

#[test]
fn a_leave_takes_only_the_bits_that_it_names() {
    let (mut sa, [_, host, ..]) = subnet();
    sa.set(host, membership(host, BROADCAST, JoinState::FULL)).unwrap();
    let both = sa.set(host, membership(host, BROADCAST, JoinState::SEND_ONLY_FULL)).unwrap();
    assert_eq!(both.join_state(), JoinState(9));
    let left = sa.delete(host, membership(host, BROADCAST, JoinState::FULL)).unwrap();
    assert_eq!(left.join_state(), JoinState::SEND_ONLY_FULL);
    assert_eq!(sa.delete(host, membership(host, BROADCAST, JoinState(9))), Err(Status::INVALID_REQUEST));
}

#[test]
fn a_request_that_is_sent_again_has_the_same_answer_and_no_effect() {
    let (mut sa, [_, host, ..]) = subnet();
    let requests = [
        (Method::SET, broadcast_join(host, 0xFFFF)),
        (Method::DELETE, membership(host, BROADCAST, JoinState::FULL)),
        (Method::SET, rdma_cm_join(host, weft_mad::Gid(0))),
    ];
    for (method, query) in requests {
        let message = sa.message(host, method, query.mask, &query.record);
        let first = sa.send(host, message.clone());
        assert_ne!(sa.registrar.take_effects().changes, []);
        assert_eq!(sa.send(host, message), first);
        assert_eq!(sa.registrar.take_effects().changes, []);
    }
}

#[test]
fn replies_have_the_methods_and_lengths_that_the_kernel_expects() {
    let (mut sa, [_, host, ..]) = subnet();
    let (join, nowhere) = (broadcast_join(host, 0xFFFF), PathRecord::default().with_dlid(Lid(999)));
    let answers = [
        sa.answer(host.trusted(), Method::SET, join.mask, &join.record),
        sa.answer(host, Method::DELETE, join.mask, &join.record),
        sa.answer(host, Method::GET, 0x10, &nowhere),
        sa.answer(host, Method::GET_TABLE, 0x10, &nowhere),
        sa.answer(host, Method::GET_TABLE, 0x1, &nowhere),
    ];
    let shapes = answers.map(|answer| {
        let Answer::Reply(reply) = answer else { panic!("no reply") };
        let header = SaHeader::decode(&reply).unwrap();
        assert_eq!(header.sm_key().0, 0);
        (header.common().method().0, header.common().status().0, header.rmpp_active(), reply.len())
    });
    let expected = [
        (0x81, 0, false, 256),
        (0x95, 0, false, 256),
        (0x81, 0x300, false, 256),
        (0x92, 0, true, 56),
        (0x92, 0x600, false, 256),
    ];
    assert_eq!(shapes, expected);
}
