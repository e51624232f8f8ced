//! Results on their way to their batches.

use std::collections::VecDeque;
use std::task::Waker;

use rustc_hash::FxHashMap;
use weft_mad::SmpData;

use super::schedule::BatchId;
use crate::Failure;

/// While the window is full, a batch is woken for this many results at once: it has nothing to add sooner, and a
/// wake-up costs as much as an SMP.
const RESULTS_PER_WAKE: usize = 64;

pub(super) type Outcome = (u32, Result<SmpData, Failure>);

#[derive(Default)]
pub(super) struct Inbox {
    pub results: VecDeque<Outcome>,
    pub waker: Option<Waker>,
    pub unsent: usize,
}

#[derive(Default)]
pub(super) struct Inboxes {
    /// A batch that was dropped has none.
    pub open: FxHashMap<BatchId, Inbox>,
    /// Batches with results that they have not been woken for.
    due: Vec<BatchId>,
}

impl Inboxes {
    /// One of the batch's requests waits no longer.
    pub fn take_unsent(&mut self, batch: BatchId) {
        self.open.entry(batch).and_modify(|inbox| inbox.unsent -= 1);
    }

    pub fn post(&mut self, batch: BatchId, outcome: Outcome) {
        let Some(inbox) = self.open.get_mut(&batch) else { return };
        inbox.results.push_back(outcome);
        if !self.due.contains(&batch) {
            self.due.push(batch);
        }
    }

    pub fn wake(&mut self, may_defer: bool) {
        self.due.retain(|batch| {
            let Some(inbox) = self.open.get_mut(batch) else { return false };
            let defer = may_defer && inbox.unsent > 0 && inbox.results.len() < RESULTS_PER_WAKE;
            if let Some(waker) = inbox.waker.take_if(|_| !defer) {
                waker.wake();
            }
            defer
        });
    }
}
