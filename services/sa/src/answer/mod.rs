//! Answers to the requests that change nothing.

mod explain;
mod inventory;
mod paths;
mod registered;
mod tables;
mod terms;

use std::collections::BTreeMap;
use std::slice;

use weft_fabric::PortId;
use weft_mad::sa::{ClassPortInfo, Query, Record, SaCapabilities, SaCapabilities2, SaHeader};
use weft_mad::{AttributeId, Lid, Method, SmpData, Status};

pub use self::explain::Explanation;
use crate::directory::EndPort;
use crate::request::Requester;
use crate::{Directory, Registry, Request};

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    /// A whole MAD, or an RMPP message of any length.
    Reply(Vec<u8>),
    /// The host is to ask again: it takes any status, even Busy, as final.
    Silence,
    /// Ask again with what these Gets return.
    Needs(Vec<Read>),
}

/// A Get of a table that the model does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    pub port: PortId,
    attribute: u16,
    pub modifier: u32,
}

impl Read {
    pub fn attribute(&self) -> AttributeId {
        AttributeId(self.attribute)
    }
}

/// What each read returned. `None`: the port refused it, and so has no such table.
pub type Readings = BTreeMap<Read, Option<SmpData>>;

/// Everything that answers are made from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub directory: &'a Directory,
    pub registry: &'a Registry,
    pub readings: &'a Readings,
    /// That of the SM's own SMInfo.
    pub activity_count: u32,
}

impl Sources<'_> {
    pub fn answer(self, request: &Request) -> Answer {
        let Some(requester) = request.requester(self.directory) else { return Answer::Silence };
        let question = Question { sources: self, directory: self.directory, request, requester };
        question.answer().unwrap_or_else(|status| Answer::Reply(request.refusal(status)))
    }
}

struct Question<'a> {
    sources: Sources<'a>,
    directory: &'a Directory,
    request: &'a Request,
    requester: Requester<'a>,
}

type Outcome = Result<Answer, Status>;

impl<'a> Question<'a> {
    fn answer(&self) -> Outcome {
        self.request.check_version()?;
        match (self.request.method(), self.request.attribute()) {
            (Method::GET, AttributeId::CLASS_PORT_INFO) => Ok(Answer::Reply(
                self.request.single(&class_port_info(self.directory.policy().qos.is_some())),
            )),
            (Method::GET_MULTI, AttributeId::MULTIPATH_RECORD) => self.multiple_paths(),
            (Method::GET | Method::GET_TABLE, attribute) => match attribute {
                AttributeId::PATH_RECORD => self.paths(),
                AttributeId::NODE_RECORD => self.nodes(),
                AttributeId::PORT_INFO_RECORD => self.port_infos(),
                AttributeId::SWITCH_INFO_RECORD => self.switch_infos(),
                AttributeId::LINK_RECORD => self.links(),
                AttributeId::SM_INFO_RECORD => self.managers(),
                AttributeId::LINEAR_RECORD => self.linear_tables(),
                AttributeId::MULTICAST_RECORD => self.multicast_tables(),
                AttributeId::PKEY_RECORD => self.pkey_tables(),
                AttributeId::SL_TO_VL_RECORD => self.sl_to_vl_tables(),
                AttributeId::VL_ARBITRATION_RECORD => self.arbitration_tables(),
                AttributeId::GUID_INFO_RECORD => self.guid_tables(),
                AttributeId::MEMBER_RECORD => self.members(),
                AttributeId::SERVICE_RECORD => self.services(),
                AttributeId::INFORM_INFO_RECORD => self.subscriptions(),
                _ => Err(Status::UNSUPPORTED_ATTRIBUTE),
            },
            _ => Err(Status::UNSUPPORTED_ATTRIBUTE),
        }
    }

    fn found<R: Record>(&self, records: impl Iterator<Item = R>) -> Outcome {
        self.request.found(records).map(Answer::Reply)
    }

    /// For records that start with a LID: the end ports to look at, and what is left of the query. Any of a
    /// port's LIDs names it.
    fn by_lid<R: Record>(&self) -> Result<(&'a [EndPort], Query<R>), Status> {
        let query = self.request.query::<R>()?;
        let lid = Lid(u16::from_be_bytes([query.record.bytes()[0], query.record.bytes()[1]]));
        let ports = match query.has(&R::FIELDS[0]) {
            true => self.directory.by_lid(lid).map(slice::from_ref).unwrap_or_default(),
            false => self.directory.ports(),
        };
        Ok((ports, query.without(&R::FIELDS[..1])))
    }

    /// Those of `owners` that the requester may know of.
    fn visible(&self, owners: &'a [EndPort]) -> impl Iterator<Item = &'a EndPort> {
        owners.iter().filter(|owner| self.requester.port.sees(owner))
    }

    /// The ports that `owners` speak for and the requester may know of, each with its LID.
    fn physical(&self, owners: &'a [EndPort]) -> impl Iterator<Item = (Lid, PortId)> {
        owners.iter().flat_map(|owner| {
            let node = self.directory.fabric().node(owner.id.node);
            (node.port_numbers().map(|number| owner.id.node.port(number)))
                .filter(|&id| node.is_switch() || id == owner.id)
                .filter(|&id| self.directory.shows(self.requester.port, id))
                .map(|id| (owner.lids.base, id))
        })
    }
}

fn class_port_info(has_qos: bool) -> ClassPortInfo {
    ClassPortInfo::default()
        .with_base_version(1)
        .with_class_version(2)
        .with_capabilities(
            SaCapabilities::MULTICAST | SaCapabilities::MULTIPATH | SaCapabilities::CAPABILITY_MASK_MATCH,
        )
        .with_capabilities2(
            SaCapabilities2::MULTICAST_FDB_TOP
                | SaCapabilities2::ALIAS_GUIDS
                | SaCapabilities2::FULL_PORT_INFO_RECORD
                | SaCapabilities2::EXTENDED_SPEEDS
                | SaCapabilities2::MULTICAST_SERVICE_RECORDS
                | SaCapabilities2::CAPABILITY_MASK2_MATCH
                | SaCapabilities2::SEND_ONLY_FULL_MEMBER
                | SaCapabilities2::WIDTH_2X
                | SaCapabilities2::HDR
                | if has_qos { SaCapabilities2::QOS } else { SaCapabilities2(0) },
        )
        // 4.096 µs × 2^16 is 268 ms.
        .with_response_time(16)
        .with_redirect_queue_pair(1)
        .with_redirect_q_key(SaHeader::Q_KEY)
        .with_trap_q_key(SaHeader::Q_KEY)
}
