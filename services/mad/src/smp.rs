//! Subnet management packets, routed by LID or by a list of ports.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::field::layout;
use crate::{AttributeId, Class, Header, Layout, Lid, MKey, Method, PortNumber, Status};

pub const SMP_DATA_SIZE: usize = 64;

/// An SMP's payload. `Debug` hides it, since some attributes hold keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SmpData(pub [u8; SMP_DATA_SIZE]);
crate::field::transparent_value!(SmpData);

impl SmpData {
    pub const EMPTY: Self = Self([0; SMP_DATA_SIZE]);

    pub fn of<L: Layout>(attribute: &L) -> Self {
        let size = L::SIZE.min(SMP_DATA_SIZE);
        let mut data = Self::EMPTY;
        data.0[..size].copy_from_slice(&attribute.bytes()[..size]);
        data
    }

    /// A layout longer than an SMP's payload, as Notice is, ends in zeros.
    pub fn read<L: Layout>(&self) -> L {
        let size = L::SIZE.min(SMP_DATA_SIZE);
        let mut attribute = L::default();
        attribute.bytes_mut()[..size].copy_from_slice(&self.0[..size]);
        attribute
    }
}

impl fmt::Debug for SmpData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SmpData")
    }
}

/// The port to leave by at each hop from the SM. The empty route is the SM's own node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DirectedRoute(Vec<PortNumber>);

impl DirectedRoute {
    pub const MAX_HOPS: usize = 63;
    pub const LOCAL: Self = Self(Vec::new());

    /// One hop further, unless that is beyond an SMP's reach.
    pub fn through(&self, port: PortNumber) -> Option<Self> {
        (self.0.len() < Self::MAX_HOPS).then(|| Self([&self.0[..], &[port]].concat()))
    }

    pub fn hops(&self) -> &[PortNumber] {
        &self.0
    }
}

/// As the diagnostic tools take it: `0,1,17`.
impl fmt::Display for DirectedRoute {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("0")?;
        self.0.iter().try_for_each(|port| write!(formatter, ",{port}"))
    }
}

layout!(Smp[256] {
    header: Header = 0..192,
    m_key: MKey = 192..256,
    directed_source: Lid = 256..272,
    directed_destination: Lid = 272..288,
    data: SmpData = 512..1024,
    initial_path: [u8; 64] = 1024..1536,
    return_path: [u8; 64] = 1536..2048,
});

impl Smp {
    pub fn directed(route: &DirectedRoute, method: Method, attribute: AttributeId, modifier: u32) -> Self {
        let mut path = [0; 64];
        for (slot, port) in path[1..].iter_mut().zip(route.hops()) {
            *slot = port.0;
        }
        let header = Header::new(Class::DIRECTED_ROUTE, method, attribute, modifier);
        Self::default()
            .with_header(header.with_hop_count(route.hops().len() as u8))
            .with_directed_source(Lid::PERMISSIVE)
            .with_directed_destination(Lid::PERMISSIVE)
            .with_initial_path(path)
    }

    pub fn lid_routed(method: Method, attribute: AttributeId, modifier: u32) -> Self {
        Self::default().with_header(Header::new(Class::LID_ROUTED, method, attribute, modifier))
    }

    /// The outward route of a directed-route SMP, unless its hop count is impossible.
    pub fn route(&self) -> Option<DirectedRoute> {
        let path = self.initial_path();
        let hops = path[1..].get(..usize::from(self.header().hop_count()))?;
        Some(DirectedRoute(hops.iter().copied().map(PortNumber).collect()))
    }

    /// The answer to this request. It keeps the hop pointer and both paths, by which it finds its way back.
    pub fn reply(self, status: Status, data: SmpData) -> Self {
        self.with_header(self.header().reply(status)).with_data(data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directed_get_has_the_bytes_that_the_kernel_demands() {
        let route = DirectedRoute::LOCAL.through(PortNumber(1)).unwrap().through(PortNumber(17)).unwrap();
        let smp = Smp::directed(&route, Method::GET, AttributeId::PORT_INFO, 5);
        assert_eq!(smp.0[..8], [1, 0x81, 1, 1, 0, 0, 0, 2]);
        assert_eq!(smp.0[16..24], [0, 0x15, 0, 0, 0, 0, 0, 5]);
        assert_eq!(smp.0[32..36], [0xFF; 4]);
        assert_eq!(smp.0[128..132], [0, 1, 17, 0]);
        assert_eq!(smp.route(), Some(route));
        assert_eq!(smp.reply(Status::INVALID_FIELD, SmpData::EMPTY).0[3..6], [0x81, 0x80, 0x1C]);
    }

    #[test]
    fn a_route_ends_at_63_hops() {
        let longest =
            (0..63).try_fold(DirectedRoute::LOCAL, |route, _| route.through(PortNumber(1))).unwrap();
        assert_eq!(longest.through(PortNumber(1)), None);
        assert_eq!(Smp::default().with_header(Header::default().with_hop_count(64)).route(), None);
    }
}
