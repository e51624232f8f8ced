//! Keeping the registry true to the policy, the fabric and the clock.

use std::collections::BTreeSet;
use std::mem::replace;
use std::sync::Arc;
use std::time::Duration;

use weft_mad::sa::JoinState;
use weft_mad::{Gid, PortGuid};

use super::{Absence, Registrar};
use crate::directory::Keys;
use crate::{Directory, Member, RecordKey};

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
        if !directory.ports().is_empty() {
            self.preconfigure((!former.ports().is_empty()).then(|| former.policy()), directory.policy());
        }
        // A port that turns up has the better right to its GUID.
        let usurping = self.registry().aliases().filter(|alias| directory.by_guid(alias.guid).is_some());
        Vec::from_iter(usurping.copied())
            .into_iter()
            .for_each(|alias| self.remove_alias(alias.port, alias.index));
        let has_lost_key = |member: &&Member| {
            let port =
                directory.by_any_guid(self.registry(), member.port).filter(|port| port.keys.is_known());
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
            self.make_unmade_groups(&self.directory.subnet().policy.clone());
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
        let registered = (registry.members().map(|member| registry.physical(member.port)))
            .chain(registry.aliases().map(|alias| alias.port))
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
        let indexes = Vec::from_iter(self.registry().aliases_of(port).map(|alias| alias.index));
        indexes.into_iter().for_each(|index| self.remove_alias(port, index));
        let numbers: Vec<u16> = self.registry().subscriptions_of(port).map(|held| held.number).collect();
        numbers.into_iter().for_each(|number| self.ledger.remove(RecordKey::Subscription(port, number)));
        self.done.remove(&port);
        self.refused.remove(&port);
    }

    pub(super) fn expel(&mut self, mgid: Gid, port: PortGuid) {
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
}
