//! Link properties: MTU, virtual lanes, width, speed and the rate that they give.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::field::{code, transparent_value};

code!(#[derive(PartialOrd, Ord)] Mtu(u8) {
    BYTES_256 = 1 "256",
    BYTES_512 = 2 "512",
    BYTES_1024 = 3 "1024",
    BYTES_2048 = 4 "2048",
    BYTES_4096 = 5 "4096",
});

impl Mtu {
    pub fn bytes(self) -> Option<u32> {
        self.name().map(|_| 128 << self.0)
    }

    pub fn from_bytes(bytes: u32) -> Option<Self> {
        (1..=5).map(Self).find(|mtu| mtu.bytes() == Some(bytes))
    }
}

code!(
    /// A number of data lanes. In a Set, 0 keeps the present number.
    #[derive(PartialOrd, Ord)]
    VirtualLanes(u8) {
        ONE = 1 "1",
        TWO = 2 "2",
        FOUR = 3 "4",
        EIGHT = 4 "8",
        FIFTEEN = 5 "15",
    }
);

impl VirtualLanes {
    pub fn count(self) -> Option<u8> {
        self.name().map(|_| (1 << (self.0 - 1)).min(15))
    }

    pub fn from_count(count: u8) -> Option<Self> {
        (1..=5).map(Self).find(|lanes| lanes.count() == Some(count))
    }
}

code!(
    /// One width where it is active; a set of these bits where widths are supported or enabled.
    Width(u8) {
        X1 = 1 "1x",
        X4 = 2 "4x",
        X8 = 4 "8x",
        X12 = 8 "12x",
        X2 = 16 "2x",
    }
);

impl Width {
    /// Narrowest first.
    pub const ALL: [Self; 5] = [Self::X1, Self::X2, Self::X4, Self::X8, Self::X12];

    pub fn lanes(self) -> Option<u8> {
        Some([1, 2, 4, 8, 12][self.rank()?])
    }

    pub fn from_lanes(lanes: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|width| width.lanes() == Some(lanes))
    }

    /// The widths in this set, narrowest first.
    pub fn members(self) -> impl DoubleEndedIterator<Item = Self> {
        Self::ALL.into_iter().filter(move |width| self.0 & width.0 != 0)
    }

    fn rank(self) -> Option<usize> {
        Self::ALL.iter().position(|&width| width == self)
    }
}

/// The speed of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Speed {
    Sdr,
    Ddr,
    Qdr,
    /// It is QDR to everything but a vendor attribute, so it can be seen and not be chosen.
    #[serde(skip)]
    Fdr10,
    Fdr,
    Edr,
    Hdr,
    Ndr,
    Xdr,
}

impl Speed {
    /// Those that PortInfo names, slowest first.
    pub const ALL: [Self; 8] =
        [Self::Sdr, Self::Ddr, Self::Qdr, Self::Fdr, Self::Edr, Self::Hdr, Self::Ndr, Self::Xdr];

    pub fn name(self) -> &'static str {
        ["SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"][self as usize]
    }

    /// Its place in `ALL`.
    fn rank(self) -> usize {
        self as usize - usize::from(self >= Self::Fdr10)
    }

    /// Its bit in PortInfo's LinkSpeed, LinkSpeedExt and LinkSpeedExt2 fields; two of the three are 0.
    pub fn bits(self) -> [u8; 3] {
        match self.rank() {
            rank @ 0..=2 => [1 << rank, 0, 0],
            rank @ 3..=6 => [0, 1 << (rank - 3), 0],
            _ => [0, 0, 1],
        }
    }

    /// The speeds named by those three fields, slowest first.
    pub fn in_fields(fields: [u8; 3]) -> impl DoubleEndedIterator<Item = Self> {
        Self::ALL
            .into_iter()
            .filter(move |speed| speed.bits().iter().zip(fields).any(|(bit, set)| bit & set != 0))
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Speed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|speed| speed.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            format!("{text:?} is not a speed; use one of {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}

/// A static rate code. Codes are not in order of speed: compare `megabits`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rate(pub u8);
transparent_value!(Rate);

impl Rate {
    pub const GBPS_2_5: Self = Self(2);
    pub const GBPS_10: Self = Self(3);

    /// XDR at 8x and 12x has no known code, and gets the fastest one that there is.
    pub fn of_link(width: Width, speed: Speed) -> Option<Self> {
        const CODES: [[u8; 5]; 8] = [
            [2, 5, 3, 6, 4],
            [5, 3, 6, 7, 8],
            [3, 6, 7, 9, 10],
            [11, 19, 12, 13, 14],
            [15, 20, 16, 17, 18],
            [20, 16, 17, 21, 22],
            [16, 17, 21, 23, 24],
            [17, 21, 23, 24, 24],
        ];
        Some(Self(CODES[speed.rank()][width.rank()?]))
    }

    /// In Mb/s; 0 for a code that names no rate.
    #[inline]
    pub fn megabits(self) -> u32 {
        const TENTHS_OF_GIGABITS: [u32; 25] = [
            0, 0, 25, 100, 300, 50, 200, 400, 600, 800, 1200, 140, 560, 1120, 1680, 250, 1000, 2000, 3000,
            280, 500, 4000, 6000, 8000, 12000,
        ];
        TENTHS_OF_GIGABITS.get(usize::from(self.0)).map_or(0, |tenths| tenths * 100)
    }

    /// Every rate, in order of code.
    pub fn all() -> impl Iterator<Item = Self> {
        (2..=24).map(Self)
    }

    pub fn from_megabits(megabits: u32) -> Option<Self> {
        Self::all().find(|rate| rate.megabits() == megabits)
    }

    #[inline]
    pub fn slower(self, other: Self) -> Self {
        if other.megabits() < self.megabits() { other } else { self }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} Gb/s", f64::from(self.megabits()) / 1000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_the_lane_count_times_the_lane_speed() {
        let lane_megabits = [2_500, 5_000, 10_000, 14_000, 25_000, 50_000, 100_000, 200_000];
        for (speed, lane) in Speed::ALL.into_iter().zip(lane_megabits) {
            for width in Width::ALL {
                let expected = (u32::from(width.lanes().unwrap()) * lane).min(1_200_000);
                assert_eq!(Rate::of_link(width, speed).unwrap().megabits(), expected, "{width} {speed}");
            }
        }
    }

    #[test]
    fn codes_from_the_wire_that_name_nothing_give_nothing() {
        assert_eq!(Mtu(15).bytes(), None);
        assert_eq!(VirtualLanes(0).count(), None);
        assert_eq!(Rate::of_link(Width(3), Speed::Edr), None);
        assert_eq!(Rate(63).megabits(), 0);
    }
}
