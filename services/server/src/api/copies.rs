//! Long answers that are made whole and then streamed, such as exports and backups.
//!
//! Readers of the same answer share one copy, and only a few copies exist, however many readers stall.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::{Code, Status};

use super::error::status;
use super::service::Replies;

const COPIES: usize = 4;
/// A copy is not withdrawn until its newest reader has had this long.
const READING_TIME: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// The messages of one answer, or `None` once it is withdrawn. It is freed with its last reader.
type Pieces<M> = Mutex<Option<Vec<M>>>;

/// The copies that are being read, by their key, with the one that was asked for last at the back.
pub struct Copies<K, M>(VecDeque<(K, Instant, Weak<Pieces<M>>)>);

impl<K, M> Default for Copies<K, M> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K, M: Clone + Send + 'static> Copies<K, M> {
    /// A further stream of a copy that is still being read.
    pub fn share(&mut self, is_wanted: impl Fn(&K) -> bool) -> Option<Replies<M>> {
        let index = self.0.iter().position(|(key, ..)| is_wanted(key))?;
        let (key, _, pieces) = self.0.remove(index)?;
        Some(self.read(key, pieces.upgrade()?))
    }

    /// Waits for room, and then makes a new copy.
    pub async fn add(
        &mut self,
        key: K,
        make: impl Future<Output = Result<Vec<M>, Status>>,
    ) -> Result<Replies<M>, Status> {
        loop {
            self.0.retain(|(.., pieces)| pieces.strong_count() > 0);
            if self.0.len() < COPIES {
                return Ok(self.read(key, Arc::new(Mutex::new(Some(make.await?)))));
            }
            match self.0.pop_front_if(|(_, asked, _)| asked.elapsed() >= READING_TIME) {
                Some((.., pieces)) => drop(pieces.upgrade().map(|pieces| pieces.lock().take())),
                None => tokio::time::sleep(RETRY_INTERVAL).await,
            }
        }
    }

    fn read(&mut self, key: K, pieces: Arc<Pieces<M>>) -> Replies<M> {
        self.0.push_back((key, Instant::now(), Arc::downgrade(&pieces)));
        let next = |(pieces, index): (Arc<Pieces<M>>, usize)| async move {
            let piece = pieces.lock().as_ref().map(|all| all.get(index).cloned()).ok_or_else(withdrawn)?;
            Ok(piece.map(|piece| (piece, (pieces, index + 1))))
        };
        futures::stream::try_unfold((pieces, 0), next).boxed()
    }
}

fn withdrawn() -> Status {
    let seconds = READING_TIME.as_secs();
    let message = format!("the answer was not read within {seconds} s, and its room was needed; ask again");
    status(Code::ResourceExhausted, "BUSY", message)
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn readers_share_a_copy_and_a_stalled_one_gives_way_with_an_error() {
        let (mut copies, start) = (Copies::default(), Instant::now());
        let mut streams = Vec::new();
        for key in 0..COPIES {
            streams.push(copies.add(key, async { Ok(vec![key; 2]) }).await.unwrap());
        }
        let shared = copies.share(|&key| key == 0).unwrap();
        assert_eq!(shared.try_collect::<Vec<_>>().await.unwrap(), [0, 0]);
        assert_eq!(streams[1].next().await.unwrap().unwrap(), 1);
        assert!(start.elapsed().is_zero());

        streams.push(copies.add(COPIES, async { Ok(vec![COPIES; 2]) }).await.unwrap());
        assert_eq!(start.elapsed(), READING_TIME);
        for (key, stream) in streams.into_iter().enumerate() {
            let rest = stream.try_collect::<Vec<_>>().await.map_err(|status| status.code());
            assert_eq!(rest, if key == 1 { Err(Code::ResourceExhausted) } else { Ok(vec![key; 2]) });
        }
        assert!(copies.share(|_| true).is_none(), "a copy goes with its last reader");
    }
}
