//! Routes on several lanes, through faults, takeovers and changes of policy.

use std::sync::Arc;

use parking_lot::Mutex;
use weft_fabric::policy::{EngineName, Qos};
use weft_fabric::{LaneMap, Policy, topology};
use weft_mad::{AttributeId, PKey};
use weft_manager::report::ProblemKind;
use weft_manager::{Config, OperationError};
use weft_sim::{Options, Simulator, check};

use crate::harness::{Cluster, WORKER, config, forced, waiting};

const TORUS: &str = "torus-5x5";

fn multi_lane() -> Policy {
    let mut policy = Policy::default();
    policy.routing.engines = vec![EngineName::MultiLane];
    policy
}

fn lanes(cluster: &Cluster) -> Arc<LaneMap> {
    cluster.master().snapshot().subnet.lanes.clone().unwrap()
}

/// What the SA tells a few hosts of their paths to each other.
async fn levels(cluster: &Cluster) -> Vec<u8> {
    let hosts = Vec::from_iter((1..100).step_by(9).map(|index| format!("host-{index}")));
    let mut levels = Vec::new();
    for (from, to) in hosts.iter().flat_map(|from| hosts.iter().map(move |to| (from, to))) {
        levels.push(cluster.path(from, to).await.unwrap().service_level());
    }
    levels
}

#[tokio::test(start_paused = true)]
async fn the_sa_gives_each_path_a_level_without_which_the_fabric_would_deadlock() {
    let cluster = Cluster::up_on(topology::load(TORUS).unwrap(), multi_lane()).await;
    let (truth, map) = (cluster.sim.fabric(), lanes(&cluster));
    assert!(check::lane_loops(&truth, |_, _| 7).is_err());
    for host in ["host-9", "host-50", "host-77"] {
        let port = cluster.sim.port(host);
        let level = map.between(&truth, port, cluster.sim.local()).unwrap();
        assert_eq!(cluster.path(host, "host-0").await.unwrap().service_level(), level);
        assert_eq!(cluster.sim.port_info(port).master_sm_sl(), level);
    }
    assert_eq!(cluster.problem_kinds(), []);
}

#[tokio::test(start_paused = true)]
async fn repairs_keep_every_level_and_no_write_closes_a_credit_loop_with_multicast_either() {
    let mut policy = multi_lane();
    for key in 1..6 {
        policy.api_partitions.edit(PKey(key), |partition| {
            *partition = crate::harness::partitions(&format!("p={key},ipoib: ALL=full;"))[&PKey(key)].clone();
        });
    }
    let cluster = Cluster::up_on(topology::load(TORUS).unwrap(), policy).await;
    let _members = Vec::from_iter(
        (0..60).map(|index| cluster.member(&format!("host-{}", index * 7 % 100), 0x8001 + index % 5)),
    );
    cluster.rest().await;
    let (map, found) = (lanes(&cluster), Arc::new(Mutex::new(Vec::new())));
    let (held, verdicts) = (map.clone(), found.clone());
    cluster.sim.observe(move |fabric, write| {
        if [AttributeId::LINEAR_FORWARDING_TABLE, AttributeId::MULTICAST_FORWARDING_TABLE]
            .contains(&write.attribute)
        {
            verdicts
                .lock()
                .push(check::lane_loops(fabric, |one, other| held.between(fabric, one, other).unwrap_or(0)));
        }
    });
    cluster.sim.pull(cluster.sim.cable("leaf-6", "leaf-7"));
    cluster.rest().await;
    cluster.check();
    cluster.drain(cluster.sim.cable("leaf-12", "leaf-17"), true).await;
    cluster.check();
    assert_eq!(lanes(&cluster), map);
    assert!(found.lock().len() > 10 && found.lock().iter().all(Result::is_ok), "{:?}", found.lock());
}

#[tokio::test(start_paused = true)]
async fn a_takeover_and_a_restart_keep_levels_that_a_fresh_start_would_not_give() {
    let cluster = Cluster::on(Simulator::start(topology::load(TORUS).unwrap(), Options::default()));
    let start = |name, host| cluster.start(Config { policy: multi_lane(), ..config(name) }, host);
    let cable = cluster.sim.cable("leaf-6", "leaf-7");
    cluster.sim.pull(cable);
    start("a", "host-0").await;
    cluster.settle().await;
    cluster.sim.restore(cable);
    start("b", "host-50").await;
    cluster.settle().await;
    let before = levels(&cluster).await;
    assert_ne!(lanes(&cluster), lanes(&Cluster::up_on(topology::load(TORUS).unwrap(), multi_lane()).await));
    cluster.sim.take_counts();

    cluster.crash("a").await;
    cluster.until_serving("b").await;
    assert_eq!(levels(&cluster).await, before);
    cluster.settle().await;
    cluster.crash("b").await;
    start("c", "host-20").await;
    cluster.settle().await;
    assert_eq!(levels(&cluster).await, before);
    assert_eq!(cluster.sim.counts().sets_of(AttributeId::LINEAR_FORWARDING_TABLE), 0);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_takes_levels_from_running_connections_needs_force() {
    let cluster = Cluster::up(TORUS).await;
    let is_refused =
        |outcome| matches!(outcome, Err(OperationError::Refused(why)) if why.contains("deadlock"));
    let turn_on = |policy: &mut Policy| policy.routing = multi_lane().routing;
    assert!(is_refused(cluster.edit(waiting(), turn_on).await));
    cluster.edit(forced(), turn_on).await.unwrap();
    cluster.rest().await;
    cluster.check();

    let give = |level| {
        move |policy: &mut Policy| {
            policy.qos = Some(Qos::default());
            policy.api_partitions.edit(PKey(9), |partition| partition.parameters.service_level = level);
        }
    };
    let before = lanes(&cluster);
    cluster.edit(waiting(), give(1)).await.unwrap();
    assert!(lanes(&cluster) == before && is_refused(cluster.edit(waiting(), give(7)).await));
    cluster.edit(forced(), give(7)).await.unwrap();
    cluster.rest().await;
    cluster.check();
    assert!(lanes(&cluster).levels().all(|level| level != 7));

    cluster.edit(waiting(), |policy| policy.routing.engines.clear()).await.unwrap();
    cluster.rest().await;
    assert_eq!(weft_store::load(&cluster.store_of(WORKER)).await.unwrap().lanes, LaneMap::default());
    assert!(levels(&cluster).await.iter().all(|&level| level == 0));
    cluster.sim.verify().unwrap();
    assert_eq!(cluster.sim.port_info(cluster.sim.port("host-50")).master_sm_sl(), 0);
}

/// The master gives no levels, routes safely on one lane, and says why.
#[track_caller]
fn assert_waits_on_one_lane(cluster: &Cluster) {
    assert_eq!(cluster.master().snapshot().subnet.lanes, None);
    cluster.sim.verify().unwrap();
    let problems = cluster.problems(ProblemKind::RoutingFallback);
    assert!(problems.len() == 1 && problems[0].message.contains("weft reroute --force"), "{problems:?}");
}

#[tokio::test(start_paused = true)]
async fn hosts_that_another_manager_brought_up_stay_on_one_lane_until_a_reroute_is_forced() {
    for theirs in [Policy::default(), multi_lane()] {
        let other = Cluster::up_on(topology::load(TORUS).unwrap(), theirs).await;
        other.crash(WORKER).await;
        let cluster = Cluster::alone(other.sim.clone(), multi_lane()).await;
        cluster.rest().await;
        assert_waits_on_one_lane(&cluster);

        // A cable that returns has everything routed afresh.
        let cable = cluster.sim.cable("leaf-6", "leaf-7");
        cluster.drain(cable, true).await;
        assert_waits_on_one_lane(&cluster);
        cluster.drain(cable, false).await;
        assert_waits_on_one_lane(&cluster);

        let refusal = cluster.master().reroute(waiting()).await;
        assert!(matches!(refusal, Err(OperationError::Refused(why)) if why.contains("deadlock")));
        cluster.master().reroute(forced()).await.unwrap();
        cluster.rest().await;
        cluster.check();
        assert!(lanes(&cluster).levels().count() > 1 && cluster.problem_kinds().is_empty());
        cluster.master().reroute(waiting()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn stored_levels_do_not_count_once_another_manager_has_given_its_own() {
    let cluster = Cluster::up_on(topology::load(TORUS).unwrap(), multi_lane()).await;
    cluster.crash(WORKER).await;
    let mut shortest = Policy::default();
    (shortest.routing.engines, shortest.routing.allow_credit_loops) = (vec![EngineName::Minhop], true);
    let other = Cluster::alone(cluster.sim.clone(), shortest).await;
    other.rest().await;
    other.master().reroute(waiting()).await.unwrap();
    other.crash(WORKER).await;

    cluster.start_on(Config { policy: multi_lane(), ..config(WORKER) }, cluster.sim.local()).await;
    cluster.rest().await;
    assert_waits_on_one_lane(&cluster);
    assert_eq!(weft_store::load(&cluster.store_of(WORKER)).await.unwrap().lanes, LaneMap::default());
}
