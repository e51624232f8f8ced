//! Writes the difference between what the fabric holds and what it should, in an order that is safe at each step.

mod activation;
pub mod multicast;
mod ports;
pub mod routes;
pub mod tables;

use std::collections::BTreeSet;

use weft_fabric::PortId;
use weft_mad::{SmpData, SwitchInfo};
use weft_port::{Failure, Request};

use super::decide::switches::{self, SWITCH_INFO};
use super::observe::tables::{Block, Recorder};
use super::view::{Target, View};
use super::wire::Halt;
use super::{Sweeper, observe};
use crate::values::report::{Problem, ProblemKind};

/// What one pass could not do.
#[derive(Default)]
pub struct Leftovers {
    pub problems: BTreeSet<Problem>,
    /// Ports that lack something that they must hold before they carry traffic.
    pub unready: BTreeSet<PortId>,
    pub has_failed_write: bool,
}

impl Sweeper {
    /// One pass. `pointing_only` stops once hosts know where the SA is.
    pub(super) async fn reconcile(&mut self, pointing_only: bool) -> Result<(), Halt> {
        self.leftovers = Leftovers::default();
        self.clear_changes().await?;
        self.store_lids().await?;
        // Routes are computed while ports are written.
        let routing = (!pointing_only).then(|| self.start_routing()).flatten();
        let enforce = self.write_pkeys().await?;
        let writes = self.wire.writes;
        self.write_ports(&enforce).await?;
        // Only the reply to its first Set shows a new adapter's extended speeds.
        if self.wire.writes > writes && !self.leftovers.has_failed_write {
            self.write_ports(&enforce).await?;
        }
        if pointing_only {
            return Ok(());
        }
        self.write_qos().await?;
        self.activate_trunks().await?;
        if let Some(routing) = routing {
            self.write_routes(routing).await?;
        }
        // A host asks for paths as soon as it is Active.
        self.publish();
        self.write_multicast().await?;
        self.write_switches().await?;
        self.activate_all().await?;
        self.switch_ports_on_and_off().await
    }

    /// Reads what is needed in the middle of a pass, which must start again if that undoes an earlier step.
    async fn look(&mut self) -> Result<(), Halt> {
        if observe::observe(&mut self.view, &mut self.wire, true).await? || self.view.changes.settings {
            Err(Halt::Changed)
        } else {
            Ok(())
        }
    }

    /// Makes sure that each port's directed route still leads to it.
    async fn confirm(&mut self, ports: Vec<PortId>) -> Result<(), Halt> {
        for port in ports {
            if !self.view.recent.confirmed.contains(&self.view.fabric.end_port_of(port)) {
                self.view.need(port).identify = true;
            }
        }
        self.look().await
    }

    /// Sends a Set for each item. `settle` gets the reply, or `None` if the port may hold anything.
    /// Items that were never sent are left as they are. Says whether all were acknowledged.
    async fn write<Item>(
        &mut self,
        phase: &'static str,
        mut items: Vec<(PortId, Item)>,
        request: impl Fn(&View, Target, PortId, &Item) -> Request,
        mut settle: impl FnMut(&mut View, PortId, Item, Option<SmpData>),
    ) -> Result<bool, Halt> {
        if items.is_empty() {
            return Ok(true);
        }
        let total = items.len() as u64;
        self.confirm(items.iter().map(|&(port, _)| port).collect()).await?;
        let (view, leftovers, mut acknowledged) = (&mut self.view, &mut self.leftovers, 0);
        items.retain(|&(port, _)| view.recent.confirmed.contains(&view.fabric.end_port_of(port)));
        let settle = |view: &mut View, port, item, result: Result<SmpData, Failure>| {
            acknowledged += u64::from(result.is_ok());
            view.changes.any = true;
            if let Err(Failure::Refused(status)) = result {
                let message =
                    format!("{} refused a write while {phase}: {status}", view.fabric.describe(port));
                let problem =
                    Problem { kind: ProblemKind::RefusedWrite, port: Some(view.fabric.key(port)), message };
                leftovers.problems.insert(problem);
            }
            settle(view, port, item, result.ok());
        };
        let exchange = self.wire.exchange(view, phase, items, request, settle);
        let result =
            tracing::Instrument::instrument(exchange, tracing::info_span!("write", phase, total)).await;
        self.wire.writes += acknowledged;
        self.leftovers.has_failed_write |= acknowledged < total;
        result.map(|()| acknowledged == total)
    }

    #[tracing::instrument(skip_all)]
    pub(super) async fn read_blocks(&mut self, mut blocks: Vec<(PortId, Block)>) -> Result<(), Halt> {
        let view = &mut self.view;
        let is_doubtful = |view: &View, port| !view.recent.confirmed.contains(&view.fabric.end_port_of(port));
        for &(port, _) in &blocks {
            if is_doubtful(view, port) {
                view.need(port).identify = true;
            }
        }
        if observe::observe(view, &mut self.wire, false).await? {
            return Err(Halt::Changed);
        }
        blocks.retain(|&(port, _)| !is_doubtful(view, port));
        let mut recorder = Recorder::default();
        let record = |view: &mut View, port, block, result: Result<SmpData, Failure>| {
            self.has_unread_tables |= result == Err(Failure::Silent);
            result.into_iter().for_each(|data| recorder.record(view, port, block, data));
        };
        self.wire.exchange(view, "reading tables", blocks, Block::get, record).await
    }

    /// Clears PortStateChange where it was read while this SM could not write.
    async fn clear_changes(&mut self) -> Result<(), Halt> {
        let switches = self.view.fabric.switches();
        let changed =
            switches.filter_map(|(id, node)| Some((id.port(Default::default()), *node.switch_info()?)));
        let items = changed.filter(|(_, info)| info.port_state_change()).collect();
        let settle = |view: &mut View, port: PortId, _, reply: Option<SmpData>| {
            let Some(reply) = reply else { return };
            view.record_switch(port.node, reply.read::<SwitchInfo>().with_port_state_change(false));
            // The Set has hidden any reboot since SwitchInfo was read, and only the switch's LID still shows it.
            view.read_again(port);
            view.stale.extend(
                view.fabric.node(port.node).port_numbers().skip(1).map(|number| port.node.port(number)),
            );
        };
        self.write("clearing port changes", items, |_, target, _, info| target.set(0, info), settle).await?;
        self.look().await
    }

    async fn write_switches(&mut self) -> Result<(), Halt> {
        let wanted = |(id, node): (weft_fabric::NodeId, _)| {
            Some((id.port(Default::default()), switches::wanted(node, &self.policy, self.tops)?))
        };
        let items = self.view.fabric.switches().filter_map(wanted).collect();
        let settle = |view: &mut View, port: PortId, sent, reply: Option<SmpData>| {
            let Some(shown) = reply.map(|reply| reply.read::<SwitchInfo>()) else {
                return view.need(port).check = true;
            };
            if shown.port_state_change() {
                view.need(port).check = true;
            }
            if let Some(switch) = &mut view.fabric.node_mut(port.node).switch {
                switch.info = Some(shown.with_port_state_change(false));
                switch.acknowledged = SWITCH_INFO.acknowledged(sent, shown);
            }
        };
        self.write("setting up switches", items, |_, target, _, info| target.set(0, info), settle)
            .await
            .map(drop)
    }
}
