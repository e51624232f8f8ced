//! The files in deploy/ and helm/ name only settings and metrics that exist, and the Debian package works.

use std::collections::BTreeSet;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;
use weft_tests::{Process, Worker, binary, free_address, run, weft};

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_checkout(path)).unwrap()
}

/// The words of `text` that start with `prefix`, where a word may hold `joint`.
fn names<'a>(text: &'a str, prefix: &str, joint: char) -> BTreeSet<&'a str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != joint);
    words.filter(|word| word.starts_with(prefix) && !word.ends_with(joint)).collect()
}

#[track_caller]
fn assert_all_exist(used: &BTreeSet<&str>, known: &BTreeSet<&str>) {
    assert!(used.len() > 1, "the file has changed its form: {used:?}");
    assert!(used.is_subset(known), "these do not exist: {:?}", used.difference(known));
}

#[test]
fn every_key_of_the_example_files_is_a_flag() {
    for (command, file) in [("serve", "deploy/weft.toml"), ("agent", "deploy/agent.toml")] {
        let (help, text) = (run(&mut weft(&["help", command])).success(), read(file));
        let settings = text.lines().filter_map(|line| line.trim_start_matches('#').split_once(" = "));
        let flags: String = settings.map(|(key, _)| format!("--{key} ")).collect();
        assert_all_exist(&names(&flags, "--", '-'), &names(&help, "--", '-'));
    }
}

#[test]
fn every_flag_and_variable_of_the_chart_exists() {
    let shared = read("helm/weft/templates/_helpers.tpl");
    for (command, template) in [("serve", "worker"), ("agent", "agent"), ("controller", "controller")] {
        let help = run(&mut weft(&["help", command])).success();
        let template = read(&format!("helm/weft/templates/{template}.yaml")) + &shared;
        let pod = template.split_once("containers:").unwrap().1;
        assert_all_exist(&names(pod, "--", '-'), &names(&help, "--", '-'));
        assert_all_exist(&names(pod, "WEFT_", '_'), &names(&help, "WEFT_", '_'));
    }
}

#[test]
fn every_metric_of_the_alerts_and_the_dashboard_is_exported() {
    let address = free_address();
    let worker = Worker::start(&["--simulate=tree-32", "--metrics-listen", &address, "--port-metrics=all"]);
    worker.wait_for_role("master");
    worker.cli(&["status", "--wait"]).success();
    let scrape = || {
        run(Command::new("curl").args(["-sf", "--noproxy", "*", &format!("http://{address}/metrics")]))
            .success()
    };
    worker.process.wait_until("a sweep to be counted", || !scrape().contains("\nweft_sweeps_total 0"));
    worker.process.wait_until("the counters to be read", || scrape().contains("\nweft_port_"));
    let metrics = scrape();
    for file in ["deploy/prometheus/alerts.yaml", "deploy/grafana/weft.json"] {
        assert_all_exist(&names(&read(file), "weft_", '_'), &names(&metrics, "weft_", '_'));
    }
    let alerts = read("deploy/prometheus/alerts.yaml");
    let selectors = alerts.split("{kind").skip(1).filter_map(|rest| rest.split('"').nth(1));
    let kinds =
        metrics.lines().filter_map(|line| line.strip_prefix("weft_problems{kind=")?.split('"').nth(1));
    assert_all_exist(&selectors.flat_map(|kinds| kinds.split('|')).collect(), &kinds.collect());
    assert!(metrics.contains("weft_nodes{type="), "{metrics}");
}

#[test]
fn the_units_of_the_debian_package_bring_up_a_simulated_fabric() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().to_str().unwrap();
    let mut build = Command::new(in_checkout("deploy/debian/build"));
    let package = run(build.arg(binary()).arg(root).env("DPKG_DEB_COMPRESSOR_TYPE", "none")).success();
    run(Command::new("dpkg-deb").args(["--extract", package.trim(), root])).success();
    assert!(
        run(Command::new("dpkg-deb").args(["--field", package.trim(), "Depends"]))
            .success()
            .contains("libibumad")
    );

    let page =
        run(Command::new("zcat").arg(folder.path().join("usr/share/man/man1/weft-serve.1.gz"))).success();
    assert!(page.contains("state\\-dir"), "{page}");

    let systemd = UnixDatagram::bind(folder.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let hear = |wanted: &str| {
        let mut buffer = [0; 256];
        while !systemd.recv(&mut buffer).map(|size| buffer[..size].starts_with(wanted.as_bytes())).unwrap() {}
    };
    let start = |unit: &str, more: &[&str]| {
        let unit = std::fs::read_to_string(format!("{root}/lib/systemd/system/{unit}.service")).unwrap();
        let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart")).unwrap();
        let line = line.replace("=/", " /").replace(" /", " ./");
        let words: Vec<_> = line.split_whitespace().collect();
        let mut command = Command::new(folder.path().join(words[0]));
        command.args(&words[1..]).args(more).env_clear().current_dir(root);
        command.env("NOTIFY_SOCKET", folder.path().join("notify")).env("WATCHDOG_USEC", "1000000");
        let process = Process::spawn(&mut command);
        ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
        process
    };
    let (port, api) = (free_address(), free_address());
    let agent = start("weft-agent", &["--simulate=tree-32", "--listen", &port]);
    let worker =
        start("weft", &["--agent", &format!("http://{port}"), "--listen", &api, "--state-dir=state"]);
    let ask = |words: &[&str]| run(weft(&["--server", &format!("http://{api}")]).args(words));
    worker.wait_until("the fabric", || ask(&["status", "--wait"]).status.success());
    ask(&["trace", "host-0", "host-31"]).success();
    worker.stop().success();
    agent.stop().success();
}
