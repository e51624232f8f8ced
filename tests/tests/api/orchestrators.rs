//! What Slurm and GitOps do: partitions by hosts' names, and as files.

use serde_json::{Value, json};
use weft_tests::free_address;

use crate::secrets::Secrets;
use crate::support::{curl, eventually, port, simulation};

#[tokio::test]
async fn a_job_gets_its_hosts_by_their_range_and_a_tenant_only_those_whose_names_are_fixed() {
    let rest = free_address();
    let (worker, client) = simulation(&["--ufm-listen", &rest]).await;
    let url = |path: &str| format!("http://{rest}/ufmRest/resources/pkeys/{path}");
    let bind = |key: &str, hosts: &str, index0: bool| {
        let body = json!({"pkey": key, "hosts_names": hosts, "index0": index0, "membership": "full"});
        curl("POST", &url("hosts"), &["--json", &body.to_string()]).0
    };
    let size = |key: &str| worker.json(&["partition", "show", key])["members"].as_array().map_or(0, Vec::len);
    assert_eq!((bind("0x10", "host-[1-3],host-9", false), size("0x10")), (200, 4));
    assert_eq!((bind("0x10", "host-[30-40]", false), size("0x10")), (404, 4));
    assert_eq!((curl("DELETE", &url("0x10/hosts/host-2,host-9"), &[]).0, size("0x10")), (200, 2));

    assert_eq!(bind("0x20", "host-4", true), 409);
    worker.cli(&["expected", "accept"]).success();
    worker.cli(&["sim", "rename", "host-5", "host-4"]).success();
    worker.cli(&["sweep", "--full"]).success();
    assert_eq!((bind("0x20", "host-4", true), size("0x20")), (200, 1));
    let guid = worker.json(&["partition", "show", "0x20"])["members"][0]["port"].as_str().unwrap().to_owned();
    let holder =
        eventually("the key", async || Some(port(&client, &guid).await).filter(|it| it.pkeys[0] == "0x8020"));
    assert_eq!(holder.await.peer.unwrap().number, 1, "host-4 is the first host of its leaf");
}

#[tokio::test]
async fn exported_partitions_apply_elsewhere_and_then_change_nothing() {
    let (files, (first, _), (second, _)) = (Secrets::new(), simulation(&[]).await, simulation(&[]).await);
    first
        .cli(&[
            "partition",
            "create",
            "0x10",
            "0x1",
            "--name",
            "a \"b\"",
            "--ipoib",
            "--mtu",
            "4096",
            "--index0",
        ])
        .success();
    first.cli(&["partition", "create", "0x20", "all", "--membership", "limited"]).success();
    first.cli(&["partition", "add", "0x7fff", "0x2", "--membership", "limited"]).success();
    second.cli(&["partition", "create", "0x30"]).success();
    let text = first.cli(&["partition", "export"]).success();
    let file = files.write("partitions.toml", &text);

    let before = second.json(&["partition", "list"]);
    second.cli(&["partition", "apply", &file, "--prune", "--dry-run"]).success();
    let refusal = second
        .cli(&["partition", "apply", &files.write("bad.toml", &text.replace("0x0020", "0x0010"))])
        .refusal();
    assert!(refusal.contains("twice"), "{refusal}");
    assert_eq!(second.json(&["partition", "list"]), before);
    second.cli(&["partition", "apply", &file]).success();
    second.cli(&["partition", "show", "0x30"]).success();
    second.cli(&["partition", "apply", &file, "--prune"]).success();
    assert_eq!(second.json(&["partition", "list"]), first.json(&["partition", "list"]));
    assert_eq!(
        second.json(&["partition", "apply", &file, "--prune"])["change"]["changed"],
        Value::Bool(false)
    );
}

#[tokio::test]
async fn ufms_other_clients_make_replace_and_delete_partitions_and_list_the_fabric() {
    let rest = free_address();
    let (worker, client) = simulation(&["--ufm-listen", &rest]).await;
    let call = |method, path: &str, body: Value| {
        let (url, text) = (format!("http://{rest}/ufmRestV2/{path}"), body.to_string());
        let (code, reply) = curl(method, &url, &["--json", &text][..if body.is_null() { 0 } else { 2 }]);
        assert_eq!(code, 200, "{path}: {reply}");
        reply
    };
    let members = || {
        let listed = worker.json(&["partition", "show", "0x12"])["members"].as_array().cloned();
        Vec::from_iter(
            listed.into_iter().flatten().map(|member| member["port"].as_str().unwrap()[16..].to_owned()),
        )
    };
    let guids = |numbers: &[u8]| Vec::from_iter(numbers.iter().map(|number| format!("{number:016x}")));
    call("POST", "resources/pkeys/add", json!({"pkey": "0x12", "ip_over_ib": false}));
    assert_eq!(members(), [""; 0]);
    call("POST", "resources/pkeys", json!({"pkey": "0x12", "guids": guids(&[1, 2])}));
    call("PUT", "resources/pkeys", json!({"pkey": "0x12", "guids": guids(&[2, 3, 4])}));
    call("DELETE", &format!("resources/pkeys/0x12/guids/{}", guids(&[2, 4]).join(",")), Value::Null);
    assert_eq!(members(), ["03"]);
    call("DELETE", "resources/pkeys/0x12", Value::Null);
    worker.cli(&["partition", "show", "0x12"]).refusal();

    let list = |path| call("GET", path, Value::Null).as_array().unwrap().clone();
    let sizes = ["resources/systems?type=switch", "resources/systems", "resources/links", "resources/vports"];
    assert_eq!(sizes.map(|path| list(path).len()), [12, 44, 64, 0]);
    let host = port(&client, "host-4").await.node_guid;
    assert!(
        list("resources/systems").iter().any(|it| it["system_name"] == "host-4" && it["guid"] == host[2..])
    );
    let events = list("app/events");
    assert!(events.is_sorted_by(|one, next| one["id"].as_u64() < next["id"].as_u64()));
    assert!(
        events.iter().any(|event| event["description"].as_str().unwrap().contains("delete partition 0x0012"))
    );
}

#[test]
fn schedulers_get_a_block_for_each_leaf_and_a_size_for_each_pod() {
    let worker = weft_tests::Worker::start(&["--simulate", "tree3-128"]);
    worker.wait_until_settled();
    let hosts = worker.json(&["hosts"]);
    let place = |name: &str, level: &str| {
        let host = hosts.as_array().unwrap().iter().find(|host| host["name"] == name).unwrap();
        host[level].as_str().unwrap().to_owned()
    };
    let shares =
        |level| ["host-3", "host-4", "host-16"].map(|name| place(name, level) == place("host-0", level));
    assert_eq!((shares("leaf"), shares("spine_block")), ([true, false, false], [true, true, false]));
    let blocks = worker.cli(&["topology", "--format", "slurm-block"]).success();
    assert!(
        blocks.contains(&format!("BlockName={} Nodes=host-[4-7]\n", place("host-4", "leaf"))),
        "{blocks}"
    );
    assert!(blocks.ends_with("BlockSizes=4,16\n"), "{blocks}");
}
