//! Workers that reach the fabric through agents.

use std::sync::Arc;

use tokio::time::sleep;
use weft_manager::{Role, Successor};
use weft_port::{Agent, Clock};
use weft_sim::SimulatedAdapter;

use crate::harness::{Cluster, LEASE};

fn agent(cluster: &Cluster, host: &str) -> (Agent, Arc<SimulatedAdapter>) {
    let adapter = cluster.sim.adapter(cluster.sim.port(host));
    (Agent::start(adapter.clone(), Clock::tokio()).unwrap(), adapter)
}

async fn pair_behind(cluster: &Cluster, first: &[&Agent], second: &[&Agent]) {
    cluster.start_behind("a", first).await;
    cluster.settle().await;
    cluster.start_behind("b", second).await;
    cluster.settle().await;
    cluster.sim.take_counts();
}

#[tokio::test(start_paused = true)]
async fn behind_one_agent_a_takeover_tells_no_host_anything() {
    let cluster = Cluster::new();
    let (shared, _) = agent(&cluster, "host-0");
    pair_behind(&cluster, &[&shared], &[&shared]).await;
    let refusal = cluster.manager("a").failover(Successor::AwayFrom("host-0".into())).await.unwrap_err();
    assert!(refusal.to_string().contains("uses its port"), "{refusal}");
    cluster.crash("a").await;
    assert!(cluster.resolves("host-5").await);
    assert!(cluster.until_serving("b").await < LEASE / 4);
    cluster.settle().await;
    assert_eq!(cluster.sim.counts().sets, 0);
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_answers_alone_proves_its_worker_dead() {
    let cluster = Cluster::new();
    let [(first, _), (second, _)] = ["host-0", "host-16"].map(|host| agent(&cluster, host));
    pair_behind(&cluster, &[&first], &[&second]).await;
    cluster.crash("a").await;
    assert!(cluster.until_serving("b").await < LEASE / 12);
    cluster.settle().await;
}

#[tokio::test(start_paused = true)]
async fn a_stalled_agent_costs_its_worker_the_lease() {
    let cluster = Cluster::new();
    let [(first, stalling), (second, _)] = ["host-0", "host-16"].map(|host| agent(&cluster, host));
    pair_behind(&cluster, &[&first], &[&second]).await;
    let lids = cluster.lids();
    stalling.freeze();
    cluster.until_serving("b").await;
    stalling.thaw();
    assert_eq!(
        (cluster.settle().await.as_str(), cluster.role("a"), cluster.lids()),
        ("b", Role::Standby, lids)
    );
}

#[tokio::test(start_paused = true)]
async fn when_an_agent_dies_its_workers_move_to_the_next() {
    let cluster = Cluster::new();
    let [(first, _), (second, _)] = ["host-0", "host-16"].map(|host| agent(&cluster, host));
    pair_behind(&cluster, &[&first, &second], &[&first, &second]).await;
    let (lids, port) = (cluster.lids(), cluster.guid("host-16"));
    first.stop();
    let is_moved = |name| {
        cluster.status(name).serving && cluster.status(name).port.is_some_and(|held| held.guid == port)
    };
    assert!(cluster.until("a takeover", |_| is_moved("a") || is_moved("b")).await < LEASE / 2);
    cluster.settle().await;
    assert_eq!(cluster.lids(), lids);
    assert!(cluster.resolves("host-5").await);
}

#[tokio::test(start_paused = true)]
async fn a_worker_leaves_an_agent_whose_link_is_down() {
    let cluster = Cluster::new();
    let [(first, _), (second, _)] = ["host-0", "host-16"].map(|host| agent(&cluster, host));
    cluster.start_behind("a", &[&first, &second]).await;
    cluster.settle().await;
    cluster.sim.pull(cluster.sim.port("host-0"));
    sleep(LEASE).await;
    assert!(cluster.resolves("host-5").await);
}
