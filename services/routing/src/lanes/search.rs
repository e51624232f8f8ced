//! The routes to one LID: for each switch the cheapest of the shortest that its lane can hold.

use super::dimensions::Dimensions;
use super::ledger::Ledger;
use crate::column::Column;
use crate::graph::{NONE, Step};
use crate::load::Loads;
use crate::network::{Kind, Network, Target};

/// What a search goes by.
#[derive(Clone, Copy)]
pub struct Guide<'a> {
    pub target: &'a Target,
    pub loads: &'a Loads,
    /// By switch: the step that it takes if that is among its shortest ways.
    pub preferred: &'a [Step],
    /// With these, a switch takes the lowest dimension that it can, whatever the loads.
    pub dimensions: Option<&'a Dimensions>,
    /// No route may be longer than it is here.
    pub longest: Option<&'a Column>,
    /// How many lanes there may be.
    pub lanes: usize,
}

/// The routes that arrive in `column` are held in `ledger`.
pub struct Search<'a> {
    network: &'a Network<'a>,
    pub ledger: Ledger<'a>,
    pub column: Column,
    /// By switch: the number of hops at which it last looked for a route.
    tried: Vec<u32>,
    routes: Vec<u32>,
}

impl<'a> Search<'a> {
    pub fn new(network: &'a Network, ledger: Ledger<'a>) -> Self {
        let (column, tried) = (Column::new(&network.graph), vec![NONE; network.graph.len()]);
        Self { network, ledger, column, tried, routes: Vec::new() }
    }

    /// Routes every switch. Those that find no room take their routes in `fallback`, whose turns must be held.
    pub fn grow(&mut self, guide: Guide, fallback: &Column) {
        let mut forced = Vec::new();
        loop {
            self.column.start(Some(guide.target.home));
            forced.iter().for_each(|&exit| _ = self.attach(guide, &[exit]));
            self.spread(guide);
            if self.column.is_whole() || !self.force(fallback, &mut forced) {
                return;
            }
            release(self.network, &mut self.ledger, guide.target, &self.column, |_| true);
        }
    }

    /// Takes those routes of `model` that arrive and fit.
    pub fn copy(&mut self, guide: Guide, model: &Column) {
        for &switch in model.order.iter().skip(1) {
            let step = model.steps[switch as usize];
            if self.column.hops(step.to).is_some() {
                self.attach(guide, &[step.channel]);
            }
        }
    }

    /// Routes the switches that it can. It works outwards, so one that finds no room tries again a hop further out.
    pub fn spread(&mut self, guide: Guide) {
        let graph = &self.network.graph;
        let (mut rings, mut totals) = (Vec::<Vec<u32>>::new(), vec![0; graph.len()]);
        let total = |totals: &[u64], exit| guide.loads.cost(exit) + totals[graph.channel(exit).to as usize];
        for (switch, hops) in self.column.order.iter().filter_map(|&at| Some((at, self.column.hops(at)?))) {
            rings.resize(rings.len().max(hops as usize + 1), Vec::new());
            rings[hops as usize].push(switch);
            totals[switch as usize] = if hops == 0 { 0 } else { total(&totals, self.column.exit(switch)) };
        }
        self.tried.fill(NONE);
        let (mut hops, mut ring, mut exits) = (0, Vec::new(), Vec::new());
        while !self.column.is_whole() && ((hops as usize) < rings.len() || !ring.is_empty()) {
            ring.extend(rings.get(hops as usize).into_iter().flatten());
            for switch in std::mem::take(&mut ring).into_iter().flat_map(|at| graph.links(at)).map(|it| it.to)
            {
                if self.column.hops(switch).is_some()
                    || std::mem::replace(&mut self.tried[switch as usize], hops) == hops
                    || guide.longest.and_then(|it| it.hops(switch)).is_some_and(|longest| longest <= hops)
                {
                    continue;
                }
                let is_next = |&exit: &u32| self.column.hops(graph.channel(exit).to) == Some(hops);
                let preferred = guide.preferred.get(switch as usize).map(|step| step.channel);
                exits.clear();
                exits.extend(graph.exits(switch).filter(is_next));
                if let Some(dimensions) = guide.dimensions {
                    let rest = |exit| self.column.path(graph.channel(exit).to);
                    exits.retain(|&exit| dimensions.allow(graph, guide.target.home, exit, rest(exit)));
                }
                let rank = |exit: u32| guide.dimensions.map(|dimensions| dimensions.of[exit as usize]);
                exits.sort_by_key(|&exit| (Some(exit) != preferred, rank(exit), total(&totals, exit)));
                if exits
                    .chunk_by(|&one, &other| rank(one) == rank(other))
                    .any(|exits| self.attach(guide, exits))
                {
                    totals[switch as usize] = total(&totals, self.column.exit(switch));
                    ring.push(switch);
                }
            }
            hops += 1;
        }
    }

    /// Routes a switch by the first of `exits` that fits. Their routes are equally long.
    pub fn attach(&mut self, Guide { target, lanes, .. }: Guide, exits: &[u32]) -> bool {
        let graph = &self.network.graph;
        let switch = graph.channel(exits[0]).from;
        let chosen = if counts(self.network, target, switch) {
            self.routes.clear();
            for &exit in exits {
                self.routes.extend([exit].into_iter().chain(self.column.path(graph.channel(exit).to)));
            }
            self.ledger.hold(target.home, switch, self.routes.chunks(self.routes.len() / exits.len()), lanes)
        } else {
            Some(0)
        };
        chosen.inspect(|&index| self.column.attach(switch, graph.step(exits[index]))).is_some()
    }

    /// For each switch that is stuck, adds the end of its route in `fallback`, from where that first meets the others.
    /// Returns whether there was any.
    fn force(&self, fallback: &Column, forced: &mut Vec<u32>) -> bool {
        let (graph, before) = (&self.network.graph, forced.len());
        let is_stuck = |switch: u32| self.column.hops(switch).is_none();
        let next = |switch: u32| fallback.steps[switch as usize].to;
        let mut is_forced = vec![false; graph.len()];
        is_forced[self.column.order[0] as usize] = true;
        forced.iter().for_each(|&exit| is_forced[graph.channel(exit).from as usize] = true);
        for mut at in graph.switches().filter(|&at| is_stuck(at) && !is_stuck(next(at))) {
            let first = forced.len();
            while !std::mem::replace(&mut is_forced[at as usize], true) {
                forced.push(fallback.exit(at));
                at = next(at);
            }
            forced[first..].reverse();
        }
        forced.len() > before
    }
}

/// Gives up the routes of `column` from the switches that `goes` picks.
pub fn release(
    network: &Network,
    ledger: &mut Ledger,
    target: &Target,
    column: &Column,
    goes: impl Fn(u32) -> bool,
) {
    let mut route = Vec::new();
    for &switch in column.order[1..].iter().filter(|&&switch| counts(network, target, switch) && goes(switch))
    {
        route.clear();
        route.extend(column.path(switch));
        ledger.release(target.home, switch, &route);
    }
}

/// Whether what `source` sends to `target` must be kept from deadlock.
pub fn counts(network: &Network, target: &Target, source: u32) -> bool {
    target.kind != Kind::Switch && network.sources[source as usize].live
}
