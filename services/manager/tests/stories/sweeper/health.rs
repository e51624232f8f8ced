//! What is wrong shows steadily, as one problem for each cause, until it ends or is accepted.

use tokio::time::sleep;
use weft_manager::events::EventKind;
use weft_manager::report::ProblemKind::{Drained, FlappingSwitch, LostLink, LostSwitch, Paused};

use crate::harness::{Cluster, MOMENT, ROUND, waiting};

#[tokio::test(start_paused = true)]
async fn a_lost_switch_is_one_problem_until_it_is_back() {
    let cluster = Cluster::up("tree-32").await;
    let spine = cluster.sim.node("spine-1");
    cluster.sim.power_off(spine);
    for _ in 0..3 {
        sleep(ROUND).await;
        assert_eq!(cluster.problem_kinds(), [LostSwitch]);
    }
    assert!(cluster.problems(LostSwitch)[0].message.contains("\"spine-1\""));
    cluster.sim.power_on(spine);
    cluster.rest().await;
    assert_eq!(cluster.problem_kinds(), []);
}

#[tokio::test(start_paused = true)]
async fn a_lost_cable_outlasts_a_failover_until_it_is_accepted() {
    let cluster = Cluster::pair().await;
    cluster.sim.pull(cluster.sim.cable("leaf-3", "spine-1"));
    cluster.settle().await;
    cluster.crash("a").await;
    cluster.settle().await;
    assert_eq!(cluster.problems(LostLink).len(), 1);
    let accepted = cluster.master().accept_problems("tester".into()).await.unwrap();
    assert!(accepted.iter().any(|problem| problem.kind == LostLink));
    cluster.sim.pull(cluster.sim.cable("leaf-5", "spine-2"));
    cluster.settle().await;
    let open = cluster.problems(LostLink);
    assert!(open.len() == 1 && open[0].message.contains("leaf-5"), "{open:?}");
}

#[tokio::test(start_paused = true)]
async fn a_switch_that_keeps_rebooting_is_not_taken_for_its_cables() {
    let cluster = Cluster::up("tree-32").await;
    let spine = cluster.sim.node("spine-1");
    for _ in 0..4 {
        cluster.sim.power_off(spine);
        sleep(4 * MOMENT).await;
        cluster.sim.power_on(spine);
        sleep(4 * MOMENT).await;
    }
    assert_eq!(cluster.problem_kinds(), [FlappingSwitch]);
}

#[tokio::test(start_paused = true)]
async fn a_drain_and_a_pause_show_until_they_end() {
    let cluster = Cluster::up("tree-32").await;
    let cable = cluster.sim.cable("leaf-3", "spine-1");
    cluster.drain(cable, true).await;
    // To pull the cable is what the drain was for.
    cluster.sim.pull(cable);
    cluster.rest().await;
    cluster.master().pause(waiting()).await.unwrap();
    sleep(ROUND).await;
    assert_eq!(cluster.problem_kinds(), [Drained, Paused]);

    cluster.sim.restore(cable);
    cluster.master().resume(waiting()).await.unwrap();
    cluster.drain(cable, false).await;
    cluster.rest().await;
    assert_eq!(cluster.problem_kinds(), []);
}

#[tokio::test(start_paused = true)]
async fn events_that_are_too_many_to_list_are_counted() {
    let cluster = Cluster::up("tree-648").await;
    let (master, switches) = (cluster.master(), 54);
    let mark = master.events().latest();
    cluster.set_uplinks("leaf-0", false);
    sleep(ROUND).await;
    let mut events = master.events().after(mark).events;
    while mark + (events.len() as u64) < master.events().latest() {
        events.extend(master.events().after(mark + events.len() as u64).events);
    }
    let is_listed = |kind: &EventKind| matches!(kind, EventKind::Topology { .. });
    let listed = events.iter().filter(|event| is_listed(&event.kind)).count();
    let (nodes, links) = (630 + switches - 1, 630 + 648);
    let note = format!("{} of {} changes of nodes and links", nodes + links - listed, nodes + links);
    assert!(events.iter().any(|it| it.kind == EventKind::Omitted && it.message.contains(&note)), "{note}");
}
