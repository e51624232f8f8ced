//! Parts of a manager's work that the rig undoes, to show that the scenarios notice.

use std::collections::BTreeSet;

use weft_fabric::Fabric;
use weft_sim::{Datagram, DriverEvent, Simulator};

#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    NoClientReregister,
    NoMulticastTrees,
}

impl Sabotage {
    /// Part of the message with which the scenario must fail. Any other failure would prove nothing.
    pub fn symptom(self) -> &'static str {
        match self {
            Self::NoClientReregister => "no traffic: new neighbours do not resolve after",
            Self::NoMulticastTrees => "no traffic: host-0 cannot ping",
        }
    }

    pub fn before_raising(self, events: &mut BTreeSet<DriverEvent>) {
        if self == Self::NoClientReregister {
            events.remove(&DriverEvent::ClientReregister);
        }
    }

    pub fn before_sending(self, datagram: &Datagram, simulator: &Simulator) {
        if self == Self::NoMulticastTrees && datagram.destination.lid.is_multicast() {
            simulator.tamper(erase_multicast_tables);
        }
    }
}

fn erase_multicast_tables(fabric: &mut Fabric) {
    for id in Vec::from_iter(fabric.switches().map(|(id, _)| id)) {
        fabric.node_mut(id).switch.iter_mut().for_each(|switch| switch.multicast.clear());
    }
}
