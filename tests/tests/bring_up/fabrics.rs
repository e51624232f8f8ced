//! Fabrics that come up, and stay up.

use std::collections::BTreeMap;

use tempfile::TempDir;
use weft_fabric::topology::{self, Builder};
use weft_fabric::{Fabric, PortKey};
use weft_mad::Lid;
use weft_tests::{Ibsim, Worker};

fn bring_up(ibsim: &Ibsim, node: &str, arguments: &[&str]) -> Worker {
    let worker = ibsim.worker(node, arguments);
    worker.wait_until_settled();
    worker
}

fn lids(fabric: &Fabric) -> BTreeMap<PortKey, Lid> {
    fabric.end_ports().map(|(id, port)| (fabric.key(id), port.info.unwrap().lid())).collect()
}

/// Every port is Active, has a LID of its own, knows the SM on `node` and is routed, and nothing is left to write.
#[track_caller]
fn assert_up(ibsim: &Ibsim, node: &str, worker: &Worker) {
    assert!(ibsim.is_active(node));
    let found = ibsim.read_back(node);
    assert_eq!(found.links().count(), ibsim.fabric.links().count());
    weft_sim::check::routes(&found).unwrap();

    let manager = found.port(found.local.unwrap()).info.unwrap().lid().to_string();
    let mut listed = worker.json(&["lids"]).as_array().unwrap().clone();
    for (_, port) in found.end_ports() {
        let (guid, lid) = (port.guid.unwrap().to_string(), port.info.unwrap().lid());
        let entry = listed.swap_remove(listed.iter().position(|entry| entry["guid"] == guid).unwrap());
        assert_eq!(entry["lid"], lid.0);
        assert_eq!(ibsim.field(node, &["portinfo", &lid.to_string()], "SMLid"), manager);
    }
    assert!(listed.is_empty(), "{listed:?}");
    assert_eq!(worker.json(&["sweep", "--full"])["writes"], 0);
    assert_eq!(worker.status()["problem_count"], 0, "{}", worker.status());
}

#[test]
fn a_tree_comes_up_and_routes_around_a_pulled_cable() {
    let ibsim = Ibsim::start("tree-18");
    // With no routine sweep, only the trap can tell.
    let worker = bring_up(&ibsim, "host-0", &["--sweep-interval", "1h"]);
    assert_up(&ibsim, "host-0", &worker);
    assert_eq!(worker.status()["routing"]["engine"], "fat-tree");
    assert!(ibsim.tool("host-9", &["sminfo"]).success().contains("SMINFO_MASTER"));

    let wait_for_links = |count: usize| {
        worker.process.wait_until(&format!("{count} links"), || {
            let status = worker.status();
            status["fabric"]["active_links"] == count && status["settled"] == true
        });
    };
    let all = ibsim.fabric.links().count();
    ibsim.unlink("leaf-3", 4);
    wait_for_links(all - 1);
    weft_sim::check::routes(&ibsim.read_back("host-0")).unwrap();
    ibsim.relink("leaf-3", 4);
    wait_for_links(all);
    assert_up(&ibsim, "host-0", &worker);
}

#[test]
fn the_top_lid_is_routed_when_it_is_alone_in_its_block() {
    let mut builder = Builder::new();
    let switch = builder.switch("only", 64);
    builder.hosts(switch, 63);
    let ibsim = Ibsim::of(builder.finish());
    let worker = bring_up(&ibsim, "host-0", &[]);
    assert_eq!(ibsim.lids("host-0").into_values().max(), Some(Lid(64)));
    assert_up(&ibsim, "host-0", &worker);
}

#[test]
fn a_ring_with_a_router_a_dual_port_adapter_a_loopback_and_a_254_port_switch_comes_up() {
    let mut builder = Builder::new();
    let mut ring = Vec::from_iter((0..4).map(|number| builder.switch(&format!("ring-{number}"), 8)));
    ring.push(builder.base_switch("director", 254));
    for (index, &switch) in ring.iter().enumerate() {
        builder.hosts(switch, 1);
        builder.cable(switch, ring[(index + 1) % ring.len()]);
    }
    let (dual, router, last) =
        (builder.adapter("dual", 2), builder.router("gateway", 1), builder.adapter("last", 1));
    for (near, far) in [(ring[1], ring[1]), (dual, ring[0]), (dual, ring[2]), (router, ring[3])] {
        builder.cable(near, far);
    }
    builder.cable_ports(ring[4].port(weft_mad::PortNumber(254)), last.port(weft_mad::PortNumber(1)));
    let ibsim = Ibsim::of(builder.finish());
    let worker = bring_up(&ibsim, "dual", &[]);
    assert_up(&ibsim, "dual", &worker);
    assert_eq!(worker.status()["fabric"]["routers"], 1);
}

#[test]
fn two_adapters_back_to_back_come_up() {
    let mut builder = Builder::new();
    let (one, other) = (builder.adapter("one", 1), builder.adapter("other", 1));
    builder.cable(one, other);
    let ibsim = Ibsim::of(builder.finish());
    assert_up(&ibsim, "one", &bring_up(&ibsim, "one", &[]));
}

#[test]
fn the_manager_runs_on_a_switch() {
    let ibsim = Ibsim::start("tree-8");
    let worker = bring_up(&ibsim, "spine-1", &[]);
    assert_eq!(worker.status()["port_guid"], ibsim.port_guid("spine-1").to_string());
    assert_up(&ibsim, "spine-1", &worker);
}

#[test]
fn lids_outlast_a_restart_a_power_cut_and_a_hosts_absence() {
    let (ibsim, state) = (Ibsim::start("tree-8"), TempDir::new().unwrap());
    let store = ["--state-dir", state.path().to_str().unwrap()];
    bring_up(&ibsim, "host-0", &store).process.stop().success();
    let before = lids(&ibsim.discover("host-0"));

    let worker = bring_up(&ibsim, "host-0", &store);
    assert_eq!(worker.status()["last_sweep"]["lft_blocks"], 0);
    worker.process.stop().success();

    // Ports hold no LIDs now, and another starting point finds them in another order.
    let ibsim = Ibsim::of(topology::load("tree-8").unwrap());
    ibsim.unlink("host-2", 1);
    let worker = bring_up(&ibsim, "host-7", &store);
    assert_eq!(worker.status()["fabric"]["absent_ports"], 1);
    ibsim.relink("host-2", 1);
    worker.process.wait_until("host-2", || worker.status()["fabric"]["absent_ports"] == 0);
    worker.wait_until_settled();
    assert_up(&ibsim, "host-7", &worker);
    assert_eq!(lids(&ibsim.discover("host-0")), before);
}
