//! What has yet to be read, what is in the way, and how far each answer can be trusted.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use weft_fabric::PortId;
use weft_mad::PortNumber;

/// What to read of one switch, or of one adapter port. With nothing set, only its identity is confirmed.
#[derive(Clone, Debug, Default)]
pub struct Need {
    /// Its SwitchInfo or, on an adapter, its PortInfo, and more only if that shows a change.
    pub check: bool,
    /// Port 0's PortInfo too, as part of the check.
    pub address: bool,
    /// Its identity, though a check alone would not ask for that.
    pub identify: bool,
    /// Every port.
    pub scan: bool,
    /// Every port, cable and table.
    pub audit: bool,
    pub description: bool,
    /// Ports to read, and for each whether to probe its cable even if it looks unchanged.
    pub ports: BTreeMap<PortNumber, bool>,
    /// Ports whose cable is to be probed, though the ports themselves need no reading.
    pub cables: Vec<PortNumber>,
}

impl Need {
    pub fn is_only_a_check(&self) -> bool {
        let is_more = self.identify || self.scan || self.audit || self.description;
        self.check && !is_more && self.ports.is_empty() && self.cables.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        let Self { check, address, identify, scan, audit, description, ports, cables } = other;
        self.cables.extend(cables);
        self.check |= check;
        self.address |= address;
        self.identify |= identify;
        self.scan |= scan;
        self.audit |= audit;
        self.description |= description;
        for (number, probe) in ports {
            *self.ports.entry(number).or_default() |= probe;
        }
    }
}

/// Why nothing can be done with what is behind a link that is up.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Silent,
    Malformed,
    TooFar,
    /// It has a GUID of the node described.
    Twin(String),
}

/// What this sweep has seen for itself.
#[derive(Default)]
pub struct Recent {
    /// End ports that were asked for changes.
    pub checked: FxHashSet<PortId>,
    /// End ports that answered as themselves. Nothing else is written to, since a cable may have moved.
    pub confirmed: FxHashSet<PortId>,
    /// Ports whose PortInfo was read.
    pub fresh: FxHashSet<PortId>,
    /// Both ends of each cable that was probed.
    pub proven: FxHashSet<PortId>,
}
