//! A fabric with everything else that routing takes, and seeded fabrics of every shape.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use weft_fabric::policy::RoutingPolicy;
use weft_fabric::topology::{self, Builder};
use weft_fabric::{Fabric, LidMap, LidRange, LinearTable, NodeId, PortId};
use weft_mad::{Lid, Lmc, PortNumber};
use weft_routing::{Analysis, Input, Routing};

pub type Random = Xoshiro256PlusPlus;

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}

/// Whether it is a repair that moved no working route.
pub fn is_gentle(routing: &Routing) -> bool {
    routing.summary.engine.is_none() && !routing.summary.reason.ends_with("some working routes made way")
}

#[derive(Clone)]
pub struct Scene {
    pub fabric: Fabric,
    pub lids: LidMap,
    pub policy: RoutingPolicy,
    pub avoid: BTreeSet<PortId>,
    /// What `route` or `repair` gave last. The next repair starts from it, as a manager's does.
    pub verified: Routing,
}

impl Scene {
    pub fn new(fabric: Fabric, lmc: Lmc) -> Self {
        let mut ports: Vec<PortId> = fabric.end_ports().map(|(id, _)| id).collect();
        ports.sort_by_key(|&id| fabric.port(id).peer.map(|peer| fabric.key(peer)));
        let range = |(id, index): (&PortId, u16)| {
            let lmc_here = if fabric.node(id.node).is_switch() { Lmc(0) } else { lmc };
            (fabric.port(*id).guid.unwrap().into(), LidRange { base: Lid(index << lmc.0), lmc: lmc_here })
        };
        let lids = ports.iter().zip(1..).map(range).collect();
        Self {
            fabric,
            lids,
            policy: RoutingPolicy::default(),
            avoid: BTreeSet::new(),
            verified: Routing::default(),
        }
    }

    pub fn load(spec: &str) -> Self {
        Self::new(topology::load(spec).unwrap(), Lmc(0))
    }

    /// A damaged tree, a torus or a tangle, with parallel links, loopback cables, aggregation nodes, routers and
    /// dual-port adapters, and the SM anywhere.
    pub fn random(seed: u64) -> (Self, Random) {
        let mut random = Random::seed_from_u64(seed);
        let mut builder = Builder::new();
        let count = random.random_range(1..24);
        let switches: Vec<NodeId> =
            (0..count).map(|index| builder.switch(&format!("s{index}"), 64)).collect();
        let (shape, width) = (random.random_range(0..3), random.random_range(1..5));
        for (index, &switch) in switches.iter().enumerate() {
            let mut earlier = match shape {
                0 if index >= width => (0..width).collect(),
                0 => Vec::new(),
                1 => [1, width + 1].iter().map(|step| (index + step) % count).collect(),
                _ => (0..width).map(|_| random.random_range(0..=index)).collect(),
            };
            earlier.extend((shape == 2 && index > 0).then(|| index - 1));
            earlier.extend((shape == 0 && count <= width && index > 0).then_some(0));
            for other in earlier {
                builder.cable(switch, switches[other]);
            }
        }
        let has_aggregation = random.random_bool(0.5);
        for (index, &switch) in switches.iter().enumerate() {
            let is_bare = random.random_bool(if shape == 0 && index < width { 0.9 } else { 0.15 });
            builder.hosts(switch, if is_bare { 0 } else { random.random_range(1..6) });
            if has_aggregation {
                let node = builder.adapter("Mellanox Technologies Aggregation Node", 1);
                builder.cable(switch, node);
            }
        }
        let (router, dual) = (builder.router("router", 1), builder.adapter("dual", 2));
        for node in [router, dual, dual] {
            builder.cable(*switches.choose(&mut random).unwrap(), node);
        }
        if random.random_bool(0.3) {
            builder.local(switches.choose(&mut random).unwrap().port(PortNumber::MANAGEMENT));
        }
        let mut fabric = builder.finish();
        if random.random_bool(0.3) {
            fabric = topology::generate::mixed(fabric, seed);
        }
        let mut scene = Self::new(fabric, Lmc(*[0, 0, 1, 2].choose(&mut random).unwrap()));
        let cuts = random.random_range(0..4);
        scene.cut_cables(cuts, &mut random);
        (scene, random)
    }

    pub fn input(&self) -> Input<'_> {
        Input { fabric: &self.fabric, lids: &self.lids, policy: &self.policy, avoid: &self.avoid }
    }

    pub fn route(&mut self) -> Routing {
        let routing = weft_routing::route(&self.input()).unwrap();
        routing.install(&mut self.fabric);
        self.verified = routing.clone();
        routing
    }

    /// Also returns the number of block writes.
    pub fn repair(&mut self) -> (Routing, usize) {
        let routing = self.verified.repair(&self.input()).unwrap();
        let writes = weft_routing::write_order(&self.fabric, &routing).concat().len();
        routing.install(&mut self.fabric);
        self.verified = routing.clone();
        (routing, writes)
    }

    pub fn analyse(&self) -> Analysis {
        weft_routing::analyse(&self.input()).unwrap()
    }

    pub fn named(&self, description: &str) -> NodeId {
        topology::named(&self.fabric, description).unwrap()
    }

    pub fn lid(&self, port: PortId) -> Lid {
        self.lids[&self.fabric.port(port).guid.unwrap().into()].base
    }

    pub fn table(&self, switch: NodeId) -> &LinearTable {
        &self.fabric.node(switch).switch.as_ref().unwrap().linear
    }

    pub fn set_entry(&mut self, switch: NodeId, lid: Lid, port: PortNumber) {
        let mut entries = self.table(switch).entries().to_vec();
        entries[lid.index()] = port.0;
        self.fabric.node_mut(switch).switch.as_mut().unwrap().linear = LinearTable::known(Arc::new(entries));
    }

    /// The cables between switches.
    pub fn trunks(&self) -> Vec<(PortId, PortId)> {
        let is_switch = |port: PortId| self.fabric.node(port.node).is_switch();
        self.fabric.links().filter(|&(one, other)| is_switch(one) && is_switch(other)).collect()
    }

    pub fn port_towards(&self, from: NodeId, to: NodeId) -> PortId {
        let leads_there = |&port: &PortId| self.fabric.port(port).peer.is_some_and(|peer| peer.node == to);
        self.fabric.node(from).port_numbers().map(|number| from.port(number)).find(leads_there).unwrap()
    }

    /// Pulls cables between switches, but none whose loss would split the fabric.
    pub fn cut_cables(&mut self, count: usize, random: &mut Random) {
        let mut trunks = self.trunks();
        trunks.shuffle(random);
        for (one, other) in trunks.into_iter().take(count) {
            self.fabric.disconnect(one);
            let routes = weft_fabric::model::Routes::new(&self.fabric);
            if [one, other].iter().any(|&end| routes.to(&self.fabric, end).is_none()) {
                self.fabric.connect(one, other);
            }
        }
    }
}
