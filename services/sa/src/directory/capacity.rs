//! What links and routes can carry.

use weft_fabric::{Fabric, PortId};
use weft_mad::{Mtu, PortNumber, PortState, Rate, SlToVlTable};

/// What a link, or a whole route, can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Capacity {
    pub mtu: Mtu,
    pub rate: Rate,
    /// A bit for each service level that it drops.
    pub dropped_levels: u16,
}

impl Capacity {
    pub const UNLIMITED: Self = Self { mtu: Mtu::BYTES_4096, rate: Rate(24), dropped_levels: 0 };

    pub fn of_port(fabric: &Fabric, id: PortId) -> Self {
        let port = fabric.port(id);
        // A live link keeps the MTU that it came up with, which may be less than both ends could do.
        let is_live = id.number != PortNumber::MANAGEMENT && port.state() >= Some(PortState::ARMED);
        let mtus =
            port.info.iter().flat_map(|info| [Some(info.mtu_cap()), is_live.then(|| info.neighbor_mtu())]);
        let dropped = |table: SlToVlTable| {
            let levels = table.lanes().into_iter().enumerate();
            levels.map(|(level, lane)| u16::from(lane == SlToVlTable::DROP) << level).sum()
        };
        Self {
            mtu: mtus.flatten().filter(|mtu| mtu.bytes().is_some()).min().unwrap_or(Self::UNLIMITED.mtu),
            rate: fabric.rate(id).unwrap_or(Rate::GBPS_2_5),
            dropped_levels: port.sl_to_vl.map_or(0, dropped),
        }
    }

    #[inline]
    pub fn and(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        Self {
            mtu: self.mtu.min(other.mtu),
            rate: self.rate.slower(other.rate),
            dropped_levels: self.dropped_levels | other.dropped_levels,
        }
    }
}
