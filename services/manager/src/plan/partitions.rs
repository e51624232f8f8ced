//! P_Key tables.

use std::collections::BTreeSet;

use weft_fabric::PortId;
use weft_fabric::tables::pkeys;
use weft_mad::PKeyBlock;

use super::revocations::{narrow, widest};
use super::{Findings, Flow, Inputs, Phase, Planned};
use crate::model::{Block, Model, Part, Why, Write};
use crate::values::report::{Problem, ProblemKind};

pub const PKEYS: Phase = Phase::new("writing partitions", plan);

/// More than these are counted and not named, so that one bad change does not bury the status.
const NAMED_PROBLEMS: usize = 20;

fn plan(model: &Model, inputs: &Inputs) -> Planned {
    let (fabric, policy) = (&model.fabric, &inputs.policy);
    let pkeys::Plan { mut writes, mut enforce, problems } = pkeys::plan(fabric, policy);
    let (held, restoring) = keep_held_tables(model);
    writes.retain(|(port, ..)| !held.contains(port));
    enforce.retain(|port, _| !held.contains(port));
    let writes = writes.into_iter().chain(restoring);
    let stage = writes.map(|(port, index, block)| (port, Write::PKeys(index, Box::new(block)))).collect();
    let unknown = if policy.manages_partitions() { pkeys::ports_to_read(fabric, policy) } else { Vec::new() };

    // A port whose keys may be wider than its policy is not brought up, and a table that may be wrong is not enforced.
    let planned = Planned { findings: findings(model, problems), ..Planned::new(vec![stage]) };
    planned.then(move |model, inputs| {
        let has_failed =
            |model: &Model, port| model.pending.failures(model.fabric.key(port)).any(|it| it.0.is_pkeys());
        for port in unknown {
            if !has_failed(model, port) {
                model.pending.fail(model.fabric.key(port), Part::Table(Block::PKeys(0)), 0, Why::Unread);
            }
        }
        enforce.retain(|&port, _| !has_failed(model, port));
        inputs.enforce = enforce;
        Flow::Continue
    })
}

/// The held ports with their switch ports, and the writes that take revoked keys from them, or give a rebooted port
/// its table back.
fn keep_held_tables(model: &Model) -> (BTreeSet<PortId>, Vec<(PortId, u16, PKeyBlock)>) {
    let (fabric, mut held, mut writes) = (&model.fabric, BTreeSet::new(), Vec::new());
    for (&key, hold) in &model.pending.holds {
        let Some((port, found)) = fabric.find_port(key).zip(hold.pkeys.as_deref()) else { continue };
        let present = |port| fabric.port(port).pkeys.as_deref().unwrap_or_default();
        let guard = fabric.port(port).peer.map(|guard| {
            let mut table = present(guard).to_vec();
            hold.revoked.iter().for_each(|&base| narrow(&mut table, base, widest(found, base)));
            (guard, table)
        });
        for (port, wanted) in [(port, found.to_vec())].into_iter().chain(guard) {
            held.insert(port);
            let blocks = present(port).chunks(PKeyBlock::KEYS).zip(wanted.chunks(PKeyBlock::KEYS)).zip(0..);
            let differing = blocks.filter(|((present, wanted), _)| present != wanted);
            writes.extend(differing.map(|((_, wanted), index)| (port, index, PKeyBlock::new(wanted))));
        }
    }
    (held, writes)
}

fn findings(model: &Model, found: Vec<pkeys::Problem>) -> Findings {
    let fabric = &model.fabric;
    let named = found.iter().take(NAMED_PROBLEMS);
    let mut problems: Vec<_> =
        named.map(|it| Problem::at(fabric, it.port, ProblemKind::Partitions, it.message.clone())).collect();
    if let unnamed @ 1.. = found.len() - problems.len() {
        let message = format!("{unnamed} more ports have problems with their P_Keys");
        problems.push(Problem::general(ProblemKind::Partitions, message));
    }
    let shortfalls = found.into_iter().map(|it| (fabric.key(it.port), it.lacks, it.message));
    Findings { problems, shortfalls: shortfalls.filter(|(_, lacks, _)| !lacks.is_empty()).collect() }
}
