//! Who may call what, and what is said about it afterwards.

use std::collections::BTreeSet;
use std::net::TcpListener;

use prost::Message;
use tonic::Code;
use weft_api::{Client, Connection, v1};
use weft_tests::{Process, Worker, free_address, run, weft};

use crate::secrets::{ADMIN, READER, Secrets};
use crate::support::{call, changes, connect, creation, curl, members, methods, reason, settle};

const REFLECTION: &str = "grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
const UFM_READS: [&str; 5] =
    ["app/ufm_version", "resources/pkeys", "resources/pkeys/", "resources/pkeys/0x7fff", "resources/ports"];

/// By the verb, and so not by the server's own list.
pub fn is_read(method: &str) -> bool {
    let verbs = ["/Get", "/List", "/Watch", "/Export", "/Trace"];
    method.starts_with("weft.v1.") && verbs.iter().any(|verb| method.contains(verb))
}

async fn guarded(secrets: &Secrets, arguments: &[&str]) -> (Worker, Connection) {
    let worker = Worker::start(&[&["--simulate", "tree-32", &secrets.access_flag()], arguments].concat());
    let admin = connect(&worker.url, Some(ADMIN)).await;
    settle(&Client::new(admin.clone())).await;
    (worker, admin)
}

async fn code(connection: &Connection, method: &str) -> Code {
    call(connection, method, Vec::new()).await.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn a_reader_is_refused_every_change_and_a_stranger_everything() {
    let (secrets, agent_address) = (Secrets::new(), free_address());
    let agent = ["agent", "--simulate", "tree-32", "--listen", &agent_address, &secrets.access_flag()];
    let _agent = Process::spawn(&mut weft(&agent));
    let (worker, admin) = guarded(&secrets, &[]).await;
    let methods = methods();
    assert!(methods.len() >= 40, "{methods:?}");

    for url in [&worker.url, &format!("http://{agent_address}")] {
        for token in [None, Some(&ADMIN[1..]), Some("")] {
            let stranger = connect(url, token).await;
            for method in methods.iter().map(String::as_str).chain([REFLECTION, "no.Such/Method"]) {
                let refusal = call(&stranger, method, Vec::new()).await.unwrap_err();
                assert_eq!(refusal.code(), Code::Unauthenticated, "{method}");
                assert_eq!(reason(&refusal), "UNKNOWN_CALLER");
            }
        }
        let reader = connect(url, Some(READER)).await;
        for method in methods.iter().filter(|method| !is_read(method)) {
            let refusal = call(&reader, method, Vec::new()).await.unwrap_err();
            assert_eq!(
                (refusal.code(), &*reason(&refusal)),
                (Code::PermissionDenied, "NEEDS_ADMIN"),
                "{method}"
            );
        }
    }
    assert_eq!(changes(&Client::new(admin.clone())).await, []);
    let denials = worker
        .cli(&["events", "--kind", "denial", "--token-file", &secrets.write("admin-token", ADMIN)])
        .success();
    assert!(
        denials.lines().count() <= 20 && denials.contains("to 127.0.0.1: this server admits only"),
        "{denials}"
    );
    assert_eq!(code(&connect(&worker.url, None).await, "grpc.health.v1.Health/Check").await, Code::Ok);

    // The refusals were for the caller's sake: the same calls reach their services from the right one.
    let reader = connect(&worker.url, Some(READER)).await;
    for method in methods.iter().filter(|method| method.starts_with("weft.v1.")) {
        let code = code(if is_read(method) { &reader } else { &admin }, method).await;
        assert!(
            [Code::Ok, Code::InvalidArgument, Code::FailedPrecondition].contains(&code),
            "{method}: {code}"
        );
    }
}

#[tokio::test]
async fn the_rest_calls_have_the_same_roles() {
    let (secrets, address) = (Secrets::new(), free_address());
    let (_worker, admin) = guarded(&secrets, &["--ufm-listen", &address]).await;
    let body = |method| match method {
        "PUT" => r#"{"pkey":"0x10","mtu_limit":4,"service_level":0,"rate_limit":10}"#,
        _ => r#"{"pkey":"0x10","guids":["0002c90300001235"]}"#,
    };
    let for_admins = [
        ("GET", "app/smconf"),
        ("POST", "resources/pkeys"),
        ("POST", "resources/pkeys/"),
        ("PUT", "resources/pkeys/qos_conf"),
        ("POST", "actions/remove_guids_from_pkey"),
    ];
    let code = |prefix, (method, path), user: &str| {
        curl(method, &format!("http://{address}/{prefix}/{path}"), &["--user", user, "--json", body(method)])
            .0
    };
    for call in UFM_READS.map(|path| ("GET", path)).into_iter().chain(for_admins) {
        let for_reader = if for_admins.contains(&call) { 403 } else { 200 };
        for prefix in ["ufmRest", "ufmRestV3"] {
            assert_eq!(code(prefix, call, &format!("ops:{READER}")), 401, "{call:?}");
            assert_eq!(code(prefix, call, &format!("dash:{READER}")), for_reader, "{call:?}");
        }
    }
    assert_eq!(curl("GET", &format!("http://{address}/ufmRest/app/ufm_version"), &[]).0, 401);
    assert_eq!(changes(&Client::new(admin)).await, []);
    for call in for_admins {
        assert_eq!(code("ufmRest", call, &format!("ops:{ADMIN}")), 200, "{call:?}");
    }
}

#[test]
fn a_listener_beyond_loopback_needs_authentication_or_consent() {
    // The port is taken, so a listener that is allowed fails one step later, and nothing is ever exposed.
    let (secrets, held) = (Secrets::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let everywhere = format!("0.0.0.0:{}", held.local_addr().unwrap().port());
    for command in [
        &["serve", "--listen"][..],
        &["serve", "--listen", "127.0.0.1:0", "--ufm-listen"],
        &["agent", "--listen"],
    ] {
        let refusal =
            |more: &[&str]| run(weft(command).args([&everywhere, "--simulate", "tree-32"]).args(more)).stderr;
        assert!(refusal(&[]).contains("could control the fabric; give --access-file"), "{command:?}");
        for consent in ["--allow-unauthenticated", &secrets.access_flag()] {
            assert!(refusal(&[consent]).contains("cannot listen"), "{command:?}");
        }
    }
}

#[tokio::test]
async fn every_change_is_in_the_event_stream_and_the_log_with_its_caller() {
    let secrets = Secrets::new();
    let (worker, admin) = guarded(&secrets, &[]).await;
    let (client, red, trunk) = (Client::new(admin.clone()), || "0x10".to_owned(), || "leaf-0/6".to_owned());
    let settings = v1::PortSettings { drained: true, ..Default::default() };
    let port = Some(v1::Port { name: trunk(), settings: Some(settings), ..Default::default() });
    let partition = Some(v1::Partition { name: red(), ipoib: true, ..Default::default() });
    macro_rules! calls {
        ($($method:ident: $request:ident { $($field:ident: $value:expr),* },)*) => {[$(
            (stringify!($method), v1::$request { $($field: $value,)* ..Default::default() }.encode_to_vec())
        ),*]};
    }
    #[allow(clippy::needless_update)]
    let in_the_stream = calls! {
        CreatePartition: CreatePartitionRequest { partition: creation("0x10", &["0x1"]).partition },
        UpdatePartition: UpdatePartitionRequest { partition: partition },
        AddMembers: AddMembersRequest { name: red(), members: members(&["0x2"]) },
        RemoveMembers: RemoveMembersRequest { name: red(), ports: vec!["0x2".into()] },
        DeletePartition: DeletePartitionRequest { name: red() },
        ResetPort: ResetPortRequest { name: trunk() },
        UpdatePort: UpdatePortRequest { port: port },
        Reroute: RerouteRequest {},
        PinLid: PinLidRequest { port: "host-3".into() },
        ReleaseLid: ReleaseLidRequest { port: "host-3".into() },
        RunSweep: RunSweepRequest {},
        ApplyPartitions: ApplyPartitionsRequest { partitions: Vec::from_iter(creation("0x11", &["0x1"]).partition) },
        AcceptCabling: AcceptCablingRequest {},
        ImportCabling: ImportCablingRequest { text: "node,port,peer,peer_port\nleaf-0,1,host-0,1".into() },
        ClearCabling: ClearCablingRequest {},
        ReplaceHardware: ReplaceHardwareRequest { old_guid: "0x0000000000000001".into(), new_guid: "0x0000000000000002".into() },
        ApplyPolicy: ApplyPolicyRequest { policy_json: r#"{"priority": 3}"#.into() },
        SetSubnetPrefix: SetSubnetPrefixRequest { subnet_prefix: "0xfec0000000000001".into() },
        AcceptProblems: AcceptProblemsRequest {},
        Pause: PauseRequest {},
        Resume: ResumeRequest {},
        Failover: FailoverRequest {},
    };
    // These change nothing of Weft's: they show secrets, or act on simulated hardware.
    #[allow(clippy::needless_update)]
    let in_the_log_only = calls! {
        RevealKeys: RevealKeysRequest {},
        RevealPolicy: RevealPolicyRequest {},
        BackUpState: BackUpStateRequest { from_memory: true },
        PullCable: PullCableRequest { port: "host-9".into() },
        DegradeCable: DegradeCableRequest { port: "host-10".into() },
        RestoreCable: RestoreCableRequest { port: "host-9".into() },
        RebootNode: RebootNodeRequest { node: "host-9".into() },
        RenameNode: RenameNodeRequest { node: "host-9".into() },
    };
    let methods = methods();
    let name = |method: &'_ String| method.rsplit('/').next().unwrap().to_owned();
    let for_admins = methods.iter().filter(|method| method.starts_with("weft.v1.") && !is_read(method));
    let covered = in_the_stream.iter().chain(&in_the_log_only).map(|call| call.0).chain(["PlanWrites"]);
    assert_eq!(for_admins.map(name).collect::<BTreeSet<_>>(), covered.map(String::from).collect());

    let logged = || worker.process.log().matches("caller=\"ops\"").count();
    for (index, (short, message)) in in_the_stream.iter().chain(&in_the_log_only).enumerate() {
        let method = methods.iter().find(|method| name(method) == *short).unwrap();
        let outcome = call(&admin, method, message.clone()).await;
        assert_eq!(outcome.is_err(), *short == "Failover", "{method}: {outcome:?}");
        let callers: Vec<_> = changes(&client).await.into_iter().map(|(caller, _)| caller).collect();
        assert_eq!(callers, vec!["ops"; in_the_stream.len().min(index + 1)], "{method}");
        worker.process.wait_until(&format!("{method} in the log"), || logged() > index);
    }
}

#[tokio::test]
async fn keys_and_tokens_appear_in_no_log_no_error_and_no_reply_to_a_reader() {
    const KEYS: [u64; 4] =
        [0x1f2e_3d4c_5b6a_7988, 0x2a3b_4c5d_6e7f_8091, 0x3c4d_5e6f_7081_92a3, 0x4e5f_6071_8293_a4b5];
    let leaks = |bytes: &[u8]| {
        let numbers = KEYS.iter().flat_map(|key| {
            let texts = [format!("{key:x}"), format!("{key:X}"), key.to_string()].map(String::into_bytes);
            texts.into_iter().chain([key.to_le_bytes().to_vec(), key.to_be_bytes().to_vec()])
        });
        let mut forms = numbers.chain([ADMIN, READER].map(Vec::from));
        forms.any(|form| bytes.windows(form.len()).any(|window| window == form))
    };
    let (secrets, address) = (Secrets::new(), free_address());
    let flag = |name: &str, key: u64| {
        format!("--{name}-key-file={}", secrets.write(&format!("{name}-key"), &format!("{key:#x}")))
    };
    let flags = [flag("m", KEYS[0]), flag("sm", KEYS[1]), flag("sa", KEYS[2])];
    let others = ["--log", "info,weft=trace", "--ufm-listen", &address];
    let (worker, admin) =
        guarded(&secrets, &[&flags.each_ref().map(String::as_str)[..], &others].concat()).await;
    assert!(leaks(&call(&admin, "weft.v1.SubnetService/RevealKeys", Vec::new()).await.unwrap()));

    let token = format!("--token-file={}", secrets.write("token", ADMIN));
    let mut said: Vec<Vec<u8>> = Vec::new();
    for more in [&["--dry-run", "--json"][..], &[]] {
        let text = worker.cli(&[&["apply", &token, &flag("m", KEYS[3])], more].concat()).success();
        assert!(text.contains("m-key: changed"), "{text}");
        said.push(text.into());
    }
    for keys in [format!("[{}, 1]", KEYS[0]), format!(r#"{{"m_key": "{:#x}x"}}"#, KEYS[0])] {
        let request = v1::ApplyPolicyRequest {
            policy_json: format!(r#"{{"lmc": {keys}, "keys": {keys}}}"#),
            ..Default::default()
        };
        let refusal = Client::new(admin.clone()).subnet().apply_policy(request).await.unwrap_err();
        said.extend([refusal.message().into(), refusal.details().into()]);
    }
    let mistyped = secrets.write("mistyped", &format!("{:#x} z", KEYS[0]));
    said.push(worker.cli(&["apply", &token, "--m-key-file", &mistyped]).refusal().into());

    let reader = connect(&worker.url, Some(READER)).await;
    for method in methods().iter().filter(|method| is_read(method)) {
        // Wherever a read needs a name, it is the first field; TraceRoute has a second.
        let names: &[&str] = match method.rsplit('/').next().unwrap() {
            "GetNode" | "GetPort" | "GetCrossingHosts" => &["host-3"],
            "GetPartition" | "GetIsolation" => &["0x7fff"],
            "ListMulticastMembers" => &["ff12:401b:ffff::ffff:ffff"],
            "TraceRoute" => &["host-3", "host-9"],
            _ => &[],
        };
        let mut message = Vec::new();
        for (tag, name) in (1..).zip(names) {
            prost::encoding::string::encode(tag, &name.to_string(), &mut message);
        }
        said.push(call(&reader, method, message).await.unwrap_or_else(|status| panic!("{method}: {status}")));
    }
    for path in UFM_READS {
        let query = if path.contains("pkeys") { "?guids_data=true&qos_conf=true" } else { "" };
        let url = format!("http://{address}/ufmRest/{path}{query}");
        let (code, reply) = curl("GET", &url, &["--user", &format!("dash:{READER}")]);
        assert_eq!(code, 200, "{path}");
        said.push(reply.to_string().into());
    }
    let stranger = connect(&worker.url, Some(&format!("{ADMIN}x"))).await;
    said.push(call(&stranger, REFLECTION, Vec::new()).await.unwrap_err().message().into());
    said.push(worker.process.stop().stderr.into());
    for bytes in said {
        assert!(!leaks(&bytes), "{}", String::from_utf8_lossy(&bytes));
    }
}
