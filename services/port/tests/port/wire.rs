//! An adapter whose answers a test decides. The first hop of a route names the node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use weft_mad::{DirectedRoute, Layout, Lid, LinearBlock, NodeGuid, NodeInfo, PortNumber, Smp, Status};
use weft_port::{
    Adapter, Agent, Clock, Delivery, Epoch, Failure, GateError, Limits, Packet, PortError, PortIdentity,
    Renewal, Request, Sink, Transactor,
};

pub const LATENCY: Duration = Duration::from_millis(1);
pub const LEASE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Answer(Status),
    Late(Duration),
    /// Answered after all others in flight, as where one switch relays them four in a millisecond.
    Queue,
    Lose,
    /// Not even a timeout comes back.
    Vanish,
}

pub const ANSWER: Fate = Fate::Answer(Status::SUCCESS);

type Script = dyn Fn(&Smp, usize) -> Fate + Send + Sync;

pub struct Wire {
    script: Box<Script>,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    sink: Option<Sink>,
    pub issm: bool,
    pub stalled: bool,
    pub sent: Vec<Smp>,
    /// In order of sending, each with its node and whether it is lost.
    in_flight: BTreeMap<usize, (u8, bool)>,
    pub most_in_flight: usize,
    pub most_at_one_node: usize,
}

impl Wire {
    /// `script` gets each packet, and the number sent before it.
    pub fn new(script: impl Fn(&Smp, usize) -> Fate + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { script: Box::new(script), state: Arc::default() })
    }

    pub fn agent(self: &Arc<Self>) -> Agent {
        Agent::start(self.clone(), Clock::tokio()).unwrap()
    }

    pub fn deliver(&self, delivery: Delivery) {
        let sink = self.state.lock().sink.clone();
        sink.unwrap()(delivery);
    }

    pub fn sent(&self) -> usize {
        self.state.lock().sent.len()
    }
}

impl Adapter for Wire {
    fn identity(&self) -> PortIdentity {
        PortIdentity::default()
    }

    fn listen(&self, sink: Sink) {
        self.state.lock().sink = Some(sink);
    }

    fn send(&self, packet: Packet, timeout: Duration) -> Result<(), Failure> {
        let mut smp = Smp::decode(&packet.bytes).unwrap();
        let fate = (self.script)(&smp, self.sent());
        let mut state = self.state.lock();
        state.sent.push(smp);
        // As the kernel does.
        smp.set_header(smp.header().with_transaction(smp.header().transaction() | 0xABCD << 32));
        let reply = |status| Delivery::Packet(Packet::smp(Lid(1), &smp.reply(status, smp.data())));
        let (delay, delivery) = match fate {
            _ if timeout.is_zero() => return Ok(()),
            Fate::Vanish => return Ok(()),
            Fate::Answer(status) => (LATENCY, reply(status)),
            Fate::Late(delay) => (delay, reply(Status::SUCCESS)),
            Fate::Queue => (LATENCY * (1 + state.in_flight.len() as u32 / 4), reply(Status::SUCCESS)),
            Fate::Lose => (
                timeout,
                Delivery::Failed { transaction: smp.header().transaction() as u32, failure: Failure::Silent },
            ),
        };
        let (node, index) = (node_of(&smp), state.sent.len());
        state.in_flight.insert(index, (node, matches!(fate, Fate::Lose)));
        let at_node = state.in_flight.values().filter(|flight| flight.0 == node).count();
        state.most_at_one_node = state.most_at_one_node.max(at_node);
        state.most_in_flight = state.most_in_flight.max(state.in_flight.len());
        let shared = self.state.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            // An answer shows that what was lost ahead of it fills no buffer.
            let is_answer = matches!(delivery, Delivery::Packet(_));
            let is_over =
                |other, flight| other == index || is_answer && other < index && flight == (node, true);
            shared.lock().in_flight.retain(|&other, flight| !is_over(other, *flight));
            let sink = shared.lock().sink.clone();
            sink.unwrap()(delivery);
        });
        Ok(())
    }

    fn hold_issm(&self) -> Result<(), PortError> {
        match std::mem::replace(&mut self.state.lock().issm, true) {
            true => Err(PortError::IssmHeld { port: "wire".to_owned() }),
            false => Ok(()),
        }
    }

    fn release_issm(&self) {
        self.state.lock().issm = false;
    }

    fn is_stalled(&self) -> bool {
        self.state.lock().stalled
    }
}

pub fn node_of(smp: &Smp) -> u8 {
    smp.initial_path()[1]
}

pub fn route(node: u8) -> DirectedRoute {
    DirectedRoute::LOCAL.through(PortNumber(node)).unwrap()
}

pub fn read(node: u8) -> Request {
    Request::get::<NodeInfo>(route(node), Some(NodeGuid(node.into())), 0)
}

pub fn write(node: u8) -> Request {
    Request::set(route(node), Some(NodeGuid(node.into())), 0, &LinearBlock::default())
}

pub fn worker(agent: &Agent, outstanding: usize) -> Transactor {
    Transactor::new(agent.session().unwrap(), Limits { outstanding, ..Limits::default() })
}

pub async fn lead(worker: &Transactor, epoch: u64) -> Result<Renewal, GateError> {
    worker.port().open_gate(Epoch(epoch), worker.port().stamp().await?, LEASE).await
}
