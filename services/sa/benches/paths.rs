//! PathRecords a second on one core, from the bytes of a request to the bytes of its answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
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

fn paths(criterion: &mut Criterion) {
    let subnet = subnet();
    let hosts = subnet.fabric().end_ports().filter(|(_, port)| port.peer.is_some());
    let hosts: Vec<_> = hosts.filter_map(|(id, _)| subnet.lid(id).zip(subnet.gid(id))).collect();
    let (directory, registry, readings) =
        (Directory::new(Arc::clone(&subnet)), Registry::default(), Readings::new());
    let sources =
        Sources { directory: &directory, registry: &registry, readings: &readings, activity_count: 0 };
    let (header, mut random) = (SaHeader::new::<PathRecord>(Method::GET, MASK), StdRng::seed_from_u64(1));
    let template =
        PathRecord::default().with_reversible(true).with_path_count(1).with_pkey(PKey::DEFAULT.full());

    let mut group = criterion.benchmark_group(format!("{HOSTS} hosts"));
    group.throughput(Throughput::Elements(1));
    // Each pair is drawn afresh, so that no route is in a cache because it was asked for before.
    group.bench_function("path between random hosts", |bencher| {
        bencher.iter(|| {
            let [from, to] = [(); 2].map(|()| *hosts.choose(&mut random).expect("hosts"));
            let message = header.single(&template.with_sgid(from.1).with_dgid(to.1));
            let request = Request::new(Address::general_services(from.0), message).expect("a request");
            let Answer::Reply(reply) = sources.answer(&request) else { panic!("no answer") };
            assert_eq!(reply[96..98], to.0.0.to_be_bytes());
        });
    });
    group.bench_function("index of a new snapshot", |bencher| {
        bencher.iter(|| Directory::new(Arc::clone(&subnet)))
    });
}

criterion_group!(benches, paths);
criterion_main!(benches);
