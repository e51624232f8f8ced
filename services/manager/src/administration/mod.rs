//! The SA at work. Lookups are answered on the receive path, searches by a task that runs while there are any, and
//! changes by the task that owns the registry for a term. Only changes need the term, or the store.

mod backlog;
mod queue;
mod relay;
mod reports;
mod search;
mod shares;
mod term;
pub mod traps;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use weft_mad::Status;
use weft_port::{Packet, Transactor};
use weft_sa::{Answer, Directory, Readings, Registry, Request, Sources, Work};

use self::relay::Diversion;
use self::search::{Lane, Search};
use self::shares::Shares;
use self::term::{Intake, Round};
use crate::hub::Hub;
use crate::values::Compute;

/// The SA's requests since this worker started. The rest of those received are waiting, or got no answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SaCounts {
    pub received: u64,
    pub answered: u64,
    /// Answered with an error, "no records" included.
    pub refused: u64,
}

pub(crate) struct Administration {
    hub: Arc<Hub>,
    compute: Compute,
    runtime: Handle,
    /// As it is stored.
    registry: ArcSwap<Registry>,
    directory: Mutex<Arc<Directory>>,
    shares: Mutex<Shares>,
    searches: Lane,
    /// Searches that need SMPs. They wait apart, so that a silent node holds up no other search.
    surveys: Lane,
    /// `None` between terms.
    intake: Mutex<Option<Intake>>,
    has_intake: Notify,
    /// For a short time from the end of a term, if that was planned.
    diversion: Mutex<Option<Diversion>>,
    has_diverted: Notify,
    /// The registry's task numbers its rounds, so that others can wait for one that begins after their change.
    begun_rounds: AtomicU64,
    round: watch::Sender<Round>,
    received: AtomicU64,
    answered: AtomicU64,
    refused: AtomicU64,
}

impl Administration {
    /// It must be called inside a tokio runtime.
    pub fn new(hub: Arc<Hub>, compute: Compute) -> Arc<Self> {
        Arc::new(Self {
            hub,
            compute,
            runtime: Handle::current(),
            registry: ArcSwap::default(),
            directory: Mutex::default(),
            shares: Mutex::default(),
            searches: Lane::default(),
            surveys: Lane::default(),
            intake: Mutex::default(),
            has_intake: Notify::new(),
            diversion: Mutex::default(),
            has_diverted: Notify::new(),
            begun_rounds: AtomicU64::new(0),
            round: watch::Sender::default(),
            received: AtomicU64::new(0),
            answered: AtomicU64::new(0),
            refused: AtomicU64::new(0),
        })
    }

    /// Sets what the next term starts from.
    pub fn load(&self, registry: Registry) {
        self.registry.store(Arc::new(registry));
    }

    pub fn registry(&self) -> Registry {
        Registry::clone(&self.registry.load())
    }

    pub fn counts(&self) -> SaCounts {
        let [received, answered, refused] =
            [&self.received, &self.answered, &self.refused].map(|count| count.load(Relaxed));
        SaCounts { received, answered, refused }
    }

    /// Runs on the receive path. What finds no room gets no answer, since hosts resend after silence alone.
    pub fn receive(self: &Arc<Self>, transactor: &Transactor, packet: Packet) {
        let Some(request) = Request::new(packet.address, packet.bytes) else { return };
        self.received.fetch_add(1, Relaxed);
        match request.work() {
            // Beyond its share, a host's lookups take their turn with the searches, off the receive path.
            Work::Lookup if self.shares.lock().admit(request.address.lid, tokio::time::Instant::now()) => {
                if let Answer::Reply(reply) = self.answer(&self.directory(), &request, &Readings::new(), 0) {
                    self.respond(transactor, &request, reply);
                }
            }
            Work::Lookup | Work::Search => self.search(Search { request, transactor: transactor.clone() }),
            Work::Change => self.take_change(request),
        }
    }

    fn answer(
        &self,
        directory: &Directory,
        request: &Request,
        readings: &Readings,
        activity_count: u32,
    ) -> Answer {
        Sources { directory, registry: &self.registry.load(), readings, activity_count }.answer(request)
    }

    fn respond(&self, transactor: &Transactor, request: &Request, reply: Vec<u8>) {
        let packet = Packet { address: request.address, bytes: reply };
        let succeeded = packet.header().is_some_and(|header| header.status() == Status::SUCCESS);
        if succeeded { &self.answered } else { &self.refused }.fetch_add(1, Relaxed);
        transactor.respond(packet);
    }

    /// That of the newest snapshot, so that no answer lags behind what the sweeper has published.
    fn directory(&self) -> Arc<Directory> {
        let mut directory = self.directory.lock();
        let snapshot = self.hub.snapshot();
        if !Arc::ptr_eq(directory.subnet(), &snapshot.subnet) {
            *directory = Arc::new(Directory::new(Arc::clone(&snapshot.subnet)));
        }
        Arc::clone(&directory)
    }
}
