//! A caller that is limited to some keys and some ports.

use std::process::Command;

use serde_json::json;
use tonic::Code;
use weft_api::{Client, v1};
use weft_tests::{Worker, binary, free_address, run};

use crate::secrets::{ADMIN, Secrets};
use crate::support::{
    call, changes, connect, creation, curl, eventually, methods, port, repository, settle, simulation,
};

const TENANT: &str = "token-of-the-tenant-acme";

#[tokio::test]
async fn a_tenant_sees_and_changes_its_own_and_nothing_else() {
    let (secrets, rest) = (Secrets::new(), free_address());
    let worker = Worker::start(&["--simulate", "tree-32", &secrets.access_flag(), "--ufm-listen", &rest]);
    let admin = Client::new(connect(&worker.url, Some(ADMIN)).await);
    settle(&admin).await;
    let (own, other) = (port(&admin, "host-3").await.guid, port(&admin, "host-9").await.guid);
    admin.partitions().create_partition(creation("0x200", &[&other])).await.unwrap();
    admin.partitions().create_partition(creation("0x101", &[&own, &other])).await.unwrap();
    let line = format!("tenant acme token {TENANT} pkeys=0x100-0x1ff ports={own}");
    secrets.write("access", &format!("admin ops token {ADMIN}\n{line}"));
    let connection = connect(&worker.url, Some(TENANT)).await;
    let tenant = Client::new(connection.clone());
    eventually("the new caller", async || tenant.workers().get_caller(v1::GetCallerRequest {}).await.ok())
        .await;

    tenant.partitions().create_partition(creation("0x100", &[&own])).await.unwrap();
    for (key, member) in [("0x300", &*own), ("0x7fff", &own), ("0x102", &other), ("0x102", "all")] {
        let refusal = tenant.partitions().create_partition(creation(key, &[member])).await.unwrap_err();
        assert_eq!(refusal.code(), Code::PermissionDenied, "{key} {member}");
    }
    for name in ["0x200", "0x101"] {
        let request = v1::DeletePartitionRequest { name: name.into(), ..Default::default() };
        tenant.partitions().delete_partition(request).await.unwrap_err();
    }
    let prune = v1::ApplyPartitionsRequest { prune: true, ..Default::default() };
    tenant.partitions().apply_partitions(prune).await.unwrap_err();
    assert_eq!(port(&admin, "host-9").await.pkeys, ["0xffff", "0x8200", "0x8101"]);

    let mut said = Vec::new();
    for method in methods() {
        for name in ["", "host-3", "0x101"] {
            let mut message = Vec::new();
            prost::encoding::string::encode(1, &name.to_owned(), &mut message);
            if method.contains("/Get") || method.contains("/List") || name.is_empty() {
                let answer =
                    call(&connection, &method, if name.is_empty() { Vec::new() } else { message }).await;
                said.push(
                    answer
                        .map_or_else(|it| it.message().to_owned(), |it| String::from_utf8_lossy(&it).into()),
                );
            }
        }
    }
    let bearer = ["--oauth2-bearer", TENANT];
    for path in [
        "pkeys?guids_data=true",
        "pkeys/0x101?guids_data=true",
        "ports",
        "systems",
        "links",
        "vports",
        "../app/events",
    ] {
        said.push(curl("GET", &format!("http://{rest}/ufmRest/resources/{path}"), &bearer).1.to_string());
    }
    assert!(said.iter().filter(|text| text.contains(&own[2..])).count() >= 6, "{said:#?}");
    for secret in [&other[2..], "host-9", "leaf-", "spine-", "0x0200", "0x200"] {
        assert_eq!(said.iter().find(|text| text.contains(secret)), None, "{secret}");
    }
    assert!(changes(&tenant).await.iter().any(|(_, message)| message.contains("0x0100")));

    let body = json!({"pkey": "0x100", "guids": [other]}).to_string();
    let arguments = [&bearer[..], &["--json", &body]].concat();
    assert_eq!(curl("POST", &format!("http://{rest}/ufmRest/resources/pkeys"), &arguments).0, 403);
}

#[tokio::test]
async fn the_manual_takes_a_fabric_from_open_to_isolated_and_back() {
    let (folder, (worker, client)) = (tempfile::tempdir().unwrap(), simulation(&[]).await);
    let manual = std::fs::read_to_string(repository().join("docs/tenants.md")).unwrap();
    let follow = |heading: &str| {
        let section = manual.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let script: String =
            section.split("```sh").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        let mut shell = Command::new("bash");
        shell.args(["-ec", &format!("weft() {{ \"$0\" --server {} \"$@\"; }}{script}", worker.url)]);
        run(shell.arg(binary()).current_dir(folder.path())).success()
    };
    worker
        .cli(&["partition", "create", "0x200", "--index0", &port(&client, "host-20").await.guid, "--wait"])
        .success();
    let holes = worker.cli(&["isolation", "0x200"]);
    assert!(!holes.status.success() && holes.stdout.contains("--m-key-per-port"), "{}", holes.stdout);

    follow("From open to isolated");
    worker.cli(&["health", "--check"]).success();
    let host = port(&client, "host-3").await;
    assert_eq!(host.pkeys, ["0x8100", "0x7fff"]);
    let derivation = format!(
        "printf 'weft m_key{}' | openssl mac -digest SHA256 -macopt hexkey:$(cut -c3- secret) HMAC",
        (1..9).map(|byte| format!("\\x{}", &host.guid[2 * byte..][..2])).collect::<String>()
    );
    let digest = run(Command::new("bash").args(["-c", &derivation]).current_dir(folder.path())).success();
    assert_eq!(follow("A key for each port").trim()[2..], digest.to_lowercase()[..16]);

    follow("And back");
    assert_eq!(port(&client, "host-3").await.pkeys, ["0xffff"]);
    assert_eq!(follow("A key for each port").trim(), "0x0000000000000000");
}
