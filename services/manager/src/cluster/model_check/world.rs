//! The state of the checked cluster, and its steps. Time is always `NOW`: a tick makes everything older instead.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::Instant;
use weft_port::{Epoch, Nonce};
use weft_store::LeaseId;

use super::{Bounds, Flaw};
use crate::cluster::Promise;
use crate::cluster::permit::{Grant, Permit, promise_length};
use crate::cluster::records::{self, Backer, Claim, Term, TermRecord};
use crate::cluster::succession::History;

const LEASE: Duration = Duration::from_secs(24);
static NOW: LazyLock<Instant> = LazyLock::new(|| Instant::now() + 2 * LEASE);

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// The length of a promise passes.
    Tick,
    KeyVanishes,
    Of(usize, Act),
}

/// What one worker does. Other workers are given by index, or as a mask of indexes.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    SeeKey,
    Win,
    /// It finds proof that the last master's process is gone.
    SeeDeath,
    Record,
    /// It asks a standby for a promise, or else the store for a renewal.
    Ask(Option<usize>),
    /// The same, with an answer that comes only at `Hear`.
    AskAndWait(Option<usize>),
    Hear,
    /// It asks these standbys, perhaps renews its lease meanwhile, and sends a record that names them.
    Propose {
        mask: usize,
        renews: bool,
    },
    WriteLands,
    WriteIsAnswered,
    /// The next write will come with no word of how this one fared.
    WriteTimesOut,
    Evict(usize),
    Resign,
    Restart,
    NewLease,
}

impl Act {
    fn is_mishap(self) -> bool {
        matches!(
            self,
            Self::AskAndWait(_) | Self::WriteTimesOut | Self::Evict(_) | Self::Restart | Self::NewLease
        )
    }
}

#[derive(Clone)]
pub struct World {
    bounds: Bounds,
    flaw: Flaw,
    /// Each with its hash.
    workers: Vec<(u64, Rc<Worker>)>,
    store: Store,
    /// It is left out of the hash.
    pub mishaps: u8,
}

#[derive(Clone, Hash)]
struct Store {
    key: Option<Holder>,
    record: (Holder, Backers),
    resigned: bool,
    epochs: u64,
}

/// A term: its worker, lease and epoch.
type Holder = (usize, LeaseId, u64);
/// From a standby, or else from the store.
type Answer = (Option<LeaseId>, Grant);
/// By worker, the lease under which it is a backer.
type Backers = [Option<LeaseId>; 3];

#[derive(Clone, Hash)]
struct Worker {
    lease: LeaseId,
    has_lease: bool,
    history: History,
    role: Role,
}

#[derive(Clone, Hash)]
enum Role {
    Standby,
    TakingOver { epoch: u64, until: Instant, needs_proof: bool },
    Master(Box<Master>),
}

#[derive(Clone, Hash)]
struct Master {
    epoch: u64,
    permit: Permit,
    gate: Instant,
    /// One that is on its way.
    answer: Option<Answer>,
    /// A record that was sent, and whether it has landed.
    write: Option<(Backers, bool)>,
    /// The last that has landed. The master goes on dealing with these after another term has replaced the record.
    recorded: Backers,
}

impl Hash for World {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.workers.iter().for_each(|(hash, _)| hash.hash(state));
        self.store.hash(state);
    }
}

fn hashed(worker: Worker) -> (u64, Rc<Worker>) {
    let mut hasher = DefaultHasher::new();
    worker.hash(&mut hasher);
    (hasher.finish(), Rc::new(worker))
}

fn name(index: usize) -> String {
    ["a", "b", "c"][index].to_owned()
}

fn term((index, lease, epoch): Holder) -> Term {
    let lease_milliseconds = LEASE.as_millis() as u64;
    let claim = Claim { name: name(index), lease_milliseconds, lease_id: Some(lease), ..Claim::default() };
    Term { epoch: Epoch(epoch), claim }
}

fn leases(backers: Backers) -> BTreeSet<LeaseId> {
    backers.into_iter().flatten().collect()
}

fn master(epoch: u64) -> Role {
    Role::Master(Box::new(Master {
        epoch,
        permit: Permit::new(LEASE),
        gate: *NOW,
        answer: None,
        write: None,
        recorded: [None; 3],
    }))
}

impl World {
    pub fn new(bounds: Bounds, flaw: Flaw) -> Self {
        let worker = |index: usize| Worker {
            lease: LeaseId(100 * index as i64),
            has_lease: true,
            history: History::default(),
            role: if index == 0 { master(1) } else { Role::Standby },
        };
        let first = (0, LeaseId(0), 1);
        let store = Store { key: Some(first), record: (first, [None; 3]), resigned: false, epochs: 1 };
        Self {
            bounds,
            flaw,
            workers: (0..bounds.workers).map(worker).map(hashed).collect(),
            store,
            mishaps: 0,
        }
    }

    fn open_gates(&self) -> impl Iterator<Item = &Master> {
        self.workers.iter().filter_map(|(_, worker)| match &worker.role {
            Role::Master(master) if *NOW < master.gate => Some(&**master),
            _ => None,
        })
    }

    pub fn recorded_epoch(&self) -> u64 {
        self.store.record.0.2
    }

    /// A term may open its gate as soon as it is recorded.
    pub fn has_two_writers(&self) -> bool {
        self.open_gates().any(|master| master.epoch < self.recorded_epoch())
    }

    pub fn writes_without_its_lease(&self) -> bool {
        self.open_gates().any(|master| !master.permit.has_renewal())
    }

    pub fn succeeds_within_a_promise(&self) -> bool {
        self.workers.iter().any(|(_, worker)| {
            matches!(worker.role, Role::TakingOver { until, needs_proof: false, .. }
                if self.open_gates().count() > 0 && until <= *NOW + promise_length(LEASE))
        })
    }

    pub fn steps(&self) -> Vec<Step> {
        let acts = (0..self.workers.len())
            .flat_map(|index| self.acts(index).into_iter().map(move |act| Step::Of(index, act)));
        [Step::Tick, Step::KeyVanishes].into_iter().chain(acts).collect()
    }

    fn acts(&self, index: usize) -> Vec<Act> {
        let (count, has_last_begun) = (self.workers.len(), self.store.epochs == self.bounds.terms);
        let mut acts = match &self.workers[index].1.role {
            // Nobody comes after the last term. Beside it, a standby can only learn to promise less.
            Role::Standby if has_last_begun => Vec::new(),
            Role::Master(master) if master.epoch == self.bounds.terms => Vec::new(),
            Role::Standby => vec![Act::SeeKey, Act::Win],
            Role::TakingOver { .. } => vec![Act::SeeDeath, Act::Record],
            Role::Master(master) => {
                let mut acts = vec![Act::Ask(None), Act::AskAndWait(None), Act::Hear, Act::Resign];
                if !self.is_older(index) {
                    acts.extend([Act::WriteLands, Act::WriteIsAnswered, Act::WriteTimesOut]);
                    let others = (0..count).filter(|&other| other != index && !self.is_older(other));
                    for other in others.clone().filter(|&other| master.recorded[other].is_some()) {
                        acts.extend([Act::Ask(Some(other)), Act::AskAndWait(Some(other)), Act::Evict(other)]);
                    }
                    let all: usize = others.map(|other| 1 << other).sum();
                    for mask in (0..=all).filter(|mask| mask & !all == 0) {
                        acts.extend([false, true].map(|renews| Act::Propose { mask, renews }));
                    }
                }
                acts
            }
        };
        acts.extend([Act::Restart, Act::NewLease].into_iter().filter(|_| !has_last_begun));
        acts.retain(|act| !act.is_mishap() || self.mishaps < self.bounds.mishaps);
        acts
    }

    fn is_older(&self, index: usize) -> bool {
        index + self.bounds.older >= self.bounds.workers
    }

    /// `None` if the step cannot be taken.
    pub fn after(&self, step: Step) -> Option<Self> {
        let mut next = self.clone();
        match step {
            Step::Tick => (0..self.workers.len()).for_each(|index| next.edit(index, |it| self.age(it))),
            Step::KeyVanishes => _ = next.store.key.take()?,
            Step::Of(index, act) => {
                let mut worker = Worker::clone(&self.workers[index].1);
                next.act(index, &mut worker, act)?;
                next.workers[index] = hashed(worker);
            }
        }
        Some(next)
    }

    fn edit<T>(&mut self, index: usize, change: impl FnOnce(&mut Worker) -> T) -> T {
        let mut worker = Worker::clone(&self.workers[index].1);
        let result = change(&mut worker);
        self.workers[index] = hashed(worker);
        result
    }

    fn age(&self, worker: &mut Worker) {
        let fast = promise_length(LEASE);
        let slow = if self.flaw == Flaw::ClockTooSlow { fast * 4 / 6 } else { fast * 5 / 6 };
        worker.history.age(fast, *NOW);
        match &mut worker.role {
            Role::Standby => {}
            Role::TakingOver { until, .. } => *until = (*until - fast).max(*NOW),
            Role::Master(master) => {
                master.permit.age(slow, *NOW);
                master.gate = (master.gate - slow).max(*NOW);
                master.answer = master.answer.and_then(|(from, grant)| match self.flaw {
                    Flaw::CountsFromTheAnswer => Some((from, grant)),
                    _ => Some((from, grant.aged(slow, *NOW)?)),
                });
            }
        }
    }

    fn act(&mut self, index: usize, worker: &mut Worker, act: Act) -> Option<()> {
        self.mishaps += u8::from(act.is_mishap());
        let holds_key = self.store.key.is_some_and(|(_, lease, _)| lease == worker.lease);
        match (act, &mut worker.role) {
            (Act::SeeKey, _) => worker.history.observe(self.store.key.map(term).as_ref(), *NOW),
            (Act::Win, _) => {
                (self.store.key.is_none() && worker.has_lease && self.store.epochs < self.bounds.terms)
                    .then_some(())?;
                self.win(index, worker);
            }
            (Act::SeeDeath, Role::TakingOver { until, needs_proof, .. }) => {
                let (last, lease, _) = self.store.record.0;
                (self.workers[last].1.lease != lease).then_some(())?;
                (*until, *needs_proof) = (*NOW, false);
            }
            (Act::Record, &mut Role::TakingOver { epoch, until, needs_proof }) => {
                (holds_key && until <= *NOW && !needs_proof).then_some(())?;
                (self.store.record, self.store.resigned) = ((self.store.key?, [None; 3]), false);
                worker.role = master(epoch);
            }
            (Act::Resign, _) => {
                holds_key.then_some(())?;
                (self.store.key, self.store.record.1, self.store.resigned) = (None, [None; 3], true);
                (worker.role, worker.has_lease) = (Role::Standby, false);
            }
            (Act::Restart | Act::NewLease, _) => {
                let is_restart = matches!(act, Act::Restart);
                if is_restart {
                    worker.history = History::default();
                }
                if !(is_restart && index > 0 && self.flaw == Flaw::ForgetsItsPromiseAndKeepsItsLease) {
                    worker.lease.0 += 1;
                }
                (worker.role, worker.has_lease) = (Role::Standby, true);
            }
            (_, Role::Master(master)) => self.lead(master, worker.lease, holds_key, act)?,
            _ => return None,
        }
        Some(())
    }

    fn win(&mut self, index: usize, worker: &mut Worker) {
        self.store.epochs += 1;
        let (own, (last, backers)) = ((index, worker.lease, self.store.epochs), self.store.record);
        self.store.key = Some(own);
        let backer = |(index, lease): (usize, Option<LeaseId>)| {
            Some(Backer { name: name(index), node: String::new(), address: String::new(), lease: lease? })
        };
        let backers = backers.into_iter().enumerate().filter_map(backer).collect();
        let mut record = TermRecord { resigned: self.store.resigned, backers, ..TermRecord::of(term(last)) };
        if self.is_older(index) {
            // It reads the fields that it knows.
            let mut fields: serde_json::Value = serde_json::from_slice(&records::encode(&record)).unwrap();
            fields.as_object_mut().unwrap().retain(|name, _| name != "backing");
            record = records::decode(&serde_json::to_vec(&fields).unwrap()).unwrap();
            if self.flaw == Flaw::OlderWorkerSeesTheRealLease {
                record.term = term(last);
            }
        }
        let waits = worker.history.predecessors(&term(own), Some(&record), *NOW);
        let until = waits.iter().map(|wait| wait.until).fold(*NOW, Instant::max);
        // A wait of years would take as many ticks, and the proof ends it all the same.
        let is_endless = until > *NOW + 1000 * LEASE;
        let needs_proof =
            is_endless || waits.iter().any(|wait| wait.needs_proof && self.flaw != Flaw::StrangerOnlyWaits);
        worker.role =
            Role::TakingOver { epoch: own.2, until: if needs_proof { *NOW } else { until }, needs_proof };
    }

    fn ask(
        &mut self,
        whom: Option<(usize, LeaseId)>,
        permit: &Permit,
        own: LeaseId,
        holds_key: bool,
    ) -> Option<Answer> {
        let grant = |length| Grant::new(Nonce(0), *NOW, length);
        let Some((other, standby)) = whom else { return holds_key.then(|| (None, grant(LEASE))) };
        let length = permit.length_to_ask(standby, *NOW);
        let promise = self.edit(other, |other| other.history.promise(own, length, *NOW));
        let has_won = !matches!(self.workers[other].1.role, Role::Standby);
        (promise == Promise::Given || has_won && self.flaw == Flaw::PromisesAfterWinning)
            .then(|| (Some(standby), grant(length)))
    }

    fn lead(&mut self, master: &mut Master, own: LeaseId, holds_key: bool, act: Act) -> Option<()> {
        // A worker that was restarted also answers for the backer that it was.
        let recorded = master.recorded;
        let backer = |whom: Option<usize>| whom.and_then(|other| Some((other, recorded[other]?)));
        let hear = |permit: &mut Permit, answer| match answer {
            (Some(standby), grant) => permit.note_promise(standby, grant),
            (None, grant) => permit.note_renewal(grant),
        };
        match act {
            Act::Ask(whom) => {
                let answer = self.ask(backer(whom), &master.permit, own, holds_key)?;
                hear(&mut master.permit, answer);
            }
            Act::AskAndWait(whom) => {
                master.answer = Some(self.ask(backer(whom), &master.permit, own, holds_key)?)
            }
            Act::Hear => hear(&mut master.permit, master.answer.take()?),
            Act::Propose { mask, renews } => {
                (holds_key && master.write.is_none()).then_some(())?;
                let mut backers: Backers = [None; 3];
                for other in (0..3).filter(|other| mask & 1 << other != 0) {
                    let standby = self.workers[other].1.lease;
                    backers[other] = Some(standby);
                    let answer = self.ask(Some((other, standby)), &master.permit, own, holds_key)?;
                    hear(&mut master.permit, answer);
                }
                if renews {
                    self.lead(master, own, holds_key, Act::Ask(None))?;
                }
                let is_fit =
                    |lease| master.permit.is_fit(lease, *NOW) || self.flaw == Flaw::EnlistsOnAShortPromise;
                backers.into_iter().flatten().all(is_fit).then_some(())?;
                master.permit.propose(&leases(backers));
                master.write = Some((backers, false));
                if self.flaw == Flaw::DropsABackerBeforeTheStoreHas {
                    master.permit.note_recorded(leases(backers));
                }
            }
            Act::WriteTimesOut => _ = master.write.take()?,
            Act::WriteLands => {
                let (backers, has_landed) = master.write.as_mut().filter(|_| holds_key)?;
                (self.store.record.1, master.recorded, *has_landed) = (*backers, *backers, true);
            }
            Act::WriteIsAnswered => {
                let (backers, _) = master.write.take().filter(|&(_, has_landed)| has_landed)?;
                master.permit.note_recorded(leases(backers));
            }
            Act::Evict(other) => {
                let lease = recorded[other]?;
                if self.flaw != Flaw::EvictsWithoutRevoking {
                    self.store.key.take_if(|(_, holder, _)| *holder == lease);
                    self.edit(other, |other| other.has_lease &= other.lease != lease);
                }
                if holds_key || self.flaw == Flaw::EvictsWithoutReadingItsKey {
                    master.permit.note_eviction(lease);
                }
            }
            _ => return None,
        }
        master.gate = master.permit.open().map_or(master.gate, |grant| grant.until.max(master.gate));
        Some(())
    }
}
