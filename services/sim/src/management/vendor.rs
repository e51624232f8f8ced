//! NVIDIA's own attributes, on the models that have them. No Set of them is taken.

use weft_mad::{AdaptiveRoutingInfo, ExtendedPortInfo, GeneralInfo, PortNumber, SmpData, Speed};

use super::{Answer, Request, require};
use crate::state::State;

impl State {
    pub(super) fn general_info(&self, request: &Request) -> Answer {
        require(request.modifier == GeneralInfo::CAPABILITIES, "only the capabilities are simulated")?;
        Ok(SmpData::of(&GeneralInfo::default().with_has_adaptive_routing(true)))
    }

    pub(super) fn adaptive_routing_info(&self, request: &Request) -> Answer {
        require(request.modifier == 0, "the modifier is 0")?;
        let is_enabled = self.devices[request.port.node.index()].shows_adaptive_routing;
        Ok(SmpData::of(&AdaptiveRoutingInfo::default().with_is_enabled(is_enabled)))
    }

    pub(super) fn extended_port_info(&self, request: &Request) -> Answer {
        let node = self.layout.node(request.port.node);
        let number = PortNumber(u8::try_from(request.modifier).unwrap_or(u8::MAX));
        require(node.port(number).is_some(), "no such port")?;
        let (port, is_able) =
            (request.port.node.port(number), node.ports[number.index()].is_fdr10 == Some(true));
        let runs = is_able && self.info(port).has_link() && self.live.speed(port) >= Some(Speed::Qdr);
        let info = ExtendedPortInfo::default().with_supports_fdr10(is_able).with_enables_fdr10(is_able);
        Ok(SmpData::of(&info.with_runs_at_fdr10(runs)))
    }
}
