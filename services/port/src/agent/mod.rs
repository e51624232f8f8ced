//! The holder of a port: it keeps issm and the write gate, and shares one adapter among sessions.

mod gate;
mod local;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use weft_mad::{AttributeId, Layout, Method, SmInfo, SmState, Smp, SmpData, Status};

use self::gate::Gate;
pub use self::local::ExclusivePort;
use self::local::LocalSession;
use crate::packet::SEQUENCE_MASK;
use crate::{
    Adapter, Clock, Delivery, Failure, MadPort, Packet, PortError, PortEvent, PortIdentity, PortSource, Sink,
};

const MAX_SESSIONS: usize = 128;

/// Its lowest byte marks the session's requests, so that answers find their way back with no table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct SessionId(u64);

impl SessionId {
    fn mark(self) -> u8 {
        self.0 as u8
    }
}

/// Holds issm until it is stopped, or it and all its sessions are dropped. As a `PortSource` it opens shared
/// sessions.
#[derive(Clone)]
pub struct Agent(Arc<Shared>);

struct Shared {
    adapter: Arc<dyn Adapter>,
    clock: Clock,
    state: Mutex<State>,
    ended: tokio::sync::SetOnce<PortError>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    sessions: Vec<(SessionId, Option<Sink>)>,
    last_session: u64,
    gate: Gate,
}

impl State {
    fn sink(&self, wanted: impl Fn(SessionId) -> bool) -> Option<Sink> {
        self.sessions.iter().filter(|(id, _)| wanted(*id)).find_map(|(_, sink)| sink.clone())
    }

    fn has(&self, session: SessionId) -> bool {
        self.sessions.iter().any(|(id, _)| *id == session)
    }
}

impl Agent {
    pub fn start(adapter: Arc<dyn Adapter>, clock: Clock) -> Result<Self, PortError> {
        adapter.hold_issm()?;
        let shared = Arc::new(Shared { adapter, clock, state: Mutex::default(), ended: Default::default() });
        let weak = Arc::downgrade(&shared);
        shared.adapter.listen(Arc::new(move |delivery| {
            if let Some(shared) = weak.upgrade() {
                shared.deliver(delivery);
            }
        }));
        Ok(Self(shared))
    }

    pub fn identity(&self) -> PortIdentity {
        self.0.adapter.identity()
    }

    pub fn session(&self) -> Result<Arc<dyn MadPort>, PortError> {
        Ok(Arc::new(LocalSession { agent: self.0.clone(), id: self.0.admit()?, shared: true }))
    }

    /// Fails while the MAD loop is stalled.
    pub fn check(&self) -> Result<(), PortError> {
        self.0.check()
    }

    /// Ends every session and gives up issm.
    pub fn stop(&self) {
        self.0.stop();
    }

    /// Waits until the adapter fails or the agent is stopped.
    pub async fn ended(&self) -> PortError {
        self.0.ended.wait().await.clone()
    }
}

#[async_trait]
impl PortSource for Agent {
    async fn open(&self) -> Result<Arc<dyn MadPort>, PortError> {
        self.session()
    }
}

impl Shared {
    fn check(&self) -> Result<(), PortError> {
        if self.adapter.is_stalled() {
            return Err(PortError::Lost(format!("the MAD loop of {} has stalled", self.adapter.identity())));
        }
        Ok(())
    }

    fn admit(&self) -> Result<SessionId, PortError> {
        let mut state = self.state.lock();
        if let Some(error) = self.ended.get() {
            return Err(error.clone());
        }
        if state.sessions.len() >= MAX_SESSIONS {
            let reason =
                format!("the agent already serves {MAX_SESSIONS} workers; stop one, or use another agent");
            return Err(PortError::Lost(reason));
        }
        loop {
            state.last_session += 1;
            let id = SessionId(state.last_session);
            if state.sessions.iter().all(|(other, _)| other.mark() != id.mark()) {
                state.sessions.push((id, None));
                return Ok(id);
            }
        }
    }

    fn send(&self, session: SessionId, mut packet: Packet, timeout: Duration) -> Result<(), Failure> {
        let header = packet.header().ok_or(Failure::Silent)?;
        if !header.method().is_response() {
            let sequence = header.transaction() as u32 & SEQUENCE_MASK;
            packet.set_transaction(u64::from(u32::from(session.mark()) << 24 | sequence));
        }
        let state = self.state.lock();
        if !state.has(session) {
            return Err(Failure::PortLost);
        }
        if !packet.is_write() {
            drop(state);
            return self.adapter.send(packet, timeout);
        }
        // The lock is held across the send, so that nobody can be told of a fence while a Set is on its way out.
        let holder = state.gate.admits(session, self.clock.now()).ok_or(Failure::Fenced)?;
        let result = self.adapter.send(packet, timeout);
        drop(state);
        if self.clock.now() >= holder.deadline {
            tracing::warn!(epoch = %holder.epoch, "a Set may have left after the write deadline");
            self.announce(PortEvent::Leaked(holder.epoch));
        }
        result
    }

    fn deliver(&self, delivery: Delivery) {
        let answered = match &delivery {
            Delivery::Event(PortEvent::Lost(error)) => return self.end(error.clone()),
            Delivery::Event(event) => return self.announce(event.clone()),
            Delivery::Failed { transaction, .. } => Some(*transaction),
            Delivery::Packet(packet) => {
                let Some(header) = packet.header() else { return };
                header.method().is_response().then_some(header.transaction() as u32)
            }
        };
        let state = self.state.lock();
        let sink = match answered {
            Some(transaction) => state.sink(|id| id.mark() == (transaction >> 24) as u8),
            None => {
                let master = state.gate.holder().map(|holder| holder.session);
                state.sink(|id| Some(id) == master).or_else(|| state.sink(|_| true))
            }
        };
        drop(state);
        match (sink, delivery) {
            (Some(sink), delivery) => sink(delivery),
            (None, Delivery::Packet(packet)) => self.answer_alone(packet),
            (None, _) => {}
        }
    }

    /// The port shows IsSM even while no worker uses it, and silence would pass for an SM that hangs. The activity
    /// count stays 0, which no worker's does.
    fn answer_alone(&self, packet: Packet) {
        let Ok(request) = Smp::decode(&packet.bytes) else { return };
        let header = request.header();
        if header.class().is_smp()
            && (header.method(), header.attribute()) == (Method::GET, AttributeId::SM_INFO)
        {
            let info =
                SmInfo::default().with_guid(self.adapter.identity().guid).with_state(SmState::NOT_ACTIVE);
            let bytes = request.reply(Status::SUCCESS, SmpData::of(&info)).0.to_vec();
            let _ = self.adapter.send(Packet { bytes, ..packet }, Duration::ZERO);
        }
    }

    fn announce(&self, event: PortEvent) {
        let sinks: Vec<_> = self.state.lock().sessions.iter().filter_map(|(_, sink)| sink.clone()).collect();
        for sink in sinks {
            sink(Delivery::Event(event.clone()));
        }
    }

    fn close(&self, session: SessionId) {
        let mut state = self.state.lock();
        let Some(index) = state.sessions.iter().position(|(id, _)| *id == session) else { return };
        let (_, sink) = state.sessions.remove(index);
        let fenced = state.gate.fence(session);
        drop(state);
        if let Some(sink) = sink {
            sink(Delivery::Event(PortEvent::Lost(self.why_closed())));
        }
        if let Some(epoch) = fenced {
            self.announce(PortEvent::Fenced(epoch));
        }
    }

    fn why_closed(&self) -> PortError {
        self.ended.get().cloned().unwrap_or_else(|| PortError::Lost("the port was closed".to_owned()))
    }

    fn stop(&self) {
        self.end(PortError::Lost(format!("the agent on {} has stopped", self.adapter.identity())));
    }

    fn end(&self, error: PortError) {
        let mut state = self.state.lock();
        if self.ended.set(error.clone()).is_err() {
            return;
        }
        // Sessions go first: others take a clear IsSM as proof that no Set can follow.
        let sessions = std::mem::take(&mut state.sessions);
        drop(state);
        self.adapter.release_issm();
        for sink in sessions.into_iter().filter_map(|(_, sink)| sink) {
            sink(Delivery::Event(PortEvent::Lost(error.clone())));
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.stop();
    }
}
