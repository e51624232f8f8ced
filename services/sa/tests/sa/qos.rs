use std::sync::Arc;

use weft_fabric::opensm::qos_policy;
use weft_fabric::policy::{Purpose, Qos};
use weft_fabric::{LaneMap, Subnet};
use weft_mad::sa::{MemberRecord, PathRecord, Query};
use weft_mad::{PKey, Status};
use weft_sa::Directory;

use crate::fixture::requests::*;
use crate::fixture::{Host, Sa, subnet};

/// host-1 and host-2 are on one switch, and host-3 to host-5 on the other.
const RULES: &str = "\
port-groups
    port-group
        name: storage
        port-name: host-3/P1
    end-port-group
    port-group
        name: tenants
        partition: red
    end-port-group
end-port-groups
qos-levels
    qos-level
        name: default
    end-qos-level
    qos-level
        name: bulk
        sl: 3
        mtu-limit: 3
        rate-limit: 7
        packet-life: 9
    end-qos-level
    qos-level
        name: red-only
        sl: 4
        pkey: 0x10
    end-qos-level
end-qos-levels
qos-match-rules
    qos-match-rule
        destination: storage
        qos-level-name: bulk
    end-qos-match-rule
    qos-match-rule
        source: tenants
        qos-level-name: red-only
    end-qos-match-rule
end-qos-match-rules
qos-ulps
    any, service-id 0xff00000000001234 : 5
end-qos-ulps
";

fn ruled() -> (Sa, [Host; 6]) {
    let (mut sa, hosts) = subnet();
    sa.change(|_, policy| {
        (policy.qos, policy.qos_policy) =
            (Some(Qos::default()), Some(qos_policy::parse(RULES).unwrap().policy.into()));
        policy.api_partitions.edit(PKey(0x10), |partition| partition.name = "red".into());
        policy.api_partitions.edit(PKey::DEFAULT, |partition| partition.parameters.service_level = 2);
    });
    hosts[4..].iter().for_each(|&host| sa.give_keys(host, &[0xFFFF, 0x8010]));
    (sa, hosts)
}

fn asking(mut query: Query<PathRecord>, level: u8) -> Query<PathRecord> {
    query.record.set_service_level(level);
    Query { mask: query.mask | Query::new(query.record, &[PathRecord::SERVICE_LEVEL]).mask, ..query }
}

#[test]
fn a_rule_outranks_the_partition_and_a_request_cannot_outrank_the_rule() {
    let (mut sa, [_, from, plain, storage, ..]) = ruled();
    let path = sa.get(from, ipoib_path(from, storage, 0xFFFF)).unwrap();
    assert_eq!((path.service_level(), path.mtu().0, path.rate().0, path.packet_life()), (3, 3, 7, 9));
    let mut level = |query| sa.get(from, query).map(|path: PathRecord| path.service_level());
    assert_eq!(level(asking(ipoib_path(from, storage, 0xFFFF), 1)), Err(Status::NO_RECORDS));
    assert_eq!(level(ipoib_path(from, plain, 0xFFFF)), Ok(2));
    assert_eq!(level(asking(ipoib_path(from, plain, 0xFFFF), 1)), Ok(1));

    let Query { record, mask } = ipoib_path(from, plain, 0xFFFF);
    let record = record.with_service_id_high(0xFF).with_service_id_low(0x1234);
    assert_eq!([mask | 3, mask & !3].map(|mask| level(Query { record, mask })), [Ok(5), Ok(2)]);
}

#[test]
fn a_level_with_keys_keeps_paths_in_those_partitions() {
    let (mut sa, [_, outsider, .., from, to]) = ruled();
    assert_eq!(sa.get(from, ipoib_path(from, to, 0x8010)).unwrap().service_level(), 4);
    assert_eq!(sa.get(from, ipoib_path(from, to, 0xFFFF)).err(), Some(Status::NO_RECORDS));
    let why = sa.directory.explain(from.id, outsider.lid, Purpose::default()).unwrap_err();
    assert_eq!(why, "their partition is not allowed at level red-only, by line 33 of the QoS policy");
}

#[test]
fn each_parameter_is_explained_by_what_decided_it() {
    let (sa, [_, from, plain, storage, ..]) = ruled();
    let reasons = |to: Host, service_id| {
        let explained =
            sa.directory.explain(from.id, to.lid, Purpose { service_id, ..Purpose::default() }).unwrap();
        [explained.service_level, explained.mtu, explained.rate]
    };
    let links = "the links on the way";
    assert_eq!(reasons(storage, None), ["level bulk, by line 29 of the QoS policy"; 3]);
    assert_eq!(reasons(plain, None), ["partition 0x7fff", links, links]);
    assert_eq!(reasons(plain, Some(0xFF00_0000_0000_1234)), ["line 39 of the QoS policy", links, links]);
}

#[test]
fn a_lane_outranks_the_rule_and_is_closed_to_multicast() {
    let (mut sa, [_, from, near, storage, ..]) = ruled();
    let mut lanes = LaneMap::default();
    sa.fabric().switches().for_each(|(_, switch)| lanes.push(switch.guid(), |_| 7));
    let subnet = Subnet::clone(sa.directory.subnet()).with_lanes(Some(Arc::new(lanes)));
    sa.directory = Arc::new(Directory::new(Arc::new(subnet)));
    sa.registrar.observe(sa.directory.clone());

    let mut path =
        |from, query| sa.get(from, query).map(|path: PathRecord| (path.service_level(), path.mtu().0));
    assert_eq!(path(from, ipoib_path(from, storage, 0xFFFF)), Ok((7, 3)));
    assert_eq!(path(storage, ipoib_path(storage, from, 0xFFFF)), Ok((7, 5)));
    assert_eq!(path(from, asking(ipoib_path(from, storage, 0xFFFF), 3)), Err(Status::NO_RECORDS));
    assert_eq!(path(from, ipoib_path(from, near, 0xFFFF)), Ok((2, 5)));

    let mut create = |level| {
        let Query { record, mask } = rdma_cm_join(from, application_group(level));
        let record: MemberRecord = record.with_service_level(level as u8);
        sa.set(from, Query { record, mask }).is_ok()
    };
    assert_eq!([0, 2, 7].map(&mut create), [true, true, false]);
}
