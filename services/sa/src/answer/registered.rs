//! What hosts have registered, as far as the requester may see it.

use weft_mad::Gid;
use weft_mad::sa::{InformInfoRecord, JoinState, MemberRecord, ServiceKey, ServiceRecord};

use super::{Outcome, Question};
use crate::wish::Wishes;
use crate::{Group, Member, Service};

impl Question<'_> {
    pub(super) fn members(&self) -> Outcome {
        let query = self.request.query::<MemberRecord>()?;
        let wishes = Wishes::try_from(&query)?;
        let (registry, requester) = (self.sources.registry, self.requester);
        let mgid = query.given(&MemberRecord::MGID, MemberRecord::mgid);
        let groups = (registry.groups_between(mgid.unwrap_or(Gid(0)), mgid.unwrap_or(Gid(u128::MAX))))
            .filter(|group| match mgid.is_some() || requester.is_trusted {
                true => requester.port.keys.holds(group.pkey),
                false => self.directory.shows_group(requester.port, group),
            })
            .filter(|group| group.difference(&query).or(group.objection(&wishes)).is_none());
        let matches = query.only(&[MemberRecord::MLID, MemberRecord::SCOPE]).filter();
        let groups = groups.filter(|group| matches(&group.record()));

        let matches = query.only(&[MemberRecord::JOIN_STATE, MemberRecord::PROXY_JOIN]).filter();
        let shown = |group: &Group, member: &Member| {
            let record = group.record_of(member, self.directory.gid(member.port));
            let hidden = record.with_join_state(JoinState::default()).with_proxy_join(false);
            matches(&record).then_some(if requester.is_trusted { record } else { hidden })
        };
        match query.given(&MemberRecord::PORT_GID, MemberRecord::port_gid) {
            Some(gid) => {
                let port = self
                    .directory
                    .by_any_gid(registry, gid)
                    .filter(|port| requester.is_trusted || requester.port.sees(port));
                self.found(groups.filter_map(|group| {
                    shown(group, registry.member(group.mgid, port.map(|_| gid.guid())?)?)
                }))
            }
            None if requester.is_trusted => {
                self.found(groups.flat_map(|group| {
                    registry.members_of(group.mgid).filter_map(|member| shown(group, member))
                }))
            }
            None => self.found(groups.map(Group::record)),
        }
    }

    pub(super) fn services(&self) -> Outcome {
        let query = self.request.query::<ServiceRecord>()?.without(&[ServiceRecord::LEASE]);
        let (registry, requester) = (self.sources.registry, self.requester);
        let is_seen = |service: &&Service| {
            let provider = self.directory.by_any_guid(registry, service.record.gid().guid());
            let port = provider.or(self.directory.by_guid(service.owner));
            // Only a full member can be sure to have seen a port that has left.
            requester.is_trusted
                || port.map_or(requester.port.keys.is_full_in(service.record.pkey()), |port| {
                    requester.port.sees(port)
                })
        };
        let records = (registry.services().filter(is_seen).map(|service| service.record))
            .filter(|record| requester.port.keys.holds(record.pkey()))
            .filter(query.filter())
            .map(
                |record| {
                    if self.requester.is_trusted { record } else { record.with_key(ServiceKey::default()) }
                },
            );
        self.found(records)
    }

    pub(super) fn subscriptions(&self) -> Outcome {
        let query = self.request.query::<InformInfoRecord>()?;
        let records = self.sources.registry.subscriptions().filter_map(|subscription| {
            self.directory.by_guid(subscription.subscriber).filter(|port| self.requester.port.sees(port))?;
            let queue_pair = if self.requester.is_trusted { subscription.address.queue_pair } else { 0 };
            let record = InformInfoRecord::default()
                .with_subscriber(self.directory.gid(subscription.subscriber))
                .with_number(subscription.number);
            Some(record.with_info(subscription.filter.with_queue_pair(queue_pair)))
        });
        self.found(records.filter(query.filter()))
    }
}
