//! Keeps the entries that work and replaces the rest.

pub mod cut;
mod displace;
mod mend;
mod spurs;

use weft_fabric::policy::EngineName;

use self::mend::Mender;
use self::spurs::Spurs;
use crate::column::Column;
use crate::dependencies::Dependencies;
use crate::engine::balance::{Trunks, cheapest, transit};
use crate::engine::choices::Choices;
use crate::engine::shape::Shape;
use crate::engine::{file, route_network};
use crate::graph::Channel;
use crate::load::Loads;
use crate::network::{Kind, Network, Target};
use crate::proof::{Lost, Proof};
use crate::tables::{NO_ROUTE, Tables};
use crate::verify::{Survey, tolerates_credit_loops};
use crate::{Input, Routing, RoutingError, Summary};

/// How many turns the searches for cycles may look at.
const CYCLE_EFFORT: u64 = 200_000_000;

const KEPT: &str = "the tables in the switches were kept";
const REPAIRED: &str = "the tables in the switches were repaired";
const DISPLACED: &str = "the tables in the switches were repaired, and some working routes made way";

/// Starts from the tables in `input.fabric`, whoever wrote them, and changes the entries whose packets do not arrive.
/// Working routes move only where they stand in the way. Where that cannot give tables that verify, it is `route`.
pub fn repair(input: &Input) -> Result<Routing, RoutingError> {
    repair_since(input, None)
}

pub fn repair_since(input: &Input, proof: Option<&Proof>) -> Result<Routing, RoutingError> {
    let network = Network::new(input)?;
    // The operator's tables are the ones to stay near, whatever the switches hold.
    let is_given = input.policy.engines.first() == Some(&EngineName::File);
    let given = is_given.then(|| file::route(&network, input).ok()).flatten();
    match given.map_or_else(|| mended(&network, input, &Tables::programmed(&network), proof), Ok) {
        Ok(Mended { mut tables, summary, survey }) => {
            tables.keep_absent(&network);
            Ok(tables.finish(&network, summary, survey))
        }
        Err(obstacle) => {
            let mut routing = route_network(&network, input)?;
            if obstacle != Obstacle::NothingToKeep {
                routing.summary.reason += &format!("; computed anew because {obstacle}");
            }
            Ok(routing)
        }
    }
}

pub struct Mended<'a> {
    pub tables: Tables<'a>,
    pub summary: Summary,
    pub survey: Survey,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("most hosts had no routes")]
    NothingToKeep,
    #[error("the former tables had a credit loop")]
    CreditLoop,
    #[error("no repair was free of credit loops")]
    NoRoom,
    #[error("the repair did not verify")]
    Unverified,
}

/// Tries the ways to repair `tables`, beginning with the one that disturbs least.
pub fn mended<'a>(
    network: &Network,
    input: &Input,
    tables: &Tables<'a>,
    proof: Option<&Proof>,
) -> Result<Mended<'a>, Obstacle> {
    let tolerant = tolerates_credit_loops(input.policy);
    let hosts = || network.targets.iter().filter(|target| target.kind == Kind::Host);
    if network.targets.iter().all(|target| is_new(tables, target))
        || 2 * hosts().filter(|target| is_new(tables, target)).count() > hosts().count()
    {
        return Err(Obstacle::NothingToKeep);
    }
    let proof = proof.filter(|_| !tolerant);
    let gentle = match mend(network, tables.clone(), proof, tolerant) {
        // The cycle may be one of turns that are no longer taken.
        Err(Obstacle::CreditLoop) if proof.is_some() => mend(network, tables.clone(), None, tolerant),
        result => result,
    };
    let around_spurs = |obstacle| {
        let spurs = Spurs::find(network, input.avoid).ok_or(obstacle)?;
        let mut tables = tables.clone();
        spurs.point_inwards(network, &mut tables);
        let mut tables = mend(&spurs.silenced(network), tables, None, tolerant)?.tables;
        spurs.graft(network, &mut tables);
        let mut mended = mend(network, tables, None, tolerant)?;
        mended.summary.reason = REPAIRED.to_owned();
        Ok(mended)
    };
    gentle.or_else(around_spurs).or_else(|obstacle| {
        let tables = displace::complete(network, tables.clone()).ok_or(obstacle)?;
        let survey = Survey::of(network, &tables, &network.targets);
        survey.judge(network, false).map_err(|_| Obstacle::Unverified)?;
        Ok(Mended { tables, summary: Summary { reason: DISPLACED.to_owned(), ..Summary::default() }, survey })
    })
}

fn is_new(tables: &Tables, target: &Target) -> bool {
    tables.delivering(target).is_none()
}

/// Changes no route that works.
fn mend<'a>(
    network: &Network,
    mut tables: Tables<'a>,
    proof: Option<&Proof>,
    tolerant: bool,
) -> Result<Mended<'a>, Obstacle> {
    let graph = &network.graph;
    let reviewed = proof.and_then(|proof| proof.survey(network, &tables));
    let proof = proof.filter(|_| reviewed.is_some());
    let (survey, mut known_lost) =
        reviewed.unwrap_or_else(|| (Survey::of(network, &tables, &network.targets), Lost::new()));
    let order = survey.turns.sorted_channels(graph);
    if order.is_err() && !tolerant {
        return Err(Obstacle::CreditLoop);
    }
    let reason = if survey.broken.is_empty() { KEPT } else { REPAIRED }.to_owned();
    let mut summary = Summary { reason, credit_loop: order.is_err(), ..Summary::default() };
    if survey.broken.is_empty() {
        return Ok(Mended { tables, summary, survey });
    }

    let mut broken: Vec<Target> = survey.broken.iter().map(|&(target, _)| target).collect();
    broken.sort_unstable_by_key(|&target| (target.kind, target.offset, target));
    let order = order.ok().filter(|_| !tolerant);
    let mut dependencies = order.map(|order| Dependencies::new(graph, &survey.turns, &order, CYCLE_EFFORT));
    let loads = &mut Loads::of(network, survey.paths);
    let mut mender = Mender { network, loads, dependencies: dependencies.as_mut() };
    let (mut column, mut newcomers) = (Column::new(graph), None);
    for target in &broken {
        let known = known_lost.remove(&target.lid).filter(|_| !is_new(&tables, target));
        if let Some(lost) = &known {
            column.follow_near(graph, &tables, target, lost);
        } else if !is_new(&tables, target) {
            column.follow(graph, &tables, target);
        } else {
            if is_awaited(network, &tables, target) {
                column.read(graph, &tables, target.lid);
            } else {
                let newcomers = newcomers.get_or_insert_with(|| Newcomers::new(network));
                mender.loads.apart_from_siblings(network, &tables, target, |loads| {
                    newcomers.propose(loads, target, &mut column);
                });
            }
            column.start(Some(target.home));
            tables.set(target.home, target.lid, target.port.0);
        }
        let lost = known.unwrap_or_else(|| column.lost().collect());
        if !mender.mend(target, &mut column, &lost) {
            return Err(Obstacle::NoRoom);
        }
        tables.store_arriving(graph, target, &column, &lost);
    }
    let survey = match proof.and_then(|proof| proof.survey(network, &tables)) {
        Some((survey, _)) => survey,
        None => Survey::of(network, &tables, &network.targets),
    };
    summary.credit_loop = survey.judge(network, tolerant).map_err(|_| Obstacle::Unverified)?;
    Ok(Mended { tables, summary, survey })
}

/// Whether only `target`'s own switch has lost its entry, while a neighbour still sends it the packets.
fn is_awaited(network: &Network, tables: &Tables, target: &Target) -> bool {
    let sends_here =
        |link: &Channel| network.graph.step_at(link.to, tables.get(link.to, target.lid)).to == link.from;
    tables.get(target.home, target.lid) == NO_ROUTE && network.graph.links(target.home).iter().any(sends_here)
}

/// Proposes for a new LID the routes that an engine would give it.
struct Newcomers<'a> {
    network: &'a Network<'a>,
    ranks: Vec<u32>,
    /// On a tree.
    trunks: Option<Trunks<'a>>,
    latest: Option<(Choices, Vec<f32>)>,
}

impl<'a> Newcomers<'a> {
    fn new(network: &'a Network) -> Self {
        let shape = Shape::of(network);
        let (ranks, trunks) = match shape.flaw {
            None => (shape.ranks(&network.graph), Some(Trunks::new(network))),
            Some(_) => (vec![0; network.graph.len()], None),
        };
        Self { network, ranks, trunks, latest: None }
    }

    fn propose(&mut self, loads: &Loads, target: &Target, column: &mut Column) {
        self.latest.take_if(|(choices, _)| choices.order[0] != target.home);
        let (choices, transit) = self.latest.get_or_insert_with(|| {
            let choices = Choices::towards(self.network, &self.ranks, target.home);
            let transit = transit(self.network, &choices);
            (choices, transit)
        });
        match &mut self.trunks {
            Some(trunks) => trunks.grow(choices, transit, loads, target, column),
            None => cheapest(choices, loads, column),
        }
    }
}
