//! What a worker brings with it, against what the cluster holds.

use tokio::time::sleep;
use weft_fabric::{LidRange, Policy, topology};
use weft_mad::{Lid, MKey, SubnetPrefix};
use weft_manager::{Concern, Config, Role};
use weft_sim::{Options, Simulator};

use crate::harness::{Cluster, LEASE, config};

#[tokio::test(start_paused = true)]
async fn a_takeover_keeps_the_clusters_policy_and_keys() {
    let mut policy = Policy { subnet_prefix: SubnetPrefix(0xFEC0 << 48), ..Policy::default() };
    (policy.keys.m_key, policy.keys.m_key_protection) = (MKey(77), 2);
    policy.keys.sa_key = Some(weft_mad::SmKey(5));
    let cluster = Cluster::new();
    cluster.start(Config { policy: policy.clone(), ..config("a") }, "host-0").await;
    cluster.settle().await;
    cluster.start(config("b"), "host-16").await;
    cluster.settle().await;
    assert!(
        cluster.status("a").policy_differences.is_empty()
            && !cluster.status("b").policy_differences.is_empty()
    );

    cluster.crash("a").await;
    assert!(cluster.until_serving("b").await < LEASE / 4);
    cluster.settle().await;
    assert_eq!(*cluster.manager("b").snapshot().subnet.policy, policy);
    assert_eq!(cluster.sim.port_info(cluster.sim.port("host-3")).gid_prefix(), policy.subnet_prefix);
}

#[tokio::test(start_paused = true)]
async fn guid2lid_seeds_an_empty_store_and_no_other() {
    let cluster = Cluster::new();
    let guid = cluster.guid("host-7");
    for lid in [500, 600] {
        let lids = [(guid.into(), LidRange::single(Lid(lid)))].into();
        cluster.start(Config { lids, ..config("a") }, "host-0").await;
        cluster.settle().await;
        assert_eq!(cluster.lids()[&guid].base, Lid(500));
        cluster.crash("a").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_on_another_fabric_leads_only_when_told_to() {
    let home = Cluster::pair().await;
    home.crash("a").await;
    home.crash("b").await;
    let mut fabric = topology::load("tree-32").unwrap();
    let ids: Vec<_> = fabric.nodes().map(|(id, _)| id).collect();
    for id in ids {
        let node = fabric.node_mut(id);
        node.info.set_node_guid(weft_mad::NodeGuid(!node.info.node_guid().0));
        node.info.set_port_guid(weft_mad::PortGuid(!node.info.port_guid().0));
        node.ports.iter_mut().filter_map(|port| port.guid.as_mut()).for_each(|guid| guid.0 = !guid.0);
    }
    let fabric = weft_fabric::Fabric::from_slots(fabric.slots().to_vec(), fabric.local);
    let mut away = Cluster::on(Simulator::start(fabric, Options::default()));
    away.store = home.store.clone();

    away.start(config("c"), "host-0").await;
    sleep(10 * LEASE).await;
    assert_eq!((away.role("c"), away.sim.counts().sets), (Role::Offline, 0));
    assert!(away.status("c").concerns[&Concern::OtherFabric].contains("--accept-other-fabric"));

    away.crash("c").await;
    away.start(Config { accept_other_fabric: true, ..config("c") }, "host-0").await;
    assert_eq!(away.settle().await, "c");
}

#[tokio::test(start_paused = true)]
async fn a_switch_that_is_still_booting_is_not_taken_for_another_fabric() {
    let cluster = Cluster::pair().await;
    cluster.crash("a").await;
    cluster.crash("b").await;
    let leaf = cluster.sim.node("leaf-0");
    cluster.sim.set_silent(leaf, true);
    cluster.start(config("a"), "host-0").await;
    sleep(4 * LEASE).await;
    assert!(cluster.status("a").concerns[&Concern::OtherFabric].contains("no node answers"));
    cluster.sim.set_silent(leaf, false);
    assert!(cluster.until_serving("a").await < 2 * LEASE);
}
