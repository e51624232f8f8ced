//! An M_Key for each port.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::sleep;
use weft_fabric::{Policy, topology};
use weft_mad::{KeyRule, MKey, PKey, PortNumber, Priority};
use weft_manager::report::ProblemKind;
use weft_manager::{Config, Role};
use weft_store::backup;

use super::{SECRET, keyed, pair};
use crate::harness::{Cluster, LEASE, config, partitions, waiting};

const NEW_SECRET: MKey = MKey(0x2A3B_4C5D_6E7F_8091);

async fn assert_keyed(cluster: &Cluster, rule: &KeyRule) {
    cluster.rest().await;
    cluster.settle().await;
    let fabric = cluster.sim.fabric();
    for (id, port) in fabric.end_ports() {
        let info = cluster.sim.port_info(id);
        assert!(info.m_key() == rule.key(port.guid), "{} has another key", fabric.describe(id));
        assert_eq!(info.m_key_protection() == 2, rule.differs_by_port(), "{}", fabric.describe(id));
    }
    assert_eq!(cluster.problems(ProblemKind::SilentNode), []);
}

async fn apply(cluster: &Cluster, given: Policy) {
    assert!(
        cluster
            .edit(waiting(), move |policy| *policy = policy.configured_like(&given))
            .await
            .unwrap()
            .applied
    );
}

#[tokio::test(start_paused = true)]
async fn a_cold_start_costs_at_most_a_fifth_more() {
    let mut costs = Vec::new();
    for policy in [Policy::default(), keyed(SECRET)] {
        let cluster = Cluster::up_on(topology::load("tree-128").unwrap(), policy).await;
        costs.push(cluster.sim.counts().gets + cluster.sim.counts().sets);
    }
    assert!(costs[1] * 5 <= costs[0] * 6, "{costs:?}");
}

#[tokio::test(start_paused = true)]
async fn keys_outlast_a_failover_a_rotation_that_a_host_misses_and_the_way_back() {
    let cluster = pair(keyed(SECRET)).await;
    assert_keyed(&cluster, &KeyRule::PerPort(SECRET)).await;
    let away = cluster.sim.port("host-7");
    cluster.sim.pull(away);
    cluster.settle().await;
    apply(&cluster, keyed(NEW_SECRET)).await;
    cluster.crash("a").await;
    cluster.until_serving("b").await;
    cluster.sim.restore(away);
    assert_keyed(&cluster, &KeyRule::PerPort(NEW_SECRET)).await;
    apply(&cluster, Policy::default()).await;
    assert_keyed(&cluster, &KeyRule::Shared(MKey::NONE)).await;
}

#[tokio::test(start_paused = true)]
async fn locked_ports_are_found_again_after_a_restore_into_another_store() {
    let first = pair(keyed(SECRET)).await;
    let text = String::from_utf8(backup::format(&backup::load(&first.store).await.unwrap())).unwrap();
    let lids = first.lids();
    first.crash("b").await;
    first.crash("a").await;
    let second = Cluster::on(first.sim.clone());
    backup::restore(Arc::new(second.store.client()), &backup::parse(&text).unwrap(), false).await.unwrap();
    second.start(config("c"), "host-20").await;
    assert_keyed(&second, &KeyRule::PerPort(SECRET)).await;
    assert_eq!(second.lids(), lids);
}

#[tokio::test(start_paused = true)]
async fn a_locked_host_is_found_at_another_port_and_learns_no_key_of_the_host_that_was_there() {
    let cluster = pair(keyed(SECRET)).await;
    let hosts = ["host-5", "host-9"].map(|host| cluster.sim.port(host));
    let rogues = hosts.map(|port| cluster.sim.rogue(port));
    let sockets = hosts.map(|port| cluster.sim.pull(port).unwrap());
    cluster.settle().await;
    cluster.sim.connect(hosts[0], sockets[1]);
    cluster.sim.connect(hosts[1], sockets[0]);
    assert_keyed(&cluster, &KeyRule::PerPort(SECRET)).await;
    for (rogue, other) in rogues.iter().zip([hosts[1], hosts[0]]) {
        assert!(!rogue.keys().contains(&cluster.sim.port_info(other).m_key()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fabric_that_another_manager_has_keyed_is_taken_over_from_its_files() {
    let cluster = Cluster::new();
    let layout = cluster.sim.layout();
    let theirs = |port| MKey(layout.port(port).guid.unwrap().0.rotate_left(17));
    layout.end_ports().for_each(|(port, _)| cluster.sim.lock(port, theirs(port), 2, 0));
    let guid = |port| layout.port(layout.end_port_of(port)).guid.unwrap();
    let both_ways = layout.links().flat_map(|(one, other)| [(one, other), (other, one)]);
    let config = Config {
        policy: keyed(SECRET),
        foreign_keys: Arc::new(layout.end_ports().map(|(port, _)| (guid(port), theirs(port))).collect()),
        foreign_neighbors: both_ways.map(|(near, far)| ((guid(near), near.number), guid(far))).collect(),
        ..config("a")
    };
    cluster.start(config, "host-0").await;
    assert_keyed(&cluster, &KeyRule::PerPort(SECRET)).await;
}

#[tokio::test(start_paused = true)]
async fn no_key_that_a_host_ever_sees_opens_another_port_though_a_shared_one_does() {
    let mut shared = keyed(SECRET);
    (shared.keys.m_key_per_port, shared.keys.m_key_protection) = (false, 2);
    for (policy, opens) in [(shared, true), (keyed(SECRET), false)] {
        let cluster = Cluster::new();
        let own = cluster.sim.port("host-5");
        let rogue = cluster.sim.rogue(own);
        for (name, host) in [("a", "host-0"), ("b", "host-16")] {
            cluster.start(Config { policy: policy.clone(), ..config(name) }, host).await;
            cluster.settle().await;
        }
        cluster.crash("a").await;
        cluster.sim.reboot(own.node);
        cluster.settle().await;
        let (fabric, seen) =
            (cluster.sim.fabric(), BTreeSet::from_iter(rogue.keys().iter().map(|key| key.0)));
        let mut others = fabric.end_ports().filter(|&(port, _)| port != own);
        assert_eq!(others.any(|(port, _)| seen.contains(&cluster.sim.port_info(port).m_key().0)), opens);
        assert_eq!(seen.contains(&SECRET.0), opens);
        let victim = cluster.lids()[&cluster.guid("host-9")].base;
        assert_eq!(rogue.rewrite(victim, PortNumber(0), &[PKey(0xFFFF), PKey(0x8666)]).await, opens);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenants_subnet_manager_takes_nothing_and_is_named() {
    let tenant = Cluster::new().guid("host-5");
    let file_partitions =
        Some(partitions(&format!("Default=0x7fff : ALL=full; red=0x10, indx0 : {tenant}=full;")));
    let cluster = pair(Policy { file_partitions, ..keyed(SECRET) }).await;
    let (lids, rogue) = (cluster.lids(), Cluster::on(cluster.sim.clone()));
    let mut policy = Policy { priority: Priority(15), ..Policy::default() };
    policy.keys.m_key = cluster.sim.port_info(cluster.sim.port("host-5")).m_key();
    rogue.start(Config { policy, ..config("rogue") }, "host-5").await;
    for _ in 0..40 {
        sleep(LEASE).await;
        assert_eq!(cluster.role("a"), Role::Master);
    }
    assert!(cluster.problems_of("a", ProblemKind::OtherManager).iter().any(|it| it.contains("host-5")));
    assert!(cluster.resolves("host-9").await);
    let others = |mut lids: BTreeMap<_, _>| lids.remove(&tenant).map(|_| lids);
    assert_eq!(others(cluster.lids()), others(lids));
}

#[tokio::test(start_paused = true)]
async fn a_rebooted_switch_is_soon_back_with_keys_or_without_even_if_it_is_the_masters_own() {
    for switch in ["leaf-0", "leaf-1", "leaf-4", "spine-0"] {
        for policy in [Policy::default(), keyed(SECRET)] {
            let cluster = pair(policy).await;
            cluster.sim.reboot(cluster.sim.node(switch));
            let delay = cluster.until("a sound fabric", |cluster| cluster.sim.verify().is_ok()).await;
            assert!(delay < LEASE / 2, "{switch}: {delay:?}");
        }
    }
}
