//! What `multi-lane` routing may use, and the changes that would take lanes from running connections.

use std::collections::BTreeSet;

use weft_fabric::policy::EngineName;
use weft_fabric::tables::qos;
use weft_fabric::{Fabric, Policy, PortId};

use super::{holds, links};
use crate::model::Model;
use crate::values::OperationError;

const NEW_LEVELS: &str = "multi-lane routing gives paths new service levels";
const HARM: &str = "but running connections keep the ones that they have, and could then deadlock";
const REMEDY: &str = "stop the jobs, and force it";

/// The service levels that routes may use, once every link has the lanes that it is to get.
pub fn levels(fabric: &Fabric, policy: &Policy) -> Vec<u8> {
    qos::routing_levels(fabric, policy, |port, peer| {
        let live = links::live_parameters(fabric, port, peer).map(|(_, lanes)| lanes);
        live.into_iter().chain(links::wish(fabric, policy, port).map(|wish| wish.lanes)).min()
    })
}

/// Whether any host but the manager's own may have a connection, and so a service level that it will not ask for
/// again.
pub fn are_in_use(fabric: &Fabric) -> bool {
    holds::running_hosts(fabric).any(|host: PortId| Some(host) != fabric.local)
}

/// Whether new levels were forced: by a policy that brings `multi-lane`, or by a reroute while that was passed over.
pub fn are_ordered(model: &Model) -> bool {
    let recipe = &model.routed.recipe;
    recipe.routing.place_of_multi_lane().is_none()
        || recipe.reroutes != model.revisions.reroutes && is_passed_over(model)
}

fn is_passed_over(model: &Model) -> bool {
    let mut failures = model.routed.summary.iter().flat_map(|summary| &summary.failures);
    model.routed.lanes.is_none() && failures.any(|failure| failure.engine == EngineName::MultiLane)
}

pub fn refuse_reroute(model: &Model) -> Result<(), OperationError> {
    if is_passed_over(model) && !model.routed.levels.is_empty() && are_in_use(&model.fabric) {
        return Err(OperationError::Refused(format!("{NEW_LEVELS}, {HARM}; {REMEDY}")));
    }
    Ok(())
}

pub fn refuse_new_levels(model: &Model, old: &Policy, new: &Policy) -> Result<(), OperationError> {
    if new.routing.place_of_multi_lane().is_none() || !are_in_use(&model.fabric) {
        return Ok(());
    }
    let [before, after] = [old, new].map(|policy| BTreeSet::from_iter(levels(&model.fabric, policy)));
    let mut in_use = model.routed.lanes.iter().flat_map(|map| map.levels());
    let message = match in_use.find(|level| before.contains(level) && !after.contains(level)) {
        Some(level) => {
            format!("this moves the paths on service level {level} to other levels, {HARM}; {REMEDY}")
        }
        None if model.routed.lanes.is_none() && before.is_empty() && !after.is_empty() => {
            format!("{NEW_LEVELS}, {HARM}; {REMEDY}")
        }
        None => return Ok(()),
    };
    Err(OperationError::Refused(message))
}
