//! Watches every worker's write gate from outside. Two that are open at once would be two writers, whether or not
//! either had anything to write. So would a Set of one term after a Set of a later one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;
use weft_port::{
    Epoch, Failure, GateError, MadPort, Nonce, Packet, PortError, PortIdentity, PortSource, Renewal, Sink,
};

use super::{Violations, report};

pub const ONE_WRITER: &str = "one writer";

#[derive(Default)]
pub(super) struct Gates {
    open_until: BTreeMap<String, Instant>,
    /// Terms are numbered as their gates first open, since epochs fall when a store is restored.
    terms: usize,
    last_writer: usize,
    /// Where each worker takes its port's events.
    sinks: BTreeMap<String, Sink>,
    violations: Violations,
    /// Until then, two gates may be open, though only one may be used.
    is_lenient_until: Option<Instant>,
}

impl Gates {
    pub fn new(violations: Violations) -> Self {
        Self { violations, ..Self::default() }
    }

    pub fn sink(&self, worker: &str) -> Sink {
        self.sinks[worker].clone()
    }

    fn open(&mut self, worker: &str, deadline: Instant) {
        for (other, &until) in &self.open_until {
            if other != worker && Instant::now() < until && self.is_lenient_until < Some(Instant::now()) {
                report(&self.violations, format!("{ONE_WRITER}: {worker} opened its gate beside {other}"));
            }
        }
        self.open_until.insert(worker.to_owned(), deadline);
    }

    pub fn forget_order(&mut self, lenient_until: Instant) {
        (self.last_writer, self.is_lenient_until) = (0, Some(lenient_until));
    }

    pub fn note_lost(&mut self, worker: &str) {
        self.open_until.remove(worker);
    }

    fn write(&mut self, worker: &str, term: usize) {
        if term < self.last_writer {
            report(&self.violations, format!("{ONE_WRITER}: {worker} wrote after its successor"));
        }
        self.last_writer = self.last_writer.max(term);
    }
}

/// Opens its sources in turn.
pub(super) struct WatchedSource {
    worker: String,
    turn: AtomicUsize,
    sources: Vec<Arc<dyn PortSource>>,
    gates: Arc<Mutex<Gates>>,
}

impl WatchedSource {
    pub fn new(worker: &str, sources: Vec<Arc<dyn PortSource>>, gates: Arc<Mutex<Gates>>) -> Self {
        Self { worker: worker.to_owned(), turn: 0.into(), sources, gates }
    }
}

#[async_trait]
impl PortSource for WatchedSource {
    async fn open(&self) -> Result<Arc<dyn MadPort>, PortError> {
        let opened =
            self.sources[self.turn.fetch_add(1, Ordering::Relaxed) % self.sources.len()].open().await;
        let (worker, gates) = (self.worker.clone(), self.gates.clone());
        Ok(Arc::new(WatchedPort {
            port: opened?,
            worker,
            gates,
            stamps: Mutex::default(),
            term: Mutex::default(),
        }))
    }
}

struct WatchedPort {
    port: Arc<dyn MadPort>,
    worker: String,
    gates: Arc<Mutex<Gates>>,
    stamps: Mutex<BTreeMap<u64, Instant>>,
    /// The last for which the gate opened, and its number.
    term: Mutex<Option<(Epoch, usize)>>,
}

#[async_trait]
impl MadPort for WatchedPort {
    fn identity(&self) -> PortIdentity {
        self.port.identity()
    }

    fn is_shared(&self) -> bool {
        self.port.is_shared()
    }

    fn listen(&self, sink: Sink) {
        self.gates.lock().sinks.insert(self.worker.clone(), sink.clone());
        self.port.listen(sink);
    }

    fn send(&self, packet: Packet, timeout: Duration) -> Result<(), Failure> {
        let is_write = packet.is_write();
        self.port.send(packet, timeout)?;
        if is_write {
            self.gates.lock().write(&self.worker, self.term.lock().map_or(0, |(_, number)| number));
        }
        Ok(())
    }

    async fn stamp(&self) -> Result<Nonce, PortError> {
        let nonce = self.port.stamp().await?;
        self.stamps.lock().insert(nonce.0, Instant::now());
        Ok(nonce)
    }

    async fn open_gate(&self, epoch: Epoch, nonce: Nonce, duration: Duration) -> Result<Renewal, GateError> {
        let renewal = self.port.open_gate(epoch, nonce, duration).await?;
        let (mut gates, mut term) = (self.gates.lock(), self.term.lock());
        if term.is_none_or(|(last, _)| last != epoch) {
            gates.terms += 1;
            *term = Some((epoch, gates.terms));
        }
        gates.open(&self.worker, self.stamps.lock()[&nonce.0] + duration);
        Ok(renewal)
    }

    async fn close_gate(&self) -> Result<(), PortError> {
        self.port.close_gate().await?;
        self.gates.lock().open_until.remove(&self.worker);
        self.term.lock().take();
        Ok(())
    }

    async fn is_fenced(&self, epoch: Epoch) -> Result<bool, PortError> {
        self.port.is_fenced(epoch).await
    }

    fn close(&self) {
        self.gates.lock().open_until.remove(&self.worker);
        self.port.close();
    }
}
