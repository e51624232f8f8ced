//! Pages, field masks, status details, dry runs, limits and the event stream.

use prost_types::FieldMask;
use tonic::{Code, Status};
use tonic_types::StatusExt;
use weft_api::{Client, v1};
use weft_tests::Worker;

use crate::support::{changes, connect, creation, members, port, reason, simulation};

fn mask(paths: &[&str]) -> Option<FieldMask> {
    Some(FieldMask { paths: paths.iter().map(|&path| path.into()).collect() })
}

#[track_caller]
fn wrong_field<T: std::fmt::Debug>(outcome: Result<T, Status>) -> String {
    let status = outcome.unwrap_err();
    assert_eq!((status.code(), &*reason(&status)), (Code::InvalidArgument, "INVALID"), "{status}");
    status.get_details_bad_request().unwrap().field_violations.remove(0).field
}

#[tokio::test]
async fn small_pages_add_up_to_the_whole_list() {
    let (_worker, client) = simulation(&[]).await;
    for pkey in ["0x30", "0x10", "0x50", "0x20"] {
        let mut request = creation(pkey, &["all"]);
        request.partition.as_mut().unwrap().ipoib = true;
        client.partitions().create_partition(request).await.unwrap();
    }
    macro_rules! check {
        ($service:ident.$method:ident($request:ident).$items:ident, $count:expr) => {{
            let mut service = client.$service();
            let whole = service.$method(v1::$request::default()).await.unwrap().into_inner();
            assert_eq!((whole.$items.len(), &*whole.next_page_token), ($count, ""));
            let mut request = v1::$request::default();
            request.page_size = 3;
            for (index, expected) in whole.$items.chunks(3).enumerate() {
                assert_eq!(request.page_token.is_empty(), index == 0);
                let page = service.$method(request.clone()).await.unwrap().into_inner();
                assert_eq!(page.$items, expected);
                request.page_token = page.next_page_token;
            }
            assert_eq!(request.page_token, "");
            request.page_token = "not a token".into();
            assert_eq!(wrong_field(service.$method(request).await), "page_token");
        }};
    }
    check!(fabric.list_nodes(ListNodesRequest).nodes, 44);
    check!(fabric.list_ports(ListPortsRequest).ports, 32 + 12 * 9);
    check!(fabric.list_links(ListLinksRequest).links, 64);
    check!(lids.list_lid_assignments(ListLidAssignmentsRequest).lid_assignments, 44);
    check!(partitions.list_partitions(ListPartitionsRequest).partitions, 5);
    check!(multicast.list_multicast_groups(ListMulticastGroupsRequest).multicast_groups, 5);
}

#[tokio::test]
async fn a_mask_decides_which_fields_change_and_a_dry_run_changes_none() {
    let (_worker, client) = simulation(&[]).await;
    client.partitions().create_partition(creation("0x10", &["0x1"])).await.unwrap();
    let update = async |display_name: &str, mtu_bytes, update_mask, validate_only| {
        let qos = Some(v1::PartitionQos { mtu_bytes, ..Default::default() });
        let partition = Some(v1::Partition {
            name: "0x10".into(),
            display_name: display_name.into(),
            qos,
            ..Default::default()
        });
        let request =
            v1::UpdatePartitionRequest { partition, update_mask, validate_only, ..Default::default() };
        let after = client.partitions().update_partition(request).await?.into_inner().partition.unwrap();
        assert_eq!(after.members.len(), 1);
        Ok::<_, Status>(format!("{}/{}", after.display_name, after.qos.unwrap().mtu_bytes))
    };
    assert_eq!(update("red", 4096, mask(&["qos.mtu_bytes"]), false).await.unwrap(), "/4096");
    assert_eq!(update("tried", 256, None, true).await.unwrap(), "tried/256");
    assert_eq!(update("red", 0, None, false).await.unwrap(), "red/4096");
    assert_eq!(update("", 0, mask(&["qos"]), false).await.unwrap(), "red/2048");
    assert_eq!(update("", 0, mask(&["*"]), false).await.unwrap(), "/2048");
    assert_eq!(wrong_field(update("red", 0, mask(&["members"]), false).await), "update_mask");
    assert_eq!(wrong_field(update("", 1500, None, false).await), "partition.qos.mtu_bytes");
    assert_eq!(changes(&client).await.len(), 5);

    let set = async |drained, update_mask, validate_only| {
        let settings = Some(v1::PortSettings { drained, mtu_bytes: 1024, ..Default::default() });
        let given = Some(v1::Port { name: "leaf-0/6".into(), settings, ..Default::default() });
        let request = v1::UpdatePortRequest { port: given, update_mask, validate_only, ..Default::default() };
        client.fabric().update_port(request).await.unwrap();
        let after = port(&client, "leaf-0/6").await;
        (after.settings.unwrap().drained, after.mtu_bytes)
    };
    assert_eq!(set(true, None, true).await, (false, 4096));
    assert_eq!(set(true, mask(&["settings.drained"]), false).await, (true, 4096));
    assert_eq!(set(false, None, false).await, (true, 1024));
    assert_eq!(set(false, mask(&["settings"]), false).await, (false, 1024));
}

#[tokio::test]
async fn a_failure_carries_its_code_and_its_reason() {
    // A worker whose agent never answers has no master to offer.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let orphan = Worker::start(&["--agent", &format!("http://{}", silent.local_addr().unwrap())]);
    let orphaned = Client::new(connect(&orphan.url, None).await);
    let waiting =
        tokio::spawn(async move { orphaned.fabric().list_nodes(v1::ListNodesRequest::default()).await });

    let (_worker, client) = simulation(&[]).await;
    let mut partitions = client.partitions();
    assert_eq!(wrong_field(partitions.create_partition(creation("16", &["0x1"])).await), "partition.pkey");
    assert_eq!(wrong_field(partitions.create_partition(creation("0x10", &["host-1"])).await), "members.port");
    let misspelt =
        v1::ApplyPolicyRequest { policy_json: r#"{"link": {"speed": []}}"#.into(), ..Default::default() };
    assert_eq!(wrong_field(client.subnet().apply_policy(misspelt).await), "policy_json");

    let absent = partitions.get_partition(v1::GetPartitionRequest { name: "0x10".into() }).await.unwrap_err();
    let clash = partitions.create_partition(creation("0x7fff", &["0x1"])).await.unwrap_err();
    let reset = v1::ResetPortRequest { name: "host-5".into(), ..Default::default() };
    let harm = client.fabric().reset_port(reset).await.unwrap_err();
    let unavailable = waiting.await.unwrap().unwrap_err();
    assert!(unavailable.get_details_retry_info().unwrap().retry_delay.is_some());
    for (status, expected) in [
        (absent, (Code::NotFound, "NOT_FOUND")),
        (clash, (Code::AlreadyExists, "ALREADY_EXISTS")),
        (harm, (Code::FailedPrecondition, "WOULD_CUT_OFF")),
        (unavailable, (Code::Unavailable, "NO_MASTER")),
    ] {
        assert_eq!((status.code(), &*reason(&status)), expected);
    }
}

#[tokio::test]
async fn an_oversized_request_is_refused_with_the_limit() {
    let (_worker, client) = simulation(&[]).await;
    let name = |bytes| v1::GetNodeRequest { name: "x".repeat(bytes) };
    let policy = v1::ApplyPolicyRequest { policy_json: " ".repeat(17 << 20), ..Default::default() };
    let many: Vec<_> = (1..=49_152).map(|guid| format!("{guid:#x}")).collect();
    let add = v1::AddMembersRequest { name: "0x7fff".into(), members: members(&many), ..Default::default() };
    let mut wordy = creation("0x10", &["0x1"]);
    wordy.partition.as_mut().unwrap().display_name = "x".repeat(129);
    for (status, code, limit) in [
        (client.fabric().get_node(name(5 << 20)).await.unwrap_err(), Code::OutOfRange, "4194304"),
        (client.subnet().apply_policy(policy).await.unwrap_err(), Code::OutOfRange, "16777216"),
        (client.partitions().add_members(add).await.unwrap_err(), Code::InvalidArgument, "49151"),
        (client.partitions().create_partition(wordy).await.unwrap_err(), Code::InvalidArgument, "128"),
        (client.fabric().get_node(name(1 << 20)).await.unwrap_err(), Code::NotFound, "see `weft nodes`"),
    ] {
        assert!(status.code() == code && status.message().contains(limit), "{status}");
        assert!(status.message().len() < 1100);
    }
    assert_eq!(changes(&client).await, []);
}

#[tokio::test]
async fn the_event_stream_follows_and_resumes_where_its_reader_stopped() {
    let (_worker, client) = simulation(&[]).await;
    let watch = async |request| client.events().watch_events(request).await.unwrap().into_inner();
    let mut live = watch(v1::WatchEventsRequest { tail: 1, follow: true, ..Default::default() }).await;
    let first = live.message().await.unwrap().unwrap();
    let (log_id, after_sequence) = (first.log_id, first.events.last().unwrap().sequence);

    client.simulator().pull_cable(v1::PullCableRequest { port: "leaf-0/6".into() }).await.unwrap();
    let is_cable = |event: &v1::Event| matches!(event.detail, Some(v1::event::Detail::Topology(_)));
    let mut seen = Vec::new();
    while !seen.iter().any(is_cable) {
        seen.extend(live.message().await.unwrap().unwrap().events);
    }
    let mut resumed = watch(v1::WatchEventsRequest { log_id, after_sequence, ..Default::default() }).await;
    assert!(resumed.message().await.unwrap().unwrap().events.starts_with(&seen));

    let log_id = "that of another master".to_owned();
    let mut afresh = watch(v1::WatchEventsRequest { log_id, after_sequence, ..Default::default() }).await;
    let events = afresh.message().await.unwrap().unwrap().events;
    let master = Some(v1::event::Detail::Mastership(v1::MastershipEvent { role: v1::Role::Master.into() }));
    assert!(events[0].sequence == 1 && events.iter().any(|event| event.detail == master));
}
