//! Hosts are told to register again, unless the new master can prove that it has every join.

use tokio::time::sleep;
use weft_mad::PKey;
use weft_manager::Successor;
use weft_port::{Agent, Clock};

use crate::harness::{BROADCAST, Cluster, LEASE, config};

fn agent(cluster: &Cluster) -> Agent {
    Agent::start(cluster.sim.adapter(cluster.sim.port("host-0")), Clock::tokio()).unwrap()
}

/// How many ports have been told since the last call.
fn told(cluster: &Cluster) -> usize {
    cluster.sim.take_counts().reregistrations.len()
}

async fn pair_behind(cluster: &Cluster, agent: &Agent) {
    for name in ["a", "b"] {
        cluster.start_behind(name, &[agent]).await;
        cluster.settle().await;
    }
    told(cluster);
}

#[tokio::test(start_paused = true)]
async fn a_join_that_another_sm_took_on_the_same_port_is_made_again() {
    let cluster = Cluster::new();
    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    cluster.manager("a").shutdown().await;

    let other = Cluster::on(cluster.sim.clone());
    other.start(config("other"), "host-0").await;
    other.settle().await;
    let member = cluster.sim.member(cluster.sim.port("host-5"), BROADCAST, PKey::DEFAULT);
    sleep(LEASE).await;
    other.crash("other").await;

    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    assert_eq!((member.joins(), cluster.master().registry().members_of(BROADCAST).count()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_saw_the_last_master_on_its_own_port_tells_nobody() {
    let cluster = Cluster::new();
    let shared = agent(&cluster);
    pair_behind(&cluster, &shared).await;
    cluster.manager("a").failover(Successor::Any).await.unwrap();
    assert_eq!((cluster.settle().await.as_str(), told(&cluster)), ("b", 0));
    cluster.crash("b").await;
    assert_eq!((cluster.settle().await.as_str(), told(&cluster)), ("a", 0));
}

#[tokio::test(start_paused = true)]
async fn a_gap_in_the_hold_on_the_port_ends_the_proof() {
    let cluster = Cluster::new();
    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    told(&cluster);
    cluster.adapter_of("a").fail();
    cluster.settle().await;
    assert_eq!(told(&cluster), 32);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_went_back_ends_the_proof_whether_or_not_a_worker_saw_it() {
    for is_seen in [true, false] {
        let cluster = Cluster::new();
        let shared = agent(&cluster);
        pair_behind(&cluster, &shared).await;
        let snapshot = cluster.store.snapshot();
        let _member = cluster.sim.member(cluster.sim.port("host-5"), BROADCAST, PKey::DEFAULT);
        cluster.settle().await;
        cluster.crash("a").await;
        if !is_seen {
            cluster.crash("b").await;
        }
        cluster.store.rewind(&snapshot);
        if !is_seen {
            cluster.start_behind("b", &[&shared]).await;
        }
        cluster.settle().await;
        assert_eq!(cluster.master().registry().members_of(BROADCAST).count(), 1, "{is_seen}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_the_last_master_had_lost_is_told_though_the_port_was_held() {
    let cluster = Cluster::new();
    let shared = agent(&cluster);
    pair_behind(&cluster, &shared).await;
    let member = cluster.member("host-13", 0xFFFF);
    cluster.settle().await;
    cluster.set_uplinks("leaf-3", false);
    cluster.settle().await;
    cluster.crash("a").await;
    cluster.set_uplinks("leaf-3", true);
    cluster.settle().await;
    assert_eq!((member.joins(), cluster.master().registry().members_of(BROADCAST).count()), (2, 1));
}
