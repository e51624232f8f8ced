//! What a join needs.

use weft_fabric::topology::Hardware;
use weft_mad::sa::{JoinState, MemberRecord, Query, Selector};
use weft_mad::{Gid, Mtu, PKey, Rate, Speed, Status, SubnetPrefix, Width};

use crate::fixture::requests::*;
use crate::fixture::{Host, Sa, pair_of_switches, subnet};

fn reasons(sa: &mut Sa) -> Vec<String> {
    sa.registrar.take_effects().refusals.iter().map(|refusal| refusal.reason.to_string()).collect()
}

#[test]
fn a_join_needs_its_three_components_and_a_creation_five_more() {
    let (mut sa, [_, host, ..]) = subnet();
    let Query { record, mask } = rdma_cm_join(host, application_group(1));
    for bit in (0..17).filter(|bit| mask >> bit & 1 != 0) {
        assert_eq!(
            sa.set(host, Query { record, mask: mask ^ 1 << bit }),
            Err(Status::TOO_FEW_COMPONENTS),
            "{bit}"
        );
    }
    assert_eq!(sa.registry().groups().len(), 1);
}

#[test]
fn only_full_members_create_but_every_state_joins() {
    let (mut sa, [_, host, other, ..]) = subnet();
    for state in 0..16 {
        let mgid = application_group(state.into());
        let Query { record, mask } = rdma_cm_join(host, mgid);
        let created = sa.set(host, Query { record: record.with_join_state(JoinState(state)), mask });
        assert_eq!(created.err(), (state & 9 == 0).then_some(Status::INVALID_REQUEST), "{state}");
        sa.set(host, Query { record, mask }).unwrap();
        let joined = sa.set(other, membership(other, mgid, JoinState(state)));
        assert_eq!(joined.ok().map(|record| record.join_state().0), (state != 0).then_some(state));
    }
}

#[test]
fn the_sa_chooses_an_mgid_where_the_creator_gives_none() {
    let (mut sa, [_, host, ..]) = subnet();
    let first = sa.set(host, rdma_cm_join(host, Gid(0))).unwrap();
    sa.restart();
    sa.change(|_, _| {});
    let second = sa.set(host, rdma_cm_join(host, Gid(0))).unwrap();
    assert_eq!([first, second].map(|group| group.mgid().0 >> 96), [0xFF12_A01B; 2]);
    assert!(first.mgid() != second.mgid() && first.mlid() != second.mlid());
}

#[test]
fn a_host_may_not_name_a_group_as_it_likes() {
    let (mut sa, [_, host, ..]) = subnet();
    for mgid in ["fe80::1", "ff22:a01c::1", "ff12:a01b::1"] {
        assert_eq!(
            sa.set(host, rdma_cm_join(host, mgid.parse().unwrap())),
            Err(Status::INVALID_REQUEST),
            "{mgid}"
        );
    }
}

#[test]
fn a_join_that_names_another_parameter_than_the_groups_is_refused() {
    let (mut sa, [_, host, ..]) = subnet();
    let group = sa.set(host, broadcast_join(host, 0xFFFF)).unwrap();
    let differing = [
        group.with_q_key(1),
        group.with_pkey(PKey(0x8001)),
        group.with_service_level(1),
        group.with_traffic_class(1),
        group.with_flow_label(1),
        group.with_hop_limit(1),
        group.with_mtu(Mtu(5)),
        group.with_rate_selector(Selector::GREATER),
    ];
    for record in differing {
        assert_eq!(sa.set(host, Query { record, mask: 0x173F7 }), Err(Status::INVALID_REQUEST), "{record:?}");
    }
    let reasons = reasons(&mut sa);
    assert_eq!(reasons[0], "it asks for Q_Key 0x1, group has 0xb1b");
    assert_eq!(reasons[6], "it asks for an MTU exactly 4096, and 2048 is what there is");
}

#[test]
fn a_link_that_cannot_carry_the_group_is_refused_and_reported_once() {
    let (mut sa, [_, slow, small, ..]) = pair_of_switches(Hardware::default(), |builder, hosts| {
        builder.hardware(hosts[1], Hardware { width: Width::X1, speed: Speed::Sdr, ..Hardware::default() });
        builder.hardware(hosts[2], Hardware { mtu: Mtu::BYTES_1024, ..Hardware::default() });
    });
    for host in [slow, small, slow, small] {
        assert_eq!(sa.set(host, broadcast_join(host, 0xFFFF)), Err(Status::INVALID_REQUEST));
    }
    assert_eq!(
        reasons(&mut sa),
        ["link is 2.5 Gb/s, group needs 10 Gb/s", "link's MTU is 1024 bytes, group needs 2048"]
    );
}

#[test]
fn a_creators_selectors_lower_the_groups_mtu_and_rate() {
    let (mut sa, [_, host, ..]) = subnet();
    let Query { record, mask } = rdma_cm_join(host, Gid(0));
    let record =
        record.with_mtu_selector(Selector::LESS).with_mtu(Mtu(4)).with_rate_selector(Selector::EXACTLY);
    let mut create = |rate| sa.set(host, Query { record: record.with_rate(Rate(rate)), mask: mask | 0x330 });
    assert_eq!(create(7).map(|group| (group.mtu(), group.rate())), Ok((Mtu(3), Rate(7))));
    assert_eq!(create(21), Err(Status::INVALID_REQUEST));
}

#[test]
fn an_ip_group_needs_its_partitions_broadcast_group_and_parameters() {
    let (mut sa, [_, host, ..]) = subnet();
    sa.give_keys(host, &[0xFFFF, 0x8010]);
    let broadcast = sa.set(host, broadcast_join(host, 0xFFFF)).unwrap();
    for (like, mgid) in [
        (broadcast.with_pkey(PKey(0x8010)), "ff12:401b:8010::1"),
        (broadcast.with_q_key(5), "ff12:401b:ffff::1"),
        // Whoever made this one would keep the partition's own hosts from getting carrier.
        (broadcast, "ff12:401b:8020::ffff:ffff"),
    ] {
        assert_eq!(
            sa.set(host, ipoib_join(like, mgid, JoinState::FULL)),
            Err(Status::INVALID_REQUEST),
            "{mgid}"
        );
    }
}

#[test]
fn a_port_outside_the_partition_or_the_subnet_cannot_join() {
    let (mut sa, [_, host, outsider, ..]) = subnet();
    sa.give_keys(outsider, &[0x8010]);
    assert_eq!(sa.set(outsider, broadcast_join(outsider, 0xFFFF)), Err(Status::INVALID_REQUEST));
    let foreign = Host { gid: Gid::new(SubnetPrefix(7), host.guid), ..host };
    assert_eq!(sa.set(host, broadcast_join(foreign, 0xFFFF)), Err(Status::INVALID_GID));
}

#[test]
fn only_the_sa_key_joins_or_leaves_for_another_port_unless_every_host_knows_it() {
    let (mut sa, [_, proxy, own, other, ..]) = subnet();
    assert!(sa.set(proxy, broadcast_join(other, 0xFFFF)).unwrap().proxy_join());
    sa.delete(proxy, membership(other, BROADCAST, JoinState::FULL)).unwrap();

    let trusted = Host { key: weft_mad::SmKey(0x5EC2E7), ..proxy };
    sa.change(|_, policy| policy.keys.sa_key = Some(trusted.key));
    sa.set(own, broadcast_join(own, 0xFFFF)).unwrap();
    let leave = |host| membership(host, BROADCAST, JoinState::FULL);
    assert_eq!(sa.delete(proxy, leave(own)), Err(Status::INVALID_REQUEST));
    assert_eq!(sa.set(proxy, broadcast_join(own, 0xFFFF)), Err(Status::INVALID_REQUEST));
    assert_eq!(sa.set(proxy, broadcast_join(other, 0xFFFF)), Err(Status::INVALID_REQUEST));
    assert!(sa.set(trusted, broadcast_join(other, 0xFFFF)).unwrap().proxy_join());
    assert_eq!(sa.delete(proxy, leave(other)), Err(Status::INVALID_REQUEST));
    sa.delete(trusted, leave(other)).unwrap();
    let members: Vec<_> = sa.all::<MemberRecord>(trusted).iter().map(MemberRecord::port_gid).collect();
    assert_eq!(members, [own.gid]);
}
