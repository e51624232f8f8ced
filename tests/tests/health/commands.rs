//! The operator's questions.

use std::process::Command;

use tempfile::TempDir;
use weft_tests::{Worker, binary, run};

use crate::{first_column, simulation};

#[test]
fn a_plan_names_the_missing_cable_and_a_bad_one_is_refused_by_its_line() {
    let (worker, folder) = (simulation(&[]), TempDir::new().unwrap());
    let (path, plan) = (folder.path().join("plan.csv"), worker.cli(&["expected", "export"]).success());
    let file = path.to_str().unwrap();
    worker.cli(&["sim", "pull", "leaf-1/6"]).success();
    worker.cli(&["sweep"]).success();
    for forget in ["clear", "accept"] {
        worker.cli(&["expected", forget]).success();
        worker.cli(&["expected", "diff", "--check"]).success();
    }
    std::fs::write(&path, format!("{plan}leaf-9,,1/1,leaf-1,,2,\n")).unwrap();
    assert!(
        worker.cli(&["expected", "import", file]).refusal().contains("plan.csv:66: \"1/1\" is not a port")
    );
    std::fs::write(&path, plan).unwrap();
    assert!(worker.cli(&["expected", "import", file, "--dry-run"]).success().contains("\"leaf-1\" port 6"));
    worker.cli(&["expected", "diff", "--check"]).success();
    worker.cli(&["expected", "import", file]).success();
    assert_eq!(first_column(&worker.cli(&["expected", "diff", "--check"]).stdout), ["missing-cable"]);
    assert_eq!(first_column(&worker.cli(&["health", "--check"]).stdout)[0], "lost-link");
}

#[test]
fn a_cable_that_has_gone_is_a_problem_of_both_its_ports_and_among_the_links() {
    let worker = simulation(&[]);
    worker.cli(&["expected", "accept"]).success();
    for port in ["leaf-1/6", "leaf-3/1"] {
        worker.cli(&["sim", "pull", port]).success();
    }
    worker.cli(&["drain", "leaf-2/5"]).success();
    worker.cli(&["sweep"]).success();
    let listed = |command: &[&str]| first_column(&worker.cli(command).success()).join(" ");
    for port in ["leaf-1/6", "spine-1/2", "leaf-3/1"] {
        assert_eq!(listed(&["ports", port.split_once('/').unwrap().0, "--problem"]), port);
    }
    let count = |command: &[&str]| worker.json(command).as_array().unwrap().len();
    let filters: [&[&str]; 4] =
        [&[], &["--problem"], &["--state", "down"], &["--problem", "--state", "active"]];
    assert_eq!(filters.map(|filter| count(&[&["links"], filter].concat())), [62, 3, 2, 1]);
    assert_eq!(listed(&["links", "leaf-1", "--problem"]), "spine-1/2");
}

#[test]
fn a_hosts_name_stands_for_its_ports_and_opens_a_partition_only_once_it_is_trusted() {
    let worker = simulation(&[]);
    for (old, new) in [("host-4", "gpu01 mlx5_0"), ("host-9", "gpu01 mlx5_1")] {
        worker.cli(&["sim", "rename", old, new]).success();
    }
    let ports = || worker.json(&["ports", "gpu01"]).as_array().unwrap().len();
    worker.cli(&["sweep", "--full"]).success();
    assert!(ports() == 2 && worker.cli(&["hosts", "gpu01"]).success().contains("2/2"));
    assert_eq!(
        [["nodes", "gpu01"], ["links", "gpu01"]].map(|it| first_column(&worker.cli(&it).success()).len()),
        [2, 2]
    );
    assert!(
        worker.cli(&["partition", "create", "0x10", "gpu01"]).refusal().contains("any host can call itself")
    );

    worker.cli(&["expected", "accept"]).success();
    worker.cli(&["sim", "rename", "host-20", "gpu01 mlx5_2"]).success();
    worker.cli(&["sweep", "--full"]).success();
    worker.cli(&["partition", "create", "0x10", "gpu01", "--wait"]).success();
    assert_eq!(worker.json(&["partition", "show", "0x10"])["members"].as_array().unwrap().len(), 2);
    worker.cli(&["sim", "pull", "gpu01 mlx5_1"]).success();
    worker.cli(&["sweep"]).success();
    assert!(worker.cli(&["partition", "remove", "0x10", "gpu01"]).refusal().contains("lacks 1 adapter"));

    assert_eq!(first_column(&worker.cli(&["ports", "--state", "down"]).success()), ["leaf-2/2"]);
    assert_eq!(
        [["links", "--speed", "hdr"], ["links", "--speed", "EDR"]].map(|it| worker
            .json(&it)
            .as_array()
            .unwrap()
            .len()),
        [63, 0]
    );
    assert_eq!(
        worker.cli(&["paths", "--through", "leaf-7/1", "--hostlist"]).success().trim(),
        "gpu01,host-[0-3,5-8,10-31]"
    );
}

#[test]
fn the_history_outlasts_a_crash_and_is_found_by_time_port_and_kind() {
    let folder = TempDir::new().unwrap();
    let arguments = ["--state-dir", folder.path().to_str().unwrap()];
    let worker = simulation(&arguments);
    assert!(worker.cli(&["drain", "leaf-0/5"]).success().contains("Uplinks left: 3 of 4 (75%) at leaf-0"));
    worker.cli(&["drain", "host-7"]).refusal();
    let saved = || std::fs::read_to_string(folder.path().join("history.jsonl")).unwrap();
    worker.process.wait_until("the file", || saved().contains("in vain"));
    drop(worker);

    let worker = simulation(&arguments);
    worker.cli(&["sim", "pull", "host-7"]).success();
    worker.cli(&["sweep"]).success();
    let kinds = |filters: &[&str]| {
        let lines = worker.cli(&[&["events", "--kind", "change,Refusal"], filters].concat()).success();
        Vec::from_iter(lines.lines().map(|line| line.split_whitespace().nth(2).unwrap().to_owned())).join(" ")
    };
    assert_eq!(kinds(&["--since", "1h"]), "change refusal change");
    assert_eq!(kinds(&["--tail", "2"]), "refusal change");
    assert_eq!(
        [&["--port", "spine-0/1"], &["--port", "host-7"], &["--port", "leaf-3"]].map(|it| kinds(it)),
        ["change", "refusal", ""]
    );
    assert_eq!([&["--until", "1h"], &["--since", "2999-01-01 03:00"]].map(|it| kinds(it)), ["", ""]);
}

#[test]
fn a_support_bundle_holds_no_key_and_can_be_simulated() {
    let folder = TempDir::new().unwrap();
    let [key, bundle] = ["key", "bundle"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    std::fs::write(&key, "0x1122334455667788").unwrap();
    let worker = simulation(&["--m-key-file", &key, "--sm-key-file", &key, "--sa-key-file", &key]);
    worker.cli(&["sim", "pull", "leaf-1/6"]).success();
    worker.cli(&["sweep"]).success();
    assert!(!worker.cli(&["support-bundle", &bundle]).success().contains("Left out"));
    assert!(worker.cli(&["support-bundle", &bundle]).refusal().contains("exists; name another file"));
    let text = run(Command::new("tar").args(["-xzOf", &bundle])).success();
    assert!(
        ["missing-cable", "lost-link", "m-key-protection", "asked for"]
            .iter()
            .all(|word| text.contains(word))
    );
    assert!(!text.contains("1122334455667788") && !text.contains(&0x1122_3344_5566_7788_u64.to_string()));

    let copy = Worker::start(&["--simulate", &bundle]);
    copy.wait_until_settled();
    assert_eq!(copy.json(&["links"]), worker.json(&["links"]));
}

#[test]
fn tables_have_colour_only_on_a_terminal() {
    let worker = simulation(&[]);
    let command = format!("{} --server {} links", binary().display(), worker.url);
    let on_terminal = |no_colour| {
        run(Command::new("script").args(["-qec", &command, "/dev/null"]).env("NO_COLOR", no_colour)).success()
    };
    let outputs = [on_terminal(""), on_terminal("1"), worker.cli(&["links"]).success()];
    assert_eq!(outputs.map(|text| text.contains('\x1b')), [true, false, false]);
}
