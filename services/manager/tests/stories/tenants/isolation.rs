//! No datagram crosses from one tenant to another, whatever happens meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;
use weft_fabric::policy::Enforcement;
use weft_fabric::{Fabric, Policy, PortId};
use weft_mad::PKey;
use weft_manager::ChangeOptions;
use weft_manager::report::ProblemKind;
use weft_sim::Rogue;

use super::{SECRET, keyed, pair};
use crate::harness::{Cluster, config, partitions, waiting};

const HOSTS: [&str; 6] = ["host-1", "host-2", "host-5", "host-6", "host-17", "host-30"];
const TENANTS: [u16; 3] = [0x10, 0x20, 0x30];

/// The tenants that each host may still belong to: its own, and its former ones until a change has been applied.
type Owners = BTreeMap<PortId, Vec<u16>>;

fn crossing(fabric: &Fabric, owners: &Owners) -> Option<String> {
    let pairs = owners.iter().flat_map(|from| owners.iter().map(move |to| (from, to)));
    let mut strangers = pairs.filter(|((_, own), (_, other))| !own.iter().any(|key| other.contains(key)));
    strangers.find_map(|((&from, _), (&to, _))| {
        let keys = TENANTS.into_iter().map(PKey).chain([PKey::DEFAULT]);
        let key = keys
            .flat_map(|key| [key.base(), key.full()])
            .find(|&key| Rogue::can_send(fabric, from, to, key))?;
        Some(format!("{} reaches {} with {key}", fabric.describe(from), fabric.describe(to)))
    })
}

fn tenancy(layout: &Fabric, owners: &Owners) -> weft_fabric::policy::Partitions {
    let line = |(&port, keys): (&PortId, &Vec<u16>)| {
        format!("t{0:x}={0:#x}, indx0 : {1}=full;\n", keys[0], layout.port(port).guid.unwrap())
    };
    partitions(&owners.iter().map(line).collect::<String>())
}

/// Returns the first crossing.
async fn play(seed: u64, policy: Policy) -> Option<String> {
    let (mut random, blank) = (StdRng::seed_from_u64(seed), Cluster::new());
    let (layout, ports) = (blank.sim.layout(), HOSTS.map(|host| blank.sim.port(host)));
    let owners: Owners =
        ports.iter().zip(TENANTS.iter().cycle()).map(|(&port, &key)| (port, vec![key])).collect();
    let cluster = pair(Policy { api_partitions: tenancy(&layout, &owners), ..policy }).await;
    let (owners, found) = (Arc::new(Mutex::new(owners)), Arc::new(Mutex::new(None)));
    let (watched, first) = (owners.clone(), found.clone());
    let check = move |fabric: &Fabric| {
        let mut first = first.lock();
        *first = first.take().or_else(|| crossing(fabric, &watched.lock()));
    };
    let after_each_write = check.clone();
    cluster.sim.observe(move |fabric, _| after_each_write(fabric));

    for _ in 0..14 {
        let port = ports[random.random_range(0..ports.len())];
        match random.random_range(0..7) {
            0 => cluster.sim.reboot(port.node),
            1 => cluster.sim.reboot(layout.port(port).peer.unwrap().node),
            2 => {
                let master = cluster.settle().await;
                cluster.crash(&master).await;
                sleep(Duration::from_millis(random.random_range(0..4000))).await;
                cluster.start(config(&master), if master == "a" { "host-0" } else { "host-16" }).await;
            }
            _ => {
                owners
                    .lock()
                    .get_mut(&port)
                    .unwrap()
                    .insert(0, TENANTS[random.random_range(0..TENANTS.len())]);
                let (wanted, wait) = (tenancy(&layout, &owners.lock()), random.random());
                let change =
                    cluster.edit(ChangeOptions { wait, ..waiting() }, |it| it.api_partitions = wanted);
                if change.await.is_ok() && wait {
                    cluster.settle().await;
                    owners.lock().values_mut().for_each(|keys| keys.truncate(1));
                }
            }
        }
        check(&cluster.sim.fabric());
        sleep(Duration::from_millis(random.random_range(0..40))).await;
    }
    cluster.settle().await;
    let (fabric, owners) = (cluster.sim.fabric(), owners.lock());
    for (&from, own) in owners.iter().filter(|(_, own)| own.len() == 1) {
        let mut fellows = owners.iter().filter(|&(&to, keys)| to != from && keys == own);
        assert!(
            fellows.all(|(&to, _)| Rogue::can_send(&fabric, from, to, PKey(own[0]).full())),
            "seed {seed}"
        );
    }
    found.lock().take()
}

#[tokio::test(start_paused = true)]
async fn no_datagram_crosses_tenants_through_changes_failovers_and_reboots() {
    for seed in 0..12 {
        assert_eq!(play(seed, keyed(SECRET)).await, None, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_enforcement_the_check_finds_a_crossing() {
    assert!(play(0, Policy { enforcement: Enforcement::Off, ..keyed(SECRET) }).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_host_changes_tenant_in_under_twenty_smps_and_health_names_each_hole() {
    // The first partition turns enforcement on at every host.
    let cluster = pair(Policy { api_partitions: partitions("first=0x40 : ;"), ..keyed(SECRET) }).await;
    let (layout, port) = (cluster.sim.layout(), cluster.sim.port("host-5"));
    for key in TENANTS {
        let wanted = tenancy(&layout, &[(port, vec![key])].into());
        cluster.sim.take_counts();
        assert!(cluster.edit(waiting(), |policy| policy.api_partitions = wanted).await.unwrap().applied);
        let counts = cluster.sim.take_counts();
        assert!(counts.gets + counts.sets < 20, "{counts:?}");
    }
    let holes = || cluster.problems_of("a", ProblemKind::Isolation);
    assert!(matches!(&holes()[..], [hole] if hole.contains("through partition 0x7fff")), "{:?}", holes());
    let closed = Some(partitions("Default=0x7fff : ALL=limited, SELF=full;"));
    cluster.edit(waiting(), |policy| policy.file_partitions = closed).await.unwrap();
    assert_eq!(holes(), [""; 0]);
    cluster.edit(waiting(), |policy| policy.enforcement = Enforcement::Off).await.unwrap();
    assert!(holes().iter().any(|hole| hole.contains("no switch port filters")), "{:?}", holes());
}
