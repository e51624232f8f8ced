//! Subscriptions to notices.

use weft_mad::sa::InformInfo;
use weft_mad::{Gid, Layout, Status};

use super::reports::is_security_trap;
use super::{Granted, Registrar};
use crate::request::Requester;
use crate::{Record, Request, Subscription};

impl Registrar {
    pub(super) fn subscribe(
        &mut self,
        request: &Request,
        requester: Requester<'_>,
    ) -> Result<Granted, Status> {
        let asked = InformInfo::decode(request.payload()).map_err(|_| Status::INVALID_REQUEST)?;
        let subscriber = requester.port.guid;
        // Another queue pair of the same port may end a subscription, by naming the one that made it.
        let named = Some(asked.queue_pair()).filter(|&queue_pair| asked.subscribe() == 0 && queue_pair != 0);
        let queue_pair = named.unwrap_or(request.address.queue_pair);
        let held = (self.registry().subscriptions_of(subscriber).copied())
            .find(|held| held.address.queue_pair == queue_pair && essence(held.filter) == essence(asked));
        match asked.subscribe() {
            0 => self.ledger.remove(Record::Subscription(held.ok_or(Status::INVALID_REQUEST)?).key()),
            1 if self.may_subscribe(&asked, requester) => {
                let numbers = self.registry().subscriptions_of(subscriber).map(|held| held.number);
                let unused = numbers.zip(0..).take_while(|(number, expected)| number == expected).count();
                let subscription = Record::Subscription(Subscription {
                    subscriber,
                    number: held.map_or(unused as u16, |held| held.number),
                    address: request.address,
                    filter: asked,
                    trusted: requester.is_trusted,
                });
                self.ledger
                    .admit(&subscription, 0, requester.port.is_tenant)
                    .map_err(|reason| reason.status())?;
                self.ledger.put(subscription);
            }
            _ => return Err(Status::INVALID_REQUEST),
        }
        Ok(Granted { reply: request.single(&asked), is_repeatable: asked.subscribe() == 1 })
    }

    fn may_subscribe(&self, asked: &InformInfo, requester: Requester<'_>) -> bool {
        let gid = asked.gid();
        let needs_trust = asked.is_generic() != 0 && is_security_trap(asked.trap_number());
        let is_visible = gid == Gid(0)
            || gid.is_multicast()
            || self.directory.by_any_gid(self.registry(), gid).is_some_and(|port| requester.port.sees(port));
        is_visible && (requester.is_trusted || !needs_trust)
    }
}

/// The fields that say which notices are wanted.
fn essence(filter: InformInfo) -> impl PartialEq {
    let lids = (filter.gid() == Gid(0)).then(|| (filter.first_lid(), filter.last_lid()));
    (
        filter.gid(),
        lids,
        filter.is_generic() != 0,
        filter.notice_type(),
        filter.trap_number(),
        filter.producer(),
    )
}
