//! The checks that every cluster makes can fail.

use weft_mad::{AttributeId, Method, Smp, SmpData};
use weft_store::MemoryStore;

use crate::harness::{Cluster, LEASE, config};

#[tokio::test(start_paused = true)]
#[should_panic(expected = "no forwarding loop")]
async fn a_write_that_closes_a_loop_is_caught() {
    let cluster = Cluster::up("tree-32").await;
    let (fabric, lid) = (cluster.sim.fabric(), cluster.sim.port_info(cluster.sim.port("host-30")).lid());
    for (from, to) in [("leaf-1", "spine-0"), ("spine-0", "leaf-1")] {
        let exit = cluster.sim.cable(from, to);
        let mut block = fabric.node(exit.node).switch.as_ref().unwrap().linear.block(0).unwrap();
        block.0[lid.index()] = exit.number.0;
        let set = Smp::lid_routed(Method::SET, AttributeId::LINEAR_FORWARDING_TABLE, 0);
        let switch = cluster.sim.port_info(cluster.sim.port(from)).lid();
        let host = cluster.sim.host(cluster.sim.port("host-5"));
        host.smp(switch, &set.with_data(SmpData::of(&block))).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "one writer")]
async fn a_second_open_gate_is_caught() {
    let cluster = Cluster::up("tree-32").await;
    let port = std::sync::Arc::new(cluster.sim.source(cluster.sim.port("host-16")));
    cluster.launch(config("stray"), MemoryStore::new(), vec![port], |parts| parts).await;
    tokio::time::sleep(LEASE).await;
}
