//! Forwarding tables from files, and files of them, against OpenSM itself.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use weft_fabric::topology::{self, export};
use weft_mad::{NodeGuid, PortGuid, PortNumber};
use weft_tests::{Ibsim, run, wait_until, weft};

const FABRIC: &str = "torus-3x4";
const OBSERVER: &str = "host-20";

/// Each switch's exit for each port, which does not depend on who gave out the LIDs.
fn routes(ibsim: &Ibsim) -> BTreeMap<(NodeGuid, PortGuid), Option<PortNumber>> {
    let (fabric, mut routes) = (ibsim.read_back(OBSERVER), BTreeMap::new());
    for (_, node) in fabric.switches() {
        for (_, port) in fabric.end_ports() {
            let exit = node.switch.as_ref().unwrap().linear.port(port.lids().unwrap().base);
            routes.insert((node.guid(), port.guid.unwrap()), exit);
        }
    }
    routes
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn opensms_dump_is_loaded_and_outlasts_a_pulled_cable_and_a_restart() {
    let first = Ibsim::start(FABRIC);
    let roots = first.folder().join("roots");
    let fabric = topology::load(FABRIC).unwrap();
    std::fs::write(&roots, fabric.node(topology::named(&fabric, "leaf-7").unwrap()).guid().to_string())
        .unwrap();
    let root_file = format!("root_guid_file {}", text(&roots));
    let opensm = first.opensm("host-0", &["routing_engine updn", &root_file, "log_flags 0x43"]);
    opensm.wait_for_log("SUBNET UP");
    let (dump, wanted) = (first.folder().join("opensm-host-0/opensm-lfts.dump"), routes(&first));
    wait_until("a whole dump", || {
        std::fs::read_to_string(&dump).is_ok_and(|text| text.matches("lids dumped").count() == 12)
    });

    let printed = first.folder().join("dump_fts");
    std::fs::write(&printed, first.tool(OBSERVER, &["dump_fts"]).success()).unwrap();
    let [one, other] = [&dump, &printed].map(|file| {
        let judged = run(&mut weft(&["route", "--topology", FABRIC, "--lfts", text(file), "--json"]));
        serde_json::from_str::<Value>(&judged.success()).unwrap()
    });
    assert_eq!((&one["credit_loop"], &one["broken_lids"]), (&json!(false), &json!(0)));
    assert_eq!(one["busiest_links"], other["busiest_links"]);

    let second = Ibsim::start(FABRIC);
    let (conf, state) = (second.folder().join("opensm.conf"), second.folder().join("state"));
    std::fs::write(&conf, format!("lfts_file {}\nrouting_engine file\n", text(&dump))).unwrap();
    let arguments = ["--opensm-conf", text(&conf), "--state-dir", text(&state)];
    let worker = second.worker("host-9", &arguments);
    worker.wait_until_settled();
    assert!(routes(&second) == wanted);
    assert_eq!(worker.status()["routing"]["engine"], "file");

    second.unlink("leaf-7", 5);
    wait_until("a repair", || worker.status()["routing"]["reason"].as_str().unwrap().ends_with("repaired"));
    drop(worker);
    second.relink("leaf-7", 5);
    let worker = second.worker("host-9", &arguments);
    worker.wait_until_settled();
    assert!(routes(&second) == wanted);
}

#[test]
fn opensm_loads_what_weft_route_writes() {
    let [first, second] = [(); 2].map(|()| Ibsim::start(FABRIC));
    let (cables, dump) = (first.folder().join("fabric.topo"), first.folder().join("weft.dump"));
    std::fs::write(&cables, export::ibnetdiscover(&topology::load(FABRIC).unwrap())).unwrap();
    run(&mut weft(&["route", "--topology", text(&cables), "--write-lfts", text(&dump)])).success();

    let opensm = first.opensm("host-0", &["routing_engine file", &format!("lfts_file {}", text(&dump))]);
    opensm.wait_for_log("file tables configured on all switches");
    opensm.wait_for_log("SUBNET UP");
    let worker = second.worker("host-9", &["--routing", "minhop", "--allow-credit-loops"]);
    worker.wait_until_settled();
    assert!(routes(&first) != routes(&second));
    worker.cli(&["apply", "--routing", "file", "--lfts", text(&dump)]).success();
    assert!(routes(&first) == routes(&second));
}

#[test]
fn a_dump_that_could_deadlock_or_loses_packets_fails_its_judgement() {
    let folder = tempfile::tempdir().unwrap();
    let dump = folder.path().join("minhop.dump");
    let route = |arguments: &[&str]| run(weft(&["route", "--topology", "torus-6x6"]).args(arguments));
    route(&["--routing", "minhop", "--allow-credit-loops", "--write-lfts", text(&dump)]).success();
    let judged = route(&["--lfts", text(&dump)]);
    assert!(judged.stdout.contains("YES: traffic can deadlock") && judged.stdout.contains("Bandwidth"));
    assert!(judged.refusal().contains("credit loop through"));
    route(&["--lfts", text(&dump), "--allow-credit-loops"]).success();

    let whole = std::fs::read_to_string(&dump).unwrap();
    let lines: Vec<&str> = whole.lines().filter(|line| !line.ends_with("'host-17'")).collect();
    std::fs::write(&dump, lines.join("\n")).unwrap();
    let judged = route(&["--lfts", text(&dump), "--allow-credit-loops"]);
    assert!(judged.stdout.contains("1 LID cannot be reached"), "{}", judged.stdout);
    assert!(judged.refusal().contains("\"host-17\""));
    let loaded = route(&["--routing", "file", "--lfts", text(&dump), "--allow-credit-loops"]).success();
    assert!(loaded.contains("file: the tables of the file, with 36 entries added or repaired"), "{loaded}");
    assert!(route(&["--routing", "file"]).refusal().contains("--lfts"));
}
