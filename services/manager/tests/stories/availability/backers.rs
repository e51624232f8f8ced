//! Standbys promise the master not to write, so that it needs no store, and they need not wait for its lease.

use std::time::Duration;

use tokio::time::sleep;
use weft_mad::AttributeId;
use weft_manager::report::ProblemKind;
use weft_manager::{Concern, Config, OperationError, Role};
use weft_port::{Agent, Clock};
use weft_store::{Change, Store};

use crate::harness::{Cluster, LEASE, config};

impl Cluster {
    /// Pulls a cable, and says whether anyone writes within half a second.
    async fn repairs(&self, leaf: &str) -> bool {
        let sets = self.sim.counts().sets;
        self.sim.pull(self.sim.cable(leaf, "spine-0"));
        sleep(Duration::from_millis(500)).await;
        self.sim.counts().sets > sets && self.sim.verify().is_ok()
    }

    async fn lose_power(&self, name: &str, host: &str) {
        self.freeze(name);
        self.sim.power_off(self.sim.node(host));
        self.crash(name).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_master_with_a_standby_repairs_for_as_long_as_the_store_is_away() {
    let cluster = Cluster::pair().await;
    let leader = cluster.status("a").leader;
    cluster.store.set_running(false);
    for leaf in ["leaf-1", "leaf-3"] {
        sleep(10 * LEASE).await;
        assert!(cluster.repairs(leaf).await && cluster.status("a").serving);
    }
    assert!(cluster.resolves("host-2").await && !cluster.join("host-2").await);
    assert_eq!(cluster.problems_of("a", ProblemKind::StoreUnavailable).len(), 1);

    cluster.store.set_running(true);
    cluster.settle().await;
    assert_eq!(cluster.status("a").leader, leader);
}

#[tokio::test(start_paused = true)]
async fn without_the_store_a_known_host_comes_up_and_a_new_one_holds_up_no_repair() {
    let cluster = Cluster::new();
    let [new, known] = ["host-25", "host-6"];
    cluster.sim.power_off(cluster.sim.node(new));
    cluster.start(config("a"), "host-0").await;
    cluster.start(config("b"), "host-16").await;
    cluster.settle().await;
    let lid = cluster.sim.port_info(cluster.sim.port(known)).lid();
    cluster.sim.power_off(cluster.sim.node(known));
    cluster.store.set_running(false);
    sleep(3 * LEASE).await;

    cluster.sim.power_on(cluster.sim.node(new));
    sleep(LEASE / 6).await;
    let sets = cluster.sim.counts().sets_of(AttributeId::LINEAR_FORWARDING_TABLE);
    cluster.sim.pull(cluster.sim.cable("leaf-1", "spine-0"));
    sleep(LEASE / 6).await;
    assert!(cluster.sim.counts().sets_of(AttributeId::LINEAR_FORWARDING_TABLE) > sets);

    cluster.sim.power_on(cluster.sim.node(known));
    cluster.until("the known host", |it| it.sim.port_info(it.sim.port(known)).lid() == lid).await;
    assert!(!cluster.sim.port_info(cluster.sim.port(new)).lid().is_unicast());
}

#[tokio::test(start_paused = true)]
async fn without_the_store_the_master_stops_for_as_long_as_a_standby_is_silent() {
    let cluster = Cluster::pair().await;
    cluster.start(config("c"), "host-24").await;
    cluster.settle().await;
    cluster.store.set_running(false);
    cluster.freeze("c");
    sleep(LEASE / 4).await;
    assert!(cluster.role("a") == Role::Fenced && !cluster.repairs("leaf-1").await);
    cluster.thaw("c");
    assert!(cluster.until("a repair", |cluster| cluster.sim.verify().is_ok()).await < LEASE);
}

#[tokio::test(start_paused = true)]
async fn a_standby_that_fails_never_closes_the_gate_even_if_the_store_is_full() {
    for is_full in [false, true] {
        let cluster = Cluster::pair().await;
        cluster.store.set_full(is_full);
        cluster.freeze("b");
        for _ in 0..600 {
            assert_eq!(cluster.role("a"), Role::Master);
            sleep(LEASE / 300).await;
        }
        assert!(cluster.repairs("leaf-1").await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_master_that_loses_power_is_replaced_within_a_second() {
    let cluster = Cluster::pair().await;
    cluster.start(config("c"), "host-24").await;
    cluster.settle().await;
    cluster.lose_power("a", "host-0").await;
    let waited = cluster.until("a master", |it| it.status("b").serving || it.status("c").serving).await;
    assert!(waited > LEASE / 6 && waited < 2 * LEASE / 3, "{waited:?}");
}

#[tokio::test(start_paused = true)]
async fn a_master_that_only_cannot_reach_its_standby_stays() {
    let cluster = Cluster::pair().await;
    let leader = cluster.status("a").leader;
    cluster.peers.remove("b");
    sleep(10 * LEASE).await;
    assert!(cluster.status("a").leader == leader && cluster.repairs("leaf-1").await);

    // It no longer asks for promises, so the end of the last one says nothing.
    cluster.freeze("a");
    assert!(cluster.until_serving("b").await > LEASE);
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_does_not_write_beside_workers_that_carry_on_without_the_store() {
    let cluster = Cluster::pair().await;
    ["a", "b"].iter().for_each(|name| cluster.store_of(name).set_reachable(false));
    cluster.start(config("c"), "host-24").await;
    cluster.until("a wait", |cluster| cluster.status("c").has(Concern::Predecessor)).await;
    // Not even once it has lost sight of them on the fabric too.
    cluster.sim.pull(cluster.sim.cable("leaf-1", "spine-0"));
    cluster.set_uplinks("leaf-6", false);
    sleep(20 * LEASE).await;
    assert_eq!((cluster.role("a"), cluster.role("c")), (Role::Master, Role::TakingOver));

    cluster.set_uplinks("leaf-6", true);
    cluster.store_of("b").set_reachable(true);
    assert_eq!(cluster.settle().await, "b");
}

#[tokio::test(start_paused = true)]
async fn a_wipe_does_not_let_a_bystander_write_beside_workers_that_carry_on_without_the_store() {
    let cluster = Cluster::pair().await;
    cluster.start(config("c"), "host-24").await;
    cluster.peers.remove("c");
    sleep(2 * LEASE).await;
    ["a", "b"].iter().for_each(|name| cluster.store_of(name).set_reachable(false));
    cluster.store.wipe();
    sleep(20 * LEASE).await;
    assert_eq!((cluster.role("a"), cluster.role("c")), (Role::Master, Role::TakingOver));
    assert!(cluster.status("c").has(Concern::Predecessor) && cluster.repairs("leaf-1").await);

    cluster.store_of("b").set_reachable(true);
    cluster.until_serving("c").await;
}

#[tokio::test(start_paused = true)]
async fn after_both_machines_are_lost_a_stranger_needs_proof_or_the_operators_word() {
    let cluster = Cluster::pair().await;
    let refusal = cluster.manager("a").force_takeover().await;
    assert!(matches!(refusal, Err(OperationError::Refused(_))));
    cluster.lose_power("a", "host-0").await;
    cluster.lose_power("b", "host-16").await;
    cluster.start(config("c"), "host-24").await;
    sleep(20 * LEASE).await;
    let problems = cluster.problems_of("c", ProblemKind::Worker).concat();
    assert!(problems.contains("Start a or b") && cluster.sim.counts().sets == 0, "{problems}");
    let handover = cluster.manager("c").force_takeover().await.unwrap();
    assert_eq!((handover.from.as_str(), handover.to.name.as_str()), ("a", "c"));
    assert!(!cluster.status("c").has(Concern::Predecessor));
}

#[tokio::test(start_paused = true)]
async fn after_a_power_cut_any_machine_that_returns_is_enough() {
    for (returning, worker) in [("host-16", ("b", "host-16")), ("host-0", ("c", "host-24"))] {
        let cluster = Cluster::pair().await;
        cluster.lose_power("a", "host-0").await;
        cluster.lose_power("b", "host-16").await;
        cluster.sim.power_on(cluster.sim.node(returning));
        cluster.start(config(worker.0), worker.1).await;
        assert!(cluster.until_serving(worker.0).await < 4 * LEASE);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_power_cut_an_agent_that_is_alone_on_the_masters_port_is_proof() {
    let cluster = Cluster::pair().await;
    cluster.lose_power("a", "host-0").await;
    cluster.lose_power("b", "host-16").await;
    cluster.sim.power_on(cluster.sim.node("host-0"));
    let _agent = Agent::start(cluster.sim.adapter(cluster.sim.port("host-0")), Clock::tokio()).unwrap();
    cluster.start(config("c"), "host-24").await;
    assert!(cluster.until_serving("c").await < 4 * LEASE);
}

#[tokio::test(start_paused = true)]
async fn a_member_that_makes_no_promises_keeps_the_master_to_its_lease() {
    const CARD: &str = r#"{"version":1,"node":"n","address":"old","device":"d/1","port":"0x0000000000000001","leaks":0,"cut_off":null}"#;
    let cluster = Cluster::pair().await;
    let lease = cluster.store.grant(100 * LEASE).await.unwrap();
    cluster.store.transact(&[], &[Change::put_leased("members/old", CARD, lease.id)]).await.unwrap();
    sleep(LEASE).await;
    cluster.store.set_running(false);
    sleep(LEASE).await;
    assert_eq!(cluster.role("a"), Role::Fenced);
}

#[tokio::test(start_paused = true)]
async fn a_promise_from_the_wrong_worker_counts_for_nothing() {
    let cluster = Cluster::new();
    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    // Both advertise the same address, as two machines do that are left at 127.0.0.1.
    cluster.start(Config { address: "a".into(), ..config("b") }, "host-16").await;
    cluster.peers.add(&cluster.manager("a"));
    sleep(LEASE).await;
    cluster.store.set_running(false);
    sleep(LEASE).await;
    assert_eq!(cluster.role("a"), Role::Fenced);
}

#[tokio::test(start_paused = true)]
async fn a_backer_of_the_last_master_lets_a_winner_wait_that_master_out() {
    let mut cluster = Cluster::pair().await;
    let usual = std::mem::replace(&mut cluster.latency, Duration::from_millis(80));
    cluster.start(config("slow"), "host-24").await;
    cluster.settle().await;
    cluster.latency = usual;
    cluster.freeze("a");
    // Started again, it is no backer, and has a whole lease to wait.
    cluster.crash("b").await;
    cluster.start(config("b"), "host-16").await;
    sleep(Duration::from_millis(100)).await;
    cluster.store.delete_master_key();
    let delay =
        cluster.until("a successor", |it| ["b", "slow"].iter().any(|name| it.status(name).serving)).await;
    assert!(delay < 2 * LEASE && cluster.role("b") == Role::Master, "{delay:?}");
}
