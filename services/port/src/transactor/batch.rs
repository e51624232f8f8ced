//! A stream of requests whose results come back in any order.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use weft_mad::SmpData;

use super::inboxes::Outcome;
use super::schedule::{BatchId, Job};
use super::{Request, Transactor};
use crate::Failure;

/// Requests to one node are first sent in the order submitted, but a retry may fall behind a later one. Dropping a
/// batch cancels what is unsent, retries included.
pub struct Batch<Tag> {
    transactor: Transactor,
    id: BatchId,
    tags: Vec<Option<Tag>>,
    free: Vec<u32>,
    results: VecDeque<Outcome>,
}

impl<Tag> Batch<Tag> {
    pub(super) fn new(transactor: Transactor, id: BatchId) -> Self {
        Self { transactor, id, tags: Vec::new(), free: Vec::new(), results: VecDeque::new() }
    }

    /// Sends at once if there is room.
    pub fn submit(&mut self, request: Request, tag: Tag) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.tags.push(None);
            self.tags.len() as u32 - 1
        });
        self.tags[slot as usize] = Some(tag);
        self.transactor.0.pump_after(|window| window.submit(self.id, Job { request, slot }));
    }

    /// The requests whose results `next` has yet to return.
    pub fn pending(&self) -> usize {
        self.tags.len() - self.free.len()
    }

    /// `None` when nothing is pending. Safe to cancel.
    pub async fn next(&mut self) -> Option<(Tag, Result<SmpData, Failure>)> {
        poll_fn(|context| self.poll_next(context)).await
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<(Tag, Result<SmpData, Failure>)>> {
        if self.pending() == 0 {
            return Poll::Ready(None);
        }
        let budget = ready!(tokio::task::coop::poll_proceed(context));
        if self.results.is_empty() {
            let mut window = self.transactor.0.window.lock();
            let inbox = window.inboxes.open.entry(self.id).or_default();
            std::mem::swap(&mut self.results, &mut inbox.results);
            inbox.waker = self.results.is_empty().then(|| context.waker().clone());
        }
        let Some((slot, result)) = self.results.pop_front() else { return Poll::Pending };
        budget.made_progress();
        self.free.push(slot);
        Poll::Ready(self.tags[slot as usize].take().map(|tag| (tag, result)))
    }
}

impl<Tag> Drop for Batch<Tag> {
    fn drop(&mut self) {
        self.transactor.0.window.lock().cancel(self.id);
    }
}
