//! The engines, and the order in which they are tried.

mod acyclic;
pub mod balance;
pub mod choices;
pub mod file;
pub mod shape;

use weft_fabric::policy::{EngineName, RoutingPolicy};
use weft_fabric::{Fabric, NodeId};
use weft_mad::NodeGuid;

use self::shape::{Shape, ranks_below};
use crate::analysis::permutation_bandwidth;
use crate::network::Network;
use crate::tables::Tables;
use crate::verify::{Survey, tolerates_credit_loops};
use crate::{EngineFailure, Input, Routing, RoutingError, Summary};

const DOUBTFUL_SHARE: f32 = 0.01;
/// Well above the error of the estimate, so that the choice of engine does not swing.
const CLEAR_GAIN: f64 = 0.02;

/// Computes tables from scratch, with the first engine of the policy whose tables verify.
pub fn route(input: &Input) -> Result<Routing, RoutingError> {
    route_network(&Network::new(input)?, input)
}

/// The policy's roots that name no switch of `fabric`. The engines do without them.
pub fn absent_roots(fabric: &Fabric, policy: &RoutingPolicy) -> Vec<NodeGuid> {
    policy.roots.iter().copied().filter(|&guid| root_named(fabric, guid).is_none()).collect()
}

/// As in OpenSM, an adapter stands for the switch that it is cabled to.
fn root_named(fabric: &Fabric, guid: NodeGuid) -> Option<NodeId> {
    let id = fabric.find(guid)?;
    let peers = fabric.node(id).ports.iter().filter_map(|port| Some(port.peer?.node));
    [id].into_iter().chain(peers).find(|&id| fabric.node(id).is_switch())
}

pub fn route_network(network: &Network, input: &Input) -> Result<Routing, RoutingError> {
    let (graph, policy) = (&network.graph, input.policy);
    if graph.len() == 0 {
        let summary = Summary { reason: "there is no switch".to_owned(), ..Summary::default() };
        let tables = Tables::empty(network);
        let survey = Survey::of(network, &tables, &[]);
        return Ok(tables.finish(network, summary, survey));
    }
    let shape = Shape::of(network);
    let mut named_roots: Vec<u32> =
        policy.roots.iter().filter_map(|&guid| graph.switch(root_named(network.fabric, guid)?)).collect();
    named_roots.sort_unstable();
    named_roots.dedup();
    let has_absent_roots_only = named_roots.is_empty() && !policy.roots.is_empty();
    let task = Task { network, input, shape, named_roots, has_absent_roots_only };

    let asked = policy.engines.iter().copied().take_while(|&name| name != EngineName::Auto);
    let tree = (task.shape.flaw.is_none() || !task.named_roots.is_empty()).then_some(EngineName::FatTree);
    let is_left_to_us = |name| task.named_roots.is_empty() && asked.clone().all(|asked| asked != name);
    let mut failures: Vec<EngineFailure> = Vec::new();
    for name in asked.clone().chain(tree).chain([EngineName::Acyclic, EngineName::Updn]) {
        if failures.iter().any(|failure| failure.engine == name) {
            continue;
        }
        match task.attempt(
            name,
            matches!(name, EngineName::Minhop | EngineName::File) && tolerates_credit_loops(policy),
        ) {
            Ok(verified) => {
                let is_open = name == EngineName::FatTree && is_left_to_us(name);
                let Verified { mut tables, summary, survey } =
                    if is_open { task.contest(verified) } else { verified };
                tables.keep_absent(network);
                return Ok(tables.finish(network, Summary { failures, ..summary }, survey));
            }
            Err(cause) => failures.push(EngineFailure { engine: name, cause }),
        }
    }
    Err(RoutingError::EveryEngineFailed(failures))
}

struct Task<'a> {
    network: &'a Network<'a>,
    input: &'a Input<'a>,
    shape: Shape,
    /// Those of the policy's roots that are present.
    named_roots: Vec<u32>,
    has_absent_roots_only: bool,
}

struct Verified {
    tables: Tables<'static>,
    summary: Summary,
    survey: Survey,
}

impl Task<'_> {
    fn attempt(&self, name: EngineName, tolerant: bool) -> Result<Verified, String> {
        let network = self.network;
        let Outcome { tables, roots, reason } = engine(name).route(self)?;
        let survey = Survey::of(network, &tables, &network.targets);
        let credit_loop = survey.judge(network, tolerant).map_err(|violation| violation.to_string())?;
        let guid = |&root: &u32| network.fabric.node(network.graph.nodes[root as usize]).guid();
        let roots = roots.iter().map(guid).collect();
        Ok(Verified {
            tables,
            summary: Summary { engine: Some(name), roots, reason, credit_loop, ..Summary::default() },
            survey,
        })
    }

    /// A fabric may have levels and yet be ill served by them. Where they bar many shortest paths, the engine that
    /// needs none runs too, and wins if it is clearly better.
    fn contest(&self, tree: Verified) -> Verified {
        let network = self.network;
        if !acyclic::is_affordable(network)
            || balance::displaced_share(network, &self.shape.ranks(&network.graph)) < DOUBTFUL_SHARE
        {
            return tree;
        }
        let Ok(mut rival) = self.attempt(EngineName::Acyclic, false) else { return tree };
        let slowness = network.graph.slowness(network.fabric);
        let gain = permutation_bandwidth(network, &rival.tables, &slowness)
            / permutation_bandwidth(network, &tree.tables, &slowness)
            - 1.0;
        if gain < CLEAR_GAIN {
            return tree;
        }
        rival.summary.reason = format!("it gives {:.0}% more bandwidth than fat-tree here", 100.0 * gain);
        rival
    }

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
        // Only `Lanes::route` has more than one lane to give.
        EngineName::Auto | EngineName::Acyclic | EngineName::MultiLane => &Acyclic,
        EngineName::Updn => &UpDown,
        EngineName::Minhop => &MinHop,
        EngineName::File => &File,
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
            let levels = if levels == 1 { "one level".to_owned() } else { format!("{levels} levels") };
            let reason = format!("a tree of {levels}; the roots are the switches nearest to all hosts");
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

struct File;

impl Engine for File {
    fn route(&self, task: &Task) -> Result<Outcome, String> {
        let mended = file::route(task.network, task.input)?;
        Ok(Outcome { tables: mended.tables, roots: Vec::new(), reason: mended.summary.reason })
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
