//! This worker's entry in the list of members, and what the others' entries ask of it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use weft_port::{Epoch, PortIdentity};
use weft_store::{LeaseId, StoreError};

use super::records::{self, Card, CutOff};
use super::session::Session;
use super::{Concern, Core};

const POLL: Duration = Duration::from_millis(500);

pub struct Roster<'a> {
    session: &'a Session,
    lease: LeaseId,
    cut_off: watch::Sender<Option<CutOff>>,
    /// The other members, by name.
    pub others: watch::Sender<BTreeMap<String, Card>>,
}

impl<'a> Roster<'a> {
    pub fn new(session: &'a Session, lease: LeaseId) -> Self {
        Self { session, lease, cut_off: watch::Sender::default(), others: watch::Sender::default() }
    }

    pub fn set_cut_off(&self, cut_off: Option<CutOff>) {
        let message =
            |_| "the fabric has no path from this worker to the master; check the links between them".into();
        self.session.core.set_concern(Concern::CutOff, cut_off.map(message));
        self.cut_off.send_if_modified(|known| std::mem::replace(known, cut_off) != cut_off);
    }

    /// Writes only when this worker's entry has changed or gone.
    pub async fn keep(&self) -> Infallible {
        let (mut changes, mut stored) = (self.cut_off.subscribe(), None);
        loop {
            if self.refresh(&mut stored).await.is_err() {
                sleep(POLL).await;
            }
            let _ = timeout(POLL, changes.changed()).await;
        }
    }

    async fn refresh(&self, stored: &mut Option<Card>) -> Result<(), StoreError> {
        let core = &self.session.core;
        let name = &core.config.name;
        let card = Card { cut_off: *self.cut_off.borrow(), ..core.card(&self.session.port) };
        if stored.as_ref() != Some(&card) {
            core.mastership.put_member(self.lease, name, records::encode(&card)).await?;
            *stored = Some(card);
        }
        let (own, others): (Vec<_>, Vec<_>) =
            core.mastership.members().await?.into_iter().partition(|member| member.name == *name);
        stored.take_if(|_| own.is_empty());
        let has_twin = own.iter().any(|member| member.lease != self.lease);
        let message = || format!("another worker is named {name:?} too; give each its own --name");
        core.set_concern(Concern::DuplicateName, has_twin.then(message));
        let cards =
            others.into_iter().filter_map(|member| Some((member.name, records::decode(&member.value)?)));
        self.others.send_replace(cards.collect());
        Ok(())
    }

    /// A master's part. It returns the name of a standby that should lead in its place.
    pub async fn heed(&self, epoch: Epoch) -> String {
        let (core, mut others) = (&self.session.core, self.others.subscribe());
        let leaks_of = |cards: &BTreeMap<String, Card>| -> BTreeMap<_, _> {
            let own = (core.config.name.clone(), core.leaks.load(Ordering::Relaxed));
            cards.iter().map(|(name, card)| (name.clone(), card.leaks)).chain([own]).collect()
        };
        let mut heeded = leaks_of(&others.borrow());
        loop {
            let _ = others.changed().await;
            let cards = others.borrow_and_update().clone();
            self.session.election.add_colleagues(cards.values().map(|card| card.port));
            for (name, leaks) in leaks_of(&cards) {
                if heeded.insert(name.clone(), leaks).unwrap_or(0) < leaks {
                    tracing::warn!("a Set of {name} may have come late; reading the fabric back");
                    core.hub.inbox.read_back();
                }
            }
            let reach = |card: &Card| {
                card.cut_off.filter(|cut_off| cut_off.from == epoch).map(|cut_off| cut_off.ports)
            };
            if let Some((ports, name)) =
                cards.iter().filter_map(|(name, card)| Some((reach(card)?, name))).max()
            {
                let own = core.hub.snapshot().subnet.fabric().end_ports().count();
                if (1..ports).contains(&own) {
                    tracing::warn!("{name} cannot reach this worker, and reaches {ports} ports to its {own}");
                    return name.clone();
                }
            }
        }
    }
}

impl Drop for Roster<'_> {
    fn drop(&mut self) {
        self.set_cut_off(None);
    }
}

impl Core {
    fn card(&self, port: &PortIdentity) -> Card {
        Card {
            node: self.config.node.clone(),
            address: self.config.address.clone(),
            device: format!("{}/{}", port.device, port.number),
            port: port.guid,
            leaks: self.leaks.load(Ordering::Relaxed),
            cut_off: None,
        }
    }
}
