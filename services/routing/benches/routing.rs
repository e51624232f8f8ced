//! Routing, verifying and repairing generated fabrics. Throughput is in table entries, so equal rates mean that
//! time grows as switches times LIDs.

use std::collections::BTreeSet;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use weft_fabric::policy::{EngineName, RoutingPolicy};
use weft_fabric::{Fabric, LidMap, LidRange, PortId, topology};
use weft_mad::Lid;
use weft_routing::{Input, Lanes, route, verify, write_order};

fn fabrics(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("routing");
    group.sample_size(10).sampling_mode(SamplingMode::Flat).warm_up_time(Duration::from_millis(200));
    for spec in ["tree-648", "tree-3456", "tree-11664", "torus-432", "dragonfly-1056"] {
        let (mut fabric, lids) = addressed(spec);
        let (lids, policy, avoid) = (&lids, &RoutingPolicy::default(), &BTreeSet::new());
        group.throughput(Throughput::Elements((fabric.switches().count() * lids.len()) as u64));

        let cold = Input { fabric: &fabric, lids, policy, avoid };
        group.bench_function(BenchmarkId::new("route", spec), |bencher| bencher.iter(|| route(&cold)));
        let verified = route(&cold).expect("tables");
        verified.install(&mut fabric);
        let routed = Input { fabric: &fabric, lids, policy, avoid };
        group.bench_function(BenchmarkId::new("verify", spec), |bencher| bencher.iter(|| verify(&routed)));

        let leaf = topology::named(&fabric, "leaf-3").expect("a leaf");
        let last_port = fabric.node(leaf).port_numbers().last().expect("a port");
        fabric.disconnect(leaf.port(last_port)).expect("a link between switches");
        let damaged = Input { fabric: &fabric, lids, policy, avoid };
        group.bench_function(BenchmarkId::new("repair", spec), |bencher| {
            bencher.iter(|| verified.repair(&damaged).map(|routing| write_order(&fabric, &routing)));
        });

        // Fresh tables over old ones, which off a tree must be written so that the two close no credit loop.
        let fresh = route(&damaged).expect("tables");
        for (kind, routing) in [("repaired", &verified.repair(&damaged).expect("tables")), ("fresh", &fresh)]
        {
            let writes = write_order(&fabric, routing).concat();
            let withheld = writes.iter().map(|write| write.withheld_entries()).filter(|&entries| entries > 0);
            let (blocks, entries) = (withheld.clone().count(), withheld.sum::<u32>());
            println!("{spec}, {kind}: {} Sets, of which {blocks} withhold {entries} entries", writes.len());
        }
        group.bench_function(BenchmarkId::new("order", spec), |bencher| {
            bencher.iter(|| write_order(&fabric, &fresh));
        });
    }
}

fn lanes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("multi-lane");
    group.sample_size(10).sampling_mode(SamplingMode::Flat).warm_up_time(Duration::from_millis(200));
    for spec in ["torus-432", "dragonfly-1056", "irregular-512"] {
        let (mut fabric, lids) = addressed(spec);
        let policy = &RoutingPolicy { engines: vec![EngineName::MultiLane], ..RoutingPolicy::default() };
        let (lids, avoid, mut lanes) =
            (&lids, &BTreeSet::new(), Lanes { levels: (1..8).collect(), ..Lanes::default() });
        let cold = Input { fabric: &fabric, lids, policy, avoid };
        group.bench_function(BenchmarkId::new("route", spec), |bencher| bencher.iter(|| lanes.route(&cold)));
        let routed = lanes.route(&cold).expect("tables");
        routed.routing.install(&mut fabric);
        lanes.held = routed.map;

        let is_switch = |port: &PortId| fabric.node(port.node).is_switch();
        let cable = fabric.links().find(|(one, other)| is_switch(one) && is_switch(other)).expect("a cable");
        fabric.disconnect(cable.0);
        let damaged = Input { fabric: &fabric, lids, policy, avoid };
        group.bench_function(BenchmarkId::new("repair", spec), |bencher| {
            bencher.iter(|| lanes.repair(&damaged, None).map(|routed| lanes.write_order(&damaged, &routed)));
        });
    }
}

fn addressed(spec: &str) -> (Fabric, LidMap) {
    let fabric = topology::load(spec).expect("a generator");
    let mut ports: Vec<_> = fabric.end_ports().map(|(_, port)| (port.peer, port.guid)).collect();
    ports.sort_unstable();
    let guids = ports.into_iter().filter_map(|(_, guid)| guid);
    let lids = guids.zip(1..).map(|(guid, lid)| (guid.into(), LidRange::single(Lid(lid)))).collect();
    (fabric, lids)
}

criterion_group!(benches, fabrics, lanes);
criterion_main!(benches);
