//! TLS and mutual TLS: to clients, between workers, and to agents.

use tonic::Code;
use weft_api::{Client, v1};
use weft_tests::etcd::Etcd;
use weft_tests::{Process, Worker, free_address, run, weft};

use crate::secrets::{ADMIN, READER, Secrets};
use crate::support::{changes, creation, curl, eventually, reason, settle, status};

pub fn protected(secrets: &Secrets, certificate: &str, arguments: &[&str]) -> Worker {
    let mut worker = Worker::start_with(arguments, |command| {
        command.args(secrets.flags(certificate)).arg(secrets.access_flag());
    });
    worker.url = worker.url.replace("http:", "https:");
    worker
}

/// What a new connection may do.
async fn standing(
    secrets: &Secrets,
    worker: &Worker,
    authority: &str,
    certificate: Option<&str>,
    token: Option<&str>,
) -> &'static str {
    let Some(connection) = secrets.connect(&worker.url, authority, certificate, token).await else {
        return "shut out";
    };
    let outcome = Client::new(connection).subnet().reveal_keys(v1::RevealKeysRequest::default()).await;
    match outcome.map_or_else(|status| status.code(), |_| Code::Ok) {
        Code::Ok => "admin",
        Code::PermissionDenied => "reader",
        Code::Unauthenticated => "stranger",
        _ => "shut out",
    }
}

#[tokio::test]
async fn a_certificate_counts_only_from_the_authority_and_under_a_known_name() {
    let (secrets, address) = (Secrets::new(), free_address());
    let (authority, other) = (secrets.authority("ca"), secrets.authority("other"));
    for name in ["worker", "monitor", "visitor"] {
        secrets.issue(&authority, name, &format!("{name}.example"));
    }
    secrets.issue(&other, "forged", "worker.example");
    let lenient = protected(&secrets, "worker", &["--simulate", "tree-32", "--ufm-listen", &address]);
    let strict = protected(&secrets, "worker", &["--simulate", "tree-32", "--require-client-cert"]);
    for worker in [&lenient, &strict] {
        settle(&secrets.client(&worker.url, Some("worker"), None).await).await;
    }
    for (authority, certificate, token, expected) in [
        ("ca", Some("worker"), None, ["admin", "admin"]),
        ("ca", Some("monitor"), None, ["reader", "reader"]),
        ("ca", Some("visitor"), None, ["stranger", "stranger"]),
        ("ca", Some("visitor"), Some(ADMIN), ["admin", "admin"]),
        ("ca", Some("worker"), Some(READER), ["reader", "reader"]),
        ("ca", Some("forged"), None, ["shut out", "shut out"]),
        ("ca", None, Some(ADMIN), ["admin", "shut out"]),
        ("ca", None, None, ["stranger", "shut out"]),
        ("other", Some("worker"), None, ["shut out", "shut out"]),
    ] {
        for (worker, expected) in [&lenient, &strict].into_iter().zip(expected) {
            let found = standing(&secrets, worker, authority, certificate, token).await;
            assert_eq!(found, expected, "{authority} {certificate:?} {token:?}");
        }
    }
    strict.process.wait_for_log("refused a TLS handshake");

    // The bare-metal manager sends an empty Authorization header beside its certificate.
    let [ca, chain, key] = ["ca.pem", "worker.pem", "worker.key"].map(|name| secrets.path(name));
    for version in ["--http1.1", "--http2"] {
        let flags = ["--cacert", &ca, "--cert", &chain, "--key", &key, "--header", "Authorization;", version];
        assert_eq!(curl("GET", &format!("https://{address}/ufmRest/app/smconf"), &flags).0, 200);
    }
}

#[test]
fn unusable_files_and_half_given_flags_stop_the_start_with_the_cause() {
    let secrets = Secrets::new();
    let authority = secrets.authority("ca");
    secrets.issue(&authority, "one", "one.example");
    secrets.issue(&authority, "two", "two.example");
    secrets.write("short", "admin ops token secret");
    for (flags, cause) in [
        (&["--tls-cert", "one.pem"][..], "--tls-cert needs --tls-key"),
        (&["--tls-cert", "one.pem", "--tls-key", "two.key"], "one.pem: cannot be used"),
        (&["--tls-cert", "one.key", "--tls-key", "one.key"], "one.key: holds no certificate"),
        (&["--tls-cert", "one.pem", "--tls-key", "one.pem"], "one.pem: holds no unencrypted private key"),
        (&["--require-client-cert"], "needs --tls-ca"),
        (&["--access-file", "short"], "short:1: the token has fewer than 16"),
        (&["--access-file", "absent"], "absent: cannot be read"),
    ] {
        let mut command = weft(&["serve", "--simulate", "tree-32", "--listen", "127.0.0.1:0"]);
        let refusal = run(command.args(flags).current_dir(secrets.path(""))).refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn rotated_certificates_and_tokens_take_effect_and_broken_ones_do_not() {
    let secrets = Secrets::new();
    let (old, new) = (secrets.authority("old"), secrets.authority("new"));
    secrets.write("ca.pem", &old.pem());
    for (authority, file) in [(&old, "server"), (&old, "before"), (&new, "after")] {
        secrets.issue(authority, file, "worker.example");
    }
    let worker = protected(&secrets, "server", &["--simulate", "tree-32"]);
    let connected = secrets.client(&worker.url, None, Some(ADMIN)).await;
    settle(&connected).await;
    let standing =
        async |authority, certificate| standing(&secrets, &worker, authority, Some(certificate), None).await;

    secrets.write("server.key", "half a file");
    worker.process.wait_for_log("what was loaded before stays in use");
    assert_eq!([standing("old", "before").await, standing("old", "after").await], ["admin", "shut out"]);

    secrets.issue(&new, "server", "worker.example");
    secrets.write("ca.pem", &new.pem());
    eventually("the new certificates", async || (standing("new", "after").await == "admin").then_some(()))
        .await;
    assert_eq!([standing("old", "after").await, standing("new", "before").await], ["shut out"; 2]);

    // A connection outlives a certificate, but not its caller's line in the access file.
    assert!(status(&connected).await.unwrap().serving);
    secrets.write("access", "admin worker.example certificate");
    let refusal = eventually("the revocation", async || status(&connected).await.err()).await;
    assert_eq!(refusal.code(), Code::Unauthenticated);
}

#[tokio::test]
async fn workers_prove_themselves_to_each_other_and_to_their_agent() {
    let (secrets, etcd, address) = (Secrets::new(), Etcd::start(1), free_address());
    let authority = secrets.authority("ca");
    secrets.issue(&authority, "worker", "worker.example");
    secrets.issue(&authority, "monitor", "monitor.example");
    let mut agent = weft(&["agent", "--simulate", "tree-32", "--listen", &address, "--require-client-cert"]);
    let admitted =
        secrets.write("agent-access", "admin worker.example certificate\nreader monitor.example certificate");
    let agent = Process::spawn(agent.args(secrets.flags("worker")).args(["--access-file", &admitted]));
    agent.wait_for_log(&address);
    let launch = |name: &str, certificate: &str| {
        let (agent, etcd) = (format!("--agent=https://{address}"), etcd.urls());
        let flags = [&agent, "--etcd", &etcd, "--name", name, "--lease-ttl=1min", "--require-client-cert"];
        protected(&secrets, certificate, &flags)
    };
    let start = async |name| {
        let worker = launch(name, "worker");
        let client = secrets.client(&worker.url, Some("monitor"), Some(ADMIN)).await;
        (worker, client)
    };
    let (_a, master) = start("a").await;
    settle(&master).await;
    let (b, standby) = start("b").await;
    let is_warm = |worker: &v1::Worker| worker.name == "b" && worker.lag.is_some();
    eventually("the master's snapshot at the standby", async || {
        let listed = master.workers().list_workers(v1::ListWorkersRequest {}).await.ok()?;
        listed.into_inner().workers.into_iter().find(is_warm)
    })
    .await;

    // The standby calls the master as an admin, and lends that to no reader.
    let reader = secrets.client(&b.url, Some("monitor"), None).await;
    let refusal = reader.partitions().create_partition(creation("0x20", &["0x1"])).await.unwrap_err();
    assert_eq!(reason(&refusal), "NEEDS_ADMIN");
    standby.partitions().create_partition(creation("0x10", &["0x1"])).await.unwrap();
    let callers: Vec<_> = changes(&reader).await.into_iter().map(|(caller, _)| caller).collect();
    assert_eq!(callers, ["ops via worker.example"]);

    let refusal = launch("c", "monitor").process.wait().refusal();
    assert!(refusal.contains("the agent") && refusal.contains("monitor.example is a reader"), "{refusal}");

    let handover = standby.workers().failover(v1::FailoverRequest::default()).await.unwrap().into_inner();
    assert_eq!(handover.master.unwrap().name, "b");
    let forwarded =
        async || master.partitions().get_partition(v1::GetPartitionRequest { name: "0x10".into() }).await;
    forwarded().await.unwrap();

    secrets.write("access", &format!("admin ops token {ADMIN}"));
    let refusal = eventually("the master's refusal of a worker", async || forwarded().await.err()).await;
    assert_eq!(reason(&refusal), "WORKER_REFUSED");
}
