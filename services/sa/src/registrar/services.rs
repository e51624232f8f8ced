//! Service records and their leases.

use std::time::Duration;

use weft_mad::sa::{ServiceKey, ServiceRecord};
use weft_mad::{Layout, PKey, Status};

use super::{Granted, Registrar};
use crate::request::Requester;
use crate::{Record, RecordKey, Request, Service};

/// A service's removal starts this early, so that it is stored, and hosts see it, when the lease ends.
const TIME_TO_STORE: Duration = Duration::from_millis(100);

impl Registrar {
    pub(super) fn register(
        &mut self,
        request: &Request,
        requester: Requester<'_>,
    ) -> Result<Granted, Status> {
        let query = request.query::<ServiceRecord>()?;
        if !query.has(&ServiceRecord::ID) || !query.has(&ServiceRecord::GID) {
            return Err(Status::INVALID_REQUEST);
        }
        let mut record = ServiceRecord::default().with_lease(ServiceRecord::FOREVER);
        query.fields().for_each(|field| field.copy(query.record.bytes(), record.bytes_mut()));
        let service = Service { owner: requester.port.guid, record: in_a_partition(record) };

        let (gid, pkey) = (service.record.gid(), service.record.pkey());
        // Some clients leave the prefix 0.
        let provider = self.directory.by_any_guid(self.registry(), gid.guid());
        let is_another =
            !gid.is_multicast() && gid.guid().0 != 0 && provider.is_none_or(|it| it.id != requester.port.id);
        if is_another && !requester.is_trusted {
            return Err(Status::DENIED);
        } else if !gid.is_multicast()
            && !record.pkey().is_empty()
            && !provider.is_some_and(|it| it.keys.holds(pkey))
        {
            return Err(Status::INVALID_REQUEST);
        }
        self.service_to_change(&service.record, requester)?;
        self.ledger
            .admit(&Record::Service(service), 0, requester.port.is_tenant)
            .map_err(|reason| reason.status())?;
        self.ledger.put(Record::Service(service));
        self.start_lease(&service);
        Ok(Granted { reply: request.single(&shown(&service, requester)), is_repeatable: true })
    }

    /// Clients name the record by its ID, GID and P_Key, whatever their mask says.
    pub(super) fn deregister(
        &mut self,
        request: &Request,
        requester: Requester<'_>,
    ) -> Result<Granted, Status> {
        let record = in_a_partition(request.query::<ServiceRecord>()?.record);
        let service = self.service_to_change(&record, requester)?.ok_or(Status::NO_RECORDS)?;
        let key = Record::Service(service).key();
        self.leases.remove(&key);
        self.ledger.remove(key);
        Ok(Granted { reply: request.single(&shown(&service, requester)), is_repeatable: false })
    }

    /// The service that `record` names. Another port's can be changed only with its ServiceKey or the SA key.
    fn service_to_change(
        &self,
        record: &ServiceRecord,
        requester: Requester<'_>,
    ) -> Result<Option<Service>, Status> {
        if !requester.port.keys.holds(record.pkey()) {
            return Err(Status::INVALID_REQUEST);
        }
        let key = RecordKey::Service(record.id(), record.gid(), record.pkey());
        let Some(Record::Service(service)) = self.registry().get(key) else { return Ok(None) };
        let has_key = record.key() != ServiceKey::default() && record.key() == service.record.key();
        let is_own =
            [service.owner, self.registry().physical(record.gid().guid())].contains(&requester.port.guid);
        if has_key || is_own || requester.is_trusted { Ok(Some(service)) } else { Err(Status::DENIED) }
    }

    pub(super) fn start_lease(&mut self, service: &Service) {
        let key = Record::Service(*service).key();
        if service.record.lease() == ServiceRecord::FOREVER {
            self.leases.remove(&key);
        } else {
            let end =
                self.now + Duration::from_secs(service.record.lease().into()).saturating_sub(TIME_TO_STORE);
            self.leases.insert(key, end);
            self.next_expiry = self.next_expiry.min(end);
        }
    }

    pub(super) fn expire_services(&mut self) {
        let now = self.now;
        if self.next_expiry <= now {
            for (key, _) in self.leases.extract_if(.., |_, end| *end <= now) {
                self.ledger.remove(key);
            }
            self.next_expiry = self.leases.values().copied().min().unwrap_or(Duration::MAX);
        }
    }
}

/// A service that names no partition is in the default one.
fn in_a_partition(record: ServiceRecord) -> ServiceRecord {
    if record.pkey().is_empty() { record.with_pkey(PKey::DEFAULT.full()) } else { record }
}

fn shown(service: &Service, requester: Requester<'_>) -> ServiceRecord {
    if requester.is_trusted { service.record } else { service.record.with_key(ServiceKey::default()) }
}
