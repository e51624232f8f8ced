//! Has routes computed and verified, and writes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use rustc_hash::FxHashSet;
use weft_fabric::{Fabric, LidMap, LinearTable, NodeId, Policy, PortId, PortKey};
use weft_mad::{NodeGuid, PortNumber, SmpData};
use weft_routing::{BlockWrite, Input, Routing, RoutingError};

use crate::sweeper::Sweeper;
use crate::sweeper::decide::links;
use crate::sweeper::view::{Target, View};
use crate::sweeper::wire::Halt;
use crate::values::report::{Problem, ProblemKind};

/// What the tables in the switches were made for.
#[derive(Default)]
pub struct Routed {
    /// The cables between switches that they could use. When there are more, balance is worth a new start.
    pub trunks: Option<FxHashSet<(PortKey, PortKey)>>,
    pub avoid: BTreeSet<PortId>,
    /// Whether they are known to verify on the fabric as it is.
    pub is_current: bool,
    pub wants_fresh_start: bool,
    pub summary: Option<weft_routing::Summary>,
    pub problem: Option<Problem>,
    /// Blocks acknowledged in this term.
    pub blocks: u64,
}

/// Verified tables, with the writes that lead to them.
pub struct Tables {
    routing: Routing,
    pub stages: Vec<Vec<BlockWrite>>,
}

pub struct RoutingJob {
    trunks: FxHashSet<(PortKey, PortKey)>,
    avoid: BTreeSet<PortId>,
    pub tables: BoxFuture<'static, Result<Tables, RoutingError>>,
}

struct Written {
    /// A look between stages may remove the switch, and give its number to another.
    switch: NodeGuid,
    write: BlockWrite,
    is_acknowledged: bool,
}

pub fn usable_trunks(fabric: &Fabric, avoid: &BTreeSet<PortId>) -> FxHashSet<(PortKey, PortKey)> {
    let is_usable = |port: PortId| {
        fabric.node(port.node).is_switch()
            && !avoid.contains(&port)
            && !avoid.contains(&fabric.end_port_of(port))
    };
    let trunks = fabric.links().filter(|&(one, other)| is_usable(one) && is_usable(other));
    trunks.map(|(one, other)| (fabric.key(one), fabric.key(other))).collect()
}

impl Sweeper {
    pub(in crate::sweeper) fn avoided(&self, policy: &Policy) -> BTreeSet<PortId> {
        let fabric = &self.view.fabric;
        let unwell = self.flaps.held().chain(self.stuck_trunks.iter().copied());
        links::shunned(fabric, policy).chain(unwell.filter_map(|key| fabric.find_port(key))).collect()
    }

    /// `None` if the tables are known to be right.
    pub(super) fn start_routing(&mut self) -> Option<RoutingJob> {
        let avoid = self.avoided(&self.policy);
        if std::mem::take(&mut self.view.changes.forwarding) || avoid != self.routed.avoid {
            (self.routed.is_current, self.groups.are_all_stale) = (false, true);
        }
        let is_needed = !self.routed.is_current || self.routed.wants_fresh_start;
        is_needed.then(|| self.routing_job(&self.policy, self.lids.clone(), self.routed.wants_fresh_start))
    }

    pub(in crate::sweeper) fn routing_job(
        &self,
        policy: &Policy,
        lids: Arc<LidMap>,
        afresh: bool,
    ) -> RoutingJob {
        let (fabric, avoid) = (self.view.fabric.clone(), self.avoided(policy));
        let trunks = usable_trunks(&fabric, &avoid);
        let has_grown = self.routed.trunks.as_ref().is_some_and(|before| !trunks.is_subset(before));
        let (afresh, policy, avoided) = (afresh || has_grown, policy.routing.clone(), avoid.clone());
        let span = tracing::info_span!("routing", afresh);
        let tables = self.timing.compute.run(move || {
            let _span = span.enter();
            let input = Input { fabric: &fabric, lids: &lids, policy: &policy, avoid: &avoided };
            let routing = if afresh { weft_routing::route(&input) } else { weft_routing::repair(&input) }?;
            Ok(Tables { stages: weft_routing::write_order(&fabric, &routing), routing })
        });
        RoutingJob { trunks, avoid, tables: tables.boxed() }
    }

    pub(super) async fn write_routes(&mut self, job: RoutingJob) -> Result<(), Halt> {
        self.wire.progress("routing", 1, 0);
        let Tables { routing, stages } = match job.tables.await {
            Ok(tables) => tables,
            Err(error) => {
                let message = format!("no new routes are written, and no port is brought up: {error}");
                self.routed.problem = Some(Problem { kind: ProblemKind::RoutingFailed, port: None, message });
                self.leftovers.has_failed_write = true;
                return Ok(());
            }
        };
        // The routes were made for the fabric as it was when the pass began.
        if self.view.changes.forwarding {
            return Err(Halt::Changed);
        }
        self.tops.linear = Some(routing.top);
        self.write_switches().await?;

        let mut written = Vec::new();
        let result = self.write_stages(&routing, stages, &mut written).await;
        self.routed.blocks += written.iter().filter(|block| block.is_acknowledged).count() as u64;
        if !matches!(result, Ok(true)) || self.view.changes.forwarding {
            self.record_blocks(&routing, written);
            // What a switch refuses is reported, and must not keep the rest of the fabric down.
            self.routed.problem = None;
            return result.map(drop);
        }
        // The model shares the engine's tables, so that no second copy is made.
        for (table, id) in routing.tables.iter().zip((0..).map(NodeId)) {
            let Some(table) = table else { continue };
            let known = self.view.fabric.node(id).switch.as_ref().map(|switch| switch.linear.entries());
            if known.is_some_and(|known| !Arc::ptr_eq(known, table))
                && let Some(switch) = &mut self.view.fabric.node_mut(id).switch
            {
                switch.linear = LinearTable::known(table.clone());
            }
        }
        let summary = match &self.routed.summary {
            Some(previous) => routing.summary.after(previous),
            None => routing.summary,
        };
        self.routed = Routed {
            trunks: Some(job.trunks),
            avoid: job.avoid,
            is_current: true,
            wants_fresh_start: false,
            problem: fallback(&summary),
            summary: Some(summary),
            blocks: self.routed.blocks,
        };
        Ok(())
    }

    /// Says whether every block was acknowledged.
    async fn write_stages(
        &mut self,
        routing: &Routing,
        stages: Vec<Vec<BlockWrite>>,
        written: &mut Vec<Written>,
    ) -> Result<bool, Halt> {
        let switch = |id: NodeId| id.port(PortNumber::MANAGEMENT);
        self.confirm(stages.iter().flatten().map(|write| switch(write.switch)).collect()).await?;
        let mut is_whole = true;
        for stage in stages {
            let items = stage.into_iter().map(|write| (switch(write.switch), write)).collect();
            let request = |_: &View, target: Target, _, &write: &BlockWrite| {
                target.set(write.block.into(), &routing.contents(write))
            };
            let settle = |view: &mut View, port: PortId, write, reply: Option<SmpData>| {
                let switch = view.fabric.node(port.node).guid();
                written.push(Written { switch, write, is_acknowledged: reply.is_some() });
            };
            is_whole &= self.write("writing routes", items, request, settle).await?;
            // A later stage may send traffic to a switch that was meant to be ready for it.
            if !self.view.needs.is_empty() && !is_whole {
                return Err(Halt::Changed);
            }
        }
        Ok(is_whole)
    }

    fn record_blocks(&mut self, routing: &Routing, written: Vec<Written>) {
        for Written { switch, write, is_acknowledged } in written {
            if self.view.fabric.find(switch) == Some(write.switch)
                && let Some(switch) = &mut self.view.fabric.node_mut(write.switch).switch
            {
                match is_acknowledged {
                    true => switch.linear.set_block(write.block, &routing.contents(write)),
                    false => switch.linear.forget_block(write.block),
                }
            }
        }
    }
}

fn fallback(summary: &weft_routing::Summary) -> Option<Problem> {
    let failures: Vec<String> = summary.failures.iter().map(ToString::to_string).collect();
    let message = format!("the {} engine routes the fabric, since {}", summary.engine?, failures.join("; "));
    (!failures.is_empty()).then_some(Problem { kind: ProblemKind::RoutingFallback, port: None, message })
}
