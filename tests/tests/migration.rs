//! The steps of docs/migrating.md, against OpenSM itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use weft_fabric::opensm::guid2lid;
use weft_mad::{Lid, PortGuid};
use weft_tests::{Ibsim, Process, Worker, run, wait_until, weft};

/// Weft's port has the lower GUID, which wins between equal priorities.
const WEFT: &str = "host-9";
const OPENSM: &str = "host-0";
const OBSERVER: &str = "host-20";
/// It is away at the takeover, and only OpenSM's cache has its LID.
const ABSENT: &str = "host-30";
/// OpenSM's cache does not know it.
const NEW: &str = "host-31";

/// A standby that polls a lower master sends it a trap. ibsim drops the answer and has no timeouts, so OpenSM would
/// wait for ever: it must not poll.
const SETTINGS: &str = "\
lmc 1
subnet_timeout 19
sweep_interval 1
sminfo_polling_timeout 600000
qos TRUE
qos_max_vls 2
qos_vlarb_low 0:64,1:128,9:32
qos_ca_sl2vl 3,2,1,0,12,15
qos_swe_vlarb_high 2:7";

/// It has the turns of phrase whose meaning OpenSM's manual leaves open.
const PARTITIONS: &str = "\
Default, ipoib, mtu=3 : ALL=full;
red=0x8020, ipoib, sl=2, rate=2, TClass=4, defmember=full :
    mgid=ff12:401b::707, sl=1
    mgid=ff12::9, Q_Key=3
    OBSERVER, 0x1234=limi;
blue=020 : OBSERVER=both, ALL_CAS, ALL_SWITCHES=f;
keyless : ALL_CAS;
keyless, ipoib, scope=5 : OBSERVER=full;
7, indx0 : OBSERVER
";
const GROUPS: [&str; 5] = [
    "ff12:401b:ffff::ffff:ffff",
    "ff12:401b:8020::ffff:ffff",
    "ff12:401b:8001::ffff:ffff",
    "ff12:401b:8020::707",
    "ff12::9",
];

/// A fabric, and the folder with OpenSM's files.
struct Site {
    ibsim: Ibsim,
    home: PathBuf,
}

/// What must be the same under either manager.
struct Picture {
    lids: BTreeMap<PortGuid, Lid>,
    /// What the diagnostic tools print.
    tables: Vec<String>,
}

impl Site {
    fn new() -> Self {
        let ibsim = Ibsim::start("tree-32");
        let home = ibsim.folder().join(format!("opensm-{OPENSM}"));
        std::fs::create_dir_all(&home).unwrap();
        let site = Self { ibsim, home };
        site.write(
            "partitions.conf",
            &PARTITIONS.replace("OBSERVER", &site.ibsim.port_guid(OBSERVER).to_string()),
        );
        site
    }

    fn write(&self, name: &str, text: &str) -> String {
        let path = self.home.join(name);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    fn opensm(&self, further_settings: &str) -> Process {
        self.ibsim.opensm(OPENSM, &[SETTINGS, further_settings])
    }

    /// With LIDs that neither manager would choose.
    fn bring_up(&self) -> Process {
        let entry = |host: u16| {
            let (guid, lid) = (self.ibsim.port_guid(&format!("host-{host}")), 100 + 6 * host);
            format!("{guid} {lid:#x} {:#x}\n\n", lid + 1)
        };
        self.write("guid2lid", &(0..31).map(entry).collect::<String>());
        [ABSENT, NEW].into_iter().for_each(|host| self.ibsim.unlink(host, 1));
        let opensm = self.opensm("");
        opensm.wait_until("an active fabric", || self.ibsim.is_active(OBSERVER));
        let cache = || guid2lid::read(&self.home.join("guid2lid"));
        opensm.wait_until("the switches in its cache", || cache().is_ok_and(|lids| lids.len() > 31));
        opensm
    }

    fn weft_toml(&self, priority: u8) -> String {
        self.write(
            "weft.toml",
            &format!("opensm-conf = 'opensm.conf'\nguid2lid = 'guid2lid'\npriority = {priority}"),
        )
    }

    fn join(&self, opensm: &Process) -> Worker {
        assert!(self.ibsim.port_guid(WEFT) < self.ibsim.port_guid(OPENSM));
        let conf = std::fs::read_to_string(self.home.join("opensm.conf")).unwrap();
        self.write("opensm.conf", &format!("{conf}sm_priority 1\n"));
        opensm.signal(libc::SIGHUP);
        opensm.wait_until("its new priority", || self.master().contains("priority 1 "));

        let config = self.weft_toml(0);
        run(&mut weft(&["check-config", "--strict", "--config", &config])).success();
        let worker = self.ibsim.worker(WEFT, &["--config", &config]);
        worker.wait_for_role("deferring");
        worker
    }

    fn set_priority(&self, worker: &Worker, priority: u8) {
        worker.cli(&["apply", "--config", &self.weft_toml(priority)]).success();
    }

    /// The SM that hosts point at.
    fn master(&self) -> String {
        self.ibsim.tool(OBSERVER, &["sminfo"]).stdout
    }

    fn wait_for_master(&self, node: &str, manager: &Process) {
        let guid = format!("guid {:#x},", self.ibsim.port_guid(node).0);
        manager.wait_until("hosts that point at the new master", || {
            let master = self.master();
            master.contains(&guid) && master.contains("SMINFO_MASTER")
        });
        manager.wait_until("its SA", || self.group(GROUPS[0]).contains("MGID"));
    }

    fn lids(&self) -> BTreeMap<PortGuid, Lid> {
        self.ibsim.lids(OBSERVER)
    }

    /// Without its MLID, which each manager picks for itself, and what depends on its members.
    fn group(&self, mgid: &str) -> String {
        let text = self.ibsim.tool(OBSERVER, &["saquery", "MCMR", "--mgid", mgid]).stdout;
        let is_compared = |line: &&str| !["mlid", "JoinState"].iter().any(|field| line.contains(field));
        text.lines().filter(is_compared).collect::<Vec<_>>().join("\n")
    }

    fn picture(&self) -> Picture {
        let guard = self.ibsim.field(OBSERVER, &["--Direct", "nodeinfo", "0,1"], "LocalPort");
        let mut tables = Vec::from(GROUPS.map(|mgid| self.group(mgid)));
        for query in ["pkeys", "sl2vl", "vlarb"] {
            for port in [&["0"][..], &["0,1", "0"], &["0,1", &guard]] {
                tables.push(
                    self.ibsim.tool(OBSERVER, &[&["smpquery", "--Direct", query], port].concat()).stdout,
                );
            }
        }
        assert!(self.ibsim.is_active(OBSERVER));
        Picture { lids: self.lids(), tables }
    }

    #[track_caller]
    fn assert_shows(&self, expected: &Picture) {
        let picture = self.picture();
        assert_eq!(picture.lids, expected.lids);
        for (table, expected) in picture.tables.iter().zip(&expected.tables) {
            assert!(table == expected, "{table}\nwas\n{expected}");
        }
    }

    /// Plugs in a host that does not remember its LID, and unplugs it once it is Active.
    fn visit(&self, host: &str) -> Lid {
        self.ibsim.console(&format!("Baselid \"{}\"[1] 900", self.ibsim.id(host)));
        self.ibsim.relink(host, 1);
        wait_until("its link", || self.ibsim.is_active(OBSERVER));
        let lid = self.lids()[&self.ibsim.port_guid(host)];
        self.ibsim.unlink(host, 1);
        lid
    }
}

#[test]
fn weft_joins_plans_takes_over_and_gives_back_with_nothing_moved() {
    let site = Site::new();
    let opensm = site.bring_up();
    let before = site.picture();
    assert_eq!(before.lids[&site.ibsim.port_guid(OBSERVER)], Lid(220));
    let printed = before.tables.concat();
    assert!(GROUPS.iter().chain(&["0x8020", "|0x80|"]).all(|text| printed.contains(text)), "{printed}");

    let worker = site.join(&opensm);
    let plan = worker.json(&["plan"]);
    for count in ["lids_changed", "links_reset", "lft_blocks"] {
        assert_eq!(plan[count], 0, "{plan:#}");
    }
    site.wait_for_master(OPENSM, &opensm);
    site.assert_shows(&before);

    site.set_priority(&worker, 2);
    site.wait_for_master(WEFT, &worker.process);
    worker.process.wait_until("a settled fabric", || worker.status()["settled"] == true);
    site.assert_shows(&before);

    // OpenSM is still there, as a standby.
    site.set_priority(&worker, 0);
    site.wait_for_master(OPENSM, &opensm);
    worker.wait_for_role("deferring");
    site.assert_shows(&before);

    opensm.stop();
    site.wait_for_master(WEFT, &worker.process);
    site.assert_shows(&before);
}

#[test]
fn absent_hosts_keep_their_lids_on_the_way_to_weft_and_on_the_way_back() {
    let site = Site::new();
    let opensm = site.bring_up();
    let (before, worker) = (site.lids(), site.join(&opensm));
    site.weft_toml(2);
    worker.process.signal(libc::SIGHUP);
    site.wait_for_master(WEFT, &worker.process);
    opensm.stop();
    assert_eq!(site.visit(ABSENT), Lid(280));
    worker.cli(&["lids", "pin", &site.ibsim.port_guid(NEW).to_string(), "500"]).success();
    assert_eq!(site.visit(NEW), Lid(500));

    site.write("guid2lid", &worker.cli(&["lids", "export"]).success());
    let opensm = site.opensm("sm_priority 1\nhonor_guid2lid_file TRUE");
    opensm.wait_for_log("Entering STANDBY state");
    site.set_priority(&worker, 0);
    site.wait_for_master(OPENSM, &opensm);
    worker.process.stop().success();
    assert_eq!(site.lids(), before);
    assert_eq!([ABSENT, NEW].map(|host| site.visit(host)), [Lid(280), Lid(500)]);
}
