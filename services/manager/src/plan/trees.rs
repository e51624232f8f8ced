//! Multicast tables: the trees of the groups that have changed.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use weft_fabric::PortId;
use weft_mad::{Lid, MulticastBlock, PortGuid, PortNumber};
use weft_routing::multicast;

use super::{Flow, Inputs, Phase, Planned};
use crate::model::{Block, Model, Part, Trees, Write, tables};

pub const BLOCKS: Phase = Phase {
    name: "writing multicast trees",
    is_due: |model, _| has_work(model),
    reads: |model, inputs| tables::wanted_multicast(model, top(model, &inputs.registry.multicast_members())),
    plan,
    is_heavy: true,
};

type Members = BTreeMap<Lid, Vec<PortGuid>>;

pub fn has_work(model: &Model) -> bool {
    model.trees.basis != Some(basis(model)) || !model.trees.stale.is_empty()
}

fn basis(model: &Model) -> [u64; 3] {
    [model.revisions.cables, model.revisions.unicast, model.revisions.multicast]
}

fn plan(model: &Model, inputs: &Inputs) -> Planned {
    let (fabric, members) = (&model.fabric, inputs.registry.multicast_members());
    let top = top(model, &members);
    // A block that could not be read is written whole, so each of its groups needs its tree.
    let are_all_stale = model.trees.basis != Some(basis(model))
        || model.trees.top != Some(top)
        || !tables::wanted_multicast(model, top).is_empty();
    let is_stale = |mlid: &Lid| are_all_stale || model.trees.stale.contains(mlid);
    let stale: Vec<Lid> = (Lid::FIRST_MULTICAST.0..=top.0).map(Lid).filter(is_stale).collect();

    let mut stages = Vec::new();
    if !stale.is_empty() {
        let ports: FxHashMap<PortGuid, PortId> =
            fabric.addressed_ports().filter_map(|(id, port)| Some((port.guid?, id))).collect();
        let present =
            |mlid| members.get(&mlid).into_iter().flatten().filter_map(|guid| ports.get(guid).copied());
        let groups = stale.into_iter().map(|mlid| (mlid, present(mlid).collect())).collect();
        let plan =
            if model.routed.levels.is_empty() { multicast::plan } else { multicast::plan_from_one_root };
        for stage in plan(fabric, &model.routed.avoid, &groups, top) {
            let writes = stage.into_iter().map(|(switch, (index, position), block)| {
                (switch.port(PortNumber::MANAGEMENT), Write::Multicast(index, position, Box::new(block)))
            });
            stages.push(writes.collect());
        }
    }
    Planned::new(stages).then(move |model, _| {
        let is_tree = |part| matches!(part, Part::Table(Block::Multicast(..)));
        let mut switches =
            model.fabric.switches().map(|(id, _)| model.fabric.key(id.port(PortNumber::MANAGEMENT)));
        let has_failed = switches.any(|switch| model.pending.failures(switch).any(|(part, _)| is_tree(part)));
        drop(switches);
        model.trees =
            Trees { basis: (!has_failed).then(|| basis(model)), stale: BTreeSet::new(), top: Some(top) };
        Flow::Continue
    })
}

/// The highest MLID to forward. It never falls, so that the trees of groups that have gone are taken down.
fn top(model: &Model, members: &Members) -> Lid {
    let in_use = members.iter().filter(|(_, ports)| !ports.is_empty()).map(|(&mlid, _)| mlid).next_back();
    in_use.max(model.trees.top.or_else(|| highest_known_tree(model))).unwrap_or(Lid::LAST_UNICAST)
}

fn highest_known_tree(model: &Model) -> Option<Lid> {
    let switches = model.fabric.switches().filter_map(|(_, node)| node.switch.as_ref());
    let last = switches.flat_map(|switch| &switch.multicast).filter_map(|(&(index, _), block)| {
        let offset = block.masks().iter().rposition(|&mask| mask != 0)?;
        Lid::FIRST_MULTICAST.0.checked_add(index * MulticastBlock::MLIDS as u16 + offset as u16)
    });
    last.max().map(Lid)
}
