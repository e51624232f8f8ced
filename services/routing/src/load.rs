//! How busy each channel is, and what it costs to add to that.

use weft_mad::Lid;

use crate::column::Column;
use crate::graph::{NONE, Step};
use crate::network::{Network, Target};
use crate::tables::Tables;

/// How many of a port's other LIDs a route tries to differ from.
const SIBLINGS: u8 = 7;

/// When every host sends to one random other, a flow shares a channel with `paths / hosts` others. So the time
/// that it needs there goes with `(hosts + paths) * slowness`, and that is the cost. Paths to the flow's own
/// destination never compete with it, so they are taken off before that destination is routed again.
#[derive(Clone)]
pub struct Loads {
    /// By channel: pairs of hosts.
    paths: Vec<u64>,
    slowness: Vec<u32>,
    hosts: u64,
}

impl Loads {
    pub fn new(network: &Network) -> Self {
        Self::of(network, vec![0; network.graph.channels.len()])
    }

    pub fn of(network: &Network, paths: Vec<u64>) -> Self {
        Self {
            paths,
            slowness: network.graph.slowness(network.fabric),
            hosts: network.host_count.max(1).into(),
        }
    }

    #[inline]
    pub fn cost(&self, channel: u32) -> u64 {
        (self.hosts + self.paths[channel as usize]) * u64::from(self.slowness[channel as usize])
    }

    /// The cost and the paths of the mean channel.
    pub fn means(&self) -> (f64, f64) {
        let count = self.paths.len() as f64;
        let cost: u64 = (0..self.paths.len() as u32).map(|channel| self.cost(channel)).sum();
        (cost as f64 / count, self.paths.iter().sum::<u64>() as f64 / count)
    }

    #[inline]
    pub fn add_paths(&mut self, channel: u32, count: u32) {
        self.paths[channel as usize] += u64::from(count);
    }

    #[inline]
    pub fn remove_paths(&mut self, channel: u32, count: u32) {
        self.paths[channel as usize] -= u64::from(count);
    }

    /// Returns what the column's flows cost, before they were added.
    pub fn add(&mut self, network: &Network, column: &mut Column) -> u64 {
        let mut total = 0;
        column.carry(network, |Step { channel, .. }, _, hosts| {
            total += self.cost(channel) * u64::from(hosts);
            self.add_paths(channel, hosts);
        });
        total
    }

    /// Returns what the column's flows would cost to add again.
    pub fn remove(&mut self, network: &Network, column: &mut Column) -> u64 {
        let mut total = 0;
        column.carry(network, |Step { channel, .. }, _, hosts| {
            self.remove_paths(channel, hosts);
            total += self.cost(channel) * u64::from(hosts);
        });
        total
    }

    /// Runs `choose` while the channels that hosts take to the lower LIDs of `target`'s port look busy, so that a
    /// port's LIDs take different paths.
    pub fn apart_from_siblings<T>(
        &mut self,
        network: &Network,
        tables: &Tables,
        target: &Target,
        choose: impl FnOnce(&Self) -> T,
    ) -> T {
        let graph = &network.graph;
        let mut taken = Vec::new();
        for lid in (1..=target.offset.min(SIBLINGS)).map(|back| Lid(target.lid.0 - u16::from(back))) {
            let mut is_passed = vec![false; graph.len()];
            for mut at in graph.switches().filter(|&switch| network.hosts(switch) > 0) {
                while at != NONE && !std::mem::replace(&mut is_passed[at as usize], true) {
                    let step = graph.step_at(at, tables.get(at, lid));
                    taken.extend((step.to != NONE).then_some(step.channel));
                    at = step.to;
                }
            }
        }
        let penalty = 2 * self.hosts;
        taken.iter().for_each(|&channel| self.paths[channel as usize] += penalty);
        let chosen = choose(self);
        taken.iter().for_each(|&channel| self.paths[channel as usize] -= penalty);
        chosen
    }
}
