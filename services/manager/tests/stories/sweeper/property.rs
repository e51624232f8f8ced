//! After any run of faults and repairs, the model is what a fresh discovery finds, and the tables verify.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;
use weft_fabric::Policy;
use weft_manager::report::ProblemKind;
use weft_sim::{Options, Simulator};

use crate::harness::{Cluster, ROUND, cables, lids};

async fn run(seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let spec = *["tree-32", "tree3-16", "torus-3x3", "irregular-24-mixed"].choose(&mut random).unwrap();
    let cluster = Cluster::up(spec).await;
    let (layout, before) = (cluster.sim.layout(), lids(&cluster.sim.fabric()));
    let own = [cluster.sim.local(), layout.port(cluster.sim.local()).peer.unwrap()];
    let links: Vec<_> = layout.links().map(|(port, _)| port).filter(|port| !own.contains(port)).collect();
    let nodes: Vec<_> =
        layout.nodes().map(|(id, _)| id).filter(|&id| own.iter().all(|it| it.node != id)).collect();
    let (trap_loss, loss) =
        (*[0.0, 0.5].choose(&mut random).unwrap(), *[0.0, 0.03].choose(&mut random).unwrap());
    cluster.sim.configure(|options| (options.trap_loss, options.loss) = (trap_loss, loss));

    let (mut pulled, mut off) = (Vec::new(), Vec::new());
    for _ in 0..random.random_range(1..30) {
        let (link, node) = (*links.choose(&mut random).unwrap(), *nodes.choose(&mut random).unwrap());
        match random.random_range(0..7) {
            0 | 1 => pulled.extend(cluster.sim.pull(link).map(|_| link)),
            2 => {
                pulled.drain(pulled.len() / 2..).for_each(|link| assert!(cluster.sim.restore(link).is_some()))
            }
            3 => {
                cluster.sim.power_off(node);
                off.push(node);
            }
            4 => off.drain(off.len() / 2..).for_each(|node| cluster.sim.power_on(node)),
            5 => cluster.sim.reboot(node),
            _ => {
                let other = *links.choose(&mut random).unwrap();
                let fabric = cluster.sim.layout();
                let ends = [link, other].map(|port| fabric.port(port).peer.unwrap());
                let are_trunks =
                    [link, other, ends[0], ends[1]].iter().all(|end| fabric.node(end.node).is_switch());
                if are_trunks && link != other && ends[0] != other {
                    cluster.sim.connect(link, ends[1]);
                    cluster.sim.connect(other, ends[0]);
                }
            }
        }
        // From the middle of a repair to long after it.
        sleep(Duration::from_micros(10u64.pow(random.random_range(1..8)))).await;
    }
    cluster.sim.configure(|options| options.loss = 0.0);
    sleep(3 * ROUND).await;
    cluster.rest().await;
    cluster.check();
    assert_eq!(cluster.problems(ProblemKind::DuplicateGuid), []);
    assert!(lids(&cluster.sim.fabric()).iter().all(|(guid, range)| before[guid] == *range));

    let newcomer = Simulator::start(cluster.sim.fabric(), Options::default());
    let fresh = Cluster::alone(newcomer, Policy::default()).await;
    fresh.rest().await;
    assert_eq!(
        cables(fresh.master().snapshot().subnet.fabric()),
        cables(cluster.master().snapshot().subnet.fabric())
    );
}

#[test]
fn the_incremental_model_equals_a_fresh_discovery() {
    for_each_seed(40, run);
}

/// Runs the first `count` seeds, each in a virtual time of its own. `WEFT_SEEDS=FIRST..END` runs others.
pub fn for_each_seed(count: u64, run: impl AsyncFn(u64)) {
    let range = std::env::var("WEFT_SEEDS").unwrap_or(format!("0..{count}"));
    let (first, end) = range.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(run(seed));
    }
}
