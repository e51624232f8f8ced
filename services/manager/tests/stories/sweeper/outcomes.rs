//! A command's outcome is its own, and neither commands nor repairs starve.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use weft_fabric::Policy;
use weft_fabric::policy::Selector;
use weft_mad::{AttributeId, PKey, Status, VirtualLanes};
use weft_manager::{ChangeOptions, Outcome, Subject};
use weft_sim::{Fault, Reaction};

use crate::harness::{Cluster, MOMENT, forced, partitions, waiting};

/// Makes `host` the only member of the partition `key`.
async fn admit(cluster: &Cluster, key: u16, host: &str) -> Outcome {
    let guid = cluster.guid(host);
    let subject = Subject::Partition { key: PKey(key), members: vec![Selector::Port(guid)] };
    let new = partitions(&format!("p{key}={key}: {guid}=full;"));
    let edit = move |policy: &mut Policy| {
        new.iter().for_each(|(&key, partition)| policy.api_partitions.insert(key, partition.clone()));
    };
    cluster.edit(ChangeOptions { subject, ..waiting() }, edit).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_port_that_refuses_a_write_fails_its_own_command_and_no_other() {
    let cluster = Cluster::up("tree-32").await;
    let refuse = Reaction::Refuse(Status::INVALID_FIELD);
    let fault = cluster.sim.inject(Fault::sets(cluster.sim.node("host-9"), AttributeId::PKEY_TABLE, refuse));
    for _ in 0..2 {
        let outcome = admit(&cluster, 0x10, "host-9").await;
        assert!(!outcome.applied);
        assert!(outcome.unmet.len() == 1 && outcome.unmet[0].contains("\"host-9\""), "{:?}", outcome.unmet);
        assert!(outcome.unmet[0].contains("refuses its P_Keys"), "{:?}", outcome.unmet);
        assert!(admit(&cluster, 0x11, "host-20").await.applied);
    }
    assert!(cluster.drain(cluster.sim.cable("leaf-2", "spine-1"), true).await.applied);

    cluster.sim.mend(fault);
    let outcome = admit(&cluster, 0x10, "host-9").await;
    assert!(outcome.applied && !outcome.changed);
    assert!(cluster.pkeys("host-9").contains(&0x8010));
}

#[tokio::test(start_paused = true)]
async fn while_paused_a_command_is_applied_only_if_its_ports_show_it_already() {
    let cluster = Cluster::up("tree-32").await;
    assert!(admit(&cluster, 0x10, "host-9").await.applied);
    assert!(cluster.master().pause(waiting()).await.unwrap().applied);
    for _ in 0..2 {
        let outcome = admit(&cluster, 0x11, "host-20").await;
        assert!(!outcome.applied && outcome.unmet[0].contains("paused"), "{:?}", outcome.unmet);
        assert!(admit(&cluster, 0x10, "host-9").await.applied);
    }
    assert!(cluster.master().resume(waiting()).await.unwrap().applied);
    assert!(cluster.pkeys("host-20").contains(&0x8011));
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_resets_links_across_the_fabric_needs_force() {
    let cluster = Cluster::up("tree-32").await;
    let edit = |policy: &mut Policy| policy.link.max_operational_vls = VirtualLanes::ONE;
    let refusal = cluster.edit(waiting(), edit).await.unwrap_err().to_string();
    assert!(refusal.contains("takes 64 links down"), "{refusal}");
    cluster.rest().await;
    assert_eq!(cluster.sim.counts().link_resets, 0);
    assert!(cluster.edit(forced(), edit).await.unwrap().applied);
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn changes_that_wait_together_are_stored_and_written_together() {
    let cluster = Cluster::up("tree-32").await;
    let before = cluster.store.revision();
    let hosts = Vec::from_iter((1..32).map(|number| format!("host-{number}")));
    let outcomes = join_all(hosts.iter().zip(1..).map(|(host, key)| admit(&cluster, key, host))).await;
    assert!(outcomes.iter().all(|outcome| outcome.applied));
    assert!(cluster.store.revision() - before < 8, "{} writes", cluster.store.revision() - before);
}

#[tokio::test(start_paused = true)]
async fn a_rolling_reboot_does_not_hold_up_a_change() {
    let cluster = Cluster::up("tree-648").await;
    cluster.sim.configure(|options| options.answer_time = Duration::from_millis(1));
    let reboots = async {
        for number in (100..600).cycle() {
            cluster.sim.reboot(cluster.sim.node(&format!("host-{number}")));
            sleep(Duration::from_millis(20)).await;
        }
    };
    let change = async {
        sleep(MOMENT).await;
        let start = Instant::now();
        (admit(&cluster, 0x10, "host-9").await, start.elapsed())
    };
    tokio::select! {
        () = reboots => unreachable!(),
        (outcome, time) = change => assert!(outcome.applied && time < Duration::from_secs(5), "{time:?} {outcome:?}"),
    }
}

/// In virtual time, from the pull of a cable until no route leads into it.
async fn repair_time(cluster: &Cluster, leaf: &str) -> Duration {
    let cable = cluster.sim.cable(leaf, "spine-1");
    sleep(Duration::from_millis(50)).await;
    cluster.sim.pull(cable);
    cluster.until("the repair", |cluster| !cluster.is_routed_through(cable)).await
}

#[tokio::test(start_paused = true)]
async fn a_repair_goes_before_a_plan_and_a_full_sweep() {
    let cluster = Cluster::up("tree-648").await;
    cluster.sim.configure(|options| options.answer_time = Duration::from_millis(1));
    let (master, start) = (cluster.master(), Instant::now());
    master.plan().await.unwrap();
    let plan_time = start.elapsed();
    let alone = repair_time(&cluster, "leaf-3").await;
    assert!(plan_time > 5 * alone, "{plan_time:?} {alone:?}");
    cluster.rest().await;

    let (plan, behind_plan) = tokio::join!(master.plan(), repair_time(&cluster, "leaf-4"));
    cluster.rest().await;
    let (sweep, behind_sweep) =
        tokio::join!(master.sweep("tester".into(), true), repair_time(&cluster, "leaf-5"));
    assert!(plan.is_ok() && sweep.is_ok());
    assert!(
        behind_plan.max(behind_sweep) < alone + plan_time / 5,
        "{alone:?} {behind_plan:?} {behind_sweep:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_fabric_is_not_settled_while_a_repair_runs() {
    let cluster = Cluster::up("tree-32").await;
    cluster.sim.configure(|options| options.answer_time = Duration::from_millis(5));
    let cable = cluster.sim.cable("leaf-3", "spine-1");
    cluster.sim.pull(cable);
    cluster.until("the trap", |cluster| !cluster.master().is_settled()).await;
    cluster.until("rest", |cluster| cluster.master().is_settled()).await;
    cluster.check();
}

#[tokio::test(start_paused = true)]
async fn a_member_whose_switch_port_has_no_room_for_the_key_is_named() {
    let cluster = Cluster::up("tree-32").await;
    for key in 1..32 {
        assert!(admit(&cluster, key, "host-9").await.applied);
    }
    let outcome = admit(&cluster, 32, "host-9").await;
    assert!(!outcome.applied && outcome.unmet[0].contains("host-9"), "{:?}", outcome.unmet);
    assert!(admit(&cluster, 33, "host-20").await.applied);
}

#[tokio::test(start_paused = true)]
async fn a_partition_is_not_applied_without_its_broadcast_group() {
    let mut fabric = weft_fabric::topology::load("tree-32").unwrap();
    let (switch, _) = fabric.switches().next().unwrap();
    fabric.node_mut(switch).switch.as_mut().unwrap().info.as_mut().unwrap().set_multicast_fdb_cap(2);
    let cluster = Cluster::up_on(fabric, Policy::default()).await;
    let create = async |key: u16| {
        let new = partitions(&format!("p{key}={key}, ipoib: ALL_CAS=full;")).get(&PKey(key)).unwrap().clone();
        let change = ChangeOptions {
            subject: Subject::Partition { key: PKey(key), members: Vec::new() },
            ..waiting()
        };
        cluster.edit(change, move |policy| policy.api_partitions.insert(PKey(key), new)).await.unwrap()
    };
    assert!(create(1).await.applied);
    for _ in 0..2 {
        let outcome = create(2).await;
        assert!(!outcome.applied && outcome.unmet[0].contains("MLID"), "{:?}", outcome.unmet);
        assert!(create(1).await.applied);
    }
}
