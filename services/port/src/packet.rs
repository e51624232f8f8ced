//! A MAD with its address.

use std::fmt;

use weft_mad::{Address, Class, Header, Layout, Lid, Method, Smp};

/// One MAD, or one whole RMPP message. `Debug` leaves the payload out, since it may hold keys.
#[derive(Clone, PartialEq, Eq)]
pub struct Packet {
    /// The sender of a packet that arrived, and the destination of one to send.
    pub address: Address,
    pub bytes: Vec<u8>,
}

impl Packet {
    /// An SMP to `lid`, which a directed-route SMP ignores.
    pub fn smp(lid: Lid, smp: &Smp) -> Self {
        let directed = smp.header().class() == Class::DIRECTED_ROUTE;
        Self {
            address: Address::management(if directed { Lid::PERMISSIVE } else { lid }),
            bytes: smp.0.to_vec(),
        }
    }

    pub fn header(&self) -> Option<Header> {
        Header::decode(&self.bytes).ok()
    }

    /// Whether this changes a node, and so must pass the write gate.
    pub fn is_write(&self) -> bool {
        let sets = self.header().filter(|header| header.method() == Method::SET);
        sets.is_some_and(|header| header.class().is_smp() || header.class() == Class::PERFORMANCE)
    }

    pub(crate) fn set_transaction(&mut self, transaction: u64) {
        if let Some(header) = self.header() {
            self.bytes[..Header::SIZE].copy_from_slice(&header.with_transaction(transaction).0);
        }
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Packet")
            .field("address", &self.address)
            .field("header", &self.header())
            .field("length", &self.bytes.len())
            .finish()
    }
}

/// The part of a request's transaction ID that comes back as it was sent. The kernel takes the upper 32 bits, and
/// the agent the next 8.
pub(crate) const SEQUENCE_MASK: u32 = 0x00FF_FFFF;
