//! What keeping tenants apart costs: a whole manager on the simulator, in real time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep;
use weft_fabric::{Policy, opensm, topology};
use weft_mad::sa::{PathRecord, Query, SaHeader};
use weft_mad::{Lid, MKey, Method};
use weft_manager::{ChangeOptions, Config, LocalPeers, Manager, Parts};
use weft_sim::{Host, Options, Simulator};
use weft_store::MemoryStore;

const FABRIC: &str = "tree-3456";
/// The flooding host's queries under way.
const FLOOD: usize = 64;
const QUERIES: usize = 2000;

#[tokio::main]
async fn main() {
    let mut policy = Policy::default();
    let open = smps(&start(policy.clone()).await.0);
    (policy.keys.m_key, policy.keys.m_key_per_port) = (MKey(0x1F2E_3D4C_5B6A_7988), true);
    let (simulator, manager) = start(policy).await;
    println!("{FABRIC}: a cold start takes {open} SMPs, and {} with a key for each port", smps(&simulator));

    let guid = simulator.layout().port(simulator.port("host-100")).guid.expect("a host");
    for key in ["0x10", "0x20"] {
        let file =
            opensm::partitions::parse(&format!("tenant={key}, indx0 : {guid}=full;")).expect("a partition");
        let edit = |policy: &mut Policy, _: &_| {
            policy.api_partitions = file.into();
            Ok(())
        };
        manager
            .change_policy(ChangeOptions { wait: true, ..Default::default() }, edit)
            .await
            .expect("a change");
        println!("a host moves to tenant {key} in {} SMPs", smps(&simulator));
    }

    let host = |name| {
        let port = simulator.port(name);
        (Arc::new(simulator.host(port)), simulator.port_info(port).lid())
    };
    let ((asker, own), (flooder, other)) = (host("host-1"), host("host-2"));
    let quiet = median(&asker, path(own, Some(other))).await;
    for (label, query) in
        [("single paths", path(other, Some(own))), ("tables of all its paths", path(other, None))]
    {
        let (mut flood, sent, begun) = (JoinSet::new(), Arc::new(AtomicU64::new(0)), Instant::now());
        for _ in 0..FLOOD {
            let (flooder, query, sent) = (flooder.clone(), query.clone(), sent.clone());
            flood.spawn(async move {
                loop {
                    sent.fetch_add(flooder.ask(query.clone()).await.is_ok().into(), Ordering::Relaxed);
                }
            });
        }
        sleep(Duration::from_millis(500)).await;
        let busy = median(&asker, path(own, Some(other))).await;
        let rate = sent.load(Ordering::Relaxed) as f64 / begun.elapsed().as_secs_f64();
        println!(
            "a path takes {quiet:.0?}, and {busy:.0?} while a host floods with {label} ({rate:.0} answers a second)"
        );
    }
}

async fn start(policy: Policy) -> (Simulator, Manager) {
    // The simulator's delays would each be rounded up to the timer's millisecond.
    let options = Options { hop_latency: Duration::ZERO, answer_time: Duration::ZERO, ..Options::default() };
    let simulator = Simulator::start(topology::load(FABRIC).expect("a fabric"), options);
    let ports = Arc::new(simulator.source(simulator.port("host-0")));
    let parts = Parts { store: Arc::new(MemoryStore::new()), ports, peers: Arc::new(LocalPeers::default()) };
    let manager =
        Manager::start(Config { policy, ..Config::named("bench") }, parts).await.expect("a manager");
    while !(manager.status().serving && manager.snapshot().report.settled) {
        sleep(Duration::from_millis(20)).await;
    }
    (simulator, manager)
}

/// Since the last call.
fn smps(simulator: &Simulator) -> u64 {
    let counts = simulator.take_counts();
    counts.gets + counts.sets
}

fn path(from: Lid, to: Option<Lid>) -> Vec<u8> {
    let record = PathRecord::default().with_slid(from).with_dlid(to.unwrap_or_default()).with_path_count(1);
    let (method, other) =
        to.map_or((Method::GET_TABLE, PathRecord::PATH_COUNT), |_| (Method::GET, PathRecord::DLID));
    SaHeader::new::<PathRecord>(method, Query::new(record, &[PathRecord::SLID, other]).mask).single(&record)
}

/// With a pause before each query, as a real host makes them.
async fn median(host: &Host, query: Vec<u8>) -> Duration {
    let mut waits = Vec::new();
    for _ in 0..QUERIES {
        sleep(Duration::from_millis(1)).await;
        let asked = Instant::now();
        assert_eq!(
            SaHeader::records::<PathRecord>(&host.ask(query.clone()).await.expect("an answer")).len(),
            1
        );
        waits.push(asked.elapsed());
    }
    waits.sort();
    waits[QUERIES / 2]
}
