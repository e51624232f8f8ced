//! From power-on to Active.

use std::time::Duration;

use tokio::time::sleep;
use weft_fabric::policy::{Member, Membership, Partition, Selector};
use weft_fabric::topology::{self, Builder};
use weft_fabric::{Fabric, Policy};
use weft_mad::{AttributeId, Capabilities, Lmc, Method, PKey, PortInfo, PortNumber, PortState};
use weft_manager::report::ProblemKind;
use weft_sim::{Options, Simulator};

use crate::harness::{Cluster, lids};

async fn comes_up_and_stays_as_it_is(fabric: Fabric, policy: Policy) -> Cluster {
    let cluster = Cluster::up_on(fabric, policy).await;
    assert_eq!(cluster.sim.refusals(), []);
    assert_eq!(cluster.sim.take_counts().vl15_overflows, 0);
    assert_eq!(cluster.master().sweep("tester".into(), true).await.unwrap().writes, 0);
    cluster.restart().await;
    cluster.check();
    let counts = cluster.sim.counts();
    assert_eq!(counts.sets, counts.reregistrations.len() as u64);
    cluster
}

#[tokio::test(start_paused = true)]
async fn every_shape_comes_up_and_a_restart_only_tells_hosts_to_register_again() {
    for spec in ["tree-32", "tree3-128-mixed", "torus-3x3x3", "dragonfly-72", "irregular-48-mixed"] {
        comes_up_and_stays_as_it_is(topology::load(spec).unwrap(), Policy::default()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn routers_dual_ports_loopback_cables_and_wide_switches_come_up() {
    let mut builder = Builder::new();
    let (wide, plain) = (builder.switch("wide", 254), builder.base_switch("plain", 8));
    let hosts = builder.hosts(wide, 3);
    builder.cable_ports(wide.port(PortNumber(254)), plain.port(PortNumber(8)));
    builder.cable_ports(plain.port(PortNumber(6)), plain.port(PortNumber(7)));
    let (dual, router) = (builder.adapter("dual", 2), builder.router("router", 1));
    let (own, _) = builder.cable(dual, wide);
    builder.cable(dual, plain);
    builder.cable(router, plain);
    let mut fabric = builder.finish();
    for local in [hosts[0], own, wide.port(PortNumber::MANAGEMENT), plain.port(PortNumber::MANAGEMENT)] {
        fabric.local = Some(local);
        let cluster = comes_up_and_stays_as_it_is(fabric.clone(), Policy::default()).await;
        assert_eq!(cluster.master().snapshot().lids.len(), 8);
    }
}

#[tokio::test(start_paused = true)]
async fn two_adapters_back_to_back_come_up() {
    let mut builder = Builder::new();
    let (one, other) = (builder.adapter("one", 1), builder.adapter("other", 2));
    let (local, _) = builder.cable(one, other);
    builder.local(local);
    let cluster = comes_up_and_stays_as_it_is(builder.finish(), Policy::default()).await;
    assert_eq!(cluster.master().snapshot().report.counts.active_links, 1);
}

#[tokio::test(start_paused = true)]
async fn with_lmc_hosts_get_aligned_ranges_and_switches_one_lid() {
    let policy = Policy { lmc: Lmc(2), ..Policy::default() };
    let fabric = comes_up_and_stays_as_it_is(topology::load("tree-32").unwrap(), policy).await.sim.fabric();
    for (id, port) in fabric.end_ports() {
        assert_eq!(port.lids().unwrap().lmc, Lmc(if fabric.node(id.node).is_switch() { 0 } else { 2 }));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lossy_fabric_comes_up() {
    for seed in 0..8 {
        let options = Options { seed, loss: 0.1, ..Options::default() };
        let sim = Simulator::start(topology::load("tree3-54").unwrap(), options);
        let cluster = Cluster::alone(sim, Policy::default()).await;
        tokio::time::sleep(6 * crate::harness::ROUND).await;
        assert!(cluster.sim.counts().lost > 100);
        cluster.sim.configure(|options| options.loss = 0.0);
        cluster.rest().await;
        cluster.check();
    }
}

#[tokio::test(start_paused = true)]
async fn every_port_is_armed_before_any_is_active_and_routes_come_first() {
    let sim = Simulator::start(topology::load("tree-32").unwrap(), Options::default());
    let writes = sim.writes();
    Cluster::alone(sim, Policy::default()).await.rest().await;
    let steps = writes.try_iter().filter_map(|write| match write.attribute {
        AttributeId::LINEAR_FORWARDING_TABLE => Some(PortState::INIT),
        AttributeId::PORT_INFO => Some(write.data.read::<PortInfo>().state()),
        _ => None,
    });
    let mut steps: Vec<PortState> = steps.collect();
    steps.dedup();
    assert_eq!(steps, [PortState::KEEP, PortState::INIT, PortState::ARMED, PortState::ACTIVE]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_node_is_named_and_joins_when_it_answers() {
    for name in ["host-9", "spine-1"] {
        let sim = Simulator::start(topology::load("tree-32").unwrap(), Options::default());
        sim.set_silent(sim.node(name), true);
        let cluster = Cluster::alone(sim, Policy::default()).await;
        cluster.rest().await;
        assert!(!cluster.problems(ProblemKind::SilentNode).is_empty());
        assert_eq!(cluster.sim.port_info(cluster.sim.port("host-31")).state(), PortState::ACTIVE);

        cluster.sim.set_silent(cluster.sim.node(name), false);
        cluster.rest().await;
        cluster.check();
        assert_eq!(cluster.problems(ProblemKind::SilentNode), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_guid_is_named_and_the_rest_comes_up() {
    for (twin, original, hosts_left_out) in
        [("host-20", "host-9", 1), ("leaf-2", "leaf-1", 4), ("spine-1", "spine-0", 0)]
    {
        let sim = Simulator::start(topology::load("tree-32").unwrap(), Options::default());
        sim.duplicate_guids(sim.node(twin), Some(sim.node(original)));
        let cluster = Cluster::alone(sim, Policy::default()).await;
        cluster.rest().await;
        assert!(!cluster.problems(ProblemKind::DuplicateGuid).is_empty(), "{twin}");
        let counts = cluster.master().snapshot().report.counts;
        assert_eq!((counts.adapters, counts.unusable_host_ports), (32 - hosts_left_out, 0), "{twin}");

        cluster.sim.duplicate_guids(cluster.sim.node(twin), None);
        cluster.rest().await;
        cluster.rest().await;
        cluster.check();
        assert_eq!(cluster.problems(ProblemKind::DuplicateGuid), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_port_with_its_sm_disabled_is_not_polled() {
    let polls = async |is_disabled| {
        let sim = Simulator::start(topology::load("tree-32").unwrap(), Options::default());
        sim.set_capability(sim.port("host-9"), Capabilities::IS_SM, true);
        sim.set_capability(sim.port("host-9"), Capabilities::SM_DISABLED, is_disabled);
        let (sender, receiver) = std::sync::mpsc::channel();
        sim.filter(move |_, packet| {
            let is_poll = packet
                .header()
                .is_some_and(|it| (it.method(), it.attribute()) == (Method::GET, AttributeId::SM_INFO));
            is_poll && sender.send(()).is_err()
        });
        Cluster::alone(sim, Policy::default()).await.rest().await;
        receiver.try_iter().count()
    };
    assert_eq!(polls(true).await, 0);
    assert!(polls(false).await > 0);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_is_absent_during_a_restart_keeps_its_lid() {
    let cluster = Cluster::up("tree-32").await;
    let (before, host) = (lids(&cluster.sim.fabric()), cluster.sim.node("host-6"));
    cluster.sim.power_off(host);
    cluster.restart().await;
    assert_eq!(cluster.master().snapshot().report.counts.absent_ports, 1);
    cluster.sim.power_on(host);
    cluster.rest().await;
    cluster.check();
    assert_eq!(lids(&cluster.sim.fabric()), before);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_reboots_between_its_keys_and_its_arming_gets_its_keys_again() {
    let options = Options { answer_time: Duration::from_millis(2), ..Options::default() };
    let sim = Simulator::start(topology::load("tree-32").unwrap(), options);
    let (host, tenant) = (sim.port("host-9"), PKey(0x10));
    let member = Member { selector: Selector::All, membership: Membership::Full, index0: false };
    let partition = Partition { name: "tenant".into(), members: vec![member], ..Partition::default() };
    let policy = Policy { api_partitions: [(tenant, partition)].into(), ..Policy::default() };
    let cluster = Cluster::alone(sim, policy).await;
    let has_key = || cluster.sim.fabric().port(host).held_pkeys().any(|key| key == tenant.full());
    while !cluster.sim.port_info(host).lid().is_unicast() {
        sleep(Duration::from_millis(1)).await;
    }
    assert!(has_key() && cluster.sim.port_info(host).state() == PortState::INIT);
    cluster.sim.reboot(host.node);
    assert!(!has_key());
    cluster.rest().await;
    cluster.check();
    assert!(has_key());
}
