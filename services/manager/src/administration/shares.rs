//! Tells a host that floods the SA with lookups from hosts that are merely busy.

use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;
use weft_mad::Lid;

const PERIOD: Duration = Duration::from_millis(100);
/// Any requester may have this many lookups in a period.
const ALLOWANCE: u32 = 256;
/// And this many times as many as the others have, on average.
const EXCESS: u32 = 8;

#[derive(Default)]
pub struct Shares {
    /// The end of this period.
    until: Option<Instant>,
    counts: FxHashMap<Lid, u32>,
    total: u32,
    /// Whether several asked in the last period.
    was_shared: bool,
}

impl Shares {
    /// Counts a lookup, and says whether its requester is within its share. One that is alone always is.
    pub fn admit(&mut self, requester: Lid, now: Instant) -> bool {
        if self.until.is_none_or(|until| until <= now) {
            self.was_shared = self.counts.len() > 1;
            (self.until, self.total) = (Some(now + PERIOD), 0);
            self.counts.clear();
        }
        let count = self.counts.entry(requester).or_default();
        *count += 1;
        self.total += 1;
        let (own, others) = (*count, self.counts.len() as u32 - 1);
        let is_alone = others == 0 && !self.was_shared;
        own <= ALLOWANCE || is_alone || own <= EXCESS * ((self.total - own) / others.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_requester_that_far_outdoes_the_others_is_held_back() {
        let (mut shares, now) = (Shares::default(), Instant::now());
        assert!((0..10_000).all(|_| shares.admit(Lid(1), now)));
        assert!(shares.admit(Lid(2), now) && !shares.admit(Lid(1), now));
        assert!((0..10_000).all(|turn| shares.admit(Lid(turn % 2), now + PERIOD)));
        assert_eq!(
            (0..10_000).filter(|_| shares.admit(Lid(1), now + 2 * PERIOD)).count(),
            ALLOWANCE as usize
        );
        assert!((0..10_000).all(|_| shares.admit(Lid(1), now + 3 * PERIOD)));
    }
}
