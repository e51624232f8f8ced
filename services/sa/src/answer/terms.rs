//! Who decides a path's service level and limits. For the level, it is the first of these that has one: the lane of
//! the route, the QoS policy, the request, the partition.

use weft_fabric::policy::{Purpose, QosLevel, QosRule};
use weft_mad::sa::{PathRecord, Query};

use crate::directory::{Directory, EndPort};

/// What holds for all paths between two ports.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub lane: Option<u8>,
    pub rule: Option<(&'a QosRule, &'a QosLevel)>,
}

impl<'a> Terms<'a> {
    #[inline]
    pub fn new(directory: &'a Directory, query: &Query<PathRecord>, ends: [&EndPort; 2]) -> Self {
        let rule = directory.policy().qos_policy.as_ref().and_then(|policy| {
            let [source, destination] = ends.map(|end| directory.groups_of(policy, end));
            let rule = policy.rule(source, destination, purpose(query))?;
            Some((rule, &policy.levels[rule.level]))
        });
        Self { lane: directory.subnet().lane_between(ends[0].id, ends[1].id), rule }
    }

    #[inline]
    pub fn level(self) -> Option<&'a QosLevel> {
        self.rule.map(|(_, level)| level)
    }

    /// The one that a request cannot choose.
    #[inline]
    pub fn service_level(self) -> Option<u8> {
        self.lane.or_else(|| self.level()?.service_level)
    }
}

fn purpose(query: &Query<PathRecord>) -> Purpose {
    let service_id = |path: &PathRecord| u64::from(path.service_id_high()) << 56 | path.service_id_low();
    Purpose {
        qos_class: query.given(&PathRecord::QOS_CLASS, PathRecord::qos_class),
        service_id: query.given(&PathRecord::SERVICE_ID_LOW, service_id),
        pkey: query.given(&PathRecord::PKEY, PathRecord::pkey),
    }
}
