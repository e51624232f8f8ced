//! What troubles a worker, or the cluster, is a problem for as long as it lasts.

use std::time::Duration;

use tokio::time::sleep;
use weft_mad::Capabilities;
use weft_manager::events::EventKind;
use weft_manager::report::ProblemKind;
use weft_port::{Agent, Clock};

use crate::harness::{Cluster, LEASE, ROUND, config};

#[tokio::test(start_paused = true)]
async fn a_store_that_is_down_or_full_is_one_steady_problem_on_every_worker() {
    for is_full in [false, true] {
        let cluster = Cluster::pair().await;
        let set_well = |is_well: bool| match is_full {
            true => cluster.store.set_full(!is_well),
            false => cluster.store.set_running(is_well),
        };
        let mark = cluster.manager("a").events().latest();
        set_well(false);
        sleep(LEASE).await;
        for _ in 0..300 {
            for name in ["a", "b"] {
                assert_eq!(cluster.problems_of(name, ProblemKind::StoreUnavailable).len(), 1, "{name}");
            }
            sleep(Duration::from_millis(100)).await;
        }
        set_well(true);
        cluster.settle().await;
        assert_eq!(["a", "b"].map(|name| cluster.manager(name).problems().open), [[], []]);
        let events = cluster.manager("a").events().after(mark).events;
        let problems = events.iter().filter(|event| matches!(event.kind, EventKind::Problem { .. }));
        let origins = Vec::from_iter(problems.map(|event| &event.origin));
        assert_eq!(origins.iter().filter(|&origin| *origin == origins[0]).count(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_gone_is_missed_until_it_is_back() {
    for (name, host, survivor) in [("b", "host-16", "a"), ("a", "host-0", "b")] {
        let cluster = Cluster::pair().await;
        cluster.crash(name).await;
        sleep(100 * LEASE).await;
        let [missed] = &cluster.problems_of(survivor, ProblemKind::StandbyGone)[..] else { panic!("{name}") };
        assert!(missed.contains(&format!("the worker {name} ")), "{missed}");
        cluster.start(config(name), host).await;
        cluster.settle().await;
        assert_eq!(cluster.manager(survivor).problems().open, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_stopped_is_missed_only_if_no_standby_is_left() {
    let cluster = Cluster::pair().await;
    cluster.start(config("c"), "host-24").await;
    cluster.settle().await;
    cluster.manager("a").shutdown().await;
    let master = cluster.settle().await;
    assert_eq!(cluster.manager(&master).problems().open, []);
    cluster.manager(if master == "b" { "c" } else { "b" }).shutdown().await;
    cluster.settle().await;
    assert_eq!(cluster.problems_of(&master, ProblemKind::StandbyGone).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_master_shows_what_troubles_a_standby() {
    let cluster = Cluster::pair().await;
    cluster.set_uplinks("leaf-4", false);
    sleep(2 * ROUND).await;
    let problems = cluster.problems_of("a", ProblemKind::Worker);
    assert!(
        problems.iter().any(|it| it.starts_with("the standby b: the fabric has no path")),
        "{problems:?}"
    );
    cluster.set_uplinks("leaf-4", true);
    cluster.settle().await;
    assert_eq!(cluster.problems_of("a", ProblemKind::Worker), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_sm_is_named_and_neither_a_standby_nor_an_idle_agent_is() {
    let cluster = Cluster::pair().await;
    let _idle = Agent::start(cluster.sim.adapter(cluster.sim.port("host-24")), Clock::tokio()).unwrap();
    let mute = cluster.sim.adapter(cluster.sim.port("host-21"));
    weft_port::Adapter::hold_issm(&*mute).unwrap();
    assert!(cluster.sim.port_info(cluster.sim.port("host-21")).capabilities().contains(Capabilities::IS_SM));
    sleep(2 * ROUND).await;
    let problems = cluster.problems_of("a", ProblemKind::OtherManager);
    assert!(
        matches!(&problems[..], [it] if it.contains("\"host-21\"") && it.contains("does not answer")),
        "{problems:?}"
    );
    drop(mute);
    sleep(ROUND).await;
    assert_eq!(cluster.manager("a").problems().open, []);
}
