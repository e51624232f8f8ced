//! The task that owns the fabric for a term: observe, decide, write the difference, publish.
//!
//! ```text
//! traps, timers, operators ──▶ needs ──▶ observe ──▶ election ──▶ apply (by decide) ──▶ publish
//!                                ▲                                   │
//!                                └──── whatever a write showed ──────┘
//! ```

mod apply;
mod commands;
mod decide;
mod flaps;
mod observe;
mod plan;
mod publish;
mod schedule;
mod sweep;
mod triggers;
mod view;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use weft_fabric::{LidMap, LidOwner, Policy, PortKey, Subnet};
use weft_mad::{Gid, SmInfo};
use weft_port::Transactor;
use weft_store::Writer;

use self::apply::Leftovers;
use self::apply::multicast::Groups;
use self::apply::routes::{Routed, usable_trunks};
use self::commands::Waiter;
use self::decide::links::Renewal;
use self::decide::switches::Tops;
use self::flaps::Flaps;
pub(crate) use self::observe::survey;
use self::schedule::Schedule;
use self::view::View;
use self::wire::Wire;
use crate::administration::Administration;
use crate::election::Election;
use crate::hub::Hub;
use crate::values::report::{Problem, Report};
use crate::values::{Snapshot, Timing};

/// How many waiting changes are stored before one sweep applies them all.
const COMMANDS_PER_SWEEP: usize = 256;

pub(crate) struct SweeperParts {
    pub hub: Arc<Hub>,
    pub transactor: Transactor,
    pub writer: Writer,
    pub election: Arc<Election>,
    pub administration: Arc<Administration>,
    pub timing: Timing,
    /// As stored.
    pub policy: Policy,
    pub lids: LidMap,
    /// Whether the LID map may be older than the LIDs that ports hold, as after a restore.
    pub adopt_live_lids: bool,
    /// Whether Weft can prove that it has held this port, and stored every join, since hosts last registered.
    #[expect(dead_code)]
    pub has_held_port: bool,
    /// As the last master published it. It only saves time: all of it is read back.
    pub inherited: Option<Arc<Snapshot>>,
    /// Set once hosts point at this worker.
    pub serving: watch::Sender<bool>,
}

/// How far a term has come.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// The SM's own port is not yet found in the view.
    Starting,
    /// Ports are pointed at this SM on the strength of an inherited snapshot, before all is read back.
    Pointing,
    /// Another SM is master, so nothing is written.
    Deferring,
    Leading,
    Deposed,
}

struct Sweeper {
    hub: Arc<Hub>,
    writer: Writer,
    election: Arc<Election>,
    administration: Arc<Administration>,
    timing: Timing,
    serving: watch::Sender<bool>,
    stage: Stage,

    policy: Arc<Policy>,
    /// Set while a write of the policy may or may not have been stored.
    is_policy_in_doubt: bool,
    lids: Arc<LidMap>,
    unstored_lids: BTreeSet<LidOwner>,
    adopts_live_lids: bool,

    wire: Wire,
    view: View,
    managers: Vec<SmInfo>,
    routed: Routed,
    groups: Groups,
    tops: Tops,
    flaps: Flaps,
    /// Cables between switches that would not become Active.
    stuck_trunks: BTreeSet<PortKey>,
    renewals: BTreeMap<PortKey, Renewal>,

    schedule: Schedule,
    obstacle_turn: usize,
    causes: BTreeSet<&'static str>,
    needs_review: bool,
    /// Whether the fabric may differ from what it should hold.
    is_dirty: bool,
    /// Whether a table went unanswered in this pass.
    has_unread_tables: bool,
    leftovers: Leftovers,
    /// Why the last sweep stopped early.
    hindrance: Option<Problem>,
    waiters: Vec<Waiter>,
    /// Ports that the inherited snapshot has no way to any more. It may only lack a cable.
    missing: Vec<Gid>,
    published: Arc<Subnet>,
    report: Arc<Report>,
    is_report_stale: bool,
}

/// Returns only when the store says that the term is over. Dropping the future stops all writes.
pub(crate) async fn run(term: SweeperParts) {
    let (hub, election) = (term.hub.clone(), term.election.clone());
    let mut commands = hub.inbox.open();
    let mut sweeper = Sweeper::new(term);
    while sweeper.stage != Stage::Deposed {
        sweeper.sweep().await;
        let command = tokio::select! {
            biased;
            () = election.changed() => {
                sweeper.read_everything("election");
                None
            }
            command = commands.recv() => command,
            () = hub.inbox.triggered() => None,
            () = sleep_until(sweeper.next_wake()) => None,
        };
        // Traffic that is failing goes before further changes.
        let more = std::iter::from_fn(|| if hub.inbox.is_urgent() { None } else { commands.try_recv().ok() });
        for command in command.into_iter().chain(more).take(COMMANDS_PER_SWEEP) {
            sweeper.execute(command).await;
        }
    }
}

impl Sweeper {
    fn new(term: SweeperParts) -> Self {
        let SweeperParts { hub, transactor, policy, timing, .. } = term;
        transactor.set_m_keys(policy.keys.m_key, &policy.keys.former_m_keys);
        let inherited = term.inherited.unwrap_or_default();
        let mut view = View { fabric: inherited.subnet.fabric().clone(), ..View::default() };
        view.fabric.local = None;
        let shunned = decide::links::shunned(&view.fabric, &policy).collect();
        let trunks = inherited.report.routing.as_ref().map(|_| usable_trunks(&view.fabric, &shunned));
        Self {
            wire: Wire::new(transactor, Some(hub.clone())),
            hub,
            writer: term.writer,
            election: term.election,
            administration: term.administration,
            timing,
            serving: term.serving,
            stage: Stage::Starting,
            policy: Arc::new(policy),
            is_policy_in_doubt: false,
            lids: Arc::new(term.lids),
            unstored_lids: BTreeSet::new(),
            adopts_live_lids: term.adopt_live_lids,
            view,
            managers: Vec::new(),
            routed: Routed { trunks, summary: inherited.report.routing.clone(), ..Routed::default() },
            groups: Groups { are_all_stale: true, ..Groups::default() },
            tops: Tops::default(),
            flaps: Flaps::default(),
            stuck_trunks: BTreeSet::new(),
            renewals: BTreeMap::new(),
            schedule: Schedule::new(timing, Instant::now()),
            obstacle_turn: 0,
            causes: ["start of term"].into(),
            needs_review: true,
            is_dirty: true,
            has_unread_tables: false,
            leftovers: Leftovers::default(),
            hindrance: None,
            waiters: Vec::new(),
            missing: Vec::new(),
            published: inherited.subnet.clone(),
            report: Arc::default(),
            is_report_stale: true,
        }
    }

    fn next_wake(&self) -> Instant {
        let deadlines = self.waiters.iter().map(|waiter| waiter.deadline);
        deadlines.chain(self.flaps.next_release()).fold(self.schedule.next(), Instant::min)
    }
}
