//! partitions.conf. What is read is a valid policy, whatever its line ends, and the SA can make its groups.

#![no_main]

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::fuzz_target;
use weft_fabric::opensm::partitions::parse;
use weft_fabric::tables::pkeys;
use weft_fabric::{Fabric, Policy, Subnet};
use weft_sa::{Directory, Registrar, Registry};

static FABRIC: LazyLock<Fabric> = LazyLock::new(weft_fuzz::small_fabric);

fuzz_target!(|text: &str| {
    let Ok(partitions) = parse(text) else { return };
    if !text.contains('\r') {
        assert_eq!(parse(&text.replace('\n', "\r\n")).as_ref(), Ok(&partitions));
    }
    let policy = Policy { file_partitions: Some(partitions.into()), ..Policy::default() };
    policy.validate().expect("a valid policy");
    pkeys::plan(&FABRIC, &policy);
    let directory = Directory::new(Arc::new(Subnet::new(FABRIC.clone(), Arc::new(policy), Vec::new())));
    let registrar = Registrar::new(Registry::default(), Arc::new(directory));
    assert!(
        registrar.registry().groups().all(|group| group.mgid.is_multicast() && group.mlid.is_multicast())
    );
});
