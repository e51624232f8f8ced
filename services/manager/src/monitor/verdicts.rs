//! Which cables the counters speak against. A verdict comes from a rate over a window, and belongs to both ends.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;
use weft_fabric::{Fabric, PortKey};
use weft_mad::Counter;

use crate::values::counters::{Ailment, AilmentKind, Counters, Sample};

/// Fewer in a window say nothing, however slow the link.
const FEWEST_ERRORS: u64 = 10;
const FEWEST_DROPS: u64 = 100;
/// Some errors need traffic, and so stop once routes avoid the cable. That must not bring the routes back at once.
const PROBATION: Duration = Duration::from_secs(3600);

pub struct Verdicts {
    error_rate: f64,
    /// Oldest first, each with the last time that the counters bore it out.
    standing: Vec<(Ailment, Instant)>,
    suspects: BTreeSet<PortKey>,
}

impl Verdicts {
    pub fn new(inherited: Vec<Ailment>, error_rate: f64, now: Instant) -> Self {
        let standing = inherited.into_iter().map(|ailment| (ailment, now)).collect();
        Self { error_rate, standing, suspects: BTreeSet::new() }
    }

    pub fn suspect(&mut self, port: PortKey) {
        self.suspects.insert(port);
    }

    /// After a round. A link that has been down starts afresh, since its cable may be another.
    pub fn judge(&mut self, fabric: &Fabric, counters: &Counters, now: Instant) -> Vec<Ailment> {
        let samples = |port| counters.get(port).map(|counts| counts.samples).unwrap_or_default();
        let peer = |port| Some(fabric.key(fabric.port(fabric.find_port(port)?).peer?));
        let error_rate = self.error_rate;
        let examine = |near: PortKey| {
            let (far, megabits) = (peer(near)?, fabric.rate(fabric.find_port(near)?)?.megabits());
            examine([near, far].map(|end| (end, samples(end))), megabits, error_rate)
        };
        let mut judged = BTreeSet::new();
        self.standing.retain_mut(|(ailment, confirmed)| {
            let has_fallen =
                |&end: &PortKey| samples(end).last().is_some_and(|it| it.rises[Counter::LinkDowns] > 0);
            if peer(ailment.ends[0]) != Some(ailment.ends[1]) || ailment.ends.iter().any(has_fallen) {
                return false;
            }
            match (ailment.kind, examine(ailment.ends[0])) {
                (kind, Some(found)) if found.kind == kind => *confirmed = now,
                (AilmentKind::Damage, _) if now - *confirmed < PROBATION => {}
                _ => return false,
            }
            judged.extend(ailment.ends);
            true
        });
        for port in std::mem::take(&mut self.suspects) {
            if let Some(found) = examine(port).filter(|_| !judged.contains(&port)) {
                judged.extend(found.ends);
                self.standing.push((found, now));
            }
        }
        self.standing.iter().map(|(ailment, _)| ailment.clone()).collect()
    }
}

fn examine(ends: [(PortKey, Vec<Sample>); 2], megabits: u32, error_rate: f64) -> Option<Ailment> {
    let worst = |measure: fn(&Sample) -> u64| {
        let spells = (0..2).filter_map(|index| Some((index, spell(&ends[index].1, measure)?)));
        let (index, spell) = spells.max_by_key(|(_, spell)| measure(spell))?;
        Some(([ends[index].0, ends[1 - index].0], spell, spell.milliseconds.div_ceil(1000)))
    };
    let damage = worst(Sample::cable_errors).and_then(|(ends, spell, seconds)| {
        let (errors, bursts, rate) = (spell.bit_errors(), spell.bursts(), spell.error_rate(megabits));
        let evidence = if errors >= FEWEST_ERRORS && rate > error_rate {
            format!("{errors} errors in {seconds} s, a bit error rate of {rate:.0e} where {error_rate:e} is allowed")
        } else {
            (bursts >= FEWEST_ERRORS).then(|| format!("{bursts} bursts of errors in {seconds} s"))?
        };
        Some(Ailment { ends, kind: AilmentKind::Damage, evidence })
    });
    damage.or_else(|| {
        let (ends, spell, seconds) = worst(|sample| sample.rises[Counter::TransmitDiscards])?;
        let drops = spell.rises[Counter::TransmitDiscards];
        let evidence = format!("{drops} packets in {seconds} s");
        (drops >= FEWEST_DROPS).then_some(Ailment { ends, kind: AilmentKind::Congestion, evidence })
    })
}

/// The samples from the first in which `measure` rose, as one, provided that it rose in two. One is a knock on the
/// cable. What came before the link last fell does not count, nor do the errors of its training.
fn spell(samples: &[Sample], measure: fn(&Sample) -> u64) -> Option<Sample> {
    let steady = samples.rsplit(|sample| sample.rises[Counter::LinkDowns] > 0).next()?;
    let mut rises = (0..steady.len()).filter(|&index| measure(&steady[index]) > 0);
    let first = rises.next()?;
    rises.next().map(|_| Sample::sum(&steady[first..]))
}

#[cfg(test)]
mod tests {
    use weft_mad::{NodeGuid, PortNumber};

    use super::*;

    /// For the rises of one counter, 30 s apart. `None` is a fall of the link.
    fn verdict(counter: Counter, rises: &[Option<u64>], gigabits: u32) -> Option<AilmentKind> {
        let sample = |rise: &Option<u64>| {
            let mut sample = Sample { milliseconds: 30_000, ..Sample::default() };
            (sample.rises[counter], sample.rises[Counter::LinkDowns]) =
                (rise.unwrap_or(9999), rise.is_none().into());
            sample
        };
        let end = |node| PortKey { node: NodeGuid(node), number: PortNumber(1) };
        let found = examine(
            [(end(1), Vec::new()), (end(2), rises.iter().map(sample).collect())],
            gigabits * 1000,
            1e-12,
        )?;
        assert_eq!(found.ends, [end(2), end(1)]);
        Some(found.kind)
    }

    #[test]
    fn the_same_errors_condemn_a_slow_link_and_not_a_fast_one() {
        let rises = [Some(0), Some(8), Some(8)];
        assert_eq!(verdict(Counter::SymbolErrors, &rises, 200), Some(AilmentKind::Damage));
        assert_eq!(verdict(Counter::SymbolErrors, &rises, 400), None);
        assert_eq!(verdict(Counter::LinkRecoveries, &rises, 400), Some(AilmentKind::Damage));
    }

    #[test]
    fn one_knock_a_training_and_another_links_errors_condemn_nothing() {
        assert_eq!(verdict(Counter::SymbolErrors, &[Some(0), Some(50_000), Some(0)], 200), None);
        assert_eq!(verdict(Counter::SymbolErrors, &[Some(500), None, Some(500)], 200), None);
        assert_eq!(verdict(Counter::SymbolErrors, &[Some(2), Some(2)], 10), None);
        assert_eq!(verdict(Counter::RemotePhysicalErrors, &[Some(500), Some(500)], 200), None);
    }

    #[test]
    fn waiting_is_no_ailment_and_dropping_is_no_damage() {
        assert_eq!(verdict(Counter::TransmitWait, &[Some(1 << 30); 3], 200), None);
        assert_eq!(verdict(Counter::TransmitDiscards, &[Some(60); 2], 200), Some(AilmentKind::Congestion));
    }
}
