//! Walks the steps of one pass: each phase is planned, and its plan is executed.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::OptionFuture;

use super::TermState;
use super::publisher::Publisher;
use super::records::Records;
use crate::hub::Inbox;
use crate::model::{Model, Topic};
use crate::plan::{Findings, Flow, Inputs, Phase, Planned, Step, lids, routes};
use crate::values::Compute;
use crate::wire::{Halt, Wire, Writing};

pub struct Pass<'a> {
    pub inbox: &'a Inbox,
    pub wire: &'a mut Wire,
    pub model: &'a mut Model,
    pub records: &'a mut Records,
    pub publisher: &'a mut Publisher,
    pub compute: Compute,
    pub state: TermState,
    pub adopts_live_lids: bool,
}

impl Pass<'_> {
    pub async fn run(mut self, steps: &[Step]) -> Result<Findings, Halt> {
        let (policy, lids) = (self.records.policy().clone(), self.records.lids().clone());
        let mut inputs = Inputs::new(policy, lids, self.publisher.registry());
        let (mut findings, mut routing) = (Findings::default(), None);
        for step in steps {
            match step {
                Step::GiveLids => self.give_lids(&mut inputs, &mut findings).await,
                Step::StartRouting => {
                    routing = routes::start(self.model, &inputs).map(|work| self.compute.run(work).boxed());
                }
                Step::TakeRoutes => {
                    self.wire.progress("routing", routing.is_some().into(), 0);
                    routes::take(self.model, &mut inputs, OptionFuture::from(routing.take()).await);
                    self.records.store_lanes(&self.model.routed.lanes).await;
                }
                Step::Publish => {
                    self.publisher.publish(self.model, self.records, self.state);
                    self.records.note_lanes(&self.model.routed.lanes);
                }
                Step::Run(phase) if (phase.is_due)(self.model, &inputs) => {
                    findings.merge(self.run_phase(phase, &mut inputs).await?);
                }
                Step::Run(_) => {}
            }
        }
        Ok(findings)
    }

    /// No port is given a LID that the store does not hold.
    async fn give_lids(&mut self, inputs: &mut Inputs, findings: &mut Findings) {
        let allocation = lids::allocation(self.model, &inputs.policy, &inputs.lids, self.adopts_live_lids);
        findings.problems.extend(lids::problems(&self.model.fabric, &allocation));
        if allocation.changes.is_empty() {
            return;
        }
        inputs.lids = match self.records.store_lids(&allocation, self.inbox).await {
            true => self.records.lids().clone(),
            false => {
                let decided = lids::decided(&inputs.lids, &allocation);
                Arc::new(lids::meanwhile(&self.model.fabric, &inputs.lids, &decided))
            }
        };
        self.model.revisions.raise(Topic::Unicast);
    }

    async fn run_phase(&mut self, phase: &'static Phase, inputs: &mut Inputs) -> Result<Findings, Halt> {
        let (start, reads) = (self.model.revisions, (phase.reads)(self.model, inputs));
        let mut writing = Writing { wire: self.wire, model: self.model, phase: phase.name, start };
        if !reads.is_empty() {
            writing.wire.read(writing.model, reads).await?;
            writing.check()?;
        }
        let mut planned = plan(self.compute, phase, writing.model, inputs).await;
        if writing.refresh(&planned.stages).await? {
            planned = plan(self.compute, phase, writing.model, inputs).await;
        }
        writing.execute(planned.stages).await?;
        match planned.conclude.map(|conclude| conclude(self.model, inputs)) {
            Some(Flow::StartAgain) => Err(Halt::Changed),
            _ => Ok(planned.findings),
        }
    }
}

async fn plan(compute: Compute, phase: &'static Phase, model: &Model, inputs: &Inputs) -> Planned {
    if !phase.is_heavy {
        return (phase.plan)(model, inputs);
    }
    let (model, inputs) = (model.copy(), inputs.clone());
    compute.run(move || (phase.plan)(&model, &inputs)).await
}
