//! Keeps links that go down again and again out of routes, for longer each time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use weft_fabric::PortKey;

/// A cable that is reseated, or a switch that is rebooted twice, is not flapping.
const TOLERATED: u32 = 2;
const FIRST_HOLD: Duration = Duration::from_secs(10);
/// The longest hold, and the calm after which a link starts afresh.
const MEMORY: Duration = Duration::from_secs(600);
const ERROR_HOLD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Flaps {
    /// How often each link went down, and when it last did.
    downs: BTreeMap<PortKey, (u32, Instant)>,
    holds: BTreeMap<PortKey, Instant>,
    /// Links that the SM itself is taking down.
    excused: BTreeSet<PortKey>,
}

impl Flaps {
    pub fn excuse(&mut self, link: PortKey) {
        self.excused.insert(link);
    }

    pub fn went_down(&mut self, link: PortKey, now: Instant) {
        if self.excused.remove(&link) {
            return;
        }
        let earlier =
            self.downs.get(&link).filter(|(_, last)| now - *last < MEMORY).map_or(0, |&(count, _)| count);
        self.downs.insert(link, (earlier + 1, now));
        if let Some(doublings) = earlier.checked_sub(TOLERATED) {
            self.hold(link, now + (FIRST_HOLD * (1 << doublings.min(8))).min(MEMORY));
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

    /// One end of each link that is held.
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
        self.downs.retain(|_, (_, last)| now - *last < MEMORY);
        self.holds.len() < before
    }
}

#[cfg(test)]
mod tests {
    use weft_mad::{NodeGuid, PortNumber};

    use super::*;

    #[test]
    fn holds_begin_at_the_third_fall_then_double_and_end_after_a_calm() {
        let (mut flaps, start) = (Flaps::default(), Instant::now());
        let link = PortKey { node: NodeGuid(1), number: PortNumber(1) };
        flaps.excuse(link);
        let holds = [0, 100, 200, 300, 400, 500, 1200].map(|seconds| {
            let now = start + Duration::from_secs(seconds);
            flaps.release(now);
            flaps.went_down(link, now);
            flaps.next_release().map_or(0, |until| (until - now).as_secs())
        });
        assert_eq!(holds, [0, 0, 0, 10, 20, 40, 0]);
    }
}
