//! How the fabric differs from what is expected of it: the plan or, without one, what was once seen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weft_fabric::cabling::{self, Cabling, Deviation, Difference};
use weft_fabric::policy::Shared;
use weft_fabric::{PortKey, Subnet};

/// Without a plan, a host may be gone this long before it is a problem. A reboot takes less.
const GRACE: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Inventory {
    /// What `differences` holds for.
    basis: Option<(Arc<Subnet>, Cabling)>,
    differences: Vec<Difference>,
    /// By subject: when each missing host becomes a problem.
    deadlines: BTreeMap<String, Instant>,
    /// The differences that are problems.
    due: Shared<Vec<Difference>>,
}

impl Inventory {
    /// The result is a clone of the last one for as long as nothing has changed. `was_missed` says whether an earlier
    /// master has already waited for a host.
    pub fn review(
        &mut self,
        subnet: &Arc<Subnet>,
        seen: &Cabling,
        was_missed: impl Fn(PortKey) -> bool,
        now: Instant,
    ) -> Shared<Vec<Difference>> {
        let before = self.basis.replace((subnet.clone(), seen.clone()));
        let is_stale =
            before.is_none_or(|(old, old_seen)| old_seen != *seen || !cabling::is_alike(&old, subnet));
        // A worker that reaches nothing has one problem, its own link.
        if is_stale && subnet.fabric().node_count() > 1 {
            self.differences = cabling::differences(subnet, seen);
            let is_awaited =
                |it: &&Difference| it.kind == Deviation::MissingHost && subnet.policy.cabling.is_empty();
            let deadline = |it: &Difference| match self.deadlines.get(&it.subject) {
                Some(&deadline) => deadline,
                None if it.ports.first().copied().is_some_and(&was_missed) => now,
                None => now + GRACE,
            };
            self.deadlines = self
                .differences
                .iter()
                .filter(is_awaited)
                .map(|it| (it.subject.clone(), deadline(it)))
                .collect();
        }
        let waiting: BTreeSet<_> =
            self.deadlines.iter().filter(|(_, due)| now < **due).map(|(it, _)| it).collect();
        if is_stale || self.due.len() + waiting.len() < self.differences.len() {
            self.due =
                Vec::from_iter(self.differences.iter().filter(|it| !waiting.contains(&it.subject)).cloned())
                    .into();
        }
        self.due.clone()
    }
}
