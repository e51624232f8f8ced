//! This worker's entry in the list of members, and what the others' entries ask of it.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use weft_mad::PortGuid;
use weft_port::{Epoch, PortIdentity};
use weft_store::{LeaseId, Mastership, StoreError};

use super::records::{self, Backer, Card, CutOff};
use super::{Attendance, Config, Leaks, StatusBoard};
use crate::election::Election;
use crate::hub::Hub;
use crate::values::{Concern, Role};

/// What only the standby itself can know. A worker with any other concern holds no lease, or shares it with all.
const TOLD_TO_MASTER: [Concern; 3] = [Concern::DuplicateName, Concern::CutOff, Concern::ColdStandby];

pub struct Roster {
    name: String,
    /// What does not change.
    card: Card,
    hub: Arc<Hub>,
    board: Arc<StatusBoard>,
    leaks: Arc<Leaks>,
    cut_off: watch::Sender<Option<CutOff>>,
    /// The other members, by name.
    others: watch::Sender<BTreeMap<String, Card>>,
    /// Those of them that can back a master.
    standbys: watch::Sender<BTreeSet<Backer>>,
}

impl Roster {
    /// How often the list is read, if it does not change.
    pub const POLL: Duration = Duration::from_millis(500);

    pub fn new(
        config: &Config,
        port: &PortIdentity,
        hub: Arc<Hub>,
        board: Arc<StatusBoard>,
        leaks: Arc<Leaks>,
    ) -> Self {
        let card = Card {
            node: config.node.clone(),
            address: config.address.clone(),
            device: format!("{}/{}", port.device, port.number),
            port: port.guid,
            promises: true,
            ..Card::default()
        };
        let (cut_off, others, standbys) = Default::default();
        Self { name: config.name.clone(), card, hub, board, leaks, cut_off, others, standbys }
    }

    /// The other members' ports.
    pub fn ports(&self) -> Vec<PortGuid> {
        self.others.borrow().values().map(|card| card.port).collect()
    }

    /// The name of another member that `suits`, and is not stopping.
    pub(super) fn find(&self, suits: impl Fn(&str, &Card) -> bool) -> Option<String> {
        let others = self.others.borrow();
        others.iter().find(|(name, card)| !card.is_leaving && suits(name, card)).map(|(name, _)| name.clone())
    }

    pub(super) fn standbys(&self) -> watch::Receiver<BTreeSet<Backer>> {
        self.standbys.subscribe()
    }

    pub(super) fn set_cut_off(&self, cut_off: Option<CutOff>) {
        let message =
            |_| "the fabric has no path from this worker to the master; check the links between them".into();
        self.board.set_concern(Concern::CutOff, cut_off.map(message));
        self.cut_off.send_if_modified(|known| std::mem::replace(known, cut_off) != cut_off);
    }

    /// Forgets what troubles only a standby.
    pub fn end_standby(&self) {
        self.board.set_concern(Concern::ColdStandby, None);
        self.set_cut_off(None);
    }

    /// Writes only when this worker's entry has changed or gone.
    pub async fn keep(
        &self,
        lease: LeaseId,
        store: &Mastership,
        attendance: &Mutex<Attendance>,
    ) -> Infallible {
        let (mut cut_offs, mut stored) = (self.cut_off.subscribe(), None);
        let mut changes = store.watch_members();
        loop {
            let card = self.card();
            let is_leaving = card.is_leaving;
            // A full store refuses the entry, and still lists the others.
            let entered = self.enter(card, lease, store, &mut stored).await;
            let listed = self.read(lease, store, &mut stored).await;
            if listed.is_ok() {
                attendance.lock().note(self.others.borrow().clone(), Instant::now());
            }
            let problems = attendance.lock().problems(Instant::now());
            self.hub.post("standbys", problems.into_iter().filter(|_| self.board.role().holds_lease()));
            if entered.and(listed).is_err() {
                sleep(Self::POLL).await;
            }
            tokio::select! {
                biased;
                _ = cut_offs.changed() => {}
                () = self.board.until(|status| status.is_leaving != is_leaving) => {}
                _ = changes.next() => {}
                () = sleep(Self::POLL) => {}
            }
        }
    }

    fn card(&self) -> Card {
        let status = self.board.status();
        let told = TOLD_TO_MASTER.iter().filter(|_| status.role == Role::Standby);
        Card {
            leaks: self.leaks.count(),
            cut_off: *self.cut_off.borrow(),
            is_leaving: status.is_leaving,
            concerns: told.filter_map(|concern| status.concerns.get(concern).cloned()).collect(),
            ..self.card.clone()
        }
    }

    async fn enter(
        &self,
        card: Card,
        lease: LeaseId,
        store: &Mastership,
        stored: &mut Option<Card>,
    ) -> Result<(), StoreError> {
        if stored.as_ref() != Some(&card) {
            store.put_member(lease, &self.name, records::encode(&card)).await?;
            *stored = Some(card);
        }
        Ok(())
    }

    async fn read(
        &self,
        lease: LeaseId,
        store: &Mastership,
        stored: &mut Option<Card>,
    ) -> Result<(), StoreError> {
        let name = &self.name;
        let (own, others): (Vec<_>, Vec<_>) =
            store.members().await?.into_iter().partition(|member| member.name == *name);
        stored.take_if(|_| own.is_empty());
        let has_twin = own.iter().any(|member| member.lease != lease);
        let message = || format!("another worker is named {name:?} too; give each its own --name");
        self.board.set_concern(Concern::DuplicateName, has_twin.then(message));
        let cards: Vec<_> =
            others.iter().map(|member| (member, records::decode::<Card>(&member.value))).collect();
        // A member that knows nothing of promises could not succeed a master that has backers.
        let all_promise = cards.iter().all(|(_, card)| card.as_ref().is_some_and(|card| card.promises));
        let standbys = cards.iter().filter_map(|(member, card)| {
            let Card { node, address, .. } = card.clone().filter(|card| all_promise && !card.is_leaving)?;
            Some(Backer { name: member.name.clone(), node, address, lease: member.lease })
        });
        let standbys: BTreeSet<_> = standbys.collect();
        self.standbys.send_if_modified(|known| std::mem::replace(known, standbys.clone()) != standbys);
        let cards = cards.into_iter().filter_map(|(member, card)| Some((member.name.clone(), card?)));
        self.others.send_replace(cards.collect());
        Ok(())
    }

    /// A master's part. It returns the name of a standby that should lead in its place.
    pub async fn heed(&self, epoch: Epoch, election: &Election) -> String {
        let mut others = self.others.subscribe();
        let leaks_of = |cards: &BTreeMap<String, Card>| -> BTreeMap<_, _> {
            let own = (self.name.clone(), self.leaks.count());
            cards.iter().map(|(name, card)| (name.clone(), card.leaks)).chain([own]).collect()
        };
        let mut heeded = leaks_of(&others.borrow());
        loop {
            let _ = others.changed().await;
            let cards = others.borrow_and_update().clone();
            election.add_colleagues(self.ports());
            for (name, leaks) in leaks_of(&cards) {
                if heeded.insert(name.clone(), leaks).unwrap_or(0) < leaks {
                    tracing::warn!("a Set of {name} may have come late; reading the fabric back");
                    self.hub.inbox.read_back();
                }
            }
            let reach = |card: &Card| {
                card.cut_off.filter(|cut_off| cut_off.from == epoch).map(|cut_off| cut_off.ports)
            };
            if let Some((ports, name)) =
                cards.iter().filter_map(|(name, card)| Some((reach(card)?, name))).max()
            {
                let own = self.hub.snapshot().subnet.fabric().end_ports().count();
                // While the store is full, the standby could not take the key that this worker gave up.
                if (1..ports).contains(&own) && !self.board.has(Concern::StoreFull) {
                    tracing::warn!("{name} cannot reach this worker, and reaches {ports} ports to its {own}");
                    return name.clone();
                }
            }
        }
    }
}

impl Drop for Roster {
    fn drop(&mut self) {
        self.end_standby();
        self.hub.post("standbys", []);
    }
}
