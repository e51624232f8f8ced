//! What reading every port's counters costs, and what it costs a repair: a whole manager on the simulator, in real time.
//! An argument gives another number of hosts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use weft_fabric::{PortId, topology};
use weft_mad::Counter;
use weft_manager::counters::{Counters, PortCounts};
use weft_manager::{Config, LocalPeers, Manager, Parts};
use weft_sim::{Options, Simulator};
use weft_store::MemoryStore;

const HOSTS: usize = 11_664;
const REPAIRS: usize = 15;
/// What a busy link of 400 Gb/s counts in a second, so that samples take the room that they would.
const TRAFFIC: [(Counter, u64); 5] = [
    (Counter::TransmitData, 12_000_000_000),
    (Counter::ReceiveData, 12_000_000_000),
    (Counter::TransmitPackets, 12_000_000),
    (Counter::ReceivePackets, 12_000_000),
    (Counter::TransmitWait, 50_000_000),
];

#[tokio::main]
async fn main() {
    let hosts = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(HOSTS);
    // The simulator's delays would each be rounded up to the timer's millisecond.
    let options = Options { hop_latency: Duration::ZERO, answer_time: Duration::ZERO, ..Options::default() };
    let simulator = Simulator::start(topology::generate::tree(hosts), options);
    let layout = simulator.layout();
    for (port, _) in layout.ports().filter(|(_, port)| port.peer.is_some()) {
        TRAFFIC.into_iter().for_each(|(counter, rate)| simulator.set_counter_rate(port, counter, rate));
    }
    let (store, ports) = (Arc::new(MemoryStore::new()), Arc::new(simulator.source(simulator.local())));
    let parts = Parts { store, ports, peers: Arc::new(LocalPeers::default()) };
    let manager = Manager::start(Config::named("bench"), parts).await.expect("a manager");

    let (first, second) = (next_round(&manager).await, next_round(&manager).await);
    let round = second.round.expect("a round");
    assert_eq!((round.ports_read, round.ports_unread), (2 * layout.links().count(), 0));
    let [once, twice] = [first, second].map(|counters| counters.size() as f64 / round.ports_read as f64);
    println!(
        "{hosts} hosts: {} ports read in {:.1?}; {:.0} bytes for each sample of a port, of which {} are kept, and \
         {once:.0} for its totals",
        round.ports_read,
        round.duration,
        twice - once,
        PortCounts::SAMPLES
    );

    let is_trunk =
        |ends: &(PortId, PortId)| [ends.0, ends.1].iter().all(|end| layout.node(end.node).is_switch());
    let cable = layout.links().find(is_trunk).expect("a cable between switches").0;
    // By whether counters were being read when the cable was pulled.
    let mut times = [Vec::new(), Vec::new()];
    while times.iter().any(|times| times.len() < REPAIRS) {
        let reads = simulator.counts().counter_reads;
        sleep(Duration::from_millis(200)).await;
        let times = &mut times[usize::from(simulator.counts().counter_reads > reads)];
        if times.len() < REPAIRS {
            times.push(until_written(&manager, || simulator.pull(cable)).await);
            until_written(&manager, || simulator.restore(cable)).await;
        }
    }
    let [idle, reading] = times.map(|mut times| *times.select_nth_unstable(REPAIRS / 2).1);
    let ratio = reading.as_secs_f64() / idle.as_secs_f64();
    println!(
        "The median of {REPAIRS} repairs: {idle:.1?} between readings, {reading:.1?} during one ({ratio:.2} times)"
    );
}

async fn next_round(manager: &Manager) -> Counters {
    let before = manager.counters().round;
    while manager.counters().round == before {
        sleep(Duration::from_millis(50)).await;
    }
    manager.counters()
}

async fn until_written(manager: &Manager, disturb: impl FnOnce() -> Option<PortId>) -> Duration {
    let (links, mut published, start) =
        (manager.snapshot().report.counts.active_links, manager.published(), Instant::now());
    disturb();
    let is_done =
        |(): &()| manager.snapshot().report.settled && manager.snapshot().report.counts.active_links != links;
    published.wait_for(is_done).await.expect("a manager");
    start.elapsed()
}
