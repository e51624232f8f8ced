//! What a command asks of the sweeper's parts, and whether it may.

use std::sync::Arc;

use weft_fabric::Policy;
use weft_fabric::policy::Given;
use weft_mad::PortGuid;

use super::TermState;
use super::agenda::Agenda;
use super::previews::Draft;
use super::publisher::Publisher;
use super::records::Records;
use super::takeover::Takeover;
use crate::model::{Model, Topic};
use crate::plan::Inputs;
use crate::plan::admit::{Admitted, Deed, admit, admit_reroute, admit_reset};
use crate::values::{ChangeOptions, Operation, OperationError, Outcome};
use crate::wire::Wire;

/// The parts that the desk borrows.
pub struct Office<'a> {
    pub state: TermState,
    pub wire: &'a Wire,
    pub model: &'a mut Model,
    pub records: &'a mut Records,
    pub agenda: &'a mut Agenda,
    pub takeover: &'a Takeover,
    pub publisher: &'a mut Publisher,
}

/// What a command comes to, once it has passed the guards.
pub struct Proposal {
    pub admitted: Admitted,
    pub is_changed: bool,
    pub concerns_holds: bool,
    /// The absent port whose LIDs are still to be freed.
    pub frees: Option<PortGuid>,
    pub given: Option<Given>,
}

impl Proposal {
    pub fn outcome(&self) -> Outcome {
        let mut outcome = Outcome { changed: self.is_changed, ..Outcome::default() };
        (outcome.plan.cut_off, outcome.plan.links_reset) =
            (self.admitted.cut_off.clone(), self.admitted.resets.len());
        outcome.plan.uplinks = self.admitted.uplinks.clone();
        outcome
    }
}

impl Office<'_> {
    /// What keeps this SM from writing, for as long as an operator leaves it so.
    pub fn obstacle(&self, policy: &Policy) -> Option<&'static str> {
        let deferring =
            (self.state == TermState::Deferring).then_some("another subnet manager is the master");
        policy.paused.then_some("writes are paused until `weft resume`").or(deferring)
    }

    pub fn draft(&self, policy: &Arc<Policy>) -> Draft {
        let (mut model, is_deferring) = (self.model.copy(), self.state == TermState::Deferring);
        if is_deferring {
            model.doubt_joins();
            model.doubt_routes();
            model.forget_lanes();
        }
        let inputs = Inputs::new(policy.clone(), self.records.lids().clone(), self.publisher.registry());
        let adopts_live_lids = is_deferring || self.takeover.adopts_live_lids();
        Draft { model, inputs, adopts_live_lids, is_takeover: is_deferring }
    }

    pub fn adopt_policy(&mut self) {
        let (old, new) = (&self.publisher.subnet().policy, self.records.policy());
        if (old.priority, &old.keys) != (new.priority, &new.keys) {
            self.model.revisions.raise(Topic::Managers);
        }
        self.takeover.give_keys(&self.wire.transactor, new);
        self.model.revisions.raise(Topic::Other);
    }

    pub fn propose(
        &self,
        old: &Arc<Policy>,
        change: &ChangeOptions,
        operation: Operation,
    ) -> Result<Proposal, OperationError> {
        let (mut new, force) = (Policy::clone(old), change.force || change.dry_run);
        let (mut frees, mut given, mut deed, mut is_resume) = (None, None, None, false);
        let once = |admitted| match self.obstacle(old).filter(|_| !change.dry_run) {
            // It is not stored, and so cannot wait.
            Some(obstacle) => Err(OperationError::Refused(obstacle.into())),
            None => {
                Ok(Proposal { admitted, is_changed: true, concerns_holds: false, frees: None, given: None })
            }
        };
        match operation {
            Operation::Reset(port) => return once(admit_reset(self.model, old, port, force)?),
            Operation::Reroute => return once(admit_reroute(self.model, old, force)?),
            Operation::Edit(edit) => edit(&mut new, self.publisher.subnet())?,
            Operation::Configure(edit, files) => {
                edit(&mut new, self.publisher.subnet())?;
                given = Some(files);
            }
            Operation::Release(port) => frees = self.release(&mut new, port)?,
            Operation::Resume => {
                (new.paused, is_resume) = (false, true);
                deed = (force && !self.model.pending.holds.is_empty()).then_some(Deed::Consent);
            }
            Operation::Sweep { .. } | Operation::Accept | Operation::Plan => {}
        }
        let mut admitted = admit(self.model, old, self.records.lids(), new, force)?;
        admitted.deed = deed;
        let new = &admitted.policy;
        let concerns_holds = is_resume || (new.lmc, &new.file_partitions) != (old.lmc, &old.file_partitions);
        let is_changed = new != old || frees.is_some() || deed.is_some();
        Ok(Proposal { admitted, is_changed, concerns_holds, frees, given })
    }

    /// Unpins a port's LID, and returns the port if it is absent and has LIDs to free.
    fn release(&self, policy: &mut Policy, port: PortGuid) -> Result<Option<PortGuid>, OperationError> {
        let has_lids = self.records.lids().contains_key(&port.into());
        let is_present = self.publisher.subnet().port_by_guid(port).is_some();
        if policy.pinned_lids.remove(&port).is_none() && has_lids && is_present {
            let message =
                format!("port {port} is on the fabric and its LID is not pinned; pin another to move it");
            return Err(OperationError::Refused(message));
        }
        Ok((has_lids && !is_present).then_some(port))
    }
}
