//! The rules by which the registry changes.

mod aliases;
mod joins;
mod ledger;
mod preconfigured;
mod reports;
mod services;
mod subscriptions;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use weft_mad::{AttributeId, Gid, Lid, Method, PKey, PortGuid, Status};

use self::ledger::Ledger;
pub use self::reports::Report;
use crate::directory::Keys;
use crate::request::Requester;
use crate::{Change, Directory, Reason, RecordKey, Refusal, Registry, Request};

/// Owns the registry for one term.
///
/// Call `observe` with each new subnet, `advance` as time passes, and `handle` and `announce` as requests and
/// notices come. Then `take_effects`, and store its changes before anything else of it, or any answer, is used.
pub struct Registrar {
    ledger: Ledger,
    directory: Arc<Directory>,
    /// Since the term began.
    now: Duration,
    /// When each service that has a lease expires.
    leases: BTreeMap<RecordKey, Duration>,
    /// No lease expires before this.
    next_expiry: Duration,
    absent: BTreeMap<PortGuid, Absence>,
    /// Each port's last request, if doing it twice would not be the same as doing it once.
    done: BTreeMap<PortGuid, Done>,
    /// The refusals that were reported already, by port.
    refused: BTreeMap<PortGuid, Vec<Refusal>>,
    last_chosen_mgid: u32,
    /// The groups of the policy that wait for an MLID, each with its partition.
    unmade: BTreeMap<Gid, (PKey, Reason)>,
    effects: Effects,
}

struct Absence {
    since: Duration,
    /// Those that it last held, which say who may hear that it has gone.
    keys: Keys,
}

struct Done {
    at: Duration,
    request: (Method, AttributeId, u64),
    reply: Vec<u8>,
}

/// What the calls since the last `take_effects` have brought about.
#[derive(Debug, Default)]
pub struct Effects {
    pub changes: Vec<Change>,
    /// The MLIDs that have other members now.
    pub mlids: BTreeSet<Lid>,
    pub reports: Vec<Report>,
    /// Each is given once, however often the port asks again.
    pub refusals: Vec<Refusal>,
}

/// A request that succeeded.
struct Granted {
    reply: Vec<u8>,
    is_repeatable: bool,
}

impl Registrar {
    /// Leases start afresh: managers share no clock, and a service is better kept too long than lost.
    pub fn new(stored: Registry, directory: Arc<Directory>) -> Self {
        let mut registrar = Self {
            ledger: Ledger::new(stored.clone()),
            directory: Arc::default(),
            now: Duration::ZERO,
            leases: BTreeMap::new(),
            next_expiry: Duration::MAX,
            absent: BTreeMap::new(),
            done: BTreeMap::new(),
            refused: BTreeMap::new(),
            last_chosen_mgid: 0,
            unmade: BTreeMap::new(),
            effects: Effects::default(),
        };
        stored.services().for_each(|service| registrar.start_lease(service));
        registrar.remove_remains();
        registrar.observe(directory);
        registrar
    }

    /// With the changes that are not stored yet.
    pub fn registry(&self) -> &Registry {
        self.ledger.registry()
    }

    /// Carries out a request for `Work::Change`. `None`: it gets no answer.
    pub fn handle(&mut self, request: &Request) -> Option<Vec<u8>> {
        let directory = Arc::clone(&self.directory);
        let requester = request.requester(&directory)?;
        let identity = (request.method(), request.attribute(), request.transaction());
        if let Some(done) = self.done.get(&requester.port.guid).filter(|done| done.request == identity) {
            return Some(done.reply.clone());
        }
        let granted = match self.carry_out(request, requester) {
            Ok(granted) => granted,
            Err(status) => return Some(request.refusal(status)),
        };
        if granted.is_repeatable {
            self.done.remove(&requester.port.guid);
        } else {
            self.done.insert(
                requester.port.guid,
                Done { at: self.now, request: identity, reply: granted.reply.clone() },
            );
        }
        Some(granted.reply)
    }

    fn carry_out(&mut self, request: &Request, requester: Requester<'_>) -> Result<Granted, Status> {
        request.check_version()?;
        match (request.method(), request.attribute()) {
            (Method::SET, AttributeId::MEMBER_RECORD) => self.join(request, requester),
            (Method::DELETE, AttributeId::MEMBER_RECORD) => self.leave(request, requester),
            (Method::SET, AttributeId::SERVICE_RECORD) => self.register(request, requester),
            (Method::DELETE, AttributeId::SERVICE_RECORD) => self.deregister(request, requester),
            (Method::SET, AttributeId::INFORM_INFO) => self.subscribe(request, requester),
            (_, AttributeId::GUID_INFO_RECORD) => self.change_aliases(request, requester),
            _ => Err(Status::UNSUPPORTED_ATTRIBUTE),
        }
    }

    pub fn take_effects(&mut self) -> Effects {
        let (changes, mlids) = self.ledger.take_changes();
        Effects { changes, mlids, ..take(&mut self.effects) }
    }

    fn report_once(&mut self, refusal: Refusal) {
        /// A port that tries ever new MGIDs must not fill the log, or memory.
        const MOST_PER_PORT: usize = 16;
        let known = self.refused.entry(refusal.port).or_default();
        if known.len() < MOST_PER_PORT && !known.contains(&refusal) {
            known.push(refusal.clone());
            self.effects.refusals.push(refusal);
        }
    }
}
