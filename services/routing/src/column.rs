//! The routes to one LID: a column of the tables, which should form a tree.

use weft_mad::Lid;

use crate::graph::{Graph, NONE};
use crate::network::{Network, Target, Traffic};
use crate::tables::Tables;

const UNSEEN: u32 = u32::MAX;
const ON_PATH: u32 = u32::MAX - 1;
const LOST: u32 = u32::MAX - 2;

/// Made once and reused for many LIDs.
pub struct Column {
    /// By switch: the channel that it forwards on, or `NONE`.
    pub exits: Vec<u32>,
    /// The switches whose packets arrive, each after its next hop.
    pub order: Vec<u32>,
    /// One switch of each forwarding loop.
    pub loops: Vec<u32>,
    /// By switch, after `carry`.
    pub traffic: Vec<Traffic>,
    hops: Vec<u32>,
    path: Vec<u32>,
}

impl Column {
    pub fn new(graph: &Graph) -> Self {
        Self {
            exits: vec![NONE; graph.len()],
            order: Vec::new(),
            loops: Vec::new(),
            traffic: vec![Traffic::default(); graph.len()],
            hops: vec![UNSEEN; graph.len()],
            path: Vec::new(),
        }
    }

    pub fn read(&mut self, graph: &Graph, tables: &Tables, lid: Lid) {
        for ((exit, row), switch) in self.exits.iter_mut().zip(&tables.rows).zip(0..) {
            *exit = graph.channel_at(switch, row[lid.index()]);
        }
    }

    /// Reads the routes to `target`, and finds out which of them arrive.
    pub fn follow(&mut self, graph: &Graph, tables: &Tables, target: &Target) {
        self.read(graph, tables, target.lid);
        let delivers = tables.get(target.home, target.lid) == target.port.0;
        self.trace(graph, delivers.then_some(target.home));
    }

    /// Finds out which of `exits` lead to `home`.
    pub fn trace(&mut self, graph: &Graph, home: Option<u32>) {
        self.start(home);
        for start in graph.switches() {
            let mut at = start;
            while self.hops[at as usize] == UNSEEN {
                let exit = self.exits[at as usize];
                if exit == NONE {
                    self.hops[at as usize] = LOST;
                    break;
                }
                self.hops[at as usize] = ON_PATH;
                self.path.push(at);
                at = graph.channel(exit).to;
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
    }

    /// Counts no switch but `home` as arriving, and leaves the other `exits` as they are.
    pub fn start(&mut self, home: Option<u32>) {
        self.hops.fill(UNSEEN);
        self.order.clear();
        self.loops.clear();
        if let Some(home) = home {
            (self.hops[home as usize], self.exits[home as usize]) = (0, NONE);
            self.order.push(home);
        }
    }

    /// Routes the switch that `exit` leaves to one whose packets arrive.
    #[inline]
    pub fn attach(&mut self, graph: &Graph, exit: u32) {
        let channel = graph.channel(exit);
        self.exits[channel.from as usize] = exit;
        self.hops[channel.from as usize] = self.hops[channel.to as usize] + 1;
        self.order.push(channel.from);
    }

    /// `None` if packets from `switch` do not arrive.
    #[inline]
    pub fn hops(&self, switch: u32) -> Option<u32> {
        Some(self.hops[switch as usize]).filter(|&hops| hops < LOST)
    }

    pub fn is_whole(&self) -> bool {
        self.order.len() == self.exits.len()
    }

    /// The channels from `switch` on. Its packets must arrive.
    pub fn path<'a>(&'a self, graph: &'a Graph, switch: u32) -> impl Iterator<Item = u32> + 'a {
        let exit = |switch: u32| Some(self.exits[switch as usize]).filter(|&exit| exit != NONE);
        std::iter::successors(exit(switch), move |&channel| exit(graph.channel(channel).to))
    }

    /// Sends from every source whose packets arrive, and calls `cross` with each channel that carries something,
    /// the channel after it (or `NONE`), and the number of hosts that send over it.
    #[inline]
    pub fn carry(&mut self, network: &Network, mut cross: impl FnMut(u32, u32, u32)) {
        self.traffic.copy_from_slice(&network.sources);
        for &switch in self.order.iter().skip(1).rev() {
            let traffic = self.traffic[switch as usize];
            if traffic.live {
                let exit = self.exits[switch as usize];
                let next = network.graph.channel(exit).to as usize;
                self.traffic[next] = Traffic { hosts: self.traffic[next].hosts + traffic.hosts, live: true };
                cross(exit, self.exits[next], traffic.hosts);
            }
        }
    }
}
