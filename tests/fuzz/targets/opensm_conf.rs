//! opensm.conf. A policy that it gives is refused, or yields every port's tables.

#![no_main]

use std::hint::black_box;
use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use weft_fabric::Fabric;
use weft_fabric::opensm::conf::parse;
use weft_fabric::tables::qos;

static FABRIC: LazyLock<Fabric> = LazyLock::new(weft_fuzz::small_fabric);

fuzz_target!(|text: &str| {
    let exists = |path: &Path| path.as_os_str().len().is_multiple_of(2);
    let Ok(conf) = parse(text, None, Path::new("opensm"), &exists) else { return };
    if conf.policy.validate().is_ok() {
        for (port, _) in FABRIC.ports() {
            black_box(qos::sl_to_vl(&FABRIC, &conf.policy, port));
            black_box(qos::vl_arbitration(&FABRIC, &conf.policy, port));
            black_box(qos::high_limit(&FABRIC, &conf.policy, port));
        }
    }
});
