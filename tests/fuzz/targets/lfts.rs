//! Dumps of forwarding tables. Whatever is read is a valid policy, can be judged, and leads to tables that verify.

#![no_main]

use std::collections::BTreeSet;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use weft_fabric::policy::EngineName;
use weft_fabric::{Fabric, LidMap, Policy};
use weft_routing::Input;

static FABRIC: LazyLock<Fabric> = LazyLock::new(weft_fuzz::small_fabric);

fuzz_target!(|text: &str| {
    let Ok(lfts) = weft_fabric::opensm::lfts::parse(text) else { return };
    let mut policy = Policy::default();
    (policy.routing.engines, policy.routing.lfts) = (vec![EngineName::File], lfts.into());
    assert_eq!(policy.validate(), Ok(()));
    let lids: LidMap =
        FABRIC.end_ports().filter_map(|(_, port)| Some((port.guid?.into(), port.lids()?))).collect();
    let input = Input { fabric: &FABRIC, lids: &lids, policy: &policy.routing, avoid: &BTreeSet::new() };
    weft_routing::judge(&input).expect("a judgement");
    let mut routed = FABRIC.clone();
    weft_routing::route(&input).expect("tables").install(&mut routed);
    assert_eq!(weft_routing::verify(&Input { fabric: &routed, ..input }), Ok(()));
});
