//! Which lane each pair of switches is on, and the turns that each lane holds.

use std::slice::Chunks;

use weft_mad::Lid;

use crate::dependencies::{Dependencies, Turns};
use crate::graph::{Graph, NONE};
use crate::network::{Kind, Network};
use crate::tables::Tables;

/// How many turns the searches for cycles may look at in one lane.
const CYCLE_EFFORT: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Seat {
    Unset,
    /// The pair may still move.
    Chosen(u8),
    /// Connections may be running on it.
    Pinned(u8),
}

impl Seat {
    pub fn lane(self) -> Option<usize> {
        match self {
            Self::Unset => None,
            Self::Chosen(lane) | Self::Pinned(lane) => Some(lane.into()),
        }
    }
}

/// By unordered pair of switches.
#[derive(Clone)]
pub struct Seats {
    switches: usize,
    seats: Vec<Seat>,
}

impl Seats {
    pub fn new(graph: &Graph) -> Self {
        Self { switches: graph.len(), seats: vec![Seat::Unset; graph.len() * graph.len()] }
    }

    #[inline]
    pub fn get(&self, one: u32, other: u32) -> Seat {
        self.seats[one as usize * self.switches + other as usize]
    }

    pub fn set(&mut self, one: u32, other: u32, seat: Seat) {
        self.seats[one as usize * self.switches + other as usize] = seat;
        self.seats[other as usize * self.switches + one as usize] = seat;
    }

    /// One more than the highest lane in use.
    pub fn lane_count(&self) -> usize {
        self.seats.iter().filter_map(|seat| seat.lane()).max().map_or(1, |highest| highest + 1)
    }
}

/// A channel, and the one after it.
pub type Turn = (u32, u32);

/// No lane ever has a cycle. A turn has one user for each route that takes it.
pub struct Ledger<'a> {
    graph: &'a Graph,
    pub seats: Seats,
    pub tables: Tables<'static>,
    /// By switch: the LIDs of its adapters.
    lids: Vec<Vec<Lid>>,
    lanes: Vec<Dependencies<'a>>,
    /// How many lanes have been taken into use.
    pub open: usize,
    bundle: Vec<Turn>,
}

impl<'a> Ledger<'a> {
    /// There is a lane for each of `orders`, which is the order of channels that it starts from.
    pub fn new(network: &'a Network, seats: Seats, orders: &[Vec<u32>]) -> Self {
        let (graph, tables) = (&network.graph, Tables::empty(network));
        let lane = |order: &Vec<u32>| Dependencies::new(graph, &Turns::new(graph), order, CYCLE_EFFORT);
        let (lanes, mut lids) = (orders.iter().map(lane).collect(), vec![Vec::new(); graph.len()]);
        for target in network.targets.iter().filter(|target| target.kind != Kind::Switch) {
            lids[target.home as usize].push(target.lid);
        }
        Self { graph, open: seats.lane_count(), seats, tables, lids, lanes, bundle: Vec::new() }
    }

    pub fn lanes(&mut self) -> &mut [Dependencies<'a>] {
        &mut self.lanes
    }

    /// Holds one of `routes` from `source` to `home`, and says which. The earliest that fits the pair's lane is
    /// taken. Failing that, the pair moves to the first of the lanes below `limit` that has room.
    pub fn hold(&mut self, home: u32, source: u32, routes: Chunks<u32>, limit: usize) -> Option<usize> {
        let seat = self.seats.get(home, source);
        let first_fit = |lane: &mut Dependencies| routes.clone().position(|route| lane.admit_path(route));
        let present = seat.lane();
        if let Some(chosen) = present.and_then(|lane| first_fit(&mut self.lanes[lane])) {
            return Some(chosen);
        }
        let mut bundle = None;
        for lane in (0..limit.min(self.open + 1).min(self.lanes.len())).filter(|&lane| Some(lane) != present)
        {
            if matches!(seat, Seat::Pinned(_)) {
                break;
            }
            let Some(chosen) = first_fit(&mut self.lanes[lane]) else { continue };
            bundle.get_or_insert_with(|| self.gather(home, source));
            if self.shift(home, source, lane) {
                return Some(chosen);
            }
            self.lanes[lane].release_path(routes.clone().nth(chosen)?);
        }
        None
    }

    pub fn release(&mut self, home: u32, source: u32, route: &[u32]) {
        if let Some(lane) = self.seats.get(home, source).lane() {
            self.lanes[lane].release_path(route);
        }
    }

    /// Moves what pairs it can out of the highest lane, and closes that lane if it is then empty.
    pub fn compact(&mut self) {
        while self.open > 1 {
            let (highest, mut is_empty) = (self.open - 1, true);
            for (one, other) in self.graph.switches().flat_map(|one| (0..one).map(move |other| (one, other)))
            {
                let seat = self.seats.get(one, other);
                if seat.lane() == Some(highest) {
                    self.gather(one, other);
                    is_empty &= matches!(seat, Seat::Chosen(_))
                        && (0..highest).any(|lane| self.shift(one, other, lane));
                }
            }
            if !is_empty {
                return;
            }
            self.open = highest;
        }
    }

    /// Puts the turns of all routes between the two into `bundle`.
    fn gather(&mut self, one: u32, other: u32) {
        self.bundle.clear();
        for (from, to) in [(one, other), (other, one)] {
            for &lid in &self.lids[to as usize] {
                let mut step = self.graph.step_at(from, self.tables.get(from, lid));
                while step.to != to && step.to != NONE {
                    let onward = self.graph.step_at(step.to, self.tables.get(step.to, lid));
                    self.bundle.push((step.channel, onward.channel));
                    step = onward;
                }
            }
        }
    }

    /// Moves the pair whose turns are in `bundle`, if they fit.
    fn shift(&mut self, one: u32, other: u32, lane: usize) -> bool {
        if !self.lanes[lane].admit_all(&self.bundle) {
            return false;
        }
        if let Some(former) = self.seats.get(one, other).lane() {
            release(&mut self.lanes[former], &self.bundle);
        }
        self.seats.set(one, other, Seat::Chosen(lane as u8));
        self.open = self.open.max(lane + 1);
        true
    }
}

pub fn release(lane: &mut Dependencies, turns: &[Turn]) {
    turns.iter().for_each(|&(channel, onward)| lane.release(channel, onward));
}
