//! Cabling plans. What is read can be compared with a fabric, and exported.

#![no_main]

use std::hint::black_box;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use weft_fabric::{Subnet, cabling, topology};

static SUBNET: LazyLock<Subnet> =
    LazyLock::new(|| Subnet::new(topology::generate::tree(8), Default::default(), Vec::new()));

fuzz_target!(|text: &str| {
    let Ok(plan) = cabling::parse(text) else { return };
    black_box((plan.completed(&SUBNET).compare(&SUBNET), plan.to_csv()));
});
