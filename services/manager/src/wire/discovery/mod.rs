//! Discovery. A cold start, a trap and an audit differ only in the needs that they start from.
//!
//! Needs are served in waves, nearest first, and each switch on the way to one is asked for changes before the
//! route through it is used. So a broken link is nearly always found from its near end, with no timeout. What lies
//! behind a new cable is explored at once, within the wave.

mod cables;
mod nodes;

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};
use weft_fabric::model::Routes;
use weft_fabric::{Fabric, Node, NodeId, PortId};
use weft_mad::{DirectedRoute, NodeInfo, PortGuid, PortNumber, SmpData};
use weft_port::{Batch, Failure, Request, Transactor};

use self::cables::Doubt;
use super::{Halt, Wire};
use crate::model::{Model, Need, Obstacle, Topic};

/// A fabric that never stops changing must not hold the sweeper for ever.
const MAX_WAVES: usize = 512;
/// How often a node that does not answer is looked for again.
const SEARCHES: u8 = 2;

/// Most carry the end port asked, and what is to be read once it has answered.
enum Query {
    Identity(PortId, Need),
    /// Of a node whose identity is not confirmed, so the answer is only compared.
    Glance(PortId, Need),
    Switch(PortId, Need),
    ClearChange(PortId, Need),
    /// Port 0 of a new switch, whose capabilities say how to ask for the other ports.
    ManagementPort(PortId, Need),
    Port {
        port: PortId,
        probe: bool,
        extended: bool,
    },
    Description(PortId),
    Probe(PortId),
    /// A probe that has waited in `unexplored`.
    Exploration(PortId),
}

struct Observer<'a> {
    model: &'a mut Model,
    wire: &'a mut Wire,
    batch: Batch<Query>,
    may_write: bool,
    /// Ports with a link that leads nobody knows where, and the probes of such links that have been submitted.
    unexplored: VecDeque<PortId>,
    exploring: usize,
    /// Nodes first seen in this run.
    found: FxHashSet<NodeId>,
    /// Those of them whose every cable was probed again, on meeting a twin.
    twins: FxHashSet<NodeId>,
    owners: FxHashMap<PortGuid, PortId>,
    /// By the port that was probed through.
    doubts: BTreeMap<PortId, Doubt>,
    /// How often a port was looked for, or a doubtful cable probed.
    attempts: FxHashMap<PortId, u8>,
    /// How often a probe for each known node went unanswered.
    silences: FxHashMap<NodeId, u8>,
    /// The links that were silent before this run, and have not been tried in it.
    last_resorts: Vec<PortId>,
}

/// Reads what `model` needs, and says whether a cable came or went. Its only write is to clear PortStateChange.
#[tracing::instrument(skip_all)]
pub async fn observe(model: &mut Model, wire: &mut Wire, may_write: bool) -> Result<bool, Halt> {
    if model.fabric.local.is_none() {
        locate(model, &wire.transactor).await?;
    }
    if model.needs.is_empty() && !model.is_rewired {
        return Ok(false);
    }
    let owners = model.fabric.end_ports().filter_map(|(id, port)| Some((port.guid?, id))).collect();
    let batch = wire.transactor.batch();
    let silent = model.obstacles.iter().filter(|(_, obstacle)| **obstacle == Obstacle::Silent);
    let exits = silent.filter_map(|(&key, _)| model.fabric.find_port(key));
    let last_resorts = exits.filter(|&exit| model.fabric.port(exit).peer.is_none()).collect();
    let (unexplored, exploring, found, twins, doubts, attempts, silences) = Default::default();
    Observer {
        model,
        wire,
        batch,
        may_write,
        unexplored,
        exploring,
        found,
        twins,
        owners,
        doubts,
        attempts,
        silences,
        last_resorts,
    }
    .run()
    .await
}

/// The nodes, cables and ports that this worker can reach. It writes nothing.
pub async fn survey(transactor: &Transactor) -> Fabric {
    let mut model = Model::default();
    // What was found before a failure is the answer.
    let _ = observe(&mut model, &mut Wire::new(transactor.clone(), None), false).await;
    model.fabric
}

/// Finds the SM's own port in the model, or starts the model anew from it. Says whether it was there.
pub async fn locate(model: &mut Model, transactor: &Transactor) -> Result<bool, Halt> {
    let request = Request::get::<NodeInfo>(DirectedRoute::LOCAL, None, 0);
    let info: NodeInfo = transactor.request(request).await.map_err(Halt::Port)?.read();
    let known =
        model.fabric.end_ports().find(|(_, port)| port.guid == Some(info.port_guid())).map(|(id, _)| id);
    let local = match known {
        Some(local) => local,
        None => {
            let mut node = Node::new(info);
            let number = if node.is_switch() { PortNumber::MANAGEMENT } else { info.local_port() };
            if node.port(number).is_none() {
                return Err(Halt::Port(Failure::Silent));
            }
            node.ports[number.index()].guid = Some(info.port_guid());
            *model = model.emptied();
            let local = model.fabric.insert(node).port(number);
            model.need(local).audit = true;
            local
        }
    };
    model.fabric.local = Some(local);
    model.routes = Routes::new(&model.fabric);
    model.read_again(local);
    Ok(known.is_some())
}

impl Observer<'_> {
    async fn run(mut self) -> Result<bool, Halt> {
        let mut is_rewired = self.update_routes();
        let result = self.run_waves(&mut is_rewired).await;
        if is_rewired {
            self.model.prune();
        }
        result.map(|()| is_rewired)
    }

    /// Says whether they were out of date.
    fn update_routes(&mut self) -> bool {
        let is_rewired = std::mem::take(&mut self.model.is_rewired);
        if is_rewired {
            self.model.routes = Routes::new(&self.model.fabric);
        }
        is_rewired
    }

    async fn run_waves(&mut self, is_rewired: &mut bool) -> Result<(), Halt> {
        let mut done = 0;
        for _ in 0..MAX_WAVES {
            let wave = self.next_wave();
            if wave.is_empty() && !self.settle_doubts() && !self.try_last_resorts() {
                break;
            }
            for (port, need) in wave {
                self.begin(port, need);
            }
            let mut is_lost = false;
            while let Some((query, result)) = self.batch.next().await {
                is_lost |= result == Err(Failure::PortLost);
                if !is_lost {
                    self.answer(query, result);
                    self.explore();
                }
                done += 1;
                self.wire.progress("discovering", done, self.batch.pending() + self.unexplored.len());
            }
            *is_rewired |= self.update_routes();
            if is_lost {
                return Err(Halt::Port(Failure::PortLost));
            }
            let local = self.model.fabric.local.filter(|local| local.number != PortNumber::MANAGEMENT);
            if local.and_then(|local| self.model.fabric.port(local).info).is_some_and(|info| !info.has_link())
            {
                return Err(Halt::Isolated);
            }
        }
        // What is left has no route.
        self.model.needs.clear();
        Ok(())
    }

    /// Before a switch is given up, a silent link may turn out to be a way to it. Says whether there is more to read.
    fn try_last_resorts(&mut self) -> bool {
        let mut switches = self.model.fabric.switches().map(|(id, _)| id.port(PortNumber::MANAGEMENT));
        if self.last_resorts.is_empty() || switches.all(|switch| self.model.depth(switch).is_some()) {
            return false;
        }
        drop(switches);
        self.last_resorts.drain(..).for_each(|exit| self.model.probe_again(exit));
        true
    }

    fn next_wave(&mut self) -> Vec<(PortId, Need)> {
        let mut depths = BTreeMap::new();
        for port in self.model.needs.keys().copied().collect::<Vec<_>>() {
            let Some(exits) = self.way_to(port) else { continue };
            depths.insert(port, exits.len());
            for (depth, exit) in exits.into_iter().enumerate() {
                let relay = self.model.fabric.end_port_of(exit);
                if !self.model.recent.checked.contains(&relay) {
                    let need =
                        self.model.needs.entry(relay).or_insert(Need { check: true, ..Need::default() });
                    need.identify |= !need.check;
                    need.check = true;
                    depths.insert(relay, depth);
                }
            }
        }
        let nearest = depths.values().min().copied();
        let wave = depths.into_iter().filter(|&(_, depth)| Some(depth) == nearest);
        wave.filter_map(|(port, _)| self.model.needs.remove_entry(&port)).collect()
    }

    /// The ports by which an SMP leaves each node on its way to `port`.
    fn way_to(&self, port: PortId) -> Option<Vec<PortId>> {
        let fabric = &self.model.fabric;
        fabric.get(port.node)?.port(port.number)?;
        let mut at = fabric.local?.node;
        let route = self.model.routes.to(fabric, port)?;
        let exits = route.hops().iter().map(|&number| {
            let exit = at.port(number);
            at = fabric.node(at).port(number)?.peer?.node;
            Some(exit)
        });
        exits.collect()
    }

    fn answer(&mut self, query: Query, result: Result<SmpData, Failure>) {
        match (query, result) {
            (Query::Identity(port, need), Ok(data)) => self.identified(port, need, data.read()),
            (Query::Glance(port, need), Ok(data)) => self.glanced(port, need, data),
            (Query::Switch(port, need), Ok(data)) => self.switch_answered(port, need, data),
            (Query::ClearChange(port, need), result) => self.cleared(port, need, result),
            (Query::ManagementPort(port, need), Ok(data)) => {
                self.model.record_port(port, data.read(), Topic::Other);
                self.read_ports(port, need);
            }
            (Query::Port { port, probe, extended }, Ok(data)) => {
                self.port_answered(port, probe, extended, data.read())
            }
            (Query::Description(port), Ok(data)) => self.described(port.node, data.read()),
            (Query::Exploration(exit), result) => {
                self.exploring -= 1;
                self.answer(Query::Probe(exit), result);
            }
            (Query::Probe(exit), Ok(data)) => self.arrived(exit, data.read()),
            (Query::Probe(exit), Err(_)) => self.heard_nothing(exit),
            // A node works without a name, and without a port that it will not speak of.
            (Query::Description(_) | Query::Port { .. }, Err(Failure::Refused(_))) => {}
            (Query::Description(port), Err(_)) => {
                self.lost(port, Need { description: true, ..Need::default() })
            }
            (Query::Port { port, probe, .. }, Err(_)) => {
                let need = Need { ports: [(port.number, probe)].into(), ..Need::default() };
                self.lost(self.model.fabric.end_port_of(port), need);
            }
            (
                Query::Identity(port, need)
                | Query::Glance(port, need)
                | Query::Switch(port, need)
                | Query::ManagementPort(port, need),
                Err(_),
            ) => self.lost(port, need),
        }
    }

    /// A known node did not answer as itself, so every cable on the way to it is in doubt.
    fn lost(&mut self, port: PortId, need: Need) {
        self.model.recent.confirmed.remove(&port);
        let is_first = !self.model.needs.get(&port).is_some_and(|need| need.identify);
        let exits = self.way_to(port).unwrap_or_default();
        let attempts = self.attempts.entry(port).or_default();
        *attempts = attempts.saturating_add(is_first.into());
        if *attempts > SEARCHES {
            if let Some(&last) = exits.last() {
                self.found_nothing(last, Obstacle::Silent);
            }
            return;
        }
        exits.into_iter().for_each(|exit| self.model.probe_again(exit));
        self.model.need(port).merge(Need { identify: true, ..need });
    }
}
