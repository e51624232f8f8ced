//! Three workers and what happens to them. `a` has a port of its own, and `b` and `c` share an agent's. Only `c` is
//! ever killed, so the others show what a long life gathers.

use std::process::Command;

use serde_json::Value;
use weft_tests::etcd::Etcd;
use weft_tests::{Ibsim, Process, Worker, free_address, wait_for, wait_until, weft};

use crate::growth::Reading;
use crate::host;

const NAMES: [&str; 3] = ["a", "b", "c"];
/// Where the diagnostic tools run.
const OBSERVER: &str = "host-12";
/// Until its history is full, a worker has reason to grow.
const SHORT_HISTORY: &str = "--history-events=1000";

pub struct Cluster {
    host: Process,
    workers: Vec<Worker>,
    agent: Process,
    agent_url: String,
    etcd: Etcd,
    ibsim: Ibsim,
    lids: Value,
}

impl Cluster {
    pub fn start() -> Self {
        let (ibsim, etcd, address) = (Ibsim::start("tree-32"), Etcd::start(1), free_address());
        let agent = Process::spawn(ibsim.attach("host-4", &mut weft(&["agent", "--listen", &address])));
        agent.wait_for_log(&address);
        let first = ibsim.worker("host-0", &["--etcd", &etcd.urls(), "--name", NAMES[0], SHORT_HISTORY]);
        first.cli(&["status", "--wait"]).success();
        let mut this_program = Command::new(std::env::current_exe().expect("this program"));
        let host = Process::spawn(ibsim.attach("host-8", this_program.arg(host::ARGUMENT)));
        let (lids, agent_url) = (first.json(&["lids"]), format!("http://{address}"));
        let mut cluster = Self { host, workers: vec![first], agent, agent_url, etcd, ibsim, lids };
        cluster.workers.extend([cluster.behind_agent(1), cluster.behind_agent(2)]);
        cluster
    }

    fn behind_agent(&self, index: usize) -> Worker {
        Worker::start(&[
            "--etcd",
            &self.etcd.urls(),
            "--agent",
            &self.agent_url,
            "--name",
            NAMES[index],
            SHORT_HISTORY,
        ])
    }

    /// Every kind of fault once. It ends with the fabric whole, and checked.
    pub fn round(&mut self, round: usize) {
        for master in [0, 1] {
            self.hand_to(master);
            self.break_and_mend(round + master);
            self.operate(round + master);
        }
        self.hand_to(2);
        self.workers.pop();
        self.settle();
        self.workers.push(self.behind_agent(2));

        let frozen = round % 2;
        self.hand_to(frozen);
        self.workers[frozen].process.signal(libc::SIGSTOP);
        wait_until("a successor", || {
            (0..3).any(|other| other != frozen && self.workers[other].status()["serving"] == true)
        });
        self.workers[frozen].process.signal(libc::SIGCONT);
        if round % 3 == 2 {
            self.etcd.kill_all();
            self.etcd.restart_all();
        }
        self.check();
    }

    /// An uplink, a host and a whole spine.
    fn break_and_mend(&self, turn: usize) {
        let (leaf, spine) = (format!("leaf-{}", turn % 8), format!("spine-{}", turn % 4));
        let host = format!("host-{}", 16 + turn % 16);
        let spine_cables = Vec::from_iter((1..=8).map(|port| (&spine, port)));
        for cables in [vec![(&leaf, 5 + (turn / 8 % 4) as u8), (&host, 1)], spine_cables] {
            cables.iter().for_each(|&(node, port)| self.ibsim.unlink(node, port));
            self.settle();
            cables.iter().for_each(|&(node, port)| self.ibsim.relink(node, port));
            self.settle();
        }
    }

    fn operate(&self, turn: usize) {
        let (spine, pkey) = (format!("spine-{}", turn % 4), format!("{:#x}", 1 + turn % 0x7000));
        for command in [
            &["drain", &spine][..],
            &["partition", "create", &pkey, "--ipoib", "adapters", "--wait"],
            &["undrain", &spine],
            &["partition", "delete", &pkey, "--wait"],
        ] {
            self.workers[turn % 3].cli(command).success();
        }
        self.ibsim.tool(OBSERVER, &["saquery", "NodeRecord"]).success();
    }

    fn hand_to(&self, index: usize) {
        let worker = &self.workers[index];
        worker.process.wait_until(&format!("{} as master", NAMES[index]), || {
            worker.status()["serving"] == true
                || worker.cli(&["failover", "--to", NAMES[index]]).status.success()
        });
        self.settle();
    }

    /// Waits until a master has looked at the fabric, and has nothing left to write.
    fn settle(&self) -> &Worker {
        wait_for("a settled master", || {
            let master = self.workers.iter().find(|worker| worker.status()["serving"] == true)?;
            (master.cli(&["sweep"]).status.success() && master.status()["settled"] == true).then_some(master)
        })
    }

    fn check(&self) {
        let [paths, groups, _] = self.host_counts();
        self.host.wait_until("answers for the host", || {
            let [more_paths, more_groups, _] = self.host_counts();
            more_paths > paths && more_groups > groups
        });
        assert_eq!(self.settle().json(&["lids"]), self.lids);
        assert!(self.ibsim.is_active(OBSERVER));
        weft_sim::check::routes(&self.ibsim.read_back(OBSERVER)).expect("sound routes");
    }

    fn host_counts(&self) -> [u64; 3] {
        let log = self.host.log();
        let counts = |line: &str| {
            line.split(' ').map(|word| word.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
        };
        log.lines().rev().find_map(counts).unwrap_or_default()
    }

    pub fn measure(&self) -> Vec<Reading> {
        let mut readings = Vec::new();
        let mut add = |name: String, value, slack| readings.push(Reading { name, value, slack });
        for (name, process) in
            [("a", &self.workers[0].process), ("b", &self.workers[1].process), ("agent", &self.agent)]
        {
            let status =
                std::fs::read_to_string(format!("/proc/{}/status", process.id())).expect("a process");
            let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
            add(
                format!("{name} KiB"),
                kibibytes.and_then(|text| text.trim().parse().ok()).expect("its memory"),
                1024,
            );
            let files = std::fs::read_dir(format!("/proc/{}/fd", process.id())).expect("its files");
            add(format!("{name} files"), files.count() as u64, 2);
        }
        let stored = self.etcd.control(&["get", "--prefix", "/", "--write-out=json"]);
        let keys = serde_json::from_str::<Value>(&stored).expect("JSON")["count"].as_u64().expect("keys");
        add("keys".into(), keys, 2);
        add("dump bytes".into(), stored.len() as u64, 1024);
        // As a deployment's automatic compaction does.
        self.etcd.control(&["compaction", "--physical", &self.etcd.revision().to_string()]);
        let file = std::fs::metadata(self.etcd.file("data/m0/member/snap/db")).expect("etcd's file");
        add("etcd KiB".into(), file.len() >> 10, 256);
        readings
    }

    /// Stops everything in good order, and says what the host got.
    pub fn finish(self) -> String {
        let [paths, groups, requests] = self.host_counts();
        for process in self.workers.into_iter().map(|worker| worker.process).chain([self.agent]) {
            assert!(!process.log().contains("panicked"), "{}", process.log());
            process.stop().success();
        }
        format!(
            "of the host's {requests} requests, {paths} got a path and {} joined or left a group",
            2 * groups
        )
    }
}
