use std::collections::BTreeSet;

use proptest::prelude::*;
use rand::SeedableRng;
use weft_fabric::policy::EngineName;
use weft_fabric::topology::{Builder, Hardware};
use weft_fabric::{Fabric, LidOwner, LidRange, NodeId};
use weft_mad::{Lid, Lmc, NodeGuid, PortNumber, Width};
use weft_routing::{RoutingError, route};

use crate::oracle::{self, Fate, Verdict};
use crate::scene::{Random, Scene, seeded};

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn each_safe_engine_routes_any_fabric_at_its_first_try(seed: u64) {
        for engine in [EngineName::Auto, EngineName::Acyclic, EngineName::Updn] {
            let (mut scene, _) = Scene::random(seed);
            scene.policy.engines = vec![engine];
            prop_assert_eq!(scene.route().summary.failures, []);
            prop_assert_eq!(oracle::judge(&scene), Verdict::Sound);
        }
    }

    #[test]
    fn tables_depend_on_neither_discovery_order_nor_thread_count(seed: u64) {
        let (scene, _) = Scene::random(seed);
        let mut mirrored = scene.clone();
        mirrored.fabric = rediscovered_backwards(&scene.fabric);
        let by_guid = |scene: &Scene, threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let routing = pool.install(|| route(&scene.input())).unwrap();
            let tables = scene.fabric.switches().map(|(id, _)| routing.tables[id.index()].clone());
            (tables.collect::<Vec<_>>(), routing.summary)
        };
        prop_assert_eq!(by_guid(&scene, 1), by_guid(&mirrored, 3));
    }
}

fn rediscovered_backwards(fabric: &Fabric) -> Fabric {
    let mut mirror = Fabric::default();
    for node in fabric.slots().iter().rev().flatten() {
        let mut node = (**node).clone();
        node.ports.iter_mut().for_each(|port| port.peer = None);
        mirror.insert(node);
    }
    for (one, other) in fabric.links() {
        mirror.connect(
            mirror.find_port(fabric.key(one)).unwrap(),
            mirror.find_port(fabric.key(other)).unwrap(),
        );
    }
    mirror.local = mirror.find_port(fabric.key(fabric.local.unwrap()));
    mirror
}

fn guids(scene: &Scene, prefix: &str) -> Vec<NodeGuid> {
    let named = scene.fabric.switches().filter(|(_, node)| node.description.to_string().starts_with(prefix));
    named.map(|(_, node)| node.guid()).collect()
}

#[test]
fn a_full_tree_has_one_destination_on_each_downward_link() {
    for (spec, top, paths) in [("tree-648", "spine", 630), ("tree3-432", "core", 426)] {
        let mut scene = Scene::load(spec);
        let summary = scene.route().summary;
        assert_eq!((summary.engine, summary.roots), (Some(EngineName::FatTree), guids(&scene, top)));
        assert_eq!(scene.analyse().links[0].paths, paths, "{spec}");
    }
}

#[test]
fn fabrics_that_are_no_trees_are_balanced_better_than_up_and_down() {
    for spec in ["torus-6x6", "dragonfly-72", "irregular-256"] {
        let mut scene = Scene::load(spec);
        assert_eq!(scene.route().summary.engine, Some(EngineName::Acyclic), "{spec}");
        let balanced = scene.analyse().permutation_bandwidth;
        scene.policy.engines = vec![EngineName::Updn];
        scene.route();
        assert!(balanced > scene.analyse().permutation_bandwidth, "{spec}");
    }
}

#[test]
fn off_a_tree_one_lane_keeps_its_bandwidth() {
    for (spec, least) in [("torus-432", 0.228), ("dragonfly-1056", 0.415), ("irregular-512", 0.257)] {
        let mut scene = Scene::load(spec);
        scene.route();
        let bandwidth = scene.analyse().permutation_bandwidth;
        assert!(bandwidth > least, "{spec}: {bandwidth}");
    }
}

#[test]
fn a_torus_with_hosts_on_every_other_switch_has_levels_but_is_not_routed_by_them() {
    let mut scene = Scene::load("torus-6x6");
    for switch in (0..36).filter(|switch| (switch / 6 + switch % 6) % 2 == 1) {
        for host in 4 * switch..4 * switch + 4 {
            scene.fabric.remove(scene.named(&format!("host-{host}")));
        }
    }
    let summary = scene.route().summary;
    assert_eq!(summary.engine, Some(EngineName::Acyclic));
    assert!(summary.reason.ends_with("more bandwidth than fat-tree here"), "{}", summary.reason);
    let chosen = scene.analyse().permutation_bandwidth;
    scene.policy.engines = vec![EngineName::FatTree];
    assert_eq!(scene.route().summary.engine, Some(EngineName::FatTree));
    assert!(chosen > scene.analyse().permutation_bandwidth);
}

#[test]
fn the_engine_for_any_graph_loses_little_on_a_damaged_tree() {
    let mut scene = Scene::load("tree3-128");
    scene.cut_cables(8, &mut Random::seed_from_u64(1));
    let [tree, acyclic] = [EngineName::FatTree, EngineName::Acyclic].map(|engine| {
        scene.policy.engines = vec![engine];
        scene.route();
        scene.analyse().permutation_bandwidth
    });
    assert!(acyclic > 0.98 * tree, "{acyclic} against {tree}");
}

#[test]
fn a_tree_with_missing_cables_keeps_shortest_paths_and_most_of_its_bandwidth() {
    let mut scene = Scene::load("tree3-432");
    scene.route();
    let whole = scene.analyse();
    scene.cut_cables(20, &mut Random::seed_from_u64(1));
    assert_eq!(scene.route().summary.engine, Some(EngineName::FatTree));
    let damaged = scene.analyse();
    assert_eq!(damaged.hops, whole.hops);
    assert!(damaged.permutation_bandwidth > 0.93 * whole.permutation_bandwidth);
}

#[test]
fn no_leaf_of_a_damaged_tree_gives_up_its_uplinks_for_a_spines_own_traffic() {
    let mut scene = Scene::load("tree3-432");
    for index in 0..72 {
        let [leaf, spine] = ["leaf", "spine"].map(|role| scene.named(&format!("{role}-{index}")));
        scene.fabric.disconnect(scene.port_towards(leaf, spine));
    }
    let [tree, unbound] = [EngineName::FatTree, EngineName::Minhop].map(|engine| {
        (scene.policy.engines, scene.policy.allow_credit_loops) = (vec![engine], true);
        scene.route();
        scene.analyse().links[0].paths
    });
    assert!(10 * tree <= 11 * unbound, "{tree} against {unbound}");
}

/// Eight leaves of eight hosts under four spines, with two cables between each pair.
fn doubled_tree() -> (Builder, Vec<NodeId>, Vec<NodeId>) {
    let mut builder = Builder::new();
    let leaves: Vec<_> = (0..8).map(|index| builder.switch(&format!("leaf-{index}"), 36)).collect();
    let spines: Vec<_> = (0..4).map(|index| builder.switch(&format!("spine-{index}"), 36)).collect();
    for &leaf in &leaves {
        builder.hosts(leaf, 8);
        for &spine in spines.iter().chain(&spines) {
            builder.cable(leaf, spine);
        }
    }
    (builder, leaves, spines)
}

#[test]
fn aggregation_nodes_empty_leaves_and_sub_trees_do_not_shape_a_tree() {
    let (mut builder, leaves, spines) = doubled_tree();
    let [empty, near, far] = ["empty", "near", "far"].map(|name| builder.switch(name, 36));
    for (one, other) in spines.iter().map(|&spine| (empty, spine)).chain([(spines[0], near), (near, far)]) {
        builder.cable(one, other);
    }
    for &switch in leaves.iter().chain(&spines).chain(&[empty, near, far]) {
        let node = builder.adapter("Mellanox Technologies Aggregation Node", 1);
        builder.cable(switch, node);
    }
    let mut scene = Scene::new(builder.finish(), Lmc(0));
    assert_eq!(scene.route().summary.roots, guids(&scene, "spine"));
    assert_eq!(oracle::judge(&scene), Verdict::Sound);
    assert_eq!(scene.analyse().links[0].paths, 56);
}

#[test]
fn hosts_on_spines_leave_them_the_roots() {
    let (mut builder, _, spines) = doubled_tree();
    for spine in spines {
        builder.hosts(spine, 2);
    }
    let mut scene = Scene::new(builder.finish(), Lmc(0));
    let summary = scene.route().summary;
    assert_eq!((summary.engine, summary.roots), (Some(EngineName::FatTree), guids(&scene, "spine")));
    assert!(scene.analyse().links[0].paths < 80);
}

#[test]
fn a_link_at_a_quarter_of_the_width_is_spared() {
    let (mut builder, leaves, _) = doubled_tree();
    let slow = leaves[3].port(PortNumber(9));
    builder.hardware(slow, Hardware { width: Width::X1, ..Hardware::default() });
    let mut scene = Scene::new(builder.finish(), Lmc(0));
    scene.route();
    let ends = [Some(slow), scene.fabric.port(slow).peer];
    let links = scene.analyse().links;
    assert!(links.iter().filter(|link| ends.contains(&Some(link.from))).all(|link| link.paths <= 56 / 4));
}

#[test]
fn a_ports_lids_take_different_paths_and_base_lids_stay_balanced() {
    let mut scene = Scene::new(weft_fabric::topology::load("tree-162").unwrap(), Lmc(2));
    scene.route();
    assert_eq!(scene.analyse().links[0].paths, 153);
    let source = scene.fabric.local.unwrap();
    for index in 9..162 {
        let base = scene.lid(scene.named(&format!("host-{index}")).port(PortNumber(1)));
        let paths: BTreeSet<_> =
            (0..4).map(|offset| oracle::path(&scene, source, Lid(base.0 + offset))).collect();
        assert_eq!(paths.len(), 4, "host-{index} {paths:?} {base} {source:?}");
    }
}

#[test]
fn minhop_tables_with_a_credit_loop_need_the_override() {
    let mut scene = Scene::load("torus-6x6");
    scene.policy.engines = vec![EngineName::FatTree, EngineName::Minhop];
    let summary = scene.route().summary;
    assert_eq!(summary.engine, Some(EngineName::Acyclic));
    assert!(summary.failures[0].to_string().starts_with("fat-tree: this is no tree"));
    assert!(summary.failures[1].to_string().starts_with("minhop: the routes have a credit loop through"));

    scene.policy.allow_credit_loops = true;
    let summary = scene.route().summary;
    assert_eq!((summary.engine, summary.credit_loop), (Some(EngineName::Minhop), true));
    assert_eq!(oracle::judge(&scene), Verdict::CreditLoop);
    assert_eq!(scene.repair().1, 0);
}

#[test]
fn configured_roots_are_used_and_absent_ones_are_mentioned() {
    let mut scene = Scene::load("torus-4x4");
    scene.policy.engines = vec![EngineName::Updn];
    scene.policy.roots = ["leaf-0", "leaf-10"].map(|name| scene.fabric.node(scene.named(name)).guid()).into();
    assert_eq!(BTreeSet::from_iter(scene.route().summary.roots), scene.policy.roots);
    assert_eq!(oracle::judge(&scene), Verdict::Sound);
    scene.policy.roots = [NodeGuid(1)].into();
    assert!(scene.route().summary.reason.contains("none of the configured roots"));
}

#[test]
fn two_adapters_back_to_back_need_no_table() {
    let mut builder = Builder::new();
    let [one, other] = ["one", "other"].map(|name| builder.adapter(name, 1));
    builder.cable(one, other);
    let mut scene = Scene::new(builder.finish(), Lmc(0));
    assert_eq!(scene.route().tables, [None, None]);
    assert_eq!(scene.repair().1, 0);
}

#[test]
fn a_switch_of_254_ports_is_routed_through_its_last() {
    let mut builder = Builder::new();
    let [one, other] = ["one", "other"].map(|name| builder.switch(name, 254));
    builder.hosts(one, 253);
    builder.hosts(other, 253);
    builder.cable(one, other);
    let mut scene = Scene::new(builder.finish(), Lmc(0));
    scene.route();
    assert_eq!(oracle::judge(&scene), Verdict::Sound);
}

#[test]
fn a_port_without_a_lid_is_passed_over_and_a_virtual_port_is_routed() {
    let mut scene = Scene::load("tree-32");
    let [bare, shared] = ["host-7", "host-20"].map(|name| scene.named(name).port(PortNumber(1)));
    let lid = scene.lid(bare);
    scene.lids.remove(&scene.fabric.port(bare).guid.unwrap().into());
    let owner = LidOwner { port: scene.fabric.port(shared).guid.unwrap(), virtual_port: 1 };
    scene.lids.insert(owner, LidRange::single(Lid(200)));
    assert_eq!(scene.route().top, Lid(200));
    let source = scene.fabric.local.unwrap();
    assert_eq!(oracle::send(&scene, source, lid), Fate::Dropped);
    assert!(matches!(oracle::send(&scene, source, Lid(200)), Fate::Arrives(end, _) if end == shared));
}

#[test]
fn a_lid_beyond_the_smallest_table_is_refused_unless_its_port_is_absent() {
    let mut scene = Scene::load("tree-32");
    let (spine, host) = (scene.named("spine-1"), scene.named("host-9"));
    let info = scene.fabric.node_mut(spine).switch.as_mut().unwrap().info.as_mut().unwrap();
    *info = info.with_linear_fdb_cap(64);
    let guid = scene.fabric.port(host.port(PortNumber(1))).guid.unwrap();
    scene.lids.insert(guid.into(), LidRange::single(Lid(64)));
    let error = route(&scene.input()).unwrap_err();
    assert!(error.to_string().starts_with("LID 64 does not fit the forwarding table of \"spine-1\""));
    scene.fabric.remove(host);
    assert!(scene.route().top < Lid(64));
}

#[test]
fn a_lid_with_two_owners_is_refused() {
    let mut scene = Scene::load("tree-32");
    scene.lids.insert(weft_mad::PortGuid(1).into(), LidRange::single(Lid(5)));
    assert_eq!(route(&scene.input()), Err(RoutingError::BadLid { lid: Lid(5) }));
}

#[test]
fn a_configured_root_that_is_absent_is_named_and_an_adapter_stands_for_its_switch() {
    let mut scene = Scene::load("tree-32");
    let guids = ["spine-0", "spine-1", "host-3"].map(|name| scene.fabric.node(scene.named(name)).guid());
    scene.policy.roots = guids.into_iter().collect();
    scene.fabric.remove(scene.named("spine-1"));
    let absent = weft_routing::absent_roots(&scene.fabric, &scene.policy);
    assert_eq!(guids.map(|guid| absent.contains(&guid)), [false, true, false]);
    let leaf = scene.fabric.port(scene.named("host-3").port(PortNumber(1))).peer.unwrap().node;
    let roots = BTreeSet::from_iter(scene.route().summary.roots);
    assert_eq!(roots, [guids[0], scene.fabric.node(leaf).guid()].into());
}

#[test]
fn a_multi_plane_adapter_is_reached_by_its_lowest_plane_that_has_a_cable() {
    let mut builder = Builder::new();
    let (one, other) = (builder.switch("one", 4), builder.switch("other", 4));
    builder.cable(one, other);
    let host = builder.hosts(other, 1)[0];
    let adapter = builder.adapter("planes", 2);
    let planes = [one, other].map(|switch| builder.cable(switch, adapter).1);
    let mut fabric = builder.finish();
    fabric.port_mut(planes[1]).guid = fabric.port(planes[0]).guid;
    let mut scene = Scene::new(fabric, Lmc(0));
    for plane in planes {
        scene.repair();
        let last = *oracle::path(&scene, host, scene.lid(plane)).last().unwrap();
        assert_eq!(scene.fabric.disconnect(last), Some(plane));
    }
}
