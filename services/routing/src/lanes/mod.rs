//! Routing on several virtual lanes: balanced shortest paths, kept from deadlock by the service level of each path.
//!
//! All paths between two switches share one level, in both directions. A pair never loses the level that it was
//! given, because running connections keep theirs. After a fault it is the routes that adapt to the levels.

mod dimensions;
mod displace;
mod draft;
mod escape;
mod ledger;
mod order;
mod search;
mod traffic;

use std::collections::BTreeSet;
use std::sync::Arc;

use weft_fabric::policy::{EngineName, RoutingPolicy};
use weft_fabric::{LaneMap, NodeId};

use self::draft::{Draft, Start};
use self::escape::Escape;
use self::ledger::{Seat, Seats};
use self::traffic::Traffic;
use crate::engine::shape::Shape;
use crate::graph::attachment;
use crate::network::Network;
use crate::repair::repair_since;
use crate::tables::Tables;
use crate::verify::Survey;
use crate::{BlockWrite, EngineFailure, Input, Routing, RoutingError, Summary, Violation};

/// Routes by any policy, with what `multi-lane` needs to know beside the `Input`.
#[derive(Clone, Debug, Default)]
pub struct Lanes {
    /// The service levels that routes may use. On every link between switches, each has a lane to itself.
    pub levels: Vec<u8>,
    /// The levels that paths have been given.
    pub held: Option<Arc<LaneMap>>,
    /// Connections may be running on levels that nobody here knows. Only routes for one lane are safe under those.
    pub has_strangers: bool,
}

/// Verified tables. Without a map they are safe on any one lane.
#[derive(Clone, Debug)]
pub struct LaneRouting {
    pub routing: Routing,
    pub map: Option<Arc<LaneMap>>,
}

impl From<Routing> for LaneRouting {
    fn from(routing: Routing) -> Self {
        Self { routing, map: None }
    }
}

impl Lanes {
    /// As [`route`](crate::route).
    pub fn route(&self, input: &Input) -> Result<LaneRouting, RoutingError> {
        let engines = &input.policy.engines;
        let Some(place) = input.policy.place_of_multi_lane() else { return Ok(crate::route(input)?.into()) };
        let with = |engines: &[EngineName]| {
            let policy = RoutingPolicy { engines: engines.to_vec(), ..input.policy.clone() };
            crate::route(&Input { policy: &policy, ..*input })
        };
        let mut failures = Vec::new();
        if place > 0 {
            let earlier = with(&engines[..place])?;
            if earlier.summary.engine.is_some_and(|engine| engines[..place].contains(&engine)) {
                return Ok(earlier.into());
            }
            failures = earlier.summary.failures;
        }
        let mut routed = match self.afresh(&Network::new(input)?, input) {
            Ok(routed) => routed,
            Err(cause) => {
                failures.push(EngineFailure { engine: EngineName::MultiLane, cause });
                with(&engines[place + 1..])?.into()
            }
        };
        routed.routing.summary.failures.splice(..0, failures);
        Ok(routed)
    }

    /// As [`repair`](crate::repair), or as [`Routing::repair`] given the tables that were `verified` last.
    pub fn repair(&self, input: &Input, verified: Option<&Routing>) -> Result<LaneRouting, RoutingError> {
        let on_one_lane = |input: &Input| repair_since(input, verified.and_then(|it| it.proof.as_deref()));
        if input.policy.place_of_multi_lane().is_none() {
            return Ok(on_one_lane(input)?.into());
        }
        let network = Network::new(input)?;
        let tables = Tables::programmed(&network);
        let delivered = network.targets.iter().filter(|target| tables.delivering(target).is_some()).count();
        match &self.held {
            _ if 2 * delivered <= network.targets.len() => self.route(input),
            None => {
                let Some(obstacle) = self.obstacle(&network) else { return self.route(input) };
                let mut routing =
                    on_one_lane(&Input { policy: &self.without_lanes(input.policy), ..*input })?;
                // An engine that stands before it in the policy may be the one that made the tables.
                if input.policy.place_of_multi_lane() == Some(0) {
                    let failure = EngineFailure { engine: EngineName::MultiLane, cause: obstacle.to_owned() };
                    routing.summary.failures.insert(0, failure);
                }
                Ok(routing.into())
            }
            Some(held) => {
                let (done, (tables, map)) = match self.judge(&network, &tables, held) {
                    Ok(()) => ("kept", (tables, held.clone())),
                    Err(_) if self.obstacle(&network).is_some() => return self.route(input),
                    Err(_) => (
                        "repaired",
                        self.conclude(&network, Draft::mended(&network, &self.start(&network, &tables))),
                    ),
                };
                let reason = format!("the tables in the switches were {done}");
                let summary = Summary { reason, ..Summary::default() };
                self.finish(&network, tables, map, summary).or_else(|_| self.route(input))
            }
        }
    }

    /// As [`verify`](crate::verify), where each path is on the level that `held` gives it.
    pub fn verify(&self, input: &Input) -> Result<(), Violation> {
        let Some(held) = &self.held else { return crate::verify(input) };
        let network = Network::new(input)?;
        self.judge(&network, &Tables::programmed(&network), held)
    }

    /// As [`write_order`](crate::write_order), from the tables in `input.fabric`.
    pub fn write_order(
        &self,
        input: &Input,
        routed: &LaneRouting,
    ) -> Result<Vec<Vec<BlockWrite>>, RoutingError> {
        let is_on_one_lane = self.held.is_none() && routed.map.is_none();
        if is_on_one_lane && !(self.has_strangers && routed.routing.summary.engine.is_some()) {
            return Ok(crate::write_order(input.fabric, &routed.routing));
        }
        let none = BTreeSet::new();
        let network = Network::new(&Input { avoid: &none, ..*input })?;
        // Old tables that need their lanes are safe beside the new ones only once their changed entries are gone.
        let old_turns = || Survey::of(&network, &Tables::programmed(&network), &network.targets).turns;
        if is_on_one_lane && old_turns().sorted_channels(&network.graph).is_ok() {
            return Ok(crate::write_order(input.fabric, &routed.routing));
        }
        let lasting = routed.map.as_deref().filter(|map| self.is_continued_by(map));
        Ok(order::write_order(&network, &routed.routing, lasting))
    }

    fn without_lanes(&self, policy: &RoutingPolicy) -> RoutingPolicy {
        let engines = policy.engines.iter().copied().filter(|&engine| engine != EngineName::MultiLane);
        RoutingPolicy { engines: engines.collect(), ..policy.clone() }
    }

    /// Whether every pair of switches keeps the level that it had.
    pub fn is_continued_by(&self, map: &LaneMap) -> bool {
        self.held.as_ref().is_none_or(|held| map.rows().starts_with(held.rows()))
    }

    fn obstacle(&self, network: &Network) -> Option<&'static str> {
        let fabric = network.fabric;
        let switch = |port| attachment(fabric, port).map(|at| at.node);
        let is_spread = |(id, _)| switch(id).is_some_and(|at| Some(at) != switch(fabric.leading_plane(id)));
        if network.graph.len() == 0 {
            Some("there is no switch")
        } else if self.levels.is_empty() {
            Some("the links and the QoS tables leave no lane beside that of multicast")
        } else if fabric.end_ports().any(is_spread) {
            Some("a multi-plane adapter sends from several switches")
        } else {
            self.has_strangers.then_some(
                "running hosts have service levels that it did not give; stop the jobs, and run `weft reroute --force`",
            )
        }
    }

    fn afresh(&self, network: &Network, input: &Input) -> Result<LaneRouting, String> {
        if let Some(obstacle) = self.obstacle(network) {
            return Err(obstacle.to_owned());
        }
        let free = Self { held: None, ..self.clone() };
        // On a tree, or on one lane, the other engines cannot be bettered.
        let (tables, map) = if self.levels.len() == 1 || Shape::of(network).flaw.is_none() {
            let policy = RoutingPolicy { roots: input.policy.roots.clone(), ..RoutingPolicy::default() };
            let routing = crate::route(&Input { policy: &policy, ..*input }).map_err(|it| it.to_string())?;
            let tables = order::tables_of(network, &routing);
            self.conclude(network, Draft::mended(network, &self.start(network, &tables)))
        } else {
            let mut draft = Draft::packed(network, &free.start(network, &Tables::empty(network)));
            draft.improve();
            let (tables, map) = free.conclude(network, draft);
            match &self.held {
                None => (tables, map),
                // As when a fault has healed.
                Some(held) if self.judge(network, &tables, held).is_ok() => (tables, held.clone()),
                Some(_) => {
                    let mut draft =
                        Draft::mended(network, &self.start(network, &Tables::programmed(network)));
                    draft.improve();
                    self.conclude(network, draft)
                }
            }
        };
        let lanes = match map.levels().count() {
            ..=1 => "one lane".to_owned(),
            count => format!("{count} lanes"),
        };
        let reason = format!("balanced paths on {lanes}, and multicast on its own");
        let summary = Summary { engine: Some(EngineName::MultiLane), reason, ..Summary::default() };
        self.finish(network, tables, map, summary).map_err(|violation| violation.to_string())
    }

    /// With the held levels pinned.
    fn start<'a>(&self, network: &Network, tables: &'a Tables<'a>) -> Start<'a> {
        let graph = &network.graph;
        let mut seats = Seats::new(graph);
        let mut orders = vec![Escape::new(graph, 0).order(graph); self.levels.len()];
        if let Some(held) = &self.held {
            let traffic = Traffic::new(network, held);
            for (one, other) in graph.switches().flat_map(|one| (0..one).map(move |other| (one, other))) {
                let level = traffic.level(one, other);
                if let Some(lane) = self.levels.iter().position(|&usable| Some(usable) == level) {
                    seats.set(one, other, Seat::Pinned(lane as u8));
                }
            }
            let turns = traffic.turns(tables);
            for (order, &level) in orders.iter_mut().zip(&self.levels) {
                if let Ok(sorted) = turns[usize::from(level)].sorted_channels(graph) {
                    *order = sorted;
                }
            }
        }
        Start { seats, orders, tables }
    }

    /// The map keeps the rows of absent switches, and gains one for each new switch with adapters.
    fn conclude(&self, network: &Network, draft: Draft) -> (Tables<'static>, Arc<LaneMap>) {
        let (fabric, graph) = (network.fabric, &network.graph);
        let ((tables, seats), held) = (draft.finish(), self.held.clone().unwrap_or_default());
        let is_live = |&(_, switch): &(&NodeId, u32)| network.sources[switch as usize].live;
        let live = graph.nodes.iter().zip(0..).filter(is_live).map(|(&id, _)| fabric.node(id).guid());
        let switch = |guid| graph.switch(fabric.find(guid)?);
        let mut map = LaneMap::default();
        for one in held.rows().iter().map(|row| row.switch).chain(live.filter(|&it| held.place(it).is_none()))
        {
            map.push(one, |other| {
                let seat =
                    switch(one).zip(switch(other)).and_then(|(one, other)| seats.get(one, other).lane());
                let former = || held.level(one, other).filter(|level| self.levels.contains(level));
                seat.map(|lane| self.levels[lane]).or_else(former).unwrap_or(self.levels[0])
            });
        }
        (tables, if map == *held { held } else { Arc::new(map) })
    }

    fn finish(
        &self,
        network: &Network,
        mut tables: Tables,
        map: Arc<LaneMap>,
        summary: Summary,
    ) -> Result<LaneRouting, Violation> {
        self.judge(network, &tables, &map)?;
        tables.keep_absent(network);
        Ok(LaneRouting { routing: tables.unproven(network, summary), map: Some(map) })
    }

    fn judge(&self, network: &Network, tables: &Tables, map: &LaneMap) -> Result<(), Violation> {
        let mut survey = Survey::of(network, tables, &network.targets);
        survey.judge(network, true)?;
        let traffic = Traffic::new(network, map);
        if let Some(switch) = traffic.stranger() {
            return Err(Violation::NoLevel { switch: network.name(switch) });
        } else if let Some(level) = map.levels().find(|level| !self.levels.contains(level)) {
            return Err(Violation::NoLane { level });
        }
        for turns in traffic.turns(tables) {
            survey.turns = turns;
            survey.judge(network, false)?;
        }
        Ok(())
    }
}
