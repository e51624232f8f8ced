//! Who may see what.

use weft_mad::sa::{
    JoinState, LinkRecord, MemberRecord, NodeRecord, PKeyRecord, PathRecord, PortInfoRecord, Query, SaHeader,
};
use weft_mad::{AttributeId, Gid, Layout, Lid, MKey, Method, PKey, PortInfo, SmKey, Status};
use weft_sa::{Answer, Reason};

use crate::fixture::requests::*;
use crate::fixture::{Host, Sa, sorted, subnet};

/// Everyone but the manager is a limited member of the default partition. Hosts 1 to 3 are in 0x10, where only
/// host 1 is a full member.
fn tenants() -> (Sa, [Host; 6]) {
    let (mut sa, hosts) = subnet();
    for id in sa.fabric().end_ports().map(|(id, _)| id).filter(|&id| id != hosts[0].id).collect::<Vec<_>>() {
        sa.give_keys(sa.host(id), &[0x7FFF]);
    }
    for (host, key) in [(hosts[1], 0x8010), (hosts[2], 0x10), (hosts[3], 0x10)] {
        sa.give_keys(host, &[0x7FFF, key]);
    }
    (sa, hosts)
}

#[test]
fn a_port_sees_those_it_can_talk_to_and_itself() {
    let (mut sa, [manager, full, limited, other_limited, outsider, _]) = tenants();
    let mut seen = |host| sa.all::<NodeRecord>(host).iter().map(NodeRecord::lid).collect::<Vec<_>>();
    assert_eq!(seen(manager).len(), 8);
    assert_eq!(seen(full), sorted([manager.lid, full.lid, limited.lid, other_limited.lid]));
    assert_eq!(seen(limited), sorted([manager.lid, full.lid, limited.lid]));
    assert_eq!(seen(outsider), sorted([manager.lid, outsider.lid]));
    assert_eq!(sa.all::<LinkRecord>(outsider).len(), 4, "its own cable and the manager's, each way");
}

#[test]
fn a_path_needs_a_partition_with_a_full_member_at_one_end() {
    let (mut sa, [manager, full, limited, other_limited, outsider, _]) = tenants();
    assert_eq!(sa.get(limited, ipoib_path(limited, full, 0x8010)).unwrap().pkey(), PKey(0x8010));
    assert!(sa.get(manager, ipoib_path(limited, full, 0x10)).is_ok());
    for (asker, from, to, pkey) in [
        (limited, limited, other_limited, 0x8010),
        (full, full, outsider, 0x8010),
        (full, full, limited, 0xFFFF),
        (outsider, full, limited, 0x8010),
    ] {
        assert_eq!(sa.get(asker, ipoib_path(from, to, pkey)), Err(Status::NO_RECORDS));
    }
    let any_key = ipoib_path(limited, full, 0).without(&[PathRecord::PKEY]);
    assert_eq!(sa.get(limited, any_key).unwrap().pkey(), PKey(0x10));
}

#[test]
fn an_untrusted_port_sees_its_partitions_groups_but_not_their_members() {
    let (mut sa, [_, full, limited, _, outsider, _]) = tenants();
    for host in [full, limited] {
        let mut join = rdma_cm_join(host, application_group(1));
        join.record.set_pkey(PKey(0x8010));
        sa.set(host, join).unwrap();
    }
    let shown = |records: Vec<MemberRecord>| {
        records.iter().map(|r| (r.port_gid(), r.join_state())).collect::<Vec<_>>()
    };
    assert_eq!(shown(sa.all(limited)), [(Gid(0), JoinState(0)); 2]);
    assert_eq!(shown(sa.all(outsider)).len(), 1);
    let members = sorted([full.gid, limited.gid]).into_iter().map(|gid| (gid, JoinState::FULL));
    assert_eq!(shown(sa.all(limited.trusted())), members.collect::<Vec<_>>());
}

#[test]
fn only_an_sa_key_that_the_operator_chose_shows_m_keys() {
    let (mut sa, [_, host, ..]) = subnet();
    sa.change(|fabric, _| fabric.port_mut(host.id).info.as_mut().unwrap().set_m_key(MKey(77)));
    let own = Query::new(PortInfoRecord::default().with_lid(host.lid), &[PortInfoRecord::LID]);
    assert_eq!(sa.get(host.trusted(), own).unwrap().info().m_key(), MKey::NONE);

    sa.change(|_, policy| policy.keys.sa_key = Some(SmKey(99)));
    assert_eq!(sa.get(Host { key: SmKey(99), ..host }, own).unwrap().info().m_key(), MKey(77));
    assert_eq!(sa.get(host, own).unwrap().info().m_key(), MKey::NONE);
    let guess = PortInfoRecord::default().with_info(PortInfo::default().with_m_key(MKey(77)));
    assert_eq!(
        sa.table(host, Query::new(guess, &[PortInfoRecord::INFO.inner(&PortInfo::M_KEY)])),
        Ok(vec![])
    );
}

#[test]
fn pkey_tables_need_the_sa_key() {
    let (mut sa, [_, full, ..]) = tenants();
    let own = Query::new(PKeyRecord::default().with_lid(full.lid), &[PKeyRecord::LID, PKeyRecord::BLOCK]);
    assert_eq!(sa.get(full, own), Err(Status::INVALID_REQUEST));
    assert_eq!(sa.get(full.trusted(), own).unwrap().table().keys()[..3], [0x7FFF, 0x8010, 0].map(PKey));
}

#[test]
fn a_wrong_key_and_an_unknown_port_get_no_answer() {
    let (mut sa, [_, host, ..]) = subnet();
    for asker in [Host { key: SmKey(5), ..host }, Host { lid: Lid(999), ..host }] {
        assert_eq!(sa.answer(asker, Method::GET_TABLE, 0, &NodeRecord::default()), Answer::Silence);
        let join = broadcast_join(host, 0xFFFF);
        assert_eq!(sa.answer(asker, Method::SET, join.mask, &join.record), Answer::Silence);
    }
}

#[test]
fn a_port_whose_keys_could_not_be_read_gets_a_status_and_sees_only_itself() {
    let (mut sa, [manager, unread, ..]) = tenants();
    sa.change(|fabric, _| fabric.port_mut(unread.id).pkeys = None);
    assert_eq!(Vec::from_iter(sa.all::<NodeRecord>(unread).iter().map(NodeRecord::lid)), [unread.lid]);
    assert_eq!(sa.all::<MemberRecord>(unread), []);
    for (from, to) in [(unread, manager), (manager, unread)] {
        assert_eq!(sa.get(from, ipoib_path(from, to, 0xFFFF)), Err(Status::NO_RECORDS));
    }
    assert_eq!(sa.set(unread, broadcast_join(unread, 0xFFFF)), Err(Status::INVALID_REQUEST));
    assert_eq!(sa.registrar.take_effects().refusals[0].reason, Reason::UnreadKeys);
}

#[test]
fn what_is_not_implemented_says_so() {
    let (mut sa, [_, host, ..]) = subnet();
    assert_eq!(sa.set(host, Query::<NodeRecord>::default()), Err(Status::UNSUPPORTED_ATTRIBUTE));
    let header = SaHeader::decode(&sa.message(host, Method::GET, 0, &NodeRecord::default())).unwrap();
    let mut ask = |common| sa.exchange::<NodeRecord>(host, header.with_common(common).alone());
    assert_eq!(ask(header.common().with_attribute(AttributeId(0x39))), Err(Status::UNSUPPORTED_ATTRIBUTE));
    assert_eq!(ask(header.common().with_class_version(1)), Err(Status::BAD_VERSION));
    assert_eq!(ask(header.common()), Err(Status::TOO_MANY_RECORDS));
}

#[test]
fn a_tenant_learns_nothing_from_what_another_has_registered_and_has_a_smaller_quota() {
    let (mut sa, [_, red, blue, open, ..]) = subnet();
    sa.give_keys(red, &[0x8010, 0x7FFF]);
    sa.give_keys(blue, &[0x8020, 0x7FFF]);
    let register = |id| crate::services::service(red, id, 60);
    let granted = (0..).take_while(|&id| sa.set(red, register(id)).is_ok()).count();
    assert_eq!(granted, weft_sa::limits::SERVICES.per_port / weft_sa::limits::TENANT_DIVISOR);
    let mut seen = |host| sa.all::<weft_mad::sa::ServiceRecord>(host).len();
    assert_eq!([red, open, blue].map(&mut seen), [granted, granted, 0]);

    let about_red = weft_mad::sa::InformInfo::default().with_subscribe(1).with_gid(red.gid);
    assert_eq!(sa.ask(blue, Method::SET, 0, about_red), Err(Status::INVALID_REQUEST));
    assert!(sa.ask(open, Method::SET, 0, about_red).is_ok());
}
