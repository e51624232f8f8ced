//! Callers that take without giving: connections that say nothing, and readers that do not read.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use weft_api::{Client, v1};
use weft_tests::{Worker, free_address, run};

use crate::secrets::{ADMIN, Secrets};
use crate::support::{connect, curl, settle, simulation, status};
use crate::tls::protected;

const DESCRIPTORS: usize = 128;

/// More connections to each address than the worker has descriptors. Each sends `opening`, and no more.
fn besiege(worker: &Worker, addresses: &[&str], opening: &[u8]) -> Vec<TcpStream> {
    let limit = format!("--nofile={DESCRIPTORS}");
    run(Command::new("prlimit").args([&limit, "--pid", &worker.process.id().to_string()])).success();
    let connect = |address: &&str| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(opening).unwrap();
        stream
    };
    (0..DESCRIPTORS / 2 + 1).flat_map(|_| addresses.iter().map(connect)).collect()
}

#[tokio::test]
async fn unfinished_openings_shut_no_caller_out_and_end_no_stream() {
    let (rest, metrics) = (free_address(), free_address());
    let (worker, client) = simulation(&["--ufm-listen", &rest, "--metrics-listen", &metrics]).await;
    let request = v1::WatchEventsRequest { follow: true, tail: 1, ..Default::default() };
    let mut events = client.events().watch_events(request).await.unwrap().into_inner();
    let _held = besiege(&worker, &[&worker.url["http://".len()..], &rest, &metrics], b"P");

    worker.cli(&["partition", "create", "0x456"]).success();
    assert_eq!(curl("GET", &format!("http://{rest}/ufmRest/resources/pkeys"), &[]).0, 200);
    assert_eq!(curl("GET", &format!("http://{metrics}/livez"), &[]).0, 200);
    while !events
        .message()
        .await
        .unwrap()
        .unwrap()
        .events
        .iter()
        .any(|event| event.message.contains("0x0456"))
    {}
    worker.process.wait_for_log("closed a connection, since the listener has its limit of 32");
    assert!(!worker.process.log().contains("Too many open files"));
}

#[tokio::test]
async fn unfinished_handshakes_shut_no_caller_out_and_are_closed() {
    let (secrets, rest) = (Secrets::new(), free_address());
    secrets.issue(&secrets.authority("ca"), "worker", "worker.example");
    let worker = protected(&secrets, "worker", &["--simulate", "tree-32", "--ufm-listen", &rest]);
    settle(&secrets.client(&worker.url, None, Some(ADMIN)).await).await;
    let held = besiege(&worker, &[&worker.url["https://".len()..], &rest], &[0x16, 0x03]);

    assert!(status(&secrets.client(&worker.url, None, Some(ADMIN)).await).await.unwrap().serving);
    for mut stream in held {
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        assert_eq!(stream.read(&mut [0]).map_err(|error| error.kind()), Ok(0));
    }
    assert!(!worker.process.log().contains("Too many open files"));
}

#[tokio::test]
async fn stalled_exports_hold_up_no_other_call_and_are_whole_when_read_at_last() {
    let worker = Worker::start(&["--simulate", "tree-648"]);
    let client = Client::new(connect(&worker.url, None).await);
    settle(&client).await;
    let mut streams = Vec::new();
    for _ in 0..20 {
        let request = v1::ExportTopologyRequest { format: v1::TopologyFormat::Json.into() };
        streams.push(client.fabric().export_topology(request).await.unwrap().into_inner());
    }
    for mut stream in streams.into_iter().rev() {
        let (mut text, mut pieces) = (String::new(), 0);
        while let Some(piece) = stream.message().await.unwrap() {
            (text, pieces) = (text + &piece.text, pieces + 1);
        }
        let json: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert!(pieces > 8 && json["links"].as_array().unwrap().len() == 1296, "{pieces}");
    }
}
