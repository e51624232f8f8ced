//! Watching a master over the fabric, for proof that it is dead. Silence is none.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use weft_fabric::model::Routes;
use weft_mad::{Attribute, Capabilities, DirectedRoute, Lid, NodeInfo, PortGuid, PortInfo, SmInfo, SmState};
use weft_port::Request;

use super::records::Term;
use super::{Link, MasterWatch};
use crate::hub::Hub;
use crate::wire::survey;

const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_millis(50);
/// A master that takes longer has its port looked at meanwhile.
const USUAL_ANSWER: Duration = Duration::from_millis(5);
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
    /// When it last answered with its gate open.
    active: Option<Instant>,
}

impl Sentry {
    pub fn new(link: Arc<Link>, hub: Arc<Hub>, masters: Arc<MasterWatch>) -> Self {
        Self { link, hub, masters, pulse: Mutex::default(), found: OnceLock::new() }
    }

    pub(super) fn note_master(&self, term: Option<&Term>) {
        self.found.get_or_init(|| term.cloned());
    }

    fn note(&self, port: PortGuid, answer: Option<SmState>) {
        let (last, now) = (self.pulse(port), Instant::now());
        let heard = last.filter(|_| answer.is_none()).map_or(now, |last| last.heard);
        let active = answer.filter(|&state| state != SmState::NOT_ACTIVE).map(|_| now);
        let active = active.or(last.and_then(|last| last.active));
        *self.pulse.lock() = Some(Pulse { port, heard, polled: now, active });
    }

    fn pulse(&self, port: PortGuid) -> Option<Pulse> {
        self.pulse.lock().filter(|pulse| pulse.port == port && pulse.polled.elapsed() < LONGEST_GAP)
    }

    /// When the worker at `port` last answered as one that may write.
    pub fn last_active(&self, port: PortGuid) -> Option<Instant> {
        self.pulse(port)?.active
    }

    pub fn silence(&self, port: PortGuid) -> Duration {
        self.pulse(port).map_or(Duration::ZERO, |pulse| pulse.polled - pulse.heard)
    }

    /// Returns once `term` can never write again.
    pub async fn prove_dead(&self, term: &Term) {
        while !self.is_dead(term).await {
            // A process that is killed falls silent at once, and lets go of its port only when its memory is freed.
            let silence = self.silence(term.claim.port);
            let may_be_dying = !silence.is_zero() && silence < LONGEST_GAP;
            tokio::select! {
                biased;
                _ = timeout(POLL, self.link.suspicion()) => {}
                () = self.until_issm_is_lost(term.claim.port), if may_be_dying => break,
            }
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
        let answer = tokio::select! {
            biased;
            answer = self.ask::<SmInfo>(guid, lid, 0) => answer.filter(|info| info.guid() == guid),
            () = self.until_issm_is_lost(guid) => return true,
        };
        self.note(guid, answer.map(|info| info.state()));
        match answer {
            Some(info) => is_agent_alone(info),
            None => self.has_lost_issm(guid, lid).await.unwrap_or(false),
        }
    }

    /// Searches the fabric for the port of `term`, for where no LID leads there. Says whether no worker is there.
    pub(super) async fn finds_dead(&self, term: &Term) -> bool {
        let fabric = survey(self.link.transactor()).await;
        let guid = term.claim.port;
        let Some((id, port)) = fabric.end_ports().find(|(_, port)| port.guid == Some(guid)) else {
            return false;
        };
        if port.info.is_some_and(|info| !info.capabilities().contains(Capabilities::IS_SM)) {
            return true;
        }
        let Some(route) = Routes::new(&fabric).to(&fabric, id) else { return false };
        let answer =
            self.link.transactor().request(Request::get::<SmInfo>(route, None, 0).for_port(Some(guid))).await;
        answer.map(|data| data.read::<SmInfo>()).is_ok_and(|info| info.guid() == guid && is_agent_alone(info))
    }

    async fn until_issm_is_lost(&self, guid: PortGuid) {
        sleep(USUAL_ANSWER).await;
        while self.has_lost_issm(guid, self.lid_of(guid)).await != Some(true) {
            sleep(2 * USUAL_ANSWER).await;
        }
    }

    /// The kernel clears IsSM when its holder dies, and no worker sends a Set without holding it. NodeInfo before
    /// and after shows that the LID led to that very port.
    async fn has_lost_issm(&self, guid: PortGuid, lid: Lid) -> Option<bool> {
        let confirm = || self.node_at(guid, lid);
        let node = confirm().await?;
        let number = if node.node_type() == weft_mad::NodeType::SWITCH { 0 } else { node.local_port().0 };
        let info = self.ask::<PortInfo>(guid, lid, number.into()).await?;
        Some(!info.capabilities().contains(Capabilities::IS_SM) && confirm().await.is_some())
    }

    /// Whether the port itself answers, whatever its SM does.
    pub async fn reaches(&self, guid: PortGuid) -> bool {
        self.node_at(guid, self.lid_of(guid)).await.is_some()
    }

    async fn node_at(&self, guid: PortGuid, lid: Lid) -> Option<NodeInfo> {
        self.ask::<NodeInfo>(guid, lid, 0).await.filter(|node| node.port_guid() == guid)
    }

    fn lid_of(&self, guid: PortGuid) -> Lid {
        let subnet = &self.hub.snapshot().subnet;
        let known = subnet.port_by_guid(guid).and_then(|port| subnet.lid(port));
        known.or(self.link.info().map(|own| own.master_sm_lid())).unwrap_or(Lid::NONE)
    }

    async fn ask<A: Attribute>(&self, guid: PortGuid, lid: Lid, modifier: u32) -> Option<A> {
        let request = Request::get::<A>(DirectedRoute::LOCAL, None, modifier)
            .for_port(Some(guid))
            .by_lid(lid.is_unicast().then_some(lid)?);
        Some(
            self.link.transactor().request(request.with_timeout(PATIENCE).with_retries(0)).await.ok()?.read(),
        )
    }
}

/// Only an agent that has no session left counts no activity, and a term ends with its session.
fn is_agent_alone(answer: SmInfo) -> bool {
    answer.activity_count() == 0 && answer.state() == SmState::NOT_ACTIVE
}
