//! What the sweeper is asked to do. Triggers merge, so any number of them take bounded room and one sweep.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use weft_mad::{Lid, PortNumber};

use crate::values::counters::Ailment;
use crate::values::{Command, OperationError};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Triggers {
    /// Read every port and table again.
    pub full: bool,
    /// Ask every switch whether a port changed, and poll the other SMs.
    pub light: bool,
    /// Switches with a changed link.
    pub switches: BTreeSet<Lid>,
    /// End ports whose PortInfo and NodeInfo changed.
    pub ports: BTreeSet<Lid>,
    pub descriptions: BTreeSet<Lid>,
    /// Whether an SM came, went or changed its priority.
    pub managers: bool,
    /// Ports that keep reporting errors.
    pub failing: BTreeSet<(Lid, PortNumber)>,
    /// All that the counters now speak against.
    pub ailments: Option<Vec<Ailment>>,
    /// MLIDs whose members changed.
    pub groups: BTreeSet<Lid>,
    /// Whether a host changed its alias GUIDs.
    pub aliases: bool,
    pub causes: BTreeSet<&'static str>,
}

impl Triggers {
    /// Whether traffic may be failing until it is handled.
    pub fn is_urgent(&self) -> bool {
        !self.switches.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        let Self {
            full,
            light,
            switches,
            ports,
            descriptions,
            managers,
            failing,
            ailments,
            groups,
            aliases,
            causes,
        } = other;
        self.full |= full;
        self.light |= light;
        self.switches.extend(switches);
        self.ports.extend(ports);
        self.descriptions.extend(descriptions);
        self.managers |= managers;
        self.failing.extend(failing);
        self.ailments = ailments.or(self.ailments.take());
        self.groups.extend(groups);
        self.aliases |= aliases;
        self.causes.extend(causes);
    }
}

#[derive(Default)]
pub(crate) struct Inbox {
    triggers: Mutex<Triggers>,
    triggered: Notify,
    /// From the trap of a changed link until the sweep that deals with it has been published.
    is_repairing: watch::Sender<bool>,
    commands: Mutex<Option<mpsc::Sender<Command>>>,
}

impl Inbox {
    pub const WAITING_COMMANDS: usize = 1024;

    /// Triggers that come between terms wait for the next one.
    pub fn trigger(&self, cause: &'static str, add: impl FnOnce(&mut Triggers)) {
        let mut triggers = self.triggers.lock();
        triggers.causes.insert(cause);
        add(&mut triggers);
        if triggers.is_urgent() {
            self.is_repairing.send_replace(true);
        }
        self.triggered.notify_one();
    }

    /// Has everything read back, as after a Set that may have come from a deposed master.
    pub fn read_back(&self) {
        self.trigger("read-back", |triggers| triggers.full = true);
    }

    pub fn groups_changed(&self, mlids: impl IntoIterator<Item = Lid>) {
        self.trigger("multicast change", |triggers| triggers.groups.extend(mlids));
    }

    pub fn note_ailments(&self, ailments: Vec<Ailment>) {
        self.trigger("counters", |triggers| triggers.ailments = Some(ailments));
    }

    pub fn take(&self) -> Triggers {
        std::mem::take(&mut self.triggers.lock())
    }

    pub fn is_urgent(&self) -> bool {
        self.triggers.lock().is_urgent()
    }

    pub fn is_repairing(&self) -> bool {
        *self.is_repairing.borrow()
    }

    /// Says that a sweep has been published, whose report tells what is left of the triggers that it took.
    pub fn swept(&self) {
        let triggers = self.triggers.lock();
        self.is_repairing.send_replace(triggers.is_urgent());
    }

    /// Waits until no repair runs.
    pub async fn calm(&self) {
        // The sender is in `self`, so the wait cannot fail.
        let _ = self.is_repairing.subscribe().wait_for(|is_repairing| !is_repairing).await;
    }

    pub async fn triggered(&self) {
        while self.triggers.lock().causes.is_empty() {
            self.triggered.notified().await;
        }
    }

    /// Commands go to the receiver until it is dropped.
    pub fn open(&self) -> mpsc::Receiver<Command> {
        let (sender, receiver) = mpsc::channel(Self::WAITING_COMMANDS);
        *self.commands.lock() = Some(sender);
        receiver
    }

    pub fn submit(&self, command: Command) -> Result<(), OperationError> {
        let commands = self.commands.lock();
        commands.as_ref().ok_or(OperationError::NotMaster)?.try_send(command).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => OperationError::Busy,
            mpsc::error::TrySendError::Closed(_) => OperationError::NotMaster,
        })
    }
}
