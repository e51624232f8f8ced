//! What the simulated fabric saw of every Set.

use std::collections::BTreeMap;

use weft_fabric::Fabric;
use weft_mad::{AttributeId, Lid, PortGuid};
use weft_sim::Write;

#[derive(Default)]
pub struct Ledger {
    pub writes: u64,
    /// The senders of Sets, each again whenever another came between.
    pub writers: Vec<u32>,
    /// A port that showed a second LID, or a LID that showed at a second port.
    pub faults: Vec<String>,
    lids: BTreeMap<PortGuid, Lid>,
    owners: BTreeMap<Lid, PortGuid>,
}

impl Ledger {
    pub fn note(&mut self, fabric: &Fabric, write: &Write) {
        self.writes += 1;
        if self.writers.last() != Some(&write.adapter) {
            self.writers.push(write.adapter);
        }
        let port = fabric.port(fabric.end_port_of(write.port));
        if write.attribute == AttributeId::PORT_INFO
            && let Some((guid, range)) = port.guid.zip(port.lids())
        {
            let lid = range.base;
            if let Some(former) = self.lids.insert(guid, lid).filter(|&former| former != lid) {
                self.faults.push(format!("{guid} moved from LID {former} to {lid}"));
            }
            if let Some(other) = self.owners.insert(lid, guid).filter(|&other| other != guid) {
                self.faults.push(format!("{guid} got LID {lid}, which was {other}'s"));
            }
        }
    }
}
