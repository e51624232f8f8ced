use std::sync::Arc;

use proptest::prelude::*;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use weft_fabric::policy::EngineName;
use weft_fabric::{LinearTable, PortId};
use weft_mad::PortNumber;
use weft_routing::Routing;

use crate::oracle::{self, Fate, Verdict};
use crate::scene::{Random, Scene, is_gentle, seeded};

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn after_any_faults_the_tables_are_sound_and_working_routes_stay(seed: u64) {
        let (mut scene, mut random) = Scene::random(seed);
        let cables: Vec<_> = scene.fabric.links().collect();
        scene.repair();
        for _ in 0..5 {
            let &(one, other) = cables.choose(&mut random).unwrap();
            let switch = if scene.fabric.node(one.node).is_switch() { one.node } else { other.node };
            match random.random_range(0..5) {
                0 => cables.iter().for_each(|&(one, other)| scene.fabric.connect(one, other)),
                1 => scene.fabric.node_mut(switch).switch.as_mut().unwrap().linear.forget_block(0),
                2 if !scene.trunks().contains(&(one, other)) && ![one, other].contains(&scene.fabric.local.unwrap()) => {
                    scene.fabric.disconnect(one);
                }
                _ => scene.cut_cables(2, &mut random),
            }
            if random.random_bool(0.3) {
                scene.verified = Routing::default();
            }
            let before = scene.clone();
            let (routing, _) = scene.repair();
            prop_assert_eq!(oracle::judge(&scene), Verdict::Sound);
            for (target, lid) in oracle::addresses(&scene).into_iter().filter(|_| is_gentle(&routing)) {
                for source in scene.fabric.switches().map(|(id, _)| id.port(PortNumber::MANAGEMENT)) {
                    if let fate @ Fate::Arrives(end, _) = &oracle::send(&before, source, lid) && *end == target {
                        prop_assert_eq!(fate, &oracle::send(&scene, source, lid));
                    }
                }
            }
            prop_assert_eq!(scene.repair().1, 0);
        }
    }

    #[test]
    fn nothing_that_has_changed_since_the_last_tables_escapes_the_verifier(seed: u64) {
        let (mut scene, mut random) = Scene::random(seed);
        scene.route();
        for _ in 0..6 {
            let (addresses, trunks) = (oracle::addresses(&scene), scene.trunks());
            let (Some(&(one, other)), Some(&(third, fourth))) = (trunks.choose(&mut random), trunks.choose(&mut random)) else { break };
            let [(host, lid), (second, _)] = [(); 2].map(|()| *addresses.choose(&mut random).unwrap());
            let (before, sockets) = (scene.fabric.clone(), [host, second].map(|it| scene.fabric.port(it).peer));
            match (random.random_range(0..5), sockets) {
                (0, _) => scene.set_entry(one.node, lid, PortNumber(random.random_range(0..8))),
                (1, _) if one != third => [(one, fourth), (third, other)].into_iter().for_each(|(a, b)| scene.fabric.connect(a, b)),
                (2, [Some(a), Some(b)]) => [(host, b), (second, a)].into_iter().for_each(|(a, b)| scene.fabric.connect(a, b)),
                (3, [Some(_), _]) => scene.fabric.connect(host, one.node.port(PortNumber(64))),
                _ => scene.set_entry(one.node, lid, one.number),
            }
            let routes = weft_fabric::model::Routes::new(&scene.fabric);
            if scene.fabric.switches().any(|(id, _)| routes.to(&scene.fabric, id.port(PortNumber(0))).is_none()) {
                scene.fabric = before;
            }
            scene.repair();
            prop_assert_eq!(oracle::judge(&scene), Verdict::Sound);
        }
    }
}

#[test]
fn on_a_tree_a_repair_from_the_last_tables_is_balanced_like_one_after_a_whole_survey() {
    let (mut scene, mut random) = (routed("tree3-128"), Random::seed_from_u64(1));
    for round in 0..8 {
        match round {
            2 => drop(scene.fabric.remove(scene.named("core-3"))),
            4 => drop(scene.fabric.remove(scene.named("host-77"))),
            _ => scene.cut_cables(1, &mut random),
        }
        let mut surveyed = Scene { verified: Routing::default(), ..scene.clone() };
        surveyed.repair();
        scene.repair();
        assert!(scene.analyse() == surveyed.analyse(), "round {round}");
    }
}

#[test]
fn off_a_tree_cable_after_cable_is_repaired_in_place() {
    for spec in ["torus-6x6", "torus-4x4x3", "dragonfly-72", "irregular-256"] {
        let (mut scene, mut random) = (routed(spec), Random::seed_from_u64(1));
        let (fresh, mut displacements) = (scene.analyse().permutation_bandwidth, 0);
        for cable in 0..scene.trunks().len() / 6 {
            scene.cut_cables(1, &mut random);
            let (routing, _) = scene.repair();
            assert_eq!(routing.summary.engine, None, "{spec}, cable {cable}");
            displacements += usize::from(!is_gentle(&routing));
        }
        assert_eq!(oracle::judge(&scene), Verdict::Sound);
        assert!(displacements > 0, "{spec} needs no more than the simplest repair");
        let left = scene.analyse().permutation_bandwidth;
        assert!(left > 0.65 * fresh, "{spec}: {left} of {fresh}");
    }
}

fn routed(spec: &str) -> Scene {
    let mut scene = Scene::load(spec);
    scene.route();
    scene
}

#[test]
fn sound_tables_come_back_as_the_same_allocations() {
    let mut scene = routed("tree-32");
    let first = scene.route();
    let (second, writes) = scene.repair();
    assert_eq!((second.summary.engine, writes), (None, 0));
    assert!(
        first.tables.iter().flatten().zip(second.tables.iter().flatten()).all(|(a, b)| Arc::ptr_eq(a, b))
    );
    assert_eq!(second.summary.after(&first.summary), first.summary);
}

#[test]
fn a_lost_uplink_is_spread_over_the_others_and_the_balance_returns_with_it() {
    let mut scene = routed("tree3-432");
    let whole = scene.route().tables;
    let uplink = scene.port_towards(scene.named("leaf-3"), scene.named("spine-0"));
    let peer = scene.fabric.disconnect(uplink).unwrap();
    let (routing, writes) = scene.repair();
    assert_eq!(routing.summary.engine, None);
    assert!(writes < 130, "{writes} of 1,800 blocks");
    // Five links now carry what six did.
    assert!(scene.analyse().links[0].paths < 426 * 6 / 5 + 12);
    scene.fabric.connect(uplink, peer);
    assert_eq!(scene.route().tables, whole);
}

#[test]
fn a_lost_link_to_a_core_is_spread_over_the_other_cores() {
    let mut scene = routed("tree3-432");
    scene.fabric.disconnect(scene.port_towards(scene.named("spine-0"), scene.named("core-0")));
    assert_eq!(scene.repair().0.summary.engine, None);
    // Each core carried 396 pairs to the spine, which come from other pods 36 at a time.
    let busiest = scene.analyse().links[0].paths;
    assert!(busiest <= 396 + 3 * 36, "{busiest}");
}

#[test]
fn a_hosts_reboot_writes_nothing() {
    let mut scene = routed("tree-32");
    let port = scene.named("host-31").port(PortNumber(1));
    let peer = scene.fabric.disconnect(port).unwrap();
    assert_eq!(scene.repair().1, 0);
    scene.fabric.connect(port, peer);
    assert_eq!(scene.repair().1, 0);
}

#[test]
fn hosts_that_boot_one_by_one_end_up_as_balanced_as_if_all_had_been_there() {
    for spec in ["tree-162", "tree3-128"] {
        let whole = routed(spec).analyse().permutation_bandwidth;
        let mut scene = Scene::load(spec);
        let is_later = |id: PortId| id.number.0 != 0 && scene.fabric.local != Some(id);
        let mut later: Vec<_> = scene.fabric.end_ports().filter(|&(id, _)| is_later(id)).collect();
        later.shuffle(&mut Random::seed_from_u64(1));
        let later: Vec<_> = later.into_iter().map(|(_, port)| port.guid.unwrap().into()).collect();
        let ranges: Vec<_> = later.iter().map(|owner| scene.lids.remove(owner).unwrap()).collect();
        scene.route();
        for (owner, range) in later.into_iter().zip(ranges) {
            scene.lids.insert(owner, range);
            assert_eq!(scene.repair().0.summary.engine, None);
        }
        let booted = scene.analyse().permutation_bandwidth;
        assert!(booted > 0.95 * whole, "{spec}: {booted} against {whole}");
    }
}

#[test]
fn when_a_switch_loses_its_table_no_other_changes_a_route_to_a_host() {
    for name in ["leaf-5", "spine-5", "core-5"] {
        let mut scene = routed("tree3-128");
        let switch = scene.named(name);
        let before = scene.clone();
        scene.fabric.node_mut(switch).switch.as_mut().unwrap().linear = LinearTable::default();
        scene.repair();
        for (_, lid) in oracle::addresses(&scene).into_iter().filter(|(port, _)| port.number.0 != 0) {
            for (other, _) in scene.fabric.switches().filter(|&(other, _)| other != switch) {
                assert_eq!(scene.table(other).port(lid), before.table(other).port(lid), "{name}");
            }
        }
    }
}

#[test]
fn another_managers_tables_are_kept_unless_they_have_a_credit_loop() {
    for (spec, is_kept) in [("tree-162", true), ("torus-6x6", false)] {
        let mut scene = Scene::load(spec);
        (scene.policy.engines, scene.policy.allow_credit_loops) = (vec![EngineName::Minhop], true);
        scene.route();
        scene.policy = Default::default();
        let (routing, writes) = scene.repair();
        assert_eq!(writes == 0, is_kept);
        assert_eq!(routing.summary.reason.ends_with("the former tables had a credit loop"), !is_kept);
    }
}

#[test]
fn avoided_links_and_switches_are_used_only_where_nothing_else_reaches() {
    let mut scene = routed("tree-32");
    let (leaf, spine) = (scene.named("leaf-2"), scene.named("spine-0"));
    let link = scene.port_towards(leaf, scene.named("spine-1"));
    scene.avoid = [link, spine.port(PortNumber::MANAGEMENT)].into();
    scene.repair();
    let used = oracle::used_ports(&scene);
    assert!(!used.contains(&link) && !used.contains(&scene.fabric.port(link).peer.unwrap()));
    assert!(used.iter().all(|port| port.node != spine));
    assert_eq!(oracle::judge(&scene), Verdict::Sound);

    for name in ["spine-2", "spine-3"] {
        scene.fabric.disconnect(scene.port_towards(leaf, scene.named(name)));
    }
    scene.repair();
    assert!(oracle::used_ports(&scene).contains(&link));
    assert_eq!(oracle::judge(&scene), Verdict::Sound);
}

#[test]
fn a_loop_in_an_absent_ports_routes_is_broken() {
    let mut scene = routed("tree-32");
    let (host, leaf, spine) = (scene.named("host-31"), scene.named("leaf-0"), scene.named("spine-0"));
    let lid = scene.lid(host.port(PortNumber(1)));
    scene.fabric.remove(host);
    for entry in [scene.port_towards(leaf, spine), scene.port_towards(spine, leaf)] {
        scene.set_entry(entry.node, lid, entry.number);
    }
    assert_eq!(oracle::send(&scene, scene.fabric.local.unwrap(), lid), Fate::Loops);
    scene.repair();
    assert_eq!(oracle::send(&scene, scene.fabric.local.unwrap(), lid), Fate::Dropped);
}
