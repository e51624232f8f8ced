//! Alias GUIDs, which Weft grants, and virtual ports, which it only reads.

use weft_fabric::Policy;
use weft_mad::sa::{GuidInfoRecord, PathRecord, Query, SaHeader};
use weft_mad::{Gid, GuidBlock, Header, Layout, Lid, LinearBlock, Method, PortGuid, Status, SubnetPrefix};
use weft_manager::report::ProblemKind;

use super::pair;
use crate::harness::{Cluster, config, partitions, waiting};

const WANTED: PortGuid = PortGuid(0x0200_0000_0000_0001);

/// As Linux asks for entries 1 and 2 of the first block: for `WANTED`, and for any GUID.
async fn ask(cluster: &Cluster, from: &str, of: &str, method: Method) -> Result<[PortGuid; 2], Status> {
    let mut guids = [PortGuid(0); 8];
    guids[1] = WANTED;
    let record = GuidInfoRecord::default().with_lid(cluster.lids()[&cluster.guid(of)].base);
    let request =
        SaHeader::new::<GuidInfoRecord>(method, 0x63).single(&record.with_table(GuidBlock::new(guids)));
    let answer = cluster.sim.host(cluster.sim.port(from)).ask(request).await.unwrap();
    match Header::decode(&answer).unwrap().status() {
        Status::SUCCESS => {
            Ok([1, 2].map(|at| SaHeader::records::<GuidInfoRecord>(&answer)[0].table().guids()[at]))
        }
        status => Err(status),
    }
}

async fn lid_of(cluster: &Cluster, guid: PortGuid) -> Option<Lid> {
    let path = PathRecord::default()
        .with_sgid(cluster.gid("host-9"))
        .with_dgid(Gid::new(SubnetPrefix::LINK_LOCAL, guid));
    let mask = Query::new(path, &[PathRecord::SGID, PathRecord::DGID]).mask;
    let request = SaHeader::new::<PathRecord>(Method::GET, mask).single(&path);
    let answer = cluster.sim.host(cluster.sim.port("host-9")).ask(request).await.unwrap();
    let is_found = Header::decode(&answer).unwrap().status() == Status::SUCCESS;
    is_found.then(|| SaHeader::records::<PathRecord>(&answer)[0].dlid())
}

#[tokio::test(start_paused = true)]
async fn aliases_reach_the_port_resolve_outlast_a_failover_and_are_their_hosts_alone() {
    let cluster = pair(Policy::default()).await;
    let in_port = || Vec::from_iter(cluster.sim.fabric().port(cluster.sim.port("host-5")).alias_guids());
    let granted = ask(&cluster, "host-5", "host-5", Method::SET).await.unwrap();
    assert_eq!((granted[0], granted[1].0 >> 40), (WANTED, 0x1405));
    assert_eq!(ask(&cluster, "host-6", "host-6", Method::SET).await.unwrap()[0], PortGuid(0), "it is taken");
    for method in [Method::SET, Method::DELETE] {
        assert_eq!(ask(&cluster, "host-6", "host-5", method).await, Err(Status::NO_RECORDS));
    }
    cluster.crash("a").await;
    cluster.settle().await;
    assert_eq!(in_port(), granted);
    assert_eq!(lid_of(&cluster, WANTED).await, Some(cluster.lids()[&cluster.guid("host-5")].base));

    assert_eq!(ask(&cluster, "host-5", "host-5", Method::DELETE).await, Ok([PortGuid(0); 2]));
    cluster.settle().await;
    assert_eq!((in_port(), lid_of(&cluster, WANTED).await), (vec![], None));
    assert_eq!(cluster.sim.refusals(), []);
}

#[tokio::test(start_paused = true)]
async fn a_takeover_keeps_a_virtual_ports_lid_and_routes_whether_or_not_it_believes_the_answers() {
    for is_believable in [true, false] {
        let former = pair(Policy::default()).await;
        let (port, held) = (former.sim.port("host-5"), Lid(45));
        let physical = former.lids()[&former.guid("host-5")].base;
        former.crash("b").await;
        former.crash("a").await;
        former.sim.add_virtual_ports(port, &[(WANTED, Some(held))], is_believable);
        let switches = Vec::from_iter(former.sim.layout().switches().map(|(id, _)| id));
        former.sim.tamper(|fabric| {
            for &id in &switches {
                let switch = fabric.node_mut(id).switch.as_mut().unwrap();
                let mut block = *switch.linear.known_block(0).unwrap();
                block[usize::from(held.0)] = block[usize::from(physical.0)];
                switch.linear.set_block(0, &LinearBlock(block));
                switch.info = switch.info.map(|info| info.with_linear_fdb_top(held));
            }
        });

        let cluster = Cluster::on(former.sim.clone());
        let newcomer = cluster.sim.port("host-9");
        cluster.sim.reboot(newcomer.node);
        cluster.start(config("c"), "host-0").await;
        cluster.settle().await;
        cluster.sim.pull(cluster.sim.cable("leaf-1", "spine-0"));
        cluster.settle().await;
        assert!(cluster.lids().values().all(|range| range.base != held));
        let fabric = cluster.sim.fabric();
        let sent = |id, lid| fabric.node(id).switch.as_ref().unwrap().linear.port(lid);
        assert_eq!(sent(cluster.sim.node("leaf-1"), held), sent(cluster.sim.node("leaf-1"), physical));
        assert!(switches.iter().all(|&id| sent(id, held).is_some()), "believable: {is_believable}");
        assert!(cluster.problems_of("c", ProblemKind::VirtualPorts)[0].contains("host-5"));

        let members = partitions(&format!("red=0x10 : {WANTED}=full;"));
        cluster.edit(waiting(), |policy| policy.api_partitions = members).await.unwrap();
        let told = cluster.problems_of("c", ProblemKind::Partitions);
        assert_eq!(told.iter().any(|it| it.contains("virtual")), is_believable, "{told:?}");
    }
}
