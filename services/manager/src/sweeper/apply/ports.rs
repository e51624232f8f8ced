//! Stores LIDs, then writes addresses and link parameters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use weft_fabric::{Fabric, PortId};
use weft_mad::{Lid, PortInfo, PortState, SmpData};

use crate::sweeper::Sweeper;
use crate::sweeper::decide::lids;
use crate::sweeper::decide::links::Renewal;
use crate::sweeper::decide::ports::{PORT_INFO, PortWrite, Wishes};
use crate::sweeper::view::View;
use crate::sweeper::wire::Halt;
use crate::values::report::{Problem, ProblemKind};

impl Sweeper {
    /// No port is given a LID that the store does not hold.
    pub(super) async fn store_lids(&mut self) -> Result<(), Halt> {
        let fabric = &self.view.fabric;
        let allocation = lids::allocation(fabric, &self.policy, &self.lids, self.adopts_live_lids);
        for (guid, error) in &allocation.errors {
            let port = fabric.end_ports().find(|(_, port)| port.guid == Some(*guid)).map(|(id, _)| id);
            let name = port.map_or_else(|| format!("port {guid}"), |port| fabric.describe(port));
            let (port, message) =
                (port.map(|port| fabric.key(port)), format!("cannot address {name}: {error}"));
            self.leftovers.problems.insert(Problem { kind: ProblemKind::NoLid, port, message });
        }
        self.unstored_lids.extend(allocation.changes.iter().map(|&(owner, _)| owner));
        if !self.unstored_lids.is_empty() {
            let mut lids = Arc::clone(&self.lids);
            allocation.apply(Arc::make_mut(&mut lids));
            self.commit_lids(lids).await.map_err(Halt::Store)?;
        }
        Ok(())
    }

    /// A write that failed may have been stored all the same, so its owners are written again with the next one.
    pub(in crate::sweeper) async fn commit_lids(
        &mut self,
        lids: Arc<weft_fabric::LidMap>,
    ) -> weft_store::Result<()> {
        let changes: Vec<_> =
            self.unstored_lids.iter().map(|owner| (*owner, lids.get(owner).copied())).collect();
        self.writer.put_lids(&changes).await?;
        self.unstored_lids.clear();
        self.lids = lids;
        (self.view.changes.any, self.view.changes.forwarding) = (true, true);
        Ok(())
    }

    pub(super) async fn write_ports(&mut self, enforce: &BTreeMap<PortId, (bool, bool)>) -> Result<(), Halt> {
        let writes = self
            .freshly_decided(|sweeper| {
                let Self { policy, lids, renewals, view, .. } = sweeper;
                Wishes { policy, lids, enforce, renewals, reregister: &view.returned }.writes(&view.fabric)
            })
            .await?;
        let fabric = &self.view.fabric;
        for (port, write) in writes.iter().filter(|(port, write)| must_retrain(fabric, *port, &write.wanted))
        {
            if fabric.port(*port).state() == Some(PortState::INIT) && changes_training(write) {
                self.renewals.insert(fabric.key(*port), Renewal { goes_down: true, ..Renewal::default() });
            }
        }
        // The SM's own port comes first, since the others are pointed at it, and a port that takes over another's
        // LID comes last.
        let in_use: FxHashSet<Lid> = writes.iter().flat_map(|(port, _)| lids_of(fabric, *port)).collect();
        let mut rounds: [Vec<_>; 3] = Default::default();
        for (port, write) in writes {
            let wanted = weft_fabric::LidRange { base: write.wanted.lid(), lmc: write.wanted.lmc() };
            let takes_over = fabric.port(port).guid.is_some()
                && wanted
                    .lids()
                    .any(|lid| in_use.contains(&lid) && lids_of(fabric, port).all(|own| own != lid));
            rounds[if takes_over { 2 } else { usize::from(Some(port) != fabric.local) }].push((port, write));
        }
        for round in rounds {
            let failed = self.set_ports("addressing ports", round).await?;
            self.leftovers.unready.extend(failed);
        }
        let (fabric, unready) = (&self.view.fabric, &self.leftovers.unready);
        let waiting: BTreeSet<_> = unready.iter().filter_map(|&port| fabric.port(port).guid).collect();
        self.view.returned.retain(|guid| waiting.contains(guid));
        Ok(())
    }

    /// A Set writes every field, so it is made from a PortInfo that this sweep has read.
    pub(super) async fn freshly_decided(
        &mut self,
        decide: impl Fn(&Self) -> Vec<(PortId, PortWrite)>,
    ) -> Result<Vec<(PortId, PortWrite)>, Halt> {
        let mut writes = decide(self);
        let old: Vec<PortId> =
            writes.iter().map(|it| it.0).filter(|it| !self.view.recent.fresh.contains(it)).collect();
        if !old.is_empty() {
            old.into_iter().for_each(|port| self.view.read_again(port));
            self.look().await?;
            writes = decide(self);
            let count = writes.len();
            writes.retain(|(port, _)| self.view.recent.fresh.contains(port));
            self.leftovers.has_failed_write |= writes.len() < count;
        }
        Ok(writes)
    }

    /// Returns the ports that did not acknowledge.
    pub(super) async fn set_ports(
        &mut self,
        phase: &'static str,
        writes: Vec<(PortId, PortWrite)>,
    ) -> Result<FxHashSet<PortId>, Halt> {
        let mut failed: FxHashSet<PortId> = writes.iter().map(|&(port, _)| port).collect();
        let settle = |view: &mut View, port, write: PortWrite, reply: Option<SmpData>| {
            let Some(shown) = reply.map(|reply| reply.read::<PortInfo>().with_client_reregister(false))
            else {
                view.recent.fresh.remove(&port);
                return view.read_again(port);
            };
            failed.remove(&port);
            if view.record_port(port, shown) {
                view.probe_again(port);
            }
            view.fabric.port_mut(port).acknowledged =
                PORT_INFO.acknowledged(write.wanted, shown).map(Box::new);
        };
        self.write(
            phase,
            writes,
            |view, to, port, write| to.set(view.port_modifier(port), &write.payload),
            settle,
        )
        .await?;
        if self.view.is_rewired { Err(Halt::Changed) } else { Ok(failed) }
    }
}

fn lids_of(fabric: &Fabric, port: PortId) -> impl Iterator<Item = Lid> {
    fabric.port(port).lids().into_iter().flat_map(|range| range.lids())
}

fn changes_training(write: &PortWrite) -> bool {
    let payload = write.payload;
    payload.link_width_enabled().0 | payload.link_speed_enabled() | payload.link_speed_ext_enabled() != 0
}

/// Whether the link runs at a width or speed that `wanted` does not enable.
fn must_retrain(fabric: &Fabric, port: PortId, wanted: &PortInfo) -> bool {
    let Some(owner) = &fabric.port(fabric.end_port_of(port)).info else { return false };
    wanted.link_width_enabled().0 & wanted.link_width_active().0 == 0
        || wanted
            .active_speed(owner)
            .is_some_and(|active| wanted.enabled_speeds(owner).all(|speed| speed != active))
}
