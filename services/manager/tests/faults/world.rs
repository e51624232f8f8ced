//! Workers, the fabric and the store, put together as a seed says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use weft_fabric::{NodeId, Policy, PortId, topology};
use weft_mad::{Lmc, MKey, PortState};
use weft_manager::{Config, Manager, Parts, Role};
use weft_port::{Agent, Clock, MadPort, PortError, PortSource};
use weft_sim::{Member, Options, Simulator};
use weft_store::{MemoryStore, Stored};

use crate::Sabotage;
use crate::harness::{self, Cluster};
use crate::ledger::Ledger;
use crate::schedule::Random;
use crate::seams::{Brake, Network, Outlet, Seam};

const SHAPES: [&str; 7] =
    ["tree-8", "tree-18", "tree3-16", "torus-3x2", "torus-5x1", "dragonfly-6", "irregular-32"];

pub struct World {
    cluster: Cluster,
    pub ledger: Arc<Mutex<Ledger>>,
    pub seats: Vec<Seat>,
    pub hosts: Vec<PortId>,
    /// The nodes that are silent now.
    pub silent: Mutex<BTreeSet<NodeId>>,
    /// The hosts that run IPoIB, and so join the broadcast group whenever Linux would.
    pub members: Mutex<BTreeMap<PortId, Member>>,
    /// Shared by users' calls and workers' faults. A restore waits until it has it alone.
    pub routine: tokio::sync::RwLock<()>,
    pub network: Arc<Network>,
    sabotage: Sabotage,
}

impl std::ops::Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// The place of one worker, which outlasts its crashes.
pub struct Seat {
    pub port: PortId,
    pub store: MemoryStore,
    pub agent: Option<Arc<Supervised>>,
    pub running: Mutex<Option<(Manager, Arc<Brake>)>>,
    /// With another one, the next worker here is a stranger to the cluster.
    pub node: Mutex<String>,
    config: Config,
}

/// An agent that is started again once it has ended.
pub struct Supervised {
    sim: Simulator,
    port: PortId,
    pub agent: Mutex<Option<Agent>>,
}

#[async_trait]
impl PortSource for Supervised {
    async fn open(&self) -> Result<Arc<dyn MadPort>, PortError> {
        let mut agent = self.agent.lock();
        if let Some(Ok(session)) = agent.as_ref().map(Agent::session) {
            return Ok(session);
        }
        agent.insert(Agent::start(self.sim.adapter(self.port), Clock::tokio())?).session()
    }
}

impl World {
    pub fn new(random: &mut Random, sabotage: Sabotage) -> Self {
        let spec = *SHAPES.choose(random).unwrap();
        let mut fabric = topology::load(spec).unwrap();
        if random.random_bool(0.3) {
            fabric = topology::generate::mixed(fabric, random.random());
        }
        let mut hosts: Vec<PortId> = fabric.end_ports().map(|(id, _)| id).collect();
        hosts.retain(|port| !fabric.node(port.node).is_switch());
        hosts.shuffle(random);
        let options = Options {
            seed: random.random(),
            // Slow enough for faults to land in the middle of a sweep.
            answer_time: Duration::from_micros(*[1, 200, 2000].choose(random).unwrap()),
            trap_repeat: random.random_bool(0.3).then_some(Duration::from_secs(1)),
            link_events: random.random(),
            ..Options::default()
        };
        let cluster = Cluster::on(Simulator::start(fabric, options));
        let (sim, store) = (&cluster.sim, &cluster.store);

        let mut policy = Policy { lmc: Lmc(random.random_bool(0.2).into()), ..Policy::default() };
        if random.random_bool(0.2) {
            (policy.keys.m_key, policy.keys.m_key_protection) = (MKey(0x5EC2E7), random.random_range(0..=2));
        }
        tracing::info!("{spec}, {options:?}, LMC {}, M_Key: {}", policy.lmc, policy.keys.m_key != MKey::NONE);
        let mut seats: Vec<Seat> = Vec::new();
        for (index, &own) in hosts[..random.random_range(1..=3)].iter().enumerate() {
            let shared = seats.last().and_then(|seat| seat.agent.clone()).filter(|_| random.random());
            let port = shared.as_ref().map_or(own, |agent| agent.port);
            let fresh = || Arc::new(Supervised { sim: sim.clone(), port, agent: Mutex::default() });
            let agent = shared.or_else(|| random.random_bool(0.3).then(fresh));
            let mut config = Config { policy: policy.clone(), ..harness::config(&format!("worker-{index}")) };
            config.limits.outstanding = *[4, 32, config.limits.outstanding].choose(random).unwrap();
            let store = store.client();
            store.set_latency(Duration::from_millis(*[0, 2, 40].choose(random).unwrap()));
            tracing::info!("{} on {}, agent: {}", config.name, sim.layout().describe(port), agent.is_some());
            let node = Mutex::new(config.node.clone());
            seats.push(Seat { port, store, agent, running: Mutex::default(), node, config });
        }
        let ledger = Ledger::watch(sim, store);
        let network = Arc::new(Network {
            peers: cluster.peers.clone(),
            brakes: Mutex::default(),
            apart: Default::default(),
        });
        let (silent, members, routine) = Default::default();
        Self { cluster, ledger, seats, hosts, silent, members, routine, network, sabotage }
    }

    /// Does nothing if the worker runs already.
    pub async fn fill(&self, seat: &Seat) {
        if seat.running.lock().is_some() {
            return;
        }
        let (brake, sabotage) = (Arc::new(Brake::default()), self.sabotage);
        let ports: Arc<dyn PortSource> = match &seat.agent {
            Some(agent) => agent.clone(),
            None => Arc::new(self.sim.source(seat.port)),
        };
        let outlet = Outlet { network: self.network.clone(), address: seat.config.address.clone() };
        let wrap = |parts: Parts| Parts {
            store: Arc::new(Seam { inner: parts.store, brake: brake.clone(), sabotage }),
            ports: Arc::new(Seam { inner: parts.ports, brake: brake.clone(), sabotage }),
            peers: Arc::new(Seam { inner: outlet, brake: brake.clone(), sabotage }),
        };
        let config = Config { node: seat.node.lock().clone(), ..seat.config.clone() };
        self.launch(config, seat.store.clone(), vec![ports], wrap).await;
        self.network.brakes.lock().insert(seat.config.address.clone(), brake.clone());
        *seat.running.lock() = Some((self.manager(seat.name()), brake));
    }

    /// Ends the process of a worker that is stopped or has shut down.
    pub async fn vacate(&self, seat: &Seat) {
        let Some((manager, brake)) = seat.running.lock().take() else { return };
        self.network.brakes.lock().remove(&seat.config.address);
        drop(manager);
        self.crash(seat.name()).await;
        // Its callers see that it is gone, and let go of it too.
        tokio::time::sleep(crate::users::CALLER_POLL * 2).await;
        brake.discard();
    }

    /// The workers that can be called, and say that they are the master.
    pub fn masters(&self) -> Vec<(&Seat, Manager)> {
        let awake = self.seats.iter().filter_map(|seat| Some((seat, seat.awake()?.0)));
        awake.filter(|(_, manager)| manager.status().role == Role::Master).collect()
    }

    /// The hosts that some worker could not reach now, and so may drop from their groups.
    pub fn doubtful_hosts(&self) -> BTreeSet<PortId> {
        let silent = self.silent.lock().clone();
        let mut doubtful = BTreeSet::new();
        for seat in &self.seats {
            let mut seen = self.sim.fabric_from(seat.port);
            silent.iter().for_each(|&node| _ = seen.remove(node));
            let routes = seen.get(seat.port.node).map(|_| weft_fabric::model::Routes::new(&seen));
            let is_reached = |host: PortId| {
                seen.get(host.node).is_some()
                    && routes.as_ref().is_some_and(|routes| routes.to(&seen, host).is_some())
            };
            doubtful.extend(
                self.hosts
                    .iter()
                    .copied()
                    .filter(|&host| !is_reached(host) || seen.port(host).peer.is_none()),
            );
        }
        doubtful
    }

    pub fn note_restore(&self, state: &Stored) {
        let is_idle = |port: &PortId| self.sim.port_info(*port).state() != PortState::ACTIVE;
        // The master's own port has to be set up before anything can be asked of it.
        let free = self.hosts.iter().copied().filter(is_idle).chain(self.seats.iter().map(|seat| seat.port));
        let (free, layout) = (Vec::from_iter(free), self.sim.layout());
        self.ledger.lock().note_restore(state, &layout);
        free.into_iter().for_each(|port| self.ledger.lock().release(port));
        self.note_absences();
    }

    pub fn note_absences(&self) {
        for host in self.doubtful_hosts() {
            self.ledger.lock().note_absence(host);
        }
    }
}

impl Seat {
    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn awake(&self) -> Option<(Manager, Arc<Brake>)> {
        self.running.lock().clone().filter(|(_, brake)| !brake.is_on())
    }
}
