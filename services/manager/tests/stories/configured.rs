//! What OpenSM's files ask for reaches the ports of the strict simulator.

use std::path::Path;
use std::time::Duration;

use weft_fabric::opensm::{conf, partitions};
use weft_fabric::{Policy, PortId};
use weft_mad::sa::{PKeyRecord, PathRecord, SaHeader};
use weft_mad::{
    AttributeId, DirectedRoute, Gid, Layout, Lid, Lmc, MKey, Method, PKey, SmInfo, SmKey, Smp, Speed, Status,
    SubnetPrefix, VirtualLanes, VlArbitrationBlock, Width,
};
use weft_manager::Config;

use crate::harness::{Cluster, config, waiting};

fn configured(opensm_conf: &str) -> Policy {
    conf::parse(opensm_conf, None, Path::new(""), &|_| false).unwrap().policy
}

/// Starts a worker that is named after its host.
async fn worker(cluster: &Cluster, host: &str, policy: Policy) {
    cluster.start(Config { policy, ..config(host) }, host).await;
}

/// Lets two light sweeps pass, and checks that the fabric works and that a full sweep writes nothing.
async fn settle(cluster: &Cluster) {
    tokio::time::sleep(Duration::from_secs(25)).await;
    let master = cluster.master();
    assert!(master.status().serving, "{:?}", master.status());
    assert_eq!(master.snapshot().report.problems, []);
    cluster.check();
    assert_eq!(cluster.sim.refusals(), []);
    assert_eq!(master.sweep("test".to_owned(), true).await.unwrap().writes, 0);
}

async fn apply(cluster: &Cluster, given: Policy) {
    let edited = cluster.edit(waiting(), move |policy| *policy = policy.configured_like(&given));
    assert!(edited.await.unwrap().applied);
    settle(cluster).await;
}

/// A host's port, and the switch port that it faces.
fn link(cluster: &Cluster, host: &str) -> [PortId; 2] {
    let port = cluster.sim.port(host);
    [port, cluster.sim.layout().port(port).peer.unwrap()]
}

/// On the host, if its switch port holds the same and enforces them.
fn pkeys(cluster: &Cluster, host: &str) -> Vec<u16> {
    let (fabric, link) = (cluster.sim.fabric(), link(cluster, host));
    let [own, enforced] =
        link.map(|port| fabric.port(port).held_pkeys().map(|key| key.0).collect::<Vec<_>>());
    let guard = cluster.sim.port_info(link[1]);
    assert!(guard.partition_enforcement_inbound() && guard.partition_enforcement_outbound());
    assert_eq!(own, enforced);
    own
}

fn assert_m_key(cluster: &Cluster, key: u64, protection: u8) {
    let fabric = cluster.sim.fabric();
    for (port, _) in fabric.end_ports() {
        let info = cluster.sim.port_info(port);
        assert!(info.m_key() == MKey(key), "{}", fabric.describe(port));
        assert_eq!(info.m_key_protection(), protection, "{}", fabric.describe(port));
    }
}

#[tokio::test(start_paused = true)]
async fn partitions_reach_hosts_and_their_switch_ports_and_follow_the_master() {
    let cluster = Cluster::new();
    let guid = |host| cluster.sim.fabric().port(cluster.sim.port(host)).guid.unwrap();
    let file = |text: String| Policy {
        file_partitions: Some(partitions::parse(&text).unwrap().into()),
        ..Policy::default()
    };
    worker(&cluster, "host-0", file(format!("red=0x10: {}=full, {};", guid("host-5"), guid("host-9")))).await;
    settle(&cluster).await;
    assert_eq!(["host-5", "host-9"].map(|host| pkeys(&cluster, host)), [[0x7FFF, 0x8010], [0x7FFF, 0x0010]]);

    cluster.sim.take_counts();
    apply(&cluster, file(format!("red=0x10: {}=full, {};", guid("host-5"), guid("host-12")))).await;
    assert_eq!(cluster.sim.counts().sets, 4);
    assert_eq!([pkeys(&cluster, "host-9"), pkeys(&cluster, "host-12")], [vec![0x7FFF], vec![0x7FFF, 0x0010]]);

    cluster.sim.reboot(link(&cluster, "host-12")[1].node);
    settle(&cluster).await;
    worker(&cluster, "host-20", Policy::default()).await;
    settle(&cluster).await;
    cluster.manager("host-0").shutdown().await;
    settle(&cluster).await;
    assert_eq!(["host-0", "host-20"].map(|host| pkeys(&cluster, host)), [[0x7FFF], [0xFFFF]]);
    assert_eq!(pkeys(&cluster, "host-12"), [0x7FFF, 0x0010]);
}

#[tokio::test(start_paused = true)]
async fn deleting_the_last_api_partition_takes_its_key_away() {
    let cluster = Cluster::new();
    worker(&cluster, "host-0", Policy::default()).await;
    settle(&cluster).await;
    for (tenants, keys) in
        [(partitions::parse("red=0x10: ALL_CAS;").unwrap(), &[0xFFFF, 0x10][..]), ([].into(), &[0xFFFF])]
    {
        let edited = cluster.edit(waiting(), |policy| policy.api_partitions = tenants.into());
        assert!(edited.await.unwrap().applied);
        assert_eq!(pkeys(&cluster, "host-5"), keys);
    }
    assert!(!cluster.master().snapshot().subnet.policy.partitions().contains_key(&PKey(0x10)));
}

#[tokio::test(start_paused = true)]
async fn qos_tables_reach_each_type_of_port() {
    let cluster = Cluster::new();
    let text = "qos TRUE\nmax_op_vls 2\nqos_high_limit 7\nqos_vlarb_low 0:64,1:192\nqos_swe_vlarb_low 1:8\nqos_ca_sl2vl 1,0,3,15";
    worker(&cluster, "host-0", configured(text)).await;
    settle(&cluster).await;
    cluster.sim.reboot(cluster.sim.node("host-5"));
    settle(&cluster).await;

    let fabric = cluster.sim.fabric();
    let expected = [([1, 0, 1, 15], vec![(0, 64), (1, 192)]), ([0, 1, 0, 1], vec![(1, 8)])];
    for (id, (lanes, low)) in link(&cluster, "host-5").into_iter().zip(expected) {
        let (port, info) = (fabric.port(id), cluster.sim.port_info(id));
        assert_eq!((info.operational_vls(), info.vl_high_limit()), (VirtualLanes::TWO, 7));
        assert_eq!(port.sl_to_vl.unwrap().lanes()[..4], lanes);
        assert_eq!(port.vl_arbitration[&1], VlArbitrationBlock::new(low));
    }
}

#[tokio::test(start_paused = true)]
async fn an_m_key_survives_a_failover_and_changes_without_a_lock_out() {
    let cluster = Cluster::new();
    let locked =
        |key: u64| configured(&format!("m_key {key}\nm_key_protection_level 2\nm_key_lease_period 0"));
    worker(&cluster, "host-0", locked(11)).await;
    settle(&cluster).await;
    assert_m_key(&cluster, 11, 2);

    // This host misses the change, and the master that meets it again never used its key.
    let [away, _] = link(&cluster, "host-7");
    cluster.sim.pull(away);
    settle(&cluster).await;
    apply(&cluster, locked(22)).await;
    assert_m_key(&cluster, 22, 2);
    worker(&cluster, "host-20", Policy::default()).await;
    settle(&cluster).await;
    cluster.crash("host-0").await;
    settle(&cluster).await;
    cluster.sim.restore(away);
    settle(&cluster).await;
    assert_m_key(&cluster, 22, 2);

    apply(&cluster, Policy::default()).await;
    assert_m_key(&cluster, 0, 0);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_m_key_does_not_wear_out_the_lease() {
    let cluster = Cluster::new();
    worker(&cluster, "host-0", configured("m_key 11\nm_key_protection_level 2\nm_key_lease_period 60")).await;
    settle(&cluster).await;
    let port = cluster.sim.port("host-5");
    assert_eq!(cluster.sim.port_info(port).m_key_lease_period(), 60);

    let (host, keyless) = (
        cluster.sim.host(port),
        Smp::directed(&DirectedRoute::LOCAL, Method::GET, AttributeId::PORT_INFO, 1),
    );
    for _ in 0..2 {
        assert!(host.smp(Lid::PERMISSIVE, &keyless).await.is_err());
        tokio::time::sleep(Duration::from_secs(61)).await;
    }
    assert_m_key(&cluster, 11, 2);
}

#[tokio::test(start_paused = true)]
async fn the_sm_key_the_sa_key_and_a_partitions_service_level_show_on_the_wire() {
    let cluster = Cluster::new();
    let policy = Policy {
        file_partitions: Some(partitions::parse("red=0x10, sl=3: ALL=full;").unwrap().into()),
        ..configured("sm_key 0x51\nsa_key 0x5a\nqos TRUE")
    };
    worker(&cluster, "host-0", policy).await;
    settle(&cluster).await;
    let ports = ["host-5", "host-9"].map(|host| cluster.sim.port(host));
    let (host, info) = (cluster.sim.host(ports[0]), cluster.sim.port_info(ports[0]));

    let answer = host.smp(info.master_sm_lid(), &Smp::lid_routed(Method::GET, AttributeId::SM_INFO, 0)).await;
    assert!(answer.unwrap().data().read::<SmInfo>().key() == SmKey(0x51));

    // Only a trusted requester may read P_Key tables, and a wrong key gets no answer.
    for (key, is_answered) in [(0x5A, Some(true)), (0, Some(false)), (1, None)] {
        let header = SaHeader::new::<PKeyRecord>(Method::GET_TABLE, 1).with_sm_key(SmKey(key));
        let reply = host.ask(header.single(&PKeyRecord::default().with_lid(info.lid()))).await.ok();
        let status = reply.map(|reply| SaHeader::decode(&reply).unwrap().common().status());
        assert_eq!(status.map(|status| status == Status::SUCCESS), is_answered, "{key}");
    }

    let [from, to] =
        ports.map(|port| Gid::new(SubnetPrefix::LINK_LOCAL, cluster.sim.layout().port(port).guid.unwrap()));
    let wish = PathRecord::default().with_sgid(from).with_dgid(to).with_pkey(PKey(0x8010));
    let reply = host.ask(SaHeader::new::<PathRecord>(Method::GET, 0x200C).single(&wish)).await.unwrap();
    assert_eq!(SaHeader::records::<PathRecord>(&reply)[0].service_level(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_lmc_the_prefix_and_timeouts_reach_the_ports() {
    let cluster = Cluster::new();
    let text = "lmc 2\nsubnet_prefix 0xfec0000000000007\nsm_sl 1\nsubnet_timeout 20\nleaf_head_of_queue_lifetime 12\npacket_life_time 19";
    worker(&cluster, "host-0", configured(text)).await;
    settle(&cluster).await;
    let [host, guard] = link(&cluster, "host-5");
    let info = cluster.sim.port_info(host);
    assert_eq!((info.lmc(), info.lid().0 % 4, info.gid_prefix().0), (Lmc(2), 0, 0xFEC0_0000_0000_0007));
    assert_eq!((info.master_sm_sl(), info.subnet_timeout()), (1, 20));
    assert_eq!(cluster.sim.port_info(guard).head_of_queue_life(), 12);
    let fabric = cluster.sim.fabric();
    assert_eq!(fabric.node(guard.node).switch_info().unwrap().life_time(), 19);
    assert_eq!(cluster.sim.port_info(fabric.end_port_of(guard)).lmc(), Lmc(0));
}

#[tokio::test(start_paused = true)]
async fn forced_speeds_and_widths_hold_on_every_link() {
    let cluster = Cluster::new();
    worker(&cluster, "host-0", configured("force_link_speed 3\nforce_link_speed_ext 30\nforce_link_width 1"))
        .await;
    settle(&cluster).await;
    let fabric = cluster.sim.fabric();
    for (port, _) in fabric.links() {
        let trained = (fabric.speed(port), cluster.sim.port_info(port).link_width_active());
        assert_eq!(trained, (Some(Speed::Ddr), Width::X1), "{}", fabric.describe(port));
    }
}
