//! Writes a plan. It decides nothing, but for what must not be sent once something else has failed.

use std::collections::BTreeSet;

use tracing::Instrument;
use weft_fabric::PortId;
use weft_mad::SmpData;
use weft_port::Failure;

use super::{Halt, Wire};
use crate::model::{Chain, Model, Revisions, Stages, Why, Write};

/// One phase's use of the wire. It stops with `Halt::Changed` once the model has left `start` behind.
pub struct Writing<'a> {
    pub wire: &'a mut Wire,
    pub model: &'a mut Model,
    pub phase: &'static str,
    pub start: Revisions,
}

impl Writing<'_> {
    /// A Set of PortInfo writes every field, so it must be made from what this sweep has read. Reads the ports for
    /// which that is not so, and says whether there were any: the phase must then be planned again.
    pub async fn refresh(&mut self, stages: &Stages) -> Result<bool, Halt> {
        let writes = stages.iter().flatten();
        let old: Vec<PortId> =
            writes.filter(|(port, write)| self.is_old(*port, write)).map(|it| it.0).collect();
        if old.is_empty() {
            return Ok(false);
        }
        old.iter().for_each(|&port| self.model.read_again(port));
        self.confirm(old).await.map(|()| true)
    }

    /// Each write ends up in the model: as what its port holds, or in `Pending` with the reason why it does not.
    pub async fn execute(&mut self, stages: Stages) -> Result<(), Halt> {
        let mut broken = BTreeSet::new();
        for mut stage in stages.into_iter().filter(|stage| !stage.is_empty()) {
            let mut breaks = Vec::new();
            // Waiting for a port that is known not to answer would delay every repair.
            stage.retain(|(port, write)| {
                let key = self.model.fabric.key(*port);
                let rests = self.model.pending.rest(key, write.part(), || write.fingerprint());
                breaks.extend(write.upholds(*port).filter(|_| rests));
                !rests
            });
            self.confirm(stage.iter().map(|&(port, _)| port).collect()).await?;
            stage.retain(|(port, write)| {
                let why = if write.awaits(*port).any(|chain| broken.contains(&chain)) {
                    Why::HeldBack
                } else if !self.model.is_confirmed(*port) || self.is_old(*port, write) {
                    Why::Silent
                } else {
                    return true;
                };
                breaks.extend(fail(self.model, *port, write, why));
                false
            });

            let (mut writes, mut linear_blocks) = (0, 0);
            let record = |model: &mut Model, port, write: Write, reply: Result<SmpData, Failure>| {
                match reply {
                    Ok(_) => {
                        writes += 1;
                        linear_blocks += u64::from(matches!(write, Write::Linear(..)));
                        // One input's SL-to-VL table says nothing of the others'.
                        if !matches!(write, Write::SlToVl(Some(_), _)) {
                            model.pending.meet(model.fabric.key(port), write.part());
                        }
                    }
                    Err(Failure::Silent) => breaks.extend(fail(model, port, &write, Why::Silent)),
                    Err(Failure::Refused(status)) => {
                        breaks.extend(fail(model, port, &write, Why::Refused(status)))
                    }
                    Err(Failure::Fenced | Failure::PortLost) => {}
                }
                write.record(model, port, reply);
            };
            let span = tracing::info_span!("write", phase = self.phase, total = stage.len());
            let sent = self
                .wire
                .exchange(self.model, self.phase, stage, Write::request, record)
                .instrument(span)
                .await;
            self.wire.writes += writes;
            self.wire.linear_blocks += linear_blocks;
            sent?;
            self.check()?;
            broken.extend(breaks);
        }
        Ok(())
    }

    /// Reads what earlier writes have shown a need for, and the identity of each of `ports`.
    pub async fn confirm(&mut self, ports: Vec<PortId>) -> Result<(), Halt> {
        self.wire.confirm(self.model, ports.into_iter(), true).await?;
        self.check()
    }

    pub fn check(&self) -> Result<(), Halt> {
        if self.model.revisions.undermine(&self.start) { Err(Halt::Changed) } else { Ok(()) }
    }

    fn is_old(&self, port: PortId, write: &Write) -> bool {
        matches!(write, Write::Port(_)) && !self.model.recent.fresh.contains(&port)
    }
}

/// Returns the chains that are now broken.
fn fail(model: &mut Model, port: PortId, write: &Write, why: Why) -> impl Iterator<Item = Chain> + use<> {
    model.pending.fail(model.fabric.key(port), write.part(), write.fingerprint(), why);
    write.upholds(port)
}
