//! The store fails, or loses what it held.

use std::time::Duration;

use tokio::time::sleep;
use weft_mad::Priority;
use weft_manager::report::ProblemKind;
use weft_manager::{Role, Successor};
use weft_store::{Change, Store};

use crate::harness::{Cluster, LEASE, config, waiting};

#[tokio::test(start_paused = true)]
async fn a_cluster_at_rest_writes_nothing_to_the_store() {
    let cluster = Cluster::pair().await;
    let revision = cluster.store.revision();
    sleep(Duration::from_secs(60)).await;
    assert_eq!((cluster.store.revision(), cluster.sim.counts().sets), (revision, 0));
}

#[tokio::test(start_paused = true)]
async fn without_the_store_a_lone_master_answers_hosts_and_writes_nothing() {
    let cluster = Cluster::new();
    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    cluster.sim.take_counts();
    let epoch = cluster.status("a").leader.unwrap().epoch;
    cluster.store.set_running(false);
    sleep(LEASE).await;
    cluster.sim.pull(cluster.sim.cable("leaf-1", "spine-0"));
    sleep(3 * LEASE).await;
    assert!(cluster.resolves("host-2").await && !cluster.join("host-2").await);
    assert_eq!((cluster.role("a"), cluster.sim.counts().sets), (Role::Fenced, 0));
    assert!(!cluster.status("a").is_store_reachable());

    cluster.store.set_running(true);
    assert_eq!(cluster.settle().await, "a");
    assert_eq!(cluster.status("a").leader.unwrap().epoch, epoch);
    assert!(cluster.status("a").is_store_reachable());
}

#[tokio::test(start_paused = true)]
async fn a_master_cut_off_from_the_store_answers_until_hosts_are_pointed_away() {
    let cluster = Cluster::pair().await;
    cluster.store_of("a").set_reachable(false);
    for _ in 0..100 {
        assert!(cluster.resolves("host-5").await);
        sleep(LEASE / 30).await;
    }
    assert!(cluster.status("b").serving);
    cluster.store_of("a").set_reachable(true);
    assert_eq!((cluster.settle().await.as_str(), cluster.role("a")), ("b", Role::Standby));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_vanishes_under_an_unknowing_master_is_outwaited() {
    for is_wiped in [false, true] {
        let cluster = Cluster::pair().await;
        let lids = cluster.lids();
        cluster.store_of("a").set_reachable(false);
        if is_wiped {
            cluster.store.wipe();
        } else {
            cluster.store.delete_master_key();
        }
        // Only the record of the term says that the promise of b is enough.
        assert!(cluster.until_serving("b").await >= if is_wiped { LEASE } else { LEASE / 5 });
        cluster.store_of("a").set_reachable(true);
        assert_eq!((cluster.settle().await.as_str(), cluster.lids()), ("b", lids));
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_snapshot_renumbers_no_running_host() {
    // Other users of the store can raise its revision past the old one before the master looks.
    for foreign_writes in [0, 100] {
        let cluster = Cluster::pair().await;
        let snapshot = cluster.store.snapshot();
        let (change, guid) = (
            weft_manager::ChangeOptions { wait: true, force: true, ..Default::default() },
            cluster.guid("host-9"),
        );
        let master = cluster.master();
        let pinned = master.change_policy(change, move |policy, _| {
            policy.pinned_lids.insert(guid, weft_mad::Lid(900));
            Ok(())
        });
        pinned.await.unwrap();
        let lids = cluster.lids();
        assert_eq!(lids[&guid].base.0, 900);

        cluster.store.rewind(&snapshot);
        for _ in 0..foreign_writes {
            cluster.store.transact(&[], &[Change::put("foreign", "")]).await.unwrap();
        }
        sleep(LEASE).await;
        cluster.settle().await;
        assert_eq!(cluster.lids(), lids);
        assert_eq!(weft_store::load(&cluster.store).await.unwrap().lids[&guid.into()], lids[&guid]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wiped_store_is_filled_again_from_what_the_workers_know() {
    let cluster = Cluster::pair().await;
    let master = cluster.master();
    let keyed = master.change_policy(Default::default(), |policy, _| {
        (policy.keys.m_key, policy.keys.m_key_protection) = (weft_mad::MKey(77), 2);
        Ok(())
    });
    keyed.await.unwrap();
    cluster.sim.power_off(cluster.sim.node("host-9"));
    cluster.settle().await;
    let before = weft_store::load(&cluster.store).await.unwrap();
    cluster.sim.take_counts();

    cluster.store.wipe();
    cluster.settle().await;
    let after = weft_store::load(&cluster.store).await.unwrap();
    assert_eq!((after.policy, after.lids), (before.policy, before.lids));
    assert!(cluster.sim.counts().reregistrations.contains_key(&cluster.sim.port("host-5")));
}

#[tokio::test(start_paused = true)]
async fn a_full_store_stops_changes_and_handovers_but_no_repair() {
    let cluster = Cluster::pair().await;
    let leader = cluster.status("a").leader;
    cluster.store.set_full(true);
    let refusal = cluster.manager("a").failover(Successor::Any).await.unwrap_err();
    assert!(refusal.to_string().contains("is full"), "{refusal}");
    assert!(cluster.edit(waiting(), |policy| policy.priority = Priority(9)).await.is_err());
    cluster.sim.pull(cluster.sim.cable("leaf-1", "spine-0"));
    cluster.settle().await;

    // It could not get the key back, so it keeps it while its link is down.
    cluster.sim.pull(cluster.sim.port("host-0"));
    sleep(3 * LEASE).await;
    cluster.sim.restore(cluster.sim.port("host-0"));
    cluster.settle().await;
    assert_eq!(cluster.status("a").leader, leader);

    cluster.store.set_full(false);
    sleep(LEASE).await;
    assert_eq!(cluster.manager("a").failover(Successor::Any).await.unwrap().to.name, "b");
}

#[tokio::test(start_paused = true)]
async fn a_master_that_crashes_while_the_store_is_full_is_succeeded_once_there_is_room() {
    let cluster = Cluster::pair().await;
    cluster.store.set_full(true);
    cluster.crash("a").await;
    sleep(10 * LEASE).await;
    assert_eq!((cluster.role("b"), cluster.sim.counts().sets), (Role::Standby, 0));
    assert_eq!(cluster.problems_of("b", ProblemKind::StoreUnavailable).len(), 1);
    cluster.store.set_full(false);
    assert!(cluster.until_serving("b").await < LEASE / 2);
}

#[tokio::test(start_paused = true)]
async fn state_that_cannot_be_loaded_bars_a_handover_and_holds_no_master_key() {
    const DAMAGED: &str = "state/registry/damaged";
    let cluster = Cluster::pair().await;
    cluster.store.transact(&[], &[Change::put(DAMAGED, "{")]).await.unwrap();
    let refusal = cluster.manager("a").failover(Successor::Any).await.unwrap_err();
    assert!(refusal.to_string().contains(DAMAGED), "{refusal}");
    assert_eq!(cluster.settle().await, "a");

    cluster.crash("a").await;
    sleep(LEASE).await;
    for _ in 0..100 {
        assert_eq!((cluster.role("b"), cluster.status("b").leader), (Role::Offline, None));
        assert!(cluster.problems_of("b", ProblemKind::StoreUnavailable)[0].contains(DAMAGED));
        sleep(LEASE / 10).await;
    }
    cluster.store.transact(&[], &[Change::Delete(DAMAGED.into())]).await.unwrap();
    cluster.until_serving("b").await;
}

#[tokio::test(start_paused = true)]
async fn damage_shows_before_anyone_needs_the_state() {
    let cluster = Cluster::pair().await;
    cluster.store.transact(&[], &[Change::put("state/registry/damaged", "{")]).await.unwrap();
    sleep(Duration::from_secs(310)).await;
    assert_eq!((cluster.role("a"), cluster.role("b")), (Role::Master, Role::Offline));
    assert_eq!(cluster.problems_of("a", ProblemKind::StoreUnavailable).len(), 1);
}
