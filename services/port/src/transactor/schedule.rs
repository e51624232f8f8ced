//! Which request goes next. Batches take turns, and each keeps its own order except that a request for a busy node
//! steps aside. A request is moved at most twice, so the cost does not grow with the backlog.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use weft_mad::NodeGuid;

use super::Request;

pub(super) type BatchId = u64;

/// Whose VL15 buffer a request may fill.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Recipient {
    Node(NodeGuid),
    /// Probes through different cables may all meet in one switch, so they count as if for one node.
    Unknown,
}

pub(super) struct Job {
    pub request: Request,
    /// Where the batch keeps the request's tag.
    pub slot: u32,
}

#[derive(Default)]
struct Queue {
    fresh: VecDeque<Job>,
    /// A node listed here is either in `woken`, or has this batch among its waiters. No list is empty.
    parked: FxHashMap<Recipient, VecDeque<Job>>,
    woken: VecDeque<Recipient>,
    has_turn: bool,
}

/// Exists only while the node has requests in flight.
#[derive(Default)]
struct Load {
    in_flight: usize,
    waiters: Vec<BatchId>,
}

pub(super) struct Schedule {
    per_node: usize,
    queues: FxHashMap<BatchId, Queue>,
    turns: VecDeque<BatchId>,
    loads: FxHashMap<Recipient, Load>,
}

impl Schedule {
    pub fn new(per_node: usize) -> Self {
        Self { per_node, queues: FxHashMap::default(), turns: VecDeque::new(), loads: FxHashMap::default() }
    }

    pub fn push(&mut self, batch: BatchId, job: Job) {
        let queue = self.queues.entry(batch).or_default();
        queue.fresh.push_back(job);
        if !std::mem::replace(&mut queue.has_turn, true) {
            self.turns.push_back(batch);
        }
    }

    /// The next job whose node has room. It counts against that node until `release`.
    pub fn pop(&mut self) -> Option<(BatchId, Job)> {
        while let Some(batch) = self.turns.pop_front() {
            if let Some(job) = self.pop_from(batch) {
                if let Some(node) = job.request.recipient() {
                    self.loads.entry(node).or_default().in_flight += 1;
                }
                self.turns.push_back(batch);
                return Some((batch, job));
            }
        }
        None
    }

    fn pop_from(&mut self, batch: BatchId) -> Option<Job> {
        let queue = self.queues.get_mut(&batch)?;
        let mut must_wait = |node| {
            let busy = self.loads.get_mut(&node).filter(|load| load.in_flight >= self.per_node);
            busy.map(|load| load.waiters.push(batch)).is_some()
        };
        while let Some(node) = queue.woken.pop_front() {
            let Entry::Occupied(mut jobs) = queue.parked.entry(node) else { continue };
            if must_wait(node) {
                continue;
            }
            let job = jobs.get_mut().pop_front();
            if jobs.get().is_empty() {
                jobs.remove();
            } else {
                queue.woken.push_back(node);
            }
            return job;
        }
        while let Some(job) = queue.fresh.pop_front() {
            let Some(node) = job.request.recipient() else { return Some(job) };
            if !queue.parked.contains_key(&node) && !must_wait(node) {
                return Some(job);
            }
            queue.parked.entry(node).or_default().push_back(job);
        }
        queue.fresh.shrink_to(64);
        queue.has_turn = false;
        None
    }

    pub fn is_full(&self, node: Recipient) -> bool {
        self.loads.get(&node).is_some_and(|load| load.in_flight >= self.per_node)
    }

    pub fn release(&mut self, node: Recipient) {
        let Entry::Occupied(mut load) = self.loads.entry(node) else { return };
        load.get_mut().in_flight -= 1;
        for batch in load.get_mut().waiters.drain(..) {
            let Some(queue) = self.queues.get_mut(&batch) else { continue };
            queue.woken.push_back(node);
            if !std::mem::replace(&mut queue.has_turn, true) {
                self.turns.push_back(batch);
            }
        }
        if load.get().in_flight == 0 {
            load.remove();
        }
    }

    /// Removes the jobs that wait behind `failed` to take the same path.
    pub fn abandon(&mut self, batch: BatchId, failed: &Request) -> VecDeque<Job> {
        let Some((node, queue)) = failed.node.map(Recipient::Node).zip(self.queues.get_mut(&batch)) else {
            return VecDeque::new();
        };
        let parked = queue.parked.remove(&node).unwrap_or_default();
        let (abandoned, kept): (_, VecDeque<_>) =
            parked.into_iter().partition(|job| job.request.target == failed.target);
        if !kept.is_empty() {
            queue.parked.insert(node, kept);
        }
        abandoned
    }

    pub fn cancel(&mut self, batch: BatchId) {
        self.queues.remove(&batch);
    }
}
