//! Delivering reports: in order to each subscriber, and again until they are answered.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;
use weft_mad::PortGuid;
use weft_port::{Packet, Transactor};
use weft_sa::{Report, limits};

use super::Administration;

/// A subscriber that does not answer has probably ended, so only its newest reports are kept.
const KEPT_WHILE_SILENT: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);

/// A port, and a queue pair of it.
type Recipient = (PortGuid, u32);

/// A recipient has a queue exactly while a task serves it.
#[derive(Default)]
struct Outbox {
    queues: BTreeMap<Recipient, VecDeque<Report>>,
    length: usize,
}

impl Outbox {
    fn pop(&mut self, recipient: Recipient) -> Option<Report> {
        let report = self.queues.get_mut(&recipient)?.pop_front();
        match report {
            Some(_) => self.length -= 1,
            None => drop(self.queues.remove(&recipient)),
        }
        report
    }

    fn keep_newest(&mut self, recipient: Recipient, count: usize) {
        if let Some(queue) = self.queues.get_mut(&recipient) {
            self.length -= queue.drain(..queue.len().saturating_sub(count)).len();
        }
    }
}

/// Dropping it ends all deliveries.
pub struct Couriers {
    courier: Arc<Courier>,
    tasks: JoinSet<()>,
}

struct Courier {
    administration: Arc<Administration>,
    transactor: Transactor,
    outbox: Mutex<Outbox>,
}

impl Couriers {
    pub fn new(administration: Arc<Administration>, transactor: Transactor) -> Self {
        let courier = Arc::new(Courier { administration, transactor, outbox: Mutex::default() });
        Self { courier, tasks: JoinSet::new() }
    }

    pub fn send(&mut self, reports: Vec<Report>) {
        while self.tasks.try_join_next().is_some() {}
        let mut outbox = self.courier.outbox.lock();
        let room = limits::REPORTS.saturating_sub(outbox.length);
        if reports.len() > room {
            tracing::warn!(
                "{} reports were dropped, since subscribers are too far behind",
                reports.len() - room
            );
        }
        for report in reports.into_iter().take(room) {
            let recipient = (report.subscriber, report.address.queue_pair);
            let queue = outbox.queues.entry(recipient).or_insert_with(|| {
                self.tasks.spawn(Arc::clone(&self.courier).serve(recipient));
                VecDeque::new()
            });
            queue.push_back(report);
            outbox.length += 1;
        }
    }
}

impl Courier {
    async fn serve(self: Arc<Self>, recipient: Recipient) {
        let next = || self.outbox.lock().pop(recipient);
        while let Some(report) = next() {
            let mut pause = FIRST_PAUSE;
            let packet = Packet { address: report.address, bytes: report.message() };
            while self.is_subscribed(&report) && self.transactor.report(packet.clone()).await.is_err() {
                self.outbox.lock().keep_newest(recipient, KEPT_WHILE_SILENT);
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// The LID is checked too, since it may have passed to another port while the report waited.
    fn is_subscribed(&self, report: &Report) -> bool {
        let (subnet, registry) =
            (&self.administration.hub.snapshot().subnet, self.administration.registry.load());
        subnet.port_by_guid(report.subscriber).and_then(|port| subnet.lid(port)) == Some(report.address.lid)
            && registry
                .subscriptions_of(report.subscriber)
                .any(|held| held.address.queue_pair == report.address.queue_pair)
    }
}
