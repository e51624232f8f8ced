//! Component masks: which fields of a request's record count.

use crate::sa::SaHeader;
use crate::{Attribute, Field, Layout, Truncated};

/// An attribute that the SA searches by component mask.
pub trait Record: Attribute {
    /// The fields that a mask names, from its bit 0 up.
    fn components() -> impl Iterator<Item = Field> {
        Self::FIELDS.iter().cloned()
    }
}

impl Field {
    /// Where `inner`, a field of the layout that this field holds, lies in the outer layout.
    pub const fn inner(&self, inner: &Self) -> Self {
        Self { name: inner.name, bits: self.bits.start + inner.bits.start..self.bits.start + inner.bits.end }
    }

    pub(super) fn expanded<L: Layout>(self) -> impl Iterator<Item = Self> {
        L::FIELDS.iter().map(move |field| self.inner(field))
    }

    pub(super) fn elements(self, width: usize) -> impl Iterator<Item = Self> {
        let name = self.name;
        self.bits.step_by(width).map(move |start| Self { name, bits: start..start + width })
    }
}

/// A record, and the mask of those of its fields that were given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Query<R> {
    pub record: R,
    pub mask: u64,
}

impl<R: Record> Query<R> {
    pub fn new(record: R, given: &[Field]) -> Self {
        Self { record, mask: given.iter().fold(0, |mask, field| mask | Self::bit(field)) }
    }

    /// Reads a whole SA message.
    pub fn decode(message: &[u8]) -> Result<Self, Truncated> {
        let mask = SaHeader::decode(message)?.component_mask();
        Ok(Self { record: R::decode(&message[SaHeader::SIZE..])?, mask })
    }

    #[inline(always)]
    fn bit(field: &Field) -> u64 {
        R::components().position(|component| component.bits == field.bits).map_or(0, |index| 1 << index)
    }

    #[inline(always)]
    pub fn has(&self, field: &Field) -> bool {
        self.mask & Self::bit(field) != 0
    }

    /// What `read` finds in the record, if `field` was given.
    #[inline(always)]
    pub fn given<T>(&self, field: &Field, read: impl FnOnce(&R) -> T) -> Option<T> {
        self.has(field).then(|| read(&self.record))
    }

    /// The same query, as if `fields` had not been given.
    #[must_use]
    pub fn without(self, fields: &[Field]) -> Self {
        Self { mask: self.mask & !Self::new(self.record, fields).mask, ..self }
    }

    /// The same query, as if nothing but `fields` had been given.
    #[must_use]
    pub fn only(self, fields: &[Field]) -> Self {
        Self { mask: self.mask & Self::new(self.record, fields).mask, ..self }
    }

    /// The fields that were given, reserved ones aside.
    pub fn fields(&self) -> impl Iterator<Item = Field> + use<R> {
        let mask = self.mask;
        R::components()
            .enumerate()
            .filter(move |(index, field)| mask >> index & 1 != 0 && !field.name.starts_with("reserved"))
            .map(|(_, field)| field)
    }

    /// A test of whether a record equals this one in every field that was given.
    pub fn filter(&self) -> impl Fn(&R) -> bool + use<R> {
        let (wanted, mut ones, mut counted) = (self.record, R::default(), R::default());
        ones.bytes_mut().fill(0xFF);
        self.fields().for_each(|field| field.copy(ones.bytes(), counted.bytes_mut()));
        move |candidate| {
            let bytes = candidate.bytes().iter().zip(wanted.bytes()).zip(counted.bytes());
            bytes.fold(0, |differences, ((one, other), counted)| differences | (one ^ other) & counted) == 0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sa::*;
    use crate::{Lid, NodeInfo, PortGuid, PortInfo, SmInfo};

    fn bit<R: Record>(field: Field) -> u32 {
        Query::<R>::bit(&field).trailing_zeros()
    }

    fn is_gapless<R: Record>() -> bool {
        R::components()
            .try_fold(0, |next, field| (field.bits.start == next).then_some(field.bits.end))
            .is_some()
    }

    #[test]
    fn components_leave_no_gap_that_would_shift_their_bits() {
        macro_rules! check {
            ($($record:ty),*) => { $(assert!(is_gapless::<$record>(), stringify!($record));)* };
        }
        check!(NodeRecord, PortInfoRecord, SlToVlRecord, SwitchInfoRecord, LinearRecord, MulticastRecord);
        check!(SmInfoRecord, LinkRecord, GuidInfoRecord, ServiceRecord, PKeyRecord, PathRecord);
        check!(VlArbitrationRecord, MemberRecord, MultiPathRecord, InformInfoRecord);
    }

    #[test]
    fn mask_bits_are_those_that_clients_send() {
        let in_port_info = |field| bit::<PortInfoRecord>(PortInfoRecord::INFO.inner(&field));
        assert_eq!(in_port_info(PortInfo::CAPABILITIES), 7);
        assert_eq!(in_port_info(PortInfo::RAW_CAPABILITIES2), 53);
        assert_eq!(in_port_info(PortInfo::LINK_SPEED_EXT_ENABLED), 57);
        assert_eq!(bit::<NodeRecord>(NodeRecord::INFO.inner(&NodeInfo::PORT_GUID)), 8);
        assert_eq!(bit::<NodeRecord>(NodeRecord::DESCRIPTION), 14);
        assert_eq!(bit::<SmInfoRecord>(SmInfoRecord::INFO.inner(&SmInfo::STATE)), 6);
        assert_eq!(bit::<InformInfoRecord>(InformInfoRecord::INFO.inner(&InformInfo::PRODUCER)), 15);
        assert_eq!(bit::<PathRecord>(PathRecord::PACKET_LIFE), 21);
        assert_eq!(bit::<MultiPathRecord>(MultiPathRecord::SERVICE_ID_LOW), 21);
        assert_eq!(bit::<MemberRecord>(MemberRecord::PROXY_JOIN), 17);
        assert_eq!(ServiceRecord::components().count(), 37);
        assert_eq!(GuidInfoRecord::components().count(), 12);
    }

    #[test]
    fn a_filter_compares_the_given_fields_alone() {
        let record = |lid, guid| {
            NodeRecord::default()
                .with_lid(Lid(lid))
                .with_info(NodeInfo::default().with_port_guid(PortGuid(guid)))
        };
        let matches = Query::new(record(1, 5), &[NodeRecord::INFO.inner(&NodeInfo::PORT_GUID)]).filter();
        assert!(matches(&record(2, 5)));
        assert!(!matches(&record(1, 4)));
    }
}
