//! Operators' changes: checked, stored, and answered once the fabric shows them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weft_fabric::policy::PortSettings;
use weft_fabric::{Fabric, Policy, PortKey};
use weft_mad::{PortGuid, PortNumber, PortState};
use weft_store::StoreError;

use super::decide::lids;
use super::decide::links::{self, Renewal};
use super::plan::links_to_reset;
use super::wire::Halt;
use super::{Stage, Sweeper, observe};
use crate::values::events::EventKind;
use crate::values::report::Sweep;
use crate::values::{ChangeOptions, OperationError, Outcome};
use crate::values::{Command, Operation, Reply};

/// How long a change waits for its links to train.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Waiter {
    reply: Reply,
    outcome: Outcome,
    /// The links that must be Active again.
    links: Vec<PortKey>,
    pub sweep: Option<Sweep>,
    pub deadline: Instant,
}

type Decision = Result<Outcome, OperationError>;

impl Sweeper {
    pub(super) async fn execute(&mut self, Command { change, operation, reply }: Command) {
        let waiting = self.renewals.clone();
        let decision = match operation {
            _ if self.stage == Stage::Deposed => Err(OperationError::NotMaster),
            Operation::Sweep { full } => Ok(self.ask_for_sweep(full)),
            Operation::Edit(edit) => {
                self.edit(&change, |policy, sweeper| edit(policy, &sweeper.published)).await
            }
            Operation::Reset(port) => self.reset(&change, port).await,
            Operation::Release(port) => self.release(&change, port).await,
            Operation::Reroute => self.reroute(&change).await,
            Operation::Plan => self.plan_takeover().await,
        };
        if decision.as_ref().is_ok_and(|outcome| outcome.changed) && !change.dry_run {
            self.causes.insert("operator");
            let message = format!("{} asked for: {}", change.caller, change.summary);
            self.hub.events.record(EventKind::Change { caller: change.caller }, message);
        }
        match decision {
            Ok(outcome) if change.wait && !change.dry_run && !outcome.changed && self.is_settled() => {
                let _ = reply.send(Ok(Outcome { applied: true, ..outcome }));
            }
            Ok(outcome) if change.wait && !change.dry_run => {
                let fabric = &self.view.fabric;
                let links = links_to_reset(fabric, &self.renewals).into_iter().map(|port| fabric.key(port));
                let links = links.filter(|key| !waiting.contains_key(key)).collect();
                self.waiters.push(Waiter {
                    reply,
                    outcome,
                    links,
                    sweep: None,
                    deadline: Instant::now() + PATIENCE,
                });
            }
            decision => {
                // A caller that reads next must see its own change.
                if self.view.audited.is_empty() && self.view.fabric.local.is_some() {
                    self.publish();
                }
                self.publish_if_unsettled();
                let _ = reply.send(decision);
            }
        }
    }

    pub(super) fn answer_waiters(&mut self, sweep: Option<Sweep>) {
        let (fabric, now, is_settled) = (&self.view.fabric, Instant::now(), self.is_settled());
        let is_active = |&key: &PortKey| {
            fabric.find_port(key).and_then(|it| fabric.port(it).state()) == Some(PortState::ACTIVE)
        };
        // Waiting helps only while the sweeper is held up, or a link is training.
        let is_stuck =
            self.stage == Stage::Deferring || self.policy.paused || self.leftovers.has_failed_write;
        for mut waiter in std::mem::take(&mut self.waiters) {
            waiter.sweep = waiter.sweep.or_else(|| sweep.clone());
            let applied = is_settled && waiter.links.iter().all(is_active);
            if applied || is_stuck || waiter.deadline <= now {
                let _ = waiter.reply.send(Ok(Outcome { applied, sweep: waiter.sweep, ..waiter.outcome }));
            } else {
                self.waiters.push(waiter);
            }
        }
    }

    fn ask_for_sweep(&mut self, full: bool) -> Outcome {
        if full {
            self.read_everything("operator")
        } else {
            self.ask_every_switch("operator")
        }
        Outcome { changed: true, ..Outcome::default() }
    }

    async fn edit(
        &mut self,
        change: &ChangeOptions,
        edit: impl FnOnce(&mut Policy, &Self) -> Result<(), OperationError>,
    ) -> Decision {
        let (fabric, old) = (&self.view.fabric, &*self.policy);
        let mut new = old.clone();
        edit(&mut new, self)?;
        move_enabling_to_switches(fabric, &mut new)?;
        new.follow(old);
        new.validate().map_err(|error| OperationError::Invalid(error.to_string()))?;
        links::check_limits(fabric, old, &new).map_err(OperationError::Refused)?;

        let (cut_off, renewals) = (links::cut_off(fabric, old, &new), links::renewals(fabric, old, &new));
        let mut outcome = Outcome { changed: new != *old, ..Outcome::default() };
        if change.dry_run {
            outcome.plan = self.plan(&new, &renewals, false).await;
        } else if !cut_off.is_empty() && !change.force {
            return Err(OperationError::WouldCutOff(cut_off));
        } else if (new.lmc, new.lmc_on_switches) != (old.lmc, old.lmc_on_switches) && !change.force {
            let moved = lids::moved(fabric, &lids::decided(fabric, &new, &self.lids, false).0);
            if moved > 0 {
                return Err(OperationError::Refused(format!(
                    "the new LMC gives {moved} running ports another LID, which breaks their connections; \
                     force the change if that is intended"
                )));
            }
        }
        (outcome.plan.cut_off, outcome.plan.links_reset) = (cut_off, links_to_reset(fabric, &renewals).len());
        if change.dry_run || !outcome.changed && !self.is_policy_in_doubt {
            return Ok(outcome);
        }

        self.is_policy_in_doubt = true;
        let stored = self.writer.put_policy(Some(&self.policy), &new).await;
        stored.map_err(|error| self.store_failed(error))?;
        self.is_policy_in_doubt = false;
        self.wire.transactor.set_m_keys(new.keys.m_key, &new.keys.former_m_keys);
        self.routed.wants_fresh_start |= new.routing != self.policy.routing || new.lmc != self.policy.lmc;
        self.needs_review |= new.priority != self.policy.priority || new.keys != self.policy.keys;
        self.renewals.extend(renewals);
        (self.policy, self.is_dirty) = (Arc::new(new), true);
        Ok(outcome)
    }

    /// A change that was reported as failed must not turn up under the next master.
    pub(super) async fn store_policy_if_in_doubt(&mut self) -> Result<(), StoreError> {
        if self.is_policy_in_doubt {
            self.writer.put_policy(None, &self.policy).await?;
            self.is_policy_in_doubt = false;
        }
        Ok(())
    }

    fn store_failed(&mut self, error: StoreError) -> OperationError {
        if error == StoreError::Deposed {
            self.stage = Stage::Deposed;
            return OperationError::NotMaster;
        }
        OperationError::Store(error.to_string())
    }

    async fn reset(&mut self, change: &ChangeOptions, key: PortKey) -> Decision {
        let fabric = &self.view.fabric;
        let port = fabric
            .find_port(key)
            .ok_or_else(|| OperationError::NotFound(format!("there is no port {key}")))?;
        let Some(peer) = fabric.port(port).peer else {
            return Err(OperationError::Refused(format!("{} has no link to reset", fabric.describe(port))));
        };
        // A link that is reset may not come back, so it is judged like one that is disabled.
        let mut without = (*self.policy).clone();
        without.ports.entry(key).or_default().drained = true;
        let cut_off = links::cut_off(fabric, &self.policy, &without);
        let renewal = Renewal { goes_down: true, ..Renewal::default() };
        let renewals = BTreeMap::from([port, peer].map(|end| (fabric.key(end), renewal)));
        let mut outcome = Outcome { changed: true, ..Outcome::default() };
        if change.dry_run {
            outcome.plan = self.plan(&self.policy, &renewals, false).await;
        } else if !cut_off.is_empty() && !change.force {
            return Err(OperationError::WouldCutOff(cut_off));
        } else {
            self.require_writing()?;
            self.renewals.extend(renewals);
            self.is_dirty = true;
        }
        (outcome.plan.cut_off, outcome.plan.links_reset) = (cut_off, 1);
        Ok(outcome)
    }

    async fn release(&mut self, change: &ChangeOptions, port: PortGuid) -> Decision {
        let is_freed = self.published.port_by_guid(port).is_none() && self.lids.contains_key(&port.into());
        if !is_freed && !self.policy.pinned_lids.contains_key(&port) && self.lids.contains_key(&port.into()) {
            let message =
                format!("port {port} is on the fabric and its LID is not pinned; pin another to move it");
            return Err(OperationError::Refused(message));
        }
        let unpin = |policy: &mut Policy, _: &Self| {
            policy.pinned_lids.remove(&port);
            Ok(())
        };
        let outcome = self.edit(change, unpin).await?;
        if is_freed && !change.dry_run {
            let mut lids = self.lids.clone();
            Arc::make_mut(&mut lids).remove(&port.into());
            self.unstored_lids.insert(port.into());
            self.is_dirty = true;
            self.commit_lids(lids).await.map_err(|error| self.store_failed(error))?;
        }
        Ok(Outcome { changed: outcome.changed || is_freed, ..outcome })
    }

    async fn reroute(&mut self, change: &ChangeOptions) -> Decision {
        let plan = self.plan(&self.policy, &self.renewals, true).await;
        if !change.dry_run {
            self.require_writing()?;
            self.causes.insert("operator");
            (self.routed.wants_fresh_start, self.is_dirty) = (true, true);
        }
        Ok(Outcome { changed: plan.linear_blocks > 0, plan, ..Outcome::default() })
    }

    async fn plan_takeover(&mut self) -> Decision {
        self.read_everything("plan");
        let mut result = Err(Halt::Changed);
        while matches!(result, Err(Halt::Changed)) {
            result = observe::observe(&mut self.view, &mut self.wire, false).await.map(drop);
            if result.is_ok() {
                result = self.read_tables().await;
            }
        }
        result.map_err(|_| {
            OperationError::Refused("the fabric cannot be read through this worker's port".into())
        })?;
        Ok(Outcome { plan: self.plan(&self.policy, &self.renewals, false).await, ..Outcome::default() })
    }

    /// For what is done once and not stored, and so cannot wait.
    fn require_writing(&self) -> Result<(), OperationError> {
        match self.stage {
            _ if self.policy.paused => {
                Err(OperationError::Refused("writes are paused; run `weft resume` first".into()))
            }
            Stage::Deferring => Err(OperationError::Refused("another subnet manager is the master".into())),
            _ => Ok(()),
        }
    }
}

/// Only a switch's port can be enabled again from afar.
fn move_enabling_to_switches(fabric: &Fabric, policy: &mut Policy) -> Result<(), OperationError> {
    let named = policy.ports.iter().filter(|(_, settings)| settings.enabled.is_some());
    for port in named.filter_map(|(&key, _)| fabric.find_port(key)).collect::<Vec<_>>() {
        let refuse = |why| Err(OperationError::Refused(format!("{} {why}", fabric.describe(port))));
        if port.number == PortNumber::MANAGEMENT {
            return refuse(
                "is a switch's own port, which cannot be disabled or enabled; drain the switch instead",
            );
        }
        if !fabric.node(port.node).is_switch() {
            let Some(peer) = fabric.port(port).peer.filter(|peer| fabric.node(peer.node).is_switch()) else {
                return refuse("faces no switch, so nothing could enable it again");
            };
            let enabled = policy.ports.entry(fabric.key(port)).or_default().enabled.take();
            policy.ports.entry(fabric.key(peer)).or_default().enabled = enabled;
        }
    }
    policy.ports.retain(|_, settings| *settings != PortSettings::default());
    Ok(())
}
