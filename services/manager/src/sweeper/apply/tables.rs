//! Writes P_Key and QoS tables.

use std::collections::BTreeMap;

use weft_fabric::tables::{pkeys, qos};
use weft_fabric::{Fabric, Policy, PortId};
use weft_mad::{PKeyBlock, PortNumber, SlToVlTable, SmpData, VlArbitrationBlock};

use crate::sweeper::Sweeper;
use crate::sweeper::observe::tables::{Block, SAMPLE_INPUT};
use crate::sweeper::view::{Target, View};
use crate::sweeper::wire::Halt;
use crate::values::report::{Problem, ProblemKind};

/// The QoS tables that differ from policy, interleaved across nodes.
#[derive(Default)]
pub struct QosWrites {
    pub mappings: Vec<(PortId, SlToVlTable)>,
    pub arbitration: Vec<(PortId, (u8, VlArbitrationBlock))>,
}

impl QosWrites {
    pub fn new(fabric: &Fabric, policy: &Policy) -> Self {
        let mut writes = Self::default();
        if policy.qos.is_none() {
            return writes;
        }
        for (id, port) in fabric.ports() {
            let mapping = qos::sl_to_vl(fabric, policy, id).filter(|&wanted| port.sl_to_vl != Some(wanted));
            writes.mappings.extend(mapping.map(|wanted| (id, wanted)));
            let blocks = qos::vl_arbitration(fabric, policy, id).into_iter();
            let differing = blocks.filter(|(number, wanted)| port.vl_arbitration.get(number) != Some(wanted));
            writes.arbitration.extend(differing.map(|block| (id, block)));
        }
        writes.arbitration.sort_by_key(|&(port, _)| port.number);
        writes.mappings.sort_by_key(|&(port, _)| port.number);
        writes
    }
}

impl Sweeper {
    /// Returns the enforcement bits to set, now that the tables hold what they enforce.
    pub(super) async fn write_pkeys(&mut self) -> Result<BTreeMap<PortId, (bool, bool)>, Halt> {
        let pkeys::Plan { writes, mut enforce, problems } = pkeys::plan(&self.view.fabric, &self.policy);
        self.leftovers
            .problems
            .extend(problems.into_iter().map(|it| partition_problem(&self.view.fabric, it)));
        let items = writes.iter().map(|&(port, index, block)| (port, (index, block))).collect();
        let request = |view: &View, target: Target, port, &(index, block): &(u16, PKeyBlock)| {
            target.set(Block::PKeys(index).modifier(view, port), &block)
        };
        let settle = |view: &mut View, port, (index, block): (u16, PKeyBlock), reply: Option<SmpData>| {
            let table = &mut view.fabric.port_mut(port).pkeys;
            *table = table.take().filter(|_| reply.is_some());
            let slots = table.iter_mut().flatten().skip(usize::from(index) * PKeyBlock::KEYS);
            slots.zip(block.keys()).for_each(|(slot, key)| *slot = key);
        };
        let is_whole = self.write("writing partitions", items, request, settle).await?;

        // A port whose keys may be wider than its policy is not brought up.
        let fabric = &self.view.fabric;
        let unknown = pkeys::ports_to_read(fabric, &self.policy)
            .into_iter()
            .filter(|_| self.policy.manages_partitions());
        let unwritten = (!is_whole).then(|| pkeys::plan(fabric, &self.policy).writes).into_iter().flatten();
        for port in unknown.chain(unwritten.map(|(port, ..)| port)) {
            enforce.remove(&port);
            self.leftovers.unready.insert(port);
        }
        Ok(enforce)
    }

    pub(super) async fn write_qos(&mut self) -> Result<(), Halt> {
        let QosWrites { mappings, arbitration } = QosWrites::new(&self.view.fabric, &self.policy);
        self.write_mappings(mappings).await?;

        let request = |_: &View, target: Target, port: PortId, (number, block): &(u8, VlArbitrationBlock)| {
            target.set(VlArbitrationBlock::modifier(*number, port.number), block)
        };
        let settle = |view: &mut View, port, (number, block), reply: Option<SmpData>| {
            let blocks = &mut view.fabric.port_mut(port).vl_arbitration;
            blocks.remove(&number);
            blocks.extend(reply.map(|_| (number, block)));
        };
        self.write("writing QoS tables", arbitration, request, settle).await.map(drop)
    }

    /// The table that is read back stands for all of a port's inputs, so it is written last.
    async fn write_mappings(&mut self, mut mappings: Vec<(PortId, SlToVlTable)>) -> Result<(), Halt> {
        let mut unwritten = BTreeMap::new();
        let mut items = Vec::new();
        for &(port, table) in &mappings {
            let inputs = other_inputs(&self.view.fabric, port);
            unwritten.insert(port, inputs.len());
            items.extend(
                inputs.into_iter().map(|input| (port, (SlToVlTable::modifier(input, port.number), table))),
            );
        }
        let count = |_: &mut View, port, _, reply: Option<SmpData>| {
            unwritten.entry(port).and_modify(|left| *left -= usize::from(reply.is_some()));
        };
        let request = |_: &View, target: Target, _, (modifier, table): &(u32, SlToVlTable)| {
            target.set(*modifier, table)
        };
        self.write("writing QoS tables", items, request, count).await?;

        mappings.retain(|(port, _)| unwritten[port] == 0);
        let request = |view: &View, target: Target, port: PortId, table: &SlToVlTable| {
            let all = if is_optimized(&view.fabric, port) { SlToVlTable::ALL_INPUTS } else { 0 };
            target.set(Block::SlToVl.modifier(view, port) | all, table)
        };
        let settle = |view: &mut View, port, table, reply: Option<SmpData>| {
            view.fabric.port_mut(port).sl_to_vl = reply.map(|_| table);
        };
        self.write("writing QoS tables", mappings, request, settle).await.map(drop)
    }
}

pub fn partition_problem(fabric: &Fabric, problem: pkeys::Problem) -> Problem {
    Problem { kind: ProblemKind::Partitions, port: Some(fabric.key(problem.port)), message: problem.message }
}

/// Whether one Set reaches the tables of all of a switch's inputs.
fn is_optimized(fabric: &Fabric, port: PortId) -> bool {
    fabric.node(port.node).switch_info().is_some_and(|info| info.optimized_sl_to_vl() & 1 != 0)
}

/// The inputs that need a Set of their own, beside the sample.
fn other_inputs(fabric: &Fabric, port: PortId) -> Vec<PortNumber> {
    let node = fabric.node(port.node);
    let needs_each = node.is_switch() && !is_optimized(fabric, port);
    node.port_numbers().filter(|&input| needs_each && input != SAMPLE_INPUT).collect()
}
