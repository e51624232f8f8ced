//! OpenSM's cache of LIDs. What is read gives no LID twice, and is written so that it reads the same.

#![no_main]

use libfuzzer_sys::fuzz_target;
use weft_fabric::opensm::guid2lid::{parse, write};

fuzz_target!(|text: &str| {
    let Ok(lids) = parse(text) else { return };
    let mut ranges: Vec<_> = lids.values().collect();
    ranges.sort_by_key(|range| range.base);
    assert!(ranges.iter().all(|range| range.is_valid()));
    assert!(ranges.is_sorted_by(|one, next| one.last() < next.base));
    assert_eq!(parse(&write(&lids)), Ok(lids));
});
