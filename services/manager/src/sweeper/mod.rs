//! The task that owns the fabric for a term: observe, plan, write, publish.
//!
//! ```text
//! traps, timers ──▶ agenda ──▶ observe ──▶ election ──▶ pass: plan and execute each phase ──▶ publisher
//!                                 ▲                       ▲                │                      │
//!                                 └───────────────────────┼── what a write showed                 ▼
//! commands ──▶ admit ──▶ records (the store) ─────────────┘                            waiters get their verdict
//! ```

mod agenda;
mod desk;
mod inventory;
mod news;
mod office;
mod pass;
mod previews;
mod publisher;
mod records;
mod schedule;
mod sweep;
mod takeover;
mod waiters;

use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use weft_port::Transactor;
use weft_store::{Stored, Writer};

use self::agenda::Agenda;
use self::desk::Desk;
use self::office::Office;
use self::previews::Previews;
use self::publisher::Publisher;
use self::records::Records;
pub(crate) use self::takeover::Beginning;
use self::takeover::Takeover;
use crate::administration::Administration;
use crate::election::Election;
use crate::hub::{Hub, Inbox};
use crate::model::{Model, Recipe, Routed};
use crate::plan::routes;
use crate::values::{Command, Compute, Snapshot, Timing};
use crate::wire::Wire;

pub(crate) struct SweeperParts {
    pub hub: Arc<Hub>,
    pub transactor: Transactor,
    pub writer: Writer,
    pub election: Arc<Election>,
    pub administration: Arc<Administration>,
    pub timing: Timing,
    /// With a policy.
    pub stored: Stored,
    pub beginning: Beginning,
    /// As the last master published it. It only saves time: all of it is read back.
    pub inherited: Option<Arc<Snapshot>>,
    /// Set once hosts point at this worker.
    pub serving: watch::Sender<bool>,
}

/// How far a term has come.
#[derive(Clone, Copy, Debug, PartialEq)]
enum TermState {
    /// The SM's own port is not yet found in the model.
    Starting,
    /// Ports are pointed at this SM on the strength of an inherited snapshot, before all is read back.
    Pointing,
    /// Another SM is master, so nothing is written.
    Deferring,
    Leading,
}

/// It puts its parts to work in turn, and each of them keeps its own state.
struct Sweeper {
    hub: Arc<Hub>,
    election: Arc<Election>,
    compute: Compute,
    state: TermState,
    wire: Wire,
    model: Model,
    records: Records,
    agenda: Agenda,
    takeover: Takeover,
    desk: Desk,
    publisher: Publisher,
}

/// Returns only when the store says that the term is over. Dropping the future stops all writes.
pub(crate) async fn run(parts: SweeperParts) {
    let (hub, election) = (parts.hub.clone(), parts.election.clone());
    let mut commands = hub.inbox.open();
    let mut sweeper = Sweeper::new(parts);
    while !sweeper.records.is_deposed() {
        sweeper.sweep(|| !commands.is_empty()).await;
        // All that wait are taken after each sweep, and stored together while the next one runs. So neither changes
        // nor repairs can starve the other.
        let mut batch = Vec::new();
        if !sweeper.records.is_storing() {
            batch.extend(sweeper.takeover.command());
            if batch.is_empty() && commands.is_empty() {
                sweeper.records.tidy(Instant::now());
            }
        }
        let (wake, is_free) = (sweeper.next_wake(), !sweeper.records.is_storing());
        if batch.is_empty() {
            tokio::select! {
                biased;
                () = election.changed() => sweeper.agenda.read_everything(&mut sweeper.model, "election"),
                stored = sweeper.records.stored() => sweeper.at_desk(|desk, office| desk.stored(office, stored)),
                _ = commands.recv_many(&mut batch, Inbox::WAITING_COMMANDS), if is_free => {}
                () = hub.inbox.triggered() => {}
                () = sleep_until(wake) => {}
            }
        }
        sweeper.take(batch);
    }
}

impl Sweeper {
    fn new(parts: SweeperParts) -> Self {
        let SweeperParts { hub, transactor, administration, timing, stored, beginning, inherited, .. } =
            parts;
        let takeover = Takeover::new(beginning, &stored, inherited.as_deref());
        let records = Records::new(parts.writer, stored);
        takeover.give_keys(&transactor, records.policy());

        let inherited = inherited.unwrap_or_default();
        let mut model = Model { fabric: inherited.subnet.fabric().clone(), ..Model::default() };
        (model.fabric.local, model.ailments) = (None, inherited.report.ailments.clone());
        let avoid = routes::avoided(&model, records.policy());
        model.routed = Routed {
            recipe: Recipe::new(records.policy(), 0),
            trunks: inherited.report.routing.as_ref().map(|_| routes::usable_trunks(&model.fabric, &avoid)),
            summary: inherited.report.routing.clone(),
            lanes: inherited.subnet.lanes.clone().filter(|it| records.lacks_rows_of(it)).or(records.lanes()),
            ..Routed::default()
        };
        let previews = Previews::new(hub.clone(), transactor.clone(), timing.compute);
        Self {
            election: parts.election,
            compute: timing.compute,
            state: TermState::Starting,
            wire: Wire::new(transactor, Some(hub.clone())),
            agenda: Agenda::new(timing, Instant::now()),
            desk: Desk::new(hub.clone(), previews, &mut model),
            publisher: Publisher::new(hub.clone(), administration, parts.serving, &inherited),
            hub,
            model,
            records,
            takeover,
        }
    }

    fn take(&mut self, batch: Vec<Command>) {
        if !batch.is_empty() {
            self.at_desk(|desk, office| desk.take(office, batch));
        }
    }

    fn at_desk<T>(&mut self, work: impl FnOnce(&mut Desk, &mut Office) -> T) -> T {
        let Self { state, wire, model, records, agenda, takeover, desk, publisher, .. } = self;
        work(desk, &mut Office { state: *state, wire, model, records, agenda, takeover, publisher })
    }

    fn next_wake(&self) -> Instant {
        let others = [self.desk.deadline(), self.model.flaps.next_release(), self.records.next_attempt()];
        others.into_iter().flatten().fold(self.agenda.next(), Instant::min)
    }
}
