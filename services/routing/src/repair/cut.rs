//! The cheapest turns to give up, so that one which would close a cycle can be taken.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::dependencies::Dependencies;
use crate::graph::{Graph, NONE};

pub struct Cut {
    /// Each as a channel and the one after it.
    pub turns: Vec<(u32, u32)>,
    /// How many users they have in all.
    pub users: u32,
}

/// The turns with the fewest users without which nothing leads from `onward` to `channel`, if those are under
/// `limit`. This is a minimum cut, found by Dinic's method. `effort` counts the turns that are looked at.
pub fn cheapest(
    graph: &Graph,
    dependencies: &Dependencies,
    (channel, onward): (u32, u32),
    limit: u32,
    effort: &mut usize,
) -> Option<Cut> {
    let between = dependencies.between(onward, channel);
    let place: FxHashMap<u32, usize> = between.iter().copied().zip(0..).collect();
    let (Some(&source), Some(&sink)) = (place.get(&onward), place.get(&channel)) else {
        return Some(Cut { turns: Vec::new(), users: 0 });
    };
    let mut flow = Flow { arcs: Vec::new(), leaving: vec![Vec::new(); between.len()], ..Flow::default() };
    for (&at, from) in between.iter().zip(0..) {
        for next in graph.exits(graph.channel(at).to) {
            if let (Some(&to), users @ 1..) = (place.get(&next), dependencies.users(at, next)) {
                flow.leaving[from].push(flow.arcs.len());
                flow.leaving[to].push(flow.arcs.len() + 1);
                flow.arcs.extend([(to, users), (from, 0)]);
            }
        }
    }
    let mut users = 0;
    loop {
        *effort = effort.checked_sub(flow.arcs.len())?;
        flow.measure(source);
        if flow.levels[sink] == NONE {
            break;
        }
        while let more @ 1.. = flow.push(source, sink, limit - users) {
            users = Some(users + more).filter(|&users| users < limit)?;
        }
    }
    let ends = flow.arcs.as_chunks().0.iter().map(|&[(to, _), (from, _)]| (from, to));
    let crossing = ends.filter(|&(from, to)| flow.levels[from] != NONE && flow.levels[to] == NONE);
    Some(Cut { turns: crossing.map(|(from, to)| (between[from], between[to])).collect(), users })
}

#[derive(Default)]
struct Flow {
    /// Where each leads, and its room. A turn is an even arc, and the odd one after it is its reverse.
    arcs: Vec<(usize, u32)>,
    leaving: Vec<Vec<usize>>,
    /// By node: how many arcs with room lie between the source and it.
    levels: Vec<u32>,
    /// By node: how many of its arcs are known to lead nowhere at these levels.
    spent: Vec<usize>,
}

impl Flow {
    fn measure(&mut self, source: usize) {
        (self.levels, self.spent) = (vec![NONE; self.leaving.len()], vec![0; self.leaving.len()]);
        self.levels[source] = 0;
        let mut queue = VecDeque::from([source]);
        while let Some(at) = queue.pop_front() {
            for (to, room) in self.leaving[at].iter().map(|&arc| self.arcs[arc]) {
                if room > 0 && self.levels[to] == NONE {
                    self.levels[to] = self.levels[at] + 1;
                    queue.push_back(to);
                }
            }
        }
    }

    /// Fills one path that rises level by level, and returns what it took.
    fn push(&mut self, source: usize, sink: usize, most: u32) -> u32 {
        let (mut path, mut at) = (Vec::new(), source);
        while at != sink {
            match self.leaving[at].get(self.spent[at]).map(|&arc| (arc, self.arcs[arc])) {
                Some((arc, (to, 1..))) if self.levels[to] == self.levels[at] + 1 => {
                    path.push(arc);
                    at = to;
                }
                Some(_) => self.spent[at] += 1,
                None => {
                    let Some(arc) = path.pop() else { return 0 };
                    at = self.arcs[arc ^ 1].0;
                    self.spent[at] += 1;
                }
            }
        }
        let amount = path.iter().map(|&arc| self.arcs[arc].1).fold(most, u32::min);
        for arc in path {
            self.arcs[arc].1 -= amount;
            self.arcs[arc ^ 1].1 += amount;
        }
        amount
    }
}
