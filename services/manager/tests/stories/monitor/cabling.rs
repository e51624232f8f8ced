//! What is expected of the fabric, who crosses what, and hardware that takes the place of other hardware.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::cabling::Cabling;
use weft_fabric::model::Crossing;
use weft_fabric::policy::Replacement;
use weft_fabric::{Policy, PortId, topology};
use weft_mad::PortNumber;
use weft_manager::report::ProblemKind::{LostLink, LostSwitch, Miscabled, MissingHost};
use weft_manager::{ChangeOptions, OperationError};
use weft_sim::Simulator;

use crate::harness::{Cluster, MOMENT, ROUND, WORKER, config, forced, partitions, waiting};

async fn accept(cluster: &Cluster) {
    let plan = Cabling::of(&cluster.master().snapshot().subnet);
    cluster.edit(waiting(), |policy| policy.cabling = plan).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn what_goes_while_no_worker_runs_is_missed_and_what_was_accepted_stays_so() {
    let cluster = Cluster::up("tree-32").await;
    cluster.sim.pull(cluster.sim.cable("leaf-3", "spine-2"));
    cluster.rest().await;
    cluster.master().accept_problems("tester".into()).await.unwrap();
    sleep(ROUND).await;
    cluster.crash(WORKER).await;
    cluster.sim.power_off(cluster.sim.node("spine-1"));
    cluster.start_on(config(WORKER), cluster.sim.local()).await;
    cluster.until("rest", |cluster| cluster.master().is_settled()).await;
    assert_eq!(cluster.problem_kinds(), [LostSwitch]);
    assert!(cluster.master().problems().accepted.iter().map(|problem| problem.kind).eq([LostLink]));
}

#[tokio::test(start_paused = true)]
async fn a_host_is_missed_at_once_under_a_plan_and_after_a_while_without() {
    let cluster = Cluster::pair().await;
    let host = cluster.sim.node("host-7");
    cluster.sim.power_off(host);
    sleep(Duration::from_secs(14 * 60)).await;
    assert_eq!(cluster.problem_kinds(), []);
    sleep(Duration::from_secs(90)).await;
    assert_eq!(cluster.problem_kinds(), [MissingHost]);
    cluster.crash("a").await;
    cluster.settle().await;
    assert_eq!(cluster.problems(MissingHost).len(), 1, "a new master does not wait again");

    cluster.sim.power_on(host);
    cluster.settle().await;
    accept(&cluster).await;
    assert_eq!(cluster.problems(MissingHost), []);
    cluster.sim.power_off(host);
    sleep(MOMENT).await;
    assert!(cluster.problems(MissingHost)[0].message.contains("host-7"));
}

#[tokio::test(start_paused = true)]
async fn a_swap_is_a_problem_only_under_a_plan_and_the_plan_outlasts_a_restart() {
    let cluster = Cluster::up("tree-32").await;
    let [one, other] = ["spine-0", "spine-1"].map(|spine| cluster.sim.cable("leaf-3", spine));
    let swap = async || {
        let [first, second] = [one, other].map(|port| cluster.sim.pull(port).unwrap());
        cluster.sim.connect(one, second);
        cluster.sim.connect(other, first);
        cluster.rest().await;
    };
    swap().await;
    assert_eq!(cluster.problem_kinds(), []);
    accept(&cluster).await;
    cluster.restart().await;
    swap().await;
    assert!(
        cluster.problem_kinds() == [Miscabled]
            && cluster.problems(Miscabled)[0].message.contains("swap these two")
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_adapter_inherits_and_is_not_renumbered_unless_that_is_forced() {
    let sim = Simulator::start(topology::load("tree-32").unwrap(), Default::default());
    let ([old, new], layout) = (["host-7", "host-9"].map(|name| sim.port(name)), sim.layout());
    let guids = [old, new].map(|port| layout.port(port).guid.unwrap());
    sim.pull(new);
    let file = format!("Default=0x7fff : ALL=full; red=0x10 : {}=full;", guids[0]);
    let cluster =
        Cluster::alone(sim, Policy { file_partitions: Some(partitions(&file)), ..Policy::default() }).await;
    cluster.rest().await;
    accept(&cluster).await;
    let (lid, key) = (cluster.sim.port_info(old).lid(), cluster.key(old));
    cluster
        .edit(waiting(), move |policy| {
            policy.ports.entry(key).or_default().mtu = Some(weft_mad::Mtu::BYTES_1024)
        })
        .await
        .unwrap();
    cluster.sim.connect(cluster.sim.pull(old).unwrap(), new);
    cluster.rest().await;
    assert!(
        cluster.problems(Miscabled)[0].message.contains(&format!("weft replace {} {}", guids[0], guids[1]))
    );

    let replace = async |change: ChangeOptions| {
        let snapshot = cluster.master().snapshot();
        let replacement = Replacement::new(guids, &snapshot.subnet.policy.cabling, &snapshot.subnet);
        cluster.edit(change, move |policy| drop(replacement.apply(policy, &snapshot.lids))).await
    };
    assert!(
        matches!(replace(waiting()).await, Err(OperationError::Refused(cause)) if cause.contains("another LID"))
    );
    assert!(replace(forced()).await.unwrap().applied);
    cluster.rest().await;
    let info = cluster.sim.port_info(new);
    assert_eq!(
        (info.lid(), info.neighbor_mtu().bytes(), cluster.pkeys("host-9")),
        (lid, Some(1024), vec![0xFFFF, 0x8010])
    );
    assert_eq!(cluster.problem_kinds(), []);
}

#[tokio::test(start_paused = true)]
async fn a_drain_says_what_is_left_and_the_last_uplinks_need_force() {
    let cluster = Cluster::up("tree-32").await;
    let uplink = |spine: u8| cluster.sim.cable("leaf-3", &format!("spine-{spine}"));
    cluster.drain(uplink(0), true).await;
    let shares = cluster.drain(cluster.sim.port("spine-1"), true).await.plan.uplinks;
    assert_eq!(
        (&*shares[0].name, shares[0].left, shares[0].total, shares[1].left, shares.len()),
        ("leaf-3", 2, 4, 3, 8)
    );
    let key = cluster.key(uplink(2));
    let drain = move |policy: &mut Policy| policy.ports.entry(key).or_default().drained = true;
    let refusal = cluster.edit(waiting(), drain).await.unwrap_err().to_string();
    assert!(refusal.contains("\"leaf-3\" only 1 of its 4 uplinks"), "{refusal}");
    assert!(cluster.edit(forced(), drain).await.unwrap().applied);
}

#[tokio::test(start_paused = true)]
async fn the_hosts_that_cross_a_cable_or_a_switch_are_those_whose_traces_do() {
    for spec in ["tree-32", "torus-3x3x2"] {
        let subnet = Cluster::up(spec).await.master().snapshot().subnet.clone();
        let fabric = subnet.fabric();
        let hosts = Vec::from_iter(
            fabric.end_ports().map(|(id, _)| id).filter(|id| !fabric.node(id.node).is_switch()),
        );
        let mut routes = Vec::new();
        for (&from, &to) in hosts
            .iter()
            .flat_map(|from| hosts.iter().map(move |to| (from, to)))
            .filter(|(from, to)| from != to)
        {
            let mut passed = BTreeSet::<PortId>::new();
            let pass = |one, other| passed.extend([one, other, fabric.end_port_of(other)]);
            subnet.trace(from, subnet.lid(to).unwrap(), pass).unwrap();
            routes.push((from, to, passed));
        }
        for (port, _) in
            fabric.ports().filter(|(id, port)| port.peer.is_some() || id.number == PortNumber::MANAGEMENT)
        {
            let crossing = || routes.iter().filter(|(.., passed)| passed.contains(&port));
            let (senders, receivers) = crossing().map(|(from, to, _)| (*from, *to)).unzip();
            assert_eq!(
                fabric.crossing(port),
                Crossing { senders, receivers, routes: crossing().count() as u64 }
            );
        }
    }
}
