//! What traps cost, and what they show.

use tokio::time::sleep;
use weft_mad::{AttributeId, Notice, TrapNumber};
use weft_manager::events::{EventKind, TopologyChange};
use weft_manager::report::ProblemKind;

use crate::rig::{MOMENT, ROUND, Rig};

#[tokio::test(start_paused = true)]
async fn a_new_description_is_read_without_a_sweep_and_stays_text() {
    let rig = Rig::up("tree-32").await;
    let mark = rig.manager.events().latest();
    let counts = rig.reaction(|sim| sim.rename(sim.node("host-20"), "web\x1b[2J\n1")).await;
    assert_eq!((counts.represses, counts.gets_of(AttributeId::NODE_DESCRIPTION), counts.sets), (1, 1, 0));
    assert!(counts.gets < 12, "{counts:?}");
    rig.check();
    let events = rig.manager.events().after(mark).events;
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
    let rig = Rig::up("tree-32").await;
    let mark = rig.manager.events().latest();
    let counts = rig.reaction(|sim| assert!(sim.pull(sim.cable("leaf-3", "spine-1")).is_some())).await;
    let (mut downs, mut written) = (0, 0);
    for event in rig.manager.events().after(mark).events {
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
    let rig = Rig::up("tree-32").await;
    let (cable, mark) = (rig.sim.cable("leaf-3", "spine-1"), rig.manager.events().latest());
    rig.sim.take_counts();
    let notice = Notice::default()
        .with_trap_number(TrapNumber::LINK_INTEGRITY)
        .with_subject_lid(rig.sim.port_info(rig.sim.layout().end_port_of(cable)).lid())
        .with_subject_port(cable.number);
    for _ in 0..300 {
        rig.sim.raise(cable, notice);
        sleep(MOMENT).await;
    }
    assert_eq!(rig.sim.counts().represses, 300);
    let counted = rig
        .manager
        .trap_counts()
        .into_iter()
        .find(|count| count.number == TrapNumber::LINK_INTEGRITY)
        .unwrap();
    assert_eq!((counted.port, counted.count), (Some(rig.key(cable)), 300));
    assert!(rig.manager.events().latest() - mark < 20);
    assert_eq!(rig.problems(ProblemKind::FlappingLink).len(), 1);
    assert!(!rig.is_routed_through(cable));
    sleep(6 * ROUND).await;
    assert!(rig.is_routed_through(cable));
    rig.check();
}

#[tokio::test(start_paused = true)]
async fn key_violations_are_counted_and_cost_no_smp() {
    let rig = Rig::up("tree-32").await;
    let host = rig.sim.port("host-9");
    let raise = |sim: &weft_sim::Simulator| {
        (256..=258)
            .for_each(|number| sim.raise(host, Notice::default().with_trap_number(TrapNumber(number))));
    };
    let counts = rig.reaction(raise).await;
    assert_eq!((counts.represses, counts.gets_of(AttributeId::NODE_INFO), counts.sets), (3, 0, 0));
    assert_eq!(rig.manager.trap_counts().iter().filter(|count| count.port == Some(rig.key(host))).count(), 3);
}
