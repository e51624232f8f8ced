//! Paced requests over a session. An answer sends the next request straight from the receive path.

mod batch;
mod flight;
mod inboxes;
mod keys;
mod neighbors;
mod pace;
mod request;
mod schedule;
mod shown_keys;
mod window;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SetOnce, broadcast, oneshot};
use weft_mad::{Exit, KeyRule, MKey, PortGuid, SmpData};

pub use self::batch::Batch;
pub use self::request::Request;
use self::window::Window;
use crate::packet::SEQUENCE_MASK;
use crate::{Delivery, Failure, MadPort, Packet, PortError, PortEvent};

const TICK: Duration = Duration::from_millis(100);
const REPORTS_IN_FLIGHT: usize = 32;
const EARLY_REQUESTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most SMPs in flight overall. VL15 has no flow control, so what a node cannot buffer is lost.
    pub outstanding: usize,
    /// Where the window starts, and as far as it shrinks.
    pub least_outstanding: usize,
    /// As many again may go to nodes that are not known yet, and so might be this one.
    pub per_node: usize,
    /// For each attempt.
    pub timeout: Duration,
    pub retries: u8,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            outstanding: 256,
            least_outstanding: 4,
            per_node: 2,
            timeout: Duration::from_millis(200),
            retries: 3,
        }
    }
}

/// Takes the requests of others: traps, SMInfo and SA queries. It runs on the receive path, so it must not block.
pub type Handler = Arc<dyn Fn(Packet) + Send + Sync>;

enum Taker {
    /// IsSM is set as the port opens, and other SMs ask about it before there is anyone to answer.
    Awaited(Vec<Packet>),
    Present(Handler),
    Gone,
}

#[derive(Clone)]
pub struct Transactor(Arc<Shared>);

struct Shared {
    port: Arc<dyn MadPort>,
    limits: Limits,
    window: Mutex<Window>,
    batches: AtomicU64,
    reports: Mutex<BTreeMap<u32, oneshot::Sender<Result<Packet, Failure>>>>,
    report_window: Semaphore,
    taker: Mutex<Taker>,
    events: broadcast::Sender<PortEvent>,
    lost: SetOnce<PortError>,
}

#[derive(Default)]
struct Sequence(u32);

impl Sequence {
    fn next(&mut self) -> u32 {
        self.0 = (self.0 + 1) & SEQUENCE_MASK;
        self.0
    }
}

/// The adapter reports timeouts, but a send can also fail without a word. Ticks are counted in place of time, so
/// that a process that was frozen does not give up on answers that are waiting to be read.
fn ticks_for(timeout: Duration) -> u32 {
    (2 * timeout.as_millis() / TICK.as_millis()) as u32 + 2
}

impl Transactor {
    /// Takes over the port's sink. It must be called inside a tokio runtime.
    pub fn new(port: Arc<dyn MadPort>, limits: Limits) -> Self {
        let limits = Limits { timeout: limits.timeout.max(Duration::from_millis(1)), ..limits };
        let alarm = Arc::new(Notify::new());
        let shared = Arc::new(Shared {
            window: Mutex::new(Window::new(limits, port.identity().guid, alarm.clone())),
            port,
            limits,
            batches: AtomicU64::new(0),
            reports: Mutex::default(),
            report_window: Semaphore::new(REPORTS_IN_FLIGHT),
            taker: Mutex::new(Taker::Awaited(Vec::new())),
            events: broadcast::Sender::new(64),
            lost: SetOnce::new(),
        });
        let weak = Arc::downgrade(&shared);
        tokio::spawn(keep_time(weak.clone(), alarm));
        shared.port.listen(Arc::new(move |delivery| {
            if let Some(shared) = weak.upgrade() {
                shared.receive(delivery);
            }
        }));
        Self(shared)
    }

    pub fn port(&self) -> &Arc<dyn MadPort> {
        &self.0.port
    }

    /// Replaces the handler. It is dropped when the port is closed or lost, so it may own a clone of this
    /// transactor, provided that someone calls `MadPort::close`. The first handler gets what came before it.
    pub fn on_request(&self, handler: Handler) {
        let former = match &mut *self.0.taker.lock() {
            Taker::Gone => return,
            taker => std::mem::replace(taker, Taker::Present(handler.clone())),
        };
        if let Taker::Awaited(early) = former {
            early.into_iter().for_each(&*handler);
        }
    }

    /// The events from now on.
    pub fn events(&self) -> broadcast::Receiver<PortEvent> {
        self.0.events.subscribe()
    }

    /// Waits for the session to end, and says why it did.
    pub async fn lost(&self) -> PortError {
        self.0.lost.wait().await.clone()
    }

    pub fn batch<Tag>(&self) -> Batch<Tag> {
        Batch::new(self.clone(), self.0.batches.fetch_add(1, Ordering::Relaxed))
    }

    pub async fn request(&self, request: Request) -> Result<SmpData, Failure> {
        let mut batch = self.batch();
        batch.submit(request, ());
        batch.next().await.map_or(Err(Failure::PortLost), |((), result)| result)
    }

    /// Sends what expects no answer: an answer, a TrapRepress or a trap. It is neither paced nor gated, and if it is
    /// lost the other side asks again.
    pub fn respond(&self, packet: Packet) {
        if let Err(failure) = self.0.port.send(packet, Duration::ZERO) {
            tracing::debug!(%failure, "an answer was not sent");
        }
    }

    /// Sends an SA Report until it is acknowledged. Reports have a window of their own.
    pub async fn report(&self, packet: Packet) -> Result<(), Failure> {
        let _room = self.0.report_window.acquire().await;
        self.exchange(packet).await.map(drop)
    }

    /// Sends a request that is no SMP, under a fresh transaction ID, until it is answered. The caller sets the pace.
    pub async fn exchange(&self, mut packet: Packet) -> Result<Packet, Failure> {
        let Shared { port, limits, reports, .. } = &*self.0;
        let sequence = self.0.window.lock().sequence.next();
        packet.set_transaction(sequence.into());
        for _ in 0..=limits.retries {
            let (sender, receiver) = oneshot::channel();
            reports.lock().insert(sequence, sender);
            let result = match port.send(packet.clone(), limits.timeout) {
                Ok(()) => tokio::time::timeout(TICK * ticks_for(limits.timeout), receiver)
                    .await
                    .map_or(Err(Failure::Silent), |answer| answer.unwrap_or(Err(Failure::PortLost))),
                Err(failure) => Err(failure),
            };
            if result != Err(Failure::Silent) {
                return result;
            }
        }
        Err(Failure::Silent)
    }

    /// The SMPs sent as requests, retries included.
    pub fn sent(&self) -> u64 {
        self.0.window.lock().sent
    }

    /// A silent node is tried with each former key too, and the one that works is remembered. A port that shows
    /// some other key in its PortInfo, as it does at protection level 0, gets its Sets with that one.
    pub fn set_m_keys(&self, current: KeyRule, former: &[KeyRule]) {
        self.0.window.lock().keys.replace(current, former);
    }

    /// Adds the keys that another subnet manager has left in the ports. Call it once, before `set_m_keys`.
    pub fn set_foreign_m_keys(&self, keys: KeyRule) {
        self.0.window.lock().keys.set_foreign(keys);
    }

    /// The key that `port` is meant to hold.
    pub fn m_key_of(&self, port: Option<PortGuid>) -> MKey {
        self.0.window.lock().keys.current().key(port)
    }

    /// Whether a port's key can be found only from its GUID, so that it helps to know the cabling.
    pub fn keys_differ_by_port(&self) -> bool {
        self.0.window.lock().keys.differ_by_port()
    }

    pub fn remember_neighbors(&self, neighbors: impl IntoIterator<Item = (Exit, PortGuid)>) {
        self.0.window.lock().neighbors.remember(neighbors);
    }

    /// Takes trap 256, in which `port` says that it has refused `key`.
    pub fn note_refused_key(&self, key: MKey, port: PortGuid) {
        self.0.window.lock().neighbors.note_refusal(key, port);
    }
}

impl Shared {
    fn pump_after(&self, change: impl FnOnce(&mut Window)) {
        let mut window = self.window.lock();
        change(&mut window);
        window.pump(&*self.port);
    }

    fn receive(&self, delivery: Delivery) {
        match delivery {
            Delivery::Packet(packet) => self.receive_packet(packet),
            Delivery::Failed { transaction, failure } => {
                let sequence = transaction & SEQUENCE_MASK;
                self.settle_report(sequence, Err(failure));
                self.pump_after(|window| window.fail(&*self.port, sequence, failure));
            }
            Delivery::Event(event) => {
                if let PortEvent::Lost(error) = &event {
                    let _ = self.lost.set(error.clone());
                    let _unused = std::mem::replace(&mut *self.taker.lock(), Taker::Gone);
                    self.reports.lock().clear();
                    self.pump_after(Window::lose);
                }
                let _ = self.events.send(event);
            }
        }
    }

    fn receive_packet(&self, packet: Packet) {
        let Some(header) = packet.header() else { return };
        let sequence = header.transaction() as u32 & SEQUENCE_MASK;
        if !header.method().is_response() {
            let handler = match &mut *self.taker.lock() {
                Taker::Present(handler) => handler.clone(),
                Taker::Awaited(early) if early.len() < EARLY_REQUESTS => return early.push(packet),
                Taker::Awaited(_) | Taker::Gone => return,
            };
            handler(packet);
        } else if header.class().is_smp() {
            self.pump_after(|window| window.answer(&*self.port, sequence, &packet));
        } else {
            self.settle_report(sequence, Ok(packet));
        }
    }

    fn settle_report(&self, sequence: u32, result: Result<Packet, Failure>) {
        if let Some(waiting) = self.reports.lock().remove(&sequence) {
            let _ = waiting.send(result);
        }
    }
}

async fn keep_time(shared: Weak<Shared>, alarm: Arc<Notify>) {
    tokio::select! {
        biased;
        () = tick(&shared) => {}
        () = watch(&shared, &alarm) => {}
    }
}

async fn watch(shared: &Weak<Shared>, alarm: &Notify) {
    while let Some(next) = shared.upgrade().map(|shared| shared.window.lock().watch(&*shared.port)) {
        match next {
            Some(delay) => tokio::time::sleep(delay).await,
            None => alarm.notified().await,
        }
    }
}

async fn tick(shared: &Weak<Shared>) {
    loop {
        tokio::time::sleep(TICK).await;
        let Some(shared) = shared.upgrade().filter(|shared| !shared.lost.initialized()) else { return };
        shared.window.lock().tick(&*shared.port);
        shared.reports.lock().retain(|_, waiting| !waiting.is_closed());
    }
}
