//! Watching a master over the fabric, for proof that it is dead. Silence is none.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use weft_mad::{Attribute, Capabilities, DirectedRoute, Lid, NodeInfo, PortGuid, PortInfo, SmInfo};
use weft_port::Request;

use super::records::Term;
use super::{Link, MasterWatch};
use crate::hub::Hub;

const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_millis(50);
/// A longer gap between polls means that this worker was the one that stalled.
const LONGEST_GAP: Duration = Duration::from_millis(800);

pub struct Sentry {
    link: Arc<Link>,
    hub: Arc<Hub>,
    masters: Arc<MasterWatch>,
    pulse: Mutex<Option<Pulse>>,
    /// The term that was on when this port was opened.
    found: OnceLock<Option<Term>>,
}

/// What is known of the watched master.
#[derive(Clone, Copy)]
struct Pulse {
    port: PortGuid,
    /// It has answered no poll since.
    heard: Instant,
    polled: Instant,
    /// Whether it has ever answered. If not, its silence may only mean that the polls cannot get there.
    was_reached: bool,
}

impl Sentry {
    pub fn new(link: Arc<Link>, hub: Arc<Hub>, masters: Arc<MasterWatch>) -> Self {
        Self { link, hub, masters, pulse: Mutex::default(), found: OnceLock::new() }
    }

    pub(super) fn note_master(&self, term: Option<&Term>) {
        self.found.get_or_init(|| term.cloned());
    }

    fn note(&self, port: PortGuid, answered: bool) {
        let (mut pulse, now) = (self.pulse.lock(), Instant::now());
        let unbroken =
            pulse.filter(|pulse| pulse.port == port && now < pulse.polled + LONGEST_GAP && !answered);
        *pulse = Some(Pulse {
            polled: now,
            ..unbroken.unwrap_or(Pulse { port, heard: now, polled: now, was_reached: answered })
        });
    }

    fn pulse(&self, port: PortGuid) -> Option<Pulse> {
        self.pulse.lock().filter(|pulse| pulse.port == port && pulse.polled.elapsed() < LONGEST_GAP)
    }

    /// When the SM at `port` last answered, if it has been polled without a break since.
    pub fn last_heard(&self, port: PortGuid) -> Option<Instant> {
        self.pulse(port).filter(|pulse| pulse.was_reached).map(|pulse| pulse.heard)
    }

    pub fn silence(&self, port: PortGuid) -> Duration {
        self.pulse(port).map_or(Duration::ZERO, |pulse| pulse.polled - pulse.heard)
    }

    /// Returns once `term` can never write again.
    pub async fn prove_dead(&self, term: &Term) {
        while !self.is_dead(term).await {
            let _ = timeout(POLL, self.link.suspicion()).await;
        }
        self.masters.history().fence(term);
    }

    async fn is_dead(&self, term: &Term) -> bool {
        let (guid, port) = (term.claim.port, self.link.transactor().port());
        if guid == self.link.identity().guid {
            return match port.is_shared() {
                true => timeout(LONGEST_GAP, port.is_fenced(term.epoch)).await == Ok(Ok(true)),
                false => self.found.get().is_some_and(|found| found.as_ref() == Some(term)),
            };
        }
        let lid = self.lid_of(guid);
        // An agent that has lost its workers answers too, and counts no activity.
        let is_worker = |info: SmInfo| info.guid() == guid && info.activity_count() != 0;
        let answered = self.ask::<SmInfo>(lid, 0).await.is_some_and(is_worker);
        self.note(guid, answered);
        !answered && self.has_lost_issm(guid, lid).await.unwrap_or(false)
    }

    /// The kernel clears IsSM when its holder dies, and no worker sends a Set without holding it. NodeInfo before
    /// and after shows that the LID led to that very port.
    async fn has_lost_issm(&self, guid: PortGuid, lid: Lid) -> Option<bool> {
        let confirm = || self.node_at(guid, lid);
        let node = confirm().await?;
        let number = if node.node_type() == weft_mad::NodeType::SWITCH { 0 } else { node.local_port().0 };
        let info = self.ask::<PortInfo>(lid, number.into()).await?;
        Some(!info.capabilities().contains(Capabilities::IS_SM) && confirm().await.is_some())
    }

    /// Whether the port itself answers, whatever its SM does.
    pub async fn reaches(&self, guid: PortGuid) -> bool {
        self.node_at(guid, self.lid_of(guid)).await.is_some()
    }

    async fn node_at(&self, guid: PortGuid, lid: Lid) -> Option<NodeInfo> {
        self.ask::<NodeInfo>(lid, 0).await.filter(|node| node.port_guid() == guid)
    }

    fn lid_of(&self, guid: PortGuid) -> Lid {
        let subnet = &self.hub.snapshot().subnet;
        let known = subnet.port_by_guid(guid).and_then(|port| subnet.lid(port));
        known.or(self.link.info().map(|own| own.master_sm_lid())).unwrap_or(Lid::NONE)
    }

    async fn ask<A: Attribute>(&self, lid: Lid, modifier: u32) -> Option<A> {
        let request =
            Request::get::<A>(DirectedRoute::LOCAL, None, modifier).by_lid(lid.is_unicast().then_some(lid)?);
        Some(
            self.link.transactor().request(request.with_timeout(PATIENCE).with_retries(0)).await.ok()?.read(),
        )
    }
}
