use weft_fabric::policy::{Partition, Qos};
use weft_fabric::topology::{self, Hardware};
use weft_fabric::{LinearTable, Switch};
use weft_mad::sa::{MultiPathRecord, PathRecord, Query, Selector};
use weft_mad::{
    Capabilities2, Gid, Lid, LinearBlock, Lmc, Method, Mtu, PKey, PortGuid, Rate, SlToVlTable, Speed, Status,
    SubnetPrefix,
};
use weft_sa::Answer;

use crate::fixture::requests::*;
use crate::fixture::{EDR_2K, Host, Sa, pair_of_switches, routed, subnet};

fn switch_of(fabric: &mut weft_fabric::Fabric, host: Host) -> &mut Switch {
    fabric.node_mut(fabric.port(host.id).peer.unwrap().node).switch.as_mut().unwrap()
}

#[test]
fn mtu_and_rate_are_the_least_on_the_route() {
    let (mut sa, [_, from, near, far, ..]) = pair_of_switches(EDR_2K, |_, _| {});
    let mut carried =
        |to| sa.get(from, ipoib_path(from, to, 0xFFFF)).map(|path| (path.mtu().0, path.rate().megabits()));
    assert_eq!((carried(near), carried(far)), (Ok((5, 200_000)), Ok((4, 100_000))));
}

#[test]
fn a_live_link_counts_with_the_mtu_that_it_runs_at() {
    let (mut sa, [_, from, to, ..]) = subnet();
    sa.change(|fabric, _| fabric.port_mut(to.id).info.as_mut().unwrap().set_neighbor_mtu(Mtu::BYTES_1024));
    assert_eq!(sa.get(from, ipoib_path(from, to, 0xFFFF)).unwrap().mtu(), Mtu::BYTES_1024);
}

#[test]
fn a_path_to_oneself_has_no_lifetime() {
    let (mut sa, [_, host, ..]) = subnet();
    assert_eq!(sa.get(host, ipoib_path(host, host, 0xFFFF)).unwrap().packet_life(), 0);
}

#[test]
fn selectors_lower_values_but_an_exact_rate_must_be_the_real_one() {
    use Selector as S;
    let (mut sa, [_, from, _, to, ..]) = pair_of_switches(EDR_2K, |_, _| {});
    let Query { record, mask } = ipoib_path(from, to, 0xFFFF);
    for (selector, asked, expected) in [
        (S::GREATER, 3, Some(4)),
        (S::GREATER, 4, None),
        (S::LESS, 4, Some(3)),
        (S::LESS, 1, None),
        (S::EXACTLY, 2, Some(2)),
        (S::EXACTLY, 5, None),
        (S::BEST, 0, Some(4)),
    ] {
        let query =
            Query { record: record.with_mtu_selector(selector).with_mtu(Mtu(asked)), mask: mask | 3 << 16 };
        assert_eq!(sa.get(from, query).ok().map(|path| path.mtu().0), expected, "MTU {selector} {asked}");
    }
    for (selector, asked, expected) in [
        (S::GREATER, 7, Some(16)),
        (S::GREATER, 16, None),
        (S::LESS, 7, Some(4)),
        (S::EXACTLY, 16, Some(16)),
        (S::EXACTLY, 3, None),
    ] {
        let query = Query {
            record: record.with_rate_selector(selector).with_rate(Rate(asked)),
            mask: mask | 3 << 18,
        };
        assert_eq!(sa.get(from, query).ok().map(|path| path.rate().0), expected, "rate {selector} {asked}");
    }
    let without_selector = Query { record: record.with_mtu(Mtu(5)), mask: mask | 1 << 17 };
    assert_eq!(sa.get(from, without_selector).unwrap().mtu(), Mtu(4));
    let nonsense = Query { record: record.with_mtu(Mtu(9)), mask: mask | 3 << 16 };
    assert_eq!(sa.get(from, nonsense), Err(Status::INVALID_REQUEST));
}

#[test]
fn a_host_never_gets_a_rate_code_that_is_newer_than_itself() {
    let one_hdr_lane = Hardware { width: weft_mad::Width::X1, speed: Speed::Hdr, ..Hardware::default() };
    let (mut sa, [_, from, _, to, ..]) = pair_of_switches(one_hdr_lane, |_, _| {});
    assert_eq!(sa.get(from, ipoib_path(from, to, 0xFFFF)).unwrap().rate(), Rate(20));
    sa.change(|fabric, _| {
        fabric.port_mut(to.id).info.as_mut().unwrap().set_raw_capabilities2(Capabilities2(0))
    });
    assert_eq!(sa.get(from, ipoib_path(from, to, 0xFFFF)).unwrap().rate(), Rate(7));
}

#[test]
fn a_cap_on_the_rate_code_gives_the_fastest_rate_within_it() {
    use weft_mad::Width;
    for (width, speed, cap, megabits) in [
        (Width::X4, Speed::Ndr, 22, 400_000),
        (Width::X4, Speed::Ndr, 18, 300_000),
        (Width::X1, Speed::Hdr, 18, 40_000),
        (Width::X4, Speed::Edr, 18, 100_000),
    ] {
        let hardware = Hardware { width, speed, ..Hardware::default() };
        let (mut sa, [_, from, to, ..]) = pair_of_switches(hardware, |builder, ports| {
            let leaf = weft_fabric::NodeId(0);
            let ends =
                (1..=3).map(|number| leaf.port(weft_mad::PortNumber(number))).chain(ports.iter().copied());
            ends.for_each(|port| builder.hardware(port, hardware));
        });
        sa.change(|_, policy| policy.max_rate = Some(Rate(cap)));
        assert_eq!(sa.get(from, ipoib_path(from, to, 0xFFFF)).unwrap().rate().megabits(), megabits);
        assert_eq!(
            sa.set(from, rdma_cm_join(from, application_group(1))).unwrap().rate().megabits(),
            megabits
        );
    }
}

#[test]
fn the_link_local_prefix_is_always_accepted_and_no_other_foreign_one() {
    let (mut sa, [_, from, to, ..]) = subnet();
    let prefix = SubnetPrefix(0xFEC0 << 48);
    sa.change(|_, policy| policy.subnet_prefix = prefix);
    assert_eq!(sa.get(from, ipoib_path(from, to, 0xFFFF)).unwrap().dgid(), Gid::new(prefix, to.guid));
    for gid in [Gid::new(SubnetPrefix(1), to.guid), Gid::new(prefix, PortGuid(1))] {
        assert_eq!(sa.get(from, ipoib_path(from, Host { gid, ..to }, 0xFFFF)), Err(Status::NO_RECORDS));
    }
}

#[test]
fn a_route_that_works_one_way_is_not_reversible() {
    let (mut sa, [_, from, _, to, ..]) = subnet();
    sa.change(|fabric, _| {
        let table = &mut switch_of(fabric, to).linear;
        let mut block = table.block(0).unwrap();
        block.0[from.lid.index()] = LinearBlock::UNROUTED.0[0];
        table.set_block(0, &block);
    });
    let Query { record, mask } = ipoib_path(from, to, 0xFFFF);
    assert!(!sa.get(from, Query { record, mask }).unwrap().reversible());
    assert_eq!(
        sa.get(from, Query { record: record.with_reversible(true), mask: mask | 1 << 11 }),
        Err(Status::NO_RECORDS)
    );
    assert_eq!(sa.get(to, ipoib_path(to, from, 0xFFFF)), Err(Status::NO_RECORDS));
}

#[test]
fn a_path_through_a_table_that_is_not_read_yet_gets_silence_and_no_refusal() {
    let (mut sa, [_, from, _, to, ..]) = subnet();
    sa.change(|fabric, _| switch_of(fabric, to).linear = LinearTable::default());
    let query = ipoib_path(from, to, 0xFFFF);
    assert_eq!(sa.answer(from, Method::GET, query.mask, &query.record), Answer::Silence);
}

#[test]
fn the_service_level_is_the_partitions_unless_a_link_drops_it() {
    let (mut sa, [_, from, _, to, ..]) = subnet();
    let mut partition = Partition::default();
    partition.parameters.service_level = 3;
    sa.change(|_, policy| policy.api_partitions = [(PKey(0x10), partition)].into());
    [from, to].into_iter().for_each(|host| sa.give_keys(host, &[0xFFFF, 0x8010]));
    let level = |sa: &mut Sa, pkey| sa.get(from, ipoib_path(from, to, pkey)).map(|path| path.service_level());
    assert_eq!(level(&mut sa, 0x8010), Ok(0));
    sa.change(|_, policy| policy.qos = Some(Qos::default()));
    assert_eq!((level(&mut sa, 0x8010), level(&mut sa, 0xFFFF)), (Ok(3), Ok(0)));
    let lanes = std::array::from_fn(|level| if level == 3 { SlToVlTable::DROP } else { 0 });
    sa.change(|fabric, _| {
        fabric.port_mut(fabric.port(to.id).peer.unwrap()).sl_to_vl = Some(SlToVlTable::new(lanes))
    });
    assert_eq!((level(&mut sa, 0x8010), level(&mut sa, 0xFFFF)), (Err(Status::NO_RECORDS), Ok(0)));
}

#[test]
fn with_an_lmc_the_paths_that_share_no_lid_come_first() {
    let (mut sa, [_, from, _, to, ..]) = subnet();
    sa.change(|fabric, _| {
        for (host, lid) in [(from, 32), (to, 40)] {
            let info = fabric.port_mut(host.id).info.as_mut().unwrap();
            *info = info.with_lid(Lid(lid)).with_lmc(Lmc(1));
        }
        *fabric = routed(fabric.clone());
    });
    let (from, mut query) = (Host { lid: Lid(33), ..from }, ipoib_path(from, to, 0xFFFF));
    query.record.set_path_count(3);
    let lids: Vec<_> =
        sa.table(from, query).unwrap().iter().map(|path| (path.slid().0, path.dlid().0)).collect();
    assert_eq!(lids, [(32, 40), (33, 41), (32, 41)]);
}

#[test]
fn a_table_has_a_path_for_each_pair_of_ports() {
    let (mut sa, [_, host, ..]) = subnet();
    assert_eq!(sa.all::<PathRecord>(host).len(), 8 * 8);
    let from_host = Query::new(PathRecord::default().with_slid(host.lid), &[PathRecord::SLID]);
    assert_eq!(sa.table(host, from_host).unwrap().len(), 8);
}

#[test]
fn all_paths_of_a_large_fabric_are_refused_before_any_is_computed() {
    let mut fabric = topology::generate::tree(800);
    topology::activate(&mut fabric);
    let mut sa = Sa::new(fabric);
    let host = sa.host(sa.fabric().local.unwrap());
    assert_eq!(sa.table(host, Query::<PathRecord>::default()), Err(Status::NO_RESOURCES));
}

#[test]
fn a_search_through_the_lids_of_a_large_lmc_ends_at_the_limit() {
    let (mut sa, hosts) = subnet();
    sa.change(|fabric, _| {
        for (host, lid) in hosts.into_iter().zip((128..).step_by(128)) {
            let info = fabric.port_mut(host.id).info.as_mut().unwrap();
            *info = info.with_lid(Lid(lid)).with_lmc(Lmc(7));
        }
        *fabric = routed(fabric.clone());
    });
    let host = sa.host(hosts[1].id);
    let one_each = Query::new(PathRecord::default().with_path_count(1), &[PathRecord::PATH_COUNT]);
    assert_eq!(sa.table(host, one_each).unwrap().len(), 8 * 8);
    let record = one_each.record.with_mtu_selector(Selector::GREATER).with_mtu(Mtu::BYTES_4096);
    assert_eq!(sa.table(host, Query { record, mask: one_each.mask | 3 << 16 }), Err(Status::NO_RESOURCES));
}

#[test]
fn a_member_gets_the_path_to_its_group() {
    let (mut sa, [_, host, ..]) = subnet();
    let query = ipoib_path(host, Host { gid: BROADCAST, ..host }, 0xFFFF);
    assert_eq!(sa.get(host, query), Err(Status::NO_RECORDS));
    sa.set(host, broadcast_join(host, 0xFFFF)).unwrap();
    assert_eq!(sa.get(host, query).map(|path| (path.dlid(), path.mtu())), Ok((Lid(0xC000), Mtu(4))));
}

#[test]
fn a_multipath_query_pairs_its_ports_off_and_keeps_its_selectors() {
    type R = MultiPathRecord;
    let (mut sa, [_, a, b, c, d, _]) = subnet();
    let record = R::default().with_source_count(2).with_destination_count(2).with_path_count(2);
    let given = [R::SOURCE_COUNT, R::DESTINATION_COUNT, R::PATH_COUNT, R::MTU, R::MTU_SELECTOR];
    let query = Query::new(record.with_mtu_selector(Selector::LESS).with_mtu(Mtu(4)), &given);
    let mut ask = |mask, gids: [Gid; 4]| {
        let mut message = sa.message(a, Method::GET_MULTI, mask, &query.record);
        message.splice(80.., gids.iter().flat_map(|gid| gid.0.to_be_bytes()));
        let paths = sa.exchange::<PathRecord>(a, message)?;
        Ok(paths.iter().map(|path| (path.slid(), path.dlid(), path.mtu())).collect::<Vec<_>>())
    };
    assert_eq!(
        ask(query.mask, [a.gid, b.gid, c.gid, d.gid]),
        Ok(vec![(a.lid, c.lid, Mtu(3)), (b.lid, d.lid, Mtu(3))])
    );
    assert_eq!(ask(query.mask, [a.gid, b.gid, c.gid, BROADCAST]), Err(Status::INVALID_GID));
    assert_eq!(ask(0, [a.gid; 4]), Err(Status::TOO_FEW_COMPONENTS));
}
