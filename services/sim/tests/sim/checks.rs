//! Each checker passes a sound fabric, and fails one with the fault that it looks for.

use std::collections::BTreeSet;

use weft_fabric::topology::{first_end_port, generate, named};
use weft_fabric::{Fabric, PortId};
use weft_mad::*;
use weft_sim::check;

use crate::{routed, two_switches};

fn port(fabric: &Fabric, name: &str) -> PortId {
    first_end_port(fabric, named(fabric, name).unwrap())
}

#[test]
fn a_wrong_entry_is_found() {
    assert_eq!(check::all(&routed(two_switches())), Ok(()));
    for (exit, finding) in
        [(255, "is dropped"), (4, "is dropped"), (0, "wrong port"), (2, "wrong port"), (1, "loops")]
    {
        let mut fabric = routed(two_switches());
        let lid =
            fabric.port(port(&fabric, if exit == 1 { "host-2" } else { "host-1" })).lids().unwrap().base;
        let table = &mut fabric.node_mut(port(&fabric, "far").node).switch.as_mut().unwrap().linear;
        let mut block = table.block(0).unwrap();
        block.0[lid.index()] = exit;
        table.set_block(0, &block);
        assert!(check::all(&fabric).unwrap_err().0.contains(finding), "{exit}");
        assert_eq!(check::forwarding_loops(&fabric, [lid]).is_err(), finding == "loops");
    }
}

#[test]
fn shortest_paths_round_a_ring_are_a_credit_loop() {
    assert_eq!(check::all(&routed(generate::torus(&[3], 1))), Ok(()));
    assert!(check::all(&routed(generate::torus(&[5], 1))).unwrap_err().0.contains("credit loop"));
}

#[test]
fn a_port_that_is_not_ready_is_found() {
    type Change = fn(PortInfo) -> PortInfo;
    let cases: [(Change, &str); 5] = [
        (|port| port.with_lid(Lid::NONE), "no valid LID"),
        (|port| port.with_lid(port.master_sm_lid()), "shares a LID"),
        (|port| port.with_master_sm_lid(Lid(99)), "looks for the SM"),
        (|port| port.with_state(PortState::ARMED), "not active"),
        (|port| port.with_neighbor_mtu(Mtu::BYTES_2048), "MTU"),
    ];
    for (change, finding) in cases {
        let mut fabric = routed(two_switches());
        let info = &mut fabric.port_mut(port(&fabric, "host-2")).info;
        *info = info.map(change);
        assert!(check::all(&fabric).unwrap_err().0.contains(finding), "{finding}");
    }
}

#[test]
fn multicast_follows_the_masks_up_to_the_top_and_must_not_arrive_twice() {
    let mut fabric = generate::torus(&[3], 1);
    let [sender, second, third] = ["host-0", "host-1", "host-2"].map(|name| port(&fabric, name));
    let mut flood = |name, top| {
        let switch = fabric.node_mut(port(&fabric, name).node).switch.as_mut().unwrap();
        switch
            .multicast
            .insert((0, 0), MulticastBlock::new([if name == "leaf-0" { 0b1110 } else { 0b0010 }; 32]));
        switch.info.as_mut().unwrap().set_multicast_fdb_top(top);
        check::multicast_receivers(&fabric, sender, Lid::FIRST_MULTICAST).unwrap()
    };
    assert_eq!(flood("leaf-0", Lid::FIRST_MULTICAST), BTreeSet::new());
    assert_eq!(flood("leaf-1", Lid::FIRST_MULTICAST), BTreeSet::from([second]));
    assert_eq!(flood("leaf-2", Lid::LAST_UNICAST), BTreeSet::from([second]));
    assert_eq!(flood("leaf-2", Lid::FIRST_MULTICAST), BTreeSet::from([second, third]));
    let switch = fabric.node_mut(port(&fabric, "leaf-1").node).switch.as_mut().unwrap();
    switch.multicast.insert((0, 0), MulticastBlock::new([0b1110; 32]));
    assert!(check::multicast_receivers(&fabric, sender, Lid::FIRST_MULTICAST).is_err());
}
