//! Which blocks of tables to read, and how the answers go into the model.

use std::collections::BTreeMap;

use weft_fabric::tables::{pkeys, qos};
use weft_fabric::{Node, Policy, PortId};
use weft_mad::{
    Lid, LinearBlock, MulticastBlock, PKey, PKeyBlock, PortNumber, PortState, SlToVlTable, SmpData,
    VlArbitrationBlock,
};
use weft_port::Request;

use super::{Model, Target, Topic};

/// The input port whose SL-to-VL table stands for all of a switch's.
pub const SAMPLE_INPUT: PortNumber = PortNumber(1);

/// One SMP's worth of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Block {
    PKeys(u16),
    SlToVl,
    Arbitration(u8),
    Linear(u16),
    Multicast(u16, u8),
}

impl Block {
    pub fn modifier(self, model: &Model, port: PortId) -> u32 {
        let is_switch = model.fabric.node(port.node).is_switch();
        match self {
            Self::PKeys(block) => {
                PKeyBlock::modifier(if is_switch { port.number } else { PortNumber(0) }, block)
            }
            Self::SlToVl if is_switch => SlToVlTable::modifier(SAMPLE_INPUT, port.number),
            Self::SlToVl => 0,
            Self::Arbitration(block) => VlArbitrationBlock::modifier(block, port.number),
            Self::Linear(block) => block.into(),
            Self::Multicast(block, position) => MulticastBlock::modifier(block, position),
        }
    }

    pub fn get(model: &Model, target: Target, port: PortId, block: &Self) -> Request {
        let modifier = block.modifier(model, port);
        match block {
            Self::PKeys(_) => target.get::<PKeyBlock>(modifier),
            Self::SlToVl => target.get::<SlToVlTable>(modifier),
            Self::Arbitration(_) => target.get::<VlArbitrationBlock>(modifier),
            Self::Linear(_) => target.get::<LinearBlock>(modifier),
            Self::Multicast(..) => target.get::<MulticastBlock>(modifier),
        }
    }
}

/// The P_Key, QoS and unicast blocks that are unknown, audited or went unanswered, interleaved across nodes.
pub fn wanted(model: &Model, policy: &Policy) -> Vec<(PortId, Block)> {
    let fabric = &model.fabric;
    let mut keyed = pkeys::ports_to_read(fabric, policy);
    let mut blocks = Vec::new();
    for (port, block) in
        model.pending.unread().filter_map(|(key, block)| Some((fabric.find_port(key)?, block)))
    {
        match block {
            _ if fabric.port(fabric.end_port_of(port)).guid.is_none() => {}
            Block::PKeys(_) => keyed.push(port),
            block => blocks.push((port, block)),
        }
    }
    for (id, node) in fabric.nodes() {
        let is_audited = model.audited.contains(&id);
        for number in node.port_numbers().filter(|_| is_audited || policy.lane_tables().is_some()) {
            let (id, port) = (id.port(number), &node.ports[number.index()]);
            keyed.extend((is_audited && port.pkeys.is_some()).then_some(id));
            // A port that is not yet in use is written without being read.
            if port.state() == Some(PortState::ACTIVE) {
                let lanes =
                    qos::sl_to_vl(fabric, policy, id).filter(|_| is_audited || port.sl_to_vl.is_none());
                blocks.extend(lanes.map(|_| (id, Block::SlToVl)));
                let numbers = qos::vl_arbitration(fabric, policy, id).into_iter().map(|(number, _)| number);
                let unknown =
                    numbers.filter(|number| is_audited || !port.vl_arbitration.contains_key(number));
                blocks.extend(unknown.map(|number| (id, Block::Arbitration(number))));
            }
        }
        let Some(switch) = &node.switch else { continue };
        let port = id.port(PortNumber::MANAGEMENT);
        let count = linear_blocks_in_use(node);
        if is_audited || !switch.linear.is_whole() || switch.linear.block_count() < count {
            let unknown = (0..count).filter(|&block| is_audited || switch.linear.block(block).is_none());
            blocks.extend(unknown.map(|block| (port, Block::Linear(block))));
        }
        let known = switch.multicast.keys().filter(|_| is_audited);
        blocks.extend(known.map(|&(block, position)| (port, Block::Multicast(block, position))));
    }
    for port in keyed {
        let count = fabric.node(port.node).pkey_capacity(port.number).div_ceil(PKeyBlock::KEYS);
        blocks.extend((0..count as u16).map(|block| (port, Block::PKeys(block))));
    }
    blocks.sort_by_key(|&(port, block)| (block, port.number, port.node));
    blocks.dedup();
    blocks
}

/// A switch that was never programmed has none.
fn linear_blocks_in_use(node: &Node) -> u16 {
    let Some(info) = node.switch_info().filter(|info| info.linear_fdb_top() != Lid::NONE) else { return 0 };
    let lids = (info.linear_fdb_top().min(Lid::LAST_UNICAST).0 + 1).min(info.linear_fdb_cap());
    lids.div_ceil(LinearBlock::LIDS as u16)
}

/// The multicast blocks up to `top` that are unknown, interleaved across switches.
pub fn wanted_multicast(model: &Model, top: Lid) -> Vec<(PortId, Block)> {
    let mlids = top.0.saturating_sub(Lid::FIRST_MULTICAST.0 - 1);
    let mut blocks = Vec::new();
    for (id, node) in model.fabric.switches() {
        let (Some(switch), Some(info)) = (&node.switch, node.switch_info()) else { continue };
        for block in 0..mlids.min(info.multicast_fdb_cap()).div_ceil(MulticastBlock::MLIDS as u16) {
            let positions = 0..=node.info.port_count() / MulticastBlock::PORTS as u8;
            let unknown = positions.filter(|&position| !switch.multicast.contains_key(&(block, position)));
            blocks.extend(
                unknown.map(|position| (id.port(PortNumber::MANAGEMENT), Block::Multicast(block, position))),
            );
        }
    }
    blocks.sort_by_key(|&(_, block)| block);
    blocks
}

/// Puts answers into the model. A node is touched only where it differs, so that snapshots go on sharing it.
#[derive(Default)]
pub struct Recorder {
    /// A P_Key table counts as known only when all of its blocks are.
    partial: BTreeMap<PortId, BTreeMap<u16, PKeyBlock>>,
}

impl Recorder {
    pub fn record(&mut self, model: &mut Model, id: PortId, block: Block, data: SmpData) {
        let (node, port) = (model.fabric.node(id.node), model.fabric.port(id));
        let switch = node.switch.as_ref();
        match block {
            Block::PKeys(index) => {
                let capacity = node.pkey_capacity(id.number);
                let blocks = self.partial.entry(id).or_default();
                blocks.insert(index, data.read());
                if blocks.len() * PKeyBlock::KEYS < capacity {
                    return;
                }
                let keys: Box<[PKey]> = blocks.values().flat_map(PKeyBlock::keys).take(capacity).collect();
                self.partial.remove(&id);
                if port.pkeys.as_ref() == Some(&keys) {
                    return;
                }
                model.fabric.port_mut(id).pkeys = Some(keys);
            }
            Block::SlToVl if port.sl_to_vl != Some(data.read()) => {
                model.fabric.port_mut(id).sl_to_vl = Some(data.read())
            }
            Block::Arbitration(index) if port.vl_arbitration.get(&index) != Some(&data.read()) => {
                model.fabric.port_mut(id).vl_arbitration.insert(index, data.read());
            }
            Block::Linear(index)
                if switch.and_then(|switch| switch.linear.block(index)) != Some(data.read()) =>
            {
                if let Some(switch) = &mut model.fabric.node_mut(id.node).switch {
                    switch.linear.set_block(index, &data.read());
                }
                return model.revisions.raise(Topic::Unicast);
            }
            Block::Multicast(index, position)
                if switch.and_then(|switch| switch.multicast.get(&(index, position)))
                    != Some(&data.read()) =>
            {
                if let Some(switch) = &mut model.fabric.node_mut(id.node).switch {
                    switch.multicast.insert((index, position), data.read());
                }
                return model.revisions.raise(Topic::Multicast);
            }
            _ => return,
        }
        model.revisions.raise(Topic::Other);
    }
}
