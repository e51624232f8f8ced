//! One figure for each port of each switch.

use weft_api::v1::SwitchFigures;
use weft_fabric::{Fabric, PortId, Subnet};
use weft_mad::{Counter, PKey};
use weft_manager::counters::Counters;

const UNKNOWN: f32 = -1.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    Traffic,
    Errors,
    Routes,
    Members(PKey),
}

impl Layer {
    pub fn figures(self, subnet: &Subnet, counters: &Counters) -> Vec<SwitchFigures> {
        let fabric = subnet.fabric();
        match self {
            Self::Traffic => each_port(fabric, |port| {
                let last = *counters.get(fabric.key(port))?.samples.last()?;
                let bits = last
                    .bits_per_second(Counter::TransmitData)
                    .max(last.bits_per_second(Counter::ReceiveData));
                Some((bits / 1e6 / f64::from(fabric.rate(port)?.megabits().max(1))) as f32)
            }),
            Self::Errors => each_port(fabric, |port| {
                let ends = [port, fabric.port(port).peer?].map(|end| counters.get(fabric.key(end)));
                let read = ends.into_iter().flatten().filter(|counts| !counts.samples.is_empty());
                read.map(|counts| counts.window().cable_errors() as f32).reduce(|one, other| one + other)
            }),
            Self::Routes => {
                let counts = fabric.route_counts();
                each_port(fabric, |port| Some(counts[port.node.index()][port.number.index()] as f32))
            }
            Self::Members(key) => each_port(fabric, |port| {
                let peer = fabric.port(port).peer.filter(|peer| !fabric.node(peer.node).is_switch())?;
                let held = fabric.port(peer).held_pkeys().filter(|held| held.base() == key);
                Some(held.map(|held| if held.is_full() { 2.0 } else { 1.0 }).fold(0.0, f32::max))
            }),
        }
    }
}

fn each_port(fabric: &Fabric, figure: impl Fn(PortId) -> Option<f32>) -> Vec<SwitchFigures> {
    let switches = fabric.switches().map(|(id, node)| SwitchFigures {
        id: node.guid().0,
        figures: node.port_numbers().map(|number| figure(id.port(number)).unwrap_or(UNKNOWN)).collect(),
    });
    switches.collect()
}
