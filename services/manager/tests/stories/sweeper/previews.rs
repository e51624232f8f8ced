//! A dry run writes nothing, and says what the real run then writes.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use weft_fabric::policy::{EngineName, Qos};
use weft_fabric::{Policy, PortId, PortKey};
use weft_mad::{
    AttributeId, Lid, Lmc, MKey, Mtu, PKey, PortNumber, Speed, SubnetPrefix, VirtualLanes, Width,
};
use weft_manager::report::Preview;
use weft_manager::{ChangeOptions, Outcome};

use super::property::for_each_seed;
use crate::harness::{Cluster, forced, partitions};

#[derive(Clone, Copy, Debug)]
enum Kind {
    DrainLink,
    DrainSwitch,
    Undrain,
    Disable,
    Reset,
    Reroute,
    Mtu,
    Lanes,
    Speed,
    Partition,
    DeletePartitions,
    Pin,
    Lmc,
    Prefix,
    MKey,
    Timeouts,
    Qos,
    Engine,
    Resume,
}

const KINDS: [Kind; 19] = {
    use Kind::*;
    [
        DrainLink,
        DrainSwitch,
        Undrain,
        Disable,
        Reset,
        Reroute,
        Mtu,
        Lanes,
        Speed,
        Partition,
        DeletePartitions,
        Pin,
        Lmc,
        Prefix,
        MKey,
        Timeouts,
        Qos,
        Engine,
        Resume,
    ]
};

/// What one change is about.
#[derive(Clone, Copy, Debug)]
struct Choice {
    kind: Kind,
    trunk: PortKey,
    host: weft_mad::PortGuid,
    number: u8,
}

fn edit(Choice { kind, trunk, host, number }: Choice, policy: &mut Policy) {
    let switch = PortKey { number: PortNumber::MANAGEMENT, ..trunk };
    match kind {
        Kind::DrainLink => policy.ports.entry(trunk).or_default().drained = true,
        Kind::DrainSwitch => policy.ports.entry(switch).or_default().drained = true,
        Kind::Undrain => policy.ports.values_mut().for_each(|settings| settings.drained = false),
        Kind::Disable => policy.ports.entry(trunk).or_default().enabled = Some(false),
        Kind::Mtu => policy.ports.entry(trunk).or_default().mtu = Some(Mtu::BYTES_2048),
        Kind::Lanes => policy.ports.entry(trunk).or_default().operational_vls = Some(VirtualLanes::TWO),
        Kind::Speed => {
            let settings = policy.ports.entry(trunk).or_default();
            (settings.widths, settings.speeds) = (Some(Width::X1), Some([Speed::Sdr, Speed::Qdr].into()));
        }
        Kind::Partition => {
            let new = partitions(&format!("p{number}={number}, ipoib: {host}=full, ALL_SWITCHES;"));
            new.iter().for_each(|(&key, partition)| policy.api_partitions.insert(key, partition.clone()));
        }
        Kind::DeletePartitions => policy.api_partitions = Default::default(),
        Kind::Pin => policy.pinned_lids.extend([(host, Lid(4 * u16::from(number)))]),
        Kind::Lmc => policy.lmc = Lmc(1 - policy.lmc.0),
        Kind::Prefix => policy.subnet_prefix = SubnetPrefix(0xFEC0 << 48 | u64::from(number)),
        Kind::MKey => policy.keys.m_key = MKey(number.into()),
        Kind::Timeouts => {
            (policy.link.switch_life_time, policy.link.subnet_timeout) = (number % 19, number % 19)
        }
        Kind::Qos => policy.qos = Some(Qos::default()),
        Kind::Engine => policy.routing.engines = vec![EngineName::Updn],
        Kind::Reset | Kind::Reroute | Kind::Resume => unreachable!("they are no edits"),
    }
}

async fn ask(cluster: &Cluster, choice: Choice, dry_run: bool) -> Option<Outcome> {
    let (change, master) = (ChangeOptions { dry_run, ..forced() }, cluster.master());
    match choice.kind {
        Kind::Reset => master.reset_port(change, choice.trunk).await.ok(),
        Kind::Reroute => master.reroute(change).await.ok(),
        Kind::Resume => master.resume(change).await.ok(),
        _ => cluster.edit(change, move |policy| edit(choice, policy)).await.ok(),
    }
}

/// The ports, then the Sets of ports, of P_Key blocks, of routes and of trees.
type Writes = (BTreeSet<PortKey>, [usize; 4]);

fn previewed(preview: &Preview) -> Writes {
    let counts = [preview.port_writes, preview.pkey_blocks, preview.linear_blocks, preview.multicast_blocks];
    (preview.steps.iter().map(|step| step.port).collect(), counts)
}

async fn run(seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let cluster = Cluster::up(["tree-32", "tree3-16", "torus-3x3"].choose(&mut random).unwrap()).await;
    let layout = cluster.sim.layout();
    let is_host = |port: &PortId| !layout.node(port.node).is_switch();
    let hosts = Vec::from_iter(layout.end_ports().map(|(id, _)| id).filter(is_host));
    let trunks = Vec::from_iter(layout.links().filter(|(one, other)| !is_host(one) && !is_host(other)));
    let members = hosts
        .iter()
        .step_by(3)
        .map(|&host| cluster.sim.member(host, crate::harness::BROADCAST, PKey(0xFFFF)));
    let _members = Vec::from_iter(members);
    let sets = cluster.sim.writes();

    // Each seed ends with another kind, after a few changes that it finds in place.
    let mut kinds = Vec::from_iter((0..3).map(|_| *KINDS.choose(&mut random).unwrap()));
    kinds.push(KINDS[seed as usize % KINDS.len()]);
    for kind in kinds {
        let (trunk, host) = (trunks.choose(&mut random).unwrap().0, *hosts.choose(&mut random).unwrap());
        let (trunk, host) = (layout.key(trunk), layout.port(host).guid.unwrap());
        let choice = Choice { kind, trunk, host, number: random.random_range(1..100) };
        if let Kind::Resume = kind {
            cluster.master().pause(forced()).await.unwrap();
            ask(&cluster, Choice { kind: Kind::DrainLink, ..choice }, false).await;
        }
        cluster.rest().await;
        sets.try_iter().for_each(drop);

        let dry_run = ask(&cluster, choice, true).await;
        assert_eq!(sets.try_iter().count(), 0, "{choice:?}");
        assert_eq!(ask(&cluster, choice, false).await.is_some(), dry_run.is_some(), "{choice:?}");
        cluster.rest().await;

        let (mut written, mut switch_writes) = (Writes::default(), 0);
        for set in sets.try_iter() {
            let is_switch = layout.node(set.port.node).is_switch();
            let port =
                |number: u32| if is_switch { set.port.node.port(PortNumber(number as u8)) } else { set.port };
            let (column, port) = match set.attribute {
                AttributeId::PKEY_TABLE => (1, Some(port(set.modifier >> 16))),
                AttributeId::LINEAR_FORWARDING_TABLE => (2, None),
                AttributeId::MULTICAST_FORWARDING_TABLE => (3, None),
                AttributeId::SWITCH_INFO => {
                    // The clearing of PortStateChange follows from a link's fall, and is part of reading it.
                    switch_writes +=
                        usize::from(!set.data.read::<weft_mad::SwitchInfo>().port_state_change());
                    continue;
                }
                _ => (0, Some(port(set.modifier))),
            };
            written.0.extend(port.map(|port| layout.key(port)));
            written.1[column] += 1;
        }
        let preview = dry_run.unwrap_or_default().plan;
        assert_eq!((previewed(&preview), preview.switch_writes), (written, switch_writes), "{choice:?}");
    }
}

#[test]
fn a_dry_run_counts_the_writes_of_the_real_run_for_every_kind_of_change() {
    for_each_seed(2 * KINDS.len() as u64, run);
}
