//! Workers on one simulated fabric. A cluster fails its test if two of them could ever write at once.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use weft_fabric::{LidRange, topology};
use weft_mad::sa::{JoinState, MemberRecord, PathRecord, Query, SaHeader};
use weft_mad::{Gid, Header, Layout, Method, PKey, PortGuid, SubnetPrefix};
use weft_manager::{Compute, Config, LocalPeers, Manager, Parts, Role, Status, Timing};
use weft_port::{Agent, Clock, Delivery, ExclusivePort, PortEvent, PortSource};
use weft_sim::{Options, SimulatedAdapter, Simulator};
use weft_store::MemoryStore;

use crate::gates::{Gates, WatchedSource};

pub const BROADCAST: Gid = Gid(0xFF12_401B_FFFF_0000_0000_0000_FFFF_FFFF);
pub const LEASE: Duration = Config::DEFAULT_LEASE;

pub struct Cluster {
    pub sim: Simulator,
    pub store: MemoryStore,
    pub peers: Arc<LocalPeers>,
    workers: BTreeMap<String, Worker>,
    gates: Arc<Mutex<Gates>>,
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
    pub fn new() -> Self {
        Self::on(Simulator::start(topology::load("tree-32").unwrap(), Options::default()))
    }

    /// With a store of its own, so that it is foreign to any other cluster on `sim`.
    pub fn on(sim: Simulator) -> Self {
        Self {
            sim,
            store: MemoryStore::new(),
            peers: Arc::default(),
            workers: BTreeMap::new(),
            gates: Arc::default(),
        }
    }

    /// The master "a" on host-0 and the standby "b" on host-16, at rest.
    pub async fn pair() -> Self {
        let mut cluster = Self::new();
        cluster.start(config("a"), "host-0").await;
        cluster.settle().await;
        cluster.start(config("b"), "host-16").await;
        cluster.settle().await;
        cluster.sim.take_counts();
        cluster
    }

    pub async fn start(&mut self, config: Config, host: &str) {
        let (sim, port, adapter) = (self.sim.clone(), self.sim.port(host), Arc::new(Mutex::new(Weak::new())));
        let latest = adapter.clone();
        let source = ExclusivePort::new(Clock::tokio(), move || {
            let opened = sim.adapter(port);
            *latest.lock() = Arc::downgrade(&opened);
            Ok(opened)
        });
        self.launch(config, vec![Arc::new(source)], adapter).await;
    }

    pub async fn start_behind(&mut self, name: &str, agents: &[&Agent]) {
        let sources = agents.iter().map(|&agent| Arc::new(agent.clone()) as Arc<dyn PortSource>).collect();
        self.launch(config(name), sources, Arc::default()).await;
    }

    async fn launch(
        &mut self,
        config: Config,
        sources: Vec<Arc<dyn PortSource>>,
        adapter: Arc<Mutex<Weak<SimulatedAdapter>>>,
    ) {
        let (name, store) = (config.name.clone(), self.store.client());
        store.set_latency(Duration::from_millis(2));
        let ports = Arc::new(WatchedSource {
            worker: name.clone(),
            turn: 0.into(),
            sources,
            gates: self.gates.clone(),
        });
        let parts = Parts { store: Arc::new(store.clone()), ports, peers: self.peers.clone() };
        let manager = Manager::start(config, parts).await.unwrap();
        self.peers.add(&manager);
        self.workers.insert(name, Worker { manager, store, adapter });
    }

    pub fn manager(&self, name: &str) -> &Manager {
        &self.workers[name].manager
    }

    pub fn status(&self, name: &str) -> Status {
        self.manager(name).status()
    }

    pub fn role(&self, name: &str) -> Role {
        self.status(name).role
    }

    pub fn store_of(&self, name: &str) -> &MemoryStore {
        &self.workers[name].store
    }

    pub fn adapter_of(&self, name: &str) -> Arc<SimulatedAdapter> {
        self.workers[name].adapter.lock().upgrade().unwrap()
    }

    pub async fn crash(&mut self, name: &str) {
        self.peers.remove(name);
        self.workers.remove(name);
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
        self.peers.add(self.manager(name));
    }

    pub fn tell(&self, name: &str, event: PortEvent) {
        let sink = self.gates.lock().sinks[name].clone();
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
            let statuses = || self.workers.values().map(|worker| worker.manager.status()).collect::<Vec<_>>();
            assert!(start.elapsed() < Duration::from_secs(90), "never saw {what}: {:#?}", statuses());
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
            let holders: Vec<_> = self.workers.keys().filter(|name| self.role(name).holds_lease()).collect();
            if let [master] = holders[..]
                && self.status(master).serving
                && self.sim.counts().sets == sets
            {
                let (layout, guid) = (self.sim.layout(), self.status(master).port.unwrap().guid);
                let (port, _) = layout.end_ports().find(|(_, port)| port.guid == Some(guid)).unwrap();
                weft_sim::check::all(&self.sim.fabric_from(port)).unwrap();
                return master.clone();
            }
        }
        self.until("the cluster come to rest", |_| false).await;
        unreachable!()
    }

    pub fn lids(&self) -> BTreeMap<PortGuid, LidRange> {
        self.sim
            .fabric_from(self.sim.port("host-16"))
            .end_ports()
            .filter_map(|(_, port)| port.guid.zip(port.lids()))
            .collect()
    }

    pub fn guid(&self, host: &str) -> PortGuid {
        self.sim.layout().port(self.sim.port(host)).guid.unwrap()
    }

    fn gid(&self, host: &str) -> Gid {
        Gid::new(SubnetPrefix::LINK_LOCAL, self.guid(host))
    }

    /// Whether the SA tells `host` its path to host-1.
    pub async fn resolves(&self, host: &str) -> bool {
        let path = PathRecord::default().with_sgid(self.gid(host)).with_dgid(self.gid("host-1"));
        let query = Query::new(path, &[PathRecord::SGID, PathRecord::DGID]);
        self.ask(host, SaHeader::new::<PathRecord>(Method::GET, query.mask).single(&path)).await
    }

    /// Whether `host` could join the broadcast group.
    pub async fn join(&self, host: &str) -> bool {
        let member = MemberRecord::default()
            .with_mgid(BROADCAST)
            .with_port_gid(self.gid(host))
            .with_pkey(PKey::DEFAULT.full())
            .with_join_state(JoinState(1));
        let fields =
            [MemberRecord::MGID, MemberRecord::PORT_GID, MemberRecord::PKEY, MemberRecord::JOIN_STATE];
        let query = Query::new(member, &fields);
        self.ask(host, SaHeader::new::<MemberRecord>(Method::SET, query.mask).single(&member)).await
    }

    async fn ask(&self, host: &str, request: Vec<u8>) -> bool {
        let answer = self.sim.host(self.sim.port(host)).ask(request).await;
        answer.is_ok_and(|answer| Header::decode(&answer).unwrap().status() == weft_mad::Status::SUCCESS)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.gates.lock().overlaps, [""; 0]);
        }
    }
}
