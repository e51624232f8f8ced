//! Room for the switches whose lane holds none of their ways.
//!
//! Such a switch takes the way that the fewest routes stand against. Those count as broken in their turn.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::draft::Draft;
use super::ledger;
use super::search::{Search, counts, release};
use crate::column::Column;
use crate::graph::Step;
use crate::network::{Kind, Target};
use crate::repair::cut::{self, Cut};
use crate::tables::Tables;

/// How many channels may be looked at.
const EFFORT: usize = 30_000_000;
/// How many ways are weighed against each other.
const WAYS: usize = 12;
/// What a longer way costs, and one that needs room for more than one turn, counted in routes that are given up.
const PER_HOP: u32 = 4;
const PER_FURTHER_TURN: u32 = 30;
/// The users that a turn gets when room is made for it.
const CLAIM: u32 = 20;

struct Way {
    lane: usize,
    turn: (u32, u32),
    cut: Cut,
}

/// Makes all routes to `broken` arrive, or fails. A switch takes its exit in `former` again if it can.
pub fn complete(draft: &mut Draft, former: &Tables, broken: Vec<Target>) -> Option<()> {
    let (graph, mut model) = (&draft.network.graph, Column::new(&draft.network.graph));
    let (mut broken, mut effort) = (VecDeque::from(broken), EFFORT);
    let mut times_taken = FxHashMap::<_, u32>::default();
    while let Some(target) = broken.pop_front() {
        model.read(graph, former, target.lid);
        while !draft.amend(&target, &model.steps, |search, guide| search.spread(guide)) {
            effort = effort.checked_sub(graph.channels.len())?;
            let Way { lane, turn, cut } = cheapest_way(draft, &target, &mut effort)?;
            for (channel, onward) in cut.turns {
                for evicted in evict(draft, lane, channel, onward) {
                    effort = effort.checked_sub(graph.len())?;
                    broken.extend((evicted != target && !broken.contains(&evicted)).then_some(evicted));
                }
                let lane = &mut draft.search.ledger.lanes()[lane];
                (0..lane.users(channel, onward)).for_each(|_| lane.release(channel, onward));
            }
            // A turn gets harder to give up each time that it is taken, so that two cannot push each other out for ever.
            let times = *times_taken.entry((lane, turn)).and_modify(|times| *times += 1).or_insert(1);
            let lane = &mut draft.search.ledger.lanes()[lane];
            lane.forget_refusals();
            lane.admit_many(turn.0, turn.1, CLAIM * times.min(1000).pow(2)).then_some(())?;
        }
    }
    Some(())
}

/// Of the turns that would lead a stuck switch on, the one that costs least to make room for.
fn cheapest_way(draft: &mut Draft, target: &Target, effort: &mut usize) -> Option<Way> {
    let (graph, Search { column, ledger, .. }) = (&draft.network.graph, &mut draft.search);
    let exits = graph.switches().filter(|&at| column.hops(at).is_none()).flat_map(|at| graph.exits(at));
    let mut exits: Vec<_> =
        exits.filter_map(|exit| Some((column.hops(graph.channel(exit).to)?, exit))).collect();
    exits.sort_unstable();
    let mut best: Option<(u32, Way)> = None;
    for &(hops, exit) in exits.iter().take(WAYS) {
        let link = graph.channel(exit);
        let lane = ledger.seats.get(target.home, link.from).lane().unwrap_or(ledger.open - 1);
        let route: Vec<u32> = [exit].into_iter().chain(column.path(link.to)).collect();
        let dependencies = &mut ledger.lanes()[lane];
        let turns = route.windows(2).map(|turn| (turn[0], turn[1]));
        let (admitted, refused): (Vec<_>, Vec<_>) =
            turns.partition(|turn| dependencies.admit(turn.0, turn.1));
        ledger::release(dependencies, &admitted);
        let Some(&turn) = refused.last() else { continue };
        let penalty = (hops - exits[0].0) * PER_HOP + (refused.len() as u32 - 1) * PER_FURTHER_TURN;
        let limit = best.as_ref().map_or(u32::MAX, |best| best.0).saturating_sub(penalty);
        if limit > 0
            && let Some(cut) = cut::cheapest(graph, dependencies, turn, limit, effort)
        {
            best = Some((cut.users + penalty, Way { lane, turn, cut }));
        }
    }
    best.map(|(_, way)| way)
}

/// Takes away the routes that take a turn in `lane`, with all that lead through them. Returns their LIDs.
fn evict(draft: &mut Draft, lane: usize, channel: u32, onward: u32) -> Vec<Target> {
    let (network, graph) = (draft.network, &draft.network.graph);
    let links = [channel, onward].map(|channel| graph.channel(channel));
    let mut targets = network.targets.clone();
    targets.retain(|target| {
        let tables = &draft.search.ledger.tables;
        target.kind != Kind::Switch
            && links.iter().all(|link| tables.get(link.from, target.lid) == link.port.0)
            && !draft.amend(target, &[], |search, _| {
                let (mut passes, mut goes) = (vec![false; graph.len()], vec![false; graph.len()]);
                for &switch in &search.column.order[1..] {
                    let (at, next) = (switch as usize, search.column.steps[switch as usize].to as usize);
                    let is_in_lane = search.ledger.seats.get(target.home, switch).lane() == Some(lane);
                    passes[at] = switch == links[0].from || passes[next];
                    goes[at] = goes[next] || passes[at] && is_in_lane && counts(network, target, switch);
                }
                release(network, &mut search.ledger, target, &search.column, |switch| goes[switch as usize]);
                let steps = search.column.steps.iter_mut().zip(goes).filter(|&(_, goes)| goes);
                steps.for_each(|(step, _)| *step = Step::NOWHERE);
                search.column.trace(Some(target.home));
            })
    });
    targets
}
