//! One Set, as a value: what to send, and what the model holds afterwards.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use weft_fabric::{PortId, topology};
use weft_mad::{
    GuidBlock, Lid, MulticastBlock, PKeyBlock, PhysicalState, PortInfo, PortNumber, PortState, SlToVlTable,
    SmpData, SwitchInfo, VlArbitrationBlock,
};
use weft_port::{Failure, Request};
use weft_routing::{BlockWrite, Routing};

use super::{Block, LinkChange, Model, PORT_INFO, Part, PortWrite, SWITCH_INFO, Target, Topic, held};

/// A stage's writes may land in any order, and all before the next stage.
pub type Stages = Vec<Vec<(PortId, Write)>>;

/// It is kept small, since a cold start holds one for every forwarding block.
#[derive(Clone, Debug)]
pub enum Write {
    Port(Box<PortWrite>),
    Switch(Box<SwitchInfo>),
    /// Clears PortStateChange.
    ClearChange(Box<SwitchInfo>),
    PKeys(u16, Box<PKeyBlock>),
    Guids(u8, Box<GuidBlock>),
    /// For one input port of a switch or, with `None`, the table that is read back and stands for all.
    SlToVl(Option<PortNumber>, Box<SlToVlTable>),
    Arbitration(u8, Box<VlArbitrationBlock>),
    Linear(Arc<Routing>, BlockWrite),
    Multicast(u16, u8, Box<MulticastBlock>),
}

/// What ties a write to those of later stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chain {
    /// A port must give up a LID before another takes it.
    Lid(Lid),
    Lanes(PortId),
    /// Traffic must not be sent to a switch that is not ready for it.
    Linear(u16),
    /// Old routes that were not removed could deadlock with any new ones.
    AllRoutes,
    /// A branch that was not removed could close a loop with new ones.
    Multicast(u16),
}

impl Write {
    pub fn part(&self) -> Part {
        match *self {
            Self::Port(ref write) if write.changes_states() => Part::State,
            Self::Port(_) => Part::Settings,
            Self::Switch(_) | Self::ClearChange(_) => Part::SwitchInfo,
            Self::PKeys(block, _) => Part::Table(Block::PKeys(block)),
            Self::Guids(block, _) => Part::Guids(block),
            Self::SlToVl(..) => Part::Table(Block::SlToVl),
            Self::Arbitration(block, _) => Part::Table(Block::Arbitration(block)),
            Self::Linear(_, write) => Part::Table(Block::Linear(write.block)),
            Self::Multicast(block, position, _) => Part::Table(Block::Multicast(block, position)),
        }
    }

    /// The chains that must be whole before it is sent.
    pub fn awaits(&self, port: PortId) -> impl Iterator<Item = Chain> + use<> {
        let all_routes = matches!(self, Self::Linear(..)).then_some(Chain::AllRoutes);
        self.chain(port, |write| write.wanted.lid()).into_iter().chain(all_routes)
    }

    /// The chains that it breaks if it does not land.
    pub fn upholds(&self, port: PortId) -> impl Iterator<Item = Chain> + use<> {
        let is_awaited_by_all = matches!(self, Self::Linear(_, write) if write.is_awaited_by_all());
        let own = self.chain(port, |write| write.former_lid);
        own.into_iter().chain(is_awaited_by_all.then_some(Chain::AllRoutes))
    }

    fn chain(&self, port: PortId, lid: fn(&PortWrite) -> Lid) -> Option<Chain> {
        match *self {
            Self::Port(ref write) if write.former_lid != write.wanted.lid() => Some(Chain::Lid(lid(write))),
            Self::SlToVl(..) => Some(Chain::Lanes(port)),
            Self::Linear(_, write) => Some(Chain::Linear(write.block)),
            Self::Multicast(block, ..) => Some(Chain::Multicast(block)),
            _ => None,
        }
    }

    /// The same for two writes that ask for the same.
    pub fn fingerprint(&self) -> u64 {
        let data = match self {
            Self::Port(write) => {
                let (state, physical) = (write.payload.state(), write.payload.physical_state());
                SmpData::of(&PORT_INFO.only(write.wanted).with_state(state).with_physical_state(physical))
            }
            Self::Switch(info) | Self::ClearChange(info) => SmpData::of(&SWITCH_INFO.only(**info)),
            Self::PKeys(_, block) => SmpData::of(&**block),
            Self::Guids(_, block) => SmpData::of(&**block),
            Self::SlToVl(_, table) => SmpData::of(&**table),
            Self::Arbitration(_, block) => SmpData::of(&**block),
            Self::Linear(routing, write) => SmpData::of(&routing.contents(*write)),
            Self::Multicast(.., block) => SmpData::of(&**block),
        };
        FxBuildHasher.hash_one(data.0)
    }

    pub fn request(model: &Model, target: Target, port: PortId, write: &Self) -> Request {
        let modifier = match write.part() {
            Part::Settings | Part::State => model.port_modifier(port),
            Part::SwitchInfo => 0,
            Part::Guids(block) => block.into(),
            Part::Table(block) => block.modifier(model, port),
        };
        match write {
            Self::Port(write) => target.set(modifier, &write.payload),
            Self::Switch(info) | Self::ClearChange(info) => target.set(modifier, &**info),
            Self::PKeys(_, block) => target.set(modifier, &**block),
            Self::Guids(_, block) => target.set(modifier, &**block),
            Self::SlToVl(Some(input), table) => {
                target.set(SlToVlTable::modifier(*input, port.number), &**table)
            }
            Self::SlToVl(None, table) if model.maps_all_inputs_at_once(port) => {
                target.set(modifier | SlToVlTable::ALL_INPUTS, &**table)
            }
            Self::SlToVl(None, table) => target.set(modifier, &**table),
            Self::Arbitration(_, block) => target.set(modifier, &**block),
            Self::Linear(routing, write) => target.set(modifier, &routing.contents(*write)),
            Self::Multicast(.., block) => target.set(modifier, &**block),
        }
    }

    /// Takes the reply, which serves as the next read. Without one, the port may hold anything.
    pub fn record(self, model: &mut Model, port: PortId, reply: Result<SmpData, Failure>) {
        model.revisions.raise(Topic::Shown);
        let switch_info = || reply.ok().map(|data| data.read::<SwitchInfo>().with_possible_top());
        match self {
            Self::Port(write) => record_port(model, port, &write, reply.map(|data| data.read())),
            Self::Switch(sent) => {
                let Some(shown) = switch_info() else { return model.need(port).check = true };
                if shown.port_state_change() {
                    model.need(port).check = true;
                }
                if let Some(switch) = &mut model.fabric.node_mut(port.node).switch {
                    switch.info = Some(shown.with_port_state_change(false));
                    switch.acknowledged = SWITCH_INFO.acknowledged(*sent, shown);
                }
            }
            Self::ClearChange(_) => {
                let Some(shown) = switch_info() else { return };
                model.record_switch(port.node, shown.with_port_state_change(false), Topic::Shown);
                // The Set has hidden any reboot since SwitchInfo was read, and only the switch's LID still shows it.
                model.read_again(port);
                let numbers = model.fabric.node(port.node).port_numbers().skip(1);
                model.stale.extend(numbers.map(|number| port.node.port(number)));
            }
            table => table.record_table(model, port, reply.is_ok()),
        }
    }

    fn record_table(self, model: &mut Model, port: PortId, is_acknowledged: bool) {
        let node = model.fabric.node_mut(port.node);
        let port = &mut node.ports[port.number.index()];
        match (self, &mut node.switch) {
            (Self::PKeys(index, block), _) => {
                port.pkeys = port.pkeys.take().filter(|_| is_acknowledged);
                let slots = port.pkeys.iter_mut().flatten().skip(usize::from(index) * PKeyBlock::KEYS);
                slots.zip(block.keys()).for_each(|(slot, key)| *slot = key);
            }
            (Self::Guids(index, block), _) if is_acknowledged => {
                port.functions_mut().guid_blocks.insert(index, *block);
            }
            (Self::SlToVl(None, table), _) => port.sl_to_vl = is_acknowledged.then_some(*table),
            (Self::Arbitration(number, block), _) => {
                port.vl_arbitration.remove(&number);
                port.vl_arbitration.extend(is_acknowledged.then_some((number, *block)));
            }
            (Self::Linear(routing, write), Some(switch)) if is_acknowledged => {
                switch.linear.set_block(write.block, &routing.contents(write));
            }
            (Self::Linear(_, write), Some(switch)) => switch.linear.forget_block(write.block),
            (Self::Multicast(index, position, block), Some(switch)) => {
                switch.multicast.remove(&(index, position));
                switch.multicast.extend(is_acknowledged.then_some(((index, position), *block)));
            }
            _ => {}
        }
    }

    /// For a preview: records the reply of a port that takes all that it is given, and whose link trains at once.
    pub fn assume(self, model: &mut Model, port: PortId) {
        let reply = match &self {
            Self::Port(write) => {
                SmpData::of(&match (write.payload.state(), write.payload.physical_state()) {
                    (_, PhysicalState::DISABLED) => {
                        write.wanted.with_state(PortState::DOWN).with_physical_state(PhysicalState::DISABLED)
                    }
                    (PortState::DOWN, _) => return assume_reset(model, port),
                    (PortState::KEEP, PhysicalState::KEEP) => write.wanted,
                    (PortState::KEEP, physical) => write.wanted.with_physical_state(physical),
                    (state, _) => write.wanted.with_state(state),
                })
            }
            Self::Switch(info) | Self::ClearChange(info) => SmpData::of(&info.with_port_state_change(false)),
            _ => SmpData::EMPTY,
        };
        self.record(model, port, Ok(reply));
    }

    /// For people. `None` for the blocks that come by the thousand, which are only counted.
    pub fn describe(&self, model: &Model, port: PortId) -> Option<String> {
        Some(match self {
            Self::Port(write) => write.describe(&held(model.fabric.port(port))?),
            Self::PKeys(index, block) => {
                let keys: Vec<_> = block.keys().into_iter().filter(|key| !key.is_empty()).collect();
                format!("P_Key block {index} becomes {keys:?}")
            }
            Self::SlToVl(None, _) => "gets its SL-to-VL table".into(),
            Self::Arbitration(block, _) => format!("gets VL arbitration block {block}"),
            _ => return None,
        })
    }
}

impl Model {
    /// Whether one Set reaches the SL-to-VL tables of all of a switch's inputs.
    pub fn maps_all_inputs_at_once(&self, port: PortId) -> bool {
        self.fabric.node(port.node).switch_info().is_some_and(|info| info.optimized_sl_to_vl() & 1 != 0)
    }
}

fn record_port(model: &mut Model, port: PortId, write: &PortWrite, reply: Result<PortInfo, Failure>) {
    let key = model.fabric.key(port);
    if write.retrains {
        model.pending.links.insert(key, LinkChange::RESET);
    }
    if write.payload.physical_state() != PhysicalState::KEEP {
        record_switching(model, port, reply.err());
    }
    let Ok(shown) = reply.map(|shown| shown.with_client_reregister(false)) else {
        model.recent.fresh.remove(&port);
        return model.read_again(port);
    };
    if write.payload.client_reregister() {
        model.pending.reregister.remove(&key);
    }
    // A host cannot send a trap about a name that it took while its link was in Init.
    if write.payload.state() == PortState::ACTIVE && !model.fabric.node(port.node).is_switch() {
        model.need(port).description = true;
    }
    if model.record_port(port, shown, Topic::Shown) {
        model.probe_again(port);
    }
    model.fabric.port_mut(port).acknowledged = PORT_INFO.acknowledged(write.wanted, shown).map(Box::new);
}

/// After a Set that resets, disables or enables the link at `port`.
fn record_switching(model: &mut Model, port: PortId, failure: Option<Failure>) {
    if matches!(failure, Some(Failure::Refused(_))) {
        return;
    }
    let link = model.link(port);
    if link[0] != link[1] {
        model.flaps.excuse(link);
    }
    // A port that resets may well lose its answer. Only on a link that was up does the next read tell.
    let may_have_missed = failure.is_some() && model.fabric.port(port).state() > Some(PortState::INIT);
    for key in link {
        match model.pending.links.get_mut(&key) {
            Some(change) if may_have_missed => change.is_sent = true,
            _ => drop(model.pending.links.remove(&key)),
        }
        if let Some(end) = model.fabric.find_port(key).filter(|&end| model.is_exit(end)) {
            model.recent.proven.remove(&end);
            model.read_again(end);
        }
    }
}

fn assume_reset(model: &mut Model, port: PortId) {
    let rate = model.fabric.best_rate(port);
    for end in [Some(port), model.fabric.port(port).peer].into_iter().flatten() {
        model.pending.links.remove(&model.fabric.key(end));
        // P_Keys are read again after a fall, and are then found as they were.
        let pkeys = model.fabric.port_mut(end).pkeys.take();
        model.forget_port_tables(end);
        let end = model.fabric.port_mut(end);
        let train = |info: PortInfo| match rate {
            Some((width, speed)) => topology::trained(info, width, speed),
            None => info.with_state(PortState::INIT),
        };
        (end.pkeys, end.info) = (pkeys, end.info.map(train));
    }
}
