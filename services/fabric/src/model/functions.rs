//! The virtual functions that share an adapter's port: alias GUIDs on ConnectX-3, and virtual ports on later models.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weft_mad::{GuidBlock, PortGuid, VirtualPortInfo, VirtualizationInfo};

use super::Port;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Functions {
    /// The blocks of GUIDInfo that have been written.
    pub guid_blocks: BTreeMap<u8, GuidBlock>,
    /// `None` until the port has been asked. It is all zeros if the port did not answer.
    pub virtualization: Option<VirtualizationInfo>,
    /// The answers for the virtual ports from 0 on, as far as any came.
    pub answers: Vec<VirtualPortInfo>,
}

impl Port {
    pub fn functions_mut(&mut self) -> &mut Functions {
        self.functions.get_or_insert_default()
    }

    /// What it says of its virtual ports, if it has any besides its own.
    pub fn virtualization(&self) -> Option<VirtualizationInfo> {
        self.functions.as_ref()?.virtualization.filter(|info| info.is_enabled() && info.top() > 0)
    }

    /// Those from 1 on that have a GUID, with their indexes. How to ask for one is a guess, so this is `None` unless
    /// the answers bear it out.
    pub fn virtual_ports(&self) -> Option<impl Iterator<Item = (u16, &VirtualPortInfo)>> {
        let (info, answers) = (self.virtualization()?, &self.functions.as_ref()?.answers);
        let named = || (0..).zip(answers).filter(|(_, answer)| answer.guid().0 != 0);
        let is_believable = info.revision() == 0
            && info.top() < info.capacity()
            && answers.len() == usize::from(info.top()) + 1
            && Some(answers[0].guid()) == self.guid
            && BTreeSet::from_iter(named().map(|(_, answer)| answer.guid())).len() == named().count();
        is_believable.then(|| named().skip(1))
    }

    pub fn alias_guids(&self) -> impl Iterator<Item = PortGuid> {
        let blocks = self.functions.iter().flat_map(|functions| functions.guid_blocks.values());
        blocks.flat_map(GuidBlock::guids).filter(|&guid| guid.0 != 0 && Some(guid) != self.guid)
    }

    /// Of either kind.
    pub fn function_guids(&self) -> impl Iterator<Item = PortGuid> {
        self.virtual_ports().into_iter().flatten().map(|(_, answer)| answer.guid()).chain(self.alias_guids())
    }
}
