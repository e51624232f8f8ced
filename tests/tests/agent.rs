//! `weft agent` as a process: on ibsim through libibumad, and in front of workers that come and go.

use std::process::Command;

use weft_tests::etcd::Etcd;
use weft_tests::{Ibsim, Process, Worker, free_address, run, weft};

const IS_SM: u32 = 0x2;

fn start_agent(address: &str, prepare: impl FnOnce(&mut Command)) -> Process {
    let mut command = weft(&["agent", "--listen", address]);
    prepare(&mut command);
    let agent = Process::spawn(&mut command);
    agent.wait_for_log(address);
    agent
}

fn simulating(address: &str) -> Process {
    start_agent(address, |command| _ = command.args(["--simulate", "tree-32"]))
}

fn is_sm(ibsim: &Ibsim, node: &str) -> bool {
    let mask = ibsim.field(node, &["-D", "portinfo", "0"], "CapMask");
    u32::from_str_radix(mask.trim_start_matches("0x"), 16).unwrap() & IS_SM != 0
}

#[test]
fn a_worker_brings_ibsim_up_through_an_agent_which_holds_issm_until_it_stops() {
    let (ibsim, address) = (Ibsim::start("tree-32"), free_address());
    assert!(!is_sm(&ibsim, "host-0"));
    let agent = start_agent(&address, |command| _ = ibsim.attach("host-0", command));
    assert!(agent.log().contains(&ibsim.port_guid("host-0").to_string()));
    assert!(is_sm(&ibsim, "host-0"));

    let worker = Worker::start(&["--agent", &format!("http://{address}")]);
    worker.wait_until_settled();
    assert!(ibsim.is_active("host-5"));
    assert!(ibsim.tool("host-5", &["sminfo"]).success().contains("SMINFO_MASTER"));
    assert!(ibsim.tool("host-5", &["saquery", "-c"]).success().contains("ClassPortInfo"));

    worker.process.stop().success();
    assert!(is_sm(&ibsim, "host-0"));
    agent.stop().success();
    assert!(!is_sm(&ibsim, "host-0"));
}

#[test]
fn an_agent_that_cannot_start_says_why_and_leaves_the_port_alone() {
    let ibsim = Ibsim::start("tree-32");
    let refusal =
        |arguments: &[&str]| run(ibsim.attach("host-0", weft(&["agent"]).args(arguments))).refusal();
    let present = ibsim.port_guid("host-0").to_string();
    for choice in [["--device", "mlx5_9"], ["--port-number", "7"], ["--port-guid", "0x1"]] {
        assert!(refusal(&[&["--listen", "127.0.0.1:0"], &choice[..]].concat()).contains(&present));
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert!(refusal(&["--listen", &taken.local_addr().unwrap().to_string()]).contains("cannot listen"));
    assert!(!is_sm(&ibsim, "host-0"));
}

#[test]
fn a_standby_behind_the_same_agent_takes_over_without_waiting_for_the_lease() {
    let (etcd, address) = (Etcd::start(1), free_address());
    let _agent = simulating(&address);
    let (url, urls) = (format!("http://{address}"), etcd.urls());
    assert!(run(&mut weft(&["status", "--server", &url])).refusal().contains("not an agent"));
    let start =
        |name| Worker::start(&["--agent", &url, "--etcd", &urls, "--name", name, "--lease-ttl", "10min"]);
    let master = start("a");
    master.wait_until_settled();
    let standby = start("b");
    standby.wait_for_role("standby");
    let lids = master.json(&["lids"]);

    drop(master);
    standby.wait_until_settled();
    assert_eq!(standby.json(&["lids"]), lids);
}

#[test]
fn a_master_steps_down_while_its_agent_is_frozen_or_dead_and_leads_again_when_it_is_back() {
    let (ibsim, address) = (Ibsim::start("tree-32"), free_address());
    let start = || start_agent(&address, |command| _ = ibsim.attach("host-0", command));
    let agent = start();
    let worker = Worker::start(&["--agent", &format!("http://{address}")]);
    worker.wait_until_settled();
    let lids = worker.json(&["lids"]);
    let steps_down = || {
        let has_other_role = || worker.status()["role"].as_str().is_some_and(|role| role != "master");
        worker.process.wait_until("stepping down", has_other_role);
    };

    agent.signal(libc::SIGSTOP);
    steps_down();
    agent.signal(libc::SIGCONT);
    worker.wait_until_settled();

    agent.stop().success();
    steps_down();
    let _agent = start();
    worker.wait_until_settled();
    assert_eq!(worker.json(&["lids"]), lids);
    assert!(ibsim.is_active("host-5"));
}
