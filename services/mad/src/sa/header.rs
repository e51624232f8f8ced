//! The header of SA messages, and what the SA says about itself.

use crate::field::{flags, layout};
use crate::{Attribute, Class, Gid, Header, Layout, Lid, MAD_SIZE, Method, PKey, SmKey, Status};

layout!(SaHeader[56] {
    common: Header = 0..192,
    rmpp_version: u8 = 192..200,
    rmpp_type: u8 = 200..208,
    rmpp_last: bool = 213..214,
    rmpp_first: bool = 214..215,
    rmpp_active: bool = 215..216,
    rmpp_segment: u32 = 224..256,
    rmpp_length: u32 = 256..288,
    sm_key: SmKey = 288..352,
    /// The distance between the records of a table, in units of 8 bytes.
    attribute_offset: u16 = 352..368,
    component_mask: u64 = 384..448,
});

impl SaHeader {
    /// The Q_Key of queue pair 1.
    pub const Q_KEY: u32 = 0x8001_0000;

    pub fn new<A: Attribute>(method: Method, component_mask: u64) -> Self {
        let common = Header::new(Class::ADMINISTRATION, method, A::ID, 0);
        Self::default().with_common(common).with_component_mask(component_mask)
    }

    /// The header of the answer to this request. It carries no key, and no RMPP fields yet.
    #[inline]
    pub fn reply(&self, status: Status) -> Self {
        Self::default().with_common(self.common().reply(status)).with_component_mask(self.component_mask())
    }

    /// One whole MAD with this header and nothing after it.
    #[inline]
    pub fn alone(&self) -> Vec<u8> {
        // Not `vec![0; _]`: glibc's calloc passes by the thread's cache, and took a tenth of a PathRecord's time.
        let mut mad = Vec::with_capacity(MAD_SIZE);
        mad.extend_from_slice(&self.0);
        mad.resize(MAD_SIZE, 0);
        mad
    }

    /// One whole MAD with this header and `payload`.
    pub fn single<L: Layout>(self, payload: &L) -> Vec<u8> {
        let mut mad = self.with_attribute_offset(L::SIZE.div_ceil(8) as u16).alone();
        mad[Self::SIZE..][..L::SIZE].copy_from_slice(payload.bytes());
        mad
    }

    /// An RMPP message, which the kernel cuts into segments. It has no padding, since clients count the
    /// records from its length.
    pub fn table<L: Layout>(self, records: &[L]) -> Vec<u8> {
        let stride = L::SIZE.next_multiple_of(8);
        let header = self
            .with_rmpp_version(1)
            .with_rmpp_type(1)
            .with_rmpp_active(true)
            .with_attribute_offset(if records.is_empty() { 0 } else { stride as u16 / 8 });
        let mut message = vec![0; Self::SIZE + records.len() * stride];
        message[..Self::SIZE].copy_from_slice(&header.0);
        for (slot, record) in message[Self::SIZE..].chunks_exact_mut(stride).zip(records) {
            slot[..L::SIZE].copy_from_slice(record.bytes());
        }
        message
    }

    /// The records of an answer: all those of a table, or the one of a plain MAD. An error has none.
    pub fn records<L: Layout>(message: &[u8]) -> Vec<L> {
        let Ok(header) = Self::decode(message) else { return Vec::new() };
        let succeeded = header.common().status() == Status::SUCCESS;
        let count = if header.rmpp_active() { usize::MAX } else { usize::from(succeeded) };
        let stride = (usize::from(header.attribute_offset()) * 8).max(L::SIZE);
        message[Self::SIZE..].chunks(stride).take(count).filter_map(|bytes| L::decode(bytes).ok()).collect()
    }
}

flags!(SaCapabilities(u16) {
    MULTICAST = 0x200,
    MULTIPATH = 0x400,
    CAPABILITY_MASK_MATCH = 0x2000,
});

flags!(SaCapabilities2(u32) {
    QOS = 0x1,
    MULTICAST_FDB_TOP = 0x8,
    ALIAS_GUIDS = 0x20,
    FULL_PORT_INFO_RECORD = 0x40,
    EXTENDED_SPEEDS = 0x80,
    MULTICAST_SERVICE_RECORDS = 0x100,
    CAPABILITY_MASK2_MATCH = 0x400,
    SEND_ONLY_FULL_MEMBER = 0x1000,
    WIDTH_2X = 0x2000,
    HDR = 0x8000,
});

layout!(
    ClassPortInfo[72] = CLASS_PORT_INFO {
        base_version: u8 = 0..8,
        class_version: u8 = 8..16,
        capabilities: SaCapabilities = 16..32,
        capabilities2: SaCapabilities2 = 32..59,
        response_time: u8 = 59..64,
        redirect_gid: Gid = 64..192,
        redirect_lid: Lid = 224..240,
        redirect_pkey: PKey = 240..256,
        redirect_queue_pair: u32 = 264..288,
        redirect_q_key: u32 = 288..320,
        trap_q_key: u32 = 544..576,
    }
);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sa::{MemberRecord, NodeRecord, PathRecord};

    fn shape<L: Layout>(count: usize) -> (usize, u16) {
        let message = SaHeader::default().table(&vec![L::default(); count]);
        assert_eq!(SaHeader::records::<L>(&message).len(), count);
        (message.len(), SaHeader::decode(&message).unwrap().attribute_offset())
    }

    #[test]
    fn a_table_is_as_long_as_its_records_and_no_longer() {
        assert_eq!(shape::<NodeRecord>(3), (56 + 3 * 112, 14));
        assert_eq!(shape::<PathRecord>(1), (56 + 64, 8));
        assert_eq!(shape::<MemberRecord>(2), (56 + 2 * 56, 7));
        assert_eq!(shape::<PathRecord>(0), (56, 0));
    }

    #[test]
    fn a_reply_carries_no_key() {
        let request = SaHeader::new::<PathRecord>(Method::GET, 0xC).with_sm_key(SmKey(7));
        let reply = request.reply(Status::SUCCESS);
        assert_eq!((reply.sm_key(), reply.component_mask()), (SmKey::NONE, 0xC));
    }
}
