//! Keeps the entries that work and replaces the rest.

mod mend;
mod spurs;

use self::mend::Mender;
use self::spurs::Spurs;
use crate::column::Column;
use crate::dependencies::{Dependencies, Turns};
use crate::engine::balance::{Trunks, cheapest, transit};
use crate::engine::choices::Choices;
use crate::engine::route_network;
use crate::engine::shape::Shape;
use crate::graph::Channel;
use crate::load::Loads;
use crate::network::{Kind, Network, Target};
use crate::tables::{NO_ROUTE, Tables};
use crate::verify::{Survey, tolerates_credit_loops};
use crate::{Input, Routing, RoutingError, Summary};

/// How many turns the searches for cycles may look at.
const CYCLE_EFFORT: u64 = 200_000_000;

const KEPT: &str = "the tables in the switches were kept";
const REPAIRED: &str = "the tables in the switches were repaired";

/// Starts from the tables in `input.fabric`, whoever wrote them, and changes only entries whose packets do not
/// arrive. Where that cannot give tables that verify, it is `route`.
pub fn repair(input: &Input) -> Result<Routing, RoutingError> {
    let network = Network::new(input)?;
    match mended(&network, input) {
        Ok(Mended { mut tables, summary, turns }) => {
            tables.keep_absent(&network);
            Ok(tables.finish(&network, summary, turns))
        }
        Err(obstacle) => {
            let mut routing = route_network(&network, input.policy)?;
            if let Some(obstacle) = obstacle {
                routing.summary.reason += &format!("; computed anew because {obstacle}");
            }
            Ok(routing)
        }
    }
}

struct Mended<'a> {
    tables: Tables<'a>,
    summary: Summary,
    turns: Turns,
}

/// The error is `None` where there was nothing worth keeping.
fn mended<'a>(network: &Network<'a>, input: &Input) -> Result<Mended<'a>, Option<&'static str>> {
    let (tables, tolerant) = (Tables::programmed(network), tolerates_credit_loops(input.policy));
    let hosts = || network.targets.iter().filter(|target| target.kind == Kind::Host);
    if network.targets.iter().all(|target| is_new(&tables, target))
        || 2 * hosts().filter(|target| is_new(&tables, target)).count() > hosts().count()
    {
        return Err(None);
    }
    mend(network, tables, tolerant).or_else(|obstacle| {
        let spurs = Spurs::find(network, input.avoid).ok_or(obstacle)?;
        let mut tables = Tables::programmed(network);
        spurs.point_inwards(network, &mut tables);
        let mut tables = mend(&spurs.silenced(network), tables, tolerant)?.tables;
        spurs.graft(network, &mut tables);
        let mut mended = mend(network, tables, tolerant)?;
        mended.summary.reason = REPAIRED.to_owned();
        Ok(mended)
    })
}

fn is_new(tables: &Tables, target: &Target) -> bool {
    tables.delivering(target).is_none()
}

fn mend<'a>(network: &Network, mut tables: Tables<'a>, tolerant: bool) -> Result<Mended<'a>, &'static str> {
    let graph = &network.graph;
    let mut survey = Survey::of(network, &tables, &network.targets);
    let order = survey.turns.sorted_channels(graph);
    if order.is_err() && !tolerant {
        return Err("the former tables had a credit loop");
    }
    let reason = if survey.broken.is_empty() { KEPT } else { REPAIRED }.to_owned();
    let mut summary = Summary { reason, credit_loop: order.is_err(), ..Summary::default() };
    if !survey.broken.is_empty() {
        let mut broken: Vec<Target> = survey.broken.iter().map(|&(target, _)| target).collect();
        broken.sort_unstable_by_key(|&target| (target.kind, target.offset, target));
        let order = order.ok().filter(|_| !tolerant);
        let dependencies = order.map(|order| Dependencies::new(graph, &survey.turns, &order, CYCLE_EFFORT));
        let mut mender = Mender::new(network, Loads::of(network, survey.paths), dependencies);
        let mut newcomers = None;
        let mut column = Column::new(graph);
        for target in &broken {
            if is_new(&tables, target) && !is_awaited(network, &tables, target) {
                let newcomers = newcomers.get_or_insert_with(|| Newcomers::new(network));
                mender.loads.apart_from_siblings(network, &tables, target, |loads| {
                    newcomers.propose(loads, target, &mut column);
                });
                column.start(Some(target.home));
            } else if is_new(&tables, target) {
                column.read(graph, &tables, target.lid);
                column.start(Some(target.home));
            } else {
                column.follow(graph, &tables, target);
            }
            if !mender.mend(target, &mut column) {
                return Err("no repair was free of credit loops");
            }
            tables.store(graph, target, &column.steps);
        }
        // Routes that arrived before are unchanged, so the first survey still holds for them.
        let mut check = Survey::of(network, &tables, &broken);
        check.turns.extend(&survey.turns);
        summary.credit_loop = check.judge(network, tolerant).map_err(|_| "the repair did not verify")?;
        survey.turns = check.turns;
    }
    Ok(Mended { tables, summary, turns: survey.turns })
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
