//! What stands between one worker and its port, store and peers, so that it can be stopped at any of its calls.
//!
//! While it is stopped, nothing goes out and nothing comes in. What it sends meanwhile meets the write gate when
//! it resumes, like a Set that a frozen process was just about to send.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::watch;
use weft_mad::{AttributeId, Layout, PortInfo};
use weft_manager::{Feed, PeerError, Peers, Plea, Promise, Vitals};
use weft_port::{
    Delivery, Epoch, Failure, GateError, MadPort, Nonce, Packet, PortError, PortIdentity, PortSource,
    Renewal, Sink,
};
use weft_store::{Change, Condition, Lease, LeaseId, Listing, Store};

use crate::Sabotage;
use crate::ledger::TENANTS;

const SMP_DATA: usize = 64;

/// Stops and resumes one worker.
#[derive(Default)]
pub struct Brake {
    is_on: watch::Sender<bool>,
    /// The calls left until it goes on by itself, and whether only Sets count.
    fuse: Mutex<Option<(u32, bool)>>,
    held: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl Brake {
    /// Stops the worker at its `calls`th call from now, or after `limit` if it makes fewer.
    pub async fn stop_after(&self, calls: u32, only_sets: bool, limit: Duration) {
        *self.fuse.lock() = Some((calls, only_sets));
        _ = tokio::time::timeout(limit, self.is_on.subscribe().wait_for(|&is_on| is_on)).await;
        *self.fuse.lock() = None;
        self.is_on.send_replace(true);
    }

    pub fn is_on(&self) -> bool {
        *self.is_on.borrow()
    }

    pub fn resume(&self) {
        self.is_on.send_replace(false);
        let held = std::mem::take(&mut *self.held.lock());
        held.into_iter().for_each(|action| action());
    }

    /// For a worker that will never resume.
    pub fn discard(&self) {
        let held = std::mem::take(&mut *self.held.lock());
        drop(held);
    }

    fn count(&self, is_set: bool) {
        match &mut *self.fuse.lock() {
            Some((_, true)) if !is_set => {}
            Some((0, _)) => _ = self.is_on.send_replace(true),
            Some((left, _)) => *left -= 1,
            None => {}
        }
    }

    async fn pass(&self) {
        self.count(false);
        _ = self.is_on.subscribe().wait_for(|&is_on| !is_on).await;
    }

    /// A worker can stop before a call has its effect, or before it learns the result.
    async fn around<T>(&self, call: impl Future<Output = T>) -> T {
        self.pass().await;
        let result = call.await;
        self.pass().await;
        result
    }

    fn gated<T: Send + 'static>(self: &Arc<Self>, items: BoxStream<'static, T>) -> BoxStream<'static, T> {
        let brake = self.clone();
        let hold = move |item| {
            let brake = brake.clone();
            async move { brake.around(async { item }).await }
        };
        items.then(hold).boxed()
    }
}

pub struct Seam<T> {
    pub inner: T,
    pub brake: Arc<Brake>,
    pub sabotage: Sabotage,
}

struct Session {
    port: Arc<dyn MadPort>,
    sink: Mutex<Option<Sink>>,
    /// The worker's timers run on while it is stopped, and repeat requests that a frozen process sends once.
    held_requests: Mutex<BTreeSet<u64>>,
}

#[async_trait]
impl PortSource for Seam<Arc<dyn PortSource>> {
    async fn open(&self) -> Result<Arc<dyn MadPort>, PortError> {
        self.brake.pass().await;
        let port = self.inner.open().await?;
        let inner = Session { port, sink: Mutex::default(), held_requests: Mutex::default() };
        Ok(Arc::new(Seam { inner, brake: self.brake.clone(), sabotage: self.sabotage }))
    }
}

#[async_trait]
impl MadPort for Seam<Session> {
    fn identity(&self) -> PortIdentity {
        self.inner.port.identity()
    }

    fn is_shared(&self) -> bool {
        self.inner.port.is_shared()
    }

    fn listen(&self, sink: Sink) {
        *self.inner.sink.lock() = Some(sink.clone());
        let brake = self.brake.clone();
        self.inner.port.listen(Arc::new(move |delivery| {
            if brake.is_on() {
                let sink = sink.clone();
                brake.held.lock().push(Box::new(move || sink(delivery)));
            } else {
                sink(delivery);
            }
        }));
    }

    fn send(&self, mut packet: Packet, timeout: Duration) -> Result<(), Failure> {
        let header = packet.header().unwrap_or_default();
        if packet.is_write() {
            let data = &mut packet.bytes[SMP_DATA..2 * SMP_DATA];
            match (self.sabotage, header.attribute()) {
                (Sabotage::KeysLeak, AttributeId::PKEY_TABLE) => {
                    data[62..].copy_from_slice(&TENANTS[0].0.to_be_bytes())
                }
                (Sabotage::RoutesDrop, AttributeId::LINEAR_FORWARDING_TABLE) => data[2] = 255,
                (Sabotage::NobodyIsTold, AttributeId::PORT_INFO) => {
                    let info = PortInfo::decode(data).unwrap().with_client_reregister(false);
                    data.copy_from_slice(&info.0)
                }
                _ => {}
            }
        }
        self.brake.count(packet.is_write());
        if !self.brake.is_on() {
            let has_just_left = self.inner.held_requests.lock().remove(&header.transaction());
            return if has_just_left { Ok(()) } else { self.inner.port.send(packet, timeout) };
        } else if !self.inner.held_requests.lock().insert(header.transaction()) {
            return Ok(());
        }
        let (port, sink) = (Arc::downgrade(&self.inner.port), self.inner.sink.lock().clone());
        self.brake.held.lock().push(Box::new(move || {
            if let (Some(Err(failure)), Some(sink)) =
                (port.upgrade().map(|port| port.send(packet, timeout)), sink)
                && !timeout.is_zero()
            {
                sink(Delivery::Failed { transaction: header.transaction() as u32, failure });
            }
        }));
        Ok(())
    }

    async fn stamp(&self) -> Result<Nonce, PortError> {
        self.brake.around(self.inner.port.stamp()).await
    }

    async fn open_gate(&self, epoch: Epoch, nonce: Nonce, duration: Duration) -> Result<Renewal, GateError> {
        let stretch = if self.sabotage == Sabotage::GateStaysOpen { 100 } else { 1 };
        self.brake.around(self.inner.port.open_gate(epoch, nonce, duration * stretch)).await
    }

    async fn close_gate(&self) -> Result<(), PortError> {
        self.brake.around(self.inner.port.close_gate()).await
    }

    async fn is_fenced(&self, epoch: Epoch) -> Result<bool, PortError> {
        self.brake.around(self.inner.port.is_fenced(epoch)).await
    }

    fn close(&self) {
        self.inner.port.close();
    }
}

#[async_trait]
impl Store for Seam<Arc<dyn Store>> {
    async fn list(&self, prefix: &str) -> weft_store::Result<Listing> {
        self.brake.around(self.inner.list(prefix)).await
    }

    async fn transact(&self, conditions: &[Condition], changes: &[Change]) -> weft_store::Result<bool> {
        let mut changes = changes.to_vec();
        if let Sabotage::StoreForgets(prefix) = self.sabotage {
            changes.retain(|change| !matches!(change, Change::Put { key, .. } if key.starts_with(prefix)));
        }
        self.brake.around(self.inner.transact(conditions, &changes)).await
    }

    fn watch(&self, prefix: &str) -> BoxStream<'static, ()> {
        self.brake.gated(self.inner.watch(prefix))
    }

    async fn grant(&self, ttl: Duration) -> weft_store::Result<Lease> {
        self.brake.around(self.inner.grant(ttl)).await
    }

    async fn keep_alive(&self, lease: LeaseId) -> weft_store::Result<bool> {
        self.brake.around(self.inner.keep_alive(lease)).await
    }

    async fn revoke(&self, lease: LeaseId) -> weft_store::Result<()> {
        self.brake.around(self.inner.revoke(lease)).await
    }
}

/// The workers' addresses, with the brake of each: a worker that is stopped answers no peer either.
pub struct Network {
    pub peers: Arc<dyn Peers>,
    pub brakes: Mutex<BTreeMap<String, Arc<Brake>>>,
    /// The workers on the far side of a partition. What crosses it arrives when it heals.
    pub apart: watch::Sender<BTreeSet<String>>,
}

/// One worker's place in the network.
#[derive(Clone)]
pub struct Outlet {
    pub network: Arc<Network>,
    pub address: String,
}

impl Outlet {
    async fn cross(&self, address: &str) {
        let is_joined = |apart: &BTreeSet<String>| apart.contains(address) == apart.contains(&self.address);
        _ = self.network.apart.subscribe().wait_for(is_joined).await;
    }

    fn brake(&self, address: &str) -> Result<Arc<Brake>, PeerError> {
        let brake = self.network.brakes.lock().get(address).cloned();
        brake.ok_or_else(|| PeerError("connection refused".to_owned()))
    }
}

impl Seam<Outlet> {
    async fn call<T>(
        &self,
        address: &str,
        call: impl Future<Output = Result<T, PeerError>>,
    ) -> Result<T, PeerError> {
        let exchange = async {
            self.inner.cross(address).await;
            let answer = self.inner.brake(address)?.around(call).await;
            self.inner.cross(address).await;
            answer
        };
        self.brake.around(exchange).await
    }
}

#[async_trait]
impl Peers for Seam<Outlet> {
    async fn probe(&self, address: &str) -> Result<Vitals, PeerError> {
        self.call(address, self.inner.network.peers.probe(address)).await
    }

    async fn promise(&self, address: &str, plea: Plea) -> Result<Promise, PeerError> {
        if self.sabotage == Sabotage::PromisesAreForged {
            return Ok(Promise::Given);
        }
        self.call(address, self.inner.network.peers.promise(address, plea)).await
    }

    async fn relay(&self, address: &str, frame: Vec<u8>) -> Result<(), PeerError> {
        self.call(address, self.inner.network.peers.relay(address, frame)).await
    }

    async fn follow(&self, address: &str, format: u32) -> Result<Feed, PeerError> {
        let far = self.inner.brake(address)?;
        let feed = self.call(address, self.inner.network.peers.follow(address, format)).await?;
        let (outlet, address) = (self.inner.clone(), address.to_owned());
        let carried = far.gated(feed).then(move |frame| {
            let (outlet, address) = (outlet.clone(), address.clone());
            async move {
                outlet.cross(&address).await;
                frame
            }
        });
        Ok(self.brake.gated(carried.boxed()))
    }

    async fn recount(&self, address: &str, marks: weft_manager::events::Marks) -> Result<Feed, PeerError> {
        let far = self.inner.brake(address)?;
        let feed = self.brake.around(far.around(self.inner.network.peers.recount(address, marks))).await?;
        Ok(self.brake.gated(far.gated(feed)))
    }
}
