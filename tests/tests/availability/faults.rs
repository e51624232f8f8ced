//! etcd, an agent or the fabric fails under a master. There are never two writers, and no LID moves or is doubled.

use weft_api::v1::Role;
use weft_tests::wait_until;

use crate::cluster::{Cluster, SPARE};

#[test]
fn etcd_loses_its_leader_and_then_its_quorum() {
    let (mut cluster, _) = Cluster::start();
    let leader = cluster.etcd.leader();
    cluster.etcd.kill(leader);
    cluster.sim.power_on(cluster.sim.node(SPARE));
    let master = cluster.settle();

    cluster.etcd.kill((leader + 1) % 3);
    cluster.wait_for_concern(master, Role::Master, "quorum");
    cluster.wait_for_writes();

    cluster.workers[1 - master].process.signal(libc::SIGSTOP);
    cluster.wait_for_concern(master, Role::Fenced, "quorum");
    let (writes, smps) = (cluster.writes(), cluster.status(master).smps_sent);
    wait_until("more sweeps", || cluster.status(master).smps_sent > smps + 20);
    wait_until("a path", || cluster.resolves());
    assert_eq!(cluster.writes(), writes);
    cluster.workers[1 - master].process.signal(libc::SIGCONT);
    cluster.wait_for_writes();

    cluster.etcd.restart_all();
    cluster.finish();
}

#[test]
fn etcd_is_full() {
    let (mut cluster, master) = Cluster::start();
    cluster.etcd.set_full(true);
    cluster.wait_for_concern(master, Role::Master, "out of space");
    let worker = &cluster.workers[master];
    assert!(worker.cli(&["partition", "create", "0x10"]).refusal().contains("out of space"));
    assert!(worker.cli(&["failover"]).refusal().contains("out of space"));
    // The path to host-4 comes back only if the master still writes.
    cluster.sim.reboot(cluster.sim.node("host-4"));
    wait_until("a path", || cluster.resolves());

    cluster.etcd.set_full(false);
    wait_until("room", || cluster.status(master).concerns.is_empty());
    cluster.finish();
}

/// On waking, etcd 3.4's old leader may revoke leases that were renewed all along.
#[test]
fn etcds_leader_is_frozen_for_longer_than_a_lease() {
    let (mut cluster, _) = Cluster::start();
    let leader = cluster.etcd.leader();
    cluster.etcd.freeze(leader);
    cluster.sim.power_on(cluster.sim.node(SPARE));
    cluster.settle();
    (0..2).for_each(|_| cluster.wait_for_writes());
    cluster.etcd.thaw(leader);
    cluster.wait_for_writes();
    cluster.finish();
}

#[test]
fn the_master_is_cut_off_from_etcd_alone() {
    let (cluster, master) = Cluster::start();
    cluster.proxies[master].cut();
    wait_until("a path", || cluster.resolves());
    cluster.wait_for_master(1 - master);
    cluster.wait_for_concern(master, Role::Standby, "quorum");
    cluster.proxies[master].heal();
    cluster.finish();
}

#[test]
fn the_master_key_is_deleted_with_and_without_the_master_hearing_of_it() {
    let (mut cluster, _) = Cluster::start();
    cluster.depose(|cluster| cluster.etcd.delete_master_key());
    let master = cluster.settle();

    cluster.proxies[master].cut();
    cluster.etcd.delete_master_key();
    cluster.wait_for_master(1 - master);
    cluster.proxies[master].heal();
    cluster.finish();
}

#[test]
fn the_store_is_wiped_while_a_host_is_off() {
    let (mut cluster, _) = Cluster::start();
    visit(&cluster, SPARE);
    cluster.depose(|cluster| cluster.etcd.wipe());
    cluster.finish();
}

#[test]
fn a_snapshot_is_restored_that_is_older_than_a_host() {
    let (mut cluster, _) = Cluster::start();
    let snapshot = cluster.etcd.snapshot();
    visit(&cluster, SPARE);
    cluster.depose(|cluster| cluster.etcd.restore(&snapshot));
    cluster.finish();
}

/// The host comes up, gets its LID, and is off again.
fn visit(cluster: &Cluster, host: &str) {
    cluster.sim.power_on(cluster.sim.node(host));
    cluster.settle();
    cluster.sim.power_off(cluster.sim.node(host));
}

#[test]
fn the_masters_agent_stalls_and_wakes() {
    let (cluster, master) = Cluster::start();
    let stall = cluster.agents[master].stall();
    cluster.wait_for_master(1 - master);
    drop(stall);
    cluster.workers[1 - master].process.wait_for_log("reading the fabric back");
    cluster.finish();
}

#[test]
fn the_masters_agent_restarts_at_once_and_after_a_takeover() {
    let (mut cluster, master) = Cluster::start();
    cluster.depose(|cluster| cluster.restart_agent(master, |_| {}));
    let master = cluster.settle();
    cluster.restart_agent(master, |cluster| cluster.wait_for_master(1 - master));
    cluster.finish();
}

#[test]
fn the_masters_leaf_loses_every_uplink() {
    let (cluster, master) = Cluster::start();
    cluster.set_uplinks(master, false);
    cluster.wait_for_master(1 - master);
    wait_until("a path", || cluster.resolves());
    cluster.wait_for_concern(master, Role::Standby, "no path");
    assert!(cluster.workers[1 - master].cli(&["failover"]).refusal().contains("no healthy standby"));
    cluster.set_uplinks(master, true);
    cluster.finish();
}
