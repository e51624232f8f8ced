//! Streams that are open when their caller is shut out.

use std::time::Duration;

use tonic::{Code, Status, Streaming};
use weft_api::{Client, v1};
use weft_port::PortSource;
use weft_server::Credentials;
use weft_server::agent::RemoteAgents;
use weft_tests::etcd::Etcd;
use weft_tests::{Process, Worker, free_address, weft};

use crate::secrets::{ADMIN, READER, Secrets};
use crate::support::{connect, creation, eventually, settle};
use crate::tls::protected;

type Events = Streaming<v1::WatchEventsResponse>;

async fn follow(client: &Client) -> Events {
    let request = v1::WatchEventsRequest { follow: true, ..Default::default() };
    client.events().watch_events(request).await.unwrap().into_inner()
}

/// Reads up to an event that holds `text`.
async fn read_until(events: &mut Events, text: &str) -> Result<(), Status> {
    let read = async {
        while !events.message().await?.unwrap().events.iter().any(|event| event.message.contains(text)) {}
        Ok(())
    };
    tokio::time::timeout(Duration::from_secs(90), read).await.expect("the event, or the stream's end")
}

#[tokio::test]
async fn a_stream_ends_with_its_callers_line_or_authority_and_others_run_on() {
    let secrets = Secrets::new();
    let (kept, dropped) = (secrets.authority("kept"), secrets.authority("dropped"));
    secrets.write("ca.pem", &(kept.pem() + &dropped.pem()));
    secrets.issue(&kept, "worker", "worker.example");
    secrets.issue(&kept, "monitor", "monitor.example");
    secrets.issue(&dropped, "former", "worker.example");
    let worker = protected(&secrets, "worker", &["--simulate", "tree-32"]);
    let admin = secrets.client(&worker.url, Some("worker"), None).await;
    settle(&admin).await;
    let mut staying = follow(&admin).await;
    let by_token = follow(&secrets.client(&worker.url, None, Some(READER)).await).await;
    let by_name = follow(&secrets.client(&worker.url, Some("monitor"), None).await).await;
    let mut by_authority = follow(&secrets.client(&worker.url, Some("former"), None).await).await;

    secrets.write("access", "admin worker.example certificate");
    secrets.write("ca.pem", &kept.pem());
    for mut events in [by_token, by_name] {
        assert_eq!(read_until(&mut events, "0x0456").await.unwrap_err().code(), Code::Unauthenticated);
    }
    read_until(&mut by_authority, "0x0456").await.unwrap_err();
    admin.partitions().create_partition(creation("0x456", &["0x1"])).await.unwrap();
    read_until(&mut staying, "0x0456").await.unwrap();

    secrets.write("access", "# The last caller has gone.");
    assert_eq!(read_until(&mut staying, "0x0789").await.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn a_stream_through_a_standby_ends_too() {
    let (secrets, etcd, address) = (Secrets::new(), Etcd::start(1), free_address());
    let _agent = Process::spawn(&mut weft(&["agent", "--simulate", "tree-32", "--listen", &address]));
    let (agent, token) = (format!("--agent=http://{address}"), secrets.write("token", ADMIN));
    let start = |name| {
        let flags =
            [&agent, "--etcd", &etcd.urls(), "--name", name, "--lease-ttl=1min", "--token-file", &token];
        Worker::start(&[&flags[..], &[&secrets.access_flag()]].concat())
    };
    let master = start("a");
    settle(&Client::new(connect(&master.url, Some(ADMIN)).await)).await;
    let standby = start("b");
    let reader = Client::new(connect(&standby.url, Some(READER)).await);
    eventually("forwarding", async || reader.subnet().get_health(v1::GetHealthRequest {}).await.ok()).await;

    let mut events = follow(&reader).await;
    secrets.write("access", &format!("admin ops token {ADMIN}"));
    assert_eq!(read_until(&mut events, "0x0456").await.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn an_admin_who_becomes_a_reader_loses_the_agents_port() {
    let (secrets, address) = (Secrets::new(), free_address());
    let flags = ["agent", "--simulate", "tree-32", "--listen", &address, &secrets.access_flag()];
    let agent = Process::spawn(&mut weft(&flags));
    let credentials =
        Credentials { token_file: Some(secrets.write("token", ADMIN).into()), ..Default::default() };
    let source = RemoteAgents::new(vec![format!("http://{address}")], credentials);
    let port = eventually("the agent", async || source.open().await.ok()).await;
    port.stamp().await.unwrap();

    secrets.write("access", &format!("reader ops token {ADMIN}"));
    let loss = eventually("the session's end", async || port.stamp().await.err()).await;
    assert!(loss.to_string().contains("ops is a reader"), "{loss}");
    agent.wait_for_log("a worker has left");
}
