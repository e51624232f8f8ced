//! One SMP to send, in the small form in which it waits.

use std::time::Duration;

use weft_mad::{
    Attribute, AttributeId, DirectedRoute, Exit, Lid, MKey, Method, NodeGuid, NodeInfo, PhysicalState,
    PortGuid, PortInfo, PortState, Smp, SmpData,
};

use super::schedule::Recipient;
use crate::Packet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Route(DirectedRoute),
    Lid(Lid),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    pub exit: Exit,
    pub is_new: bool,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub(super) target: Target,
    pub(super) node: Option<NodeGuid>,
    pub(super) owner: Option<PortGuid>,
    pub(super) probe: Option<Probe>,
    pub(super) method: Method,
    pub(super) attribute: AttributeId,
    pub(super) modifier: u32,
    pub(super) data: Option<Box<SmpData>>,
    pub(super) retries: Option<u8>,
    timeout_ms: Option<u16>,
}

impl Request {
    /// `node` is the one at the end of `route`. The requests for which it is not known yet share one node's limit.
    pub fn get<A: Attribute>(route: DirectedRoute, node: Option<NodeGuid>, modifier: u32) -> Self {
        Self {
            target: Target::Route(route),
            node,
            owner: None,
            probe: None,
            method: Method::GET,
            attribute: A::ID,
            modifier,
            data: None,
            retries: None,
            timeout_ms: None,
        }
    }

    pub fn set<A: Attribute>(route: DirectedRoute, node: Option<NodeGuid>, modifier: u32, value: &A) -> Self {
        Self { method: Method::SET, ..Self::get::<A>(route, node, modifier).with_payload(value) }
    }

    /// A Get of SMInfo carries the asker's own.
    #[must_use]
    pub fn with_payload<A: Attribute>(self, value: &A) -> Self {
        Self { data: Some(Box::new(SmpData::of(value))), ..self }
    }

    /// Names the end port that will check the M_Key. The worker's own port needs no naming.
    #[must_use]
    pub fn for_port(self, owner: Option<PortGuid>) -> Self {
        Self { owner, ..self }
    }

    /// For a Get of NodeInfo that is to find out who is behind `exit`. `is_new`: the link is not in use yet.
    #[must_use]
    pub fn beyond(self, exit: Exit, is_new: bool) -> Self {
        Self { probe: Some(Probe { exit, is_new }), ..self }
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(&self.target, Target::Route(route) if route.hops().is_empty())
    }

    /// Goes by the forwarding tables to `lid`, not by its route.
    #[must_use]
    pub fn by_lid(self, lid: Lid) -> Self {
        Self { target: Target::Lid(lid), ..self }
    }

    #[must_use]
    pub fn with_retries(self, retries: u8) -> Self {
        Self { retries: Some(retries), ..self }
    }

    /// For each attempt, up to a minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(timeout.as_millis().clamp(1, 60_000) as u16), ..self }
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        self.timeout_ms.map(|milliseconds| Duration::from_millis(milliseconds.into()))
    }

    /// Whether the node itself answers, and not a subnet manager that runs there.
    pub(super) fn is_for_agent(&self) -> bool {
        self.attribute != AttributeId::SM_INFO
    }

    pub(super) fn recipient(&self) -> Option<Recipient> {
        let leaves = matches!(&self.target, Target::Route(route) if !route.hops().is_empty());
        self.node.map(Recipient::Node).or((leaves && self.is_for_agent()).then_some(Recipient::Unknown))
    }

    /// Whether it may be repeated before its timeout, once it is seen to be lost. A Set that takes a link down may
    /// lose its answer by working, and a caller that chose the timing gets what it chose.
    pub(super) fn may_hurry(&self) -> bool {
        let is_port_set = self.method == Method::SET && self.attribute == AttributeId::PORT_INFO;
        let port = self.data.as_ref().filter(|_| is_port_set).map(|data| data.read::<PortInfo>());
        let switches_link = port.is_some_and(|port| {
            port.state() == PortState::DOWN || port.physical_state() != PhysicalState::KEEP
        });
        self.is_for_agent() && !switches_link && self.retries.is_none() && self.timeout_ms.is_none()
    }

    /// A Get that goes the same way, and that every node answers.
    pub(super) fn chaser(&self) -> Self {
        let get = Self::get::<NodeInfo>(DirectedRoute::LOCAL, self.node, 0).for_port(self.owner);
        Self { target: self.target.clone(), ..get }
    }

    pub(super) fn packet(&self, sequence: u32, key: MKey) -> Packet {
        let (lid, mut smp) = match &self.target {
            Target::Route(route) => {
                (Lid::PERMISSIVE, Smp::directed(route, self.method, self.attribute, self.modifier))
            }
            Target::Lid(lid) => (*lid, Smp::lid_routed(self.method, self.attribute, self.modifier)),
        };
        smp.set_header(smp.header().with_transaction(sequence.into()));
        smp.set_m_key(key);
        if let Some(data) = &self.data {
            smp.set_data(**data);
        }
        Packet::smp(lid, &smp)
    }
}
