//! One spanning tree. Its turns close no cycle and lead everywhere, so with them no search is ever stuck.

use crate::column::Column;
use crate::engine::shape::ranks_below;
use crate::graph::{Graph, NONE, Step};

pub struct SpanningTree {
    ranks: Vec<u32>,
    /// By switch: its channel towards the root.
    upward: Vec<u32>,
}

impl SpanningTree {
    pub fn new(graph: &Graph, root: u32) -> Self {
        let ranks = ranks_below(graph, &[root]);
        let rank_behind = |&exit: &u32| ranks[graph.channel(exit).to as usize];
        let upward = |switch: u32| {
            let exits = graph.exits(switch).filter(|exit| rank_behind(exit) < ranks[switch as usize]);
            exits.min_by_key(rank_behind).unwrap_or(NONE)
        };
        Self { upward: graph.switches().map(upward).collect(), ranks }
    }

    fn exits(&self, graph: &Graph, switch: u32) -> impl Iterator<Item = u32> {
        graph.exits(switch).filter(move |&exit| {
            let link = graph.channel(exit);
            self.upward[switch as usize] == exit || self.upward[link.to as usize] == link.back
        })
    }

    /// Each as a channel and the one after it.
    pub fn turns(&self, graph: &Graph) -> impl Iterator<Item = (u32, u32)> {
        graph.switches().flat_map(|switch| self.exits(graph, switch)).flat_map(|channel| {
            let link = graph.channel(channel);
            let onward = self.exits(graph, link.to).filter(move |&onward| onward != link.back);
            onward.map(move |onward| (channel, onward))
        })
    }

    /// The channels in the order of up/down routing, which suits the turns.
    pub fn order(&self, graph: &Graph) -> Vec<u32> {
        let rank = |switch: u32| i64::from(self.ranks[switch as usize]);
        let mut order: Vec<u32> = (0..graph.channels.len() as u32).collect();
        order.sort_by_key(|&channel| {
            let link = graph.channel(channel);
            if rank(link.to) < rank(link.from) { -rank(link.from) } else { rank(link.from) }
        });
        order
    }

    /// Sets the steps of `column`, and nothing else in it.
    pub fn lead(&self, graph: &Graph, home: u32, column: &mut Column) {
        let step = |channel| if channel == NONE { Step::NOWHERE } else { graph.step(channel) };
        column.steps.iter_mut().zip(&self.upward).for_each(|(slot, &up)| *slot = step(up));
        let (mut at, mut down) = (home, NONE);
        loop {
            let up = std::mem::replace(&mut column.steps[at as usize], step(down));
            if up == Step::NOWHERE {
                return;
            }
            (at, down) = (up.to, graph.channel(up.channel).back);
        }
    }
}
