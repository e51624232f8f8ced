//! Dry runs: what a sweep would write under a given policy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weft_fabric::tables::pkeys;
use weft_fabric::{Fabric, Policy, PortId, PortKey};
use weft_mad::PhysicalState;

use super::Sweeper;
use super::apply::tables::{QosWrites, partition_problem};
use super::decide::lids;
use super::decide::links::{self, Renewal};
use super::decide::ports::{self, Wishes};
use crate::values::report::{Preview, Problem, ProblemKind, Step};

impl Sweeper {
    pub(super) async fn plan(
        &self,
        policy: &Policy,
        renewals: &BTreeMap<PortKey, Renewal>,
        afresh: bool,
    ) -> Preview {
        let (fabric, mut plan) = (&self.view.fabric, Preview::default());
        let adopt = self.adopts_live_lids || self.stage == super::Stage::Deferring;
        let (lids, errors) = lids::decided(fabric, policy, &self.lids, adopt);
        for (guid, error) in errors {
            let message = format!("cannot address port {guid}: {error}");
            plan.problems.push(Problem { kind: ProblemKind::NoLid, port: None, message });
        }
        plan.lids_changed = lids::moved(fabric, &lids);

        let keys = pkeys::plan(fabric, policy);
        plan.pkey_blocks = keys.writes.len();
        plan.problems.extend(keys.problems.into_iter().map(|problem| partition_problem(fabric, problem)));
        for (port, index, block) in &keys.writes {
            let held: Vec<_> = block.keys().into_iter().filter(|key| !key.is_empty()).collect();
            note(&mut plan, fabric, *port, || format!("P_Key block {index} becomes {held:?}"));
        }

        let wishes =
            Wishes { policy, lids: &lids, enforce: &keys.enforce, renewals, reregister: &BTreeSet::new() };
        for (port, write) in wishes.writes(fabric) {
            plan.port_writes += 1;
            let held = ports::held(fabric.port(port)).unwrap_or_default();
            note(&mut plan, fabric, port, || write.describe(&held));
        }
        let QosWrites { mappings, arbitration } = QosWrites::new(fabric, policy);
        for port in
            BTreeSet::from_iter(mappings.iter().map(|it| it.0).chain(arbitration.iter().map(|it| it.0)))
        {
            plan.port_writes += 1;
            note(&mut plan, fabric, port, || "gets its SL-to-VL and VL arbitration tables".into());
        }
        for port in links_to_reset(fabric, renewals) {
            plan.links_reset += 1;
            let Some(wish) = links::wish(fabric, policy, port) else { continue };
            note(&mut plan, fabric, port, || format!("goes down, and returns with {wish}"));
        }
        for (port, enabled) in
            policy.ports.iter().filter_map(|(&key, it)| Some((fabric.find_port(key)?, it.enabled?)))
        {
            if fabric
                .port(port)
                .info
                .is_some_and(|info| (info.physical_state() == PhysicalState::DISABLED) == enabled)
            {
                plan.port_writes += 1;
                note(&mut plan, fabric, port, || if enabled { "is enabled" } else { "is disabled" }.into());
            }
        }

        match self
            .routing_job(policy, Arc::new(lids), afresh || policy.routing != self.policy.routing)
            .tables
            .await
        {
            Ok(tables) => plan.linear_blocks = tables.stages.iter().map(Vec::len).sum(),
            Err(error) => {
                plan.problems.push(Problem {
                    kind: ProblemKind::RoutingFailed,
                    port: None,
                    message: error.to_string(),
                });
            }
        }
        plan
    }
}

/// One end of each.
pub fn links_to_reset(fabric: &Fabric, renewals: &BTreeMap<PortKey, Renewal>) -> BTreeSet<PortId> {
    let ports = renewals
        .iter()
        .filter(|(_, renewal)| renewal.goes_down)
        .filter_map(|(&key, _)| fabric.find_port(key));
    ports.filter_map(|port| Some(port.min(fabric.port(port).peer?))).collect()
}

fn note(plan: &mut Preview, fabric: &Fabric, port: PortId, what: impl FnOnce() -> String) {
    if plan.steps.len() < Preview::MAX_STEPS {
        plan.steps.push(Step {
            port: fabric.key(port),
            description: format!("{}: {}", fabric.describe(port), what()),
        });
    }
}
