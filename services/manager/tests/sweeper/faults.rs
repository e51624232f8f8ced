//! Cables and nodes that go and come.

use tokio::time::sleep;
use weft_mad::{AttributeId, Lid, LinearBlock, Method};
use weft_manager::report::ProblemKind;

use crate::rig::{MOMENT, ROUND, Rig, lids};

#[tokio::test(start_paused = true)]
async fn a_pulled_cable_is_repaired_locally_and_the_balance_returns_with_it() {
    let rig = Rig::up("tree-648").await;
    let (cold, balanced, cable) = (rig.sim.take_counts(), rig.tables(), rig.sim.cable("leaf-3", "spine-0"));
    let repair = rig.reaction(|sim| assert!(sim.pull(cable).is_some())).await;
    rig.check();
    assert!(repair.gets + repair.sets < (cold.gets + cold.sets) / 20, "{repair:?}");
    assert!(repair.gets_of(AttributeId::PORT_INFO) < 5 * 37);

    rig.reaction(|sim| assert!(sim.restore(cable).is_some())).await;
    rig.check();
    assert!(rig.tables() == balanced);
}

#[tokio::test(start_paused = true)]
async fn a_rebooted_host_gets_its_lid_back_and_no_table_is_written() {
    let rig = Rig::up("tree-32").await;
    let (before, host) = (lids(&rig.sim.fabric()), rig.sim.node("host-20"));
    let mut counts = vec![rig.reaction(|sim| sim.reboot(host)).await];
    rig.check();
    counts.push(rig.reaction(|sim| sim.power_off(host)).await);
    counts.push(rig.reaction(|sim| sim.power_on(host)).await);
    rig.check();
    assert_eq!(lids(&rig.sim.fabric()), before);
    assert!(counts.iter().all(|counts| counts.sets_of(AttributeId::LINEAR_FORWARDING_TABLE) == 0));
}

#[tokio::test(start_paused = true)]
async fn a_rebooted_switch_is_programmed_again() {
    for name in ["leaf-0", "leaf-3", "spine-0"] {
        let rig = Rig::up("tree-32").await;
        rig.sim.reboot(rig.sim.node(name));
        rig.rest().await;
        rig.check();
    }
}

#[tokio::test(start_paused = true)]
async fn a_reboot_that_is_found_in_the_middle_of_a_change_is_not_brought_up_half_set() {
    let rig = Rig::up("tree-32").await;
    rig.sim.configure(|options| options.trap_loss = 1.0);
    rig.sim.reboot(rig.sim.node("leaf-0"));
    sleep(MOMENT).await;
    let link = rig.key(rig.sim.cable("leaf-0", "spine-1"));
    let drain = move |policy: &mut weft_fabric::Policy| policy.ports.entry(link).or_default().drained = true;
    rig.edit(crate::rig::waiting(), drain).await.unwrap();
    rig.rest().await;
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn a_light_sweep_finds_what_a_lost_trap_did_not_say() {
    let rig = Rig::up("tree-32").await;
    rig.sim.configure(|options| options.trap_loss = 1.0);
    assert_eq!(rig.reaction(|sim| sim.power_off(sim.node("spine-1"))).await.sets, 0);
    assert!(rig.sim.verify().is_err());
    sleep(ROUND).await;
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn swapped_cables_are_no_duplicates_and_no_write_reaches_the_wrong_host() {
    let rig = Rig::up("tree-32").await;
    rig.sim.configure(|options| options.trap_loss = 1.0);
    let (before, layout) = (lids(&rig.sim.fabric()), rig.sim.layout());
    let [one, other] = ["host-9", "host-20"].map(|name| rig.sim.port(name));
    let guid = layout.port(one).guid.unwrap();
    rig.sim.connect(one, layout.port(other).peer.unwrap());
    rig.sim.connect(other, layout.port(one).peer.unwrap());
    let pin = move |policy: &mut weft_fabric::Policy| policy.pinned_lids.extend([(guid, Lid(500))]);
    rig.sim.observe(move |fabric, _| assert_ne!(fabric.port(other).info.unwrap().lid(), Lid(500)));
    rig.edit(crate::rig::waiting(), pin).await.unwrap();
    rig.rest().await;
    rig.check();
    assert_eq!(rig.problems(ProblemKind::DuplicateGuid), []);
    assert_eq!(lids(&rig.sim.fabric()).iter().filter(|&(guid, range)| before[guid] != *range).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_flapping_link_is_kept_out_of_routes_until_it_calms_down() {
    let rig = Rig::up("tree-32").await;
    let cable = rig.sim.cable("leaf-3", "spine-0");
    for flap in 1..=3 {
        rig.sim.pull(cable);
        sleep(MOMENT).await;
        rig.sim.restore(cable);
        sleep(MOMENT).await;
        assert_eq!(rig.is_routed_through(cable), flap < 3);
    }
    rig.check();
    assert_eq!(rig.problems(ProblemKind::FlappingLink).len(), 1);
    sleep(ROUND).await;
    assert!(rig.is_routed_through(cable));
    assert_eq!(rig.problems(ProblemKind::FlappingLink), []);
}

#[tokio::test(start_paused = true)]
async fn a_flapping_link_stays_in_use_where_it_is_the_only_way() {
    let rig = Rig::up("tree-32").await;
    for spine in 1..4 {
        rig.sim.pull(rig.sim.cable("leaf-3", &format!("spine-{spine}")));
    }
    let cable = rig.sim.cable("leaf-3", "spine-0");
    for _ in 0..4 {
        rig.sim.pull(cable);
        sleep(MOMENT).await;
        rig.sim.restore(cable);
        sleep(4 * MOMENT).await;
    }
    assert_eq!(rig.problems(ProblemKind::FlappingLink).len(), 1);
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn a_switch_that_falls_silent_is_routed_around_and_a_host_that_does_keeps_its_routes() {
    let rig = Rig::up("tree-32").await;
    let silent = ["spine-0", "host-20"].map(|name| rig.sim.node(name));
    silent.into_iter().for_each(|node| rig.sim.set_silent(node, true));
    rig.manager.sweep("tester".into(), true).await.unwrap();
    rig.rest().await;
    assert!(!rig.is_routed_through(rig.sim.cable("leaf-3", "spine-0")));
    assert_eq!(rig.manager.snapshot().report.counts.adapters, 32);
    assert!(rig.problems(ProblemKind::SilentNode).iter().any(|problem| problem.message.contains("host-20")));

    silent.into_iter().for_each(|node| rig.sim.set_silent(node, false));
    sleep(3 * ROUND).await;
    rig.check();
    assert!(rig.is_routed_through(rig.sim.cable("leaf-3", "spine-0")));
}

#[tokio::test(start_paused = true)]
async fn a_block_whose_writes_are_lost_is_written_again() {
    let rig = Rig::up("tree-32").await;
    let mut losses = 0..30;
    rig.sim.filter(move |_, packet| {
        let header = packet.header().unwrap();
        (header.method(), header.attribute()) == (Method::SET, AttributeId::LINEAR_FORWARDING_TABLE)
            && losses.next().is_some()
    });
    rig.sim.pull(rig.sim.cable("leaf-3", "spine-0"));
    rig.rest().await;
    assert_eq!(rig.sim.counts().lost, 30);
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn the_periodic_full_sweep_mends_drift() {
    let rig = Rig::up("tree-32").await;
    let (leaf, host) = (rig.sim.node("leaf-5"), rig.sim.port("host-9"));
    rig.sim.tamper(|fabric| {
        fabric.node_mut(leaf).switch.as_mut().unwrap().linear.set_block(0, &LinearBlock::UNROUTED);
        fabric.port_mut(host).info.as_mut().unwrap().set_lid(Lid(900));
    });
    sleep(2 * ROUND).await;
    assert!(rig.sim.verify().is_err());
    sleep(weft_manager::Timing::default().full_sweep).await;
    rig.check();
    assert_ne!(rig.sim.port_info(host).lid(), Lid(900));
}
