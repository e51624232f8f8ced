//! The `file` engine, and the judging of a dump.

use proptest::prelude::*;
use weft_fabric::LinearTable;
use weft_fabric::opensm::lfts;
use weft_fabric::policy::EngineName;
use weft_mad::{Lid, PortNumber};
use weft_routing::{Routing, Violation, judge};

use crate::oracle::{self, Verdict};
use crate::scene::{Scene, seeded};

fn dump(scene: &Scene) -> String {
    let mut text = Vec::new();
    lfts::write(&scene.fabric, &scene.lids, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The same fabric with empty switches, which is to be routed from `text`.
fn loading(scene: &Scene, text: &str) -> Scene {
    let mut cold = scene.clone();
    for (id, _) in scene.fabric.switches() {
        cold.fabric.node_mut(id).switch.as_mut().unwrap().linear = LinearTable::default();
    }
    (cold.policy.engines, cold.policy.lfts) = (vec![EngineName::File], lfts::parse(text).unwrap().into());
    (cold.policy.allow_credit_loops, cold.verified) = (false, Routing::default());
    cold
}

/// With tables that `auto` would not make.
fn routed_by(engine: EngineName, spec: &str) -> Scene {
    let mut scene = Scene::load(spec);
    (scene.policy.engines, scene.policy.allow_credit_loops) = (vec![engine], true);
    scene.route();
    scene
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_dump_gives_every_port_its_routes_again_under_other_lids(seed: u64) {
        let (mut scene, _) = Scene::random(seed);
        scene.policy.engines = vec![EngineName::Updn];
        scene.route();
        let mut copy = loading(&scene, &dump(&scene));
        copy.lids.values_mut().for_each(|range| range.base = Lid(2048 - range.base.0));
        prop_assert_eq!(copy.route().summary.reason, "the tables of the file");
        for ((_, old), (_, new)) in oracle::addresses(&scene).into_iter().zip(oracle::addresses(&copy)) {
            for (switch, _) in scene.fabric.switches() {
                prop_assert_eq!(scene.table(switch).port(old), copy.table(switch).port(new));
            }
        }
    }
}

#[test]
fn a_dump_that_names_no_ports_is_taken_by_lid() {
    let scene = routed_by(EngineName::Updn, "torus-4x4");
    let bare: Vec<_> = dump(&scene).lines().map(|line| line.split('#').next().unwrap().to_owned()).collect();
    assert!(loading(&scene, &bare.join("\n")).route().tables == scene.verified.tables);
}

#[test]
fn a_lost_cable_is_routed_around_and_the_file_holds_again_when_it_returns() {
    let scene = routed_by(EngineName::Updn, "torus-4x4");
    let mut copy = loading(&scene, &dump(&scene));
    let (one, other) = copy.trunks()[5];
    copy.fabric.disconnect(one);
    let summary = copy.repair().0.summary;
    assert!(summary.engine == Some(EngineName::File) && summary.reason.ends_with("added or repaired"));
    assert_eq!(oracle::judge(&copy), Verdict::Sound);
    copy.fabric.connect(one, other);
    assert!(copy.repair().0.tables == scene.verified.tables);
}

#[test]
fn the_file_replaces_sound_tables_and_serves_a_host_that_boots_later() {
    let scene = routed_by(EngineName::Updn, "torus-4x4");
    let mut copy = loading(&scene, &dump(&scene));
    copy.fabric = routed_by(EngineName::Acyclic, "torus-4x4").fabric;
    let host = copy.named("host-40").port(PortNumber(1));
    let socket = copy.fabric.disconnect(host).unwrap();
    copy.repair();
    copy.fabric.connect(host, socket);
    assert!(copy.repair().0.tables == scene.verified.tables);
    assert_eq!(copy.repair().1, 0);
}

#[test]
fn tables_with_a_credit_loop_or_for_another_fabric_are_passed_over() {
    let scene = routed_by(EngineName::Minhop, "torus-6x6");
    let foreign = "Unicast lids of switch guid 0x1\n0x1 1";
    for (text, cause) in
        [(&dump(&scene)[..], "the routes have a credit loop through"), (foreign, "its tables")]
    {
        let mut copy = loading(&scene, text);
        let summary = copy.repair().0.summary;
        assert!(summary.engine == Some(EngineName::Acyclic) && summary.failures[0].cause.starts_with(cause));
        assert_eq!((oracle::judge(&copy), copy.repair().1), (Verdict::Sound, 0));
    }
    let mut copy = loading(&scene, &dump(&scene));
    copy.policy.allow_credit_loops = true;
    assert!(copy.route().summary.credit_loop && copy.verified.tables == scene.verified.tables);
}

#[test]
fn a_dump_is_judged_as_it_is() {
    let mut scene = routed_by(EngineName::Minhop, "torus-6x6");
    let whole = judge(&loading(&scene, &dump(&scene)).input()).unwrap();
    assert_eq!((&whole.analysis, whole.broken_lids), (&scene.analyse(), 0));
    assert!(matches!(whole.violations[..], [Violation::CreditLoop { .. }]));

    let (lid, (one, other)) = (scene.lid(scene.named("host-100").port(PortNumber(1))), scene.trunks()[0]);
    [one, other].into_iter().for_each(|end| scene.set_entry(end.node, lid, end.number));
    let looping = judge(&loading(&scene, &dump(&scene)).input()).unwrap();
    assert!(matches!(looping.violations[..], [Violation::Unreachable { lid: named, .. }, _] if named == lid));
    assert!(looping.broken_lids == 1 && looping.analysis.hops.iter().sum::<u64>() < 144 * 143);
}
