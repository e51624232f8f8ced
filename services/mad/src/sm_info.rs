//! SMInfo: what subnet managers tell each other.

use std::cmp::Reverse;

use crate::field::{code, layout};
use crate::identifier::decimal;
use crate::{PortGuid, SmKey};

decimal!(
    /// 0 to 15; the higher wins an election.
    Priority(u8)
);

code!(SmState(u8) {
    NOT_ACTIVE = 0 "not-active",
    DISCOVERING = 1 "discovering",
    STANDBY = 2 "standby",
    MASTER = 3 "master",
});

code!(
    /// The modifier of a Set.
    SmControl(u32) {
        HANDOVER = 1 "HANDOVER",
        ACKNOWLEDGE = 2 "ACKNOWLEDGE",
        DISABLE = 3 "DISABLE",
        STANDBY = 4 "STANDBY",
        DISCOVER = 5 "DISCOVER",
    }
);

layout!(
    SmInfo[21] = SM_INFO {
        guid: PortGuid = 0..64,
        key: SmKey = 64..128,
        activity_count: u32 = 128..160,
        priority: Priority = 160..164,
        state: SmState = 164..168,
    }
);

impl SmInfo {
    /// The higher priority wins, then the lower GUID.
    pub fn outranks(&self, other: &Self) -> bool {
        (self.priority(), Reverse(self.guid())) > (other.priority(), Reverse(other.guid()))
    }
}
