//! Alias GUIDs, and virtual ports. Only Gets of the latter are taken, since nothing public says what a Set does.

use weft_mad::{GuidBlock, SmpData, Status};

use super::{Answer, Refused, Request, require};
use crate::state::State;

const NO_VIRTUAL_PORTS: Refused = Refused(Status::UNSUPPORTED_ATTRIBUTE, "this port has no virtual ports");

impl State {
    pub(super) fn guid_info(&mut self, request: &Request) -> Answer {
        let (end, own) = (self.live.end_port_of(request.port), self.node_info(request.port).port_guid());
        let blocks = self.info(end).guid_cap().div_ceil(GuidBlock::GUIDS).max(1);
        require(request.modifier < blocks.into(), "no such block of GUIDs")?;
        let index = request.modifier as u8;
        if let Some(data) = request.set {
            let block: GuidBlock = data.read();
            require(index != 0 || block.first() == own, "a port's own GUID cannot be changed")?;
            self.live.port_mut(end).functions_mut().guid_blocks.insert(index, block);
        }
        let functions = self.live.port(end).functions.as_ref();
        let block = functions.and_then(|it| it.guid_blocks.get(&index)).copied().unwrap_or_default();
        Ok(SmpData::of(&if index == 0 { block.with_first(own) } else { block }))
    }

    pub(super) fn virtualization_info(&self, request: &Request) -> Answer {
        let functions = self.live.port(request.port).functions.as_ref();
        Ok(SmpData::of(&functions.and_then(|it| it.virtualization).ok_or(NO_VIRTUAL_PORTS)?))
    }

    pub(super) fn virtual_port_info(&self, request: &Request) -> Answer {
        let functions = self.live.port(request.port).functions.as_ref().ok_or(NO_VIRTUAL_PORTS)?;
        let is_ignored = self.devices[request.port.node.index()].ignores_virtual_index;
        let index = if is_ignored { 0 } else { request.modifier as usize >> 16 };
        require(index < functions.answers.len(), "no such virtual port")?;
        Ok(SmpData::of(&functions.answers[index]))
    }
}
