//! Callers that never try again, while the master moves.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use weft_tests::etcd::Etcd;
use weft_tests::{Process, Worker, free_address, run, weft};

/// Two workers behind one agent, with the addresses of their REST calls. The first is the master.
struct Pair {
    workers: [Worker; 2],
    rest: [String; 2],
    _agent: Process,
    _etcd: Etcd,
}

impl Pair {
    fn start() -> Self {
        let (etcd, address, rest) = (Etcd::start(1), free_address(), [free_address(), free_address()]);
        let agent = Process::spawn(&mut weft(&["agent", "--simulate", "tree-8", "--listen", &address]));
        let (url, urls) = (format!("http://{address}"), etcd.urls());
        let workers = [("a", &rest[0], "master"), ("b", &rest[1], "standby")].map(|(name, rest, role)| {
            let flags = ["--agent", &url, "--etcd", &urls, "--name", name, "--ufm-listen", rest];
            // No stall of a busy machine is to pass for a fault.
            let worker = Worker::start(&[&flags[..], &["--lease-ttl", "1min"]].concat());
            worker.wait_for_role(role);
            worker.cli(&["status", "--wait"]).success();
            worker
        });
        Self { workers, rest, _agent: agent, _etcd: etcd }
    }
}

/// Returns the whole response.
fn post(address: &str, path: &str, body: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    let head = format!("POST /ufmRest/{path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n");
    let length = body.len();
    write!(stream, "{head}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// Runs `action` while two callers at each of `addresses` make one change after another, and returns the failures.
fn failures_during(addresses: &[String], action: impl FnOnce() + Send) -> Vec<String> {
    let is_done = &AtomicBool::new(false);
    let call = |(number, address): (usize, &String)| {
        let body = format!(r#"{{"pkey": "0x1{number}", "guids": ["020000000000000{number}"]}}"#);
        let mut responses = Vec::new();
        while responses.is_empty() || !is_done.load(Ordering::Relaxed) {
            responses.extend(
                ["resources/pkeys", "actions/remove_guids_from_pkey"].map(|path| post(address, path, &body)),
            );
        }
        responses.into_iter().filter(|response| !response.starts_with("HTTP/1.1 200"))
    };
    thread::scope(|scope| {
        let callers = addresses.iter().chain(addresses).enumerate();
        let callers: Vec<_> = callers.map(|caller| scope.spawn(move || call(caller))).collect();
        let acted = scope.spawn(action).join();
        is_done.store(true, Ordering::Relaxed);
        acted.unwrap();
        callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
    })
}

#[test]
fn no_call_fails_in_a_failover_or_when_the_master_is_stopped() {
    let Pair { workers: [a, b], rest, _agent, _etcd } = Pair::start();
    let failures = failures_during(&rest, || {
        for (successor, name) in [(&b, "b"), (&a, "a"), (&b, "b"), (&a, "a")] {
            successor.wait_for_role("standby");
            let is_listed = || a.json(&["members"]).as_array().is_some_and(|members| members.len() == 2);
            a.process.wait_until("both members", is_listed);
            a.cli(&["failover", "--to", name]).success();
        }
        b.process.wait_until("both members", || b.json(&["members"])[1]["role"] == "standby");
    });
    assert_eq!(failures, [""; 0]);
    assert_eq!(failures_during(&rest[1..], || _ = a.process.stop().success()), [""; 0]);
}

#[test]
fn a_command_takes_the_first_server_that_works() {
    let Pair { workers: [a, b], _agent, _etcd, .. } = Pair::start();
    let absent = format!("http://{}", free_address());
    let status = |servers: &[&str]| run(&mut weft(&["status", "--json", "--server", &servers.join(", ")]));
    let name = |servers: &[&str]| {
        serde_json::from_str::<serde_json::Value>(&status(servers).success()).unwrap()["name"].take()
    };
    assert_eq!(name(&[&absent, &b.url]), "b");
    b.process.signal(libc::SIGSTOP);
    assert_eq!(name(&[&b.url, &a.url]), "a");

    assert!(status(&[&a.url, "mgmt2:7471"]).refusal().contains("\"mgmt2:7471\" is not a server's URL"));
    let url = a.url.clone();
    drop(a);
    let refusal = status(&[&absent, &url]).refusal();
    assert!(refusal.contains(&absent) && refusal.contains(&url), "{refusal}");
}
