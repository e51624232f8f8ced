//! What the fuzz targets share.

use std::collections::BTreeSet;

use weft_fabric::topology::{self, Builder};
use weft_fabric::{Fabric, LidMap, Policy};

/// Two switches with three hosts each, active and routed.
pub fn small_fabric() -> Fabric {
    let mut builder = Builder::new();
    let switches = ["left", "right"].map(|name| builder.switch(name, 4));
    for switch in switches {
        builder.hosts(switch, 3);
    }
    builder.cable(switches[0], switches[1]);
    let mut fabric = builder.finish();
    topology::activate(&mut fabric);
    routed(fabric).expect("routes")
}

pub fn routed(mut fabric: Fabric) -> Option<Fabric> {
    let lids: LidMap =
        fabric.end_ports().filter_map(|(_, port)| Some((port.guid?.into(), port.lids()?))).collect();
    let policy = &Policy::default().routing;
    let input = weft_routing::Input { fabric: &fabric, lids: &lids, policy, avoid: &BTreeSet::new() };
    weft_routing::route(&input).ok()?.install(&mut fabric);
    Some(fabric)
}
