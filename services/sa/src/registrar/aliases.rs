//! Alias GUIDs, which a ConnectX-3 host asks for on behalf of its virtual functions.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use weft_mad::sa::GuidInfoRecord;
use weft_mad::{GuidBlock, Method, PortGuid, Status};

use super::{Granted, Registrar};
use crate::request::Requester;
use crate::{Alias, Record, RecordKey, Request};

/// OpenFabrics' company ID, under which subnet managers make GUIDs up.
const ASSIGNED: u64 = 0x0014_0500 << 32;
/// The component mask's bit for the first GUID of the block.
const FIRST_GUID: u64 = 0x10;

impl Registrar {
    /// A Set or a Delete. The entries outside its mask are junk, and so are all those of a Delete.
    pub(super) fn change_aliases(
        &mut self,
        request: &Request,
        requester: Requester<'_>,
    ) -> Result<Granted, Status> {
        let query = request.query::<GuidInfoRecord>()?;
        if !query.has(&GuidInfoRecord::LID) || !query.has(&GuidInfoRecord::BLOCK) {
            return Err(Status::TOO_FEW_COMPONENTS);
        }
        let (lid, block) = (query.record.lid(), query.record.block());
        let port =
            self.directory.by_lid(lid).filter(|port| requester.acts_for(port)).ok_or(Status::NO_RECORDS)?;
        let (port, capacity) =
            (port.guid, self.directory.fabric().port(port.id).info.map_or(0, |it| it.guid_cap()));
        let first = block
            .checked_mul(GuidBlock::GUIDS)
            .filter(|&first| first < capacity)
            .ok_or(Status::NO_RECORDS)?;
        let entries = (first..capacity).zip(query.record.table().guids());
        let entries =
            Vec::from_iter(entries.filter(|(index, _)| query.mask & FIRST_GUID << (index - first) != 0));
        let is_delete = request.method() == Method::DELETE;
        let is_joined =
            |index| self.alias(port, index).is_some_and(|guid| !self.ledger.groups_of(guid).is_empty());
        if entries.first().is_some_and(|&(index, _)| index == 0) {
            return Err(Status::INVALID_REQUEST);
        } else if is_delete && entries.iter().any(|&(index, _)| is_joined(index)) {
            return Err(Status::DENIED);
        }
        for (index, asked) in entries {
            match is_delete {
                true => self.remove_alias(port, index),
                false => self.set_alias(Alias { port, index, guid: asked }),
            }
        }
        let record = GuidInfoRecord::default().with_lid(lid).with_block(block);
        Ok(Granted {
            reply: request.single(&record.with_table(self.registry().guid_block(port, block))),
            is_repeatable: true,
        })
    }

    fn alias(&self, port: PortGuid, index: u8) -> Option<PortGuid> {
        self.registry().aliases_of(port).find(|alias| alias.index == index).map(|alias| alias.guid)
    }

    /// A GUID that is in use leaves the entry as it was, by which the host knows that it was refused.
    fn set_alias(&mut self, Alias { port, index, guid: asked }: Alias) {
        let is_free = |&guid: &PortGuid| {
            self.registry().physical(guid) == guid
                && self.directory.by_guid(guid).is_none()
                && !self.absent.contains_key(&guid)
        };
        // The same function gets the same GUID each time.
        let start = FxBuildHasher.hash_one((port.0, index)) as u32;
        let guid = match (asked.0, self.alias(port, index)) {
            (0, Some(_)) => None,
            (0, None) => {
                (0..).map(|step| PortGuid(ASSIGNED | u64::from(start.wrapping_add(step)))).find(is_free)
            }
            _ => Some(asked).filter(is_free),
        };
        if let Some(alias) = guid.map(|guid| Record::Alias(Alias { port, index, guid }))
            && self.ledger.admit(&alias, 0, false).is_ok()
        {
            self.remove_alias(port, index);
            self.ledger.put(alias);
        }
    }

    pub(super) fn remove_alias(&mut self, port: PortGuid, index: u8) {
        let Some(guid) = self.alias(port, index) else { return };
        self.ledger.groups_of(guid).into_iter().for_each(|mgid| self.expel(mgid, guid));
        self.ledger.remove(RecordKey::Alias(port, index));
    }
}
