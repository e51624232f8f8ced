//! Topology files. What is read can be exported, read again, and given to the router.

#![no_main]

use std::hint::black_box;

use libfuzzer_sys::fuzz_target;
use weft_fabric::topology::{self, export};

fuzz_target!(|text: &str| {
    let Ok(mut fabric) = topology::parse(text) else { return };
    for (one, other) in fabric.links() {
        assert_eq!((fabric.port(one).peer, fabric.port(other).peer), (Some(other), Some(one)));
    }
    black_box((export::graphviz(&fabric), export::slurm(&fabric)));
    let again = topology::parse(&export::ibnetdiscover(&fabric)).expect("its own export");
    assert_eq!((again.node_count(), again.links().count()), (fabric.node_count(), fabric.links().count()));
    topology::activate(&mut fabric);
    black_box(weft_fuzz::routed(fabric));
});
