//! Faults that the seeded runs once found. A seed changes its meaning with the code, and a story does not.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use weft_fabric::opensm::partitions;
use weft_fabric::{Policy, PortId, topology};
use weft_mad::{AttributeId, Lid, Method, Notice, PKey, TrapNumber};
use weft_manager::report::ProblemKind;
use weft_port::{Limits, Packet};
use weft_sim::check;

use crate::harness::{BROADCAST, Cluster, MOMENT, ROUND, WORKER, config, waiting};

fn is(packet: &Packet, method: Method, attribute: AttributeId) -> bool {
    packet.header().is_some_and(|header| (header.method(), header.attribute()) == (method, attribute))
}

/// For longer than one read and its retries take.
fn lose_reads_for_a_while(cluster: &Cluster, attribute: AttributeId) {
    let end = Instant::now() + Duration::from_secs(5);
    cluster.sim.filter(move |_, packet| is(packet, Method::GET, attribute) && Instant::now() < end);
}

fn is_member(cluster: &Cluster, host: &str) -> bool {
    cluster.master().registry().member(BROADCAST, cluster.guid(host)).is_some()
}

/// Leaves leaf-3, and so host-13, with its cables to the first `count` spines.
async fn keep_uplinks(cluster: &Cluster, count: usize) {
    for spine in count..4 {
        cluster.sim.pull(cluster.sim.cable("leaf-3", &format!("spine-{spine}")));
    }
    cluster.rest().await;
    assert!(cluster.join("host-13").await);
}

/// Has the master give up a cable that stays up, because no answer comes across it.
async fn silence(cluster: &Cluster, cable: PortId) {
    let ends = [cable, cluster.sim.layout().port(cable).peer.unwrap()];
    cluster.sim.filter(move |from, _| ends.contains(&from));
    cluster.master().sweep("tester".into(), true).await.unwrap();
    sleep(6 * ROUND).await;
    let subnet = cluster.master().snapshot().subnet.clone();
    assert_eq!(subnet.fabric().port(subnet.fabric().find_port(cluster.key(cable)).unwrap()).peer, None);
}

#[tokio::test(start_paused = true)]
async fn a_pkey_table_whose_read_was_lost_is_read_again() {
    let api_partitions = partitions::parse("red=0x10: ALL_CAS=full;").unwrap().into();
    let policy = Policy { api_partitions, ..Policy::default() };
    let cluster = Cluster::up_on(topology::load("tree-32").unwrap(), policy).await;
    let host = cluster.sim.port("host-9");
    lose_reads_for_a_while(&cluster, AttributeId::PKEY_TABLE);
    cluster.sim.reboot(host.node);
    sleep(3 * ROUND).await;
    assert!(cluster.sim.counts().lost > 0);
    cluster.check();
    assert!(cluster.sim.fabric().port(host).held_pkeys().any(|key| key == PKey(0x8010)));
}

#[tokio::test(start_paused = true)]
async fn a_multicast_table_whose_read_was_lost_is_read_again() {
    let cluster = Cluster::up("tree-32").await;
    assert!(cluster.join("host-5").await && cluster.join("host-20").await);
    cluster.rest().await;
    // While the master is away, a switch comes to send the group to a host that never joined it.
    cluster.crash(WORKER).await;
    let stranger = cluster.sim.layout().port(cluster.sim.port("host-6")).peer.unwrap();
    let receivers = || {
        let sender = cluster.sim.port("host-20");
        check::multicast_receivers(&cluster.sim.fabric(), sender, Lid::FIRST_MULTICAST).unwrap().len()
    };
    cluster.sim.tamper(|fabric| {
        let tables = &mut fabric.node_mut(stranger.node).switch.as_mut().unwrap().multicast;
        tables.get_mut(&(0, 0)).unwrap().0[1] |= 1 << stranger.number.0;
    });
    assert_eq!(receivers(), 2);
    lose_reads_for_a_while(&cluster, AttributeId::MULTICAST_FORWARDING_TABLE);
    cluster.start(config(WORKER), "host-0").await;
    sleep(3 * ROUND).await;
    assert_eq!(receivers(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reboot_that_the_clearing_of_a_port_change_hides_is_found() {
    let cluster = Cluster::up("tree-32").await;
    cluster.edit(waiting(), |policy| policy.paused = true).await.unwrap();
    cluster.sim.pull(cluster.sim.port("host-13"));
    sleep(ROUND).await;

    // The Set is held up just long enough for the switch to reboot before it.
    cluster.sim.configure(|options| options.trap_loss = 1.0);
    let (clearing, mut is_first) = (Arc::new(Notify::new()), true);
    let signal = clearing.clone();
    cluster.sim.filter(move |_, packet| {
        let is_held = is(packet, Method::SET, AttributeId::SWITCH_INFO) && std::mem::take(&mut is_first);
        is_held.then(|| signal.notify_one()).is_some()
    });
    let reboot = async {
        tokio::time::timeout(ROUND, clearing.notified()).await.expect("PortStateChange is cleared");
        cluster.sim.reboot(cluster.sim.node("leaf-3"));
    };
    tokio::join!(reboot, cluster.edit(waiting(), |policy| policy.paused = false)).1.unwrap();
    cluster.rest().await;
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_flapping_link_leaves_the_report_though_its_return_takes_no_write() {
    let cluster = Cluster::up("tree-32").await;
    let host = cluster.sim.port("host-9");
    for _ in 0..3 {
        cluster.sim.pull(host);
        sleep(MOMENT).await;
        cluster.sim.restore(host);
        sleep(MOMENT).await;
    }
    assert_eq!(cluster.problems(ProblemKind::FlappingLink).len(), 1);
    cluster.sim.take_counts();
    sleep(2 * ROUND).await;
    assert_eq!((cluster.problems(ProblemKind::FlappingLink), cluster.sim.counts().sets), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_link_with_errors_enters_the_report_though_no_route_can_avoid_it() {
    let cluster = Cluster::up("tree-32").await;
    let cable = cluster.sim.cable("leaf-2", "host-9");
    let notice = Notice::default()
        .with_trap_number(TrapNumber::LINK_INTEGRITY)
        .with_subject_lid(cluster.sim.port_info(cluster.sim.layout().end_port_of(cable)).lid())
        .with_subject_port(cable.number);
    cluster.sim.take_counts();
    for _ in 0..300 {
        cluster.sim.raise(cable, notice);
        sleep(MOMENT).await;
    }
    assert_eq!((cluster.problems(ProblemKind::FlappingLink).len(), cluster.sim.counts().sets), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn one_lost_probe_does_not_cost_the_hosts_behind_a_switch_their_groups() {
    let cluster = Cluster::up("tree-32").await;
    keep_uplinks(&cluster, 1).await;
    let (leaf, mut tries) = (cluster.sim.node("leaf-3"), 0..=Limits::default().retries);
    cluster.sim.filter(move |from, packet| {
        let is_identity = packet.header().is_some_and(|header| header.attribute() == AttributeId::NODE_INFO);
        from.node == leaf && is_identity && tries.next().is_some()
    });
    cluster.master().sweep("tester".into(), true).await.unwrap();
    cluster.rest().await;
    assert!(cluster.sim.counts().lost > 0 && is_member(&cluster, "host-13"));
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_link_that_was_silent_is_tried_again_before_the_switch_behind_it_is_given_up() {
    let cluster = Cluster::up("tree-32").await;
    keep_uplinks(&cluster, 2).await;
    silence(&cluster, cluster.sim.cable("leaf-3", "spine-1")).await;
    cluster.sim.filter(|_, _| false);
    cluster.sim.pull(cluster.sim.cable("leaf-3", "spine-0"));
    cluster.rest().await;
    assert!(is_member(&cluster, "host-13"));
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_host_that_the_inherited_snapshot_has_no_way_to_is_not_taken_for_gone() {
    let cluster = Cluster::pair().await;
    keep_uplinks(&cluster, 2).await;
    silence(&cluster, cluster.sim.cable("leaf-3", "spine-1")).await;
    cluster.crash("a").await;
    cluster.sim.filter(|_, _| false);
    cluster.sim.pull(cluster.sim.cable("leaf-3", "spine-0"));
    cluster.settle().await;
    assert!(is_member(&cluster, "host-13"));
}

#[tokio::test(start_paused = true)]
async fn a_host_that_leaves_during_a_takeover_loses_its_groups() {
    let cluster = Cluster::pair().await;
    assert!(cluster.join("host-13").await);
    cluster.crash("a").await;
    cluster.sim.power_off(cluster.sim.node("host-13"));
    cluster.settle().await;
    assert!(!is_member(&cluster, "host-13"));
}
