//! Which port owns which LIDs.

mod allocation;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weft_mad::{Lid, Lmc, PortGuid};

pub use self::allocation::{Allocation, Claim, LidError, allocate};

/// The LIDs of one owner: 2^LMC of them, from an aligned base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LidRange {
    pub base: Lid,
    pub lmc: Lmc,
}

impl LidRange {
    pub fn single(base: Lid) -> Self {
        Self { base, lmc: Lmc(0) }
    }

    pub fn last(self) -> Lid {
        Lid(self.base.0.saturating_add(self.lmc.lid_count() - 1))
    }

    pub fn lids(self) -> impl Iterator<Item = Lid> + Clone {
        (self.base.0..=self.last().0).map(Lid)
    }

    pub fn is_valid(self) -> bool {
        self.lmc <= Lmc::MAX
            && self.base.is_unicast()
            && self.last().is_unicast()
            && self.base.0.is_multiple_of(self.lmc.lid_count())
    }
}

/// Who holds a range. A port may have several owners, since virtual ports can hold LIDs of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LidOwner {
    pub port: PortGuid,
    /// 0 is the physical port.
    pub virtual_port: u16,
}

impl From<PortGuid> for LidOwner {
    fn from(port: PortGuid) -> Self {
        Self { port, virtual_port: 0 }
    }
}

/// The lasting GUID-to-LID map. It includes ports that are absent.
pub type LidMap = BTreeMap<LidOwner, LidRange>;
