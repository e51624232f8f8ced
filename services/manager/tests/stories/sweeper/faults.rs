//! Cables and nodes that go and come.

use tokio::time::sleep;
use weft_mad::{AttributeId, Lid, LinearBlock, Method};
use weft_manager::report::ProblemKind;

use crate::harness::{Cluster, MOMENT, ROUND, lids};

#[tokio::test(start_paused = true)]
async fn a_pulled_cable_is_repaired_locally_and_the_balance_returns_with_it() {
    let cluster = Cluster::up("tree-648").await;
    let (cold, balanced, cable) =
        (cluster.sim.take_counts(), cluster.tables(), cluster.sim.cable("leaf-3", "spine-0"));
    let repair = cluster.reaction(|sim| assert!(sim.pull(cable).is_some())).await;
    cluster.check();
    assert!(repair.gets + repair.sets < (cold.gets + cold.sets) / 20, "{repair:?}");
    assert!(repair.gets_of(AttributeId::PORT_INFO) < 5 * 37);

    cluster.reaction(|sim| assert!(sim.restore(cable).is_some())).await;
    cluster.check();
    assert!(cluster.tables() == balanced);
}

#[tokio::test(start_paused = true)]
async fn a_rebooted_host_gets_its_lid_back_and_no_table_is_written() {
    let cluster = Cluster::up("tree-32").await;
    let (before, host) = (lids(&cluster.sim.fabric()), cluster.sim.node("host-20"));
    let mut counts = vec![cluster.reaction(|sim| sim.reboot(host)).await];
    cluster.check();
    counts.push(cluster.reaction(|sim| sim.power_off(host)).await);
    counts.push(cluster.reaction(|sim| sim.power_on(host)).await);
    cluster.check();
    assert_eq!(lids(&cluster.sim.fabric()), before);
    assert!(counts.iter().all(|counts| counts.sets_of(AttributeId::LINEAR_FORWARDING_TABLE) == 0));
}

#[tokio::test(start_paused = true)]
async fn a_rebooted_switch_is_programmed_again() {
    for name in ["leaf-0", "leaf-3", "spine-0"] {
        let cluster = Cluster::up("tree-32").await;
        cluster.sim.reboot(cluster.sim.node(name));
        cluster.rest().await;
        cluster.check();
    }
}

#[tokio::test(start_paused = true)]
async fn a_reboot_that_is_found_in_the_middle_of_a_change_is_not_brought_up_half_set() {
    let cluster = Cluster::up("tree-32").await;
    cluster.sim.configure(|options| options.trap_loss = 1.0);
    cluster.sim.reboot(cluster.sim.node("leaf-0"));
    sleep(MOMENT).await;
    let link = cluster.key(cluster.sim.cable("leaf-0", "spine-1"));
    let drain = move |policy: &mut weft_fabric::Policy| policy.ports.entry(link).or_default().drained = true;
    cluster.edit(crate::harness::waiting(), drain).await.unwrap();
    cluster.rest().await;
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_light_sweep_finds_what_a_lost_trap_did_not_say() {
    let cluster = Cluster::up("tree-32").await;
    cluster.sim.configure(|options| options.trap_loss = 1.0);
    assert_eq!(cluster.reaction(|sim| sim.power_off(sim.node("spine-1"))).await.sets, 0);
    assert!(cluster.sim.verify().is_err());
    sleep(ROUND).await;
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn swapped_cables_are_no_duplicates_and_no_write_reaches_the_wrong_host() {
    let cluster = Cluster::up("tree-32").await;
    cluster.sim.configure(|options| options.trap_loss = 1.0);
    let (before, layout) = (lids(&cluster.sim.fabric()), cluster.sim.layout());
    let [one, other] = ["host-9", "host-20"].map(|name| cluster.sim.port(name));
    let guid = layout.port(one).guid.unwrap();
    cluster.sim.connect(one, layout.port(other).peer.unwrap());
    cluster.sim.connect(other, layout.port(one).peer.unwrap());
    let pin = move |policy: &mut weft_fabric::Policy| policy.pinned_lids.extend([(guid, Lid(500))]);
    cluster.sim.observe(move |fabric, _| assert_ne!(fabric.port(other).info.unwrap().lid(), Lid(500)));
    cluster.edit(crate::harness::forced(), pin).await.unwrap();
    cluster.rest().await;
    cluster.check();
    assert_eq!(cluster.problems(ProblemKind::DuplicateGuid), []);
    assert_eq!(lids(&cluster.sim.fabric()).iter().filter(|&(guid, range)| before[guid] != *range).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_flapping_link_is_kept_out_of_routes_until_it_calms_down() {
    let cluster = Cluster::up("tree-32").await;
    let cable = cluster.sim.cable("leaf-3", "spine-0");
    for flap in 1..=3 {
        cluster.sim.pull(cable);
        sleep(MOMENT).await;
        cluster.sim.restore(cable);
        sleep(MOMENT).await;
        assert_eq!(cluster.is_routed_through(cable), flap < 3);
    }
    cluster.check();
    assert_eq!(cluster.problems(ProblemKind::FlappingLink).len(), 1);
    sleep(ROUND).await;
    assert!(cluster.is_routed_through(cable));
    assert_eq!(cluster.problems(ProblemKind::FlappingLink), []);
}

#[tokio::test(start_paused = true)]
async fn a_flapping_link_stays_in_use_where_it_is_the_only_way() {
    let cluster = Cluster::up("tree-32").await;
    for spine in 1..4 {
        cluster.sim.pull(cluster.sim.cable("leaf-3", &format!("spine-{spine}")));
    }
    let cable = cluster.sim.cable("leaf-3", "spine-0");
    for _ in 0..4 {
        cluster.sim.pull(cable);
        sleep(MOMENT).await;
        cluster.sim.restore(cable);
        sleep(4 * MOMENT).await;
    }
    assert_eq!(cluster.problems(ProblemKind::FlappingLink).len(), 1);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_switch_that_falls_silent_is_routed_around_and_a_host_that_does_keeps_its_routes() {
    let cluster = Cluster::up("tree-32").await;
    let silent = ["spine-0", "host-20"].map(|name| cluster.sim.node(name));
    silent.into_iter().for_each(|node| cluster.sim.set_silent(node, true));
    cluster.master().sweep("tester".into(), true).await.unwrap();
    cluster.rest().await;
    assert!(!cluster.is_routed_through(cluster.sim.cable("leaf-3", "spine-0")));
    assert_eq!(cluster.master().snapshot().report.counts.adapters, 32);
    assert!(
        cluster.problems(ProblemKind::SilentNode).iter().any(|problem| problem.message.contains("host-20"))
    );

    silent.into_iter().for_each(|node| cluster.sim.set_silent(node, false));
    sleep(3 * ROUND).await;
    cluster.check();
    assert!(cluster.is_routed_through(cluster.sim.cable("leaf-3", "spine-0")));
}

#[tokio::test(start_paused = true)]
async fn a_block_whose_writes_are_lost_is_written_again() {
    let cluster = Cluster::up("tree-32").await;
    let mut losses = 0..30;
    cluster.sim.filter(move |_, packet| {
        let header = packet.header().unwrap();
        (header.method(), header.attribute()) == (Method::SET, AttributeId::LINEAR_FORWARDING_TABLE)
            && losses.next().is_some()
    });
    cluster.sim.pull(cluster.sim.cable("leaf-3", "spine-0"));
    cluster.rest().await;
    assert_eq!(cluster.sim.counts().lost, 30);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn the_periodic_full_sweep_mends_drift() {
    let cluster = Cluster::up("tree-32").await;
    let (leaf, host) = (cluster.sim.node("leaf-5"), cluster.sim.port("host-9"));
    cluster.sim.tamper(|fabric| {
        fabric.node_mut(leaf).switch.as_mut().unwrap().linear.set_block(0, &LinearBlock::UNROUTED);
        fabric.port_mut(host).info.as_mut().unwrap().set_lid(Lid(900));
    });
    sleep(2 * ROUND).await;
    assert!(cluster.sim.verify().is_err());
    sleep(weft_manager::Timing::default().full_sweep).await;
    cluster.check();
    assert_ne!(cluster.sim.port_info(host).lid(), Lid(900));
}
