//! What hosts notice while something happens to their fabric or its manager.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{JoinHandle, sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::manager::Kind;
use crate::ping::{Pinger, retry};
use crate::rdma_cm;
use crate::rig::{HOSTS, NEWCOMER, RECEIVER, Rig, SENDER};
use crate::traffic::{NoTraffic, PATIENCE};

/// How long traffic must have flowed before a disturbance counts as over.
const STEADY: Duration = Duration::from_secs(1);
const PING_INTERVAL: Duration = Duration::from_millis(10);
/// Also the time that ARP and the SA each have to answer, before another neighbour is tried.
const RESOLVE_INTERVAL: Duration = Duration::from_millis(50);

/// What the hosts noticed of one event.
#[derive(Clone)]
pub struct Cost {
    pub event: &'static str,
    /// The manager that had the fabric afterwards.
    pub manager: Kind,
    pub pings_lost: usize,
    pub longest_resolution: Duration,
}

impl Rig {
    /// Runs `act` while one host pings and another keeps resolving new neighbours. Both must recover, all other
    /// traffic must pass afterwards, and no host may get another LID.
    pub fn disturb(
        &mut self,
        event: &'static str,
        manager: Kind,
        act: impl FnOnce(&mut Self),
    ) -> anyhow::Result<Cost> {
        let lids = HOSTS.map(|host| self.lid(host));
        let (pings, resolutions) = (Probe::start(keep_pinging), Probe::start(keep_resolving));
        let wait_until_steady = |moment| {
            pings.wait_until_steady(&format!("the running ping fails {moment} {event:?}"))?;
            resolutions.wait_until_steady(&format!("new neighbours do not resolve {moment} {event:?}"))
        };
        wait_until_steady("before")?;
        act(self);
        wait_until_steady("after")?;
        let cost =
            Cost { event, manager, pings_lost: pings.finish(), longest_resolution: resolutions.finish() };
        self.costs.push(cost.clone());
        self.check_traffic()?;
        ensure!(HOSTS.map(|host| self.lid(host)) == lids, "a host has another LID after {event:?}");
        Ok(cost)
    }
}

/// A thread that tries one thing again and again.
struct Probe<T> {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<T>>,
}

#[derive(Default)]
struct Progress {
    is_over: AtomicBool,
    /// When the present run of successes began.
    good_since: Mutex<Option<Instant>>,
}

impl Progress {
    /// Notes how the last try went, and says whether to go on.
    fn report(&self, is_good: bool) -> bool {
        let mut since = self.good_since.lock().expect("no holder panics");
        *since = since.or_else(|| Some(Instant::now())).filter(|_| is_good);
        !self.is_over.load(Ordering::Relaxed)
    }
}

impl<T: Send + 'static> Probe<T> {
    fn start(work: fn(&Progress) -> T) -> Self {
        let progress = Arc::new(Progress::default());
        Self { progress: progress.clone(), thread: Some(spawn(move || work(&progress))) }
    }

    fn wait_until_steady(&self, failure: &str) -> Result<(), NoTraffic> {
        let start = Instant::now();
        let is_steady = || {
            let since = *self.progress.good_since.lock().expect("no holder panics");
            since.is_some_and(|since| since.max(start).elapsed() >= STEADY)
        };
        retry(PATIENCE, || {}, is_steady).then_some(()).ok_or_else(|| NoTraffic(failure.to_owned()))
    }

    fn finish(mut self) -> T {
        self.halt().expect("the probe ran to its end")
    }
}

impl<T> Probe<T> {
    fn halt(&mut self) -> Option<T> {
        self.progress.is_over.store(true, Ordering::Relaxed);
        self.thread.take()?.join().ok()
    }
}

impl<T> Drop for Probe<T> {
    fn drop(&mut self) {
        self.halt();
    }
}

/// Returns how many pings were never answered.
fn keep_pinging(progress: &Progress) -> usize {
    /// A ping that is this many behind counts as a failure, though its answer may yet come.
    const LATE: u16 = 20;
    let (pinger, mut unanswered) = (Pinger::new(SENDER, RECEIVER.ipv4()), BTreeSet::new());
    for sequence in 0..u16::MAX {
        pinger.send(sequence, 56);
        unanswered.insert(sequence);
        sleep(PING_INTERVAL);
        pinger.replies().for_each(|reply| _ = unanswered.remove(&reply));
        if !progress.report(sequence >= LATE && !unanswered.contains(&(sequence - LATE))) {
            break;
        }
    }
    sleep(PING_INTERVAL * LATE.into());
    pinger.replies().for_each(|reply| _ = unanswered.remove(&reply));
    unanswered.len()
}

/// Returns the longest time from wanting a neighbour until its address and route were resolved.
fn keep_resolving(progress: &Progress) -> Duration {
    let (mut longest, mut wanted_at) = (Duration::ZERO, None);
    loop {
        let start = Instant::now();
        let since = *wanted_at.get_or_insert(start);
        let is_resolved = rdma_cm::resolve(NEWCOMER, RECEIVER.unused_address(), RESOLVE_INTERVAL).is_ok();
        if is_resolved {
            (longest, wanted_at) = (longest.max(since.elapsed()), None);
        }
        if !progress.report(is_resolved) {
            return longest;
        }
        sleep(RESOLVE_INTERVAL.saturating_sub(start.elapsed()));
    }
}
