//! The task that owns the registry: it changes it, stores the changes together, and only then answers.

use std::iter::from_fn;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustc_hash::FxHashSet;
use tokio::time::{Instant, sleep_until};
use weft_mad::{AttributeId, Lid, Notice, PKey};
use weft_port::Transactor;
use weft_sa::{Refusal, Registrar, Request};
use weft_store::Writer;

use super::backlog::Backlog;
use super::queue::FairQueue;
use super::reports::Couriers;
use super::{Administration, relay};
use crate::values::events::EventKind;
use crate::values::report::{Problem, ProblemKind};

const MOST_HEARD: usize = 1 << 18;
/// Requests in one commit. In a storm of joins, the first need not wait for the last.
const BATCH: usize = 2048;
/// Room for every port to go and to come back.
const NOTICES: usize = 1 << 17;
/// More groups that could not be made are counted, and not named.
const NAMED_GROUPS: usize = 20;

/// What the registry's task last came to.
#[derive(Default)]
pub struct Round {
    number: u64,
    unmade: Vec<UnmadeGroup>,
}

/// A group that the policy asks for, and that hosts cannot join.
#[derive(Clone, PartialEq)]
pub struct UnmadeGroup {
    pub partition: PKey,
    pub message: String,
}

pub struct Intake {
    /// Tells it from the intake of another term.
    term: u64,
    opened: Instant,
    requests: FairQueue<Request>,
    notices: Vec<Notice>,
    /// What hosts have asked this master themselves, for as long as older requests may be relayed.
    heard: FxHashSet<(Lid, (AttributeId, [u8; 16]))>,
}

impl Intake {
    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    pub fn push_request(&mut self, request: Request) {
        if self.age() >= relay::WINDOW {
            self.heard = FxHashSet::default();
        } else if self.heard.len() < MOST_HEARD {
            self.heard.insert((request.address.lid, request.subject()));
        }
        self.requests.push(request.address.lid, request.transaction(), request);
    }

    /// One that its host has overtaken would undo the newer request.
    pub fn push_relayed(&mut self, request: Request) {
        if !self.heard.contains(&(request.address.lid, request.subject())) {
            self.requests.push(request.address.lid, request.transaction(), request);
        }
    }
}

/// A request that waited through another master's term could undo what its host has done since.
struct CloseIntake {
    administration: Arc<Administration>,
    term: u64,
}

impl Drop for CloseIntake {
    fn drop(&mut self) {
        let Administration { intake, round, hub, .. } = &*self.administration;
        // An aborted task may be dropped after the next term has begun.
        let mut intake = intake.lock();
        if intake.take_if(|intake| intake.term == self.term).is_some() {
            round.send_replace(Round { number: u64::MAX, unmade: Vec::new() });
            hub.post("groups", []);
        }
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
    ///
    /// Requests are taken in from the call on, since the sweeper may tell hosts to rejoin before the first poll.
    pub fn run(self: Arc<Self>, transactor: Transactor, writer: Writer) -> impl Future<Output = ()> {
        let term = self.begun_rounds.fetch_add(1, SeqCst);
        let (requests, notices, heard) = Default::default();
        *self.intake.lock() = Some(Intake { term, opened: Instant::now(), requests, notices, heard });
        *self.diversion.lock() = None;
        self.round.send_replace(Round::default());
        let close = CloseIntake { administration: Arc::clone(&self), term };
        async move {
            let _close = close;
            self.serve(transactor, writer).await;
        }
    }

    async fn serve(self: Arc<Self>, transactor: Transactor, writer: Writer) {
        let (start, mut published) = (Instant::now(), self.hub.published());
        let mut registrar = Registrar::new(self.registry(), self.directory());
        let mut couriers = Couriers::new(Arc::clone(&self), transactor.clone());
        let mut backlog = Backlog::default();
        loop {
            // In this order, the snapshot is at least as new as the notices.
            let number = self.begun_rounds.fetch_add(1, SeqCst) + 1;
            let (notices, requests) = self.next_batch();
            registrar.advance(start.elapsed());
            registrar.observe(self.directory());
            notices.into_iter().for_each(|notice| registrar.announce(notice));
            let answers = requests
                .into_iter()
                .filter_map(|it| registrar.handle(&it).map(|reply| (it, reply)))
                .collect();
            let effects = registrar.take_effects();
            backlog.add(effects.changes, effects.mlids, answers);

            let respond = |answers: Vec<(Request, Vec<u8>)>| {
                answers.into_iter().for_each(|(request, reply)| self.respond(&transactor, &request, reply));
            };
            if backlog.has_changes() {
                if backlog.retry.is_some() {
                    respond(backlog.take_stored_answers(&self.registry.load(), registrar.registry()));
                }
                if backlog.store(&writer).await.is_err() {
                    return;
                } else if !backlog.has_changes() {
                    self.load(registrar.registry().clone());
                }
            }
            if !backlog.has_changes() {
                if !backlog.mlids.is_empty() {
                    self.hub.inbox.groups_changed(take(&mut backlog.mlids));
                }
                if take(&mut backlog.has_aliases) {
                    self.hub.inbox.trigger("alias GUIDs", |triggers| triggers.aliases = true);
                }
                respond(take(&mut backlog.answers));
            }
            effects.refusals.iter().for_each(|refusal| self.log(refusal));
            couriers.send(effects.reports);
            self.end_round(number, &registrar, backlog.has_changes());

            tokio::select! {
                biased;
                () = self.has_intake.notified() => {}
                _ = published.changed() => {}
                () = sleep_until(backlog.retry.unwrap_or(start + registrar.deadline())) => {}
            }
        }
    }

    pub fn unmade_groups(&self) -> Vec<UnmadeGroup> {
        self.round.borrow().unmade.clone()
    }

    /// The same, once the registry's task has seen the snapshot that is published now.
    pub async fn unmade_groups_once_current(&self) -> Vec<UnmadeGroup> {
        self.next_round().await;
        self.unmade_groups()
    }

    /// Waits for the end of a round that begins after the call.
    pub(super) async fn next_round(&self) {
        let begun = self.begun_rounds.load(SeqCst);
        self.has_intake.notify_one();
        // The sender is in `self`, so the wait cannot fail.
        let _ = self.round.subscribe().wait_for(|round| round.number > begun).await;
    }

    fn end_round(&self, number: u64, registrar: &Registrar, has_unstored: bool) {
        let (stored, current) = (self.registry.load(), registrar.registry());
        let unstored = current.groups().take_while(|_| has_unstored);
        let unstored = unstored.filter(|group| group.creator.is_none() && stored.group(group.mgid).is_none());
        let unstored =
            unstored.map(|group| (group.mgid, group.pkey.base(), "the store does not take it".to_owned()));
        let unmade =
            registrar.unmade_groups().map(|(mgid, partition, reason)| (mgid, partition, reason.to_string()));
        let describe = |(mgid, partition, reason)| UnmadeGroup {
            partition,
            message: format!("partition {partition} lacks its multicast group {mgid}: {reason}"),
        };
        let unmade: Vec<_> = unmade.chain(unstored).map(describe).collect();
        if unmade != self.round.borrow().unmade {
            let unnamed = unmade.len().saturating_sub(NAMED_GROUPS);
            let more =
                (unnamed > 0).then(|| format!("{unnamed} more of the policy's multicast groups are lacking"));
            let messages = unmade.iter().take(NAMED_GROUPS).map(|group| group.message.clone()).chain(more);
            self.hub
                .post("groups", messages.map(|message| Problem::general(ProblemKind::Partitions, message)));
        }
        self.round.send_replace(Round { number, unmade });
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
        let id = subnet.port_by_guid(*port);
        let name = id.map_or_else(|| port.to_string(), |id| subnet.fabric().describe(id));
        let message = format!("{name} cannot join {mgid}: {reason}");
        let port = id.map(|id| subnet.fabric().key(id));
        self.hub
            .events
            .record(EventKind::Problem { kind: ProblemKind::Partitions, port, resolved: false }, message);
    }
}

#[cfg(test)]
mod tests {
    use weft_fabric::{Subnet, topology};
    use weft_mad::sa::{MemberRecord, SaHeader};
    use weft_mad::{Address, Lid, Method, PortInfo};
    use weft_port::{Limits, Packet, PortSource};
    use weft_sim::{Options, Simulator};
    use weft_store::MemoryStore;

    use super::*;
    use crate::hub::Hub;
    use crate::values::{Compute, Snapshot};

    #[tokio::test(start_paused = true)]
    async fn a_join_is_answered_though_the_task_starts_late_and_the_last_one_ends_late() {
        let simulator = Simulator::start(topology::generate::tree(4), Options::default());
        let (mut fabric, host, hub) = (simulator.fabric(), Lid(7), Arc::new(Hub::default()));
        fabric.port_mut(simulator.port("host-1")).info = Some(PortInfo::default().with_lid(host));
        let subnet = Arc::new(Subnet::new(fabric, Default::default(), Vec::new()));
        hub.publish(Snapshot { subnet, ..Snapshot::default() });
        let administration = Administration::new(hub, Compute::Inline);
        let port = simulator.source(simulator.local()).open().await.unwrap();
        let transactor = Transactor::new(port, Limits::default());
        let writer = MemoryStore::new().writer().await.unwrap();

        let former = administration.clone().run(transactor.clone(), writer.clone());
        let term = administration.clone().run(transactor.clone(), writer);
        drop(former);
        let bytes = SaHeader::new::<MemberRecord>(Method::SET, 0).single(&MemberRecord::default());
        administration.receive(&transactor, Packet { address: Address::general_services(host), bytes });
        tokio::time::timeout(Duration::from_millis(1), term).await.unwrap_err();
        // It names no group, so the answer is a refusal.
        assert_eq!(administration.counts().refused, 1);
    }
}
