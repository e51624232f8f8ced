//! Callers' calls around a planned failover: those that have begun finish under this master, and the rest wait for
//! the next.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

#[derive(Clone, Default)]
pub(super) struct Calls(watch::Sender<Counts>);

#[derive(Clone, Copy, Default)]
struct Counts {
    running: usize,
    barriers: usize,
}

/// A planned failover waits for as long as this is held, up to `Manager::DRAIN_LIMIT`.
pub struct Call(Calls);

/// No call begins for as long as this is held.
pub(super) struct Barrier(Calls);

impl Calls {
    pub fn begin(&self) -> Option<Call> {
        let admit = |counts: &mut Counts| {
            counts.running += usize::from(counts.barriers == 0);
            counts.barriers == 0
        };
        self.0.send_if_modified(admit).then(|| Call(self.clone()))
    }

    pub async fn drain(&self, limit: Duration) -> Barrier {
        self.0.send_modify(|counts| counts.barriers += 1);
        let barrier = Barrier(self.clone());
        if timeout(limit, self.0.subscribe().wait_for(|counts| counts.running == 0)).await.is_err() {
            tracing::warn!("the failover cuts short the calls that have not finished in {limit:?}");
        }
        barrier
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.0.0.send_modify(|counts| counts.running -= 1);
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        self.0.0.send_modify(|counts| counts.barriers -= 1);
    }
}
