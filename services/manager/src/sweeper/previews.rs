//! Dry runs and `weft plan`. Each reads into a model of its own, on a task of its own, and gives way to repairs.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use weft_port::Transactor;

use super::schedule::AUDIT_SLICE;
use super::waiters::Waiter;
use crate::hub::Hub;
use crate::model::{Model, tables};
use crate::plan::{Inputs, holds, preview, trees};
use crate::values::{Compute, OperationError, Outcome, Reply};
use crate::wire::{self, Halt, Wire};

/// Each holds a copy of the model while it waits for its turn.
const WAITING: usize = 32;
/// A fabric that keeps changing is previewed as it was last read.
const READINGS: usize = 4;

/// What a pass would start from.
pub struct Draft {
    pub model: Model,
    pub inputs: Inputs,
    pub adopts_live_lids: bool,
    /// Whether it would be the first after another SM.
    pub is_takeover: bool,
}

pub struct Previews {
    tools: Tools,
    turn: Arc<Semaphore>,
    tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Tools {
    hub: Arc<Hub>,
    transactor: Transactor,
    compute: Compute,
}

impl Previews {
    pub fn new(hub: Arc<Hub>, transactor: Transactor, compute: Compute) -> Self {
        Self {
            tools: Tools { hub, transactor, compute },
            turn: Arc::new(Semaphore::new(1)),
            tasks: JoinSet::new(),
        }
    }

    /// Answers with `outcome`, and the plan in it. With `reads_all`, every port and table is read first.
    pub fn start(&mut self, mut draft: Draft, reads_all: bool, outcome: Outcome, reply: Reply) {
        while self.tasks.try_join_next().is_some() {}
        if self.tasks.len() >= WAITING {
            return drop(reply.send(Err(OperationError::Busy)));
        }
        let (tools, turn) = (self.tools.clone(), self.turn.clone());
        self.tasks.spawn(async move {
            let _turn = turn.acquire().await;
            if reply.is_closed() {
                return;
            }
            if tools.read(&mut draft, reads_all).await.is_err() {
                let message = "the fabric cannot be read through this worker's port";
                return drop(reply.send(Err(OperationError::Refused(message.into()))));
            }
            let Draft { mut model, mut inputs, adopts_live_lids, is_takeover } = draft;
            let rehearse = move || {
                if is_takeover {
                    inputs.policy =
                        Arc::new(holds::assume_takeover(&mut model, &inputs.policy, &inputs.lids));
                }
                preview::preview(model, inputs, adopts_live_lids)
            };
            let mut plan = tools.compute.run_aside(rehearse).await;
            (plan.cut_off, plan.uplinks) = (outcome.plan.cut_off.clone(), outcome.plan.uplinks.clone());
            let _ = reply.send(Ok(Outcome { plan, ..outcome }));
        });
    }

    /// While nothing may be written, a command is applied only if a pass would write nothing that concerns it.
    pub fn judge(&mut self, mut draft: Draft, mut waiters: Vec<Waiter>, obstacle: &'static str) {
        while self.tasks.try_join_next().is_some() {}
        let tools = self.tools.clone();
        self.tasks.spawn(async move {
            if tools.read(&mut draft, false).await.is_ok() {
                let Draft { model, inputs, adopts_live_lids, .. } = draft;
                let policy = inputs.policy.clone();
                let unsent =
                    tools.compute.run_aside(move || preview::unsent(model, inputs, adopts_live_lids));
                let (model, findings) = unsent.await;
                waiters.iter_mut().for_each(|waiter| waiter.judge(&model, &policy, &findings));
            }
            waiters.into_iter().for_each(|waiter| waiter.answer(Some(obstacle), None).send(0));
        });
    }
}

impl Tools {
    async fn read(&self, Draft { model, inputs, .. }: &mut Draft, reads_all: bool) -> Result<(), Halt> {
        let mut wire = Wire::new(self.transactor.clone(), None);
        let relays = if reads_all { model.relays() } else { Vec::new() };
        let relays = Vec::from_iter(relays.into_iter().map(|port| model.fabric.node(port.node).guid()));
        for slice in relays.chunks(AUDIT_SLICE) {
            slice.iter().for_each(|&guid| model.doubt_node(guid));
            self.read_needs(model, inputs, &mut wire).await?;
        }
        self.read_needs(model, inputs, &mut wire).await?;
        let blocks = (trees::BLOCKS.reads)(model, inputs);
        wire.read(model, blocks).await.or_else(ignore_change)
    }

    async fn read_needs(&self, model: &mut Model, inputs: &Inputs, wire: &mut Wire) -> Result<(), Halt> {
        for _ in 0..READINGS {
            self.hub.inbox.calm().await;
            wire::observe(model, wire, false).await?;
            match wire.read(model, tables::wanted(model, &inputs.policy)).await {
                Ok(()) => break,
                Err(halt) => ignore_change(halt)?,
            }
        }
        model.audited.clear();
        Ok(())
    }
}

fn ignore_change(halt: Halt) -> Result<(), Halt> {
    if matches!(halt, Halt::Changed) { Ok(()) } else { Err(halt) }
}
