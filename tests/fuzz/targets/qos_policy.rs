//! QoS policies. One that is read is valid, and gives every port and path a rule.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use weft_fabric::opensm::qos_policy::parse;
use weft_fabric::policy::{Purpose, Qos};
use weft_fabric::{Fabric, Policy};

static FABRIC: LazyLock<Fabric> = LazyLock::new(weft_fuzz::small_fabric);

fuzz_target!(|text: &str| {
    let Ok(contents) = parse(text) else { return };
    let rules = contents.policy;
    let policy =
        Policy { qos: Some(Qos::default()), qos_policy: Some(rules.clone().into()), ..Policy::default() };
    policy.validate().expect("a valid policy");
    assert!(rules.levels.iter().all(|level| !level.name.contains(char::is_control)));
    for (port, _) in FABRIC.end_ports() {
        let groups = rules.groups_of(&FABRIC, &policy, port);
        rules.rule(&groups, &groups, Purpose::default()).expect("the default");
    }
});
