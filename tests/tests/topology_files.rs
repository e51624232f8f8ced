//! Topology text, against the real programs that read and write it.

use std::collections::BTreeSet;

use weft_fabric::topology::{self, Builder};
use weft_fabric::{Fabric, PortKey};
use weft_tests::Ibsim;

fn cables(fabric: &Fabric) -> BTreeSet<(PortKey, PortKey)> {
    fabric.links().map(|(one, other)| (fabric.key(one), fabric.key(other))).collect()
}

#[test]
fn ibsim_loads_an_export_and_weft_reads_every_form_of_its_dump() {
    let mut builder = Builder::new();
    let (one, other) = (builder.switch("one \"A\" w=0", 8), builder.base_switch("other", 254));
    builder.hosts(one, 2);
    let (dual, router) = (builder.adapter("dual lid 9 # x=y", 2), builder.router("gateway", 1));
    for (near, far) in [(one, other), (one, one), (dual, one), (dual, other), (router, other)] {
        builder.cable(near, far);
    }
    let ibsim = Ibsim::of(builder.finish());
    for options in [&[][..], &["-g"], &["-f"], &["-s"]] {
        let dump = ibsim.tool("host-1", &[&["ibnetdiscover"], options].concat()).success();
        let found = topology::parse(&dump).unwrap();
        assert_eq!(cables(&found), cables(&ibsim.fabric), "{options:?}");
        assert_eq!(found.port(found.local.unwrap()).guid, Some(ibsim.port_guid("host-1")));
        assert!(topology::named(&found, "dual lid 9 # x=y").is_some(), "{dump}");
    }
}

/// The checkers and the reading back are tried here on tables that Weft had no part in.
#[test]
fn what_opensm_leaves_is_read_back_and_judged() {
    for (spec, engine, deadlocks) in [("tree-32", "ftree", false), ("torus-5x5", "minhop", true)] {
        let ibsim = Ibsim::start(spec);
        let opensm = ibsim.opensm("host-0", &[&format!("routing_engine {engine}"), "connect_roots TRUE"]);
        opensm.wait_until("bring-up", || ibsim.is_active("host-1"));
        let verdict = weft_sim::check::routes(&ibsim.read_back("host-0"));
        assert_eq!(verdict.as_ref().is_err_and(|found| found.0.contains("credit loop")), deadlocks);
        assert_eq!(verdict.is_ok(), !deadlocks, "{verdict:?}");

        assert_eq!(ibsim.field("host-1", &["-D", "portinfo", "0,1", "3"], "LinkState"), "Active");
        ibsim.unlink("leaf-0", 3);
        assert_eq!(ibsim.field("host-1", &["-D", "portinfo", "0,1", "3"], "LinkState"), "Down");
    }
}
