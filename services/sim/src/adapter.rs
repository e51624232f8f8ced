//! A process's hold on a simulated port, with the rules that the kernel adds.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use weft_fabric::PortId;
use weft_mad::{Capabilities, Header, Layout};
use weft_port::{
    Adapter, Clock, Delivery, ExclusivePort, Failure, Packet, PortError, PortEvent, PortIdentity, Sink,
};

use crate::Simulator;
use crate::state::{Client, ClientId, Event, RequestKey, State, TIMER_TICK};

/// Dropping it is the exit of its process: IsSM clears.
pub struct SimulatedAdapter {
    simulator: Simulator,
    id: ClientId,
    identity: PortIdentity,
}

impl Simulator {
    /// Opens an end port. Any number may share one, but only one holds its issm, and that one gets the requests.
    pub fn adapter(&self, port: PortId) -> Arc<SimulatedAdapter> {
        let (id, guid) = self.change(|state| {
            let guid = state.live.port(port).guid.expect("an end port");
            state.last_client += 1;
            let waiting = BTreeMap::new();
            let client =
                Client { port, sink: None, holds_issm: false, is_lost: false, waiting, frozen: None };
            state.clients.insert(state.last_client, client);
            (state.last_client, guid)
        });
        let identity = PortIdentity { device: "simulator".to_owned(), number: port.number, guid };
        Arc::new(SimulatedAdapter { simulator: self.clone(), id, identity })
    }

    /// What a worker needs to run alone on `port`, on tokio's clock.
    pub fn source(&self, port: PortId) -> ExclusivePort {
        let simulator = self.clone();
        ExclusivePort::new(Clock::tokio(), move || Ok(simulator.adapter(port)))
    }
}

impl SimulatedAdapter {
    /// Names it in a `Write`.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Holds back all that arrives, as for a stopped process. IsSM stays.
    pub fn freeze(&self) {
        self.simulator.change(|state| _ = state.client(self.id).frozen.get_or_insert_with(VecDeque::new));
    }

    pub fn thaw(&self) {
        self.simulator.change(|state| {
            for delivery in state.client(self.id).frozen.take().into_iter().flatten() {
                state.deliver(self.id, delivery);
            }
        });
    }

    /// The device fails: IsSM clears, sends are refused, and the sink is told.
    pub fn fail(&self) {
        self.simulator.change(|state| state.lose_client(self.id));
    }
}

impl Adapter for SimulatedAdapter {
    fn identity(&self) -> PortIdentity {
        self.identity.clone()
    }

    fn listen(&self, sink: Sink) {
        drop(self.simulator.change(|state| state.client(self.id).sink.replace(sink)));
    }

    fn send(&self, packet: Packet, timeout: Duration) -> Result<(), Failure> {
        self.simulator.change(|state| state.submit(self.id, packet, timeout))
    }

    fn hold_issm(&self) -> Result<(), PortError> {
        let name = self.identity.to_string();
        self.simulator.change(|state| {
            let Client { port, is_lost, .. } = *state.client(self.id);
            if is_lost || state.device(port.node).is_off {
                Err(PortError::Lost(format!("{name} has failed or has no power; restore it")))
            } else if state.live.port(port).has(Capabilities::SM_DISABLED) {
                Err(PortError::SmDisabled { port: name })
            } else if state.issm_holder(port).is_some_and(|holder| holder != self.id) {
                Err(PortError::IssmHeld { port: name })
            } else {
                state.set_issm(self.id, true);
                Ok(())
            }
        })
    }

    fn release_issm(&self) {
        self.simulator.change(|state| state.set_issm(self.id, false));
    }

    fn is_stalled(&self) -> bool {
        self.simulator.read(|state| state.clients[&self.id].frozen.is_some())
    }
}

impl Drop for SimulatedAdapter {
    fn drop(&mut self) {
        self.release_issm();
        // Outside the lock, since its sink may own other adapters.
        drop(self.simulator.change(|state| state.clients.remove(&self.id)));
    }
}

impl State {
    fn client(&mut self, id: ClientId) -> &mut Client {
        self.clients.get_mut(&id).expect("a client lasts as long as its adapter")
    }

    pub fn issm_holder(&self, port: PortId) -> Option<ClientId> {
        self.clients.iter().find(|(_, client)| client.port == port && client.holds_issm).map(|(&id, _)| id)
    }

    fn set_issm(&mut self, id: ClientId, holds: bool) {
        let client = self.client(id);
        let port = client.port;
        if std::mem::replace(&mut client.holds_issm, holds) != holds {
            self.set_capability(port, Capabilities::IS_SM, holds);
        }
    }

    pub fn lose_client(&mut self, id: ClientId) {
        self.set_issm(id, false);
        self.client(id).is_lost = true;
        let error = PortError::Lost("the simulated adapter has failed".to_owned());
        self.deliver(id, Delivery::Event(PortEvent::Lost(error)));
    }

    fn submit(&mut self, id: ClientId, mut packet: Packet, timeout: Duration) -> Result<(), Failure> {
        let Client { port, is_lost, .. } = *self.client(id);
        if is_lost {
            return Err(Failure::PortLost);
        }
        let header = packet.header().ok_or(Failure::Silent)?;
        let request = RequestKey::new(header.transaction(), header.class());
        let is_request = !header.method().is_response();
        let in_flight = is_request && self.client(id).waiting.contains_key(&request);
        let fault = in_flight.then_some("a request with this transaction ID is in flight");
        if let Some(reason) = fault.or_else(|| self.fault_in(port, &packet, header)) {
            self.refuse(port, header, reason);
            return Err(Failure::Silent);
        }
        if is_request {
            let transaction = u64::from(id) << 32 | u64::from(request.transaction);
            packet.bytes[..Header::SIZE].copy_from_slice(&header.with_transaction(transaction).0);
            if !timeout.is_zero() {
                let key = self.schedule(timeout + TIMER_TICK, Event::Timeout { client: id, request });
                self.client(id).waiting.insert(request, key);
            }
        }
        self.transmit(port, packet);
        Ok(())
    }
}
