//! The manager's use of its port: discovery, reading tables, and the one place from which plans are written.

mod discovery;
mod execute;
mod inquiry;
mod virtual_ports;

use std::sync::Arc;

use weft_fabric::PortId;
use weft_mad::SmpData;
use weft_port::{Failure, Request, Transactor};

pub use self::discovery::{locate, observe, survey};
pub use self::execute::Writing;
pub use self::inquiry::note_questions;
use crate::hub::Hub;
use crate::model::tables::Recorder;
use crate::model::{Block, Model, Part, Target, Why};
use crate::values::report::Progress;

/// Requests are made only this far ahead of their answers, which is enough to keep many nodes busy.
const AHEAD: usize = 2048;
const PROGRESS_STEP: u64 = 512;

/// Why a pass stopped early. What it left undone is still in the difference between desired and observed.
#[derive(Debug)]
pub enum Halt {
    /// The fabric is not as the pass believed: look again.
    Changed,
    /// The SM's own link is down.
    Isolated,
    Port(Failure),
}

pub struct Wire {
    pub transactor: Transactor,
    hub: Option<Arc<Hub>>,
    /// Acknowledged Sets.
    pub writes: u64,
    /// Those of them that were unicast forwarding blocks.
    pub linear_blocks: u64,
}

impl Wire {
    /// Progress is published where there is a `hub`.
    pub fn new(transactor: Transactor, hub: Option<Arc<Hub>>) -> Self {
        Self { transactor, hub, writes: 0, linear_blocks: 0 }
    }

    pub fn progress(&self, phase: &'static str, done: u64, left: usize) {
        if let Some(hub) = self.hub.as_ref().filter(|_| done % PROGRESS_STEP == 1) {
            hub.progress.send_replace(Some(Progress { phase, done, total: done + left as u64 }));
        }
    }

    /// Reads blocks of tables into the model. One that gets no answer is noted, and so is asked for again.
    #[tracing::instrument(name = "read_blocks", skip_all)]
    pub async fn read(&mut self, model: &mut Model, blocks: Vec<(PortId, Block)>) -> Result<(), Halt> {
        if self.confirm(model, blocks.iter().map(|&(port, _)| port), false).await? {
            return Err(Halt::Changed);
        }
        let mut recorder = Recorder::default();
        let mut record = |model: &mut Model, port, block, result| match result {
            Ok(data) => recorder.record(model, port, block, data),
            Err(Failure::Refused(_)) => {}
            Err(_) => model.pending.fail(model.fabric.key(port), Part::Table(block), 0, Why::Unread),
        };
        let (blocks, doubtful): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|it| model.is_confirmed(it.0));
        doubtful.into_iter().for_each(|(port, block)| record(model, port, block, Err(Failure::Silent)));
        self.exchange(model, "reading tables", blocks, Block::get, record).await
    }

    /// Makes sure that each port's directed route still leads to it, and says whether a cable came or went.
    async fn confirm(
        &mut self,
        model: &mut Model,
        ports: impl Iterator<Item = PortId>,
        may_write: bool,
    ) -> Result<bool, Halt> {
        for port in ports {
            if !model.is_confirmed(port) {
                model.need(port).identify = true;
            }
        }
        observe(model, self, may_write).await
    }

    /// Sends one request for each item, and hands every result to `settle`. A node that is silent or out of reach
    /// is marked to be looked for. After a failure of the port or the gate, the remaining items are not sent.
    async fn exchange<Item>(
        &self,
        model: &mut Model,
        phase: &'static str,
        items: Vec<(PortId, Item)>,
        request: impl Fn(&Model, Target, PortId, &Item) -> Request,
        mut settle: impl FnMut(&mut Model, PortId, Item, Result<SmpData, Failure>),
    ) -> Result<(), Halt> {
        let (mut batch, mut items) = (self.transactor.batch(), items.into_iter());
        let (mut done, mut stop) = (0, None);
        loop {
            while stop.is_none()
                && batch.pending() < AHEAD
                && let Some((port, item)) = items.next()
            {
                match model.target(port) {
                    Some(target) => batch.submit(request(model, target, port, &item), (port, item)),
                    None => {
                        model.read_again(port);
                        settle(model, port, item, Err(Failure::Silent));
                    }
                }
            }
            let Some(((port, item), result)) = batch.next().await else { break };
            match result {
                Err(Failure::Silent) => {
                    model.recent.confirmed.remove(&model.fabric.end_port_of(port));
                    model.need(port).identify = true;
                }
                Err(failure @ (Failure::Fenced | Failure::PortLost)) => stop = Some(failure),
                Ok(_) | Err(Failure::Refused(_)) => {}
            }
            settle(model, port, item, result);
            done += 1;
            self.progress(phase, done, batch.pending() + items.len());
        }
        stop.map_or(Ok(()), |failure| Err(Halt::Port(failure)))
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        if let Some(hub) = &self.hub {
            hub.progress.send_replace(None);
        }
    }
}
