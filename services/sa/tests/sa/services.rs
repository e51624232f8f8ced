use std::time::Duration;

use weft_mad::sa::{Query, ServiceKey, ServiceRecord};
use weft_mad::{PKey, Status};
use weft_sa::limits;

use crate::fixture::{Host, subnet};

type R = ServiceRecord;

pub fn service(host: Host, id: u64, lease: u32) -> Query<R> {
    let record = R::default().with_id(id).with_gid(host.gid).with_lease(lease).with_key(ServiceKey(9));
    Query::new(
        record.with_pkey(PKey(0xFFFF)).with_name([b'n'; 64]),
        &[R::ID, R::GID, R::PKEY, R::LEASE, R::KEY, R::NAME],
    )
}

#[test]
fn a_service_is_found_by_name_and_shows_its_key_only_to_the_trusted() {
    let (mut sa, [_, server, client, ..]) = subnet();
    let mut registration = service(server, 1, R::FOREVER);
    let record = registration.record;
    registration.record.set_data8([5; 16]);
    sa.set(server, registration).unwrap();
    let by_name = Query::new(record, &[R::NAME]);
    assert_eq!(sa.get(client, by_name), Ok(record.with_key(ServiceKey(0))), "unmasked data is not stored");
    assert_eq!(sa.get(client.trusted(), by_name), Ok(record));
    sa.delete(server, registration).unwrap();
    assert_eq!(
        (sa.get(client, by_name), sa.delete(server, registration)),
        (Err(Status::NO_RECORDS), Err(Status::NO_RECORDS))
    );
}

#[test]
fn a_lease_ends_unless_it_is_renewed_and_starts_afresh_under_a_new_master() {
    let (mut sa, [_, server, ..]) = subnet();
    for (id, lease) in [(1, 10), (2, 10), (3, R::FOREVER)] {
        sa.set(server, service(server, id, lease)).unwrap();
    }
    let left_at = |sa: &mut crate::fixture::Sa, seconds| {
        sa.registrar.advance(Duration::from_secs(seconds));
        sa.registry().services().map(|service| service.record.id()).collect::<Vec<_>>()
    };
    assert_eq!(left_at(&mut sa, 9), [1, 2, 3]);
    assert!(sa.registrar.deadline() <= Duration::from_secs(10));
    sa.set(server, service(server, 2, 10)).unwrap();
    assert_eq!(left_at(&mut sa, 10), [2, 3]);
    sa.restart();
    assert_eq!(left_at(&mut sa, 9), [2, 3]);
    assert_eq!(left_at(&mut sa, 10), [3]);
}

#[test]
fn another_port_needs_the_key_to_change_a_service() {
    let (mut sa, [_, server, other, ..]) = subnet();
    let right = service(server, 1, R::FOREVER);
    let wrong = Query { record: right.record.with_key(ServiceKey(1)), ..right };
    sa.set(server, right).unwrap();
    assert_eq!((sa.set(other, wrong), sa.delete(other, wrong)), (Err(Status::DENIED), Err(Status::DENIED)));
    assert!(sa.delete(other, right).is_ok());
}

#[test]
fn a_service_stays_within_its_partition() {
    let (mut sa, [_, server, outsider, ..]) = subnet();
    sa.give_keys(server, &[0xFFFF, 0x8010]);
    let in_partition = |host| {
        let query = service(host, 1, R::FOREVER);
        Query { record: query.record.with_pkey(PKey(0x8010)), ..query }
    };
    assert_eq!(sa.set(outsider, in_partition(server)), Err(Status::DENIED));
    assert_eq!(sa.set(outsider, in_partition(outsider)), Err(Status::INVALID_REQUEST));
    sa.set(server, in_partition(server)).unwrap();
    assert_eq!((sa.all::<R>(server).len(), sa.all::<R>(outsider).len()), (1, 0));
}

#[test]
fn one_port_cannot_use_up_the_services() {
    let (mut sa, [_, greedy, other, ..]) = subnet();
    let granted = (0..).take_while(|&id| sa.set(greedy, service(greedy, id, 60)).is_ok()).count();
    assert_eq!(granted, limits::SERVICES.per_port);
    assert_eq!(sa.set(greedy, service(greedy, 9999, 60)), Err(Status::NO_RESOURCES));
    assert!(sa.set(greedy, service(greedy, 0, 60)).is_ok(), "a renewal takes no room");
    assert!(sa.set(other, service(other, 9999, 60)).is_ok());
}
