//! All that the simulator knows, and its queue of events.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::sync::watch;
use tokio::time::Instant;
use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::{Class, LinearBlock, Notice, PortNumber, SlToVlTable, Speed, Width};
use weft_port::{Delivery, Failure, Packet, Sink};

use crate::driver::Attachment;
use crate::performance::Meters;
use crate::{Counts, Fault, Options, Refusal, Write, link};

/// Tokio's timers tick in milliseconds, and hops take far less. So the simulator keeps a clock of its own, and
/// sleeps only when that is a tick ahead.
pub const TIMER_TICK: Duration = Duration::from_millis(1);

/// It is also the upper half of the transaction ID of the client's requests.
pub type ClientId = u32;
pub type EventKey = (Instant, u64);
pub type Observer = Box<dyn FnMut(&Fabric, &Write) + Send>;
pub type Filter = Box<dyn FnMut(PortId, &Packet) -> bool + Send>;

pub enum Event {
    Arrive { port: PortId, packet: Packet, hops: u32 },
    Timeout { client: ClientId, request: RequestKey },
    Deliver { client: ClientId, delivery: Delivery },
    Trained(PortId),
    RepeatTrap { port: PortId, transaction: u64 },
}

pub enum Turn {
    Played,
    /// The caller lets go of the lock first, since a sink may send.
    Deliver(Sink, Delivery),
    Rest(Option<Instant>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestKey {
    pub transaction: u32,
    class: u8,
}

impl RequestKey {
    pub fn new(transaction: u64, class: Class) -> Self {
        Self { transaction: transaction as u32, class: class.0 }
    }
}

/// One process's hold on a port.
pub struct Client {
    pub port: PortId,
    pub sink: Option<Sink>,
    pub holds_issm: bool,
    pub is_lost: bool,
    /// Its requests that await an answer, with their timeouts.
    pub waiting: BTreeMap<RequestKey, EventKey>,
    /// What has arrived since it was frozen.
    pub frozen: Option<VecDeque<Delivery>>,
}

/// What `Fabric` has no place for.
#[derive(Clone, Default)]
pub struct Device {
    pub is_off: bool,
    pub is_silent: bool,
    pub poses_as: Option<NodeId>,
    pub busy_until: Option<Instant>,
    /// In place of the one in `Options`.
    pub answer_time: Option<Duration>,
    /// By port, when its M_Key protection lapses.
    pub leases: BTreeMap<PortNumber, Instant>,
    /// By output, then input: the tables that were set for one input alone.
    pub sl_to_vl: BTreeMap<(PortNumber, PortNumber), SlToVlTable>,
    /// The forwarding blocks that a Get shows while adaptive routing uses others.
    pub unused_blocks: BTreeMap<u16, LinearBlock>,
    /// What ARInfo says. Nothing public tells whether writing the blocks clears it, so only a loss of power does.
    pub shows_adaptive_routing: bool,
    /// While its host eavesdrops: the M_Keys in the SMPs that have reached it.
    pub seen_keys: Option<BTreeSet<u64>>,
    /// Whether it answers for virtual port 0 whichever is asked for, as it would if Weft's modifier were wrong.
    pub ignores_virtual_index: bool,
}

pub struct State {
    pub options: Options,
    /// Every node as it powers on, with every cable, pulled or not.
    pub layout: Fabric,
    /// Every node as it is, with the links that are up.
    pub live: Fabric,
    /// By `NodeId`.
    pub devices: Vec<Device>,
    pub pulled: BTreeSet<PortId>,
    pub training: BTreeSet<PortId>,
    /// The ends of links that went Down without training again, with the width and speed that they keep.
    pub kept_rates: BTreeMap<PortId, (Width, Speed)>,
    /// By `FaultId`.
    pub faults: Vec<Fault>,
    /// By port, what tells the members on it to join again.
    pub rejoins: BTreeMap<PortId, watch::Sender<()>>,
    pub clients: BTreeMap<ClientId, Client>,
    pub last_client: ClientId,
    pub drivers: BTreeMap<PortId, Attachment>,
    pub unrepressed: BTreeMap<(PortId, u64), Notice>,
    pub last_trap: u64,
    pub meters: Meters,
    pub counts: Counts,
    pub refusals: VecDeque<Refusal>,
    pub observers: Vec<Observer>,
    pub filter: Option<Filter>,
    pub now: Instant,
    pub is_asleep: bool,
    pub events: BTreeMap<EventKey, Event>,
    last_event: u64,
    random: Xoshiro256PlusPlus,
}

impl State {
    pub fn new(mut live: Fabric, options: Options) -> Self {
        let mut layout = live.clone();
        for id in live.nodes().map(|(id, _)| id).collect::<Vec<_>>() {
            link::complete(live.node_mut(id));
            *layout.node_mut(id) = link::at_power_on(live.node(id));
        }
        Self {
            options,
            devices: vec![Device::default(); live.slots().len()],
            layout,
            live,
            pulled: BTreeSet::new(),
            training: BTreeSet::new(),
            kept_rates: BTreeMap::new(),
            faults: Vec::new(),
            rejoins: BTreeMap::new(),
            clients: BTreeMap::new(),
            last_client: 0,
            drivers: BTreeMap::new(),
            unrepressed: BTreeMap::new(),
            last_trap: 0,
            meters: Meters::default(),
            counts: Counts::default(),
            refusals: VecDeque::new(),
            observers: Vec::new(),
            filter: None,
            now: Instant::now(),
            is_asleep: false,
            events: BTreeMap::new(),
            last_event: 0,
            random: Xoshiro256PlusPlus::seed_from_u64(options.seed),
        }
    }

    pub fn device(&mut self, node: NodeId) -> &mut Device {
        &mut self.devices[node.index()]
    }

    pub fn by_chance(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.random.random::<f64>() < chance
    }

    pub fn schedule(&mut self, delay: Duration, event: Event) -> EventKey {
        self.last_event += 1;
        let key = (self.now + delay, self.last_event);
        self.events.insert(key, event);
        key
    }

    pub fn deliver(&mut self, client: ClientId, delivery: Delivery) {
        self.schedule(Duration::ZERO, Event::Deliver { client, delivery });
    }

    pub fn play_next(&mut self, now: Instant) -> Turn {
        let next = self.events.first_entry();
        let due = next.as_ref().map(|entry| entry.key().0);
        let Some(((at, _), event)) =
            next.filter(|entry| entry.key().0 < now + TIMER_TICK).map(|entry| entry.remove_entry())
        else {
            self.is_asleep = true;
            return Turn::Rest(due.map(|due| (due - TIMER_TICK).max(now + TIMER_TICK)));
        };
        self.now = self.now.max(at);
        let delivery = match event {
            Event::Deliver { client, delivery } => Some((client, delivery)),
            Event::Arrive { port, packet, hops } => self.arrive(port, packet, hops),
            Event::Timeout { client, request } => {
                self.clients.get_mut(&client).and_then(|client| client.waiting.remove(&request)).map(|_| {
                    (client, Delivery::Failed { transaction: request.transaction, failure: Failure::Silent })
                })
            }
            Event::Trained(port) => {
                self.training.remove(&port);
                self.train(port);
                None
            }
            Event::RepeatTrap { port, transaction } => {
                self.repeat_trap(port, transaction);
                None
            }
        };
        self.signal_changes();
        match delivery.and_then(|(id, delivery)| Some((self.clients.get_mut(&id)?, delivery))) {
            Some((Client { frozen: Some(held), .. }, delivery)) => held.push_back(delivery),
            Some((Client { sink: Some(sink), .. }, delivery)) => {
                return Turn::Deliver(sink.clone(), delivery);
            }
            _ => {}
        }
        Turn::Played
    }
}
