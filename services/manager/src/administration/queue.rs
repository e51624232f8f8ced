//! A bounded queue that serves requesters in turn.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use weft_mad::Lid;

pub struct FairQueue<T> {
    /// With each item's transaction ID.
    waiting: BTreeMap<Lid, VecDeque<(u64, T)>>,
    turns: VecDeque<Lid>,
    length: usize,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), turns: VecDeque::new(), length: 0 }
    }
}

impl<T> FairQueue<T> {
    const PER_REQUESTER: usize = 256;
    /// Beyond it, each requester may still have one request waiting, so that no crowd can shut another out.
    const TOTAL: usize = 65_536;

    /// Drops a request that finds no room, or that is waiting already.
    pub fn push(&mut self, requester: Lid, transaction: u64, item: T) {
        let own = self.waiting.entry(requester).or_default();
        if own.is_empty() {
            self.turns.push_back(requester);
        } else if own.len() >= Self::PER_REQUESTER
            || self.length >= Self::TOTAL
            || own.iter().any(|(waiting, _)| *waiting == transaction)
        {
            return;
        }
        own.push_back((transaction, item));
        self.length += 1;
    }

    /// One requester's items come in the order in which they were pushed.
    pub fn pop(&mut self) -> Option<T> {
        let requester = self.turns.pop_front()?;
        let Entry::Occupied(mut own) = self.waiting.entry(requester) else { return None };
        let (_, item) = own.get_mut().pop_front()?;
        if own.get().is_empty() {
            own.remove();
        } else {
            self.turns.push_back(requester);
        }
        self.length -= 1;
        Some(item)
    }

    pub fn has_only(&self, requester: Lid) -> bool {
        self.turns == [requester]
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use super::*;

    type Queue = FairQueue<(u16, u64)>;

    fn push(queue: &mut Queue, lid: u16, transactions: std::ops::Range<u64>) {
        transactions.for_each(|transaction| queue.push(Lid(lid), transaction, (lid, transaction)));
    }

    #[test]
    fn a_flood_from_one_port_is_cut_and_delays_another_by_one_turn() {
        let mut queue = Queue::default();
        push(&mut queue, 1, 0..10_000);
        push(&mut queue, 2, 0..1);
        let served: Vec<_> = from_fn(|| queue.pop()).collect();
        assert_eq!(served[..3], [(1, 0), (2, 0), (1, 1)]);
        assert_eq!(served.len(), Queue::PER_REQUESTER + 1);
        assert!(queue.is_empty());
    }

    #[test]
    fn a_full_queue_still_takes_a_first_request_from_anyone() {
        let mut queue = Queue::default();
        (1..=256).for_each(|lid| push(&mut queue, lid, 0..256));
        push(&mut queue, 300, 0..5);
        assert_eq!(from_fn(|| queue.pop()).filter(|&(lid, _)| lid == 300).count(), 1);
    }

    #[test]
    fn a_request_that_is_sent_again_waits_once() {
        let mut queue = Queue::default();
        (0..10).for_each(|_| push(&mut queue, 1, 7..8));
        assert_eq!(from_fn(|| queue.pop()).count(), 1);
    }
}
