//! OpenSM's caches of M_Keys and of neighbours. No line gives more than one entry.

#![no_main]

use libfuzzer_sys::fuzz_target;
use weft_fabric::opensm::guid2mkey::{parse_keys, parse_neighbors};

fuzz_target!(|text: &str| {
    let lines = text.split(['\n', '\r']).count();
    assert!(parse_keys(text).map_or(0, |keys| keys.len()) <= lines);
    assert!(parse_neighbors(text).map_or(0, |neighbors| neighbors.len()) <= lines);
});
