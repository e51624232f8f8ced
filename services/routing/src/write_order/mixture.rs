//! One block number on every switch, while some hold its old entries, some its new ones, and some may hold either.

use super::slots;
use crate::graph::{Graph, NONE, Step};

/// One switch's block. A slot's bit is in both masks while a write of it is on its way.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub old: &'a [u8; 64],
    pub new: &'a [u8; 64],
    pub may_be_old: u64,
    pub may_be_new: u64,
}

#[derive(Clone, Copy)]
enum Mark {
    Unseen,
    OnPath,
    Done,
}

pub struct Mixture<'a> {
    pub graph: &'a Graph,
    /// By switch.
    pub blocks: Vec<Versions<'a>>,
    /// By switch: the slots whose packets may come by, as far as `spread` has followed them.
    pub reached: Vec<u64>,
    marks: Vec<Mark>,
}

impl<'a> Mixture<'a> {
    pub fn new(graph: &'a Graph, blocks: Vec<Versions<'a>>) -> Self {
        Self { graph, blocks, reached: Vec::new(), marks: vec![Mark::Unseen; graph.len()] }
    }

    /// Runs `look` as if every write were on its way.
    pub fn with_all_in_flight<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        self.blocks.iter_mut().for_each(|block| block.may_be_new = u64::MAX);
        let seen = look(self);
        self.blocks.iter_mut().for_each(|block| block.may_be_new = 0);
        seen
    }

    /// The steps to other switches that a packet may take.
    #[inline]
    fn exits(&self, switch: u32, slot: usize) -> impl Iterator<Item = Step> + use<> {
        let block = &self.blocks[switch as usize];
        let old = (block.may_be_old >> slot & 1 != 0).then_some(block.old[slot]);
        let new =
            (block.may_be_new >> slot & 1 != 0).then_some(block.new[slot]).filter(|&new| Some(new) != old);
        let step = |port: Option<u8>| port.map_or(Step::NOWHERE, |port| self.graph.step_at(switch, port));
        [step(old), step(new)].into_iter().filter(|step| step.to != NONE)
    }

    /// Whether a packet from one of `starts` could loop.
    pub fn loops(&mut self, slot: usize, starts: impl IntoIterator<Item = u32>) -> bool {
        let mut stack: Vec<(u32, bool)> = starts.into_iter().map(|start| (start, false)).collect();
        let (mut seen, mut loops) = (Vec::new(), false);
        while !loops && let Some((switch, is_leaving)) = stack.pop() {
            let index = switch as usize;
            match self.marks[index] {
                _ if is_leaving => self.marks[index] = Mark::Done,
                Mark::Done => {}
                Mark::OnPath => loops = true,
                Mark::Unseen => {
                    self.marks[index] = Mark::OnPath;
                    seen.push(index);
                    stack.push((switch, true));
                    stack.extend(self.exits(switch, slot).map(|step| (step.to, false)));
                }
            }
        }
        seen.into_iter().for_each(|index| self.marks[index] = Mark::Unseen);
        loops
    }

    /// Calls `turn` with every turn that packets for `wanted` may take from `sources` on. Packets that will be
    /// dropped count too: until then they hold buffers like any other.
    pub fn survey(&mut self, sources: &[u32], wanted: u64, mut turn: impl FnMut(Step, u32)) {
        self.reached.clear();
        self.reached.resize(self.graph.len(), 0);
        let mut found = Vec::new();
        for slot in slots(wanted) {
            found.clear();
            sources.iter().for_each(|&source| self.spread(source, slot, &mut found, &mut turn));
        }
    }

    /// Follows packets from `start` through the switches that they had not reached, and adds those to `found`.
    #[inline]
    fn spread(
        &mut self,
        start: u32,
        slot: usize,
        found: &mut Vec<(u32, usize)>,
        turn: &mut impl FnMut(Step, u32),
    ) {
        let mut done = found.len();
        self.reach(start, slot, found);
        while let Some(&(switch, _)) = found.get(done) {
            done += 1;
            for step in self.exits(switch, slot) {
                self.exits(step.to, slot).for_each(|onward| turn(step, onward.channel));
                self.reach(step.to, slot, found);
            }
        }
    }

    #[inline]
    fn reach(&mut self, switch: u32, slot: usize, found: &mut Vec<(u32, usize)>) {
        let reached = &mut self.reached[switch as usize];
        if *reached >> slot & 1 == 0 {
            *reached |= 1 << slot;
            found.push((switch, slot));
        }
    }

    /// Lets `switch` hold the new entries of `changed` as well, if `accepts` the turns that this adds to those of
    /// the last `survey`.
    pub fn add_if(&mut self, switch: u32, changed: u64, accepts: impl FnOnce(&[(u32, u32)]) -> bool) -> bool {
        let (graph, block) = (self.graph, self.blocks[switch as usize]);
        let carried = changed & self.reached[switch as usize];
        self.blocks[switch as usize].may_be_new |= changed;
        let (mut turns, mut found) = (Vec::new(), Vec::new());
        let new_step =
            |slot: usize| Some(graph.step_at(switch, block.new[slot])).filter(|step| step.to != NONE);
        for link in graph.links(switch) {
            let (neighbour, port) = (&self.blocks[link.to as usize], graph.entry(link.back));
            let sends_here = |&slot: &usize| {
                neighbour.old[slot] == port && neighbour.may_be_old >> slot & 1 != 0
                    || neighbour.new[slot] == port && neighbour.may_be_new >> slot & 1 != 0
            };
            let arriving = slots(carried & self.reached[link.to as usize]).filter(sends_here);
            turns.extend(arriving.filter_map(new_step).map(|step| (link.back, step.channel)));
        }
        for (slot, step) in slots(carried).filter_map(|slot| Some((slot, new_step(slot)?))) {
            turns.extend(self.exits(step.to, slot).map(|onward| (step.channel, onward.channel)));
            self.spread(step.to, slot, &mut found, &mut |step, onward| turns.push((step.channel, onward)));
        }
        let is_accepted = accepts(&turns);
        if !is_accepted {
            self.blocks[switch as usize] = block;
            found.into_iter().for_each(|(switch, slot)| self.reached[switch as usize] &= !(1 << slot));
        }
        is_accepted
    }
}
