//! What the start of a term still has to settle: changed files, a store that may be older than the fabric, and
//! hosts whose joins the SA may lack.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::oneshot::{self, error::TryRecvError};
use weft_fabric::policy::{Given, Keys};
use weft_fabric::{LidMap, Policy, PortKey, Subnet};
use weft_mad::MKey;
use weft_port::Transactor;
use weft_store::Stored;

use super::records::Records;
use crate::model::Model;
use crate::plan::holds::{self, Caution};
use crate::values::report::{Problem, ProblemKind};
use crate::values::{ChangeOptions, Command, Operation, OperationError, Outcome, Snapshot};

/// How a term came about.
pub(crate) struct Beginning {
    /// From this worker's files and flags.
    pub own: Arc<Policy>,
    /// Whether `own` may change the stored policy: at the start of a worker whose store is its own.
    pub is_restart: bool,
    /// Whether the policy was only just made from `own`.
    pub is_new_subnet: bool,
    /// Whether Weft can prove that it has held this port, and stored every join, since hosts last registered.
    pub has_held_port: bool,
}

pub struct Takeover {
    own: Arc<Policy>,
    /// The policy that is doubted: as it was stored, before a restart changed it.
    stored: Arc<Policy>,
    /// With what the last start was given, until this one's change has been asked for.
    restart: Option<Option<Given>>,
    /// Until the first verdict to lead.
    has_held_port: Option<bool>,
    caution: Option<Caution>,
    /// The running hosts whose P_Keys have yet to be read and judged. `None` until the ports have been.
    doubted: Option<BTreeSet<PortKey>>,
    adopts_live_lids: bool,
    errand: Option<Errand>,
    refusal: Option<Refusal>,
}

/// A change of this worker's own. It goes through the same door as an operator's, and nothing is written meanwhile.
struct Errand {
    command: Option<Command>,
    answer: oneshot::Receiver<Result<Outcome, OperationError>>,
    wanted: Policy,
}

struct Refusal {
    wanted: Policy,
    settings: Vec<&'static str>,
    message: String,
}

impl Takeover {
    pub fn new(beginning: Beginning, stored: &Stored, inherited: Option<&Snapshot>) -> Self {
        let policy = Arc::new(stored.policy.clone().unwrap_or_default());
        // A policy that the ports do not show may be from before a restore, or a change that was never written. But
        // etcd's snapshot may have caught such a change, and it is restored with every worker stopped.
        let is_unfinished = stored.is_policy_unwritten && (inherited.is_some() || beginning.is_restart);
        let is_confirmed = is_unfinished || inherited.is_some_and(|it| it.subnet.policy == policy);
        let had_holds =
            inherited.is_some_and(|it| it.report.problems.iter().any(|it| it.kind == ProblemKind::HeldPorts));
        let caution = match beginning.is_new_subnet {
            true => Some(Caution::Takeover),
            false => (stored.adopt_live_lids || had_holds || !is_confirmed).then_some(Caution::Restore),
        };
        Self {
            own: beginning.own,
            stored: policy,
            restart: beginning.is_restart.then(|| stored.given.clone()),
            has_held_port: Some(beginning.has_held_port),
            caution,
            doubted: None,
            adopts_live_lids: true,
            errand: None,
            refusal: None,
        }
    }

    pub fn give_keys(&self, transactor: &Transactor, Policy { keys, .. }: &Policy) {
        transactor.set_m_keys(keys.rule(), &keys.other_rules(Some(&self.own.keys)));
    }

    /// Until a whole pass has stored them, a running port's own LID counts for more than the map.
    pub fn adopts_live_lids(&self) -> bool {
        self.adopts_live_lids
    }

    pub fn note_lids_stored(&mut self) {
        self.adopts_live_lids = false;
    }

    /// Whether the ports must be read back before any is written.
    pub fn is_cautious(&self) -> bool {
        self.caution.is_some()
    }

    /// Once the fabric is known, so that the guards can judge what changed files and flags would do.
    pub fn restart(&mut self, records: &mut Records) {
        let (Some(last), policy) = (self.restart.take(), &**records.policy()) else { return };
        let (own, wanted) = (self.own.clone(), policy.restarted_with(&self.own, last.as_ref()));
        if wanted == *policy {
            return records.note_given(Given::of(&own));
        }
        let summary =
            format!("take the changed files and flags [{}]", policy.differences(&wanted).join("; "));
        let edit = move |policy: &mut Policy, _: &Subnet| {
            *policy = policy.restarted_with(&own, last.as_ref());
            Ok(())
        };
        self.send(summary, Operation::Configure(Box::new(edit), Given::of(&self.own)), wanted);
    }

    /// At each verdict to lead. `was_deferring`: another SM was seen to be the master.
    pub fn lead(
        &mut self,
        model: &mut Model,
        policy: &Arc<Policy>,
        after_foreign_master: bool,
        was_deferring: bool,
    ) {
        // A right MasterSMLID proves nothing: another SM may have run on this very port.
        let is_unwitnessed = self.has_held_port.take() == Some(false);
        if after_foreign_master || was_deferring || is_unwitnessed {
            model.doubt_joins();
        }
        if after_foreign_master || was_deferring || is_unwitnessed && model.routed.summary.is_none() {
            model.doubt_routes();
            self.adopts_live_lids = true;
        }
        if after_foreign_master || was_deferring {
            model.forget_lanes();
        }
        if was_deferring {
            (self.stored, self.caution, self.doubted) = (policy.clone(), Some(Caution::Takeover), None);
        }
    }

    /// Holds the running ports that the stored policy would harm. Every port and table must have been read.
    pub fn examine(&mut self, model: &mut Model, policy: &Policy, lids: &Arc<LidMap>) {
        let Some(caution) = self.caution else { return };
        if self.doubted.is_none() {
            let fabric = &model.fabric;
            self.doubted = Some(holds::running_hosts(fabric).map(|port| fabric.key(port)).collect());
            model.pending.holds.extend(holds::of_ports(fabric, &self.stored, lids, caution));
            self.keep_running_settings(model, policy, caution);
        }
        let (fabric, doubted) = (&model.fabric, self.doubted.get_or_insert_default());
        let is_unread =
            |key: &PortKey| fabric.find_port(*key).is_some_and(|it| fabric.port(it).pkeys.is_none());
        let read: BTreeSet<PortKey> = doubted.extract_if(.., |key| !is_unread(key)).collect();
        if !read.is_empty() {
            holds::hold_tables(model, &self.stored, caution, |port| read.contains(port));
        }
        self.caution.take_if(|_| doubted.is_empty());
    }

    /// The prefix and the M_Key are the same on every port, so it is the policy that gives way.
    fn keep_running_settings(&mut self, model: &Model, policy: &Policy, caution: Caution) {
        let (fabric, own) = (&model.fabric, self.own.keys.clone());
        let prefix = holds::kept_prefix(fabric, policy, caution)
            .filter(|_| policy.subnet_prefix == self.stored.subnet_prefix);
        let has_own_key = caution == Caution::Restore
            && ![MKey::NONE, policy.keys.m_key].contains(&own.m_key)
            && holds::runs_with_m_keys(fabric, &own.rule());
        let keep = move |policy: &mut Policy| {
            policy.subnet_prefix = prefix.unwrap_or(policy.subnet_prefix);
            if has_own_key {
                let Keys { m_key, m_key_per_port, m_key_protection, m_key_lease_seconds, .. } = own;
                policy.keys = Keys {
                    m_key,
                    m_key_per_port,
                    m_key_protection,
                    m_key_lease_seconds,
                    ..policy.keys.clone()
                };
            }
        };
        let mut wanted = policy.clone();
        keep(&mut wanted);
        if wanted != *policy {
            let summary =
                format!("keep what the running ports have [{}]", policy.differences(&wanted).join("; "));
            let edit = move |policy: &mut Policy, _: &Subnet| {
                keep(policy);
                Ok(())
            };
            self.send(summary, Operation::Edit(Box::new(edit)), wanted);
        }
    }

    fn send(&mut self, summary: String, operation: Operation, wanted: Policy) {
        let (reply, answer) = oneshot::channel();
        let change =
            ChangeOptions { caller: "this worker's start".into(), summary, ..ChangeOptions::default() };
        self.errand = Some(Errand {
            command: Some(Command { span: tracing::Span::none(), change, operation, reply }),
            answer,
            wanted,
        });
    }

    /// The change that is to be taken before any operator's.
    pub fn command(&mut self) -> Option<Command> {
        self.errand.as_mut()?.command.take()
    }

    pub fn has_errand(&self) -> bool {
        self.errand.is_some()
    }

    /// Whether a change of this worker's own has yet to be decided.
    pub fn is_waiting(&mut self, policy: &Policy) -> bool {
        let answer = self.errand.as_mut().map(|errand| errand.answer.try_recv());
        if matches!(answer, Some(Err(TryRecvError::Empty))) {
            return true;
        }
        if let (Some(Errand { wanted, .. }), Some(Ok(Err(error)))) = (self.errand.take(), answer) {
            let changes = policy.differences(&wanted).join("; ");
            let message = format!(
                "the stored policy stays, since the change at this worker's start [{changes}] was refused: {error}. \
                 Make it with `weft apply`, or undo it in the files and flags"
            );
            self.refusal =
                Some(Refusal { settings: policy.differing_settings(&wanted).collect(), wanted, message });
        }
        false
    }

    /// It lasts for as long as one of the refused settings differs.
    pub fn problem(&self, policy: &Policy) -> Option<Problem> {
        let Refusal { wanted, settings, message } = self.refusal.as_ref()?;
        let differs = policy.differing_settings(wanted).any(|setting| settings.contains(&setting));
        differs.then(|| Problem::general(ProblemKind::Configuration, message))
    }
}
