//! How a worker starts, reloads and stops, and the commands that share its settings.

use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;
use weft_tests::{Outcome, Worker, run, weft};

const RED: &str = "red=0x10, ipoib : ALL=full;";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn weft_in(folder: &Path, line: &str) -> Outcome {
    run(weft(&line.split(' ').collect::<Vec<_>>()).current_dir(folder))
}

fn serve_in(folder: &Path, line: &str) -> Worker {
    let arguments: Vec<_> = ["--simulate", "tree-32"].into_iter().chain(line.split(' ')).collect();
    let worker = Worker::start_with(&arguments, |command| _ = command.current_dir(folder));
    worker.process.wait_until("a settled fabric", || worker.status()["settled"] == true);
    worker
}

fn has_partition(worker: &Worker, name: &str) -> bool {
    worker.cli(&["partition", "list"]).success().contains(name)
}

#[test]
fn a_flag_wins_over_the_environment_and_that_over_the_file_and_that_over_opensm_conf() {
    let folder = folder(&[
        ("weft.toml", "opensm-conf = 'opensm.conf'\npriority = 2\nlmc = 2\nsubnet-timeout = 2"),
        ("opensm.conf", "sm_priority 1\nlmc 1\nsubnet_timeout 1\nsm_sl 1"),
    ]);
    let mut command = weft(&["check-config", "--json", "--priority", "4"]);
    command
        .env("WEFT_CONFIG", folder.path().join("weft.toml"))
        .env("WEFT_PRIORITY", "3")
        .env("WEFT_LMC", "3");
    let findings: Value = serde_json::from_str(&run(&mut command).success()).unwrap();
    let expected = ["priority: 0 -> 4", "lmc: 0 -> 3", "sm-service-level: 0 -> 1", "subnet-timeout: 18 -> 2"];
    assert_eq!(findings["differences"], Value::from(expected.to_vec()));
}

#[test]
fn a_worker_that_cannot_start_says_why_in_one_line_and_leaves_nothing() {
    let folder = folder(&[
        ("empty", ""),
        ("bad", "\nred=0x10 : AL;"),
        ("weft.toml", "prioriti = 1"),
        ("opensm.conf", "partition_config_file tenants"),
    ]);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (flags, cause) in [
        ("--simulate tree-32 --partitions bad", "bad:2: \"AL\" is not a member"),
        ("--simulate tree-32 --partitions empty", "empty: defines no partition"),
        ("--simulate tree-32 --partitions absent", "absent: cannot be read"),
        ("--simulate tree-32 --guid2lid bad", "bad:2: "),
        ("--simulate tree-32 --config weft.toml", "did you mean priority?"),
        ("--simulate tree-32 --config empty", "empty: is empty"),
        ("--simulate tree-32 --partitions /dev/zero", "over the limit of 16 MiB"),
        ("--simulate tree-32 --opensm-conf opensm.conf", "tenants: cannot be read"),
        ("--simulate tree-32 --subnet-prefix 0", "cannot be a subnet prefix"),
        ("--simulate bad", "bad"),
        ("--device absent0", "adapter"),
        (&format!("--simulate tree-32 --metrics-listen {}", taken.local_addr().unwrap()), "cannot listen on"),
    ] {
        let line = weft_in(folder.path(), &format!("serve --listen 127.0.0.1:0 --state-dir state {flags}"))
            .refusal();
        assert!(line.contains(cause), "{flags}: {line}");
        assert!(!folder.path().join("state").exists(), "{flags}");
    }
    assert!(weft_in(folder.path(), "serve --listen 127.0.0.1:0").refusal().contains("--state-dir"));
}

#[test]
fn sighup_takes_a_good_file_and_keeps_the_last_good_policy_after_a_bad_one() {
    let folder = folder(&[("weft.toml", "partitions = 'one'"), ("one", RED), ("two", "blue=0x20 : ALL;")]);
    let worker = serve_in(folder.path(), "--config weft.toml");

    std::fs::write(folder.path().join("one"), "").unwrap();
    worker.process.signal(libc::SIGHUP);
    worker.process.wait_for_log("the policy was not reloaded: one: defines no partition");
    assert!(has_partition(&worker, "red"));

    std::fs::write(folder.path().join("weft.toml"), "partitions = 'two'").unwrap();
    worker.process.signal(libc::SIGHUP);
    worker.process.wait_until("the new partition", || has_partition(&worker, "blue"));
    assert!(!has_partition(&worker, "red"));
}

#[test]
fn a_restart_without_the_partitions_file_keeps_the_partitions() {
    let folder = folder(&[("partitions.conf", RED)]);
    serve_in(folder.path(), "--state-dir state --partitions partitions.conf").process.stop().success();
    assert!(has_partition(&serve_in(folder.path(), "--state-dir state"), "red"));
}

#[test]
fn apply_changes_only_what_is_given_unless_it_is_given_a_whole_configuration() {
    let folder =
        folder(&[("key", "0x1f2e3d4c5b6a7988"), ("partitions.conf", RED), ("weft.toml", "priority = 3")]);
    let worker = serve_in(folder.path(), "--m-key-file key");
    let apply = |flags: &str| {
        let text = weft_in(folder.path(), &format!("--server {} apply --json {flags}", worker.url)).success();
        serde_json::from_str::<Value>(&text).unwrap()["differences"].clone()
    };
    let added = Value::from(vec!["partitions: no file -> a file", "file partition 0x0010: added"]);
    assert_eq!(apply("--partitions partitions.conf --dry-run"), added);
    assert!(!has_partition(&worker, "red"));
    assert_eq!(apply("--partitions partitions.conf"), added);
    assert_eq!(apply("--config weft.toml"), Value::from(vec!["priority: 0 -> 3", "m-key: changed"]));
    assert!(has_partition(&worker, "red"));

    apply("--subnet-prefix 0xfec0000000000001");
    assert!(worker.cli(&["apply", "--subnet-prefix", "0xfe80000000000000"]).refusal().contains("set-prefix"));

    let log = worker.process.log();
    assert!(
        !log.contains("1f2e3d4c5b6a7988") && !log.contains(&0x1f2e_3d4c_5b6a_7988_u64.to_string()),
        "{log}"
    );
}

#[test]
fn an_unsupported_setting_is_named_by_the_check_and_by_the_worker() {
    let folder = folder(&[("opensm.conf", "lmc 0\nvirt_enabled 2\nlog_flags 3")]);
    let text = weft_in(folder.path(), "check-config --opensm-conf opensm.conf").success();
    assert!(
        text.contains(
            "Unsupported settings of opensm.conf (1):\n  line 2     virt_enabled: running virtual ports"
        ),
        "{text}"
    );
    weft_in(folder.path(), "check-config --opensm-conf opensm.conf --strict").refusal();
    let refusal =
        weft_in(folder.path(), "serve --simulate tree-8 --listen 127.0.0.1:0 --opensm-conf opensm.conf")
            .refusal();
    assert!(refusal.contains("--force-without-virtual-ports"), "{refusal}");
    serve_in(folder.path(), "--opensm-conf opensm.conf --force-without-virtual-ports")
        .process
        .wait_for_log("virt_enabled is not supported");
}

#[test]
fn the_defaults_that_opensm_writes_out_are_all_known_and_differ_from_wefts_in_three() {
    let folder = folder(&[("empty.conf", "")]);
    let mut opensm = std::process::Command::new("/usr/sbin/opensm");
    run(opensm.args(["--config", "empty.conf", "--create-config", "opensm.conf"]).current_dir(&folder))
        .success();
    let text = weft_in(folder.path(), "check-config --opensm-conf opensm.conf --strict --json").success();
    let findings: Value = serde_json::from_str(&text).unwrap();
    assert!(findings["settings"].as_array().unwrap().len() > 100);
    let differences =
        ["m-key-lease: 60 -> 0", "share-solicited-node-mlids: true -> false", "sa-key: changed"];
    assert_eq!(findings["differences"], Value::from(differences.to_vec()));
}
