//! The standard election among subnet managers, which know nothing of Weft's lease. Only the worker that holds the
//! lease takes part: another SM must never hand over to one that cannot write.

mod machine;
mod others;
mod review;
mod watch;

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch::Receiver, watch::Sender};
use tokio::time::Instant;
use weft_fabric::Policy;
use weft_fabric::policy::Keys;
use weft_mad::{Layout, MKey, Method, PortGuid, SmControl, SmInfo, SmKey, SmState, Smp, SmpData, Status};
use weft_port::{Packet, PortIdentity, Transactor};

use self::machine::Machine;
use self::review::Contact;
use crate::values::report::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Lead {
        /// Another SM has had the fabric since the last such verdict.
        after_foreign_master: bool,
    },
    Defer,
}

#[derive(Clone, Debug)]
pub(crate) struct Review {
    pub verdict: Verdict,
    /// The other SMs that answered.
    pub managers: Vec<SmInfo>,
}

/// How the last review came out, for the worker's status.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Standing {
    /// `None` until the first review of a term.
    pub leads: Option<bool>,
    pub foreign_master: Option<SmInfo>,
    /// Whether any other SM would take over from a master that fell silent.
    pub has_rivals: bool,
    /// The problem, if any, that keeps the election from working.
    pub concern: Option<String>,
    /// One for each other SM.
    pub problems: Vec<Problem>,
}

pub(crate) struct Election {
    transactor: Transactor,
    port: PortIdentity,
    state: Mutex<State>,
    changed: Notify,
    standing: Sender<Standing>,
}

struct State {
    machine: Machine,
    keys: Keys,
    /// While the write gate is open.
    active_until: Option<Instant>,
    /// The ports of this cluster's other workers.
    colleagues: BTreeSet<PortGuid>,
    /// The SM that we wait for, or one whose next move may matter.
    watched: Option<Contact>,
    /// An SM whose silence is no longer taken for business.
    given_up: Option<PortGuid>,
    answers: u32,
}

impl State {
    fn is_active(&self) -> bool {
        self.active_until.is_some_and(|until| Instant::now() < until)
    }

    /// The SM_Key in the answer, if there is to be one. A port checks the M_Key of every SMP but SMInfo.
    ///
    /// The asker's SM_Key plays no part: OpenSM asks with none, and ignores an SM that does not show its own.
    fn shown_key(&self, method: Method, key: MKey) -> Option<SmKey> {
        let (keys, port) = (&self.keys, Some(self.machine.own().guid()));
        let mut rules = std::iter::once(keys.rule()).chain(keys.other_rules(None));
        let has_key = keys.m_key == MKey::NONE || rules.any(|rule| rule.key(port) == key);
        match (has_key, method, keys.protection()) {
            (true, ..) | (false, Method::GET, 0) => Some(self.machine.own().key()),
            (false, Method::GET, 1) => Some(SmKey::NONE),
            _ => None,
        }
    }
}

impl Election {
    pub fn new(transactor: Transactor, port: PortIdentity) -> Self {
        let state = State {
            machine: Machine::new(port.guid),
            keys: Keys::default(),
            active_until: None,
            colleagues: BTreeSet::new(),
            watched: None,
            given_up: None,
            answers: 0,
        };
        Self {
            transactor,
            port,
            state: Mutex::new(state),
            changed: Notify::new(),
            standing: Sender::default(),
        }
    }

    pub fn standing(&self) -> Standing {
        self.standing.borrow().clone()
    }

    pub fn standings(&self) -> Receiver<Standing> {
        self.standing.subscribe()
    }

    pub fn configure(&self, policy: &Policy) {
        let mut state = self.state.lock();
        state.machine.configure(policy.priority, policy.keys.sm_key);
        state.keys = policy.keys.clone();
    }

    /// Adds to the ports that are known to be Weft's own, until the term ends.
    pub fn add_colleagues(&self, ports: impl IntoIterator<Item = PortGuid>) {
        self.state.lock().colleagues.extend(ports);
    }

    /// `is_heir`: a worker of this cluster led until a moment ago.
    pub fn begin_term(&self, is_heir: bool) {
        self.state.lock().machine.restart(is_heir);
    }

    /// Has the next verdict to lead say that another SM had the fabric.
    pub fn note_foreign_master(&self) {
        self.state.lock().machine.note_foreign_master();
    }

    /// Takes part until `deadline`, and answers NotActive from then on.
    pub fn extend_term(&self, deadline: Instant) {
        self.state.lock().active_until = Some(deadline);
    }

    pub fn end_term(&self) {
        let mut state = self.state.lock();
        (state.active_until, state.watched, state.given_up) = (None, None, None);
        state.colleagues.clear();
        self.standing.send_replace(Standing::default());
    }

    /// Waits until a review may come out differently.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Answers a Get or a Set of SMInfo, on the receive path.
    pub fn receive(&self, packet: &Packet) {
        let Ok(request) = Smp::decode(&packet.bytes) else { return };
        let (header, sender) = (request.header(), request.data().read::<SmInfo>());
        let mut state = self.state.lock();
        let Some(shown_key) = state.shown_key(header.method(), request.m_key()) else { return };
        let control = SmControl(header.modifier());
        let status = match header.method() {
            Method::GET => Status::SUCCESS,
            Method::SET if state.is_active() => state.machine.control(control, &sender),
            Method::SET => Status::INVALID_FIELD,
            _ => return,
        };
        if header.method() == Method::SET && status == Status::SUCCESS && control != SmControl::ACKNOWLEDGE {
            tracing::info!("the subnet manager at {} sent {control}", sender.guid());
            if control == SmControl::HANDOVER {
                state.given_up = Some(sender.guid());
            }
            self.changed.notify_one();
        }
        state.answers = state.answers.wrapping_add(1);
        let (is_active, answers, own) = (state.is_active(), state.answers, state.machine.own());
        drop(state);

        let answer = own
            .with_key(shown_key)
            .with_state(if is_active { own.state() } else { SmState::NOT_ACTIVE })
            .with_activity_count(answers.wrapping_add(self.transactor.sent() as u32).max(1));
        let bytes = request.reply(status, SmpData::of(&answer)).0.to_vec();
        self.transactor.respond(Packet { address: packet.address, bytes });
    }
}
