//! Runs the commands of docs/runbooks.md. Its comments are the work by hand, which is done to a simulated fabric.

use std::cell::RefCell;

use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use weft_fabric::topology::Builder;
use weft_mad::PortNumber;
use weft_port::{Agent, Clock};
use weft_server::{Listener, Security};
use weft_sim::Simulator;
use weft_tests::etcd::Etcd;
use weft_tests::{Worker, run, weft};

const PAGE: &str = include_str!("../../../docs/runbooks.md");
const RUNBOOKS: usize = 7;

struct Site {
    sim: Simulator,
    agent: String,
    etcd: RefCell<Etcd>,
    worker: RefCell<Option<Worker>>,
    folder: TempDir,
    _runtime: Runtime,
}

impl Site {
    /// `tree-32` under a plan, with a spare switch and a spare adapter in the store room.
    fn new() -> Self {
        let mut builder = Builder::new();
        let leaves = Vec::from_iter((0..8).map(|leaf| builder.switch(&format!("leaf-{leaf}"), 8)));
        leaves.iter().for_each(|&leaf| drop(builder.hosts(leaf, 4)));
        for name in ["spine-0", "spine-1", "spine-2", "spine-3"] {
            let spine = builder.switch(name, 8);
            leaves.iter().for_each(|&leaf| _ = builder.cable(leaf, spine));
        }
        let (shelf, adapter) = (builder.switch("shelf", 8), builder.adapter("new adapter", 1));
        builder.cable(shelf, adapter);
        builder.switch("new switch", 8);

        let runtime = Runtime::new().unwrap();
        let (sim, agent) = runtime.block_on(async {
            let sim = Simulator::start(builder.finish(), Default::default());
            let agent = Agent::start(sim.adapter(sim.local()), Clock::boot_time()).unwrap();
            let listener = Listener::bind(([127, 0, 0, 1], 0).into(), &Security::default()).await.unwrap();
            let (url, routes) =
                (listener.url(), tonic::service::Routes::new(weft_server::agent::service(agent)));
            tokio::spawn(listener.serve(routes, CancellationToken::new()));
            (sim, url)
        });
        let (etcd, folder) = (Etcd::start(1).into(), TempDir::new().unwrap());
        let site = Self { sim, agent, etcd, worker: None.into(), folder, _runtime: runtime };
        site.start_worker();
        site.weft("expected accept");
        site
    }

    fn start_worker(&self) {
        let etcd = self.etcd.borrow().urls();
        let worker = Worker::start(&["--agent", &self.agent, "--etcd", &etcd, "--counter-interval", "200ms"]);
        worker.process.wait_until("a master", || worker.status()["serving"] == true);
        worker.cli(&["status", "--wait"]).success();
        self.worker.replace(Some(worker));
    }

    #[track_caller]
    fn weft(&self, line: &str) -> String {
        let line = line.replace("http://10.0.0.1:2379", &self.etcd.borrow().urls());
        let mut command = weft(&Vec::from_iter(line.split_whitespace()));
        command.envs(self.worker.borrow().iter().map(|worker| ("WEFT_SERVER", &worker.url)));
        run(command.current_dir(self.folder.path())).success()
    }

    fn wait_for(&self, line: &str, holds: impl Fn(&str) -> bool) {
        weft_tests::wait_until(line, || holds(&self.weft(line)));
    }

    fn guid(&self, node: &str) -> String {
        self.sim.layout().port(self.sim.port(node)).guid.unwrap().to_string()
    }

    /// Returns all that the commands printed. `hardware` is the old node and the new one.
    #[track_caller]
    fn follow(&self, title: &str, hardware: Option<[&str; 2]>, mut by_hand: impl FnMut(&str)) -> String {
        let runbook = PAGE.split("\n## ").find(|runbook| runbook.starts_with(title)).unwrap();
        let lines = runbook
            .split("```sh\n")
            .skip(1)
            .flat_map(|block| block.lines().take_while(|line| *line != "```"));
        let [old, new] = hardware.map(|nodes| nodes.map(|node| self.guid(node))).unwrap_or_default();
        let mut printed = String::new();
        for line in lines {
            match line.strip_prefix("weft ") {
                Some(command) => {
                    printed += &self.weft(&command.replace("OLD-GUID", &old).replace("NEW-GUID", &new))
                }
                None => by_hand(line.strip_prefix("# ").expect("a command or a comment")),
            }
        }
        printed
    }

    fn assert_sound(&self) {
        self.wait_for("health", |health| health.starts_with("No problems\n"));
        self.weft("status --wait");
        self.sim.verify().unwrap();
    }
}

#[test]
fn every_runbook_has_its_test() {
    assert_eq!(PAGE.matches("\n## ").count(), RUNBOOKS);
}

#[test]
fn a_slow_job_is_traced_to_a_cable_which_is_replaced() {
    let site = Site::new();
    let cable = site.sim.cable("leaf-2", "spine-0");
    site.sim.degrade(cable);
    site.wait_for("health", |health| health.contains("failing-link"));
    let printed = site.follow("A job is slow", None, |step| panic!("{step}"));
    assert!(
        printed.lines().any(|line| line.starts_with("leaf-2/5") && line.contains("failing")),
        "{printed}"
    );
    site.follow("Replacing a cable", None, |_| {
        site.sim.restore(cable);
        site.weft("sweep");
    });
    site.assert_sound();
}

#[test]
fn a_switch_and_an_adapter_are_replaced_and_firmware_is_upgraded() {
    let site = Site::new();
    let sim = &site.sim;
    let lid = |node| sim.port_info(sim.port(node)).lid();
    let lids = ["spine-1", "host-7"].map(lid);
    site.follow("Replacing a switch", Some(["spine-1", "new switch"]), |_| {
        let [old, new] = ["spine-1", "new switch"].map(|node| sim.node(node));
        (1..=8)
            .map(PortNumber)
            .for_each(|number| sim.connect(sim.pull(old.port(number)).unwrap(), new.port(number)));
        site.weft("sweep");
    });
    site.weft(&format!("partition create 0x10 {}", site.guid("host-7")));
    let (old, new) = (sim.port("host-7"), sim.port("new adapter"));
    let printed = site.follow("Replacing an adapter", Some(["host-7", "new adapter"]), |step| {
        match step {
            "Start the host." => sim.connect(sim.pull(old).unwrap(), new),
            _ => sim.power_off(old.node),
        }
        site.weft("sweep");
    });
    assert_eq!(
        (["new switch", "new adapter"].map(lid), printed.matches("0x8010").count()),
        (lids, 2),
        "{printed}"
    );
    site.follow("Upgrading firmware", None, |_| {
        sim.reboot(sim.node("spine-2"));
        site.weft("sweep");
    });
    site.assert_sound();
}

#[test]
fn etcd_is_lost_and_a_backup_is_restored() {
    let site = Site::new();
    site.weft(&format!("partition create 0x10 {} --wait", site.guid("host-7")));
    site.weft("backup state.json");
    site.weft("partition delete 0x10 --wait");
    site.etcd.borrow_mut().kill_all();
    site.follow("Losing etcd", None, |_| {
        site.etcd.borrow_mut().wipe();
        let stored = || site.etcd.borrow().control(&["get", "--prefix", "--keys-only", "/weft/"]);
        weft_tests::wait_until("the state", || stored().contains("/cabling/") && stored().contains("/lids/"));
    });
    let printed = site.follow("Restoring a backup", None, |step| match step {
        "Stop all workers." => drop(site.worker.take().unwrap().process.stop().success()),
        _ => site.start_worker(),
    });
    assert!(printed.contains("held-ports") && site.weft("port show host-7").contains("0x8010"), "{printed}");
    site.assert_sound();
}
