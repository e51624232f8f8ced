//! Queries that take time: one at a time, so that they cannot starve the sweeper of processors or of SMPs.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use weft_fabric::Fabric;
use weft_fabric::model::Routes;
use weft_mad::{AttributeId, GuidBlock, Lid, PKeyBlock, SlToVlTable, Status, VlArbitrationBlock};
use weft_port::{Failure, Request as Smp, Transactor};
use weft_sa::{Answer, Directory, Read, Readings, Request};

use super::Administration;
use super::queue::FairQueue;
use crate::values::Compute;

/// A host that keeps the queue filled by itself gets a fifth of a processor, so that others' lookups find one free.
const REST_FACTOR: u32 = 4;
/// Another host's search may be waiting by then.
const LONGEST_REST: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Search {
    pub request: Request,
    pub transactor: Transactor,
}

/// A queue, which is `None` while no task serves it.
#[derive(Default)]
pub struct Lane(Mutex<Option<FairQueue<Search>>>);

impl Lane {
    /// Returns whether the caller has to start a task.
    fn push(&self, search: Search) -> bool {
        let mut queue = self.0.lock();
        let was_idle = queue.is_none();
        queue.get_or_insert_default().push(search.request.address.lid, search.request.transaction(), search);
        was_idle
    }

    fn has_only(&self, requester: Lid) -> bool {
        self.0.lock().as_ref().is_some_and(|queue| queue.has_only(requester))
    }

    /// After `None`, the task has to end.
    fn pop(&self) -> Option<Search> {
        let mut queue = self.0.lock();
        let next = queue.as_mut()?.pop();
        queue.take_if(|_| next.is_none());
        next
    }
}

impl Administration {
    pub(super) fn search(self: &Arc<Self>, search: Search) {
        if self.searches.push(search) {
            self.runtime.spawn(Arc::clone(self).serve_searches());
        }
    }

    async fn serve_searches(self: Arc<Self>) {
        let mut rest = Duration::ZERO;
        while let Some(search) = self.searches.pop() {
            let (requester, start) = (search.request.address.lid, Instant::now());
            let needed = self.attempt(&search, self.directory(), Readings::new()).await;
            if needed.is_some() && self.surveys.push(search) {
                self.runtime.spawn(Arc::clone(&self).serve_surveys());
            }
            if self.searches.has_only(requester) {
                rest += start.elapsed() * REST_FACTOR;
            }
            // The timer cannot wait for less.
            if rest >= Duration::from_millis(1) {
                sleep(std::mem::take(&mut rest).min(LONGEST_REST)).await;
            }
        }
    }

    async fn serve_surveys(self: Arc<Self>) {
        while let Some(search) = self.surveys.pop() {
            // A read names its port by its place in one snapshot.
            let directory = self.directory();
            let Some(reads) = self.attempt(&search, Arc::clone(&directory), Readings::new()).await else {
                continue;
            };
            match read_all(&search.transactor, directory.subnet().fabric(), reads).await {
                Some(readings) => drop(self.attempt(&search, directory, readings).await),
                None => {
                    self.respond(&search.transactor, &search.request, search.request.refusal(Status::BUSY))
                }
            }
        }
    }

    /// Answers, or returns what must be read first.
    async fn attempt(
        self: &Arc<Self>,
        search: &Search,
        directory: Arc<Directory>,
        readings: Readings,
    ) -> Option<Vec<Read>> {
        let (administration, Search { request, transactor }) = (Arc::clone(self), search.clone());
        let work = move || {
            match administration.answer(&directory, &request, &readings, transactor.sent() as u32) {
                Answer::Reply(reply) => administration.respond(&transactor, &request, reply),
                Answer::Silence => {}
                Answer::Needs(reads) => return Some(reads),
            }
            None
        };
        match self.compute {
            // Not on rayon's threads, where it would wait for routing.
            Compute::Threads => self.runtime.spawn_blocking(work).await.ok()?,
            Compute::Inline => work(),
        }
    }
}

/// `None` if a port does not answer: a table with a hole in it would pass for a whole one.
async fn read_all(transactor: &Transactor, fabric: &Fabric, reads: Vec<Read>) -> Option<Readings> {
    let (routes, mut batch) = (Routes::new(fabric), transactor.batch());
    for read in reads {
        let get = match read.attribute() {
            AttributeId::PKEY_TABLE => Smp::get::<PKeyBlock>,
            AttributeId::SL_TO_VL_TABLE => Smp::get::<SlToVlTable>,
            AttributeId::VL_ARBITRATION_TABLE => Smp::get::<VlArbitrationBlock>,
            AttributeId::GUID_INFO => Smp::get::<GuidBlock>,
            _ => return None,
        };
        let request =
            get(routes.to(fabric, read.port)?, Some(fabric.node(read.port.node).guid()), read.modifier);
        batch.submit(request.for_port(fabric.end_port_guid(read.port)), read);
    }
    let mut readings = Readings::new();
    while let Some((read, result)) = batch.next().await {
        match result {
            Ok(_) | Err(Failure::Refused(_)) => readings.insert(read, result.ok()),
            Err(_) => return None,
        };
    }
    Some(readings)
}
