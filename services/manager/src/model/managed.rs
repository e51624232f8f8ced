//! Tells whether a device holds the fields that the SM decides.

use std::sync::LazyLock;

use weft_fabric::model::Acknowledged;
use weft_mad::{Field, Layout, SwitchInfo};

pub static SWITCH_INFO: Managed<SwitchInfo> = Managed(LazyLock::new(|| {
    Managed::mask_of(&[SwitchInfo::LINEAR_FDB_TOP, SwitchInfo::LIFE_TIME, SwitchInfo::MULTICAST_FDB_TOP])
}));

/// The fields of an attribute that the SM decides, as a mask.
pub struct Managed<L>(pub(super) LazyLock<L>);

impl<L: Layout> Managed<L> {
    pub(super) fn mask_of(fields: &[Field]) -> L {
        let (mut ones, mut mask) = (L::default(), L::default());
        ones.bytes_mut().fill(0xFF);
        fields.iter().for_each(|field| field.copy(ones.bytes(), mask.bytes_mut()));
        mask
    }

    /// `value` with every other field cleared.
    pub fn only(&self, mut value: L) -> L {
        value.bytes_mut().iter_mut().zip(self.0.bytes()).for_each(|(byte, mask)| *byte &= mask);
        value
    }

    pub fn agree(&self, one: &L, other: &L) -> bool {
        let pairs = one.bytes().iter().zip(other.bytes());
        pairs.zip(self.0.bytes()).fold(0, |differing, ((one, other), mask)| differing | (one ^ other) & mask)
            == 0
    }

    /// What a device is taken to hold: what it shows or, while it shows what it did then, what it acknowledged.
    pub fn held(&self, mut shown: L, acknowledged: Option<&Acknowledged<L>>) -> L {
        if let Some(acknowledged) =
            acknowledged.filter(|acknowledged| self.agree(&shown, &acknowledged.shown))
        {
            let pairs = shown.bytes_mut().iter_mut().zip(acknowledged.sent.bytes());
            pairs.zip(self.0.bytes()).for_each(|((held, sent), mask)| *held = *held & !mask | sent & mask);
        }
        shown
    }

    /// What to remember of a Set whose reply was `shown`.
    pub fn acknowledged(&self, sent: L, shown: L) -> Option<Acknowledged<L>> {
        (!self.agree(&sent, &shown)).then_some(Acknowledged { sent, shown })
    }
}
