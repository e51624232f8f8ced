//! What traps cost, and what they show.

use tokio::time::sleep;
use weft_mad::{AttributeId, Notice, TrapNumber};
use weft_manager::events::{EventKind, TopologyChange};
use weft_manager::report::ProblemKind;

use crate::harness::{Cluster, MOMENT, ROUND};

#[tokio::test(start_paused = true)]
async fn a_new_description_is_read_without_a_sweep_and_stays_text() {
    let cluster = Cluster::up("tree-32").await;
    let mark = cluster.master().events().latest();
    let counts = cluster.reaction(|sim| sim.rename(sim.node("host-20"), "web\x1b[2J\n1")).await;
    assert_eq!((counts.represses, counts.gets_of(AttributeId::NODE_DESCRIPTION), counts.sets), (1, 1, 0));
    assert!(counts.gets < 12, "{counts:?}");
    cluster.check();
    let events = cluster.master().events().after(mark).events;
    assert!(
        events
            .iter()
            .any(|event| matches!(event.kind, EventKind::Trap { number: TrapNumber::LOCAL_CHANGE, .. }))
    );
    let renamed = events
        .iter()
        .find(|it| matches!(it.kind, EventKind::Topology { change: TopologyChange::NodeRenamed, .. }));
    assert!(renamed.unwrap().message.contains("web [2J 1"));
}

#[tokio::test(start_paused = true)]
async fn a_link_failure_is_in_the_event_stream_with_its_sweep() {
    let cluster = Cluster::up("tree-32").await;
    let mark = cluster.master().events().latest();
    let counts = cluster.reaction(|sim| assert!(sim.pull(sim.cable("leaf-3", "spine-1")).is_some())).await;
    let (mut downs, mut written) = (0, 0);
    for event in cluster.master().events().after(mark).events {
        match &event.kind {
            EventKind::Topology { change, .. } => downs += u32::from(*change == TopologyChange::LinkDown),
            EventKind::Sweep { cause, writes, .. } if cause == "trap" => written += writes,
            _ => {}
        }
    }
    assert_eq!((downs, written), (1, counts.sets));
}

#[tokio::test(start_paused = true)]
async fn an_error_storm_is_counted_logged_briefly_and_routed_around_until_it_ends() {
    let cluster = Cluster::up("tree-32").await;
    let (cable, mark) = (cluster.sim.cable("leaf-3", "spine-1"), cluster.master().events().latest());
    cluster.sim.take_counts();
    let notice = Notice::default()
        .with_trap_number(TrapNumber::LINK_INTEGRITY)
        .with_subject_lid(cluster.sim.port_info(cluster.sim.layout().end_port_of(cable)).lid())
        .with_subject_port(cable.number);
    for _ in 0..300 {
        cluster.sim.raise(cable, notice);
        sleep(MOMENT).await;
    }
    assert_eq!(cluster.sim.counts().represses, 300);
    let counted = cluster
        .master()
        .trap_counts()
        .into_iter()
        .find(|count| count.number == TrapNumber::LINK_INTEGRITY)
        .unwrap();
    assert_eq!((counted.port, counted.count), (Some(cluster.key(cable)), 300));
    assert!(cluster.master().events().latest() - mark < 20);
    assert_eq!(cluster.problems(ProblemKind::FlappingLink).len(), 1);
    assert!(!cluster.is_routed_through(cable));
    sleep(6 * ROUND).await;
    assert!(cluster.is_routed_through(cable));
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn key_violations_are_counted_and_cost_no_smp() {
    let cluster = Cluster::up("tree-32").await;
    let host = cluster.sim.port("host-9");
    let raise = |sim: &weft_sim::Simulator| {
        (256..=258)
            .for_each(|number| sim.raise(host, Notice::default().with_trap_number(TrapNumber(number))));
    };
    let counts = cluster.reaction(raise).await;
    assert_eq!((counts.represses, counts.gets_of(AttributeId::NODE_INFO), counts.sets), (3, 0, 0));
    assert_eq!(
        cluster.master().trap_counts().iter().filter(|count| count.port == Some(cluster.key(host))).count(),
        3
    );
}
