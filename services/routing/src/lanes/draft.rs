//! Whole tables, from searches for one LID at a time.
//!
//! A first pass packs the routes into as few lanes as it can. Later passes route each LID anew within those lanes,
//! knowing the load of all the others.

use super::dimensions::Dimensions;
use super::displace;
use super::escape::Escape;
use super::ledger::{Ledger, Seats};
use super::search::{Guide, Search, release};
use crate::column::Column;
use crate::engine::shape::Shape;
use crate::graph::Step;
use crate::load::Loads;
use crate::network::{Kind, Network, Target};
use crate::tables::Tables;

/// How many channels the passes after the first may look at.
const PASS_EFFORT: usize = 150_000_000;
const MOST_PASSES: usize = 8;
/// Passes end when one saves less than this part of the cost.
const NEGLIGIBLE: u64 = 2000;

/// Where the first pass starts from.
pub struct Start<'a> {
    pub seats: Seats,
    /// For each lane that may be used, the channels in an order that suits `tables`.
    pub orders: Vec<Vec<u32>>,
    pub tables: &'a Tables<'a>,
}

/// A switch has an entry in `tables` exactly if its route arrives. The route is then held, and in the loads.
pub struct Draft<'a> {
    pub network: &'a Network<'a>,
    pub search: Search<'a>,
    /// By offset from the base LID, since each such layer is balanced alone.
    loads: Vec<Loads>,
}

impl<'a> Draft<'a> {
    fn empty(network: &'a Network, seats: &Seats, orders: &[Vec<u32>]) -> Self {
        let loads = (0..network.host_layers().len().max(1)).map(|_| Loads::new(network)).collect();
        Self { network, search: Search::new(network, Ledger::new(network, seats.clone(), orders)), loads }
    }

    /// For a fabric with no routes yet. A switch's first LID gets routes with few kinds of turns, and the others copy
    /// them, so that balance costs no lane.
    pub fn packed(network: &'a Network, start: &Start) -> Self {
        let (graph, mut model) = (&network.graph, Column::new(&network.graph));
        let (mut dimensions, mut seats) = (Dimensions::new(graph), start.seats.clone());
        dimensions.seat(graph, &mut seats, start.orders.len());
        let (mut draft, mut broken) = (Self::empty(network, &seats, &start.orders), interleaved(network));
        let (tolls, mut firsts) = (dimensions.tolls(network), vec![None; graph.len()]);
        broken.retain(|target| {
            let first = *firsts[target.home as usize].get_or_insert(target.lid);
            model.read(graph, &draft.search.ledger.tables, first);
            !draft.amend(target, &model.steps, |search, guide| {
                search.spread(Guide { dimensions: Some(&dimensions), loads: &tolls, ..guide });
            })
        });
        draft.completed(start, broken)
    }

    /// Keeps the routes of `start` that arrive and fit.
    pub fn mended(network: &'a Network, start: &Start) -> Self {
        let (graph, mut model) = (&network.graph, Column::new(&network.graph));
        let (mut draft, mut broken) =
            (Self::empty(network, &start.seats, &start.orders), interleaved(network));
        broken.retain(|target| {
            model.follow(graph, start.tables, target);
            !draft.amend(target, &[], |search, guide| search.copy(guide, &model))
        });
        draft.completed(start, broken)
    }

    fn completed(mut self, start: &Start, broken: Vec<Target>) -> Self {
        match displace::complete(&mut self, start.tables, broken) {
            Some(()) => self,
            None => Self::around_a_tree(self.network, start),
        }
    }

    /// The last resort, which cannot fail.
    fn around_a_tree(network: &'a Network, start: &Start) -> Self {
        let (graph, tree) = (&network.graph, Escape::new(&network.graph, Shape::of(network).centre));
        let mut draft = Self::empty(network, &start.seats, &vec![tree.order(graph); start.orders.len()]);
        let (turns, mut fallback) = (tree.turns(graph), Column::new(graph));
        draft.search.ledger.lanes().iter_mut().for_each(|lane| _ = lane.admit_all(&turns));
        for target in &interleaved(network) {
            tree.lead(graph, target.home, &mut fallback);
            draft.amend(target, &[], |search, guide| search.grow(guide, &fallback));
        }
        for lane in draft.search.ledger.lanes() {
            turns.iter().for_each(|&(channel, onward)| lane.release(channel, onward));
        }
        draft.improve();
        draft
    }

    /// Lets `change` work on the routes to `target`, and says whether all of them arrive afterwards.
    pub fn amend(
        &mut self,
        target: &Target,
        preferred: &[Step],
        change: impl FnOnce(&mut Search, Guide),
    ) -> bool {
        self.weigh(target, preferred, change);
        self.search.column.is_whole()
    }

    /// As `amend`. It returns what the routes cost before, and after.
    fn weigh(
        &mut self,
        target: &Target,
        preferred: &[Step],
        change: impl FnOnce(&mut Search, Guide),
    ) -> [u64; 2] {
        let Self { network, search, loads } = self;
        let is_host = target.kind == Kind::Host;
        let loads = &mut loads[if is_host { usize::from(target.offset) } else { 0 }];
        search.column.read(&network.graph, &search.ledger.tables, target.lid);
        search.column.trace(Some(target.home));
        let before = if is_host { loads.remove(network, &mut search.column) } else { 0 };
        let apart = (target.offset > 0)
            .then(|| loads.apart_from_siblings(network, &search.ledger.tables, target, Loads::clone));
        let lanes = usize::MAX;
        change(
            search,
            Guide {
                target,
                loads: apart.as_ref().unwrap_or(loads),
                preferred,
                dimensions: None,
                longest: None,
                lanes,
            },
        );
        for switch in network.graph.switches() {
            if search.column.hops(switch).is_none() {
                search.column.steps[switch as usize] = Step::NOWHERE;
            }
        }
        search.ledger.tables.store(&network.graph, target, &search.column.steps);
        [before, if is_host { loads.add(network, &mut search.column) } else { 0 }]
    }

    pub fn improve(&mut self) {
        let (network, mut former) = (self.network, Column::new(&self.network.graph));
        let (targets, pass_size) =
            (interleaved(network), network.targets.len() * network.graph.channels.len());
        for _ in 0..(PASS_EFFORT / pass_size.max(1)).clamp(1, MOST_PASSES) {
            let ledger = &mut self.search.ledger;
            ledger.lanes().iter_mut().for_each(|lane| lane.forget_refusals());
            ledger.compact();
            let (lanes, mut before, mut after) = (ledger.open, 0, 0);
            for target in targets.iter().filter(|target| target.kind == Kind::Host) {
                former.follow(&network.graph, &self.search.ledger.tables, target);
                let costs = self.weigh(target, &[], |search, guide| {
                    search.grow(Guide { longest: Some(&former), lanes, ..guide }, &former);
                    release(network, &mut search.ledger, target, &former, |_| true);
                });
                (before, after) = (before + costs[0], after + costs[1]);
            }
            if before.saturating_sub(after) <= before / NEGLIGIBLE {
                break;
            }
        }
    }

    pub fn finish(self) -> (Tables<'static>, Seats) {
        (self.search.ledger.tables, self.search.ledger.seats)
    }
}

/// One LID of each switch, then a second of each, so that no switch has the pick of the turns.
fn interleaved(network: &Network) -> Vec<Target> {
    let mut targets = network.targets.clone();
    targets.sort_by_key(|target| (target.home, target.kind, target.offset));
    let homes = targets.chunk_by(|one, other| one.home == other.home);
    let mut numbered: Vec<_> = homes.flat_map(|targets| targets.iter().copied().enumerate()).collect();
    numbered.sort_by_key(|&(number, target)| (target.offset, number));
    numbered.into_iter().map(|(_, target)| target).collect()
}
