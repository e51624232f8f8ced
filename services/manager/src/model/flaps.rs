//! Keeps links that go down again and again, and switches that reboot, out of routes, for longer each time.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use tokio::time::Instant;
use weft_fabric::PortKey;
use weft_mad::PortNumber;

/// A cable that is reseated, or a switch that is rebooted twice, is not flapping.
const TOLERATED: u32 = 2;
const FIRST_HOLD: Duration = Duration::from_secs(10);
/// The longest hold, and the calm after which a link starts afresh.
const MEMORY: Duration = Duration::from_secs(600);
const ERROR_HOLD: Duration = Duration::from_secs(60);

/// A link goes by the lower of its two ends, and a switch by its port 0.
#[derive(Clone, Default)]
pub struct Flaps {
    histories: BTreeMap<PortKey, History>,
    holds: BTreeMap<PortKey, Instant>,
    /// Links that the SM itself is taking down.
    excused: BTreeSet<PortKey>,
    /// What was seen since `count`: both ends of links that fell, and end ports that have lost their LID.
    falls: BTreeSet<[PortKey; 2]>,
    reboots: BTreeSet<PortKey>,
}

#[derive(Clone, Copy)]
struct History {
    falls: u32,
    last: Instant,
    far_end: PortKey,
}

impl Flaps {
    pub fn excuse(&mut self, [one, other]: [PortKey; 2]) {
        self.excused.insert(one.min(other));
    }

    pub fn saw_fall(&mut self, [one, other]: [PortKey; 2]) {
        self.falls.insert([one.min(other), one.max(other)]);
    }

    pub fn saw_reboot(&mut self, end_port: PortKey) {
        self.reboots.insert(end_port);
    }

    /// Counts what was seen. A reboot takes the blame for the last fall of each of its node's links.
    pub fn count(&mut self, now: Instant) {
        for [link, far_end] in take(&mut self.falls) {
            if !self.excused.remove(&link) {
                self.fell(link, far_end, now);
            }
        }
        let reboots = take(&mut self.reboots);
        let mut switches = BTreeSet::new();
        for (link, history) in
            self.histories.iter_mut().filter(|(link, _)| link.number != PortNumber::MANAGEMENT)
        {
            let ends = [*link, history.far_end];
            let own_ports = ends.map(|end| PortKey { number: PortNumber::MANAGEMENT, ..end });
            if history.falls > 0 && ends.iter().chain(&own_ports).any(|port| reboots.contains(port)) {
                switches.extend(own_ports.into_iter().filter(|port| reboots.contains(port)));
                history.falls -= 1;
                if history.falls == TOLERATED {
                    self.holds.remove(link);
                }
            }
        }
        switches.into_iter().for_each(|switch| self.fell(switch, switch, now));
    }

    fn fell(&mut self, subject: PortKey, far_end: PortKey, now: Instant) {
        let earlier =
            self.histories.get(&subject).filter(|it| now - it.last < MEMORY).map_or(0, |it| it.falls);
        self.histories.insert(subject, History { falls: earlier + 1, last: now, far_end });
        if let Some(doublings) = earlier.checked_sub(TOLERATED) {
            self.hold(subject, now + (FIRST_HOLD * (1 << doublings.min(8))).min(MEMORY));
        }
    }

    /// Says whether the link was not held before.
    pub fn reports_errors(&mut self, port: PortKey, now: Instant) -> bool {
        let is_new = !self.holds.contains_key(&port);
        self.hold(port, now + ERROR_HOLD);
        is_new
    }

    fn hold(&mut self, port: PortKey, until: Instant) {
        self.holds.entry(port).and_modify(|end| *end = until.max(*end)).or_insert(until);
    }

    /// One end of each link, and port 0 of each switch, that is held.
    pub fn held(&self) -> impl Iterator<Item = PortKey> {
        self.holds.keys().copied()
    }

    pub fn next_release(&self) -> Option<Instant> {
        self.holds.values().min().copied()
    }

    /// Says whether a hold has ended.
    pub fn release(&mut self, now: Instant) -> bool {
        let before = self.holds.len();
        self.holds.retain(|_, until| *until > now);
        self.histories.retain(|_, history| now - history.last < MEMORY);
        self.holds.len() < before
    }
}

#[cfg(test)]
mod tests {
    use weft_mad::NodeGuid;

    use super::*;

    fn port(node: u64, number: u8) -> PortKey {
        PortKey { node: NodeGuid(node), number: PortNumber(number) }
    }

    #[test]
    fn holds_begin_at_the_third_fall_then_double_and_end_after_a_calm() {
        let (mut flaps, start, link) = (Flaps::default(), Instant::now(), [port(1, 1), port(2, 1)]);
        flaps.excuse(link);
        let holds = [0, 100, 200, 300, 400, 500, 1200].map(|seconds| {
            let now = start + Duration::from_secs(seconds);
            flaps.release(now);
            flaps.saw_fall(link);
            flaps.count(now);
            flaps.next_release().map_or(0, |until| (until - now).as_secs())
        });
        assert_eq!(holds, [0, 0, 0, 10, 20, 40, 0]);
    }

    #[test]
    fn reboots_count_against_a_switch_and_against_no_cable_or_host() {
        let (mut flaps, switch, host) = (Flaps::default(), port(5, 0), port(9, 1));
        for _ in 0..3 {
            [[port(1, 1), port(5, 1)], [port(5, 2), port(7, 1)], [port(1, 2), host]]
                .into_iter()
                .for_each(|link| flaps.saw_fall(link));
            flaps.count(Instant::now());
            [switch, host].into_iter().for_each(|port| flaps.saw_reboot(port));
            flaps.count(Instant::now());
        }
        assert_eq!(Vec::from_iter(flaps.held()), [switch]);
    }
}
