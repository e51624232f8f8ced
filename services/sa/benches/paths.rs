//! PathRecords a second on one core, from the bytes of a request to the bytes of its answer.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use weft_fabric::{LidMap, Policy, Subnet, topology};
use weft_mad::sa::{PathRecord, SaHeader};
use weft_mad::{Address, Method, PKey};
use weft_sa::{Answer, Directory, Readings, Registry, Request, Sources};

const HOSTS: usize = 11_664;
/// The components that rdma_cm gives.
const MASK: u64 = 0x780F;
/// A snapshot summarizes its routes while it answers the first round, and has its summaries in the second.
const ROUNDS: [(&str, u32); 2] = [("the first", 50_000), ("the next", 5_000_000)];

fn subnet() -> Arc<Subnet> {
    let (mut fabric, policy) = (topology::generate::tree(HOSTS), Policy::default());
    topology::activate(&mut fabric);
    let lids: LidMap =
        fabric.end_ports().filter_map(|(_, port)| Some((port.guid?.into(), port.lids()?))).collect();
    let input = weft_routing::Input {
        fabric: &fabric,
        lids: &lids,
        policy: &policy.routing,
        avoid: &BTreeSet::new(),
    };
    weft_routing::route(&input).expect("routes").install(&mut fabric);
    Arc::new(Subnet::new(fabric, Arc::new(policy), Vec::new()))
}

fn main() {
    let subnet = subnet();
    let hosts = subnet.fabric().end_ports().filter(|(_, port)| port.peer.is_some());
    let hosts: Vec<_> = hosts.filter_map(|(id, _)| subnet.lid(id).zip(subnet.gid(id))).collect();
    let (header, mut random) = (SaHeader::new::<PathRecord>(Method::GET, MASK), StdRng::seed_from_u64(1));
    let template =
        PathRecord::default().with_reversible(true).with_path_count(1).with_pkey(PKey::DEFAULT.full());

    let start = Instant::now();
    let directory = &Directory::new(Arc::clone(&subnet));
    println!("{HOSTS} hosts: a new snapshot is indexed in {:.1?}", start.elapsed());
    let sources =
        Sources { directory, registry: &Registry::default(), readings: &Readings::new(), activity_count: 0 };
    for (label, count) in ROUNDS {
        let start = Instant::now();
        for _ in 0..count {
            let [from, to] = [(); 2].map(|()| *hosts.choose(&mut random).expect("hosts"));
            let message = header.single(&template.with_sgid(from.1).with_dgid(to.1));
            let request = Request::new(Address::general_services(from.0), message).expect("a request");
            let Answer::Reply(reply) = sources.answer(&request) else { panic!("no answer") };
            assert_eq!(reply[96..98], to.0.0.to_be_bytes());
        }
        let rate = f64::from(count) / start.elapsed().as_secs_f64();
        println!("{label} {count} paths between random hosts: {rate:.0} a second");
    }
}
