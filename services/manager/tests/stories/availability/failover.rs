//! A master crashes, freezes, loses its link or makes way.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};
use weft_mad::AttributeId;
use weft_manager::{Concern, OperationError, Role, Successor};

use crate::harness::{BROADCAST, Cluster, LEASE, config};

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_standby_serves_at_once_and_rewrites_nothing() {
    let cluster = Cluster::pair().await;
    assert!(cluster.join("host-5").await && cluster.join("host-20").await);
    cluster.settle().await;
    let lids = cluster.lids();
    cluster.sim.take_counts();

    cluster.crash("a").await;
    assert!(cluster.until_serving("b").await < LEASE / 4, "it waited for the lease");
    assert!(cluster.resolves("host-5").await);
    cluster.settle().await;
    let counts = cluster.sim.counts();
    assert_eq!(cluster.lids(), lids);
    assert_eq!((counts.sets_of(AttributeId::LINEAR_FORWARDING_TABLE), counts.link_resets), (0, 0));
    assert_eq!(counts.sets_of(AttributeId::MULTICAST_FORWARDING_TABLE), 0);
    assert_eq!(counts.reregistrations[&cluster.sim.port("host-5")], 1);
    assert_eq!(cluster.manager("b").registry().members_of(BROADCAST).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_master_that_is_slow_to_die_is_replaced_as_soon_as_its_port_is_free() {
    for dying in (160..320).step_by(20).map(Duration::from_millis) {
        let cluster = Cluster::pair().await;
        cluster.freeze("a");
        sleep(dying).await;
        assert_eq!(cluster.role("b"), Role::Standby);
        cluster.crash("a").await;
        sleep(Duration::from_millis(20)).await;
        assert_ne!(cluster.role("b"), Role::Standby, "after {dying:?} of silence");
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_without_the_snapshot_takes_over_as_correctly() {
    let cluster = Cluster::new();
    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    cluster.peers.remove("a");
    cluster.start(config("b"), "host-16").await;
    cluster
        .until("a warning", |cluster| cluster.status("b").concerns.contains_key(&Concern::ColdStandby))
        .await;
    let lids = cluster.lids();
    cluster.sim.take_counts();

    cluster.crash("a").await;
    assert!(cluster.until_serving("b").await < LEASE);
    cluster.settle().await;
    assert_eq!(
        (cluster.lids(), cluster.sim.counts().sets_of(AttributeId::LINEAR_FORWARDING_TABLE)),
        (lids, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_frozen_master_is_outwaited_and_writes_nothing_when_it_wakes() {
    let cluster = Cluster::pair().await;
    cluster.freeze("a");
    let waited = cluster.until_serving("b").await;
    assert!((LEASE / 5..LEASE / 3).contains(&waited), "{waited:?}");

    let writes = cluster.sim.writes();
    cluster.thaw("a");
    cluster.sim.pull(cluster.sim.cable("leaf-0", "spine-0"));
    assert_eq!((cluster.settle().await.as_str(), cluster.role("a")), ("b", Role::Standby));
    let writers: std::collections::BTreeSet<_> = writes.try_iter().map(|write| write.adapter).collect();
    assert_eq!(writers, [cluster.adapter_of("b").id()].into());
}

#[tokio::test(start_paused = true)]
async fn a_master_whose_mad_loop_stalls_lets_its_lease_run_out() {
    let cluster = Cluster::pair().await;
    cluster.adapter_of("a").freeze();
    assert!(cluster.until_serving("b").await < 2 * LEASE);
    cluster.adapter_of("a").thaw();
    assert_eq!((cluster.settle().await.as_str(), cluster.role("a")), ("b", Role::Standby));
}

#[tokio::test(start_paused = true)]
async fn a_restart_on_the_same_port_does_not_wait_for_the_old_lease() {
    let cluster = Cluster::new();
    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    cluster.crash("a").await;
    cluster.start(config("a"), "host-0").await;
    assert!(cluster.until_serving("a").await < LEASE / 2);
}

#[tokio::test(start_paused = true)]
async fn a_master_resigns_with_its_link_and_does_not_take_the_fabric_back() {
    let cluster = Cluster::pair().await;
    let lids = cluster.lids();
    cluster.sim.pull(cluster.sim.port("host-0"));
    assert!(cluster.until_serving("b").await < LEASE / 2);
    assert!(cluster.status("a").concerns[&Concern::Port].contains("has no link"));
    cluster.sim.restore(cluster.sim.port("host-0"));
    assert_eq!(
        (cluster.settle().await.as_str(), cluster.role("a"), cluster.lids()),
        ("b", Role::Standby, lids)
    );
}

#[tokio::test(start_paused = true)]
async fn a_master_whose_leaf_loses_every_uplink_yields_to_the_larger_side() {
    let cluster = Cluster::pair().await;
    let lids = cluster.lids();
    cluster.set_uplinks("leaf-0", false);
    assert!(cluster.until_serving("b").await < 2 * LEASE);
    sleep(10 * LEASE).await;
    assert_eq!((cluster.role("a"), cluster.role("b")), (Role::Standby, Role::Master));
    assert!(cluster.status("a").concerns[&Concern::CutOff].contains("no path"));
    assert!(matches!(cluster.manager("b").failover(Successor::Any).await, Err(OperationError::Refused(_))));

    cluster.set_uplinks("leaf-0", true);
    assert_eq!((cluster.settle().await.as_str(), cluster.lids()), ("b", lids));
    assert!(cluster.resolves("host-2").await && cluster.status("a").concerns.is_empty());
}

#[tokio::test(start_paused = true)]
async fn failover_returns_when_the_chosen_worker_serves() {
    let cluster = Cluster::pair().await;
    cluster.start(config("c"), "host-24").await;
    cluster.settle().await;
    let members = cluster.manager("b").members().await.unwrap();
    let listed: Vec<_> =
        members.iter().map(|member| (&*member.name, member.role.unwrap(), member.lag)).collect();
    assert_eq!(
        listed,
        [("a", Role::Master, Some(0)), ("b", Role::Standby, Some(0)), ("c", Role::Standby, Some(0))]
    );

    let start = Instant::now();
    let handover = cluster.manager("a").failover(Successor::Named("c".into())).await.unwrap();
    assert!(start.elapsed() < LEASE / 4 && cluster.status("c").serving && handover.to.name == "c");
    cluster.settle().await;

    let away = async |node: &str| cluster.manager("c").failover(Successor::AwayFrom(node.into())).await;
    assert_eq!(away("a").await.unwrap().to.name, "c");
    assert_eq!(away("host-24.example.org").await.unwrap().to.name, "a");
    assert_eq!(away("c").await, Err(OperationError::NotMaster));
}

#[tokio::test(start_paused = true)]
async fn failover_without_a_healthy_standby_changes_nothing() {
    let cluster = Cluster::pair().await;
    let before = cluster.status("a");
    cluster.freeze("b");
    let refusal = cluster.manager("a").failover(Successor::Any).await.unwrap_err();
    assert!(refusal.to_string().contains("b (silent)"), "{refusal}");
    let unknown = cluster.manager("a").failover(Successor::Named("z".into())).await;
    assert!(matches!(unknown, Err(OperationError::NotFound(_))));
    cluster.settle().await;
    assert_eq!((cluster.status("a"), cluster.sim.counts().sets), (before, 0));
}

#[tokio::test(start_paused = true)]
async fn a_clean_stop_hands_over_first() {
    let cluster = Cluster::pair().await;
    cluster.manager("a").shutdown().await;
    assert!(cluster.status("b").serving && cluster.role("a") == Role::Offline);
    assert_eq!(cluster.manager("b").members().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_is_off_during_a_takeover_keeps_its_lid() {
    let cluster = Cluster::new();
    let [late, off] = ["host-25", "host-6"].map(|host| cluster.sim.node(host));
    cluster.sim.power_off(late);
    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    cluster.start(config("b"), "host-16").await;
    let before = cluster.lids();
    cluster.sim.power_off(off);
    cluster.settle().await;
    cluster.crash("a").await;
    for host in [late, off] {
        cluster.settle().await;
        cluster.sim.power_on(host);
    }
    cluster.settle().await;
    let mut after = cluster.lids();
    after.remove(&cluster.guid("host-25")).unwrap();
    assert_eq!(after, before);
}

#[tokio::test(start_paused = true)]
async fn no_run_of_faults_makes_two_writers_or_moves_a_lid() {
    const HOSTS: [(&str, &str); 3] = [("a", "host-0"), ("b", "host-16"), ("c", "host-24")];
    for seed in 0..8 {
        let (cluster, mut random) = (Cluster::pair().await, StdRng::seed_from_u64(seed));
        cluster.start(config("c"), "host-24").await;
        let (lids, snapshot) = (cluster.lids(), cluster.store.snapshot());
        let mut pause = StdRng::seed_from_u64(!seed);
        let mut pause = || sleep(Duration::from_millis(pause.random_range(1..5000)));
        for _ in 0..12 {
            let (name, host) = HOSTS[random.random_range(0..HOSTS.len())];
            match random.random_range(0..8) {
                0 => {
                    cluster.crash(name).await;
                    pause().await;
                    cluster.start(config(name), host).await;
                }
                1 => {
                    cluster.freeze(name);
                    pause().await;
                    cluster.thaw(name);
                }
                2 => {
                    cluster.store_of(name).set_reachable(false);
                    cluster.store.delete_master_key();
                    pause().await;
                    cluster.store_of(name).set_reachable(true);
                }
                3 => {
                    cluster.sim.pull(cluster.sim.port(host));
                    pause().await;
                    cluster.sim.restore(cluster.sim.port(host));
                }
                4 => {
                    cluster.store.set_running(false);
                    pause().await;
                    cluster.store.set_running(true);
                }
                5 => {
                    cluster.store_of(name).set_loses_answers(true);
                    pause().await;
                    cluster.store_of(name).set_loses_answers(false);
                }
                6 => cluster.store.rewind(&snapshot),
                _ => drop(cluster.manager(name).failover(Successor::Any).await),
            }
            pause().await;
        }
        cluster.settle().await;
        assert_eq!(cluster.lids(), lids, "seed {seed}");
        assert!(cluster.resolves("host-5").await && cluster.join("host-5").await, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_set_that_may_have_left_late_is_found_and_undone() {
    let cluster = Cluster::pair().await;
    let (leaf, lid) = (cluster.sim.node("leaf-1"), cluster.lids()[&cluster.guid("host-30")].base);
    cluster.sim.tamper(|fabric| {
        let table = &mut fabric.node_mut(leaf).switch.as_mut().unwrap().linear;
        let mut block = table.block(0).unwrap();
        block.0[lid.index()] = 1;
        table.set_block(0, &block);
    });
    sleep(10 * LEASE).await;
    assert!(cluster.sim.verify().is_err());
    cluster.tell("b", weft_port::PortEvent::Leaked(weft_port::Epoch(1)));
    assert!(cluster.until("a repair", |cluster| cluster.sim.counts().sets > 0).await < LEASE);
    cluster.settle().await;
}

#[tokio::test(start_paused = true)]
async fn failover_is_refused_while_hosts_could_not_be_told() {
    let cluster = Cluster::pair().await;
    let master = cluster.master();
    let pause = master.change_policy(Default::default(), |policy, _| {
        policy.paused = true;
        Ok(())
    });
    pause.await.unwrap();
    cluster.settle().await;
    let refusal = cluster.manager("a").failover(Successor::Any).await.unwrap_err();
    assert!(refusal.to_string().contains("weft resume"), "{refusal}");
}
