//! The sweeper's use of the port: bulk requests, progress, and the reasons to stop.

use std::sync::Arc;

use weft_fabric::PortId;
use weft_mad::SmpData;
use weft_port::{Failure, Request, Transactor};
use weft_store::StoreError;

use super::view::{Target, View};
use crate::hub::Hub;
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
    Store(StoreError),
}

pub struct Wire {
    pub transactor: Transactor,
    hub: Option<Arc<Hub>>,
    /// Acknowledged Sets.
    pub writes: u64,
}

impl Wire {
    /// Progress is published where there is a `shared`.
    pub fn new(transactor: Transactor, hub: Option<Arc<Hub>>) -> Self {
        Self { transactor, hub, writes: 0 }
    }

    pub fn progress(&self, phase: &'static str, done: u64, left: usize) {
        if let Some(hub) = self.hub.as_ref().filter(|_| done % PROGRESS_STEP == 1) {
            hub.progress.send_replace(Some(Progress { phase, done, total: done + left as u64 }));
        }
    }

    /// Sends one request for each item, and hands every result to `settle`. A node that is silent or out of reach
    /// is marked to be looked for. After a failure of the port or the gate, the remaining items are not sent.
    pub async fn exchange<Item>(
        &self,
        view: &mut View,
        phase: &'static str,
        items: Vec<(PortId, Item)>,
        request: impl Fn(&View, Target, PortId, &Item) -> Request,
        mut settle: impl FnMut(&mut View, PortId, Item, Result<SmpData, Failure>),
    ) -> Result<(), Halt> {
        let (mut batch, mut items) = (self.transactor.batch(), items.into_iter());
        let (mut done, mut stop) = (0, None);
        loop {
            while stop.is_none()
                && batch.pending() < AHEAD
                && let Some((port, item)) = items.next()
            {
                match view.target(port) {
                    Some(target) => batch.submit(request(view, target, port, &item), (port, item)),
                    None => {
                        view.read_again(port);
                        settle(view, port, item, Err(Failure::Silent));
                    }
                }
            }
            let Some(((port, item), result)) = batch.next().await else { break };
            match result {
                Err(Failure::Silent) => {
                    view.recent.confirmed.remove(&view.fabric.end_port_of(port));
                    view.need(port).identify = true;
                }
                Err(failure @ (Failure::Fenced | Failure::PortLost)) => stop = Some(failure),
                Ok(_) | Err(Failure::Refused(_)) => {}
            }
            settle(view, port, item, result);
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
