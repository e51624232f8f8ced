//! Cold starts on fabrics that are slow, lossy or partly silent.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use weft_fabric::topology::{self, Builder};
use weft_fabric::{Fabric, Policy};
use weft_sim::{Counts, Options, Simulator};

use crate::harness::Cluster;

fn tree() -> Fabric {
    topology::load("tree-72").unwrap()
}

/// Returns the time to the last Set.
async fn cold_start(sim: Simulator) -> (Duration, Counts, Cluster) {
    let (start, last_set) = (Instant::now(), Arc::new(Mutex::new(Instant::now())));
    let noted = last_set.clone();
    sim.observe(move |_, write| *noted.lock() = write.at);
    let cluster = Cluster::alone(sim, Policy::default()).await;
    cluster.rest().await;
    (*last_set.lock() - start, cluster.sim.counts(), cluster)
}

#[tokio::test(start_paused = true)]
async fn a_slow_switch_among_quick_ones_is_neither_overrun_nor_written_twice() {
    // All probes of the parallel cables meet in the slow switch, before anyone knows that they do.
    let mut builder = Builder::new();
    let [near, slow] = ["near", "slow"].map(|name| builder.switch(name, 36));
    let hosts = [near, slow].map(|switch| builder.hosts(switch, 18));
    (0..18).for_each(|_| _ = builder.cable(near, slow));
    builder.local(hosts[0][0]);
    let fabric = builder.finish();

    let (_, quick, _) = cold_start(Simulator::start(fabric.clone(), Options::default())).await;
    for micros in [200, 2_000, 9_000] {
        let sim = Simulator::start(fabric.clone(), Options::default());
        sim.slow_down(sim.node("slow"), Duration::from_micros(micros));
        let (_, counts, cluster) = cold_start(sim).await;
        cluster.check();
        assert_eq!((counts.vl15_overflows, counts.sets), (0, quick.sets), "{micros} µs");
    }
}

#[tokio::test(start_paused = true)]
async fn the_window_opens_where_every_node_is_slow() {
    let answer_time = Duration::from_millis(2);
    let (time, counts, cluster) =
        cold_start(Simulator::start(tree(), Options { answer_time, ..Options::default() })).await;
    cluster.check();
    assert_eq!(counts.vl15_overflows, 0);
    let with_four = answer_time * (counts.gets + counts.sets) as u32 / 4;
    assert!(time < with_four * 2 / 3, "{time:?}, where four at a time take {with_four:?}");
}

#[tokio::test(start_paused = true)]
async fn lost_packets_cost_far_less_than_a_timeout_each() {
    let sim = Simulator::start(tree(), Options { loss: 0.005, ..Options::default() });
    let (time, counts, cluster) = cold_start(sim).await;
    cluster.check();
    assert!(counts.lost >= 10 && time < Duration::from_millis(400), "{time:?} for {} losses", counts.lost);
}

#[tokio::test(start_paused = true)]
async fn silent_hosts_wait_out_their_timeouts_side_by_side() {
    let time_with = async |silent: usize| {
        let sim = Simulator::start(tree(), Options::default());
        (1..=silent).for_each(|host| sim.set_silent(sim.node(&format!("host-{host}")), true));
        cold_start(sim).await.0
    };
    let (one, many) = (time_with(1).await, time_with(40).await);
    assert!(many < one * 2, "{one:?} with one, and {many:?} with 40");
}
