//! Hosts and callers carry on through a planned failover.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use weft_manager::{Manager, Successor};
use weft_port::{Agent, Clock};

use crate::harness::{BROADCAST, Cluster, LEASE};

/// Hosts ask one after another, a moment apart, and none asks twice.
async fn assert_every_request_is_answered(cluster: &Cluster) {
    for successor in ["b", "a"] {
        let hosts = (1..16).chain(17..32).map(async |number| {
            sleep(Duration::from_millis(4 * number)).await;
            let host = format!("host-{number}");
            assert!(cluster.join(&host).await && cluster.resolves(&host).await, "{host}, under {successor}");
        });
        let master = cluster.master();
        let (handover, _) =
            tokio::join!(master.failover(Successor::Named(successor.into())), join_all(hosts));
        handover.unwrap();
        cluster.settle().await;
        assert_eq!(cluster.manager(successor).registry().members_of(BROADCAST).count(), 30);
    }
}

#[tokio::test(start_paused = true)]
async fn no_join_or_query_is_lost() {
    assert_every_request_is_answered(&Cluster::pair().await).await;
}

#[tokio::test(start_paused = true)]
async fn no_join_or_query_is_lost_behind_one_agent() {
    let cluster = Cluster::new();
    let agent = Agent::start(cluster.sim.adapter(cluster.sim.port("host-0")), Clock::tokio()).unwrap();
    for name in ["a", "b"] {
        cluster.start_behind(name, &[&agent]).await;
        cluster.settle().await;
    }
    assert_every_request_is_answered(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn a_failover_waits_for_running_calls_within_a_limit_and_lets_no_new_one_begin() {
    for (lasts, waits) in [(LEASE, LEASE), (10 * LEASE, Manager::DRAIN_LIMIT)] {
        let cluster = Cluster::pair().await;
        let (master, start) = (cluster.master(), Instant::now());
        let running = master.begin_call().unwrap();
        let call = async {
            sleep(LEASE / 2).await;
            assert!(master.begin_call().is_none() && master.status().serving);
            sleep(lasts - LEASE / 2).await;
            drop(running);
        };
        let failover = async { master.failover(Successor::Any).await.map(|_| start.elapsed()) };
        let took = tokio::join!(failover, call).0.unwrap();
        assert!((waits..waits + LEASE / 4).contains(&took) && master.begin_call().is_some(), "{took:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_join_that_is_relayed_late_does_not_undo_a_later_leave() {
    let cluster = Cluster::pair().await;
    let (old, new) = (cluster.manager("a"), cluster.manager("b"));
    let stale_join = async {
        while cluster.status("a").role.holds_lease() {
            sleep(Duration::from_micros(100)).await;
        }
        cluster.peers.remove("b");
        assert!(!cluster.join("host-9").await, "the join waits at the old master");
    };
    let _ = tokio::join!(old.failover(Successor::Any), stale_join);
    assert!(
        cluster.join("host-9").await && cluster.change_membership("host-9", weft_mad::Method::DELETE).await
    );
    cluster.peers.add(&new);
    sleep(LEASE).await;
    assert_eq!(new.registry().members_of(BROADCAST).count(), 0);
}
