//! A program on a host that sends MADs and waits for their answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use weft_fabric::PortId;
use weft_mad::{Address, Lid, Method, PKey, Smp, Status};
use weft_port::{Adapter, Delivery, Failure, Packet};

use crate::delivery::with_header;
use crate::{SimulatedAdapter, Simulator};

const TIMEOUT: Duration = Duration::from_secs(1);

/// It outlives reboots of its node. Each request is sent once, and fails as `Silent` after a second.
pub struct Host {
    simulator: Simulator,
    port: PortId,
    adapter: Arc<SimulatedAdapter>,
    waiting: Arc<Mutex<Waiting>>,
    reports: tokio::sync::Mutex<mpsc::UnboundedReceiver<Packet>>,
}

#[derive(Default)]
struct Waiting {
    last: u32,
    answers: BTreeMap<u32, oneshot::Sender<Packet>>,
}

impl Simulator {
    pub fn host(&self, port: PortId) -> Host {
        let adapter = self.adapter(port);
        let (sender, reports) = mpsc::unbounded_channel();
        let waiting = Arc::new(Mutex::new(Waiting::default()));
        let (weak, shared) = (Arc::downgrade(&adapter), waiting.clone());
        adapter.listen(Arc::new(move |delivery| match delivery {
            Delivery::Packet(packet) => {
                let header = packet.header().unwrap_or_default();
                if header.method() != Method::REPORT {
                    let answer = shared.lock().answers.remove(&(header.transaction() as u32));
                    _ = answer.map(|answer| answer.send(packet));
                } else if let Some(adapter) = weak.upgrade() {
                    _ = adapter
                        .send(with_header(packet.clone(), header.reply(Status::SUCCESS)), Duration::ZERO);
                    _ = sender.send(packet);
                }
            }
            Delivery::Failed { transaction, .. } => drop(shared.lock().answers.remove(&transaction)),
            Delivery::Event(_) => {}
        }));
        Host { simulator: self.clone(), port, adapter, waiting, reports: reports.into() }
    }
}

impl Host {
    /// Sends an SA request as Linux does: to the port's MasterSMLID, under the default P_Key.
    pub async fn ask(&self, request: impl Into<Vec<u8>>) -> Result<Vec<u8>, Failure> {
        let address = self.simulator.read(|state| {
            let keys = state.live.port(self.port).pkeys.as_deref().unwrap_or_default();
            let index = keys.iter().position(|key| key.base() == PKey::DEFAULT).unwrap_or(0);
            Address {
                pkey_index: index as u16,
                ..Address::general_services(state.info(self.port).master_sm_lid())
            }
        });
        Ok(self.request(Packet { address, bytes: request.into() }).await?.bytes)
    }

    /// A directed-route SMP ignores `lid`. A refusal is an answer like any other.
    pub async fn smp(&self, lid: Lid, smp: &Smp) -> Result<Smp, Failure> {
        let answer = self.request(Packet::smp(lid, smp)).await?;
        answer.bytes.try_into().map(Smp).map_err(|_| Failure::Silent)
    }

    /// Sends any request, under a fresh transaction ID.
    pub async fn request(&self, packet: Packet) -> Result<Packet, Failure> {
        let header = packet.header().ok_or(Failure::Silent)?;
        let (sender, answer) = oneshot::channel();
        {
            let waiting = &mut *self.waiting.lock();
            waiting.last += 1;
            self.adapter.send(with_header(packet, header.with_transaction(waiting.last.into())), TIMEOUT)?;
            waiting.answers.insert(waiting.last, sender);
        }
        answer.await.map_err(|_| Failure::Silent)
    }

    /// The next of the SA's Reports, each of which was acknowledged as it arrived.
    pub async fn report(&self) -> Option<Packet> {
        self.reports.lock().await.recv().await
    }
}
