use std::collections::BTreeSet;

use proptest::prelude::*;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use weft_fabric::LinearTable;
use weft_fabric::policy::EngineName;
use weft_mad::PortNumber;
use weft_routing::{BlockWrite, Routing, route, write_order};

use crate::oracle::{self, Fate, Verdict};
use crate::scene::{Random, Scene, is_gentle, seeded};

/// Whether some packet loops once `write` has landed.
fn land(scene: &mut Scene, routing: &Routing, write: BlockWrite) -> bool {
    let table = &mut scene.fabric.node_mut(write.switch).switch.as_mut().unwrap().linear;
    table.set_block(write.block, &routing.contents(write));
    let mut lids = (write.block * 64..).take(64).map(weft_mad::Lid);
    lids.any(|lid| oracle::send(scene, write.switch.port(PortNumber::MANAGEMENT), lid) == Fate::Loops)
}

fn rerouted(seed: u64) -> (Scene, Routing, Random) {
    let (mut scene, mut random) = Scene::random(seed);
    scene.route();
    scene.cut_cables(2, &mut random);
    scene.policy.engines = vec![EngineName::Updn];
    let routing = route(&scene.input()).unwrap();
    (scene, routing, random)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_packet_loops_in_whatever_order_a_stage_lands(seed: u64) {
        let (mut scene, routing, mut random) = rerouted(seed);
        for mut stage in write_order(&scene.fabric, &routing) {
            stage.shuffle(&mut random);
            for write in stage {
                prop_assert!(!land(&mut scene, &routing, write));
            }
        }
        prop_assert_eq!(write_order(&scene.fabric, &routing).len(), 0);
        prop_assert_eq!(oracle::judge(&scene), Verdict::Sound);
    }
}

/// Lands `writes` one by one, and says whether traffic could deadlock after any of them.
fn deadlocks(scene: &mut Scene, routing: &Routing, writes: impl IntoIterator<Item = BlockWrite>) -> bool {
    let waits = |scene: &Scene, block: u16| oracle::waits(&[scene], block * 64..(block + 1) * 64);
    let mut by_block: Vec<_> = (0..=routing.top.0 / 64).map(|block| waits(scene, block)).collect();
    writes.into_iter().any(|write| {
        land(scene, routing, write);
        let after = waits(scene, write.block);
        let is_known = |wait| by_block.iter().any(|waits| waits.contains(wait));
        let has_new_waits = !after.iter().all(is_known);
        by_block[usize::from(write.block)] = after;
        has_new_waits && oracle::has_cycle(by_block.iter().flatten().copied().collect())
    })
}

/// Lands `stages`. The waits of a stage are those of every subset of its writes together, so no order is left out.
fn some_state_deadlocks(scene: &mut Scene, routing: &Routing, stages: Vec<Vec<BlockWrite>>) -> bool {
    stages.into_iter().any(|stage| {
        let before = scene.clone();
        stage.into_iter().for_each(|write| _ = land(scene, routing, write));
        oracle::has_cycle(oracle::waits(&[&before, scene], 0..routing.top.0 + 1))
    })
}

/// A repair, a fresh start after one, a drain or another engine, by turns.
fn changed(seed: u64) -> (Scene, Routing, Random) {
    let (mut scene, mut random) = Scene::random(seed);
    scene.route();
    let cables = scene.trunks();
    scene.cut_cables(2, &mut random);
    let routing = match seed % 4 {
        0 => scene.verified.repair(&scene.input()),
        1 => {
            scene.repair();
            cables.into_iter().for_each(|(one, other)| scene.fabric.connect(one, other));
            route(&scene.input())
        }
        2 => {
            scene
                .avoid
                .extend(cables.choose(&mut random).map(|(end, _)| end.node.port(PortNumber::MANAGEMENT)));
            scene.verified.repair(&scene.input())
        }
        _ => return rerouted(seed),
    };
    (scene, routing.unwrap(), random)
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn no_state_between_old_and_new_tables_has_a_credit_loop(seed: u64) {
        let (mut scene, routing, _) = changed(seed);
        let stages = write_order(&scene.fabric, &routing);
        prop_assert!(!some_state_deadlocks(&mut scene, &routing, stages));
        prop_assert_eq!(write_order(&scene.fabric, &routing).len(), 0);
    }

    #[test]
    fn no_loop_of_either_kind_follows_a_failed_write_if_what_awaits_it_is_held_back(seed: u64) {
        let (mut scene, routing, mut random) = changed(seed);
        let (mut landed, mut missing) = (Vec::new(), Vec::<BlockWrite>::new());
        for mut stage in write_order(&scene.fabric, &routing) {
            let awaits = |write: &mut BlockWrite| {
                missing.iter().any(|it| it.block == write.block || it.is_awaited_by_all())
            };
            let held_back: Vec<BlockWrite> = stage.extract_if(.., awaits).collect();
            missing.extend(held_back);
            stage.shuffle(&mut random);
            missing.extend(stage.pop_if(|_| random.random_bool(0.5)));
            landed.extend(stage);
        }
        let mut copy = scene.clone();
        prop_assert!(landed.iter().all(|&write| !land(&mut copy, &routing, write)));
        prop_assert!(!deadlocks(&mut scene, &routing, landed));
    }
}

#[test]
fn no_state_has_a_credit_loop_while_a_torus_loses_cable_after_cable() {
    let (mut displacements, mut unordered_loops) = (0, 0);
    for seed in 0..4 {
        let (mut scene, mut random) = (Scene::load("torus-5x5"), Random::seed_from_u64(seed));
        let mut routing = scene.route();
        for cable in 0..10 {
            scene.cut_cables(1, &mut random);
            routing = routing.repair(&scene.input()).unwrap();
            displacements += usize::from(routing.summary.engine.is_none() && !is_gentle(&routing));
            let stages = write_order(&scene.fabric, &routing);
            unordered_loops +=
                usize::from(some_state_deadlocks(&mut scene.clone(), &routing, vec![stages.concat()]));
            assert!(!some_state_deadlocks(&mut scene, &routing, stages), "seed {seed}, cable {cable}");
        }
    }
    assert!(displacements > 0 && unordered_loops > 0, "{displacements} and {unordered_loops}");
}

#[test]
fn whole_blocks_in_any_order_would_have_a_credit_loop() {
    assert!((0..50).any(|seed| {
        let (mut scene, routing, _) = changed(seed);
        let mut blank = scene.fabric.clone();
        for (id, _) in scene.fabric.switches() {
            blank.node_mut(id).switch.as_mut().unwrap().linear = LinearTable::default();
        }
        deadlocks(&mut scene, &routing, write_order(&blank, &routing).concat())
    }));
}

#[test]
fn on_a_tree_a_link_fails_and_returns_without_a_block_written_twice() {
    let mut scene = Scene::load("tree3-432");
    scene.route();
    let uplink = scene.port_towards(scene.named("leaf-3"), scene.named("spine-0"));
    let peer = scene.fabric.disconnect(uplink).unwrap();
    for compute in [weft_routing::repair, route] {
        let routing = compute(&scene.input()).unwrap();
        let writes = write_order(&scene.fabric, &routing).concat();
        let blocks = BTreeSet::from_iter(writes.iter().map(|write| (write.switch, write.block)));
        assert!(!writes.is_empty() && blocks.len() == writes.len());
        routing.install(&mut scene.fabric);
        scene.fabric.connect(uplink, peer);
    }
}

#[test]
fn packets_would_loop_if_the_stages_were_taken_backwards() {
    assert!((0..50).any(|seed| {
        let (mut scene, routing, _) = rerouted(seed);
        write_order(&scene.fabric, &routing)
            .concat()
            .into_iter()
            .rev()
            .any(|write| land(&mut scene, &routing, write))
    }));
}

#[test]
fn a_cold_fabric_is_written_in_one_stage_that_goes_round_the_switches() {
    let scene = Scene::load("tree-162");
    let stages = write_order(&scene.fabric, &route(&scene.input()).unwrap());
    assert_eq!(stages.iter().map(Vec::len).collect::<Vec<_>>(), [27 * 3]);
    for round in stages[0].chunks(27) {
        assert_eq!(round.iter().map(|write| write.switch).collect::<BTreeSet<_>>().len(), 27);
    }
}

#[test]
fn a_spine_that_returns_is_written_before_traffic_moves_to_it() {
    let mut scene = Scene::load("tree-162");
    let spine = scene.named("spine-4");
    scene.avoid.insert(spine.port(PortNumber::MANAGEMENT));
    scene.route();
    scene.avoid.clear();
    scene.fabric.node_mut(spine).switch.as_mut().unwrap().linear = LinearTable::default();
    let stages = write_order(&scene.fabric, &route(&scene.input()).unwrap());
    let on_spine = |stage: &Vec<BlockWrite>| stage.iter().filter(|write| write.switch == spine).count();
    assert_eq!(stages.iter().map(on_spine).collect::<Vec<_>>(), [3, 0]);
}

#[test]
fn a_block_that_could_not_be_read_is_written_before_routes_are_turned_towards_it() {
    for seed in 0..20 {
        let (mut scene, routing, _) = rerouted(seed);
        let (unread, _) = scene.fabric.switches().next().unwrap();
        scene.fabric.node_mut(unread).switch.as_mut().unwrap().linear.forget_block(0);
        let stages = write_order(&scene.fabric, &routing);
        let of_the_block = stages.iter().map(|stage| Vec::from_iter(stage.iter().filter(|it| it.block == 0)));
        let first = of_the_block.into_iter().find(|writes| !writes.is_empty()).unwrap();
        let is_unknown = |write: &&BlockWrite| {
            scene.fabric.node(write.switch).switch.as_ref().unwrap().linear.known_block(0).is_none()
        };
        assert!(first.iter().all(is_unknown) || !first.iter().any(is_unknown), "seed {seed}");
    }
}
