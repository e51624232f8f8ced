//! Any number of workers on one simulated fabric, driven through `Manager` alone.
//!
//! A cluster fails its test if two of its workers could write at once, or if a write closes a forwarding loop.
//! `Cluster::up` starts a story about one worker, and `Cluster::pair` a story about a takeover.

#![allow(dead_code, unused_imports, reason = "each test program uses a part")]

mod alone;
mod gates;
mod hosts;
mod loops;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use weft_fabric::{LidRange, PortId, topology};
use weft_mad::PortGuid;
use weft_manager::report::ProblemKind;
use weft_manager::{Compute, Config, LocalPeers, Manager, Parts, Role, Status, Timing};
use weft_port::{Agent, Clock, Delivery, ExclusivePort, PortEvent, PortSource};
use weft_sim::{Options, SimulatedAdapter, Simulator};
use weft_store::MemoryStore;

pub use self::alone::{MOMENT, ROUND, WORKER, cables, forced, lids, partitions, waiting};
pub use self::gates::ONE_WRITER;
use self::gates::{Gates, WatchedSource};
pub use self::hosts::BROADCAST;

pub const LEASE: Duration = Config::DEFAULT_LEASE;

/// The promises that were broken, each with how. A panic in a worker's task or the simulator's would be lost.
type Violations = Arc<Mutex<Vec<String>>>;

pub struct Cluster {
    pub sim: Simulator,
    pub store: MemoryStore,
    pub peers: Arc<LocalPeers>,
    /// The round trip to the store, for workers that start from now on.
    pub latency: Duration,
    workers: Mutex<BTreeMap<String, Worker>>,
    gates: Arc<Mutex<Gates>>,
    violations: Violations,
}

struct Worker {
    manager: Manager,
    store: MemoryStore,
    adapter: Arc<Mutex<Weak<SimulatedAdapter>>>,
}

pub fn config(name: &str) -> Config {
    Config { timing: Timing { compute: Compute::Inline, ..Timing::default() }, ..Config::named(name) }
}

impl Cluster {
    /// A tree of 32 hosts, with no worker yet.
    pub fn new() -> Self {
        Self::on(Simulator::start(topology::load("tree-32").unwrap(), Options::default()))
    }

    /// With a store of its own, so that it is foreign to any other cluster on `sim`.
    pub fn on(sim: Simulator) -> Self {
        let _ = tracing_subscriber::fmt().with_test_writer().without_time().try_init();
        let violations = Violations::default();
        loops::watch(&sim, violations.clone());
        Self {
            sim,
            store: MemoryStore::new(),
            peers: Arc::default(),
            latency: Duration::from_millis(2),
            workers: Mutex::default(),
            gates: Arc::new(Mutex::new(Gates::new(violations.clone()))),
            violations,
        }
    }

    /// The master "a" on host-0 and the standby "b" on host-16, at rest.
    pub async fn pair() -> Self {
        let cluster = Self::new();
        cluster.start(config("a"), "host-0").await;
        cluster.settle().await;
        cluster.start(config("b"), "host-16").await;
        cluster.settle().await;
        cluster.sim.take_counts();
        cluster
    }

    pub async fn start(&self, config: Config, host: &str) {
        self.start_on(config, self.sim.port(host)).await;
    }

    pub async fn start_on(&self, config: Config, port: PortId) {
        let (sim, name, adapter) = (self.sim.clone(), config.name.clone(), Arc::new(Mutex::new(Weak::new())));
        let latest = adapter.clone();
        let source = ExclusivePort::new(Clock::tokio(), move || {
            let opened = sim.adapter(port);
            *latest.lock() = Arc::downgrade(&opened);
            Ok(opened)
        });
        self.launch(config, self.client(), vec![Arc::new(source)], |parts| parts).await;
        self.workers.lock().get_mut(&name).unwrap().adapter = adapter;
    }

    pub async fn start_behind(&self, name: &str, agents: &[&Agent]) {
        let sources = agents.iter().map(|&agent| Arc::new(agent.clone()) as Arc<dyn PortSource>).collect();
        self.launch(config(name), self.client(), sources, |parts| parts).await;
    }

    /// Starts a worker that opens `sources` in turn. `wrap` may put something between it and its parts.
    pub async fn launch(
        &self,
        config: Config,
        store: MemoryStore,
        sources: Vec<Arc<dyn PortSource>>,
        wrap: impl FnOnce(Parts) -> Parts,
    ) {
        let name = config.name.clone();
        let ports = Arc::new(WatchedSource::new(&name, sources, self.gates.clone()));
        let parts = Parts { store: Arc::new(store.clone()), ports, peers: self.peers.clone() };
        let manager = Manager::start(config, wrap(parts)).await.expect("a port that nobody else holds");
        self.peers.add(&manager);
        self.workers.lock().insert(name, Worker { manager, store, adapter: Arc::default() });
    }

    fn client(&self) -> MemoryStore {
        let client = self.store.client();
        client.set_latency(self.latency);
        client
    }

    /// A worker outlives `crash` for as long as its `Manager` is kept.
    pub fn manager(&self, name: &str) -> Manager {
        self.workers.lock()[name].manager.clone()
    }

    /// The worker that holds the lease, or else the first.
    pub fn master(&self) -> Manager {
        let workers = self.workers.lock();
        let managers = workers.values().map(|worker| &worker.manager);
        managers.min_by_key(|manager| !manager.status().role.holds_lease()).expect("a worker").clone()
    }

    pub fn status(&self, name: &str) -> Status {
        self.manager(name).status()
    }

    fn statuses(&self) -> Vec<Status> {
        self.workers.lock().values().map(|worker| worker.manager.status()).collect()
    }

    pub fn role(&self, name: &str) -> Role {
        self.status(name).role
    }

    /// The messages of that worker's open problems of one kind.
    pub fn problems_of(&self, name: &str, kind: ProblemKind) -> Vec<String> {
        let problems = self.manager(name).problems().open.into_iter();
        problems.filter(|problem| problem.kind == kind).map(|problem| problem.message).collect()
    }

    pub fn store_of(&self, name: &str) -> MemoryStore {
        self.workers.lock()[name].store.clone()
    }

    pub fn adapter_of(&self, name: &str) -> Arc<SimulatedAdapter> {
        self.workers.lock()[name].adapter.lock().upgrade().unwrap()
    }

    pub async fn crash(&self, name: &str) {
        self.peers.remove(name);
        let worker = self.workers.lock().remove(name);
        drop(worker);
        sleep(Duration::from_millis(1)).await;
    }

    /// As others see a stopped process: it holds IsSM, and says nothing to anyone.
    pub fn freeze(&self, name: &str) {
        self.adapter_of(name).freeze();
        self.store_of(name).set_reachable(false);
        self.peers.remove(name);
    }

    pub fn thaw(&self, name: &str) {
        self.adapter_of(name).thaw();
        self.store_of(name).set_reachable(true);
        self.peers.add(&self.manager(name));
    }

    /// For a store that forgets a running master. A worker that has not seen that one can only meet it on the fabric.
    pub fn note_forgotten_terms(&self) {
        self.gates.lock().forget_order(Instant::now() + LEASE);
    }

    /// The gate went with the worker's agent, though a frozen worker has yet to hear of that.
    pub fn note_lost_gate(&self, worker: &str) {
        self.gates.lock().note_lost(worker);
    }

    pub fn tell(&self, name: &str, event: PortEvent) {
        let sink = self.gates.lock().sink(name);
        sink(Delivery::Event(event));
    }

    pub fn set_uplinks(&self, leaf: &str, are_plugged: bool) {
        let (layout, leaf) = (self.sim.layout(), self.sim.node(leaf));
        for (uplink, port) in layout.ports().filter(|(id, _)| id.node == leaf) {
            if port.peer.is_some_and(|peer| layout.node(peer.node).is_switch()) {
                if are_plugged {
                    self.sim.restore(uplink)
                } else {
                    self.sim.pull(uplink)
                };
            }
        }
    }

    /// Says how long it took.
    pub async fn until(&self, what: &str, holds: impl Fn(&Self) -> bool) -> Duration {
        let start = Instant::now();
        while !holds(self) {
            assert!(start.elapsed() < Duration::from_secs(90), "never saw {what}: {:#?}", self.statuses());
            sleep(Duration::from_millis(10)).await;
        }
        start.elapsed()
    }

    pub async fn until_serving(&self, name: &str) -> Duration {
        self.until(&format!("{name} serve"), |cluster| cluster.status(name).serving).await
    }

    /// Waits for one master, a fabric that verifies and two leases without a write. It returns the master's name.
    pub async fn settle(&self) -> String {
        for _ in 0..20 {
            let sets = self.sim.counts().sets;
            sleep(2 * LEASE).await;
            let mut holders = self.statuses();
            holders.retain(|status| status.role.holds_lease());
            if let [master] = &holders[..]
                && master.serving
                && self.sim.counts().sets == sets
            {
                self.verify(&self.sim.fabric_from(self.port_of(master)));
                return master.name.clone();
            }
        }
        panic!("the cluster never comes to rest: {:#?}", self.statuses());
    }

    /// The fabric is up, and safe on the service levels that the master gives out.
    #[track_caller]
    fn verify(&self, truth: &weft_fabric::Fabric) {
        let verdict = match &self.master().snapshot().subnet.lanes {
            Some(lanes) => weft_sim::check::all_on_lanes(truth, |one, other| {
                lanes.between(truth, one, other).unwrap_or(0)
            }),
            None => weft_sim::check::all(truth),
        };
        verdict.unwrap();
    }

    fn port_of(&self, worker: &Status) -> PortId {
        let (layout, guid) = (self.sim.layout(), worker.port.as_ref().expect("a worker with a port").guid);
        layout.end_ports().find(|(_, port)| port.guid == Some(guid)).unwrap().0
    }

    /// Of the ports that host-16 reaches.
    pub fn lids(&self) -> BTreeMap<PortGuid, LidRange> {
        lids(&self.sim.fabric_from(self.sim.port("host-16")))
    }

    pub fn guid(&self, host: &str) -> PortGuid {
        self.sim.layout().port(self.sim.port(host)).guid.unwrap()
    }

    /// Runs by itself when the cluster is dropped.
    #[track_caller]
    pub fn assert_safe(&self) {
        let first = self.violations.lock().first().cloned();
        assert!(first.is_none(), "{}", first.unwrap_or_default());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_safe();
        }
    }
}

fn report(violations: &Violations, violation: String) {
    tracing::error!("BROKEN {violation}");
    violations.lock().push(violation);
}
