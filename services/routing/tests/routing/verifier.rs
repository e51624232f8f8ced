use proptest::prelude::*;
use rand::RngExt;
use rand::seq::IndexedRandom;
use weft_fabric::policy::EngineName;
use weft_fabric::topology::Builder;
use weft_mad::{Lmc, PortNumber};
use weft_routing::{Violation, verify};

use crate::oracle::{self, Verdict};
use crate::scene::{Scene, seeded};

fn verdict(scene: &Scene) -> Verdict {
    match verify(&scene.input()) {
        Ok(()) => Verdict::Sound,
        Err(Violation::CreditLoop { .. }) => Verdict::CreditLoop,
        Err(_) => Verdict::Unreachable,
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_verifier_agrees_with_single_packets_on_damaged_tables(seed: u64) {
        let (mut scene, mut random) = Scene::random(seed);
        scene.policy.engines = vec![*[EngineName::Minhop, EngineName::Auto].choose(&mut random).unwrap()];
        scene.policy.allow_credit_loops = true;
        scene.route();
        let (addresses, trunks) = (oracle::addresses(&scene), scene.trunks());
        for _ in 0..4 {
            prop_assert_eq!(verdict(&scene), oracle::judge(&scene));
            let Some(&(end, _)) = trunks.choose(&mut random) else { break };
            let port = if random.random_bool(0.8) { end.number } else { PortNumber(random.random()) };
            scene.set_entry(end.node, addresses.choose(&mut random).unwrap().1, port);
        }
    }
}

#[test]
fn a_black_hole_a_loop_and_a_wrong_port_are_each_named() {
    let mut sound = Scene::load("tree-32");
    sound.route();
    let (leaf, spine) = (sound.named("leaf-1"), sound.named("spine-2"));
    let lid = sound.lid(sound.named("host-0").port(PortNumber(1)));
    let bounce = [sound.port_towards(leaf, spine), sound.port_towards(spine, leaf)];
    let wrong = [sound.named("leaf-0").port(PortNumber(2))];
    for entries in [&[spine.port(PortNumber::NO_ROUTE)][..], &bounce, &wrong] {
        let mut scene = sound.clone();
        entries.iter().for_each(|entry| scene.set_entry(entry.node, lid, entry.number));
        assert!(
            matches!(verify(&scene.input()), Err(Violation::Unreachable { lid: named, .. }) if named == lid)
        );
    }
}

#[test]
fn traffic_between_aggregation_nodes_counts_towards_a_credit_loop() {
    let mut builder = Builder::new();
    let ring: Vec<_> = (0..3).map(|index| builder.switch(&format!("ring-{index}"), 8)).collect();
    let attach = |&switch| {
        let node = builder.adapter("Aggregation Node", 1);
        builder.cable(switch, node).1
    };
    let nodes: Vec<_> = ring.iter().map(attach).collect();
    let clockwise: Vec<_> = (0..3).map(|index| builder.cable(ring[index], ring[(index + 1) % 3]).0).collect();
    let mut scene = Scene::new(builder.finish(), Lmc(0));
    scene.route();
    for index in 0..3 {
        assert_eq!(verify(&scene.input()), Ok(()));
        scene.set_entry(ring[index], scene.lid(nodes[(index + 2) % 3]), clockwise[index].number);
    }
    let Err(Violation::CreditLoop { mut ports }) = verify(&scene.input()) else { panic!("no credit loop") };
    ports.sort();
    assert_eq!(ports, clockwise.iter().map(|&port| scene.fabric.describe(port)).collect::<Vec<_>>());
}
