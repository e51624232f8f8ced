use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::*;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use weft_fabric::policy::EngineName;
use weft_fabric::{LaneMap, NodeId, PortId};
use weft_mad::PortNumber;
use weft_routing::{Input, LaneRouting, Lanes, RoutingError, Violation};

use crate::oracle::{self, Fate, Verdict, Waits};
use crate::scene::{Random, Scene, seeded};

fn lanes(scene: &mut Scene, count: u8) -> Lanes {
    scene.policy.engines = vec![EngineName::MultiLane];
    Lanes { levels: (1..=count).rev().collect(), ..Lanes::default() }
}

fn repair(lanes: &Lanes, input: &Input) -> Result<LaneRouting, RoutingError> {
    lanes.repair(input, None)
}

fn install(scene: &mut Scene, lanes: &mut Lanes, routed: LaneRouting) {
    assert_eq!(routed.routing.summary.failures, []);
    routed.routing.install(&mut scene.fabric);
    lanes.held = routed.map;
}

fn routed(mut scene: Scene, count: u8) -> (Scene, Lanes) {
    let mut lanes = lanes(&mut scene, count);
    let routed = lanes.route(&scene.input()).unwrap();
    install(&mut scene, &mut lanes, routed);
    (scene, lanes)
}

/// Follows every packet between adapters, on the level of its own path and on that of the path back. Those that are
/// dropped on the way count too.
fn can_deadlock(scene: &Scene, map: &LaneMap) -> bool {
    let fabric = &scene.fabric;
    let mut adapters = oracle::addresses(scene);
    adapters.retain(|&(port, _)| port.number.0 != 0 || fabric.local == Some(port));
    let entry = |port: PortId| fabric.port(port).peer.unwrap_or(port).node;
    let sources = BTreeMap::from_iter(adapters.iter().map(|&(port, _)| (entry(port), port)));
    let mut waits: BTreeMap<Option<u8>, Waits> = BTreeMap::new();
    for (&source, &(target, lid)) in sources.values().flat_map(|it| adapters.iter().map(move |to| (it, to))) {
        let hop = |at: NodeId| {
            let exit = at.port(scene.table(at).port(lid)?);
            let next = fabric.node(at).port(exit.number)?.peer?.node;
            fabric.node(next).is_switch().then_some((exit, next))
        };
        let route =
            Vec::from_iter(std::iter::successors(hop(entry(source)), |&(_, next)| hop(next)).take(99));
        for level in [map.between(fabric, source, target), map.between(fabric, target, source)] {
            waits.entry(level).or_default().extend(route.windows(2).map(|pair| (pair[0].0, pair[1].0)));
        }
    }
    waits.into_values().any(oracle::has_cycle)
}

#[track_caller]
fn assert_sound(scene: &Scene, lanes: &Lanes) {
    let map = lanes.held.as_ref().unwrap();
    assert_ne!(oracle::judge(scene), Verdict::Unreachable);
    assert!(!can_deadlock(scene, map) && map.levels().all(|level| lanes.levels.contains(&level)));
    assert_eq!(lanes.verify(&scene.input()), Ok(()));
}

/// Writes `routed` block by block, and fails if a packet could loop or deadlock after any of them.
#[track_caller]
fn write(scene: &mut Scene, lanes: &mut Lanes, routed: LaneRouting, random: &mut Random) {
    let map = routed.map.clone().or(lanes.held.clone()).unwrap();
    for mut stage in lanes.write_order(&scene.input(), &routed).unwrap() {
        stage.shuffle(random);
        for write in stage {
            let table = &mut scene.fabric.node_mut(write.switch).switch.as_mut().unwrap().linear;
            table.set_block(write.block, &routed.routing.contents(write));
            let (from, mut lids) = (write.switch.port(PortNumber::MANAGEMENT), (write.block * 64..).take(64));
            assert!(lids.all(|lid| oracle::send(scene, from, weft_mad::Lid(lid)) != Fate::Loops));
            assert!(!can_deadlock(scene, &map));
        }
    }
    assert_eq!(lanes.write_order(&scene.input(), &routed).unwrap().len(), 0);
    lanes.held = routed.map;
}

fn mean_hops(scene: &Scene) -> f64 {
    let hops = scene.analyse().hops;
    hops.iter().zip(0..).map(|(&pairs, hops)| pairs * hops).sum::<u64>() as f64
        / hops.iter().sum::<u64>() as f64
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_fabric_is_routed_and_repaired_within_its_lanes_and_no_pair_changes_its_level(seed: u64) {
        let (scene, mut random) = Scene::random(seed);
        let (mut scene, mut lanes) = routed(scene, random.random_range(1..5));
        assert_sound(&scene, &lanes);
        let first = lanes.held.clone();
        for _ in 0..3 {
            scene.cut_cables(2, &mut random);
            scene.avoid.extend(scene.trunks().choose(&mut random).map(|cable| cable.0));
            let work = if random.random_bool(0.7) { repair } else { Lanes::route };
            let routed = work(&lanes, &scene.input()).unwrap();
            install(&mut scene, &mut lanes, routed);
            assert_sound(&scene, &lanes);
            prop_assert_eq!(&lanes.held, &first);
        }
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn nothing_deadlocks_while_tables_change_nor_on_the_way_back_to_one_lane(seed: u64) {
        let mut random = Scene::random(seed).1;
        let (mut scene, mut lanes) = routed(Scene::load("torus-5x5"), random.random_range(2..5));
        for work in [repair, Lanes::route] {
            scene.cut_cables(2, &mut random);
            let routed = work(&lanes, &scene.input()).unwrap();
            write(&mut scene, &mut lanes, routed, &mut random);
        }
        scene.policy.engines.clear();
        let routed = lanes.route(&scene.input()).unwrap();
        write(&mut scene, &mut lanes, routed, &mut random);
        prop_assert_eq!((oracle::judge(&scene), lanes.held), (Verdict::Sound, None));
    }
}

#[test]
fn paths_are_shortest_on_few_lanes_and_a_little_longer_on_too_few() {
    for (spec, needed, bandwidth) in
        [("torus-432", 4, 0.24), ("irregular-512", 3, 0.265), ("tree-648", 1, 0.66)]
    {
        let mut shortest = Scene::load(spec);
        (shortest.policy.engines, shortest.policy.allow_credit_loops) = (vec![EngineName::Minhop], true);
        shortest.route();
        let (scene, lanes) = routed(Scene::load(spec), 7);
        assert_eq!(scene.analyse().hops, shortest.analyse().hops, "{spec}");
        assert!(lanes.held.unwrap().levels().count() <= needed, "{spec}");
        assert!(scene.analyse().permutation_bandwidth >= bandwidth, "{spec}");

        let (scene, lanes) = routed(Scene::load(spec), needed.max(2) as u8 - 1);
        assert_sound(&scene, &lanes);
        assert!(mean_hops(&scene) < 1.04 * mean_hops(&shortest), "{spec}");
    }
}

#[test]
fn a_repair_writes_little_and_a_healed_fault_brings_the_old_tables_back() {
    let (mut scene, mut lanes) = routed(Scene::load("torus-432"), 7);
    let (before, (one, other)) = (scene.fabric.clone(), scene.trunks()[17]);
    scene.fabric.disconnect(one);
    let repaired = repair(&lanes, &scene.input()).unwrap();
    let blocks = lanes.write_order(&scene.input(), &repaired).unwrap().pop().unwrap().len();
    assert!(repaired.routing.summary.engine.is_none() && blocks < 972 / 3, "{blocks}");
    install(&mut scene, &mut lanes, repaired);

    scene.fabric.connect(one, other);
    let healed = lanes.route(&scene.input()).unwrap();
    install(&mut scene, &mut lanes, healed);
    assert!(scene.fabric.nodes().eq(before.nodes()));
}

#[test]
fn a_switch_that_joins_gets_levels_and_the_others_keep_theirs() {
    let whole = Scene::load("torus-5x5");
    let mut scene = whole.clone();
    let late = scene.named("leaf-7");
    let cables =
        Vec::from_iter(scene.trunks().into_iter().filter(|it| it.0.node == late || it.1.node == late));
    cables.iter().for_each(|cable| _ = scene.fabric.disconnect(cable.0));
    let (mut scene, mut lanes) = routed(scene, 7);
    let before = lanes.held.clone().unwrap();

    cables.iter().for_each(|&(one, other)| scene.fabric.connect(one, other));
    let routed = lanes.route(&scene.input()).unwrap();
    install(&mut scene, &mut lanes, routed);
    assert_sound(&scene, &lanes);
    assert_eq!(lanes.held.unwrap().rows().split_last().unwrap().1, before.rows());
}

#[test]
fn the_verifier_finds_a_loop_on_one_lane_a_missing_level_and_a_missing_lane() {
    let (scene, lanes) = routed(Scene::load("torus-5x5"), 7);
    let switches = Vec::from_iter(lanes.held.as_ref().unwrap().rows().iter().map(|row| row.switch));
    let with = |count: usize, level| {
        let mut map = LaneMap::default();
        switches[..count].iter().for_each(|&switch| map.push(switch, |_| level));
        (
            can_deadlock(&scene, &map),
            Lanes { held: Some(Arc::new(map)), ..lanes.clone() }.verify(&scene.input()),
        )
    };
    assert!(matches!(with(25, 7), (true, Err(Violation::CreditLoop { .. }))));
    assert!(matches!(with(24, 7).1, Err(Violation::NoLevel { .. })));
    assert_eq!(with(25, 9).1, Err(Violation::NoLane { level: 9 }));
}

#[test]
fn without_a_lane_to_spare_the_next_engine_runs() {
    let mut scene = Scene::load("torus-5x5");
    let routed = lanes(&mut scene, 0).route(&scene.input()).unwrap();
    let failed = BTreeSet::from_iter(routed.routing.summary.failures.iter().map(|it| it.engine.to_string()));
    assert_eq!((failed, &routed.map), (["multi-lane".to_owned()].into(), &None));
    routed.routing.install(&mut scene.fabric);
    assert_eq!(oracle::judge(&scene), Verdict::Sound);
}

#[test]
fn under_levels_of_another_manager_the_routes_go_to_one_lane_and_never_deadlock_on_the_way() {
    let (mut scene, theirs) = routed(Scene::load("torus-5x5"), 7);
    let ours = Lanes { held: None, has_strangers: true, ..theirs.clone() };
    let routed = repair(&ours, &scene.input()).unwrap();
    assert!(routed.map.is_none() && routed.routing.summary.failures[0].cause.contains("running hosts"));
    for write in ours.write_order(&scene.input(), &routed).unwrap().concat() {
        let table = &mut scene.fabric.node_mut(write.switch).switch.as_mut().unwrap().linear;
        table.set_block(write.block, &routed.routing.contents(write));
        assert!(!can_deadlock(&scene, theirs.held.as_ref().unwrap()));
    }
    assert_eq!(oracle::judge(&scene), Verdict::Sound);
}
