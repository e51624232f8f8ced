//! The files in deploy/ name only settings and metrics that exist.

use std::collections::BTreeSet;
use std::process::Command;

use weft_tests::{Worker, free_address, run, weft};

#[test]
fn every_key_of_the_example_files_is_a_flag() {
    for (command, text) in [
        ("serve", include_str!("../../deploy/weft.toml")),
        ("agent", include_str!("../../deploy/agent.toml")),
    ] {
        let help = run(&mut weft(&["help", command])).success();
        let keys: Vec<_> =
            text.lines().filter_map(|line| line.trim_start_matches('#').split_once(" = ")).collect();
        assert!(keys.len() > 3);
        for (key, _) in keys {
            assert!(help.contains(&format!("--{key} <")), "weft {command} has no --{key}");
        }
    }
}

#[test]
fn every_metric_of_the_alerts_and_the_dashboard_is_exported() {
    let address = free_address();
    let worker = Worker::start(&["--simulate=tree-32", "--metrics-listen", &address]);
    let files =
        [include_str!("../../deploy/prometheus/alerts.yaml"), include_str!("../../deploy/grafana/weft.json")];
    let mut missing: BTreeSet<_> = files.into_iter().flat_map(metric_names).collect();
    assert!(missing.len() > 10);
    worker.wait_for_role("master");
    worker.cli(&["status", "--wait"]).success();
    let metrics =
        run(Command::new("curl").args(["-sf", "--noproxy", "*", &format!("http://{address}/metrics")]));
    for name in metric_names(&metrics.success()) {
        missing.remove(name);
    }
    assert_eq!(missing, BTreeSet::new());
}

fn metric_names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with("weft_"))
}
