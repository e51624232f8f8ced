//! The REST calls of ib-kubernetes and of NVIDIA's bare-metal manager, as those clients make them.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use weft_api::{Client, v1};
use weft_tests::etcd::Etcd;
use weft_tests::{Ibsim, free_address, wait_for, wait_until};

use crate::secrets::{ADMIN, Secrets};
use crate::support::{changes, connect, creation, curl, eventually, port, settle, simulation, status};

/// Tries the workers in turn, as behind one Kubernetes Service, until one answers with exactly 200.
struct Plugin {
    addresses: [String; 2],
    turn: AtomicUsize,
}

impl Plugin {
    fn call(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        let (user, body) = (format!("ops:{ADMIN}"), body.map(|body| body.to_string()));
        let mut arguments = vec!["--user", &user];
        arguments.extend(body.iter().flat_map(|body| ["--json", body]));
        wait_for(path, || {
            let address = &self.addresses[self.turn.fetch_add(1, Ordering::Relaxed) % 2];
            let (code, reply) = curl(method, &format!("http://{address}/ufmRest/{path}"), &arguments);
            assert!([0, 200, 503].contains(&code), "{path}: {code} {reply}");
            (code == 200).then_some(reply)
        })
    }

    fn add(&self, pkey: &str, guids: &[&str]) {
        let body =
            json!({"pkey": pkey, "index0": true, "ip_over_ib": true, "membership": "full", "guids": guids});
        self.call("POST", "resources/pkeys", Some(body));
    }

    fn remove(&self, pkey: &str, guids: &[&str]) {
        self.call("POST", "actions/remove_guids_from_pkey", Some(json!({"pkey": pkey, "guids": guids})));
    }
}

/// The keys in a host's table, in order, as `smpquery` reads them.
fn table(ibsim: &Ibsim, host: &str) -> Vec<String> {
    let text = ibsim.tool(host, &["smpquery", "-D", "pkeys", "0"]).success();
    text.split_whitespace()
        .filter(|word| word.starts_with("0x") && *word != "0x0000")
        .map(String::from)
        .collect()
}

#[tokio::test]
async fn ib_kubernetes_loses_nothing_across_a_failover() {
    let (secrets, etcd, ibsim) = (Secrets::new(), Etcd::start(1), Ibsim::start("tree-32"));
    let plugin = Plugin { addresses: [free_address(), free_address()], turn: AtomicUsize::new(0) };
    let start = async |host: &str, address: &str| {
        let flags = ["--etcd", &etcd.urls(), "--name", host, "--ufm-listen", address, &secrets.access_flag()];
        let token = format!("--token-file={}", secrets.write("token", ADMIN));
        let worker = ibsim.worker(host, &[&flags[..], &[&token]].concat());
        let client = Client::new(connect(&worker.url, Some(ADMIN)).await);
        (worker, client)
    };
    let (master, first) = start("host-0", &plugin.addresses[0]).await;
    settle(&first).await;
    let (_standby, second) = start("host-31", &plugin.addresses[1]).await;
    eventually("a standby", async || {
        status(&second).await.ok().filter(|own| own.role() == v1::Role::Standby)
    })
    .await;

    let hosts: Vec<_> = (1..=12).map(|number| format!("host-{number}")).collect();
    let guids: Vec<_> = hosts.iter().map(|host| format!("{:016x}", ibsim.port_guid(host).0)).collect();
    let pkey = |index: usize| ["0x000A", "0x000B"][index % 2];
    let (absent, done) = ("0200000000000001", AtomicUsize::new(0));
    assert!(plugin.call("GET", "app/ufm_version", None)["ufm_release_version"].is_string());
    plugin.add("0x000A", &[absent]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Every call is repeated, as after a lost answer. Each third pod ends again.
            for (index, guid) in guids.iter().enumerate() {
                (0..2).for_each(|_| plugin.add(pkey(index), &[guid]));
                (0..2).filter(|_| index % 3 == 0).for_each(|_| plugin.remove(pkey(index), &[guid]));
                done.fetch_add(1, Ordering::Relaxed);
            }
        });
        wait_until("the first pods", || done.load(Ordering::Relaxed) >= 4);
        drop(master);
    });
    plugin.remove("0x000B", &[&guids[1]]);
    settle(&second).await;

    let is_member = |index: usize| !index.is_multiple_of(3) && index != 1;
    let listed = plugin.call("GET", "resources/pkeys/?guids_data=true", None);
    for (key, parity) in [("0xa", 0), ("0xb", 1)] {
        let own = (0..guids.len()).filter(|&index| is_member(index) && index % 2 == parity);
        let mut expected: Vec<_> =
            own.map(|index| &*guids[index]).chain((parity == 0).then_some(absent)).collect();
        expected.sort_unstable();
        let member = |guid| json!({"guid": guid, "index0": true, "membership": "full"});
        assert_eq!(listed[key]["guids"], Value::from_iter(expected.into_iter().map(member)));
    }
    for (index, host) in hosts.iter().enumerate() {
        let own = ["0x800a", "0x800b"][index % 2];
        let expected = if is_member(index) { vec![own, "0x7fff"] } else { vec!["0xffff"] };
        wait_until(&format!("{expected:?} at {host}"), || table(&ibsim, host) == expected);
    }
    assert!(
        changes(&second).await.iter().any(|(caller, message)| caller == "ops" && message.contains(&guids[1]))
    );
}

#[tokio::test]
async fn the_bare_metal_manager_takes_a_partition_from_its_first_member_to_its_end() {
    let (secrets, address) = (Secrets::new(), free_address());
    let key = format!("--m-key-file={}", secrets.write("m-key", "0x1234"));
    let flags = ["--simulate", "tree-32", "--ufm-listen", &address, &secrets.access_flag(), &key];
    let worker = weft_tests::Worker::start(&flags);
    let client = Client::new(connect(&worker.url, Some(ADMIN)).await);
    settle(&client).await;
    let call = |method, path: &str, body: Value| {
        let (token, body) = (format!("Authorization: Basic {ADMIN}"), body.to_string());
        let (code, reply) =
            curl(method, &format!("http://{address}/ufmRestV3/{path}"), &["-H", &token, "--json", &body]);
        assert_eq!(code, 200, "{path}: {reply}");
        reply
    };
    let get = |path| call("GET", path, Value::Null);
    let (one, random) = ("0x0000000000000001", get("app/smconf")["sa_key"].take());
    assert!(u64::from_str_radix(&random.as_str().unwrap()[2..], 16).unwrap() > 1 << 16);
    assert_eq!(
        get("app/smconf"),
        json!({"subnet_prefix": "0xfe80000000000000", "m_key": "0x0000000000001234", "sm_key": one, "sa_key": random,
               "m_key_per_port": false})
    );

    let (host, ports) = (port(&client, "host-7").await, get("resources/ports?sys_type=Computer"));
    let guid = &host.guid[2..];
    assert_eq!(ports.as_array().unwrap().len(), 32);
    let listed = json!({
        "guid": guid, "name": format!("{guid}_1"), "systemID": &host.node_guid[2..], "lid": host.lid,
        "dname": "host-7/1", "system_name": "host-7", "physical_state": "Link Up", "logical_state": "Active",
    });
    assert!(ports.as_array().unwrap().contains(&listed), "{ports}");

    let tenant = "resources/pkeys/0x31a?guids_data=true&qos_conf=true";
    assert_eq!(get(tenant), json!({}));
    let binding = |pkey| json!({"pkey": pkey, "ip_over_ib": false, "membership": "limited", "index0": false, "guids": [guid]});
    call("POST", "resources/pkeys", binding("0x31a"));
    call(
        "PUT",
        "resources/pkeys/qos_conf",
        json!({"pkey": "0x31a", "mtu_limit": 4, "service_level": 3, "rate_limit": 2.5}),
    );
    let qos = json!({"mtu_limit": 4, "service_level": 3, "rate_limit": 2.5});
    assert_eq!(
        get(tenant),
        json!({"partition": "api_pkey_0x31a", "ip_over_ib": false, "qos_conf": qos,
               "guids": [{"guid": guid, "index0": false, "membership": "limited"}]})
    );
    let all = get("resources/pkeys?qos_conf=true");
    assert_eq!((&all["0x31a"]["qos_conf"], &all["0x7fff"]["membership"]), (&qos, &json!("full")));
    let holds = async |keys: &[&str]| (port(&client, "host-7").await.pkeys == keys).then_some(());
    eventually("the key at the port", async || holds(&["0xffff", "0x031a"]).await).await;

    // A partition goes with its last member, unless an operator made it.
    client.partitions().create_partition(creation("0x20", &[guid])).await.unwrap();
    for pkey in ["0x31a", "0x31a", "0x20"] {
        call("POST", "actions/remove_guids_from_pkey", binding(pkey));
    }
    assert_eq!(get(tenant), json!({}));
    assert_eq!(get("resources/pkeys/0x20?guids_data=true")["guids"], json!([]));
    eventually("the keys' removal", async || holds(&["0xffff"]).await).await;
}

#[tokio::test]
async fn each_guid_gets_its_own_membership() {
    let address = free_address();
    let (_worker, client) = simulation(&["--ufm-listen", &address]).await;
    let guids = [port(&client, "host-5").await.guid, port(&client, "host-4").await.guid];
    let body = json!({"pkey": "0x10", "guids": guids, "memberships": ["limited", "full"]}).to_string();
    assert_eq!(curl("POST", &format!("http://{address}/ufmRest/resources/pkeys"), &["--json", &body]).0, 200);
    for (host, key) in [("host-5", "0x0010"), ("host-4", "0x8010")] {
        eventually(key, async || (port(&client, host).await.pkeys == ["0xffff", key]).then_some(())).await;
    }
}

#[tokio::test]
async fn a_bad_rest_call_is_refused_with_its_cause_and_changes_nothing() {
    let (files, address) = (Secrets::new(), free_address());
    let (_worker, client) = simulation(&["--ufm-listen", &address]).await;
    let huge = format!("@{}", files.write("huge", &" ".repeat(3 << 20)));
    let good = r#"{"pkey": "0x10", "guids": ["0002c90300001235"]}"#;
    let with = |field: &str| good.replace('}', &format!(", {field}}}"));
    let twice = r#"{"pkey": "0x10", "guids": ["01", "0x1"], "memberships": ["limited", "full"]}"#;
    let qos = |pkey: &str, mtu: u32| {
        json!({"pkey": pkey, "mtu_limit": mtu, "service_level": 0, "rate_limit": 10}).to_string()
    };
    for (method, path, arguments, code, cause) in [
        ("POST", "resources/pkeys", &["--json", &huge][..], 413, "limit of 2 MiB"),
        ("POST", "resources/pkeys", &["--json", "{"], 400, "line 1"),
        ("POST", "resources/pkeys", &["--json", r#"{"pkey": "0x10"}"#], 400, "missing field `guids`"),
        ("POST", "resources/pkeys", &["--json", &good.replace("0x10", "10")], 400, "not a P_Key"),
        (
            "POST",
            "resources/pkeys",
            &["--json", &good.replace("0002c90300001235", "all")],
            400,
            "not a member",
        ),
        ("POST", "resources/pkeys", &["--data", good, "-H", "Origin: http://page.example"], 403, "web page"),
        ("PUT", "resources/pkeys/qos_conf", &["--json", &qos("0x10", 4)], 404, "no partition 0x0010"),
        ("PUT", "resources/pkeys/qos_conf", &["--json", &qos("0x10", 3)], 400, "not an MTU"),
        ("PUT", "resources/pkeys/qos_conf", &["--json", &qos("0x7fff", 4)], 409, "partition file"),
        ("POST", "resources/pkeys", &["--data", good], 415, "send application/json"),
        ("POST", "resources/pkeys", &["--json", &with(r#""memberships": []"#)], 400, "0 items for 1 GUIDs"),
        (
            "POST",
            "resources/pkeys",
            &["--json", &with(r#""memberships": ["full"], "membership": "limited""#)],
            400,
            "disagree",
        ),
        ("POST", "resources/pkeys", &["--json", twice], 400, "both full and limited"),
        (
            "POST",
            "resources/pkeys",
            &["--json", &with(r#""Membership": "limited""#)],
            400,
            "unknown field `Membership`",
        ),
        (
            "POST",
            "resources/pkeys",
            &["--json", &with(r#""rate_limit": 10"#)],
            400,
            "unknown field `rate_limit`",
        ),
        ("POST", "resources/pkeys?membership=limited", &["--json", good], 400, "unknown field `membership`"),
        (
            "POST",
            "resources/pkeys",
            &["--json", &with(r#""ip_over_ib": false"#).replace("0x10", "0x7fff")],
            409,
            "has IPoIB",
        ),
        (
            "POST",
            "actions/remove_guids_from_pkey",
            &["--json", &with(r#""hosts_names": "a""#)],
            400,
            "unknown field",
        ),
        ("PUT", "resources/pkeys/qos_conf", &["--json", good], 400, "unknown field `guids`"),
        ("GET", "resources/ports?system=host-1", &[], 400, "unknown field `system`"),
        ("GET", "resources/pkeys?max_ports=1", &[], 400, "unknown field `max_ports`"),
        ("GET", "resources/groups", &[], 404, "does not have this call"),
    ] {
        let (found, reply) = curl(method, &format!("http://{address}/ufmRest/{path}"), arguments);
        assert!(
            found == code && reply["error"].as_str().unwrap().contains(cause),
            "{cause}: {found} {reply}"
        );
    }
    assert_eq!(changes(&client).await, []);
}
