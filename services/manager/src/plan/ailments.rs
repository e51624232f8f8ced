//! Cables that their counters speak against: which of them routes avoid, and how they are told of.

use std::collections::{BTreeMap, BTreeSet};

use weft_fabric::{Fabric, NodeId, PortId};

use crate::model::Model;
use crate::values::counters::{Ailment, AilmentKind};
use crate::values::report::{Problem, ProblemKind};

/// Routes avoid one in this many of the cables between switches, or `ALWAYS_AFFORDED` if that is more.
const FABRIC_SHARE: usize = 200;
const ALWAYS_AFFORDED: usize = 10;
/// And one in this many of the cables from one switch to others, or one.
const SWITCH_SHARE: usize = 4;

fn present(model: &Model) -> impl Iterator<Item = (&Ailment, [PortId; 2])> {
    let fabric = &model.fabric;
    model.ailments.iter().filter_map(|ailment| {
        let [near, far] = [fabric.find_port(ailment.ends[0])?, fabric.find_port(ailment.ends[1])?];
        (fabric.port(near).peer == Some(far)).then_some((ailment, [near, far]))
    })
}

fn joins_switches(fabric: &Fabric, ends: [PortId; 2]) -> bool {
    ends.iter().all(|end| fabric.node(end.node).is_switch())
}

/// One end of each damaged cable that routes are to avoid, beside the `shunned`. The oldest come first, so that a new
/// one moves no other. With the shunned, a switch loses half of its cables to other switches at most.
pub fn avoided(model: &Model, shunned: &BTreeSet<PortId>) -> Vec<PortId> {
    let fabric = &model.fabric;
    let is_shunned = |ends: [PortId; 2]| {
        ends.iter().any(|&end| shunned.contains(&end) || shunned.contains(&fabric.end_port_of(end)))
    };
    let trunks_of = |id: NodeId| {
        let links = fabric
            .node(id)
            .port_numbers()
            .filter_map(move |it| Some([id.port(it), fabric.port(id.port(it)).peer?]));
        links.filter(|&ends| joins_switches(fabric, ends))
    };
    let damaged =
        present(model).filter(|(ailment, _)| ailment.kind == AilmentKind::Damage).map(|(_, ends)| ends);
    let mut damaged = damaged.filter(|&ends| joins_switches(fabric, ends) && !is_shunned(ends)).peekable();
    let trunks = damaged
        .peek()
        .map_or(0, |_| fabric.switches().map(|(id, _)| trunks_of(id).count()).sum::<usize>() / 2);

    let mut spent = BTreeMap::<NodeId, usize>::new();
    let affordable = damaged.filter(|ends| {
        let can_afford = ends.iter().all(|end| {
            let (all, out) =
                (trunks_of(end.node).count(), trunks_of(end.node).filter(|&it| is_shunned(it)).count());
            let avoided = spent.get(&end.node).copied().unwrap_or(0) + 1;
            avoided <= (all / SWITCH_SHARE).max(1) && 2 * (avoided + out) <= all
        });
        ends.iter().filter(|_| can_afford).for_each(|end| *spent.entry(end.node).or_default() += 1);
        can_afford
    });
    affordable.map(|[near, _]| near).take(ALWAYS_AFFORDED.max(trunks / FABRIC_SHARE)).collect()
}

pub fn problems(model: &Model) -> impl Iterator<Item = Problem> {
    let fabric = &model.fabric;
    present(model).map(move |(Ailment { kind, evidence, .. }, ends @ [near, _])| {
        let [from, to] = ends.map(|end| fabric.describe(end));
        if *kind == AilmentKind::Congestion {
            let message = format!(
                "{from} has dropped {evidence} on their way to {to}, and the cable is sound; look for a host that is \
                 stuck or overloaded with `weft paths --through {}`",
                fabric.key(near)
            );
            return Problem::at(fabric, near, ProblemKind::CongestedLink, message);
        }
        let is_avoided = ends.iter().flat_map(|&end| [end, fabric.end_port_of(end)]).any(|it| model.routed.avoid.contains(&it));
        let routes = match (joins_switches(fabric, ends), is_avoided) {
            (false, _) => "",
            (true, true) => "; routes avoid it where they can",
            (true, false) => "; routes still use it, unless you drain it",
        };
        let message = format!("the cable from {from} to {to} is failing, with {evidence}{routes}; reseat, clean or replace it");
        Problem::at(fabric, near, ProblemKind::FailingLink, message)
    })
}
