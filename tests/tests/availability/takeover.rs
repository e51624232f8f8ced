//! Workers on ibsim, each with its own port through libibumad, as infiniband-diags see them.

use std::collections::BTreeMap;

use weft_mad::{Lid, PortGuid};
use weft_tests::etcd::Etcd;
use weft_tests::{Ibsim, Worker, wait_until};

/// Where the diagnostic tools run.
pub const WITNESS: &str = "host-9";

pub fn lids(ibsim: &Ibsim) -> BTreeMap<PortGuid, Lid> {
    ibsim.lids(WITNESS)
}

/// Waits until hosts name the SM on `node`, and it answers them as their master.
#[track_caller]
pub fn wait_for_master(ibsim: &Ibsim, node: &str) {
    let guid = format!("sm guid {:#x},", ibsim.port_guid(node).0);
    wait_until(&format!("a master on {node}"), || {
        let answer = ibsim.tool(WITNESS, &["sminfo"]).stdout;
        answer.contains(&guid)
            && answer.contains("SMINFO_MASTER")
            && ibsim.is_active(WITNESS)
            && ibsim.tool(WITNESS, &["saquery", "-c"]).status.success()
    });
}

/// It is named after its node.
pub fn join(ibsim: &Ibsim, etcd: &Etcd, node: &str, role: &str, more: &[&str]) -> Worker {
    let worker = ibsim.worker(node, &[&["--name", node, "--etcd", &etcd.urls()], more].concat());
    worker.wait_for_role(role);
    worker.cli(&["status", "--wait"]).success();
    worker
}

fn tables(ibsim: &Ibsim) -> BTreeMap<u64, Vec<u8>> {
    let fabric = ibsim.read_back(WITNESS);
    let table = |node: &weft_fabric::Node| node.switch.as_ref().unwrap().linear.entries().to_vec();
    fabric.switches().map(|(_, node)| (node.guid().0, table(node))).collect()
}

/// The lease outlasts the test's patience, so none of these can have waited for it.
#[test]
fn a_handover_a_stop_a_crash_and_a_pulled_cable_do_not_wait_for_the_lease() {
    let (ibsim, etcd) = (Ibsim::start("tree-32"), Etcd::start(1));
    let start = |node, role| join(&ibsim, &etcd, node, role, &["--lease-ttl", "2min"]);
    let first = start("host-0", "master");
    assert!(first.cli(&["failover"]).refusal().contains("no healthy standby"));
    let second = start("host-16", "standby");
    let before = (lids(&ibsim), tables(&ibsim));
    let members = second.json(&["members"]);
    assert_eq!([&members[0]["role"], &members[1]["role"]], ["master", "standby"]);

    assert!(second.cli(&["failover", "--to", "host-16"]).success().contains("host-16 took over from host-0"));
    assert_eq!(second.status()["serving"], true);
    wait_for_master(&ibsim, "host-16");

    first.wait_for_role("standby");
    second.process.stop().success();
    assert_eq!(first.status()["serving"], true);

    let third = start("host-24", "standby");
    drop(first);
    wait_for_master(&ibsim, "host-24");
    third.cli(&["status", "--wait"]).success();
    assert_eq!((lids(&ibsim), tables(&ibsim)), before);

    let _fourth = start("host-17", "standby");
    ibsim.unlink("host-24", 1);
    wait_for_master(&ibsim, "host-17");
    ibsim.relink("host-24", 1);
    third.wait_for_role("standby");
    wait_until("the same LIDs", || lids(&ibsim) == before.0);
}

#[test]
fn a_frozen_master_is_replaced_and_wakes_as_a_standby() {
    let (ibsim, etcd) = (Ibsim::start("tree-32"), Etcd::start(1));
    let first = join(&ibsim, &etcd, "host-0", "master", &[]);
    let second = join(&ibsim, &etcd, "host-16", "standby", &[]);
    let before = (lids(&ibsim), tables(&ibsim));

    first.process.signal(libc::SIGSTOP);
    second.wait_for_role("master");
    wait_for_master(&ibsim, "host-16");
    first.process.signal(libc::SIGCONT);
    first.wait_for_role("standby");
    wait_for_master(&ibsim, "host-16");
    assert_eq!((lids(&ibsim), tables(&ibsim)), before);
}
