//! A spanning tree. While every lane holds its turns, no switch can be left without a route.

use crate::column::Column;
use crate::graph::{Graph, NONE, Step};

pub struct Escape {
    depths: Vec<u32>,
    /// By switch: its channel towards the root.
    upward: Vec<u32>,
}

impl Escape {
    pub fn new(graph: &Graph, root: u32) -> Self {
        let depths = graph.distances([root]);
        let upward = |switch: u32| {
            let leads_up = |&exit: &u32| depths[graph.channel(exit).to as usize] < depths[switch as usize];
            graph.exits(switch).find(leads_up).unwrap_or(NONE)
        };
        Self { upward: graph.switches().map(upward).collect(), depths }
    }

    /// The channels in the order of up/down routing, which suits the turns.
    pub fn order(&self, graph: &Graph) -> Vec<u32> {
        let rank = |switch: u32| i64::from(self.depths[switch as usize]) << 32 | i64::from(switch + 1);
        let mut order: Vec<u32> = (0..graph.channels.len() as u32).collect();
        order.sort_by_key(|&channel| {
            let link = graph.channel(channel);
            if rank(link.to) < rank(link.from) { -rank(link.from) } else { rank(link.from) }
        });
        order
    }

    pub fn turns(&self, graph: &Graph) -> Vec<(u32, u32)> {
        let is_branch = |&channel: &u32| {
            let link = graph.channel(channel);
            self.upward[link.from as usize] == channel || self.upward[link.to as usize] == link.back
        };
        let turns = (0..graph.channels.len() as u32).filter(is_branch).flat_map(|channel| {
            let link = graph.channel(channel);
            graph
                .exits(link.to)
                .filter(is_branch)
                .filter(move |&it| it != link.back)
                .map(move |it| (channel, it))
        });
        turns.collect()
    }

    pub fn lead(&self, graph: &Graph, home: u32, column: &mut Column) {
        let step = |channel| if channel == NONE { Step::NOWHERE } else { graph.step(channel) };
        column.steps.iter_mut().zip(&self.upward).for_each(|(slot, &up)| *slot = step(up));
        let mut at = home;
        while self.upward[at as usize] != NONE {
            let link = graph.channel(self.upward[at as usize]);
            (column.steps[link.to as usize], at) = (graph.step(link.back), link.to);
        }
        column.trace(Some(home));
    }
}
