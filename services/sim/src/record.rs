//! What the simulator saw, for tests to judge.

use std::collections::BTreeMap;
use std::sync::mpsc;

use tokio::time::Instant;
use weft_fabric::{Fabric, PortId};
use weft_mad::{AttributeId, Method, SmpData};

use crate::Simulator;
use crate::state::State;

const REFUSALS_KEPT: usize = 1024;

/// Gets and Sets count where they reach a node's agent, so those lost on the way and SMInfo do not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub gets: u64,
    pub sets: u64,
    /// By chance or by a filter.
    pub lost: u64,
    /// For want of a cable, a route or an Active link.
    pub undeliverable: u64,
    pub vl15_overflows: u64,
    pub m_key_violations: u64,
    pub pkey_violations: u64,
    pub traps: u64,
    pub represses: u64,
    /// Links that a Set took down.
    pub link_resets: u64,
    /// Changes to OperationalVLs on an Armed or Active link, whose effect the spec leaves undefined.
    pub live_lane_changes: u64,
    /// Of a port's counters. They are no SMPs, and are not among the Gets and Sets.
    pub counter_reads: u64,
    pub counter_clears: u64,
    /// By port, the Sets with ClientReregister.
    pub reregistrations: BTreeMap<PortId, u32>,
    by_attribute: BTreeMap<(u8, u16), u64>,
}

impl Counts {
    pub fn gets_of(&self, attribute: AttributeId) -> u64 {
        self.by_attribute.get(&(Method::GET.0, attribute.0)).copied().unwrap_or(0)
    }

    pub fn sets_of(&self, attribute: AttributeId) -> u64 {
        self.by_attribute.get(&(Method::SET.0, attribute.0)).copied().unwrap_or(0)
    }

    pub(crate) fn count(&mut self, method: Method, attribute: AttributeId) {
        *(if method == Method::SET { &mut self.sets } else { &mut self.gets }) += 1;
        *self.by_attribute.entry((method.0, attribute.0)).or_default() += 1;
    }
}

/// A request that a real port, or the kernel, would turn down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The port that it came in by, as `Fabric::describe` names it.
    pub port: String,
    pub method: Method,
    pub attribute: AttributeId,
    pub modifier: u32,
    pub reason: &'static str,
}

impl Refusal {
    /// The one refusal that a correct SM earns: by repeating a Set whose answer was lost.
    pub const SAME_STATE: &str = "the port is in that state already";
    /// A correct SM earns these two when a link falls between its read and its Set.
    pub const WRONG_STATE: &str = "Armed follows only Init, and Active only Armed";
    pub const PEER_NOT_ARMED: &str = "the far end is not Armed yet";
}

/// A Set that reached a node's agent with the right M_Key.
#[derive(Clone, Debug)]
pub struct Write {
    pub at: Instant,
    /// The sender's `SimulatedAdapter::id`.
    pub adapter: u32,
    /// The port that it came in by.
    pub port: PortId,
    pub attribute: AttributeId,
    pub modifier: u32,
    pub data: SmpData,
}

impl State {
    pub fn refuse(&mut self, port: PortId, header: weft_mad::Header, reason: &'static str) {
        if self.refusals.len() == REFUSALS_KEPT {
            self.refusals.pop_front();
        }
        let (method, attribute, modifier) = (header.method(), header.attribute(), header.modifier());
        self.refusals.push_back(Refusal {
            port: self.live.describe(port),
            method,
            attribute,
            modifier,
            reason,
        });
    }
}

impl Simulator {
    pub fn counts(&self) -> Counts {
        self.read(|state| state.counts.clone())
    }

    /// The counts so far. They start again from 0.
    pub fn take_counts(&self) -> Counts {
        self.change(|state| std::mem::take(&mut state.counts))
    }

    /// The last 1,024, oldest first.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.read(|state| state.refusals.iter().cloned().collect())
    }

    /// Calls `observer` after every Set with the whole true state. It must not call the simulator.
    pub fn observe(&self, observer: impl FnMut(&Fabric, &Write) + Send + 'static) {
        self.change(|state| state.observers.push(Box::new(observer)));
    }

    /// Every Set from now on. Read them with `try_iter`.
    pub fn writes(&self) -> mpsc::Receiver<Write> {
        let (sender, receiver) = mpsc::channel();
        self.observe(move |_, write| _ = sender.send(write.clone()));
        receiver
    }
}
