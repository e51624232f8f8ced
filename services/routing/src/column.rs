//! The routes to one LID: a column of the tables, which should form a tree.

use weft_mad::Lid;

use crate::graph::{Graph, NONE, Step};
use crate::network::{Network, Target, Traffic};
use crate::tables::Tables;

const UNSEEN: u32 = u32::MAX;
const ON_PATH: u32 = u32::MAX - 1;
const LOST: u32 = u32::MAX - 2;

/// Made once and reused for many LIDs.
pub struct Column {
    /// By switch.
    pub steps: Vec<Step>,
    /// The switches whose packets arrive, each after its next hop.
    pub order: Vec<u32>,
    /// One switch of each forwarding loop.
    pub loops: Vec<u32>,
    /// By switch, after `carry`.
    pub traffic: Vec<Traffic>,
    hops: Vec<u32>,
    path: Vec<u32>,
    /// Every switch, in the order that suited the LID traced before.
    visits: Vec<u32>,
}

impl Column {
    pub fn new(graph: &Graph) -> Self {
        Self {
            steps: vec![Step::NOWHERE; graph.len()],
            visits: graph.switches().collect(),
            order: Vec::new(),
            loops: Vec::new(),
            traffic: vec![Traffic::default(); graph.len()],
            hops: vec![UNSEEN; graph.len()],
            path: Vec::new(),
        }
    }

    pub fn read(&mut self, graph: &Graph, tables: &Tables, lid: Lid) {
        for ((step, row), switch) in self.steps.iter_mut().zip(&tables.rows).zip(0..) {
            *step = graph.step_at(switch, row[usize::from(lid.0)]);
        }
    }

    /// Reads the routes to `target`, and finds out which of them arrive.
    pub fn follow(&mut self, graph: &Graph, tables: &Tables, target: &Target) {
        self.read(graph, tables, target.lid);
        self.trace(tables.delivering(target));
    }

    /// Finds out which of `steps` lead to `home`.
    ///
    /// Neighbouring LIDs have much the same tree. In the order of the last one, a switch nearly always finds its
    /// next hop done, and the processor predicts that.
    pub fn trace(&mut self, home: Option<u32>) {
        self.start(home);
        let visits = std::mem::take(&mut self.visits);
        for &start in &visits {
            let next = self.hops.get(self.steps[start as usize].to as usize).copied().unwrap_or(UNSEEN);
            match self.hops[start as usize] {
                UNSEEN if next < LOST => {
                    self.hops[start as usize] = next + 1;
                    self.order.push(start);
                }
                UNSEEN => self.walk(start, |column, at| column.steps[at as usize]),
                _ => {}
            }
        }
        self.visits = visits;
        if self.is_whole() {
            self.visits.copy_from_slice(&self.order);
        }
    }

    /// As `follow`, where the switches that do not arrive are known. It reads only those, and the routes of their
    /// neighbours. The rest count as not arriving.
    pub fn follow_near(&mut self, graph: &Graph, tables: &Tables, target: &Target, lost: &[u32]) {
        let step = |at: u32| graph.step_at(at, tables.get(at, target.lid));
        self.start(Some(target.home));
        for &switch in lost {
            (self.steps[switch as usize], self.hops[switch as usize]) = (step(switch), LOST);
        }
        for link in lost.iter().flat_map(|&switch| graph.links(switch)) {
            self.walk(link.to, |_, at| step(at));
        }
    }

    fn walk(&mut self, mut at: u32, step: impl Fn(&Self, u32) -> Step) {
        while self.hops[at as usize] == UNSEEN {
            self.steps[at as usize] = step(self, at);
            let next = self.steps[at as usize].to;
            if next == NONE {
                self.hops[at as usize] = LOST;
                break;
            }
            self.hops[at as usize] = ON_PATH;
            self.path.push(at);
            at = next;
        }
        let mut hops = self.hops[at as usize];
        if hops == ON_PATH {
            self.loops.push(at);
            hops = LOST;
        }
        while let Some(switch) = self.path.pop() {
            if hops != LOST {
                hops += 1;
                self.order.push(switch);
            }
            self.hops[switch as usize] = hops;
        }
    }

    /// Counts no switch but `home` as arriving, and leaves the other `steps` as they are.
    pub fn start(&mut self, home: Option<u32>) {
        self.hops.fill(UNSEEN);
        self.order.clear();
        self.loops.clear();
        if let Some(home) = home {
            (self.hops[home as usize], self.steps[home as usize]) = (0, Step::NOWHERE);
            self.order.push(home);
        }
    }

    /// Routes `switch` to one whose packets arrive.
    #[inline]
    pub fn attach(&mut self, switch: u32, step: Step) {
        self.steps[switch as usize] = step;
        self.hops[switch as usize] = self.hops[step.to as usize] + 1;
        self.order.push(switch);
    }

    /// The channel that `switch` forwards on, or `NONE`.
    #[inline]
    pub fn exit(&self, switch: u32) -> u32 {
        self.steps[switch as usize].channel
    }

    /// `None` if packets from `switch` do not arrive.
    #[inline]
    pub fn hops(&self, switch: u32) -> Option<u32> {
        Some(self.hops[switch as usize]).filter(|&hops| hops < LOST)
    }

    /// The switches whose packets do not arrive.
    pub fn lost(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.hops).filter(|&(_, &hops)| hops >= LOST).map(|(switch, _)| switch)
    }

    pub fn is_whole(&self) -> bool {
        self.order.len() == self.steps.len()
    }

    /// The channels from `switch` on. Its packets must arrive.
    pub fn path(&self, switch: u32) -> impl Iterator<Item = u32> {
        let step = |switch: u32| Some(self.steps[switch as usize]).filter(|step| step.to != NONE);
        std::iter::successors(step(switch), move |last| step(last.to)).map(|step| step.channel)
    }

    /// Sends from every source whose packets arrive, and calls `cross` with each step that carries something,
    /// the channel after it (or `NONE`), and the number of hosts that send over it.
    #[inline]
    pub fn carry(&mut self, network: &Network, mut cross: impl FnMut(Step, u32, u32)) {
        self.traffic.copy_from_slice(&network.sources);
        for &switch in self.order.iter().skip(1).rev() {
            let traffic = self.traffic[switch as usize];
            if traffic.live {
                let step = self.steps[switch as usize];
                let next = step.to as usize;
                self.traffic[next] = Traffic { hosts: self.traffic[next].hosts + traffic.hosts, live: true };
                cross(step, self.steps[next].channel, traffic.hosts);
            }
        }
    }
}

/// The columns of a few neighbouring LIDs. Reading them together touches each switch's table once, which is
/// several times faster.
pub struct Tile {
    first: Option<usize>,
    /// By LID, then switch.
    steps: Vec<Step>,
}

impl Tile {
    const LIDS: usize = 16;

    pub fn new(graph: &Graph) -> Self {
        Self { first: None, steps: vec![Step::NOWHERE; Self::LIDS * graph.len()] }
    }

    /// As `Column::follow`, for tables that do not change between calls.
    pub fn follow(&mut self, graph: &Graph, tables: &Tables, target: &Target, column: &mut Column) {
        let slot = target.lid.index() % Self::LIDS;
        let first = target.lid.index() - slot;
        if self.first.replace(first) != Some(first) {
            for (row, switch) in tables.rows.iter().zip(0..) {
                for (slot, &port) in row[first..first + Self::LIDS].iter().enumerate() {
                    self.steps[slot * graph.len() + switch as usize] = graph.step_at(switch, port);
                }
            }
        }
        column.steps.copy_from_slice(&self.steps[slot * graph.len()..][..graph.len()]);
        column.trace(tables.delivering(target));
    }
}
