//! Two `weft serve` processes, each with an agent of its own, on one simulated fabric and a three-member etcd.
//!
//! The fabric keeps asking for writes, so a second worker that could write would be seen to.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Runtime;
use weft_api::v1::{self, Role};
use weft_api::{Client, Connector};
use weft_fabric::{Fabric, NodeId, topology};
use weft_mad::sa::{PathRecord, Query, SaHeader};
use weft_mad::{Gid, Header, Layout, Method, Status, SubnetPrefix};
use weft_sim::{Options, Simulator};
use weft_tests::etcd::{Etcd, Proxy};
use weft_tests::{Worker, wait_for, wait_until};

use crate::agent::{Agent, one_thread};
use crate::ledger::Ledger;

/// Where the agents are. The workers have the same names.
const HOSTS: [&str; 2] = ["host-0", "host-2"];
/// It is off until `finish`, and then must get a LID that nobody has had.
const NEWCOMER: &str = "host-7";
/// It is off at first, and left to the test.
pub const SPARE: &str = "host-5";

pub struct Cluster {
    pub workers: Vec<Worker>,
    /// Each worker's way to etcd.
    pub proxies: [Proxy; 2],
    pub agents: Vec<Agent>,
    pub etcd: Etcd,
    pub sim: Simulator,
    ledger: Arc<Mutex<Ledger>>,
    runtime: Runtime,
}

impl Cluster {
    /// Returns it with the index of its master.
    pub fn start() -> (Self, usize) {
        let (runtime, etcd, ledger) = (one_thread(), Etcd::start(3), Arc::<Mutex<Ledger>>::default());
        let fabric = topology::load("tree-8").unwrap();
        let sim = runtime.block_on(async { Simulator::start(fabric, Options::default()) });
        [NEWCOMER, SPARE].into_iter().for_each(|host| sim.power_off(sim.node(host)));
        let observer = ledger.clone();
        sim.observe(move |fabric, write| observer.lock().unwrap().note(fabric, write));
        runtime.spawn(keep_asking_for_writes(sim.clone()));

        let agents = HOSTS.map(|host| Agent::start(&sim, sim.port(host), Agent::free_address()));
        let proxies = [etcd.proxy(), etcd.proxy()];
        let workers = (0..2).map(|index| {
            let (agent, etcd) = (format!("http://{}", agents[index].address), proxies[index].urls());
            let pace = ["--sweep-interval", "200ms", "--max-outstanding", "32"];
            Worker::start(
                &[&["--name", HOSTS[index], "--agent", &agent, "--etcd", &etcd], &pace[..]].concat(),
            )
        });
        let cluster =
            Self { workers: workers.collect(), proxies, agents: agents.into(), etcd, sim, ledger, runtime };
        let master = cluster.settle();
        (cluster, master)
    }

    /// Waits for one master that writes, one standby, and a fabric that verifies. It returns the master's index.
    #[track_caller]
    pub fn settle(&self) -> usize {
        let writes = self.writes();
        wait_for("a master that writes to a sound fabric, and a standby", || {
            let statuses = [self.status(0), self.status(1)];
            let master = statuses.iter().position(|status| status.serving)?;
            let fabric = self.sim.fabric_from(self.sim.port(HOSTS[master]));
            let is_settled = statuses[1 - master].role() == Role::Standby
                && statuses.iter().all(|status| is_whole(status, &fabric))
                && self.writes() > writes
                && weft_sim::check::all(&fabric).is_ok()
                && self.resolves();
            is_settled.then_some(master)
        })
    }

    /// Waits until `worker` serves, and for enough of its writes that a rival's would have come between them.
    #[track_caller]
    pub fn wait_for_master(&self, worker: usize) {
        self.workers[worker].process.wait_until("a takeover", || self.status(worker).serving);
        self.wait_for_writes();
    }

    #[track_caller]
    pub fn wait_for_writes(&self) {
        let writes = self.writes();
        wait_until("ten more writes", || self.writes() >= writes + 10);
    }

    /// Empty while the worker does not answer. A command line for each poll would cost more than the cluster does.
    pub fn status(&self, worker: usize) -> v1::WorkerStatus {
        let status = self.runtime.block_on(async {
            let connection = Connector::new(&self.workers[worker].url).unwrap().connect().await.ok()?;
            Client::new(connection)
                .workers()
                .get_status(v1::GetStatusRequest {})
                .await
                .ok()?
                .into_inner()
                .status
        });
        status.unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_concern(&self, worker: usize, role: Role, words: &str) {
        wait_until(&format!("{role:?} with the concern {words:?}"), || {
            let status = self.status(worker);
            status.role() == role && status.concerns.iter().any(|concern| concern.contains(words))
        });
    }

    pub fn writes(&self) -> u64 {
        self.ledger.lock().unwrap().writes
    }

    /// How often a worker has won the master key.
    pub fn terms(&self) -> usize {
        self.workers
            .iter()
            .map(|worker| worker.process.log().matches("it holds the master key").count())
            .sum()
    }

    /// Does something that must end the present term, and waits for the next.
    #[track_caller]
    pub fn depose(&mut self, fault: impl FnOnce(&mut Self)) {
        let terms = self.terms();
        fault(self);
        wait_until("a new term", || self.terms() > terms);
    }

    /// Stops a worker's agent, and starts it again after `meanwhile`.
    pub fn restart_agent(&mut self, worker: usize, meanwhile: impl FnOnce(&Self)) {
        let address = self.agents.remove(worker).address;
        meanwhile(self);
        self.agents.insert(worker, Agent::start(&self.sim, self.sim.port(HOSTS[worker]), address));
    }

    /// Pulls or restores every cable between a worker's leaf and the spines.
    pub fn set_uplinks(&self, worker: usize, are_plugged: bool) {
        let (layout, leaf) = (self.sim.layout(), leaf_of(&self.sim, HOSTS[worker]));
        for (id, port) in layout.ports().filter(|(id, _)| id.node == leaf) {
            if port.peer.is_some_and(|peer| layout.node(peer.node).is_switch()) {
                _ = if are_plugged { self.sim.restore(id) } else { self.sim.pull(id) };
            }
        }
    }

    /// Whether the SA tells one host its path to another.
    pub fn resolves(&self) -> bool {
        let [from, to] = ["host-4", "host-6"].map(|host| self.sim.port(host));
        let gid = |port| Gid::new(SubnetPrefix::LINK_LOCAL, self.sim.layout().port(port).guid.unwrap());
        let path = PathRecord::default().with_sgid(gid(from)).with_dgid(gid(to));
        let mask = Query::new(path, &[PathRecord::SGID, PathRecord::DGID]).mask;
        let request = SaHeader::new::<PathRecord>(Method::GET, mask).single(&path);
        let answer = self.runtime.block_on(async { self.sim.host(from).ask(request).await });
        answer.is_ok_and(|answer| Header::decode(&answer).unwrap().status() == Status::SUCCESS)
    }

    /// Brings a new host up, then the spare, and checks all that was ever written.
    #[track_caller]
    pub fn finish(self) {
        for host in [NEWCOMER, SPARE] {
            self.sim.power_on(self.sim.node(host));
            self.settle();
        }
        let (writers, faults) = {
            let ledger = self.ledger.lock().unwrap();
            (ledger.writers.clone(), ledger.faults.clone())
        };
        assert_eq!(faults, [""; 0]);
        assert!(writers.len() <= self.terms(), "two wrote at once: {writers:?} in {} terms", self.terms());
    }
}

/// Whether a worker's snapshot shows every link of `fabric` as Active.
fn is_whole(status: &v1::WorkerStatus, fabric: &Fabric) -> bool {
    status.fabric.is_some_and(|counts| counts.active_links as usize == fabric.links().count())
}

fn leaf_of(sim: &Simulator, host: &str) -> NodeId {
    sim.layout().port(sim.port(host)).peer.unwrap().node
}

/// A master clears PortStateChange wherever its light sweep finds it.
async fn keep_asking_for_writes(sim: Simulator) {
    let leaves = HOSTS.map(|host| leaf_of(&sim, host));
    loop {
        sim.tamper(|fabric| {
            for leaf in leaves {
                let switch = fabric.node_mut(leaf).switch.as_mut().unwrap();
                switch.info = switch.info.map(|info| info.with_port_state_change(true));
            }
        });
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
