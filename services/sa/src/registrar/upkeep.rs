//! Keeping the registry true to the policy, the fabric and the clock.

use std::collections::BTreeSet;
use std::mem::replace;
use std::sync::Arc;
use std::time::Duration;

use weft_fabric::Policy;
use weft_mad::sa::JoinState;
use weft_mad::{Gid, Lid, PKey, PortGuid};

use super::{Absence, Registrar};
use crate::directory::Keys;
use crate::group::Mgid;
use crate::{Directory, Group, Member, Record, RecordKey, Refusal};

/// No trap tells of a port that left while there was no master. It counts as gone after this long, which is far
/// more than discovery takes, so that a takeover drops nobody.
const LONGEST_ABSENCE: Duration = Duration::from_secs(600);
/// Hosts stop sending a request again after this long.
const LONGEST_RESEND: Duration = Duration::from_secs(10);

impl Registrar {
    pub fn observe(&mut self, directory: Arc<Directory>) {
        if Arc::ptr_eq(&self.directory, &directory) {
            return;
        }
        let former = replace(&mut self.directory, Arc::clone(&directory));
        self.note_absences(&former);
        // An empty subnet stands for none: its policy need not be the operator's.
        let is_first = former.ports().is_empty();
        if !directory.ports().is_empty()
            && (is_first || !Arc::ptr_eq(&former.subnet().policy, &directory.subnet().policy))
        {
            self.preconfigure();
        }
        let has_lost_key = |member: &&Member| {
            let port = directory.by_guid(member.port).filter(|port| port.keys.is_known());
            port.zip(self.registry().group(member.mgid))
                .is_some_and(|(port, group)| !port.keys.holds(group.pkey))
        };
        let expelled: Vec<Member> = self.registry().members().filter(has_lost_key).copied().collect();
        expelled.into_iter().for_each(|member| self.expel(member.mgid, member.port));
    }

    /// `now` is the time since the term began.
    pub fn advance(&mut self, now: Duration) {
        let is_new_second = now.as_secs() != replace(&mut self.now, now).as_secs();
        self.expire_services();
        if is_new_second {
            self.done.retain(|_, done| now < done.at + LONGEST_RESEND);
            let gone = self.absent.extract_if(.., |_, absence| now >= absence.since + LONGEST_ABSENCE);
            let gone: Vec<PortGuid> = gone.map(|(port, _)| port).collect();
            gone.into_iter().for_each(|port| self.forget_port(port));
        }
    }

    /// When `advance` is next due.
    pub fn deadline(&self) -> Duration {
        self.next_expiry.min(self.now + LONGEST_RESEND)
    }

    fn note_absences(&mut self, former: &Directory) {
        let (directory, registry) = (&self.directory, self.ledger.registry());
        self.absent.retain(|&port, _| directory.by_guid(port).is_none());
        let registered = (registry.members().map(|member| member.port))
            .chain(registry.subscriptions().map(|subscription| subscription.subscriber));
        for port in former.ports().iter().map(|port| port.guid).chain(registered) {
            if directory.by_guid(port).is_none() {
                let keys = former.by_guid(port).map_or_else(Keys::default, |port| port.keys.clone());
                self.absent.entry(port).or_insert(Absence { since: self.now, keys });
            }
        }
    }

    pub(super) fn forget_port(&mut self, port: PortGuid) {
        for mgid in self.ledger.groups_of(port) {
            self.expel(mgid, port);
        }
        let numbers: Vec<u16> = self.registry().subscriptions_of(port).map(|held| held.number).collect();
        numbers.into_iter().for_each(|number| self.ledger.remove(RecordKey::Subscription(port, number)));
        self.done.remove(&port);
        self.refused.remove(&Some(port));
    }

    fn expel(&mut self, mgid: Gid, port: PortGuid) {
        self.set_member(Member { mgid, port, join_state: JoinState::default(), proxy: None });
    }

    /// Clears away what is left of changes that were only partly stored, and so never answered.
    pub(super) fn remove_remains(&mut self) {
        let registry = self.registry();
        let orphaned =
            registry.members().map(|member| member.mgid).filter(|&mgid| registry.group(mgid).is_none());
        let deserted = registry
            .groups()
            .filter(|group| group.creator.is_some() && !self.ledger.has_full_member(group.mgid));
        let remains: BTreeSet<Gid> = orphaned.chain(deserted.map(|group| group.mgid)).collect();
        remains.into_iter().for_each(|mgid| self.remove_group(mgid));
    }

    /// Makes the policy's groups. One that it no longer names lasts as long as it has a full member.
    fn preconfigure(&mut self) {
        let wanted = groups_of(self.directory.policy());
        let names: BTreeSet<Gid> = wanted.iter().map(|group| group.mgid).collect();
        let is_dropped = |group: &&Group| group.creator.is_none() && !names.contains(&group.mgid);
        for group in self.registry().groups().filter(is_dropped).copied().collect::<Vec<_>>() {
            let heir = self.registry().members_of(group.mgid).find(|member| member.join_state.is_full());
            match heir.map(|member| member.port) {
                Some(port) => self.ledger.put(Record::Group(Group { creator: Some(port), ..group })),
                None => self.remove_group(group.mgid),
            }
        }
        for group in wanted {
            let held = self.registry().group(group.mgid).map(|held| held.mlid);
            match held.map_or_else(|| self.choose_mlid(group.mgid), Ok) {
                Ok(mlid) => self.ledger.put(Record::Group(Group { mlid, ..group })),
                Err(reason) => self.report_once(Refusal { port: None, mgid: group.mgid, reason }),
            }
        }
    }
}

/// Without their MLIDs. The default partition's come first, so that its broadcast group gets the first MLID.
fn groups_of(policy: &Policy) -> Vec<Group> {
    let mut groups = Vec::new();
    for (pkey, partition) in policy.partitions() {
        let scopes = if partition.scopes.is_empty() { &[Mgid::LINK_LOCAL][..] } else { &partition.scopes };
        let broadcasts = scopes.iter().filter(|_| partition.ipoib);
        let broadcasts = broadcasts.map(|&scope| (Mgid::broadcast(scope, pkey), partition.parameters));
        let others = partition.groups.iter().map(|group| (group.mgid, group.parameters));
        groups.extend(broadcasts.chain(others).map(|(mgid, parameters)| {
            let scope = Mgid::of(mgid).scope();
            Group {
                mgid,
                mlid: Lid::NONE,
                pkey: pkey.full(),
                q_key: parameters.q_key,
                mtu: parameters.mtu,
                rate: parameters.rate,
                packet_life: policy.link.subnet_timeout,
                service_level: if policy.qos.is_some() { parameters.service_level } else { 0 },
                traffic_class: parameters.traffic_class,
                flow_label: parameters.flow_label,
                hop_limit: if scope == Mgid::LINK_LOCAL { 0 } else { u8::MAX },
                scope,
                creator: None,
            }
        }));
    }
    groups.sort_by_key(|group| group.pkey.base() != PKey::DEFAULT);
    groups
}
