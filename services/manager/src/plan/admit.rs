//! The one door to a new policy, for the API, for SIGHUP and for a start with changed files.

use std::collections::BTreeMap;
use std::sync::Arc;

use weft_fabric::policy::PortSettings;
use weft_fabric::{Fabric, LidMap, Policy, PortId, PortKey};
use weft_mad::PortNumber;

use super::revocations::Revocations;
use super::{lanes, lids, links, uplinks};
use crate::model::{LinkChange, Model, Topic};
use crate::values::report::Uplinks;
use crate::values::{OperationError, name_some};

/// A change that has passed the guards.
#[derive(Clone)]
pub struct Admitted {
    pub policy: Arc<Policy>,
    /// The hosts that it cuts off, described.
    pub cut_off: Vec<String>,
    pub uplinks: Vec<Uplinks>,
    /// One end of each link that it takes down.
    pub resets: Vec<PortKey>,
    pub deed: Option<Deed>,
    links: BTreeMap<PortKey, LinkChange>,
    revocations: Revocations,
}

/// What is done once, and not stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deed {
    Reset,
    Reroute,
    /// The held ports may be written.
    Consent,
}

impl Admitted {
    pub fn unchanged(policy: &Arc<Policy>, deed: Option<Deed>) -> Self {
        Self {
            policy: policy.clone(),
            cut_off: Vec::new(),
            uplinks: Vec::new(),
            resets: Vec::new(),
            deed,
            links: BTreeMap::new(),
            revocations: Revocations::default(),
        }
    }

    /// Leaves in the model what the next pass must know, beside the policy.
    pub fn enact(&self, model: &mut Model) {
        for (&port, new) in &self.links {
            let owed = model.pending.links.entry(port).or_default();
            owed.goes_down |= new.goes_down;
            owed.frees_widths |= new.frees_widths;
            owed.frees_speeds |= new.frees_speeds;
        }
        self.revocations.enact(model);
        match self.deed {
            Some(Deed::Reset) => model.revisions.raise(Topic::Retry),
            Some(Deed::Reroute) => model.revisions.raise(Topic::Reroute),
            Some(Deed::Consent) => {
                model.pending.holds.clear();
                model.revisions.raise(Topic::Retry);
            }
            None => {}
        }
    }
}

/// Without `force`, it refuses what would cut off or renumber a running host, leave a leaf a quarter of its uplinks or
/// less, or reset more than one link.
pub fn admit(
    model: &Model,
    old: &Policy,
    lids: &Arc<LidMap>,
    mut new: Policy,
    force: bool,
) -> Result<Admitted, OperationError> {
    let fabric = &model.fabric;
    if !new.ports.is(&old.ports) {
        move_enabling_to_switches(fabric, &mut new)?;
        links::check_limits(fabric, old, &new).map_err(OperationError::Refused)?;
    }
    new.follow(old);
    new.validate_after(old).map_err(|error| OperationError::Invalid(error.to_string()))?;

    let (cut_off, changes) = (links::cut_off(fabric, old, &new), links::changes(fabric, old, &new));
    let resets = Vec::from_iter(links::resets(fabric, &changes).into_iter().map(|port| fabric.key(port)));
    let uplinks = uplinks::lessened(model, old, &new);
    if !force {
        if !cut_off.is_empty() {
            return Err(OperationError::WouldCutOff(cut_off));
        }
        if let Some(Uplinks { name, left, total, .. }) = uplinks.first().filter(|it| 4 * it.left <= it.total)
        {
            return Err(OperationError::Refused(format!(
                "this leaves \"{name}\" only {left} of its {total} uplinks; force it if that is meant"
            )));
        }
        refuse_renumbering(model, old, &new, lids)?;
        lanes::refuse_new_levels(model, old, &new)?;
        if resets.len() > 1 {
            return Err(OperationError::Refused(format!(
                "this takes {} links down for a moment, which breaks the connections that cross them; force it \
                 if that is meant",
                resets.len()
            )));
        }
    }
    let revocations = Revocations::between(model, old, &new);
    Ok(Admitted { policy: Arc::new(new), cut_off, uplinks, resets, deed: None, links: changes, revocations })
}

pub fn admit_reroute(model: &Model, policy: &Arc<Policy>, force: bool) -> Result<Admitted, OperationError> {
    if !force {
        lanes::refuse_reroute(model)?;
    }
    Ok(Admitted::unchanged(policy, Some(Deed::Reroute)))
}

pub fn admit_reset(
    model: &Model,
    policy: &Arc<Policy>,
    key: PortKey,
    force: bool,
) -> Result<Admitted, OperationError> {
    let fabric = &model.fabric;
    let port =
        fabric.find_port(key).ok_or_else(|| OperationError::NotFound(format!("there is no port {key}")))?;
    if fabric.port(port).peer.is_none() {
        return Err(OperationError::Refused(format!("{} has no link to reset", fabric.describe(port))));
    }
    // A link that is reset may not come back, so it is judged like one that is drained.
    let mut without = (**policy).clone();
    without.ports.entry(key).or_default().drained = true;
    let cut_off = links::cut_off(fabric, policy, &without);
    if !cut_off.is_empty() && !force {
        return Err(OperationError::WouldCutOff(cut_off));
    }
    let links = model.link(port).map(|end| (end, LinkChange::RESET)).into();
    Ok(Admitted { cut_off, resets: vec![key], links, ..Admitted::unchanged(policy, Some(Deed::Reset)) })
}

fn refuse_renumbering(
    model: &Model,
    old: &Policy,
    new: &Policy,
    map: &Arc<LidMap>,
) -> Result<(), OperationError> {
    if (old.lmc, old.lmc_on_switches, &old.pinned_lids) == (new.lmc, new.lmc_on_switches, &new.pinned_lids) {
        return Ok(());
    }
    let fabric = &model.fabric;
    let [before, after] =
        [old, new].map(|policy| lids::decided(map, &lids::allocation(model, policy, map, true)));
    let was_to_move = |port: PortId, wanted| {
        fabric.port(port).guid.and_then(|guid| before.get(&guid.into())).is_some_and(|it| it.base == wanted)
    };
    let moved = lids::changed(fabric, &after).filter(|&(port, live, wanted)| {
        live.base != wanted.base
            && lids::running_lids(fabric, port).is_some()
            && !was_to_move(port, wanted.base)
    });
    let moved: Vec<_> = moved.map(|(port, ..)| fabric.describe(port)).collect();
    if moved.is_empty() {
        return Ok(());
    }
    Err(OperationError::Refused(format!(
        "this gives running ports another LID, which breaks their connections: {}; force it if that is meant",
        name_some(&moved)
    )))
}

/// Only a switch's port can be enabled again from afar.
fn move_enabling_to_switches(fabric: &Fabric, policy: &mut Policy) -> Result<(), OperationError> {
    let named = policy.ports.iter().filter(|(_, settings)| settings.enabled.is_some());
    for port in named.filter_map(|(&key, _)| fabric.find_port(key)).collect::<Vec<_>>() {
        let refuse = |why| Err(OperationError::Refused(format!("{} {why}", fabric.describe(port))));
        if port.number == PortNumber::MANAGEMENT {
            return refuse(
                "is a switch's own port, which cannot be disabled or enabled; drain the switch instead",
            );
        }
        if !fabric.node(port.node).is_switch() {
            let Some(peer) = fabric.port(port).peer.filter(|peer| fabric.node(peer.node).is_switch()) else {
                return refuse("faces no switch, so nothing could enable it again");
            };
            let enabled = policy.ports.entry(fabric.key(port)).or_default().enabled.take();
            let facing = policy.ports.entry(fabric.key(peer)).or_default();
            *facing = PortSettings { enabled, far_end: Some(fabric.key(port)), ..facing.clone() };
        }
    }
    policy.ports.retain(|_, settings| !settings.is_empty());
    Ok(())
}
