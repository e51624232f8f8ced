//! Every host joins the broadcast group at the same moment, as after a power cut: a whole manager on the simulator,
//! in real time, with each real store. An argument gives another number of hosts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep;
use weft_fabric::{PortId, topology};
use weft_mad::sa::{JoinState, MemberRecord, SaHeader};
use weft_mad::{Gid, Lid, Method, PKey};
use weft_manager::{Config, LocalPeers, Manager, Parts};
use weft_sim::{Host, Options, Simulator, check};
use weft_store::{EtcdConfig, EtcdStore, FileStore, Store};
use weft_tests::etcd::Etcd;

const HOSTS: usize = 10_000;
const BROADCAST: Gid = Gid(0xFF12_401B_FFFF_0000_0000_0000_FFFF_FFFF);
/// The components that IPoIB gives.
const MASK: u64 = 0x10083;
const LINUX_WAITS: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(50);

#[tokio::main]
async fn main() {
    let hosts = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(HOSTS);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder on disk");
    storm("embedded store", Arc::new(FileStore::open(folder.path()).expect("a store")), hosts).await;
    let etcd = Etcd::start(3);
    let config = EtcdConfig::new((0..3).map(|member| etcd.url(member)).collect());
    storm("etcd, 3 members", Arc::new(EtcdStore::open(config).expect("a store")), hosts).await;
}

async fn storm(label: &str, store: Arc<dyn Store>, count: usize) {
    // The simulator's delays would each be rounded up to the timer's millisecond.
    let options = Options { hop_latency: Duration::ZERO, answer_time: Duration::ZERO, ..Options::default() };
    let simulator = Simulator::start(topology::generate::tree(count + 1), options);
    let ports = Arc::new(simulator.source(simulator.port("host-0")));
    let parts = Parts { store: store.clone(), ports, peers: Arc::new(LocalPeers::default()) };
    let manager = Manager::start(Config::named("bench"), parts).await.expect("a manager");
    while !(manager.status().serving && manager.snapshot().report.settled) {
        sleep(POLL).await;
    }

    let (subnet, layout) = (manager.snapshot().subnet.clone(), simulator.layout());
    let own = simulator.port("host-0");
    let adapters = layout.end_ports().filter(|&(id, port)| port.peer.is_some() && id != own).take(count);
    let adapters: Vec<(PortId, Gid)> =
        adapters.filter_map(|(id, port)| Some((id, subnet.gid(subnet.port_by_guid(port.guid?)?)?))).collect();
    let hosts: Vec<_> = adapters.iter().map(|&(id, gid)| (simulator.host(id), gid)).collect();

    let start = Instant::now();
    let joins: JoinSet<_> = hosts.into_iter().map(|(host, gid)| join(host, gid, start)).collect();
    let mut waits = joins.join_all().await;
    waits.sort();
    let stored = weft_store::load(&*store).await.expect("the store").registry.members().len();
    assert_eq!((waits.len(), stored), (count, count));

    let reached = || check::multicast_receivers(&simulator.fabric(), adapters[0].0, Lid::FIRST_MULTICAST);
    while reached().expect("a tree without a loop").len() < count - 1 {
        sleep(POLL).await;
    }
    println!(
        "{label}: {} of {count} joins stored and answered within {LINUX_WAITS:?}; half after {:.2?}, all after \
         {:.2?}; a broadcast reaches all after {:.2?}",
        waits.partition_point(|&wait| wait <= LINUX_WAITS),
        waits[count / 2],
        waits[count - 1],
        start.elapsed()
    );
}

/// Asks again after each second of silence.
async fn join(host: Host, gid: Gid, start: Instant) -> Duration {
    let record = MemberRecord::default().with_mgid(BROADCAST).with_port_gid(gid);
    let record = record.with_pkey(PKey::DEFAULT.full()).with_join_state(JoinState::FULL);
    loop {
        if let Ok(reply) = host.ask(SaHeader::new::<MemberRecord>(Method::SET, MASK).single(&record)).await {
            assert_eq!(SaHeader::records::<MemberRecord>(&reply).len(), 1, "{gid} was refused");
            return start.elapsed();
        }
    }
}
