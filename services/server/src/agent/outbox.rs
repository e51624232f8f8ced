//! What waits to go into a stream.
//!
//! Its writers run on the MAD receive path and cannot wait. So whatever gathers while one message is being sent
//! goes into the next, and when the other side stops reading, what does not fit is lost, as on the fabric.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures::Stream;
use parking_lot::Mutex;
use weft_port::Packet;

const BATCH_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) enum Lane {
    /// SMPs and the gate, which must keep their order and must not wait behind a storm of queries.
    Management,
    Administration,
}

impl Lane {
    pub fn of(packet: &Packet) -> Self {
        if packet.header().is_some_and(|header| header.class().is_smp()) {
            Self::Management
        } else {
            Self::Administration
        }
    }
}

pub(super) struct Outbox<T> {
    /// A lane that holds fewer bytes than this takes one more item, however long.
    lane_bytes: usize,
    state: Mutex<State<T>>,
}

struct State<T> {
    lanes: [Queue<T>; 2],
    waker: Option<Waker>,
    heartbeat_due: bool,
    closed: bool,
}

struct Queue<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T: prost::Message> Outbox<T> {
    pub fn new(lane_bytes: usize) -> Arc<Self> {
        let lanes = std::array::from_fn(|_| Queue { items: VecDeque::new(), bytes: 0 });
        Arc::new(Self {
            lane_bytes,
            state: Mutex::new(State { lanes, waker: None, heartbeat_due: false, closed: false }),
        })
    }

    /// Whether there was room.
    pub fn push(&self, lane: Lane, item: T) -> bool {
        let size = item.encoded_len() + size_of::<T>();
        self.change(|state| {
            let queue = &mut state.lanes[lane as usize];
            let fits = !state.closed && queue.bytes < self.lane_bytes;
            if fits {
                queue.bytes += size;
                queue.items.push_back((item, size));
            }
            fits
        })
    }

    /// Sends a batch even if it is empty.
    pub fn heartbeat(&self) {
        self.change(|state| state.heartbeat_due = true);
    }

    /// Ends the stream, and discards what has not gone into it.
    pub fn close(&self) {
        self.change(|state| state.closed = true);
    }

    fn change<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.state.lock();
        let (result, waker) = (change(&mut state), state.waker.take());
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        result
    }

    pub fn batches(self: Arc<Self>) -> impl Stream<Item = Vec<T>> {
        futures::stream::poll_fn(move |context| {
            let mut state = self.state.lock();
            if state.closed {
                return Poll::Ready(None);
            }
            let (mut batch, mut bytes) = (Vec::new(), 0);
            for queue in &mut state.lanes {
                while bytes < BATCH_BYTES
                    && let Some((item, size)) = queue.items.pop_front()
                {
                    queue.bytes -= size;
                    bytes += size;
                    batch.push(item);
                }
            }
            if std::mem::take(&mut state.heartbeat_due) || !batch.is_empty() {
                return Poll::Ready(Some(batch));
            }
            state.waker = Some(context.waker().clone());
            Poll::Pending
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    #[test]
    fn a_storm_of_queries_is_shed_and_neither_delays_nor_displaces_an_smp() {
        let outbox = Outbox::<String>::new(10_000);
        let taken = (0..1_000).filter(|_| outbox.push(Lane::Administration, "q".repeat(256))).count();
        assert!((30..40).contains(&taken), "{taken}");
        assert!(outbox.push(Lane::Management, "smp".to_owned()));

        let mut batches = outbox.clone().batches();
        let batch = batches.next().now_or_never().flatten().unwrap();
        assert_eq!((batch[0].as_str(), batch.len()), ("smp", taken + 1));
        assert_eq!(batches.next().now_or_never(), None);
        assert!(outbox.push(Lane::Administration, "longer than the lane".repeat(1_000)));
    }
}
