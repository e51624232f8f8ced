//! The steps of docs/migrating.md, against OpenSM itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use weft_fabric::opensm::guid2lid;
use weft_mad::{Lid, PortGuid};
use weft_tests::{Ibsim, Process, Worker, run, wait_for, weft};

const OPENSM: &str = "host-0";
const WEFT: &str = "host-9";
const OBSERVER: &str = "host-20";
const SETTINGS: [&str; 5] = [
    "sm_priority 5",
    "routing_engine ftree",
    "sweep_interval 1",
    "sminfo_polling_timeout 300",
    "subnet_timeout 19",
];

/// A partitioned fabric under OpenSM, with LIDs that neither manager would choose, and one for an absent host.
struct Site {
    ibsim: Ibsim,
    home: PathBuf,
    lids: BTreeMap<PortGuid, Lid>,
    pkeys: String,
}

impl Site {
    fn start() -> (Self, Process) {
        let ibsim = Ibsim::start("tree-32");
        let home = ibsim.folder().join(format!("opensm-{OPENSM}"));
        std::fs::create_dir_all(&home).unwrap();
        let guids = (0..32).map(|host| ibsim.port_guid(&format!("host-{host}"))).chain([PortGuid(0xAB5E)]);
        let cache: String = guids
            .zip((100..).step_by(3))
            .map(|(guid, lid)| format!("{guid} {lid:#x} {lid:#x}\n\n"))
            .collect();
        std::fs::write(home.join("guid2lid"), cache).unwrap();
        let tenant = ibsim.port_guid(OBSERVER);
        let partitions =
            format!("Default=0x7fff,ipoib:ALL=full;\nred=0x20:{tenant}=full;\nblue=0x10:ALL_CAS;\n");
        std::fs::write(home.join("partitions.conf"), partitions).unwrap();

        let opensm = ibsim.opensm(OPENSM, &SETTINGS);
        opensm.wait_until("an active fabric", || ibsim.is_active(OBSERVER));
        let site = Self { ibsim, home, lids: BTreeMap::new(), pkeys: String::new() };
        wait_for("OpenSM's cache", || {
            guid2lid::read(&site.home.join("guid2lid")).ok().filter(|lids| lids.len() > 33)
        });
        let site = Self { lids: site.live_lids(), pkeys: site.live_pkeys(), ..site };
        assert!(site.pkeys.contains("0x8020") && site.lids[&tenant] == Lid(160), "{}", site.pkeys);
        (site, opensm)
    }

    fn file(&self, name: &str) -> String {
        self.home.join(name).display().to_string()
    }

    fn live_lids(&self) -> BTreeMap<PortGuid, Lid> {
        let fabric = self.ibsim.discover(OBSERVER);
        fabric.end_ports().map(|(_, port)| (port.guid.unwrap(), port.lids().unwrap().base)).collect()
    }

    fn live_pkeys(&self) -> String {
        self.ibsim.tool(OBSERVER, &["smpquery", "--Direct", "pkeys", "0"]).success()
    }

    fn join(&self) -> Worker {
        let (conf, cache) = (self.file("opensm.conf"), self.file("guid2lid"));
        run(&mut weft(&["check-config", "--strict", "--opensm-conf", &conf, "--guid2lid", &cache])).success();
        let worker =
            self.ibsim.worker(WEFT, &["--opensm-conf", &conf, "--guid2lid", &cache, "--priority", "0"]);
        worker.wait_for_role("deferring");
        worker
    }

    #[track_caller]
    fn assert_unchanged_under(&self, node: &str, manager: &Process) {
        let lid = self.lids[&self.ibsim.port_guid(node)].to_string();
        let pointed_at = || self.ibsim.field(OBSERVER, &["--Direct", "portinfo", "0", "1"], "SMLid");
        manager.wait_until("hosts that point at the new master", || pointed_at() == lid);
        assert_eq!((&self.live_lids(), &self.live_pkeys()), (&self.lids, &self.pkeys));
        assert!(self.ibsim.is_active(OBSERVER));
    }
}

#[test]
fn weft_joins_plans_takes_over_and_gives_back_with_no_lid_or_pkey_moved() {
    let (site, opensm) = Site::start();
    let worker = site.join();
    let plan = worker.json(&["plan"]);
    for count in ["lids_changed", "pkey_blocks", "links_reset"] {
        assert_eq!(plan[count], 0, "{plan:#}");
    }
    site.assert_unchanged_under(OPENSM, &opensm);

    worker.cli(&["apply", "--priority", "6"]).success();
    worker.process.wait_until("a takeover", || worker.status()["serving"] == true);
    site.assert_unchanged_under(WEFT, &worker.process);

    worker.cli(&["apply", "--priority", "0"]).success();
    worker.wait_for_role("deferring");
    site.assert_unchanged_under(OPENSM, &opensm);
}

#[test]
fn opensm_loads_the_lids_that_weft_exports_even_after_a_power_cycle() {
    let (site, opensm) = Site::start();
    let worker = site.join();
    opensm.stop();
    worker.process.wait_until("a takeover", || worker.status()["serving"] == true);
    site.assert_unchanged_under(WEFT, &worker.process);

    let exported = worker.cli(&["lids", "export"]).success();
    assert_eq!(guid2lid::parse(&exported), Ok(guid2lid::read(&site.home.join("guid2lid")).unwrap()));
    worker.process.stop().success();

    // No port of a new fabric has a LID, so each comes from the file.
    let ibsim = Ibsim::start("tree-32");
    let home = ibsim.folder().join(format!("opensm-{OPENSM}"));
    std::fs::create_dir_all(&home).unwrap();
    std::fs::write(home.join("guid2lid"), exported).unwrap();
    let opensm = ibsim.opensm(OPENSM, &SETTINGS);
    opensm.wait_until("an active fabric", || ibsim.is_active(OBSERVER));
    let cold = Site { ibsim, ..site };
    assert_eq!(cold.live_lids(), cold.lids);
}
