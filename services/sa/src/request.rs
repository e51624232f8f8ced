//! A request from a host, and the answers that can be made to it.

use weft_mad::sa::{PathRecord, Query, Record, SaHeader};
use weft_mad::{Address, AttributeId, Class, Layout, Method, SmKey, Status};

use crate::directory::{Directory, EndPort};
use crate::limits;

#[derive(Clone)]
pub struct Request {
    /// Where it came from, and where its answer goes.
    pub address: Address,
    header: SaHeader,
    message: Vec<u8>,
}

/// What answering a request takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// About a microsecond, on a fabric of any size.
    Lookup,
    /// Time that grows with the fabric or the registry.
    Search,
    /// A change of the registry.
    Change,
}

/// The port that a request came from.
#[derive(Clone, Copy)]
pub(crate) struct Requester<'a> {
    pub port: &'a EndPort,
    /// Whether it sent the SA key.
    pub is_trusted: bool,
}

impl Requester<'_> {
    /// Whether it may change what `port` has registered.
    pub fn acts_for(self, port: &EndPort) -> bool {
        self.port.id == port.id || self.is_trusted && self.port.sees(port)
    }
}

impl Request {
    /// Room for a MultiPathRecord with all the GIDs that it can count.
    const LONGEST: usize = 8448;

    /// `None` for anything but an SA request.
    pub fn new(address: Address, message: Vec<u8>) -> Option<Self> {
        let header = SaHeader::decode(&message).ok()?;
        let is_request =
            header.common().class() == Class::ADMINISTRATION && !header.common().method().is_response();
        (is_request && message.len() <= Self::LONGEST).then_some(Self { address, header, message })
    }

    pub fn into_message(self) -> Vec<u8> {
        self.message
    }

    pub fn method(&self) -> Method {
        self.header.common().method()
    }

    pub fn attribute(&self) -> AttributeId {
        self.header.common().attribute()
    }

    /// A host that sends a request again keeps this.
    pub fn transaction(&self) -> u64 {
        self.header.common().transaction()
    }

    /// Requests that concern one record have the same: a group's starts with its MGID, and a service's with its ID.
    pub fn subject(&self) -> (AttributeId, [u8; 16]) {
        (self.attribute(), self.payload().first_chunk().copied().unwrap_or_default())
    }

    pub fn work(&self) -> Work {
        match (self.method(), self.attribute()) {
            (Method::SET | Method::DELETE, _) => Work::Change,
            (_, AttributeId::CLASS_PORT_INFO) => Work::Lookup,
            (method, AttributeId::PATH_RECORD) => {
                let query = Query { record: PathRecord::default(), mask: self.header.component_mask() };
                let is_one_pair = (query.has(&PathRecord::SGID) || query.has(&PathRecord::SLID))
                    && (query.has(&PathRecord::DGID) || query.has(&PathRecord::DLID));
                let is_short = method == Method::GET || query.has(&PathRecord::PATH_COUNT);
                if is_one_pair && is_short { Work::Lookup } else { Work::Search }
            }
            _ => Work::Search,
        }
    }

    /// The answer that says `status` and nothing else.
    pub fn refusal(&self, status: Status) -> Vec<u8> {
        self.header.reply(status).alone()
    }

    /// `None` where the request gets no answer: its key is wrong, or its port is not known yet, and will ask
    /// again. A port whose P_Key table could not be read is answered as one that is in no partition.
    pub(crate) fn requester<'a>(&self, directory: &'a Directory) -> Option<Requester<'a>> {
        let port = directory.by_lid(self.address.lid)?;
        let is_trusted = self.header.sm_key() != SmKey::NONE;
        let is_wrong = is_trusted && Some(self.header.sm_key()) != directory.policy().keys.sa_key;
        (!is_wrong).then_some(Requester { port, is_trusted })
    }

    pub(crate) fn check_version(&self) -> Result<(), Status> {
        let common = self.header.common();
        if (common.base_version(), common.class_version()) == (1, 2) {
            Ok(())
        } else {
            Err(Status::BAD_VERSION)
        }
    }

    pub(crate) fn modifier(&self) -> u32 {
        self.header.common().modifier()
    }

    pub(crate) fn payload(&self) -> &[u8] {
        &self.message[SaHeader::SIZE..]
    }

    pub(crate) fn query<R: Record>(&self) -> Result<Query<R>, Status> {
        Query::decode(&self.message).map_err(|_| Status::INVALID_REQUEST)
    }

    pub(crate) fn single<L: Layout>(&self, record: &L) -> Vec<u8> {
        self.header.reply(Status::SUCCESS).single(record)
    }

    /// The answer to a Get, which must find one record, or to a request for a table.
    pub(crate) fn found<R: Record>(&self, mut records: impl Iterator<Item = R>) -> Result<Vec<u8>, Status> {
        if self.method() == Method::GET {
            let record = records.next().ok_or(Status::NO_RECORDS)?;
            return records
                .next()
                .map_or_else(|| Ok(self.single(&record)), |_| Err(Status::TOO_MANY_RECORDS));
        }
        let records: Vec<R> = records.take(limits::RECORDS + 1).collect();
        if records.len() > limits::RECORDS {
            return Err(Status::NO_RESOURCES);
        }
        let header = self.header.reply(Status::SUCCESS);
        Ok(header.with_common(header.common().with_attribute(R::ID)).table(&records))
    }
}
