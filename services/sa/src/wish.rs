//! Selectors: what a request asks of an MTU, a rate or a packet lifetime.

use std::fmt;
use std::iter::from_fn;

use weft_fabric::Policy;
use weft_mad::sa::{MemberRecord, PathRecord, Query, Selector};
use weft_mad::{Mtu, Rate, Status};

/// Values that have an order, which is not always that of their codes.
pub trait Scale: Copy {
    fn magnitude(self) -> u32;
    fn next_lower(self) -> Option<Self>;

    /// This value, and then all lower ones.
    fn descending(self) -> impl Iterator<Item = Self> {
        // `successors` works one value ahead, and nearly every caller stops at the first.
        let (mut value, mut is_first) = (self, true);
        from_fn(move || {
            if !std::mem::take(&mut is_first) {
                value = value.next_lower()?;
            }
            Some(value)
        })
    }
}

impl Scale for Mtu {
    fn magnitude(self) -> u32 {
        self.0.into()
    }

    fn next_lower(self) -> Option<Self> {
        (self > Self::BYTES_256).then(|| Self(self.0 - 1))
    }
}

impl Scale for Rate {
    fn magnitude(self) -> u32 {
        self.megabits()
    }

    fn next_lower(self) -> Option<Self> {
        Self::all().filter(|rate| rate.megabits() < self.megabits()).max_by_key(|rate| rate.megabits())
    }
}

/// `top` and the slower rates, as far as the policy allows them. It caps the code and not the speed, since an old
/// driver refuses each code that came after it, however slow.
pub fn rates_from(top: Rate, policy: &Policy) -> impl Iterator<Item = Rate> + use<> {
    let highest = policy.max_rate;
    top.descending().filter(move |rate| highest.is_none_or(|highest| rate.0 <= highest.0))
}

/// A packet lifetime.
impl Scale for u8 {
    fn magnitude(self) -> u32 {
        self.into()
    }

    fn next_lower(self) -> Option<Self> {
        self.checked_sub(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wish<T> {
    pub selector: Selector,
    pub value: T,
}

impl<T: Scale> Wish<T> {
    fn new(is_given: bool, selector: Selector, value: T) -> Self {
        Self { selector: if is_given { selector } else { Selector::BEST }, value }
    }

    #[inline]
    pub fn admits(self, actual: T) -> bool {
        match self.selector {
            Selector::GREATER => actual.magnitude() > self.value.magnitude(),
            Selector::LESS => actual.magnitude() < self.value.magnitude(),
            Selector::EXACTLY => actual.magnitude() == self.value.magnitude(),
            _ => true,
        }
    }

    /// The highest value up to `limit` that it admits.
    #[inline]
    pub fn within(self, limit: T) -> Option<T> {
        limit.descending().find(|&value| self.admits(value))
    }
}

impl<T: fmt::Display> fmt::Display for Wish<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.selector, self.value)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Wishes {
    pub mtu: Wish<Mtu>,
    pub rate: Wish<Rate>,
    pub packet_life: Wish<u8>,
}

/// A selector counts only if the mask names both it and its value.
macro_rules! wishes_of {
    ($($record:ty),*) => {$(
        impl TryFrom<&Query<$record>> for Wishes {
            type Error = Status;

            #[inline]
            fn try_from(query: &Query<$record>) -> Result<Self, Status> {
                type R = $record;
                let record = &query.record;
                let has_mtu = query.has(&R::MTU_SELECTOR) && query.has(&R::MTU);
                let has_rate = query.has(&R::RATE_SELECTOR) && query.has(&R::RATE);
                let has_life = query.has(&R::PACKET_LIFE_SELECTOR) && query.has(&R::PACKET_LIFE);
                let mtu = Wish::new(has_mtu, record.mtu_selector(), record.mtu());
                let rate = Wish::new(has_rate, record.rate_selector(), record.rate());
                let packet_life = Wish::new(has_life, record.packet_life_selector(), record.packet_life());
                let names_nothing = mtu.selector != Selector::BEST && mtu.value.bytes().is_none()
                    || rate.selector != Selector::BEST && rate.value.megabits() == 0;
                if names_nothing { Err(Status::INVALID_REQUEST) } else { Ok(Self { mtu, rate, packet_life }) }
            }
        }
    )*};
}
wishes_of!(PathRecord, MemberRecord);
