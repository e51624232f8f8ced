//! Node-name maps and lists of roots. No name that is read can steer a terminal, or spoil the policy.

#![no_main]

use libfuzzer_sys::fuzz_target;
use weft_fabric::Policy;
use weft_fabric::opensm::nodes::{parse_names, parse_roots};

fuzz_target!(|text: &str| {
    if let Ok(roots) = parse_roots(text) {
        assert!(roots.len() <= text.split(['\n', '\r']).count());
    }
    if let Ok(node_names) = parse_names(text) {
        assert!(node_names.values().all(|name| !name.contains(char::is_control)));
        Policy { node_names: node_names.into(), ..Policy::default() }.validate().expect("a valid policy");
    }
});
