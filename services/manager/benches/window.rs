//! Cold starts with the default window and with fixed ones, where each node takes 200 µs for an answer. They run in
//! virtual time, so the figures are the same on every machine, and leave out all computing. Arguments name fabrics.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use weft_fabric::topology;
use weft_manager::{Compute, Config, LocalPeers, Manager, Parts};
use weft_port::Limits;
use weft_sim::{Counts, Options, Simulator, check};
use weft_store::MemoryStore;
use weft_tests::table::Table;

const FABRICS: [&str; 3] = ["tree-648", "tree-3456", "dragonfly-1056"];
const ANSWER_TIME: Duration = Duration::from_micros(200);
const FIXED_WINDOWS: [usize; 6] = [4, 16, 32, 64, 256, 1024];
/// How much longer than the best fixed window the default may take.
const TOLERANCE: f64 = 1.1;

fn main() {
    let mut fabrics = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    if fabrics.is_empty() {
        fabrics.extend(FABRICS.map(String::from));
    }
    let mut table =
        Table::new("A cold start with slow nodes", ["Fabric", "Window", "Seconds", "SMPs", "Overflows"]);
    let mut worst: f64 = 0.0;
    for spec in &fabrics {
        let mut measure = |window: String, limits| {
            let (time, counts) = cold_start(spec, limits);
            let (seconds, smps) = (time.as_secs_f64(), counts.gets + counts.sets + counts.vl15_overflows);
            table.push([
                spec.clone(),
                window,
                format!("{seconds:.3}"),
                smps.to_string(),
                counts.vl15_overflows.to_string(),
            ]);
            seconds
        };
        let default = measure("default".into(), Limits::default());
        for size in FIXED_WINDOWS {
            let limits = Limits { outstanding: size, least_outstanding: size, ..Limits::default() };
            worst = worst.max(default / measure(size.to_string(), limits));
        }
    }
    println!("{table}\nThe default takes at most {worst:.2} times as long as the best fixed window.");
    assert!(worst <= TOLERANCE);
}

/// The time from the worker's start to its last Set, and the SMPs until it has settled.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn cold_start(spec: &str, limits: Limits) -> (Duration, Counts) {
    let options = Options { answer_time: ANSWER_TIME, ..Options::default() };
    let simulator = Simulator::start(topology::load(spec).expect("a fabric"), options);
    let (start, last_set) = (Instant::now(), Arc::new(Mutex::new(Instant::now())));
    let noted = last_set.clone();
    simulator.observe(move |_, write| *noted.lock() = write.at);

    let mut config = Config { limits, ..Config::named("bench") };
    config.timing.compute = Compute::Inline;
    let ports = Arc::new(simulator.source(simulator.local()));
    let parts = Parts { store: Arc::new(MemoryStore::new()), ports, peers: Arc::new(LocalPeers::default()) };
    let manager = Manager::start(config, parts).await.expect("a manager");
    while !(manager.status().serving && manager.snapshot().report.settled) {
        sleep(Duration::from_millis(10)).await;
    }
    check::all(&simulator.fabric()).expect("a working fabric");
    (*last_set.lock() - start, simulator.counts())
}
