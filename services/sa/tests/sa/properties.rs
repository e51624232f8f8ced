//! What holds for any requests, on any fabric.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use weft_fabric::topology;
use weft_mad::sa::{JoinState, Query, SaHeader};
use weft_mad::{AttributeId, Layout, Method, Mtu, Notice, SlToVlTable, TrapNumber};
use weft_sa::{Answer, Directory, Registry};

use crate::fixture::requests::*;
use crate::fixture::{Sa, routed, subnet};
use crate::services::service;
use crate::subscriptions::wanting;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn the_changes_rebuild_the_registry_and_name_every_tree_that_differs(
        steps in prop::collection::vec((0..7u8, 1..6usize, 0..3u32, 1..16u8), 1..60),
    ) {
        let (mut sa, hosts) = subnet();
        let mut stored = Registry::default();
        for (action, host, group, state) in steps {
            let (host, mgid) = (hosts[host], if group == 0 { BROADCAST } else { application_group(group) });
            let Query { record, mask } = rdma_cm_join(host, mgid);
            let query = Query { record: record.with_join_state(JoinState(state)), mask };
            match action {
                0 | 1 => drop(sa.set(host, query)),
                2 => drop(sa.set(hosts[0], query)),
                3 | 4 => drop(sa.delete(host, query)),
                5 => sa.registrar.announce(Notice::from_manager(TrapNumber::PORT_GONE, hosts[0].lid, host.gid)),
                _ => drop(sa.ask(host, Method::SET, 0, wanting(TrapNumber(state.into())))),
            }
            let (effects, before) = (sa.registrar.take_effects(), stored.multicast_members());
            effects.changes.into_iter().for_each(|change| stored.apply(change));
            prop_assert_eq!(&stored, sa.registry());

            let after = stored.multicast_members();
            let differing = before.keys().chain(after.keys()).filter(|mlid| before.get(mlid) != after.get(mlid));
            prop_assert_eq!(differing.copied().collect::<BTreeSet<_>>(), effects.mlids);
            prop_assert_eq!(after.len(), stored.groups().len(), "groups share an MLID");
            for group in stored.groups().filter(|group| group.creator.is_some()) {
                prop_assert!(stored.members_of(group.mgid).any(|member| member.join_state.is_full()));
            }
        }
    }

    #[test]
    fn any_bytes_get_silence_or_an_answer_to_the_same_transaction(
        requests in prop::collection::vec((0..5usize, 0..18usize, any::<[u64; 3]>(), any::<[u8; 200]>(), 56..400usize), 40),
    ) {
        let (mut sa, [_, host, ..]) = subnet();
        let templates = [
            sa.message(host, Method::GET, 0, &ipoib_path(host, host, 0xFFFF).record),
            sa.message(host, Method::GET, 0, &rdma_cm_join(host, application_group(1)).record),
            sa.message(host, Method::GET, 0, &service(host, 1, 5).record),
        ];
        for (method, attribute, [one, other, transaction], noise, length) in requests {
            let method = [Method::GET, Method::SET, Method::GET_TABLE, Method::GET_MULTI, Method::DELETE][method];
            let id = [1, 3, 0x11, 0x12, 0x13, 0x14, 0x15, 0x17, 0x18, 0x20, 0x30, 0x31, 0x33, 0x35, 0x36, 0x38, 0x3A, 0xF3];
            let mut message = templates[transaction as usize % 3].clone();
            let header = SaHeader::decode(&message).unwrap();
            let common = header.common().with_method(method).with_attribute(AttributeId(id[attribute]));
            let mask = if one & 1 == 0 { one & other } else { one | other };
            message[..56].copy_from_slice(&header.with_common(common.with_transaction(transaction)).with_component_mask(mask).0);
            message[56..].iter_mut().zip(noise).filter(|(_, noise)| noise % 16 == 0).for_each(|(byte, noise)| *byte = noise / 16);
            message.resize(length, 0);
            if let Answer::Reply(reply) = sa.send(host, message) {
                let reply = SaHeader::decode(&reply).unwrap().common();
                prop_assert_eq!((reply.transaction(), reply.method()), (transaction, method.response()));
            }
        }
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn a_path_is_the_same_however_many_were_asked_for_before_it(seed: u64) {
        let mut fabric = topology::generate::three_level_tree(24);
        topology::activate(&mut fabric);
        let mut sa = Sa::new(routed(fabric));
        let adapters = sa.fabric().end_ports().filter(|(_, port)| port.peer.is_some());
        let hosts: Vec<_> = adapters.map(|(id, _)| sa.host(id)).collect();
        sa.change(|fabric, _| {
            let mut random = StdRng::seed_from_u64(seed);
            let mut link = || fabric.links().choose(&mut random).unwrap();
            let (narrow, dropping, cut) = (link().0, link().1, link().0);
            fabric.port_mut(narrow).info.as_mut().unwrap().set_neighbor_mtu(Mtu::BYTES_1024);
            fabric.port_mut(dropping).sl_to_vl = Some(SlToVlTable::new([SlToVlTable::DROP; 16]));
            fabric.disconnect(cut);
            // Wrong entries lead nowhere, to other hosts, round in circles, or a longer way.
            for _ in 0..12 {
                let (switch, _) = fabric.switches().choose(&mut random).unwrap();
                let table = &mut fabric.node_mut(switch).switch.as_mut().unwrap().linear;
                let mut block = table.block(0).unwrap();
                block.0[hosts.iter().choose(&mut random).unwrap().lid.index()] = (0..8).choose(&mut random).unwrap();
                table.set_block(0, &block);
            }
        });
        let mut fresh = Sa::new(sa.fabric().clone());
        for (&from, &to) in hosts.iter().flat_map(|from| hosts.iter().map(move |to| (from, to))) {
            fresh.directory = Arc::new(Directory::new(Arc::clone(sa.directory.subnet())));
            let query = ipoib_path(from, to, 0xFFFF);
            prop_assert_eq!(sa.get(from, query), fresh.get(from, query));
        }
    }

    #[test]
    fn a_path_carries_what_the_cables_of_its_route_carry(seed: u64) {
        let mut fabric = topology::generate::mixed(topology::generate::irregular(6, 4, 12, seed), seed);
        topology::activate(&mut fabric);
        let mut sa = Sa::new(routed(fabric));
        let subnet = sa.directory.subnet().clone();
        let adapters = subnet.fabric().end_ports().filter(|(_, port)| port.peer.is_some());
        let hosts: Vec<_> = adapters.map(|(id, _)| sa.host(id)).collect();
        for (&from, &to) in hosts.iter().flat_map(|from| hosts.iter().map(move |to| (from, to))) {
            let (mut mtu, mut megabits) = (Mtu::BYTES_4096, u32::MAX);
            subnet.trace(from.id, to.lid, |exit, _| megabits = megabits.min(subnet.fabric().rate(exit).unwrap().megabits())).unwrap();
            for (one, other) in [(from, to), (to, from)] {
                subnet.trace(one.id, other.lid, |exit, _| mtu = mtu.min(subnet.fabric().mtu_cap(exit).unwrap())).unwrap();
            }
            let path = sa.get(from, ipoib_path(from, to, 0xFFFF)).unwrap();
            if from.id != to.id {
                prop_assert_eq!(path.mtu(), mtu);
                // Only a code that an end does not know is lowered, and none by as much as a half.
                prop_assert!((megabits / 2 + 1..=megabits).contains(&path.rate().megabits()));
            }
        }
    }
}
