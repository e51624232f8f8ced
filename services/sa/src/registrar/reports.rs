//! Who hears of a notice.

use weft_mad::sa::{InformInfo, SaHeader};
use weft_mad::{Address, Gid, Lid, Method, Notice, PortGuid, TrapNumber};

use super::Registrar;
use crate::Group;
use crate::directory::{EndPort, Keys};

/// A notice on its way to one subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    pub subscriber: PortGuid,
    pub address: Address,
    pub notice: Notice,
}

impl Report {
    /// The MAD, which still needs a transaction ID.
    pub fn message(&self) -> Vec<u8> {
        SaHeader::new::<Notice>(Method::REPORT, 0).single(&self.notice)
    }
}

pub(super) fn is_security_trap(number: TrapNumber) -> bool {
    (TrapNumber::BAD_M_KEY..=TrapNumber::BAD_PKEY_AT_SWITCH).contains(&number)
}

fn generic_number(notice: &Notice) -> Option<TrapNumber> {
    notice.is_generic().then(|| notice.trap_number())
}

impl Registrar {
    /// Takes trap 64 or 65, or a device's trap. A port that has gone loses its memberships and subscriptions.
    pub fn announce(&mut self, mut notice: Notice) {
        let number = generic_number(&notice);
        if number == Some(TrapNumber::BAD_M_KEY) {
            // It may be one of ours.
            notice.set_refused_key(weft_mad::MKey::NONE);
        }
        let subject = match number {
            Some(TrapNumber::PORT_REACHABLE | TrapNumber::PORT_GONE) => notice.subject_gid().guid(),
            _ => match self.directory.by_lid(notice.issuer_lid()) {
                Some(issuer) => issuer.guid,
                None => return,
            },
        };
        let present = self.directory.by_guid(subject).map(|port| &port.keys);
        let keys: Keys =
            present.or(self.absent.get(&subject).map(|absence| &absence.keys)).cloned().unwrap_or_default();
        if number == Some(TrapNumber::PORT_GONE) {
            self.forget_port(subject);
        }
        self.report(notice, |port| port.guid == subject || port.keys.shared(&keys).is_some());
    }

    pub(super) fn announce_group(&mut self, number: TrapNumber, group: &Group) {
        let manager = self.directory.subnet().manager_lid().unwrap_or_default();
        let directory = std::sync::Arc::clone(&self.directory);
        self.report(Notice::from_manager(number, manager, group.mgid), |port| {
            directory.shows_group(port, group)
        });
    }

    fn report(&mut self, mut notice: Notice, may_hear: impl Fn(&EndPort) -> bool) {
        let issuer = self.directory.by_lid(notice.issuer_lid());
        notice.set_issuer_gid(issuer.map_or(Gid(0), |port| self.directory.gid(port.guid)));
        let needs_trust = generic_number(&notice).is_some_and(is_security_trap);
        let reports = (self.ledger.registry().subscriptions())
            .filter(|subscription| {
                wants(&subscription.filter, &notice) && (subscription.trusted || !needs_trust)
            })
            .filter_map(|subscription| {
                let port = self.directory.by_guid(subscription.subscriber).filter(|port| may_hear(port))?;
                let address = Address { lid: port.lids.base, ..subscription.address };
                Some(Report { subscriber: port.guid, address, notice })
            });
        let room = crate::limits::REPORTS.saturating_sub(self.effects.reports.len());
        self.effects.reports.extend(reports.take(room));
    }
}

fn wants(filter: &InformInfo, notice: &Notice) -> bool {
    let is_from_source = if filter.gid() == Gid(0) {
        let lids = filter.first_lid()..=filter.last_lid().max(filter.first_lid());
        filter.first_lid() == Lid::PERMISSIVE || lids.contains(&notice.issuer_lid())
    } else {
        let by_manager = TrapNumber::PORT_REACHABLE..=TrapNumber::GROUP_DELETED;
        let has_subject = generic_number(notice).is_some_and(|number| by_manager.contains(&number));
        filter.gid() == notice.issuer_gid() || has_subject && filter.gid() == notice.subject_gid()
    };
    is_from_source
        && (filter.is_generic() != 0) == notice.is_generic()
        && [InformInfo::ANY_TYPE, notice.notice_type().into()].contains(&filter.notice_type())
        && [InformInfo::ANY_TRAP, notice.trap_number()].contains(&filter.trap_number())
        && [InformInfo::ANY_PRODUCER, notice.producer()].contains(&filter.producer())
}
