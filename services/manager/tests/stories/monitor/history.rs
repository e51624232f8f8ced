//! Each worker has the events of all, each once.

use tokio::time::sleep;
use weft_manager::events::EventKind;
use weft_manager::{ChangeOptions, Subject};

use crate::harness::{Cluster, ROUND, config, waiting};

#[tokio::test(start_paused = true)]
async fn who_changed_what_and_who_was_refused_outlasts_two_failovers() {
    let cluster = Cluster::pair().await;
    let (cable, host) = (cluster.sim.cable("leaf-3", "spine-1"), cluster.key(cluster.sim.port("host-7")));
    cluster.drain(cable, true).await;
    for dry_run in [false, true] {
        let change = ChangeOptions { subject: Subject::Link(host), dry_run, ..waiting() };
        let outcome =
            cluster.edit(change, move |policy| policy.ports.entry(host).or_default().drained = true).await;
        assert_eq!(outcome.is_ok(), dry_run);
    }
    cluster.manager("b").events().record(EventKind::Omitted, "at the standby");
    sleep(ROUND).await;
    assert!(cluster.manager("a").events().all().iter().any(|event| event.message == "at the standby"));

    cluster.crash("a").await;
    cluster.settle().await;
    cluster.start(config("a"), "host-0").await;
    cluster.settle().await;
    cluster.crash("b").await;
    cluster.settle().await;
    let events = cluster.master().events().all();
    let ports =
        |kind| Vec::from_iter(events.iter().filter(|it| it.kind.name() == kind).map(|it| it.kind.ports()[0]));
    assert_eq!((ports("change"), ports("refusal")), (vec![cluster.key(cable)], vec![host]));
    assert!(
        events
            .iter()
            .any(|event| event.message.starts_with("tester asked in vain")
                && event.message.contains("cut off"))
    );
}
