//! A manager's work as ibsim sees it. ibsim makes one `read` call for each packet, and the kernel counts those, so
//! both managers are timed alike and neither is asked.

use std::time::{Duration, Instant};

use anyhow::ensure;
use weft_tests::{Ibsim, Process};

use crate::usage::{ensure_running, processor_time, read_calls};

const SAMPLING: Duration = Duration::from_millis(2);
/// Packets that are further apart belong to different bursts.
const GAP: Duration = Duration::from_millis(100);
/// A burst of fewer packets is routine polling.
const LEAST_WORK: u64 = 5;
/// A manager is done when it has neither worked on the wire nor computed for this long.
const REST: Duration = Duration::from_secs(3);
const IDLE_PROCESSOR_TIME: Duration = Duration::from_millis(100);
const LIMIT: Duration = Duration::from_secs(900);

#[derive(Debug, PartialEq)]
pub struct Work {
    /// Until the last packet.
    pub time: Duration,
    /// Between two bursts, when the manager computes.
    pub longest_pause: Duration,
    pub packets: u64,
}

/// Times count from the start of the watch.
struct Burst {
    first: Duration,
    last: Duration,
    packets: u64,
}

#[derive(Default)]
struct Bursts(Vec<Burst>);

impl Bursts {
    fn record(&mut self, at: Duration, packets: u64) {
        match self.0.last_mut() {
            _ if packets == 0 => {}
            Some(burst) if at - burst.last < GAP => {
                (burst.last, burst.packets) = (at, burst.packets + packets)
            }
            _ => self.0.push(Burst { first: at, last: at, packets }),
        }
    }

    fn work(&self) -> Option<Work> {
        let working: Vec<&Burst> = self.0.iter().filter(|burst| burst.packets >= LEAST_WORK).collect();
        let time = working.last()?.last;
        Some(Work {
            time,
            longest_pause: working
                .windows(2)
                .map(|pair| pair[1].first - pair[0].last)
                .max()
                .unwrap_or_default(),
            packets: self.0.iter().filter(|burst| burst.last <= time).map(|burst| burst.packets).sum(),
        })
    }
}

pub struct Watch<'a> {
    ibsim: &'a Ibsim,
    start: Instant,
    count: u64,
}

impl<'a> Watch<'a> {
    pub fn start(ibsim: &'a Ibsim) -> anyhow::Result<Self> {
        Ok(Self { ibsim, count: read_calls(&ibsim.process)?, start: Instant::now() })
    }

    pub fn until_rest(mut self, manager: &Process) -> anyhow::Result<Work> {
        let mut bursts = Bursts::default();
        let (mut checked, mut used) = (Duration::ZERO, processor_time(manager)?);
        loop {
            let (count, now) = (read_calls(&self.ibsim.process)?, self.start.elapsed());
            bursts.record(now, count - std::mem::replace(&mut self.count, count));
            if now - checked >= REST {
                ensure_running(manager)?;
                ensure!(now < LIMIT, "the manager did not finish in {LIMIT:?}");
                let before = std::mem::replace(&mut used, processor_time(manager)?);
                let finished = bursts.work().filter(|work| work.time < checked);
                if let Some(work) = finished.filter(|_| used - before < IDLE_PROCESSOR_TIME) {
                    return Ok(work);
                }
                checked = now;
            }
            std::thread::sleep(SAMPLING);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polling_neither_splits_a_pause_nor_prolongs_the_work() {
        let (mut bursts, at) = (Bursts::default(), Duration::from_millis);
        bursts.record(at(5), 1);
        assert_eq!(bursts.work(), None);
        for (time, packets) in [(10, 200), (50, 3), (90, 0), (500, 1), (1050, 300), (1060, 1), (2000, 2)] {
            bursts.record(at(time), packets);
        }
        assert_eq!(bursts.work(), Some(Work { time: at(1060), longest_pause: at(1000), packets: 506 }));
    }
}
