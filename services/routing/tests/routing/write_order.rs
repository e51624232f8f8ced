use std::collections::BTreeSet;

use proptest::prelude::*;
use rand::seq::SliceRandom;
use weft_fabric::LinearTable;
use weft_fabric::policy::EngineName;
use weft_mad::PortNumber;
use weft_routing::{BlockWrite, Routing, route, write_order};

use crate::oracle::{self, Fate, Verdict};
use crate::scene::{Random, Scene, seeded};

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
