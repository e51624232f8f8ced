//! Joins that reach a master after it has begun to make way. Its successor takes them, and answers the hosts itself:
//! Linux matches an answer to its request by transaction ID, whichever LID it comes from.

use std::iter::from_fn;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use weft_mad::Address;
use weft_sa::Request;

use super::Administration;
use super::queue::FairQueue;

/// How long requests are passed on, and taken. One that comes much later could undo what its host has done since.
pub const WINDOW: Duration = Duration::from_secs(5);
/// For the requests that were taken in before.
const FINISH_LIMIT: Duration = Duration::from_secs(1);
const BATCH: usize = 256;
const FORMAT: u8 = 1;

type Frame = (u8, Vec<(Address, Vec<u8>)>);

pub struct Diversion {
    until: Instant,
    requests: FairQueue<Request>,
}

/// Requests on their way to the successor.
pub struct Relayed {
    pub frame: Vec<u8>,
    pub until: Instant,
}

impl Administration {
    /// Keeps new requests for the successor, and returns once the earlier ones are answered.
    pub async fn divert(&self) {
        *self.diversion.lock() =
            Some(Diversion { until: Instant::now() + WINDOW, requests: FairQueue::default() });
        let _ = timeout(FINISH_LIMIT, self.next_round()).await;
    }

    pub(super) fn take_change(&self, request: Request) {
        let mut diversion = self.diversion.lock();
        diversion.take_if(|diversion| diversion.until <= Instant::now());
        match &mut *diversion {
            Some(diversion) => {
                diversion.requests.push(request.address.lid, request.transaction(), request);
                self.has_diverted.notify_one();
            }
            None => self.take_in(|intake| intake.push_request(request)),
        }
    }

    pub async fn next_diverted(&self) -> Relayed {
        loop {
            if let Some(Diversion { until, requests }) = self.diversion.lock().as_mut()
                && !requests.is_empty()
            {
                let requests = from_fn(|| requests.pop()).take(BATCH);
                let frame: Frame = (FORMAT, requests.map(|it| (it.address, it.into_message())).collect());
                return Relayed { frame: postcard::to_stdvec(&frame).expect("plain values"), until: *until };
            }
            self.has_diverted.notified().await;
        }
    }

    /// Takes the frame of a `Relayed`, if a term has just begun here.
    pub fn take_relayed(&self, frame: &[u8]) -> Result<(), &'static str> {
        let Ok((FORMAT, requests)) = postcard::from_bytes::<Frame>(frame) else {
            return Err("it cannot read the requests");
        };
        let mut result = Err("it has not just taken over");
        self.take_in(|intake| {
            if intake.age() < WINDOW {
                let requests =
                    requests.into_iter().filter_map(|(address, bytes)| Request::new(address, bytes));
                requests.for_each(|request| intake.push_relayed(request));
                result = Ok(());
            }
        });
        result
    }
}
