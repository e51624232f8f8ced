//! `weft backup` and `weft restore`, and the runbook for an etcd that is lost for good.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use tempfile::TempDir;
use weft_fabric::PortKey;
use weft_tests::etcd::Etcd;
use weft_tests::{Ibsim, Outcome, Worker, run, weft};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn weft(&self, words: &str) -> Outcome {
        run(weft(&words.split(' ').collect::<Vec<_>>()).current_dir(self.0.path()))
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }
}

fn settled(worker: Worker) -> Worker {
    worker.wait_for_role("master");
    worker.cli(&["status", "--wait"]).success();
    worker
}

/// Gives a host a LID that only the LID map or the port itself can bring back.
fn renumber(worker: &Worker, host: &str, lid: &str) {
    worker.cli(&["lids", "pin", host, lid, "--force"]).success();
    worker.cli(&["lids", "release", host]).success();
}

#[test]
fn the_state_goes_from_a_running_worker_to_etcd_and_back_to_a_file() {
    let (folder, etcd) = (Folder::new(), Etcd::start(1));
    let partitions = folder.write("partitions.conf", "storage=0x10, ipoib: ALL=full;");
    let state = folder.path("first");
    let first =
        settled(Worker::start(&["--simulate=tree-32", "--state-dir", &state, "--partitions", &partitions]));
    renumber(&first, "host-5", "4000");
    let lids = first.cli(&["lids", "export"]).success();
    assert!(folder.weft("backup a.json --state-dir first").refusal().contains("--server"));
    assert_eq!(first.json(&["backup", &folder.path("a.json")])["partitions"], 2);
    assert_eq!(std::fs::metadata(folder.path("a.json")).unwrap().permissions().mode() & 0o077, 0);

    folder.weft(&format!("restore a.json --etcd {}", etcd.urls())).success();
    folder.weft(&format!("backup b.json --etcd {}", etcd.urls())).success();
    folder.weft("restore b.json --state-dir second").success();
    assert_eq!(folder.weft("backup - --state-dir second").success(), folder.read("a.json"));
    assert_ne!(serde_json::from_str::<Value>(&folder.read("a.json")).unwrap()["registry"][0], Value::Null);

    first.cli(&["partition", "create", "0x20", "0x1234"]).success();
    first.cli(&["backup", &folder.path("c.json")]).success();
    let foreseen = folder.weft("restore c.json --state-dir second --dry-run").success();
    assert!(foreseen.contains("partition 0x0020 gains 0x0000000000001234"), "{foreseen}");
    assert_eq!(folder.weft("backup - --state-dir second").success(), folder.read("a.json"));
    folder.weft("restore c.json --state-dir second --replace").success();
    let said = folder.weft("restore a.json --state-dir second --replace").success();
    assert!(
        said.contains("partition 0x0020 loses 0x0000000000001234") && said.contains("weft resume --force"),
        "{said}"
    );

    let second = settled(Worker::start(&["--simulate=tree-32", "--state-dir", &folder.path("second")]));
    assert!(lids.contains("0x0fa0"));
    assert_eq!(second.cli(&["lids", "export"]).success(), lids);
    assert!(second.cli(&["partition", "list"]).success().contains("storage"));
}

fn live_lids(ibsim: &Ibsim) -> BTreeMap<PortKey, u16> {
    let fabric = ibsim.discover("host-9");
    fabric.end_ports().map(|(id, port)| (fabric.key(id), port.lids().unwrap().base.0)).collect()
}

#[test]
fn when_etcd_is_lost_a_workers_memory_fills_an_empty_one_or_the_embedded_store() {
    let (folder, ibsim, mut etcd) = (Folder::new(), Ibsim::start("tree-32"), Etcd::start(1));
    let in_etcd = format!("--etcd {}", etcd.urls());
    let worker = settled(ibsim.worker("host-0", &["--etcd", &etcd.urls()]));
    renumber(&worker, "host-5", "4000");
    worker.cli(&["partition", "create", "0x10", "all", "--name=tenant", "--wait"]).success();
    let before = live_lids(&ibsim);
    let assert_whole = |backup: &str| assert!(backup.contains(r#""base":4000"#) && backup.contains("tenant"));

    etcd.wipe();
    worker.process.wait_until("etcd to be filled", || {
        folder.weft(&format!("backup - {in_etcd}")).stdout.contains("tenant")
    });
    assert_whole(&folder.weft(&format!("backup - {in_etcd}")).success());
    let worker = settled(worker);

    etcd.kill_all();
    assert!(worker.cli(&["backup", "-"]).refusal().contains("--from-memory"));
    worker.wait_for_role("fenced");
    worker.cli(&["backup", &folder.path("rescue.json"), "--from-memory"]).success();
    worker.process.stop();
    folder.weft("restore rescue.json --state-dir state --replace").success();
    let worker = settled(ibsim.worker("host-0", &["--state-dir", &folder.path("state")]));
    assert_whole(&worker.cli(&["backup", "-"]).success());
    assert_eq!(live_lids(&ibsim), before);
}

#[test]
fn when_etcd_and_the_workers_are_lost_an_old_backup_renumbers_no_host() {
    let (folder, ibsim, mut etcd) = (Folder::new(), Ibsim::start("tree-32"), Etcd::start(1));
    let in_etcd = format!("--etcd {}", etcd.urls());
    let config = folder.write("weft.toml", &format!("etcd = '{}'\npriority = 9", etcd.urls()));
    let worker = settled(ibsim.worker("host-0", &["--etcd", &etcd.urls(), "--config", &config]));
    folder.weft("backup old.json --config weft.toml").success();
    assert!(
        folder.weft(&format!("restore old.json --replace {in_etcd}")).refusal().contains("stop them first")
    );
    renumber(&worker, "host-5", "4000");
    let before = live_lids(&ibsim);
    assert!(before.values().any(|&lid| lid == 4000));

    etcd.kill_all();
    worker.process.stop();
    folder.weft("restore old.json --state-dir state --replace").success();
    let worker =
        settled(ibsim.worker("host-0", &["--config", &config, "--state-dir", &folder.path("state")]));
    assert_eq!(live_lids(&ibsim), before);

    etcd.wipe();
    worker.process.stop();
    folder.weft("backup new.json --state-dir state").success();
    assert!(folder.read("new.json").contains(r#""base":4000"#));
    folder.weft(&format!("restore new.json {in_etcd}")).success();
    let _worker = settled(ibsim.worker("host-1", &["--etcd", &etcd.urls()]));
    assert_eq!(live_lids(&ibsim), before);
    assert!(ibsim.is_active("host-9"));
    assert!(ibsim.tool("host-9", &["sminfo"]).success().contains("priority 9 state 3"));
}

#[test]
fn a_mistake_is_refused_and_loses_nothing() {
    let folder = Folder::new();
    let backup = r#"{"weft_backup":1,"policy":null,"lids":[{"port":"0x0000000000000001","virtual_port":0,"base":7,"lmc":0}],"registry":[]}"#;
    folder.write("good.json", &format!("\u{FEFF}{backup}\r\n"));
    folder.write("cut.json", &backup[..60]);
    folder.write("nothing.json", r#"{"weft_backup":1,"policy":null,"lids":[],"registry":[]}"#);
    folder.weft("restore good.json --state-dir state").success();
    folder.weft("restore nothing.json --state-dir empty").success();
    for (words, cause) in [
        ("restore good.json", "no store is given"),
        ("restore nothing.json --state-dir state", "--replace"),
        ("restore cut.json --state-dir state --replace", "cut.json:1: the backup ends too early"),
        ("restore - --state-dir new", "ends too early"),
        ("restore absent.json --state-dir new", "absent.json: cannot be read"),
        ("backup cut.json --state-dir state", "cut.json exists"),
        ("backup good.json --state-dir empty --replace", "holds no state"),
        ("backup good.json --state-dir new --replace", "holds no state"),
        ("backup absent/a.json --state-dir state", "cannot write absent/a.json"),
    ] {
        let refusal = folder.weft(words).refusal();
        assert!(refusal.contains(cause), "{words}: {refusal}");
    }
    assert!(!folder.0.path().join("new").exists() && folder.read("good.json").contains(backup));
    folder.weft("backup cut.json --state-dir state --replace").success();
    assert_eq!(folder.read("cut.json").trim(), backup.replace(r#""weft_backup":1"#, r#""weft_backup":2"#));
}
