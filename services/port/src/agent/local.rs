//! Sessions with an agent in this process.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::MutexGuard;

use super::{Agent, SessionId, Shared, State};
use crate::{
    Adapter, Clock, Delivery, Epoch, Failure, GateError, MadPort, Nonce, Packet, PortError, PortEvent,
    PortIdentity, PortSource, Renewal, Sink,
};

type Opener = dyn Fn() -> Result<Arc<dyn Adapter>, PortError> + Send + Sync;

/// A port for one worker alone: each session has an agent of its own, and takes issm with it when it closes.
pub struct ExclusivePort {
    open: Box<Opener>,
    clock: Clock,
}

impl ExclusivePort {
    pub fn new(
        clock: Clock,
        open: impl Fn() -> Result<Arc<dyn Adapter>, PortError> + Send + Sync + 'static,
    ) -> Self {
        Self { open: Box::new(open), clock }
    }
}

#[async_trait]
impl PortSource for ExclusivePort {
    async fn open(&self) -> Result<Arc<dyn MadPort>, PortError> {
        let Agent(agent) = Agent::start((self.open)()?, self.clock)?;
        Ok(Arc::new(LocalSession { id: agent.admit()?, agent, shared: false }))
    }
}

pub(super) struct LocalSession {
    pub agent: Arc<Shared>,
    pub id: SessionId,
    pub shared: bool,
}

impl LocalSession {
    fn state(&self) -> Result<MutexGuard<'_, State>, PortError> {
        Some(self.agent.state.lock())
            .filter(|state| state.has(self.id))
            .ok_or_else(|| self.agent.why_closed())
    }
}

#[async_trait]
impl MadPort for LocalSession {
    fn identity(&self) -> PortIdentity {
        self.agent.adapter.identity()
    }

    fn is_shared(&self) -> bool {
        self.shared
    }

    fn listen(&self, sink: Sink) {
        let mut state = self.agent.state.lock();
        let session = state.sessions.iter_mut().find(|(id, _)| *id == self.id);
        let replaced = session.map(|(_, slot)| slot.replace(sink.clone()));
        drop(state);
        if replaced.is_none() {
            sink(Delivery::Event(PortEvent::Lost(self.agent.why_closed())));
        }
    }

    fn send(&self, packet: Packet, timeout: Duration) -> Result<(), Failure> {
        self.agent.send(self.id, packet, timeout)
    }

    async fn stamp(&self) -> Result<Nonce, PortError> {
        self.agent.check()?;
        Ok(self.state()?.gate.stamp(self.id, self.agent.clock.now()))
    }

    async fn open_gate(&self, epoch: Epoch, nonce: Nonce, duration: Duration) -> Result<Renewal, GateError> {
        self.state()?.gate.open(self.id, epoch, nonce, duration, self.agent.clock.now())
    }

    async fn close_gate(&self) -> Result<(), PortError> {
        self.agent.state.lock().gate.close(self.id);
        Ok(())
    }

    async fn is_fenced(&self, epoch: Epoch) -> Result<bool, PortError> {
        Ok(self.state()?.gate.is_fenced(epoch))
    }

    fn close(&self) {
        self.agent.close(self.id);
        if !self.shared {
            self.agent.stop();
        }
    }
}

impl Drop for LocalSession {
    fn drop(&mut self) {
        self.close();
    }
}
