//! A node's subnet management agent.

mod functions;
mod port_info;
mod tables;
mod vendor;

use std::time::Duration;

use weft_fabric::PortId;
use weft_mad::{AttributeId, MKey, Method, NodeInfo, PortInfo, Smp, SmpData, Status};

use crate::state::State;
use crate::{Reaction, Write};

type Answer = Result<SmpData, Refused>;

struct Refused(Status, &'static str);

fn require(holds: bool, rule: &'static str) -> Result<(), Refused> {
    if holds { Ok(()) } else { Err(Refused(Status::INVALID_FIELD, rule)) }
}

struct Request {
    /// The port that it came in by.
    port: PortId,
    modifier: u32,
    /// A Set's payload.
    set: Option<SmpData>,
}

/// What a requester may see of the M_Key.
#[derive(PartialEq)]
pub enum Access {
    Shown,
    Hidden,
}

impl State {
    /// Nothing at all comes back for a wrong M_Key.
    pub fn answer(&mut self, port: PortId, smp: &Smp) -> Option<(Status, SmpData)> {
        let header = smp.header();
        let (attribute, modifier) = (header.attribute(), header.modifier());
        let reaction = self.reaction_to(port, smp);
        if reaction == Some(Reaction::Drop) {
            self.counts.lost += 1;
            return None;
        }
        self.counts.count(header.method(), attribute);
        if let Some(seen) = &mut self.device(port.node).seen_keys {
            seen.insert(smp.m_key().0);
        }
        let access = self.check_m_key(self.live.end_port_of(port), smp)?;
        let set = (header.method() == Method::SET).then(|| smp.data());
        let is_heeded = matches!(reaction, None | Some(Reaction::LoseAnswer));
        let request = Request { port, modifier, set: set.filter(|_| is_heeded) };
        let result = if (header.base_version(), header.class_version()) == (1, 1) {
            self.dispatch(attribute, &request)
        } else {
            Err(Refused(Status::BAD_VERSION, "both versions are 1"))
        };
        if let Some(data) = set {
            if is_heeded && result.is_ok() {
                self.note_set(port, attribute, data);
            }
            let adapter = (header.transaction() >> 32) as u32;
            let write = Write { at: self.now, adapter, port, attribute, modifier, data };
            self.observers.iter_mut().for_each(|observer| observer(&self.live, &write));
        }
        let answer = match result {
            Ok(data) if attribute == AttributeId::PORT_INFO && access == Access::Hidden => {
                (Status::SUCCESS, SmpData::of(&data.read::<PortInfo>().with_m_key(MKey::NONE)))
            }
            Ok(data) => (Status::SUCCESS, data),
            Err(Refused(status, reason)) => {
                self.refuse(port, header, reason);
                (status, SmpData::EMPTY)
            }
        };
        match reaction {
            Some(Reaction::Refuse(status)) => Some((status, SmpData::EMPTY)),
            Some(Reaction::LoseAnswer) => {
                self.counts.lost += 1;
                None
            }
            _ => Some(answer),
        }
    }

    fn dispatch(&mut self, attribute: AttributeId, request: &Request) -> Answer {
        let node = self.live.node(request.port.node);
        let is_get = request.set.is_none();
        match attribute {
            AttributeId::NODE_INFO if is_get => Ok(SmpData::of(&self.node_info(request.port))),
            AttributeId::NODE_DESCRIPTION if is_get => Ok(SmpData::of(&node.description)),
            AttributeId::GUID_INFO => self.guid_info(request),
            AttributeId::VIRTUALIZATION_INFO if is_get => self.virtualization_info(request),
            AttributeId::VIRTUAL_PORT_INFO if is_get => self.virtual_port_info(request),
            AttributeId::PORT_INFO => self.port_info(request),
            AttributeId::PKEY_TABLE => self.pkey_table(request),
            AttributeId::SL_TO_VL_TABLE => self.sl_to_vl_table(request),
            AttributeId::VL_ARBITRATION_TABLE => self.vl_arbitration_table(request),
            AttributeId::SWITCH_INFO if node.is_switch() => self.switch_info(request),
            AttributeId::LINEAR_FORWARDING_TABLE if node.is_switch() => self.linear_table(request),
            AttributeId::MULTICAST_FORWARDING_TABLE if node.is_switch() => self.multicast_table(request),
            AttributeId::GENERAL_INFO if is_get && node.info.may_route_adaptively() => {
                self.general_info(request)
            }
            AttributeId::ADAPTIVE_ROUTING_INFO if is_get && node.info.may_route_adaptively() => {
                self.adaptive_routing_info(request)
            }
            AttributeId::EXTENDED_PORT_INFO if is_get && node.info.may_run_at_fdr10() => {
                self.extended_port_info(request)
            }
            _ => Err(Refused(
                Status::UNSUPPORTED_ATTRIBUTE,
                "this node has no such attribute, or it is read-only",
            )),
        }
    }

    fn node_info(&self, port: PortId) -> NodeInfo {
        let own = self.live.node(port.node);
        let shown = self.devices[port.node.index()].poses_as.map_or(own, |other| self.live.node(other));
        let end = self.live.end_port_of(port).number;
        let guid = shown.port(end).and_then(|port| port.guid).unwrap_or(shown.info.port_guid());
        let info =
            own.info.with_node_guid(shown.guid()).with_system_image_guid(shown.info.system_image_guid());
        info.with_port_guid(guid).with_local_port(port.number)
    }

    pub fn check_m_key(&mut self, end: PortId, smp: &Smp) -> Option<Access> {
        let now = self.now;
        if self.device(end.node).leases.get(&end.number).is_some_and(|&expiry| expiry <= now) {
            self.device(end.node).leases.remove(&end.number);
            self.info_mut(end).set_m_key_protection(0);
        }
        let info = self.info(end);
        if info.m_key() == MKey::NONE || info.m_key() == smp.m_key() {
            self.device(end.node).leases.remove(&end.number);
            return Some(Access::Shown);
        }
        match (smp.header().method(), info.m_key_protection()) {
            (Method::GET, 0) => return Some(Access::Shown),
            (Method::GET, 1) => return Some(Access::Hidden),
            _ => {}
        }
        if info.m_key_lease_period() != 0 {
            let expiry = now + Duration::from_secs(info.m_key_lease_period().into());
            self.device(end.node).leases.entry(end.number).or_insert(expiry);
        }
        self.report_bad_m_key(end, smp.header(), smp.m_key());
        None
    }
}
