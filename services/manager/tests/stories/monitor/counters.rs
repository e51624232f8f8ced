//! Counters are right whatever happens to a port, and only a cable that keeps failing is blamed.

use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::{Policy, PortId, topology};
use weft_mad::Counter::{self, ReceiveErrors, SymbolErrors, TransmitData, TransmitDiscards, TransmitWait};
use weft_mad::CounterCapabilities;
use weft_manager::counters::Condition;
use weft_manager::report::ProblemKind::{CongestedLink, FailingLink, Isolation, Paused, UnreadCounters};

use crate::harness::{Cluster, partitions, waiting};

const INTERVAL: Duration = Duration::from_secs(30);

fn total(cluster: &Cluster, port: PortId, counter: Counter) -> u64 {
    cluster.master().counters().get(cluster.key(port)).unwrap().totals[counter]
}

#[tokio::test(start_paused = true)]
async fn a_failing_cable_is_one_problem_and_is_avoided_until_it_is_replaced() {
    let cluster = Cluster::up("tree-32").await;
    let (cable, knocked) = (cluster.sim.cable("leaf-2", "spine-0"), cluster.sim.cable("leaf-5", "spine-1"));
    let far = cluster.sim.degrade(cable).unwrap();
    cluster.sim.degrade(far);
    cluster.sim.counters(knocked, |values| values[SymbolErrors] += 900);
    sleep(2 * INTERVAL).await;
    assert_eq!(cluster.problem_kinds(), [FailingLink]);
    let message = &cluster.problems(FailingLink)[0].message;
    assert!(
        ["leaf-2", "spine-0", "bit error rate", "routes avoid it"].iter().all(|it| message.contains(it)),
        "{message}"
    );
    assert!(
        !cluster.is_routed_through(cable)
            && !cluster.is_routed_through(far)
            && cluster.is_routed_through(knocked)
    );

    let mark = cluster.master().events().latest();
    sleep(3 * INTERVAL).await;
    assert_eq!(cluster.master().events().latest(), mark, "a problem that lasts is no news");
    cluster.sim.restore(cable);
    sleep(2 * INTERVAL).await;
    assert!(cluster.problem_kinds().is_empty() && cluster.is_routed_through(cable));
    assert_eq!(cluster.sim.counts().counter_clears, 0);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn errors_that_stop_with_the_traffic_keep_routes_away_through_a_failover_and_for_an_hour() {
    let cluster = Cluster::pair().await;
    let cable = cluster.sim.cable("leaf-2", "spine-0");
    cluster.sim.set_counter_rate(cable, ReceiveErrors, 20);
    sleep(3 * INTERVAL).await;
    cluster.sim.set_counter_rate(cable, ReceiveErrors, 0);
    cluster.crash("a").await;
    sleep(Duration::from_secs(3000)).await;
    assert!(cluster.problems(FailingLink).len() == 1 && !cluster.is_routed_through(cable));
    sleep(Duration::from_secs(700)).await;
    assert!(cluster.problems(FailingLink).is_empty() && cluster.is_routed_through(cable));
}

#[tokio::test(start_paused = true)]
async fn a_bad_batch_cannot_empty_a_spine() {
    let cluster = Cluster::up("tree-32").await;
    let cables = Vec::from_iter((0..8).map(|leaf| cluster.sim.cable(&format!("leaf-{leaf}"), "spine-0")));
    cables.iter().for_each(|&cable| _ = cluster.sim.degrade(cable));
    sleep(3 * INTERVAL).await;
    let problems = cluster.problems(FailingLink);
    let still_used =
        problems.iter().filter(|problem| problem.message.contains("routes still use it")).count();
    let routed = cables.iter().filter(|&&cable| cluster.is_routed_through(cable)).count();
    assert_eq!((problems.len(), still_used, routed), (8, 6, 6));
}

#[tokio::test(start_paused = true)]
async fn congestion_is_told_from_damage_and_moves_no_route() {
    let cluster = Cluster::up("tree-32").await;
    let (waits, drops) = (cluster.sim.cable("leaf-1", "spine-0"), cluster.sim.cable("leaf-2", "spine-1"));
    cluster.sim.set_counter_rate(waits, TransmitWait, 1_000_000);
    cluster.sim.set_counter_rate(drops, TransmitDiscards, 50);
    let tables = cluster.tables();
    sleep(3 * INTERVAL).await;
    assert!(cluster.problem_kinds() == [CongestedLink] && cluster.tables() == tables);
    let ranked = cluster.master().counters().ranked(&cluster.master().snapshot().report.ailments, |_| true);
    assert_eq!(
        ranked[..2],
        [(cluster.key(drops), Condition::Dropping), (cluster.key(waits), Condition::Congested)]
    );
    assert_eq!((ranked[2].1, ranked.len()), (Condition::Sound, 128));
}

#[tokio::test(start_paused = true)]
async fn totals_go_on_through_saturation_a_foreign_clear_a_reboot_and_a_failover() {
    let cluster = Cluster::pair().await;
    let (sim, port) = (&cluster.sim, cluster.sim.port("host-7"));
    let count = async |errors| {
        sim.counters(port, |values| values[SymbolErrors] += errors);
        sleep(INTERVAL).await;
        total(&cluster, port, SymbolErrors)
    };
    sim.counters(port, |values| (values[TransmitData], values[ReceiveErrors]) = (1 << 40, 3));
    assert_eq!(count(70_000).await, 65_535);
    assert_eq!((count(5).await, sim.counts().counter_clears), (65_540, 1));
    assert!(sim.counters(port, |values| values[TransmitData] > 1 << 40 && values[ReceiveErrors] == 3));
    assert!(cluster.master().counters().get(cluster.key(port)).unwrap().saturated.iter().eq([SymbolErrors]));

    sim.counters(port, |values| values[SymbolErrors] = 0);
    assert_eq!((count(4).await, total(&cluster, port, ReceiveErrors)), (65_544, 3));
    sim.reboot(port.node);
    assert_eq!(count(3).await, 65_547);
    sim.counters(port, |values| values[SymbolErrors] = 0);
    cluster.crash("a").await;
    assert_eq!(count(2).await, 65_549);
    assert!((1 << 40..1 << 41).contains(&total(&cluster, port, TransmitData)));
}

#[tokio::test(start_paused = true)]
async fn each_port_is_asked_for_what_it_offers_and_nothing_is_cleared_in_a_pause() {
    let policy =
        Policy { file_partitions: Some(partitions("red=0x10, indx0 : ALL=full;")), ..Policy::default() };
    let sim = weft_sim::Simulator::start(topology::load("tree-32").unwrap(), Default::default());
    let [old, new] = ["host-3", "host-4"].map(|name| sim.port(name));
    let everything = CounterCapabilities::WIDE_TRAFFIC | CounterCapabilities::WIDE_EVERYTHING;
    sim.set_counter_capabilities(old.node, Some(CounterCapabilities::default()));
    sim.set_counter_capabilities(new.node, Some(everything));
    sim.set_counter_capabilities(sim.node("spine-2"), None);
    let cluster = Cluster::alone(sim, policy).await;
    cluster.rest().await;
    cluster.master().pause(waiting()).await.unwrap();
    for port in [old, new] {
        cluster
            .sim
            .counters(port, |values| (values[TransmitData], values[SymbolErrors]) = (1 << 40, 1 << 20));
    }
    sleep(3 * INTERVAL).await;
    let totals = [old, new]
        .map(|port| (total(&cluster, port, TransmitData).ilog2(), total(&cluster, port, SymbolErrors)));
    assert_eq!(totals, [(31, 65_535), (40, 1 << 20)]);
    assert_eq!(total(&cluster, old, TransmitWait), 0);
    assert_eq!((cluster.sim.counts().counter_clears, cluster.sim.refusals()), (0, Vec::new()));
    assert_eq!(cluster.problem_kinds(), [UnreadCounters, Paused, Isolation]);
    assert!(cluster.master().problems().open[0].message.contains("spine-2"));
}
