//! Ports and switches that refuse a write, lose a read, or change in the middle of a pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::topology::{self, Builder};
use weft_fabric::{Policy, PortId};
use weft_mad::{AttributeId, Lid, PortInfo, PortNumber, PortState, Status};
use weft_manager::report::ProblemKind;
use weft_sim::{Fault, Options, Reaction, Simulator, check};

use crate::harness::{Cluster, MOMENT, ROUND, WORKER, config, partitions, waiting};

const REFUSE: Reaction = Reaction::Refuse(Status::INVALID_FIELD);

/// The cluster itself fails a test in which a write closes a loop.
#[tokio::test(start_paused = true)]
async fn no_route_is_moved_toward_a_switch_that_has_refused_its_own() {
    let layout = topology::load("torus-3x3").unwrap();
    let is_trunk =
        |&(one, other): &(PortId, PortId)| [one, other].iter().all(|end| layout.node(end.node).is_switch());
    let mut refusals = 0;
    for (cable, _) in layout.links().filter(is_trunk).step_by(3) {
        for (switch, _) in layout.switches() {
            let cluster = Cluster::up_on(layout.clone(), Policy::default()).await;
            let fault = cluster.sim.inject(Fault::sets(switch, AttributeId::LINEAR_FORWARDING_TABLE, REFUSE));
            cluster.sim.pull(cable);
            sleep(ROUND).await;
            cluster.assert_safe();
            // Routes that are made again after a refusal may do without that switch's help.
            let named = cluster.problems(ProblemKind::RefusedWrite).len();
            assert!(named == 1 || cluster.sim.verify().is_ok(), "{:?}", cluster.master().problems());
            refusals += named;

            cluster.sim.mend(fault);
            sleep(3 * ROUND).await;
            cluster.check();
        }
    }
    assert!(refusals > 5);
}

#[tokio::test(start_paused = true)]
async fn a_takeover_that_stalls_is_not_woken_again_and_again_by_a_trigger() {
    let cluster = Cluster::pair().await;
    cluster.sim.configure(|options| options.answer_time = Duration::from_millis(40));
    let writes = cluster.sim.writes();
    cluster.crash("a").await;
    cluster.until("a first write", |_| writes.try_recv().is_ok()).await;
    // Its gate closes while it waits for these answers, so each later sweep halts at its first write.
    cluster.sim.configure(|options| options.answer_time = Duration::from_micros(1));
    cluster.store.set_running(false);
    let lost = Vec::from_iter((8..32).map(|number| {
        let host = cluster.sim.node(&format!("host-{number}"));
        cluster.sim.inject(Fault::sets(host, AttributeId::PORT_INFO, Reaction::Drop))
    }));
    sleep(ROUND).await;
    lost.into_iter().for_each(|fault| cluster.sim.mend(fault));
    (1..8).for_each(|number| cluster.sim.rename(cluster.sim.node(&format!("host-{number}")), "renamed"));
    sleep(MOMENT).await;
    assert!(!cluster.status("b").serving && !cluster.manager("b").trap_counts().is_empty());
    cluster.sim.take_counts();
    sleep(Duration::from_secs(1)).await;
    assert!(cluster.sim.counts().gets < 500, "{:?}", cluster.sim.counts());

    cluster.store.set_running(true);
    assert_eq!(cluster.settle().await, "b");
}

#[tokio::test(start_paused = true)]
async fn a_switch_whose_reboot_is_found_as_its_trees_are_read_does_not_come_up_without_routes() {
    let cluster = Cluster::up("tree-32").await;
    cluster.sim.configure(|options| options.trap_loss = 1.0);
    let (leaf, host) = (cluster.sim.node("leaf-3"), cluster.sim.port("host-13"));
    // After the pause, the first that a pass asks of that switch is its trees.
    cluster.master().pause(waiting()).await.unwrap();
    assert!(cluster.join("host-5").await);
    let unrouted = Arc::new(AtomicUsize::new(0));
    let seen = unrouted.clone();
    cluster.sim.observe(move |fabric, write| {
        let activates = write.attribute == AttributeId::PORT_INFO
            && write.data.read::<PortInfo>().state() == PortState::ACTIVE;
        let table = &fabric.node(leaf).switch.as_ref().unwrap().linear;
        let is_routed = fabric.port(host).lids().is_some_and(|range| table.port(range.base).is_some());
        seen.fetch_add(usize::from(activates && write.port == host && !is_routed), Ordering::Relaxed);
    });
    cluster.sim.reboot(leaf);
    sleep(MOMENT).await;
    cluster.master().resume(waiting()).await.unwrap();
    cluster.rest().await;
    cluster.check();
    assert_eq!(unrouted.load(Ordering::Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn a_multicast_block_that_cannot_be_read_keeps_the_trees_of_all_its_groups() {
    let api_partitions = partitions("red=0x10, ipoib: ALL_CAS=full;");
    let cluster =
        Cluster::up_on(topology::load("tree-32").unwrap(), Policy { api_partitions, ..Policy::default() })
            .await;
    let join = |host, key| cluster.member(host, key);
    let _members = [join("host-5", 0xFFFF), join("host-20", 0xFFFF), join("host-6", 0x8010)];
    cluster.rest().await;
    let groups = cluster.master().registry().multicast_members();
    let mlid: Lid = *groups.iter().find(|(_, members)| members.contains(&cluster.guid("host-5"))).unwrap().0;
    let receivers =
        || check::multicast_receivers(&cluster.sim.fabric(), cluster.sim.port("host-20"), mlid).unwrap();
    assert_eq!(receivers().len(), 1);

    // The block is unknown once a write of it has lost its answer.
    let leaf = cluster.sim.node("leaf-1");
    cluster.sim.inject(Fault::gets(leaf, AttributeId::MULTICAST_FORWARDING_TABLE, REFUSE));
    let lost =
        cluster.sim.inject(Fault::sets(leaf, AttributeId::MULTICAST_FORWARDING_TABLE, Reaction::LoseAnswer));
    let _third = join("host-7", 0x8010);
    sleep(ROUND).await;
    assert!(cluster.sim.hits(lost) > 0);
    assert_eq!(receivers().len(), 1);
    cluster.sim.mend(lost);
    let _fourth = join("host-4", 0x8010);
    sleep(3 * ROUND).await;
    assert_eq!(receivers().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cold_start_finds_a_twin_switch_that_has_one_cable() {
    let mut builder = Builder::new();
    let [root, left, right, original, twin] =
        ["root", "left", "right", "original", "twin"].map(|name| builder.switch(name, 8));
    let hosts = builder.hosts(root, 1);
    builder.local(hosts[0]);
    builder.cable(root, left);
    builder.cable(root, right);
    // Each has a link on the port by which the other is found, so neither contradicts what is known.
    builder.cable_ports(left.port(PortNumber(5)), original.port(PortNumber(1)));
    builder.cable_ports(right.port(PortNumber(5)), twin.port(PortNumber(2)));
    builder.hosts(original, 1);
    builder.hosts(twin, 1);
    let sim = Simulator::start(builder.finish(), Options::default());
    sim.duplicate_guids(twin, Some(original));
    let cluster = Cluster::alone(sim, Policy::default()).await;
    sleep(MOMENT).await;
    assert_eq!(cluster.problems(ProblemKind::DuplicateGuid).len(), 1, "{:#?}", cluster.master().problems());
}

#[tokio::test(start_paused = true)]
async fn a_host_whose_keys_cannot_be_written_is_named_and_not_brought_up() {
    let cluster = Cluster::up("tree-32").await;
    let red = partitions("red=0x10: ALL_CAS=full;");
    cluster.edit(waiting(), |policy| policy.api_partitions = red).await.unwrap();
    let host = cluster.sim.port("host-9");
    let fault = cluster.sim.inject(Fault::sets(host.node, AttributeId::PKEY_TABLE, REFUSE));
    cluster.sim.reboot(host.node);
    sleep(ROUND).await;
    assert_eq!(cluster.sim.port_info(host).state(), PortState::INIT);
    let problems = cluster.problems(ProblemKind::RefusedWrite);
    assert!(problems.len() == 1 && problems[0].message.contains("host-9"), "{problems:?}");

    // A restart must not take it for done.
    cluster.crash(WORKER).await;
    cluster.start(config(WORKER), "host-0").await;
    sleep(ROUND).await;
    assert_eq!(cluster.sim.port_info(host).state(), PortState::INIT);
    cluster.sim.mend(fault);
    sleep(3 * ROUND).await;
    cluster.check();
}
