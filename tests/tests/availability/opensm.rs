//! The SMInfo election against real OpenSM.

use weft_tests::etcd::Etcd;
use weft_tests::{Ibsim, Process, wait_until};

use crate::takeover::{WITNESS, join, lids, wait_for_master};

const WEFT: &str = "host-16";
const WEFT_PRIORITY: [&str; 2] = ["--priority", "5"];
const LOWER_GUID: &str = "host-0";
const HIGHER_GUID: &str = "host-24";

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Weft,
    OpenSm,
}

/// It polls its master often, and gives up on it soon.
fn opensm(ibsim: &Ibsim, node: &str, priority: u8) -> Process {
    let settings =
        [&format!("sm_priority {priority}"), "sminfo_polling_timeout 500", "polling_retry_number 2"];
    ibsim.contending_opensm(node, &settings)
}

#[track_caller]
fn wait_for_state(ibsim: &Ibsim, node: &str, state: &str) {
    let lid = lids(ibsim)[&ibsim.port_guid(node)].0.to_string();
    wait_until(&format!("{state} on {node}"), || {
        ibsim.tool(WITNESS, &["sminfo", &lid]).stdout.contains(state)
    });
}

/// `first` runs the fabric when the other starts. `winner` must come to run it, and the loser once the winner dies.
fn contest(node: &str, priority: u8, first: Manager, winner: Manager) {
    let ibsim = Ibsim::start("tree-32");
    assert!(
        ibsim.port_guid(LOWER_GUID) < ibsim.port_guid(WEFT)
            && ibsim.port_guid(WEFT) < ibsim.port_guid(HIGHER_GUID)
    );
    let start_weft = || ibsim.worker(WEFT, &WEFT_PRIORITY);
    let start_opensm = || opensm(&ibsim, node, priority);
    let settled = |node| {
        wait_for_master(&ibsim, node);
        lids(&ibsim)
    };
    let (weft, before, opensm) = match first {
        Manager::Weft => (start_weft(), settled(WEFT), start_opensm()),
        Manager::OpenSm => {
            let (opensm, before) = (start_opensm(), settled(node));
            (start_weft(), before, opensm)
        }
    };

    if winner == Manager::Weft {
        weft.wait_for_role("master");
        wait_for_state(&ibsim, node, "SMINFO_STANDBY");
        assert_eq!(settled(WEFT), before);
        drop(weft);
        assert_eq!(settled(node), before);
    } else {
        weft.wait_for_role("deferring");
        wait_for_state(&ibsim, WEFT, "SMINFO_STANDBY");
        assert_eq!(settled(node), before);
        let guid = ibsim.port_guid(node).to_string();
        wait_until("the foreign master's name", || weft.status()["foreign_master"]["port_guid"] == *guid);
        drop(opensm);
        assert_eq!(settled(WEFT), before);
    }
}

#[test]
fn weft_hands_over_to_a_higher_opensm() {
    contest(HIGHER_GUID, 9, Manager::Weft, Manager::OpenSm);
}

#[test]
fn weft_stands_by_for_a_higher_opensm() {
    contest(HIGHER_GUID, 9, Manager::OpenSm, Manager::OpenSm);
}

#[test]
fn a_lower_opensm_stands_by() {
    contest(LOWER_GUID, 1, Manager::Weft, Manager::Weft);
}

#[test]
fn a_lower_opensm_hands_over() {
    contest(LOWER_GUID, 1, Manager::OpenSm, Manager::Weft);
}

#[test]
fn at_equal_priority_an_opensm_with_the_lower_guid_wins() {
    contest(LOWER_GUID, 5, Manager::Weft, Manager::OpenSm);
    contest(LOWER_GUID, 5, Manager::OpenSm, Manager::OpenSm);
}

#[test]
fn at_equal_priority_an_opensm_with_the_higher_guid_loses() {
    contest(HIGHER_GUID, 5, Manager::Weft, Manager::Weft);
    contest(HIGHER_GUID, 5, Manager::OpenSm, Manager::Weft);
}

#[test]
fn a_cluster_takes_the_fabric_back_from_an_opensm_that_stepped_in_while_etcd_was_down() {
    let (ibsim, mut etcd) = (Ibsim::start("tree-32"), Etcd::start(1));
    let [_master, standby] = [(WEFT, "master"), (HIGHER_GUID, "standby")]
        .map(|(node, role)| join(&ibsim, &etcd, node, role, &WEFT_PRIORITY));
    let (before, _opensm) = (lids(&ibsim), opensm(&ibsim, LOWER_GUID, 1));
    wait_for_state(&ibsim, LOWER_GUID, "SMINFO_STANDBY");
    wait_for_state(&ibsim, HIGHER_GUID, "SMINFO_NOTACT");

    etcd.kill_all();
    // With its standby's promises, the master would go on.
    drop(standby);
    wait_for_master(&ibsim, LOWER_GUID);
    etcd.restart_all();
    wait_for_state(&ibsim, LOWER_GUID, "SMINFO_STANDBY");
    wait_for_master(&ibsim, WEFT);
    assert_eq!(lids(&ibsim), before);
}
