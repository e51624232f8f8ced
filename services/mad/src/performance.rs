//! Performance management: the counters of a port, and the MADs that read and clear them.

use std::fmt;
use std::ops::{Index, IndexMut, Range};

use serde::{Deserialize, Serialize};

use crate::field::{Value, flags, layout};
use crate::{AttributeId, Class, Header, Method, PortNumber};

/// In the order of `TABLE`. Data counts in words of four bytes, and waiting in the device's own ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counter {
    SymbolErrors,
    LinkRecoveries,
    LinkDowns,
    ReceiveErrors,
    RemotePhysicalErrors,
    RelayErrors,
    TransmitDiscards,
    TransmitConstraintErrors,
    ReceiveConstraintErrors,
    IntegrityErrors,
    BufferOverruns,
    Vl15Drops,
    TransmitData,
    ReceiveData,
    TransmitPackets,
    ReceivePackets,
    TransmitWait,
}

/// Each counter with its name, its bits in PortCounters, and its first bit in PortCountersExtended. Its place here is
/// its bit in CounterSelect, which CounterSelect2 continues.
const TABLE: [(Counter, &str, Range<usize>, usize); Counter::COUNT] = [
    (Counter::SymbolErrors, "symbol_errors", 32..48, 576),
    (Counter::LinkRecoveries, "link_recoveries", 48..56, 640),
    (Counter::LinkDowns, "link_downs", 56..64, 704),
    (Counter::ReceiveErrors, "receive_errors", 64..80, 768),
    (Counter::RemotePhysicalErrors, "remote_physical_errors", 80..96, 832),
    (Counter::RelayErrors, "relay_errors", 96..112, 896),
    (Counter::TransmitDiscards, "transmit_discards", 112..128, 960),
    (Counter::TransmitConstraintErrors, "transmit_constraint_errors", 128..136, 1024),
    (Counter::ReceiveConstraintErrors, "receive_constraint_errors", 136..144, 1088),
    (Counter::IntegrityErrors, "integrity_errors", 152..156, 1152),
    (Counter::BufferOverruns, "buffer_overruns", 156..160, 1216),
    (Counter::Vl15Drops, "vl15_drops", 176..192, 1280),
    (Counter::TransmitData, "transmit_words", 192..224, 64),
    (Counter::ReceiveData, "receive_words", 224..256, 128),
    (Counter::TransmitPackets, "transmit_packets", 256..288, 192),
    (Counter::ReceivePackets, "receive_packets", 288..320, 256),
    (Counter::TransmitWait, "transmit_wait", 320..352, 1344),
];

impl Counter {
    pub const COUNT: usize = 17;

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        TABLE.iter().map(|row| row.0)
    }

    pub fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    /// The value at which it sticks in PortCounters.
    pub fn narrow_limit(self) -> u64 {
        (1 << TABLE[self as usize].2.len()) - 1
    }

    pub fn is_traffic(self) -> bool {
        (Self::TransmitData..=Self::ReceivePackets).contains(&self)
    }

    /// Where it is in an attribute's data.
    fn bits(self, is_wide: bool) -> Range<usize> {
        let (_, _, narrow, wide) = &TABLE[self as usize];
        if is_wide { *wide..wide + 64 } else { narrow.clone() }
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A number for each counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CounterValues(pub [u64; Counter::COUNT]);

impl Index<Counter> for CounterValues {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for CounterValues {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}

impl CounterValues {
    #[must_use]
    pub fn plus(self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_add(other.0[index])))
    }
}

/// Some of the counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CounterSet(u32);

impl CounterSet {
    pub fn contains(self, counter: Counter) -> bool {
        self.0 & 1 << counter as u32 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Counter> {
        Counter::all().filter(move |&counter| self.contains(counter))
    }
}

impl FromIterator<Counter> for CounterSet {
    fn from_iter<I: IntoIterator<Item = Counter>>(counters: I) -> Self {
        Self(counters.into_iter().fold(0, |set, counter| set | 1 << counter as u32))
    }
}

flags!(
    /// Both capability masks of ClassPortInfo, as they lie side by side: the second has the lowest 27 bits.
    CounterCapabilities(u64) {
        WIDE_EVERYTHING = 0x2,
        WIDE_TRAFFIC = 0x10_0000_0000,
        WIDE_TRAFFIC_WITHOUT_MULTICAST = 0x20_0000_0000,
        TRANSMIT_WAIT = 0x80_0000_0000,
    }
);

impl CounterCapabilities {
    /// The counters that have 64 bits, in PortCountersExtended.
    pub fn wide(self) -> CounterSet {
        let has_attribute =
            self.contains(Self::WIDE_TRAFFIC) || self.contains(Self::WIDE_TRAFFIC_WITHOUT_MULTICAST);
        let is_wide = |counter: &Counter| counter.is_traffic() || self.contains(Self::WIDE_EVERYTHING);
        self.offered().filter(|counter| has_attribute && is_wide(counter)).collect()
    }

    /// The counters that only PortCounters has.
    pub fn narrow(self) -> CounterSet {
        let wide = self.wide();
        self.offered().filter(|&counter| !wide.contains(counter)).collect()
    }

    fn offered(self) -> impl Iterator<Item = Counter> {
        Counter::all()
            .filter(move |&counter| counter != Counter::TransmitWait || self.contains(Self::TRANSMIT_WAIT))
    }
}

layout!(
    /// A whole MAD of the class. Its attribute starts at byte 64.
    PerformanceMad[256] {
        header: Header = 0..192,
        /// In both attributes of counters.
        port: PortNumber = 520..528,
        select: u16 = 528..544,
        /// In PortCounters.
        select2: u8 = 656..664,
        /// In ClassPortInfo.
        capabilities: CounterCapabilities = 528..571,
    }
);

impl PerformanceMad {
    const DATA: usize = 64;

    pub fn get_capabilities() -> Self {
        Self::new(Method::GET, AttributeId::CLASS_PORT_INFO)
    }

    pub fn get_counters(port: PortNumber, is_wide: bool) -> Self {
        let attribute =
            if is_wide { AttributeId::PORT_COUNTERS_EXTENDED } else { AttributeId::PORT_COUNTERS };
        Self::new(Method::GET, attribute).with_port(port)
    }

    /// Sets `counters` to 0 in PortCounters.
    pub fn clear(port: PortNumber, counters: CounterSet) -> Self {
        let set = Self::new(Method::SET, AttributeId::PORT_COUNTERS).with_port(port);
        set.with_select(counters.0 as u16).with_select2((counters.0 >> 16) as u8)
    }

    fn new(method: Method, attribute: AttributeId) -> Self {
        Self::default().with_header(Header::new(Class::PERFORMANCE, method, attribute, 0))
    }

    /// What a Set of PortCounters clears.
    pub fn selected(&self) -> CounterSet {
        CounterSet(u32::from(self.select2()) << 16 | u32::from(self.select()))
    }

    pub fn is_wide(&self) -> bool {
        self.header().attribute() == AttributeId::PORT_COUNTERS_EXTENDED
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        u64::read(&self.0[Self::DATA..], counter.bits(self.is_wide()))
    }

    /// A narrow counter sticks at its limit.
    pub fn set_counter(&mut self, counter: Counter, value: u64) {
        let is_wide = self.is_wide();
        let value = if is_wide { value } else { value.min(counter.narrow_limit()) };
        value.write(&mut self.0[Self::DATA..], counter.bits(is_wide));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_counter_has_its_own_row_and_its_own_bits() {
        for is_wide in [false, true] {
            for counter in Counter::all() {
                let mut mad = PerformanceMad::get_counters(PortNumber(7), is_wide);
                mad.set_counter(counter, u64::MAX);
                let limit = if is_wide { u64::MAX } else { counter.narrow_limit() };
                assert!(
                    Counter::all()
                        .all(|other| mad.counter(other) == if other == counter { limit } else { 0 })
                );
                assert_eq!((mad.port(), TABLE[counter as usize].0), (PortNumber(7), counter));
            }
        }
    }

    #[test]
    fn a_clear_selects_the_bits_that_perfquery_does() {
        let mad = PerformanceMad::clear(
            PortNumber(3),
            [Counter::Vl15Drops, Counter::TransmitWait].into_iter().collect(),
        );
        assert_eq!((&mad.0[64..68], mad.0[82]), (&[0, 3, 0x08, 0][..], 1));
    }

    #[test]
    fn the_masks_of_class_port_info_say_which_counters_are_wide() {
        let sizes = |masks: [u8; 6]| {
            let mut mad = PerformanceMad::get_capabilities();
            mad.0[66..72].copy_from_slice(&masks);
            [mad.capabilities().wide(), mad.capabilities().narrow()].map(|set| set.iter().count())
        };
        assert_eq!(sizes([0, 0, 0, 0, 0, 0x12]), [0, 16]);
        assert_eq!(sizes([0x12, 0, 0, 0, 0, 0x12]), [4, 13]);
        assert_eq!(sizes([0x14, 0, 0, 0, 0, 0x52]), [17, 0]);
    }
}
