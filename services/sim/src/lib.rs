//! A strict simulated InfiniBand fabric. Internal to Weft: it may change in any release.
//!
//! It refuses what real ports refuse, and moves packets only by the cables and tables that are there. One task
//! plays its events in order on tokio's clock, so under a paused clock a run repeats from its seed.
//!
//! Nodes and ports are named by the `NodeId`s of the `Fabric` that it was started from. An identifier from any
//! other fabric panics: translate with `layout().find_port(key)`.

#![forbid(unsafe_code)]

mod adapter;
pub mod check;
mod controls;
mod datagram;
mod delivery;
mod driver;
mod fault;
mod host;
mod link;
mod management;
mod member;
mod path;
mod performance;
mod quirks;
mod record;
mod rogue;
mod state;
mod trap;
mod truth;

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use weft_fabric::Fabric;

pub use self::adapter::SimulatedAdapter;
pub use self::datagram::{Datagram, Received};
pub use self::driver::{Driver, DriverEvent, QueuePair, Signal};
pub use self::fault::{Fault, FaultId, Reaction};
pub use self::host::Host;
pub use self::member::Member;
pub use self::record::{Counts, Refusal, Write};
pub use self::rogue::Rogue;
use self::state::{State, Turn};

/// The most events played before other tasks get a turn.
const EVENTS_PER_TURN: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub seed: u64,
    /// The chance that a packet that leaves its node is lost, each way.
    pub loss: f64,
    /// The further chance that a trap is lost.
    pub trap_loss: f64,
    pub hop_latency: Duration,
    /// How long a node works on one SMP.
    pub answer_time: Duration,
    /// The SMPs that a node holds, the one in hand included. It drops any more.
    pub vl15_buffer: u32,
    /// How long a link stays down after a Set has reset it.
    pub training_time: Duration,
    /// Whether, and how often, a node repeats a trap until it is repressed.
    pub trap_repeat: Option<Duration>,
    /// Whether adapters report `PortEvent::LinkChanged`.
    pub link_events: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            loss: 0.0,
            trap_loss: 0.0,
            hop_latency: Duration::from_nanos(100),
            answer_time: Duration::from_micros(1),
            vl15_buffer: 4,
            training_time: Duration::from_millis(10),
            trap_repeat: None,
            link_events: false,
        }
    }
}

/// A handle to one running fabric, which stops when the last handle and adapter are dropped.
#[derive(Clone)]
pub struct Simulator(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    wake: Arc<Notify>,
}

impl Simulator {
    /// Starts in the state that `fabric` describes, LIDs and tables included. It must be called inside a runtime.
    pub fn start(fabric: Fabric, options: Options) -> Self {
        let wake = Arc::new(Notify::new());
        let shared = Arc::new(Shared { state: Mutex::new(State::new(fabric, options)), wake: wake.clone() });
        tokio::spawn(play(Arc::downgrade(&shared), wake));
        Self(shared)
    }

    fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.0.state.lock())
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        state.now = state.now.max(Instant::now());
        let result = change(&mut state);
        state.signal_changes();
        if std::mem::take(&mut state.is_asleep) {
            self.0.wake.notify_one();
        }
        result
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.wake.notify_one();
    }
}

async fn play(shared: Weak<Shared>, wake: Arc<Notify>) {
    while let Some(strong) = shared.upgrade() {
        let now = Instant::now();
        let rest = (0..EVENTS_PER_TURN).find_map(|_| {
            let turn = strong.state.lock().play_next(now);
            match turn {
                Turn::Played => {}
                Turn::Deliver(sink, delivery) => sink(delivery),
                Turn::Rest(until) => return Some(until),
            }
            None
        });
        drop(strong);
        match rest {
            None => tokio::task::yield_now().await,
            Some(None) => wake.notified().await,
            Some(Some(until)) => _ = tokio::time::timeout_at(until, wake.notified()).await,
        }
    }
}
