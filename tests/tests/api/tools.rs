//! Clients that share no code with Weft: grpcurl, and the Python example.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use weft_api::Client;
use weft_tests::{Worker, run};

use crate::secrets::{ADMIN, READER, Secrets};
use crate::support::{changes, methods, port, protoc, repository, settle};

/// A worker with TLS and tokens, and its `HOST:PORT`.
async fn protected(secrets: &Secrets) -> (Worker, String, Client) {
    secrets.issue(&secrets.authority("ca"), "worker", "localhost");
    let worker = Worker::start_with(&["--simulate", "tree-32", &secrets.access_flag()], |command| {
        command.args(secrets.flags("worker"));
    });
    let client = secrets.client(&worker.url, None, Some(ADMIN)).await;
    settle(&client).await;
    let address = worker.url.replace("http://", "");
    (worker, address, client)
}

#[tokio::test]
async fn grpcurl_finds_every_service_through_reflection_and_calls_them() {
    let secrets = Secrets::new();
    let (_worker, address, client) = protected(&secrets).await;
    let grpcurl = |token: &str, data: Value, words: &[&str]| {
        let mut command = Command::new("grpcurl");
        command.args(["-cacert", &secrets.path("ca.pem"), "-H", &format!("authorization: Bearer {token}")]);
        run(command.args(["-d", &data.to_string(), &address]).args(words))
    };
    let reply = |token, data, method| -> Value {
        serde_json::from_str(&grpcurl(token, data, &[method]).success()).unwrap()
    };

    let methods = methods();
    let public = methods
        .iter()
        .filter_map(|method| method.split('/').next())
        .filter(|name| name.starts_with("weft.v1."));
    let listed = grpcurl(READER, json!({}), &["list"]).success();
    assert_eq!(
        BTreeSet::from_iter(listed.lines().filter(|name| name.starts_with("weft."))),
        public.collect()
    );
    assert!(
        grpcurl(READER, json!({}), &["describe", "weft.v1.PartitionService"])
            .success()
            .contains("keep tenants apart")
    );
    assert_eq!(
        reply(READER, json!({"service": "master"}), "grpc.health.v1.Health/Check")["status"],
        "SERVING"
    );

    let guid = port(&client, "host-4").await.guid;
    let creation = json!({"partition": {"pkey": "0x10", "members": [{"port": guid}]}, "wait": true});
    assert_eq!(reply(ADMIN, creation, "weft.v1.PartitionService/CreatePartition")["change"]["applied"], true);
    let found = reply(READER, json!({"name": "host-4"}), "weft.v1.FabricService/GetPort");
    assert_eq!(found["port"]["pkeys"], json!(["0xffff", "0x8010"]));
    let refusal = grpcurl(READER, json!({"name": "16"}), &["weft.v1.PartitionService/GetPartition"]).stderr;
    assert!(refusal.contains("InvalidArgument") && refusal.contains("not a P_Key"), "{refusal}");
    assert!(refusal.contains("fieldViolations"), "the details are not decoded: {refusal}");
}

#[tokio::test]
async fn the_python_example_gives_hosts_to_a_tenant() {
    let secrets = Secrets::new();
    let (_worker, address, client) = protected(&secrets).await;
    let stubs = secrets.path("");
    let outputs = ["python", "grpc_python"].map(|kind| format!("--{kind}_out={stubs}"));
    run(protoc().args(outputs).arg("--plugin=protoc-gen-grpc_python=/usr/bin/grpc_python_plugin")).success();
    let example = |token| {
        let mut command = Command::new("/usr/bin/python3");
        command.arg(repository().join("services/api/examples/tenant.py")).env("PYTHONPATH", &stubs);
        command
            .args(["--server", &address, "--tls-ca", &secrets.path("ca.pem")])
            .env("no_grpc_proxy", "127.0.0.1");
        run(command.args(["--token-file", &secrets.write("token", token), "0x10", "host-4", "host-9"]))
    };
    assert!(example(READER).refusal().contains("needs an admin"));
    assert_eq!(example(ADMIN).success(), "host-4: 0xffff 0x8010\nhost-9: 0xffff 0x8010\n");
    assert_eq!(changes(&client).await.len(), 1);
}
