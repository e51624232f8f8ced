//! What the ports have counted, and what that says of their cables.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};
use weft_fabric::PortKey;
use weft_mad::{Counter, CounterSet, CounterValues};

/// A clone is free, and does not change.
#[derive(Clone, Default)]
pub struct Counters {
    /// Packed, since most counters are 0 and there are as many of these as ports.
    ports: OrdMap<PortKey, Arc<[u8]>>,
    /// The last that has ended under this worker.
    pub round: Option<Round>,
    /// That one and those before it, oldest first.
    pub rounds: Vector<Round>,
}

/// One reading of every port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Round {
    pub ended: SystemTime,
    pub duration: Duration,
    pub ports_read: usize,
    pub ports_unread: usize,
    /// How much each counter has risen on the whole fabric, since this worker started.
    pub rises: CounterValues,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PortCounts {
    /// What the port showed when it was first read, and all that it has counted since.
    pub totals: CounterValues,
    /// The counters that the port has.
    pub offered: CounterSet,
    /// Those that were found stuck at their limit, so that their totals are too low.
    pub saturated: CounterSet,
    /// The latest, oldest first.
    pub samples: Vec<Sample>,
    /// What the port shows.
    shown: CounterValues,
    /// In milliseconds on the monitor's clock. `None` if the next reading makes no sample.
    read_at: Option<u64>,
}

/// From one reading to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub milliseconds: u64,
    pub rises: CounterValues,
}

/// A cable that its counters speak against.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ailment {
    /// The end that counted most comes first.
    pub ends: [PortKey; 2],
    pub kind: AilmentKind,
    /// As it was when the verdict fell, so that a problem's message holds still.
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AilmentKind {
    Damage,
    /// It is sound, and packets are dropped because they wait too long for it.
    Congestion,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Sound,
    Congested,
    /// Too few for an ailment.
    Errors,
    Dropping,
    Failing,
}

impl Round {
    /// What the whole fabric has counted since the end of an `earlier` round.
    pub fn since(&self, earlier: &Self) -> Sample {
        let mut rises = self.rises;
        Counter::all()
            .for_each(|counter| rises[counter] = rises[counter].saturating_sub(earlier.rises[counter]));
        Sample {
            milliseconds: self.ended.duration_since(earlier.ended).unwrap_or_default().as_millis() as u64,
            rises,
        }
    }
}

impl Counters {
    /// Six hours, at the usual interval.
    const INTERVALS_KEPT: usize = 720;

    pub(crate) fn end_round(&mut self, round: Round) {
        if self.rounds.len() > Self::INTERVALS_KEPT {
            self.rounds.pop_front();
        }
        self.rounds.push_back(round);
        self.round = Some(round);
    }

    /// The worst first and, among the sound, the busiest.
    pub fn ranked(
        &self,
        ailments: &[Ailment],
        is_wanted: impl Fn(PortKey) -> bool,
    ) -> Vec<(PortKey, Condition)> {
        let verdicts = ailments.iter().flat_map(|ailment| match ailment.kind {
            AilmentKind::Damage => ailment.ends.map(|end| (end, Condition::Failing)),
            AilmentKind::Congestion => [(ailment.ends[0], Condition::Dropping); 2],
        });
        let verdicts = BTreeMap::from_iter(verdicts);
        let rank = |port| {
            let counts = self.get(port)?;
            let window = counts.window();
            let condition = match verdicts.get(&port) {
                Some(&verdict) => verdict,
                None if window.cable_errors() > 0 => Condition::Errors,
                None if counts.is_congested() => Condition::Congested,
                None => Condition::Sound,
            };
            let weights = [Counter::TransmitDiscards, Counter::TransmitWait, Counter::TransmitData]
                .map(|it| window.rises[it]);
            Some((Reverse((condition, window.cable_errors(), weights)), port))
        };
        let mut ranks = Vec::from_iter(self.ports().filter(|&port| is_wanted(port)).filter_map(rank));
        ranks.sort_unstable();
        ranks.into_iter().map(|(Reverse((condition, ..)), port)| (port, condition)).collect()
    }

    pub fn get(&self, port: PortKey) -> Option<PortCounts> {
        postcard::from_bytes(self.ports.get(&port)?).ok()
    }

    pub fn ports(&self) -> impl Iterator<Item = PortKey> {
        self.ports.keys().copied()
    }

    /// The bytes that the ports' counts take.
    pub fn size(&self) -> usize {
        self.ports.values().map(|packed| packed.len()).sum()
    }

    pub(crate) fn set(&mut self, port: PortKey, counts: Option<&PortCounts>) {
        match counts {
            Some(counts) => {
                self.ports.insert(port, postcard::to_stdvec(counts).expect("it has only numbers").into())
            }
            None => self.ports.remove(&port),
        };
    }
}

impl PortCounts {
    /// The window over which rates are taken and cables are judged.
    pub const SAMPLES: usize = 10;

    /// Takes a reading, and returns how much each counter has risen. One that fell was cleared, by someone else or by a
    /// reboot, and has counted from 0. Each is judged alone, since a tool may clear only some.
    pub(crate) fn take(&mut self, shown: CounterValues, offered: CounterSet, now: u64) -> CounterValues {
        let mut rises = CounterValues::default();
        for counter in offered.iter() {
            rises[counter] = shown[counter].checked_sub(self.shown[counter]).unwrap_or(shown[counter]);
        }
        let is_first = self.offered.is_empty();
        (self.totals, self.shown, self.offered) = (self.totals.plus(&rises), shown, offered);
        if let Some(before) = self.read_at.replace(now) {
            self.samples.drain(..self.samples.len().saturating_sub(Self::SAMPLES - 1));
            self.samples.push(Sample { milliseconds: now.saturating_sub(before).max(1), rises });
        }
        if is_first { CounterValues::default() } else { rises }
    }

    pub(crate) fn note_cleared(&mut self, counter: Counter) {
        self.shown[counter] = 0;
    }

    /// With the totals alone: after a time without a link, or for another worker, whose clock is another.
    #[must_use]
    pub(crate) fn interrupted(self) -> Self {
        Self { samples: Vec::new(), read_at: None, ..self }
    }

    /// All its samples as one.
    pub fn window(&self) -> Sample {
        Sample::sum(&self.samples)
    }

    /// Whether it spent the last interval waiting more than sending. That is no fault: some receiver is busy.
    fn is_congested(&self) -> bool {
        self.samples.last().is_some_and(|last| {
            last.rises[Counter::TransmitWait] > last.rises[Counter::TransmitData].max(last.milliseconds)
        })
    }
}

impl Sample {
    pub fn sum(samples: &[Self]) -> Self {
        let add = |sum: Self, next: &Self| Self {
            milliseconds: sum.milliseconds + next.milliseconds,
            rises: sum.rises.plus(&next.rises),
        };
        samples.iter().fold(Self::default(), add)
    }

    pub fn per_second(&self, counter: Counter) -> f64 {
        self.rises[counter] as f64 * 1000.0 / self.milliseconds.max(1) as f64
    }

    /// For a counter of words, which have four bytes.
    pub fn bits_per_second(&self, counter: Counter) -> f64 {
        self.per_second(counter) * 32.0
    }

    /// One wrong bit may count both as a symbol error and as a packet with an error.
    pub fn bit_errors(&self) -> u64 {
        self.rises[Counter::SymbolErrors].max(self.rises[Counter::ReceiveErrors])
    }

    /// The times that errors came so thick that the link had to recover.
    pub fn bursts(&self) -> u64 {
        self.rises[Counter::LinkRecoveries].saturating_add(self.rises[Counter::IntegrityErrors])
    }

    /// The errors that point at the port's own cable.
    pub fn cable_errors(&self) -> u64 {
        self.bit_errors().saturating_add(self.bursts())
    }

    /// The share of wrong bits, on a link of `megabits` a second.
    pub fn error_rate(&self, megabits: u32) -> f64 {
        self.bit_errors() as f64 / (f64::from(megabits.max(1)) * 1000.0 * self.milliseconds.max(1) as f64)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// A clear that the next reading cannot show, since the counter is back above its old value, is left out.
        #[test]
        fn totals_count_everything_once_whoever_clears_some_counters(
            steps in prop::collection::vec(([0..50u64, 0..50u64], any::<[bool; 2]>()), 1..30),
        ) {
            let (mut counts, mut port, mut truth) = (PortCounts::default(), CounterValues::default(), [0; 2]);
            for (now, (rises, clears)) in (0..).zip(steps) {
                for index in 0..2 {
                    let is_cleared = clears[index] && rises[index] < port.0[index];
                    port.0[index] = rises[index] + if is_cleared { 0 } else { port.0[index] };
                    truth[index] += rises[index];
                }
                counts.take(port, Counter::all().collect(), now);
                prop_assert_eq!(&counts.totals.0[..2], &truth);
                prop_assert!(counts.samples.len() <= PortCounts::SAMPLES);
            }
        }
    }
}
