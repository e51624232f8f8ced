//! The task that owns the registry: it changes it, stores the changes together, and only then answers.

use std::iter::from_fn;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use weft_mad::Notice;
use weft_port::Transactor;
use weft_sa::{Change, Refusal, Registrar, Request};
use weft_store::{StoreError, Writer};

use super::Administration;
use super::queue::FairQueue;
use super::reports::Couriers;
use crate::values::events::EventKind;
use crate::values::report::ProblemKind;

/// Requests in one commit. In a storm of joins, the first need not wait for the last.
const BATCH: usize = 2048;
/// Room for every port to go and to come back.
const NOTICES: usize = 1 << 17;
const STORE_RETRY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Intake {
    requests: FairQueue<Request>,
    notices: Vec<Notice>,
}

impl Intake {
    pub fn push_request(&mut self, request: Request) {
        self.requests.push(request.address.lid, request.transaction(), request);
    }
}

/// A request that waited through another master's term could undo what its host has done since.
struct CloseIntake<'a>(&'a Administration);

impl Drop for CloseIntake<'_> {
    fn drop(&mut self) {
        *self.0.intake.lock() = None;
    }
}

impl Administration {
    /// Takes a device's trap, or trap 64 or 65 once the snapshot that shows it is published.
    pub fn notify(&self, notice: Notice) {
        self.take_in(|intake| intake.notices.extend((intake.notices.len() < NOTICES).then_some(notice)));
    }

    pub(super) fn take_in(&self, add: impl FnOnce(&mut Intake)) {
        if let Some(intake) = &mut *self.intake.lock() {
            add(intake);
            self.has_intake.notify_one();
        }
    }

    /// Serves one term, from the registry that was loaded. It returns when the store says that the term is over.
    pub async fn run(self: Arc<Self>, transactor: Transactor, writer: Writer) {
        *self.intake.lock() = Some(Intake::default());
        let _close = CloseIntake(&self);
        let (start, mut published) = (Instant::now(), self.hub.published());
        let mut registrar = Registrar::new(self.registry(), self.directory());
        let mut couriers = Couriers::new(Arc::clone(&self), transactor.clone());
        loop {
            // In this order, the snapshot is at least as new as the notices.
            let (notices, requests) = self.next_batch();
            registrar.advance(start.elapsed());
            registrar.observe(self.directory());
            notices.into_iter().for_each(|notice| registrar.announce(notice));
            let replies: Vec<_> =
                requests.iter().filter_map(|request| Some((request, registrar.handle(request)?))).collect();

            let effects = registrar.take_effects();
            if !effects.changes.is_empty() {
                if store(&writer, &effects.changes).await.is_err() {
                    return;
                }
                self.load(registrar.registry().clone());
            }
            if !effects.mlids.is_empty() {
                self.hub.inbox.groups_changed(effects.mlids);
            }
            replies.into_iter().for_each(|(request, reply)| self.respond(&transactor, request, reply));
            effects.refusals.iter().for_each(|refusal| self.log(refusal));
            couriers.send(effects.reports);

            tokio::select! {
                biased;
                () = self.has_intake.notified() => {}
                _ = published.changed() => {}
                () = sleep_until(start + registrar.deadline()) => {}
            }
        }
    }

    fn next_batch(&self) -> (Vec<Notice>, Vec<Request>) {
        let Some(intake) = &mut *self.intake.lock() else { return Default::default() };
        let requests = from_fn(|| intake.requests.pop()).take(BATCH).collect();
        if !intake.requests.is_empty() {
            self.has_intake.notify_one();
        }
        (take(&mut intake.notices), requests)
    }

    fn log(&self, Refusal { port, mgid, reason }: &Refusal) {
        let subnet = &self.hub.snapshot().subnet;
        let id = port.and_then(|port| subnet.port_by_guid(port));
        let message = match port {
            Some(port) => {
                let name = id.map_or_else(|| port.to_string(), |id| subnet.fabric().describe(id));
                format!("{name} cannot join {mgid}: {reason}")
            }
            None => format!("the policy's group {mgid} cannot be made: {reason}"),
        };
        let port = id.map(|id| subnet.fabric().key(id));
        self.hub
            .events
            .record(EventKind::Problem { kind: ProblemKind::Partitions, port, resolved: false }, message);
    }
}

/// Tries until the changes are stored, or the term is over.
async fn store(writer: &Writer, changes: &[Change]) -> Result<(), StoreError> {
    let mut has_warned = false;
    loop {
        match writer.put_registry(changes).await {
            Ok(()) => return Ok(()),
            Err(StoreError::Deposed) => return Err(StoreError::Deposed),
            Err(error) if !has_warned => {
                tracing::warn!("joins, services and subscriptions wait for the store: {error}");
                has_warned = true;
            }
            Err(_) => {}
        }
        sleep(STORE_RETRY).await;
    }
}
