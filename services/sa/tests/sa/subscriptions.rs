use weft_mad::sa::{InformInfo, InformInfoRecord, JoinState};
use weft_mad::{Lid, Method, Notice, PKey, Status, TrapNumber};
use weft_sa::limits;

use crate::fixture::requests::*;
use crate::fixture::{Host, Sa, subnet};

pub fn wanting(number: TrapNumber) -> InformInfo {
    InformInfo::default()
        .with_first_lid(Lid::PERMISSIVE)
        .with_is_generic(1)
        .with_subscribe(1)
        .with_notice_type(InformInfo::ANY_TYPE)
        .with_trap_number(number)
        .with_producer(InformInfo::ANY_PRODUCER)
}

fn subscribe(sa: &mut Sa, host: Host, filter: InformInfo) -> Result<InformInfo, Status> {
    sa.ask(host, Method::SET, 0, filter)
}

fn heard(sa: &mut Sa) -> Vec<(Lid, u16)> {
    sa.registrar
        .take_effects()
        .reports
        .iter()
        .map(|report| (report.address.lid, report.notice.trap_number().0))
        .collect()
}

fn trap(number: TrapNumber, issuer: Host) -> Notice {
    Notice::default()
        .with_is_generic(true)
        .with_notice_type(4)
        .with_producer(1)
        .with_trap_number(number)
        .with_issuer_lid(issuer.lid)
}

#[test]
fn a_groups_first_and_last_full_member_are_reported_within_its_partition() {
    let (mut sa, [manager, a, b, insider, outsider, _]) = subnet();
    [a, b, insider].into_iter().for_each(|host| sa.give_keys(host, &[0xFFFF, 0x10]));
    for host in [insider, outsider] {
        subscribe(&mut sa, host, wanting(InformInfo::ANY_TRAP)).unwrap();
    }
    let mgid = application_group(1);
    for host in [a, b] {
        let mut join = rdma_cm_join(host, mgid);
        join.record.set_pkey(PKey(0x8010));
        sa.set(host, join).unwrap();
    }
    let expected =
        Notice::from_manager(TrapNumber::GROUP_CREATED, manager.lid, mgid).with_issuer_gid(manager.gid);
    let reports = sa.registrar.take_effects().reports;
    assert_eq!(
        reports.iter().map(|report| (report.subscriber, report.notice)).collect::<Vec<_>>(),
        [(insider.guid, expected)]
    );
    for (host, expected) in [(a, vec![]), (b, vec![(insider.lid, 67)])] {
        sa.delete(host, membership(host, mgid, JoinState::FULL)).unwrap();
        assert_eq!(heard(&mut sa), expected);
    }
}

#[test]
fn those_who_could_talk_to_a_port_hear_that_it_has_gone_and_its_own_subscriptions_end() {
    let (mut sa, [manager, leaving, friend, stranger, ..]) = subnet();
    sa.give_keys(stranger, &[0x8010]);
    for host in [leaving, friend, stranger] {
        subscribe(&mut sa, host, wanting(TrapNumber::PORT_GONE)).unwrap();
    }
    sa.change(|fabric, _| drop(fabric.remove(leaving.id.node)));
    sa.registrar.announce(Notice::from_manager(TrapNumber::PORT_GONE, manager.lid, leaving.gid));
    assert_eq!(heard(&mut sa), [(friend.lid, 65)]);
    assert_eq!(sa.registry().subscriptions().len(), 2);
}

#[test]
fn each_field_of_a_subscription_filters() {
    let (mut sa, [_, host, issuer, other, ..]) = subnet();
    let any = wanting(InformInfo::ANY_TRAP);
    for (filter, is_heard) in [
        (any.with_gid(issuer.gid), true),
        (any.with_gid(other.gid), false),
        (any.with_first_lid(issuer.lid), true),
        (any.with_first_lid(Lid(0)).with_last_lid(Lid(99)), true),
        (any.with_first_lid(Lid(issuer.lid.0 + 1)).with_last_lid(Lid(99)), false),
        (any.with_is_generic(0), false),
        (any.with_notice_type(4).with_producer(1).with_trap_number(TrapNumber::LOCAL_CHANGE), true),
        (any.with_notice_type(3), false),
        (any.with_producer(2), false),
        (any.with_trap_number(TrapNumber::LINK_STATE_CHANGE), false),
    ] {
        subscribe(&mut sa, host, filter).unwrap();
        sa.registrar.announce(trap(TrapNumber::LOCAL_CHANGE, issuer));
        assert_eq!(heard(&mut sa).len(), usize::from(is_heard), "{filter:?}");
        subscribe(&mut sa, host, filter.with_subscribe(0)).unwrap();
    }
    assert_eq!(subscribe(&mut sa, host, any.with_subscribe(0)), Err(Status::INVALID_REQUEST));
}

#[test]
fn security_traps_reach_only_the_trusted_and_never_hold_a_key() {
    let (mut sa, [_, trusted, curious, issuer, ..]) = subnet();
    assert_eq!(subscribe(&mut sa, curious, wanting(TrapNumber::BAD_M_KEY)), Err(Status::INVALID_REQUEST));
    subscribe(&mut sa, curious, wanting(InformInfo::ANY_TRAP)).unwrap();
    subscribe(&mut sa, trusted.trusted(), wanting(TrapNumber::BAD_M_KEY)).unwrap();
    let mut notice = trap(TrapNumber::BAD_M_KEY, issuer);
    notice.0[24..32].fill(0xAB);
    sa.registrar.announce(notice);
    let reports = sa.registrar.take_effects().reports;
    assert_eq!((reports.len(), reports[0].subscriber), (1, trusted.guid));
    assert!(!reports[0].message().contains(&0xAB));
}

#[test]
fn subscribing_twice_is_listed_once_and_hides_the_queue_pair() {
    let (mut sa, [_, host, ..]) = subnet();
    for number in [64, 65, 64] {
        subscribe(&mut sa, host, wanting(TrapNumber(number))).unwrap();
    }
    let mut listed = |host| {
        let records = sa.all::<InformInfoRecord>(host);
        records.iter().map(|record| (record.number(), record.info().queue_pair())).collect::<Vec<_>>()
    };
    assert_eq!((listed(host), listed(host.trusted())), (vec![(0, 0), (1, 0)], vec![(0, 1), (1, 1)]));
}

#[test]
fn one_port_cannot_use_up_the_subscriptions() {
    let (mut sa, [_, greedy, other, ..]) = subnet();
    let granted = (1000..)
        .take_while(|&number| subscribe(&mut sa, greedy, wanting(TrapNumber(number))).is_ok())
        .count();
    assert_eq!(granted, limits::SUBSCRIPTIONS.per_port);
    assert!(subscribe(&mut sa, other, wanting(TrapNumber(1000))).is_ok());
}
