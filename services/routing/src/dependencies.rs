//! The channel dependency graph. A packet that turns from one channel into another holds a buffer of the first
//! while it waits for the second, so traffic can deadlock exactly when such turns form a cycle.

use crate::graph::{Graph, NONE, Step};

/// A set of turns, as numbered by `Graph::turn`.
#[derive(Clone, Debug, PartialEq)]
pub struct Turns(Vec<u64>);

impl Turns {
    pub fn new(graph: &Graph) -> Self {
        Self(vec![0; graph.turn_count().div_ceil(64)])
    }

    #[inline]
    pub fn insert(&mut self, turn: usize) {
        self.0[turn / 64] |= 1 << (turn % 64);
    }

    #[inline]
    pub fn contains(&self, turn: usize) -> bool {
        self.0[turn / 64] >> (turn % 64) & 1 != 0
    }

    /// Says whether any turn was new.
    pub fn extend(&mut self, other: &Self) -> bool {
        let mut new = 0;
        for (word, more) in self.0.iter_mut().zip(&other.0) {
            new |= more & !*word;
            *word |= more;
        }
        new != 0
    }

    /// The same turns as `to` numbers them, less any over a cable that it lacks.
    pub fn renumbered(&self, from: &Graph, to: &Graph) -> Self {
        if from == to {
            return self.clone();
        }
        let translate = |channel: u32| {
            let (port, far) = (from.port(channel), from.nodes[from.channel(channel).to as usize]);
            Some(to.step_at(to.switch(port.node)?, port.number.0))
                .filter(|step| Some(step.to) == to.switch(far))
        };
        let steps: Vec<Option<Step>> = (0..from.channels.len() as u32).map(translate).collect();
        let mut turns = Self::new(to);
        for (channel, step) in (0..).zip(&steps).filter_map(|(channel, step)| Some((channel, (*step)?))) {
            let taken = from.exits(from.channel(channel).to);
            let taken = taken.filter(|&onward| self.contains(from.turn(from.step(channel), onward)));
            for onward in taken.filter_map(|onward| steps[onward as usize]) {
                turns.insert(to.turn(step, onward.channel));
            }
        }
        turns
    }

    /// Every channel before those that it turns into, or else the channels of a cycle.
    pub fn sorted_channels(&self, graph: &Graph) -> Result<Vec<u32>, Vec<u32>> {
        let onward = |channel: u32| {
            let exits = graph.exits(graph.channel(channel).to).zip(channel as usize * graph.degree..);
            exits.filter(|&(_, turn)| self.contains(turn)).map(|(exit, _)| exit)
        };
        let all = 0..graph.channels.len() as u32;
        let mut waiting = vec![0_u32; all.len()];
        all.clone().flat_map(onward).for_each(|next| waiting[next as usize] += 1);
        let mut order: Vec<u32> = all.clone().filter(|&channel| waiting[channel as usize] == 0).collect();
        let mut done = 0;
        while let Some(&channel) = order.get(done) {
            done += 1;
            for next in onward(channel) {
                waiting[next as usize] -= 1;
                if waiting[next as usize] == 0 {
                    order.push(next);
                }
            }
        }
        let Some(mut at) = all.into_iter().find(|&channel| waiting[channel as usize] > 0) else {
            return Ok(order);
        };
        // Each channel that is left waits for another that is left, so walking backwards comes round.
        let (mut walk, mut place) = (Vec::new(), vec![NONE; waiting.len()]);
        while place[at as usize] == NONE {
            place[at as usize] = walk.len() as u32;
            walk.push(at);
            let entries = graph.links(graph.channel(at).from).iter().map(|link| link.back);
            let mut feeders = entries.filter(|&entry| self.contains(graph.turn(graph.step(entry), at)));
            at = feeders.find(|&entry| waiting[entry as usize] > 0).unwrap_or(at);
        }
        Err(walk.drain(place[at as usize] as usize..).rev().collect())
    }
}

/// Turns that are kept free of cycles as they come and go. The channels are held in topological order, so most
/// turns are judged by one comparison, and the rest by a search between their two ends (Pearce and Kelly).
pub struct Dependencies<'a> {
    graph: &'a Graph,
    /// By turn.
    users: Vec<u32>,
    refused: Turns,
    /// By channel.
    position: Vec<u32>,
    visited: Vec<bool>,
    /// How many more turns searches may look at. After that, only turns that fit the order are admitted.
    effort: u64,
}

impl<'a> Dependencies<'a> {
    /// `order` must be topological for `held`, which get one user each.
    pub fn new(graph: &'a Graph, held: &Turns, order: &[u32], effort: u64) -> Self {
        let mut position = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&channel, place)| position[channel as usize] = place);
        let users = (0..graph.turn_count()).map(|turn| u32::from(held.contains(turn))).collect();
        Self { graph, users, refused: Turns::new(graph), position, visited: vec![false; order.len()], effort }
    }

    #[inline]
    fn turn(&self, channel: u32, onward: u32) -> usize {
        self.graph.turn(self.graph.step(channel), onward)
    }

    /// Whether `admit` is already known to fail.
    #[inline]
    pub fn refuses(&self, channel: u32, onward: u32) -> bool {
        onward != NONE
            && self.position[channel as usize] > self.position[onward as usize]
            && (self.effort == 0 || self.refused.contains(self.turn(channel, onward)))
    }

    /// Adds a user of the turn unless that closes a cycle. `onward` is `NONE` where the packet is delivered.
    pub fn admit(&mut self, channel: u32, onward: u32) -> bool {
        if onward == NONE {
            return true;
        }
        let turn = self.turn(channel, onward);
        let fits = self.position[channel as usize] < self.position[onward as usize]
            || !self.refuses(channel, onward) && self.reorder(channel, onward);
        if fits {
            self.users[turn] += 1;
        } else {
            self.refused.insert(turn);
        }
        fits
    }

    /// Admits every one of `turns`, or none.
    pub fn admit_all(&mut self, turns: &[(u32, u32)]) -> bool {
        if turns.iter().any(|&(channel, onward)| self.refuses(channel, onward)) {
            return false;
        }
        let refused = turns.iter().position(|&(channel, onward)| !self.admit(channel, onward));
        turns[..refused.unwrap_or(0)].iter().for_each(|&(channel, onward)| self.release(channel, onward));
        refused.is_none()
    }

    pub fn release(&mut self, channel: u32, onward: u32) {
        if onward != NONE {
            let turn = self.turn(channel, onward);
            self.users[turn] -= 1;
        }
    }

    /// Refusals are remembered, though releases may have made room since.
    pub fn forget_refusals(&mut self) {
        self.refused = Turns::new(self.graph);
    }

    /// Moves `channel` and what leads to it before `onward` and what follows from that, unless they overlap.
    fn reorder(&mut self, channel: u32, onward: u32) -> bool {
        let (graph, low, high) =
            (self.graph, self.position[onward as usize], self.position[channel as usize]);
        let followers = |at: u32| graph.exits(graph.channel(at).to).zip(at as usize * graph.degree..);
        let Some(after) = self.search(onward, channel, low..=high, followers) else { return false };
        let leaders = |at: u32| {
            graph
                .links(graph.channel(at).from)
                .iter()
                .map(move |link| (link.back, graph.turn(Step { channel: link.back, to: link.from }, at)))
        };
        let Some(before) = self.search(channel, onward, low..=high, leaders) else { return false };
        let moved = || before.iter().chain(&after);
        let mut places: Vec<u32> = moved().map(|&channel| self.position[channel as usize]).collect();
        places.sort_unstable();
        moved().zip(places).for_each(|(&channel, place)| self.position[channel as usize] = place);
        true
    }

    /// The channels within `places` that `start` is tied to, in their order; `None` if `goal` is one of them.
    fn search<Steps: Iterator<Item = (u32, usize)>>(
        &mut self,
        start: u32,
        goal: u32,
        places: std::ops::RangeInclusive<u32>,
        steps: impl Fn(u32) -> Steps,
    ) -> Option<Vec<u32>> {
        let (mut found, mut done) = (vec![start], 0);
        self.visited[start as usize] = true;
        while done < found.len() && !self.visited[goal as usize] {
            for (next, turn) in steps(found[done]) {
                if self.users[turn] > 0
                    && places.contains(&self.position[next as usize])
                    && !std::mem::replace(&mut self.visited[next as usize], true)
                {
                    found.push(next);
                }
            }
            done += 1;
        }
        self.effort = self.effort.saturating_sub((done * self.graph.degree) as u64);
        let is_cycle = self.visited[goal as usize];
        found.iter().for_each(|&channel| self.visited[channel as usize] = false);
        (!is_cycle).then(|| {
            found.sort_unstable_by_key(|&channel| self.position[channel as usize]);
            found
        })
    }
}
