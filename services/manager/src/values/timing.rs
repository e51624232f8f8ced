//! When the master looks by itself, and where it computes.

use std::sync::LazyLock;
use std::time::Duration;

use futures::future::{Either, ready};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// Between two rounds of asking every switch whether a port changed, which catches lost traps.
    pub light_sweep: Duration,
    /// Between two paced readings of every port and table, which catch drift.
    pub full_sweep: Duration,
    pub compute: Compute,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            light_sweep: Duration::from_secs(10),
            full_sweep: Duration::from_secs(3600),
            compute: Compute::Threads,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Monitoring {
    /// Between two readings of every port's counters. `None` reads none.
    pub interval: Option<Duration>,
    /// The share of wrong bits above which a cable is failing.
    pub error_rate: f64,
}

impl Default for Monitoring {
    fn default() -> Self {
        Self { interval: Some(Duration::from_secs(30)), error_rate: 1e-12 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compute {
    /// Off the runtime, so that keep-alives and the SA go on.
    Threads,
    /// On the caller's task, so that a run in virtual time repeats from its seed.
    Inline,
}

impl Compute {
    /// Like `run`, on threads of its own: a repair must not queue behind a dry run for the shared ones.
    pub(crate) fn run_aside<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + Send + 'static {
        static POOL: LazyLock<rayon::ThreadPool> = LazyLock::new(|| {
            let threads = rayon::current_num_threads().div_ceil(2);
            let builder =
                rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "weft-preview".into());
            builder.build().expect("room for a few threads")
        });
        self.run(move || if self == Self::Inline { work() } else { POOL.install(work) })
    }

    /// The work starts at once, not when the result is awaited.
    pub(crate) fn run<T: Send + 'static, Work: FnOnce() -> T + Send + 'static>(
        self,
        work: Work,
    ) -> impl Future<Output = T> + Send + 'static {
        match self {
            Self::Inline => Either::Left(ready(work())),
            Self::Threads => {
                let task = tokio::task::spawn_blocking(work);
                Either::Right(async {
                    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
                        Ok(result) => result,
                        Err(Ok(panic)) => std::panic::resume_unwind(panic),
                        // Only a runtime that is shutting down cancels it.
                        Err(Err(_)) => std::future::pending().await,
                    }
                })
            }
        }
    }
}
