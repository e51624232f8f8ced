//! Partitions through gRPC, judged by what the simulated ports receive.

use std::collections::BTreeSet;

use tokio_util::sync::CancellationToken;
use tonic::Code;
use tonic::service::Routes;
use weft_api::{Client, v1};
use weft_fabric::{PortId, topology};
use weft_mad::PKey;
use weft_port::{Agent, Clock};
use weft_server::{Listener, Security};
use weft_sim::Simulator;
use weft_tests::Worker;

use crate::secrets::Secrets;
use crate::support::{connect, creation, eventually, members, port, reason, settle, simulation};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_tenant_change_touches_only_that_tenants_ports() {
    let simulator = Simulator::start(topology::load("tree-32").unwrap(), weft_sim::Options::default());
    let agent = Agent::start(simulator.adapter(simulator.local()), Clock::boot_time()).unwrap();
    let listener = Listener::bind("127.0.0.1:0".parse().unwrap(), &Security::default()).await.unwrap();
    let worker = Worker::start(&["--agent", &listener.url(), "--lease-ttl", "1min"]);
    tokio::spawn(listener.serve(Routes::new(weft_server::agent::service(agent)), CancellationToken::new()));
    let client = Client::new(connect(&worker.url, None).await);
    settle(&client).await;

    let (layout, mut partitions) = (simulator.layout(), client.partitions());
    let host = |number: u32| simulator.port(&format!("host-{number}"));
    let guids = |numbers: &[u32]| -> Vec<String> {
        numbers.iter().map(|&number| layout.port(host(number)).guid.unwrap().to_string()).collect()
    };
    let with_switch_ports = |numbers: &[u32]| -> BTreeSet<PortId> {
        numbers.iter().flat_map(|&number| [host(number), layout.port(host(number)).peer.unwrap()]).collect()
    };
    let holders = |key: u16| -> BTreeSet<PortId> {
        let fabric = simulator.fabric();
        let holding = fabric.ports().filter(|(_, port)| port.held_pkeys().any(|held| held == PKey(key)));
        holding.map(|(id, _)| id).collect()
    };
    // The first partition also turns filtering on, at the switch port of every host.
    partitions.create_partition(creation("0x20", &guids(&[2, 3, 20]))).await.unwrap();

    let writes = simulator.writes();
    let check = |change: Option<v1::Change>, touched: &[u32], members: &[u32]| {
        let change = change.unwrap();
        assert_eq!((change.changed, change.applied), (!touched.is_empty(), true), "{change:?}");
        let target = |write: weft_sim::Write| {
            assert_eq!(write.attribute, weft_mad::AttributeId::PKEY_TABLE);
            let is_switch = layout.node(write.port.node).is_switch();
            if is_switch {
                write.port.node.port(weft_mad::PortNumber((write.modifier >> 16) as u8))
            } else {
                write.port
            }
        };
        assert_eq!(writes.try_iter().map(target).collect::<BTreeSet<_>>(), with_switch_ports(touched));
        assert_eq!(holders(0x8010), with_switch_ports(members));
        assert_eq!(holders(0x8020), with_switch_ports(&[2, 3, 20]));
    };
    let name = || "partitions/0x0010".to_owned();
    let add = v1::AddMembersRequest {
        name: name(),
        members: members(&guids(&[3, 30])),
        wait: true,
        ..Default::default()
    };
    let remove =
        v1::RemoveMembersRequest { name: name(), ports: guids(&[1, 7]), wait: true, ..Default::default() };
    let delete =
        v1::DeletePartitionRequest { name: name(), allow_missing: true, wait: true, ..Default::default() };
    // Each call is made twice, and the second writes nothing.
    for touched in [&[1, 9][..], &[]] {
        let created = partitions.create_partition(creation("0x10", &guids(&[1, 9]))).await;
        check(created.unwrap().into_inner().change, touched, &[1, 9]);
    }
    for touched in [&[3, 30][..], &[]] {
        check(
            partitions.add_members(add.clone()).await.unwrap().into_inner().change,
            touched,
            &[1, 3, 9, 30],
        );
    }
    for touched in [&[1][..], &[]] {
        check(
            partitions.remove_members(remove.clone()).await.unwrap().into_inner().change,
            touched,
            &[3, 9, 30],
        );
    }
    for touched in [&[3, 9, 30][..], &[]] {
        check(partitions.delete_partition(delete.clone()).await.unwrap().into_inner().change, touched, &[]);
    }
}

#[tokio::test]
async fn an_acknowledged_change_outlives_a_crash_and_waits_for_its_port() {
    let state = tempfile::TempDir::new().unwrap();
    let flags = ["--state-dir", state.path().to_str().unwrap()];
    let (worker, client) = simulation(&flags).await;
    let request =
        v1::CreatePartitionRequest { wait: false, ..creation("0x10", &[port(&client, "host-5").await.guid]) };
    client.partitions().create_partition(request).await.unwrap();
    drop(worker);

    let (_worker, client) = simulation(&flags).await;
    assert_eq!(port(&client, "host-5").await.pkeys, ["0xffff", "0x8010"]);

    let guid = port(&client, "host-6").await.guid;
    let find = async || client.fabric().get_port(v1::GetPortRequest { name: guid.clone() }).await.ok();
    client.simulator().pull_cable(v1::PullCableRequest { port: guid.clone() }).await.unwrap();
    eventually("the host's absence", async || find().await.is_none().then_some(())).await;
    client.partitions().create_partition(creation("0x10", &[&guid])).await.unwrap();
    client.simulator().restore_cable(v1::RestoreCableRequest { port: guid.clone() }).await.unwrap();
    let is_active = |port: &v1::Port| port.state() == v1::PortState::Active;
    let back = eventually("its return", async || find().await?.into_inner().port.filter(is_active)).await;
    assert_eq!(back.pkeys, ["0xffff", "0x8010"]);
}

#[tokio::test]
async fn the_api_adds_to_the_file_and_a_new_file_leaves_that_alone() {
    let files = Secrets::new();
    let file = files.write("partitions.conf", "storage=0x10, ipoib : 0x1=full;");
    let (worker, client) = simulation(&["--partitions", &file]).await;
    let (mut partitions, name) = (client.partitions(), || "0x10".to_owned());
    let show = async || {
        let found = client.partitions().get_partition(v1::GetPartitionRequest { name: name() }).await;
        let found = found.unwrap().into_inner().partition.unwrap();
        let ports =
            found.members.iter().map(|member| member.port.chars().last().unwrap()).collect::<String>();
        (ports, found.policy_defined, found.api_defined)
    };
    let add = v1::AddMembersRequest { name: name(), members: members(&["0x2"]), ..Default::default() };
    partitions.add_members(add).await.unwrap();
    assert_eq!(show().await, ("12".into(), true, true));

    let remove = v1::RemoveMembersRequest { name: name(), ports: vec!["0x1".into()], ..Default::default() };
    let refusal = partitions.remove_members(remove).await.unwrap_err();
    assert_eq!((refusal.code(), &*reason(&refusal)), (Code::FailedPrecondition, "REFUSED"));

    worker.cli(&["apply", "--partitions", &files.write("partitions.conf", "storage=0x10 : 0x3;")]).success();
    assert_eq!(show().await, ("32".into(), true, true));
    partitions
        .delete_partition(v1::DeletePartitionRequest { name: name(), ..Default::default() })
        .await
        .unwrap();
    assert_eq!(show().await, ("3".into(), true, false));
}

#[tokio::test]
async fn a_request_that_would_not_do_what_it_seems_to_is_refused() {
    let (worker, client) = simulation(&[]).await;
    let host = port(&client, "host-5").await;
    let refused = worker.cli(&["partition", "create", "0x10", &host.node_guid]);
    assert!(refused.refusal().contains(&host.guid));

    worker.cli(&["partition", "create", "0x10", "adapters", &host.guid]).success();
    assert!(worker.cli(&["partition", "remove", "0x10", &host.guid]).refusal().contains("`adapters`"));
    worker.cli(&["partition", "add", "0x10", "adapters", "--membership", "limited"]).success();
    worker.cli(&["partition", "remove", "0x10", &host.guid, "--wait"]).success();
    assert_eq!(port(&client, "host-5").await.pkeys, ["0xffff", "0x0010"]);
}

#[tokio::test]
async fn two_tenants_share_no_key_that_lets_them_talk() {
    let (worker, client) = simulation(&[]).await;
    for (key, host, keys) in
        [("0x10", "host-5", ["0x8010", "0x7fff"]), ("0x20", "host-9", ["0x8020", "0x7fff"])]
    {
        worker
            .cli(&["partition", "create", key, &port(&client, host).await.guid, "--index0", "--wait"])
            .success();
        assert_eq!(port(&client, host).await.pkeys, keys);
    }
    worker.cli(&["partition", "delete", "0x10", "--wait"]).success();
    assert_eq!(port(&client, "host-5").await.pkeys, ["0xffff"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_first_partition_does_not_wipe_those_that_the_ports_hold() {
    let simulator = Simulator::start(topology::load("tree-32").unwrap(), weft_sim::Options::default());
    let agent = Agent::start(simulator.adapter(simulator.local()), Clock::boot_time()).unwrap();
    let listener = Listener::bind("127.0.0.1:0".parse().unwrap(), &Security::default()).await.unwrap();
    let url = listener.url();
    tokio::spawn(listener.serve(Routes::new(weft_server::agent::service(agent)), CancellationToken::new()));
    let mut answers = Vec::new();
    // The second worker's store is empty.
    for key in ["0x10", "0x20"] {
        let worker = Worker::start(&["--agent", &url]);
        let client = Client::new(connect(&worker.url, None).await);
        settle(&client).await;
        let request = creation(key, &[port(&client, "host-5").await.guid]);
        answers.push(client.partitions().create_partition(request).await.map(drop).map_err(|it| it.code()));
        assert_eq!(port(&client, "host-5").await.pkeys, ["0xffff", "0x8010"]);
    }
    assert_eq!(answers, [Ok(()), Err(Code::FailedPrecondition)]);
}
