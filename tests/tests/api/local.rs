//! Callers on the worker's own machine, with no access file: other users, and web pages.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use weft_tests::{Process, binary, free_address, run};

use crate::access::is_read;
use crate::support::{changes, curl, methods, simulation};

const ROOT: u32 = 0;
const OWNER: u32 = 61_001;
const OTHER: u32 = 61_002;

fn as_user(user: u32, program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).uid(user).gid(user).current_dir("/").env_clear();
    command
}

/// The headers of the answer to a request with no message.
fn headers(user: u32, url: &str, more: &[&str]) -> String {
    let flags = ["--silent", "--noproxy", "*", "--output", "/dev/null", "--dump-header", "-", url];
    run(as_user(user, "/usr/bin/curl", &flags).args(more)).stdout
}

const GRPC: [&str; 3] = ["--http2-prior-knowledge", "--request", "POST"];

#[test]
#[ignore = "it changes user, so it needs root"]
fn only_root_and_the_servers_own_user_are_admins_on_any_listener() {
    let public = tempfile::tempdir().unwrap();
    let weft = public.path().join("weft");
    std::fs::set_permissions(&public, std::fs::Permissions::from_mode(0o755)).unwrap();
    run(Command::new("install").arg(binary()).arg(&weft)).success();
    let [api, rest, metrics, port] = [(); 4].map(|()| free_address());
    let agent =
        Process::spawn(&mut as_user(OWNER, &weft, &["agent", "--simulate=tree-32", "--listen", &port]));
    agent.wait_for_log(&port);
    let flags = [
        "serve",
        "--simulate=tree-32",
        "--listen",
        &api,
        "--ufm-listen",
        &rest,
        "--metrics-listen",
        &metrics,
    ];
    let worker = Process::spawn(&mut as_user(OWNER, &weft, &flags));
    let ask =
        |user, words: &[&str]| run(as_user(user, &weft, &["--server", &format!("http://{api}")]).args(words));
    ask(OTHER, &["status", "--wait"]).success();

    for (user, pkey) in [(ROOT, "0x10"), (OWNER, "0x11")] {
        ask(user, &["partition", "create", pkey]).success();
        worker.wait_for_log(&format!("caller=\"uid:{user}\""));
        assert!(ask(user, &["keys"]).success().contains("SA_Key"));
        assert!(headers(user, &format!("http://{rest}/ufmRest/app/smconf"), &[]).contains(" 200 "));
        let attached = headers(user, &format!("http://{port}/weft.agent.v1.AgentService/Attach"), &GRPC);
        assert!(attached.contains("HTTP/2 200") && !attached.contains("grpc-status: 7"), "{attached}");
    }
    let refusal = ask(OTHER, &["keys"]).refusal();
    assert!(
        refusal.contains(&format!("uid:{OTHER} is a reader")) && refusal.contains("call as root"),
        "{refusal}"
    );
    for method in methods().iter().filter(|method| !is_read(method)) {
        for address in [&api, &port] {
            let answer = headers(OTHER, &format!("http://{address}/{method}"), &GRPC);
            assert!(answer.contains("grpc-status: 7\r"), "{method}: {answer}");
        }
    }
    let change = ["--json", r#"{"pkey": "0x12", "guids": []}"#];
    for (url, more, code) in [
        (format!("http://{rest}/ufmRest/app/smconf"), &[][..], " 403 "),
        (format!("http://{rest}/ufmRest/resources/pkeys"), &change, " 403 "),
        (format!("http://{rest}/ufmRest/resources/pkeys"), &[], " 200 "),
        (format!("http://{metrics}/metrics"), &[], " 200 "),
    ] {
        assert!(headers(OTHER, &url, more).contains(code), "{url} {more:?}");
    }
}

#[tokio::test]
async fn a_web_page_is_refused_by_every_listener() {
    let (rest, metrics) = (free_address(), free_address());
    let flags = ["--ufm-listen", &rest, "--metrics-listen", &metrics, "--allowed-host", "sm.example, other"];
    let (worker, client) = simulation(&flags).await;
    let (host, origin, text) =
        ("Host: page.example", "Origin: http://page.example", "Content-Type: text/plain");
    for url in [format!("http://{rest}/ufmRest/app/smconf"), format!("http://{metrics}/metrics")] {
        for (header, code) in
            [(host, 403), (origin, 403), ("Host: localhost", 200), ("Host: sm.example:80", 200)]
        {
            assert_eq!(curl("GET", &url, &["--header", header]).0, code, "{url} {header}");
        }
    }
    let (url, body) =
        (format!("http://{rest}/ufmRest/resources/pkeys"), r#"{"pkey": "0x10", "guids": ["0x1"]}"#);
    let pause = format!("{}/weft.v1.SubnetService/Pause", worker.url);
    for (header, code) in [(host, 403), (origin, 403), (text, 415)] {
        assert_eq!(curl("POST", &url, &["--json", body, "--header", header]).0, code, "{header}");
        let answer =
            run(Command::new("curl").args(["-si", "--noproxy", "*", "-H", header, &pause]).args(GRPC)).stdout;
        assert!(answer.contains("web%20page"), "{header}: {answer}");
    }
    assert_eq!(changes(&client).await, []);
}

#[tokio::test]
async fn an_admin_reads_a_key_in_the_form_of_a_key_file() {
    let (worker, client) = simulation(&[]).await;
    let keys =
        client.subnet().reveal_keys(weft_api::v1::RevealKeysRequest::default()).await.unwrap().into_inner();
    let printed = worker.cli(&["keys", "sa"]).success();
    assert_eq!(printed, format!("{:#018x}\n", keys.sa_key));
    assert_eq!(worker.json(&["keys"])["sa_key"], printed.trim());

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, printed).unwrap();
    worker.cli(&["apply", "--sm-key-file", file.path().to_str().unwrap()]).success();
    assert_eq!(worker.json(&["keys", "sm"]), worker.json(&["keys", "sa"]));
}
