//! Agents that mishandle chosen SMPs.

use weft_fabric::{NodeId, PortId};
use weft_mad::{AttributeId, Method, PortInfo, Smp, SmpData, Status};

use crate::Simulator;
use crate::state::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    /// Changes nothing, and answers with this status. It is not listed in `refusals`, since the SM is not at fault.
    Refuse(Status),
    /// Changes nothing, and answers with success and the old value.
    Ignore,
    /// Changes nothing, and does not answer.
    Drop,
    /// Does as it is asked, and does not answer.
    LoseAnswer,
}

type Condition = Box<dyn FnMut(u32, SmpData) -> bool + Send>;

/// Which SMPs one node mishandles, and how. It outlasts a reboot.
pub struct Fault {
    node: NodeId,
    method: Method,
    attribute: AttributeId,
    reaction: Reaction,
    conditions: Vec<Condition>,
    hits: u64,
    most_hits: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultId(usize);

impl Fault {
    pub fn sets(node: NodeId, attribute: AttributeId, reaction: Reaction) -> Self {
        let conditions = Vec::new();
        Self { node, method: Method::SET, attribute, reaction, conditions, hits: 0, most_hits: u64::MAX }
    }

    pub fn gets(node: NodeId, attribute: AttributeId, reaction: Reaction) -> Self {
        Self { method: Method::GET, ..Self::sets(node, attribute, reaction) }
    }

    /// Only for one port or block. PortInfo's bit 31 does not count.
    #[must_use]
    pub fn modifier(self, wanted: u32) -> Self {
        let ignored =
            if self.attribute == AttributeId::PORT_INFO { PortInfo::EXTENDED_SPEEDS_MODIFIER } else { 0 };
        self.when(move |modifier, _| modifier & !ignored == wanted)
    }

    /// Only where `condition` holds for the modifier and the payload. It must not call the simulator.
    #[must_use]
    pub fn when(mut self, condition: impl FnMut(u32, SmpData) -> bool + Send + 'static) -> Self {
        self.conditions.push(Box::new(condition));
        self
    }

    /// Only the first `count` times. Each retry is another time.
    #[must_use]
    pub fn times(self, count: u64) -> Self {
        Self { most_hits: count, ..self }
    }

    fn strikes(&mut self, node: NodeId, smp: &Smp) -> bool {
        let header = smp.header();
        let strikes = (node, header.method(), header.attribute()) == (self.node, self.method, self.attribute)
            && self.hits < self.most_hits
            && self.conditions.iter_mut().all(|holds| holds(header.modifier(), smp.data()));
        self.hits += u64::from(strikes);
        strikes
    }
}

impl Simulator {
    /// Where several faults fit an SMP, the oldest decides.
    pub fn inject(&self, fault: Fault) -> FaultId {
        self.change(|state| {
            state.faults.push(fault);
            FaultId(state.faults.len() - 1)
        })
    }

    pub fn mend(&self, fault: FaultId) {
        self.change(|state| state.faults[fault.0].most_hits = 0);
    }

    /// How many SMPs the fault has struck.
    pub fn hits(&self, fault: FaultId) -> u64 {
        self.read(|state| state.faults[fault.0].hits)
    }
}

impl State {
    pub fn reaction_to(&mut self, port: PortId, smp: &Smp) -> Option<Reaction> {
        self.faults.iter_mut().find_map(|fault| fault.strikes(port.node, smp).then_some(fault.reaction))
    }
}
