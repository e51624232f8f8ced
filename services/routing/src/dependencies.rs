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
        let (channels, mut turns) = (from.channels_in(to), Self::new(to));
        let keeps_exits = |switch: u32| {
            let now = to.switch(from.nodes[switch as usize]).map_or(0..0, |switch| to.exits(switch));
            from.exits(switch).map(|exit| channels[exit as usize]).eq(now)
        };
        let keeps_exits: Vec<bool> = from.switches().map(keeps_exits).collect();
        for (channel, &now) in (0..).zip(&channels).filter(|&(_, &now)| now != NONE) {
            if keeps_exits[from.channel(channel).to as usize] {
                for (offset, bits) in self.row(from, channel).filter(|&(_, bits)| bits != 0) {
                    let first = now as usize * to.degree + offset as usize;
                    let spread = u128::from(bits) << (first % 64);
                    let words = turns.0[first / 64..].iter_mut().zip([spread as u64, (spread >> 64) as u64]);
                    words.for_each(|(word, bits)| *word |= bits);
                }
            } else {
                let onward = self.onward(from, channel).map(|onward| channels[onward as usize]);
                onward.filter(|&it| it != NONE).for_each(|it| turns.insert(to.turn(to.step(now), it)));
            }
        }
        turns
    }

    /// The turns out of `channel`, 64 at a time, each lot with the place of its first among the exits.
    #[inline]
    fn row(&self, graph: &Graph, channel: u32) -> impl Iterator<Item = (u32, u64)> {
        (0..graph.degree).step_by(64).map(move |offset| {
            let first = channel as usize * graph.degree + offset;
            let word = |index: usize| u128::from(self.0.get(index).copied().unwrap_or(0));
            let bits = ((word(first / 64) | word(first / 64 + 1) << 64) >> (first % 64)) as u64;
            (offset as u32, bits & u64::MAX >> 64_usize.saturating_sub(graph.degree - offset))
        })
    }

    /// The channels that `channel` turns into.
    #[inline]
    fn onward(&self, graph: &Graph, channel: u32) -> impl Iterator<Item = u32> {
        let first = graph.exits(graph.channel(channel).to).start;
        let rows = self.row(graph, channel);
        rows.flat_map(move |(offset, bits)| set_bits(bits).map(move |bit| first + offset + bit as u32))
    }

    /// Every channel before those that it turns into, or else the channels of a cycle.
    pub fn sorted_channels(&self, graph: &Graph) -> Result<Vec<u32>, Vec<u32>> {
        let onward = |channel: u32| self.onward(graph, channel);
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

/// The places of the bits that are set.
#[inline]
pub fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(place)
    })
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
        let mut users = vec![0; graph.turn_count()];
        for (users, &word) in users.chunks_mut(64).zip(&held.0) {
            set_bits(word).for_each(|bit| users[bit] = 1);
        }
        Self::in_order(graph, users, order, effort)
    }

    /// With `users` by turn. `None` if the turns that have any form a cycle.
    pub fn counted(graph: &'a Graph, users: Vec<u32>, effort: u64) -> Option<Self> {
        let mut held = Turns::new(graph);
        (0..users.len()).filter(|&turn| users[turn] > 0).for_each(|turn| held.insert(turn));
        Some(Self::in_order(graph, users, &held.sorted_channels(graph).ok()?, effort))
    }

    fn in_order(graph: &'a Graph, users: Vec<u32>, order: &[u32], effort: u64) -> Self {
        let mut position = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&channel, place)| position[channel as usize] = place);
        Self { graph, users, refused: Turns::new(graph), position, visited: vec![false; order.len()], effort }
    }

    #[inline]
    fn turn(&self, channel: u32, onward: u32) -> usize {
        self.graph.turn(self.graph.step(channel), onward)
    }

    pub fn users(&self, channel: u32, onward: u32) -> u32 {
        self.users[self.turn(channel, onward)]
    }

    /// The channels on the chains of turns from `first` to `last`, with these two. Empty if there is no such chain.
    pub fn between(&self, first: u32, last: u32) -> Vec<u32> {
        let graph = self.graph;
        let onward =
            |at: u32| graph.exits(graph.channel(at).to).filter(move |&next| self.users(at, next) > 0);
        let (mut found, mut done, mut is_marked) = (vec![first], 0, vec![false; self.position.len()]);
        while let Some(&at) = found.get(done) {
            done += 1;
            let near =
                onward(at).filter(|&next| self.position[next as usize] <= self.position[last as usize]);
            found.extend(near.filter(|&next| !std::mem::replace(&mut is_marked[next as usize], true)));
        }
        found.sort_unstable_by_key(|&at| std::cmp::Reverse(self.position[at as usize]));
        found.retain(|&at| {
            is_marked[at as usize] = at == last || onward(at).any(|next| is_marked[next as usize]);
            is_marked[at as usize]
        });
        found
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
        self.admit_many(channel, onward, 1)
    }

    pub fn admit_many(&mut self, channel: u32, onward: u32, users: u32) -> bool {
        if onward == NONE {
            return true;
        }
        let turn = self.turn(channel, onward);
        let fits = self.position[channel as usize] < self.position[onward as usize]
            || !self.refuses(channel, onward) && self.reorder(channel, onward);
        if fits {
            self.users[turn] += users;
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

    /// Admits the turns between the channels of `path`, or none.
    pub fn admit_path(&mut self, path: &[u32]) -> bool {
        let refused = path.windows(2).rposition(|turn| !self.admit(turn[0], turn[1]));
        refused.inspect(|&index| self.release_path(&path[index + 1..])).is_none()
    }

    pub fn release_path(&mut self, path: &[u32]) {
        path.windows(2).for_each(|turn| self.release(turn[0], turn[1]));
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
