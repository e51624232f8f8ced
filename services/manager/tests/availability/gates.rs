//! Watches every worker's write gate from outside. Two that are open at once would be two writers, whether or not
//! either had anything to write.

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

#[derive(Default)]
pub struct Gates {
    open_until: BTreeMap<String, Instant>,
    pub overlaps: Vec<String>,
    /// Where each worker takes its port's events.
    pub sinks: BTreeMap<String, Sink>,
}

/// Opens its sources in turn.
pub struct WatchedSource {
    pub worker: String,
    pub turn: AtomicUsize,
    pub sources: Vec<Arc<dyn PortSource>>,
    pub gates: Arc<Mutex<Gates>>,
}

#[async_trait]
impl PortSource for WatchedSource {
    async fn open(&self) -> Result<Arc<dyn MadPort>, PortError> {
        let opened =
            self.sources[self.turn.fetch_add(1, Ordering::Relaxed) % self.sources.len()].open().await;
        let (worker, gates) = (self.worker.clone(), self.gates.clone());
        Ok(Arc::new(WatchedPort { port: opened?, worker, gates, stamps: Mutex::default() }))
    }
}

struct WatchedPort {
    port: Arc<dyn MadPort>,
    worker: String,
    gates: Arc<Mutex<Gates>>,
    stamps: Mutex<BTreeMap<u64, Instant>>,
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
        self.port.send(packet, timeout)
    }

    async fn stamp(&self) -> Result<Nonce, PortError> {
        let nonce = self.port.stamp().await?;
        self.stamps.lock().insert(nonce.0, Instant::now());
        Ok(nonce)
    }

    async fn open_gate(&self, epoch: Epoch, nonce: Nonce, duration: Duration) -> Result<Renewal, GateError> {
        let renewal = self.port.open_gate(epoch, nonce, duration).await?;
        let Gates { open_until, overlaps, .. } = &mut *self.gates.lock();
        let others =
            open_until.iter().filter(|&(other, &until)| *other != self.worker && Instant::now() < until);
        overlaps.extend(others.map(|(other, _)| format!("{} opened its gate beside {other}", self.worker)));
        open_until.insert(self.worker.clone(), self.stamps.lock()[&nonce.0] + duration);
        Ok(renewal)
    }

    async fn close_gate(&self) -> Result<(), PortError> {
        self.port.close_gate().await?;
        self.gates.lock().open_until.remove(&self.worker);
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
