//! What the fabric should hold, as pure functions of what it holds, of policy and of the LID map.

pub mod lids;
pub mod links;
pub mod ports;
pub mod switches;

use std::sync::LazyLock;

use weft_fabric::model::Acknowledged;
use weft_mad::{Field, Layout};

/// The fields of an attribute that the SM decides, as a mask.
pub struct Managed<L>(LazyLock<L>);

impl<L: Layout> Managed<L> {
    fn mask_of(fields: &[Field]) -> L {
        let (mut ones, mut mask) = (L::default(), L::default());
        ones.bytes_mut().fill(0xFF);
        fields.iter().for_each(|field| field.copy(ones.bytes(), mask.bytes_mut()));
        mask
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
