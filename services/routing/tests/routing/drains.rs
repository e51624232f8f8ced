//! A drain is judged against pulling the same switch or link.

use proptest::prelude::*;
use rand::RngExt;
use rand::seq::IndexedRandom;
use weft_fabric::model::Routes;
use weft_fabric::topology::Builder;
use weft_fabric::{NodeId, PortId};
use weft_mad::{Lmc, PortNumber};

use crate::oracle::{self, Verdict};
use crate::scene::{Scene, is_gentle, seeded};

/// Pulls the link at `drained`, or its whole switch for port 0. `None` if that cuts other switches off.
fn pulled(scene: &Scene, drained: PortId) -> Option<Scene> {
    let mut scene = scene.clone();
    if drained.number == PortNumber::MANAGEMENT {
        let local = scene.fabric.local?;
        if scene.fabric.port(local).peer.unwrap_or(local).node == drained.node {
            return None;
        }
        scene.fabric.remove(drained.node);
    } else {
        scene.fabric.disconnect(drained);
    }
    let routes = Routes::new(&scene.fabric);
    let is_reached = |id: NodeId| routes.to(&scene.fabric, id.port(PortNumber::MANAGEMENT)).is_some();
    let is_whole = scene.fabric.switches().all(|(id, _)| is_reached(id));
    is_whole.then_some(scene)
}

/// Whether a drained switch has adapters and none of its neighbours has. Its adapters then need routes of their own,
/// which a pull spares them, and for which there may be no room.
fn is_stranded(scene: &Scene, drained: PortId) -> bool {
    let fabric = &scene.fabric;
    let peers = |id: NodeId| fabric.node(id).ports.iter().filter_map(|port| Some(port.peer?.node));
    let has_adapters = |id: NodeId| peers(id).any(|peer| !fabric.node(peer).is_switch());
    let mut neighbours = peers(drained.node).filter(|&id| id != drained.node && fabric.node(id).is_switch());
    drained.number == PortNumber::MANAGEMENT && has_adapters(drained.node) && !neighbours.any(has_adapters)
}

/// How many paths between adapters differ in `after`, of those that did not cross `drained`.
fn moved(before: &Scene, after: &Scene, drained: PortId) -> usize {
    let is_drained = |port: PortId| port == drained || before.fabric.end_port_of(port) == drained;
    let crosses = |&exit: &PortId| is_drained(exit) || before.fabric.port(exit).peer.is_some_and(is_drained);
    let mut adapters = oracle::addresses(before);
    adapters.retain(|(port, _)| port.number.0 != 0);
    let mut sources = adapters.clone();
    sources.sort_by_key(|&(port, _)| before.fabric.port(port).peer.map(|peer| peer.node));
    sources.dedup_by_key(|&mut (port, _)| before.fabric.port(port).peer.map(|peer| peer.node));
    let pairs = sources.iter().flat_map(|&(source, _)| adapters.iter().map(move |&(_, lid)| (source, lid)));
    let has_moved = |&(source, lid): &_| {
        let path = oracle::path(before, source, lid);
        !path.iter().any(crosses) && path != oracle::path(after, source, lid)
    };
    pairs.filter(has_moved).count()
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_drain_moves_no_other_path_where_a_pull_would_not(seed: u64) {
        let (mut scene, mut random) = Scene::random(seed);
        scene.route();
        let Some(&(end, _)) = scene.trunks().choose(&mut random) else { return Ok(()) };
        let drained = if random.random_bool(0.8) { scene.fabric.end_port_of(end) } else { end };
        let Some(mut pulled) = pulled(&scene, drained) else { return Ok(()) };
        let mut after = scene.clone();
        after.avoid.insert(drained);
        after.repair();
        prop_assert_eq!(oracle::judge(&after), Verdict::Sound);
        prop_assert_eq!(after.repair().1, 0);
        if !is_stranded(&scene, drained) && is_gentle(&pulled.repair().0) {
            prop_assert_eq!(moved(&scene, &after, drained), 0);
        }
    }
}

#[test]
fn a_leaf_of_a_tree_is_drained_without_moving_another_leafs_paths() {
    let mut scene = Scene::load("tree3-128");
    scene.route();
    let (drained, mut after) = (scene.named("leaf-5").port(PortNumber::MANAGEMENT), scene.clone());
    after.avoid.insert(drained);
    after.repair();
    assert_eq!((moved(&scene, &after, drained), oracle::judge(&after)), (0, Verdict::Sound));
}

/// Three levels, with an aggregation node on every switch. Their traffic takes turns that a tree has not otherwise.
fn tree_with_aggregation_nodes() -> Scene {
    let mut builder = Builder::new();
    let cores: Vec<NodeId> = (0..9).map(|index| builder.switch(&format!("core-{index}"), 8)).collect();
    let mut switches = cores.clone();
    for pod in 0..4 {
        let leaves = [0, 1, 2].map(|index| builder.switch(&format!("leaf-{}", 3 * pod + index), 8));
        leaves.iter().for_each(|&leaf| _ = builder.hosts(leaf, 3));
        for (index, above) in cores.chunks(3).enumerate() {
            let spine = builder.switch(&format!("spine-{}", 3 * pod + index), 8);
            leaves.iter().chain(above).for_each(|&other| _ = builder.cable(spine, other));
            switches.push(spine);
        }
        switches.extend(leaves);
    }
    for switch in switches {
        let node = builder.adapter("Mellanox Technologies Aggregation Node", 1);
        builder.cable(switch, node);
    }
    Scene::new(builder.finish(), Lmc(0))
}

#[test]
fn a_spine_with_an_aggregation_node_is_drained_like_a_pulled_one_and_undrained_like_a_returning_one() {
    let mut scene = tree_with_aggregation_nodes();
    let (whole, mut compared) = (scene.route().tables, 0);
    for name in (0..12).map(|index| format!("spine-{index}")) {
        let drained = scene.named(&name).port(PortNumber::MANAGEMENT);
        let mut after = scene.clone();
        after.avoid.insert(drained);
        after.repair();
        if is_gentle(&pulled(&scene, drained).unwrap().repair().0) {
            assert_eq!(moved(&scene, &after, drained), 0, "{name}");
            compared += 1;
        }
        after.avoid.clear();
        assert_eq!(after.route().tables, whole);
    }
    assert!(compared > 0);
}
