//! The engines, and the order in which they are tried.

mod acyclic;
pub mod balance;
pub mod choices;
pub mod shape;

use weft_fabric::policy::{EngineName, RoutingPolicy};

use self::shape::{Shape, ranks_below};
use crate::network::Network;
use crate::tables::Tables;
use crate::verify::{Survey, tolerates_credit_loops};
use crate::{EngineFailure, Input, Routing, RoutingError, Summary};

/// Computes tables from scratch, with the first engine of the policy whose tables verify.
pub fn route(input: &Input) -> Result<Routing, RoutingError> {
    route_network(&Network::new(input)?, input.policy)
}

pub fn route_network(network: &Network, policy: &RoutingPolicy) -> Result<Routing, RoutingError> {
    let graph = &network.graph;
    if graph.len() == 0 {
        let summary = Summary { reason: "there is no switch".to_owned(), ..Summary::default() };
        return Ok(Tables::empty(network).finish(network, summary));
    }
    let shape = Shape::of(network);
    let named_roots: Vec<u32> =
        policy.roots.iter().filter_map(|&guid| graph.switch(network.fabric.find(guid)?)).collect();
    let has_absent_roots_only = named_roots.is_empty() && !policy.roots.is_empty();
    let task = Task { network, shape, named_roots, has_absent_roots_only };

    let asked = policy.engines.iter().copied().take_while(|&name| name != EngineName::Auto);
    let tree = (task.shape.flaw.is_none() || !task.named_roots.is_empty()).then_some(EngineName::FatTree);
    let mut failures: Vec<EngineFailure> = Vec::new();
    for name in asked.chain(tree).chain([EngineName::Acyclic, EngineName::Updn]) {
        if failures.iter().any(|failure| failure.engine == name) {
            continue;
        }
        let tolerant = name == EngineName::Minhop && tolerates_credit_loops(policy);
        let verified = engine(name).route(&task).and_then(|outcome| {
            let survey = Survey::of(network, &outcome.tables, &network.targets);
            Ok((survey.judge(network, tolerant).map_err(|violation| violation.to_string())?, outcome))
        });
        match verified {
            Ok((credit_loop, Outcome { mut tables, roots, reason })) => {
                tables.keep_absent(network);
                let guid = |&root: &u32| network.fabric.node(graph.nodes[root as usize]).guid();
                let roots = roots.iter().map(guid).collect();
                let summary =
                    Summary { engine: Some(name), roots, reason, failures, repaired_entries: 0, credit_loop };
                return Ok(tables.finish(network, summary));
            }
            Err(cause) => failures.push(EngineFailure { engine: name, cause }),
        }
    }
    Err(RoutingError::EveryEngineFailed(failures))
}

struct Task<'a> {
    network: &'a Network<'a>,
    shape: Shape,
    /// Those of the policy's roots that are present.
    named_roots: Vec<u32>,
    has_absent_roots_only: bool,
}

impl Task<'_> {
    fn up_and_down(&self, ranks: &[u32], roots: Vec<u32>, mut reason: String) -> Outcome {
        if self.has_absent_roots_only {
            reason.push_str("; none of the configured roots is in the fabric");
        }
        Outcome { tables: balance::route(self.network, ranks), roots, reason }
    }
}

struct Outcome {
    tables: Tables<'static>,
    roots: Vec<u32>,
    reason: String,
}

trait Engine {
    /// An error says why the engine does not suit the fabric.
    fn route(&self, task: &Task) -> Result<Outcome, String>;
}

fn engine(name: EngineName) -> &'static dyn Engine {
    match name {
        EngineName::FatTree => &FatTree,
        EngineName::Auto | EngineName::Acyclic => &Acyclic,
        EngineName::Updn => &UpDown,
        EngineName::Minhop => &MinHop,
    }
}

struct FatTree;

impl Engine for FatTree {
    fn route(&self, task: &Task) -> Result<Outcome, String> {
        match &task.shape.flaw {
            Some(flaw) if task.named_roots.is_empty() => Err(format!("this is no tree: {flaw}")),
            _ => UpDown.route(task),
        }
    }
}

struct UpDown;

impl Engine for UpDown {
    fn route(&self, task: &Task) -> Result<Outcome, String> {
        let (graph, shape) = (&task.network.graph, &task.shape);
        let (roots, reason) = if !task.named_roots.is_empty() {
            (task.named_roots.clone(), "the roots are configured")
        } else if shape.flaw.is_some() {
            (vec![shape.centre], "the root is the switch nearest to all hosts")
        } else {
            let (roots, levels) = shape.roots(task.network);
            let reason =
                format!("a tree of {levels} level(s); the roots are the switches nearest to all hosts");
            return Ok(task.up_and_down(&shape.ranks(graph), roots, reason));
        };
        Ok(task.up_and_down(&ranks_below(graph, &roots), roots, reason.to_owned()))
    }
}

struct MinHop;

impl Engine for MinHop {
    fn route(&self, task: &Task) -> Result<Outcome, String> {
        // Where all ranks are equal no step goes down, so no turn is forbidden.
        let tables = balance::route(task.network, &vec![0; task.network.graph.len()]);
        Ok(Outcome { tables, roots: Vec::new(), reason: "shortest paths, as configured".to_owned() })
    }
}

struct Acyclic;

impl Engine for Acyclic {
    fn route(&self, task: &Task) -> Result<Outcome, String> {
        let reason = match &task.shape.flaw {
            Some(flaw) => format!("this is no tree: {flaw}"),
            None => "balanced paths without a credit loop, with no regard to levels".to_owned(),
        };
        Ok(Outcome { tables: acyclic::route(task.network, task.shape.centre), roots: Vec::new(), reason })
    }
}
