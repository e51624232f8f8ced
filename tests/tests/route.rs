//! `weft route`, which works offline.

use serde_json::{Value, json};
use weft_fabric::topology::{self, Builder};
use weft_tests::{Outcome, Worker, run, weft};

fn route(topology: &str, arguments: &[&str]) -> Outcome {
    run(weft(&["route", "--topology", topology]).args(arguments))
}

fn report(topology: &str, arguments: &[&str]) -> Value {
    serde_json::from_str(&route(topology, &[arguments, &["--json"]].concat()).success()).unwrap()
}

#[test]
fn a_full_tree_is_reported_with_its_roots_hops_and_load() {
    let report = report("tree-32", &[]);
    assert_eq!((&report["engine"], &report["credit_loop"]), (&json!("fat-tree"), &json!(false)));
    assert_eq!(report["roots"].as_array().unwrap().len(), 4);
    assert_eq!(report["hops"], json!([32 * 3, 0, 32 * 28]));
    assert_eq!((&report["busiest_link_paths"], &report["unreachable"]), (&json!(28), &json!([])));
    let text = route("tree-32", &[]).success();
    assert!(
        text.contains("every port reaches every other") && text.contains("28 pairs of hosts at most"),
        "{text}"
    );
}

#[test]
fn a_failed_spine_costs_bandwidth_and_a_failed_leaf_its_hosts() {
    let spine = report("tree-32", &["--fail-switch", "spine-1", "--fail-link", "leaf-2/5"]);
    let after = &spine["after_failure"];
    assert_eq!((&after["engine"], &after["unreachable"]), (&Value::Null, &json!([])));
    assert!(after["permutation_bandwidth"].as_f64() < spine["permutation_bandwidth"].as_f64());

    let after = &report("tree-32", &["--fail-switch", "leaf-0"])["after_failure"];
    let mut lost: Vec<_> = after["unreachable"]
        .as_array()
        .unwrap()
        .iter()
        .map(|port| port["description"].as_str().unwrap())
        .collect();
    lost.sort_unstable();
    assert_eq!((lost, &after["lft_blocks"]), (vec!["host-0", "host-1", "host-2", "host-3"], &json!(0)));
}

#[test]
fn minhop_on_a_torus_is_passed_over_unless_its_credit_loop_is_accepted() {
    let text = route("torus-6x6", &["--routing", "minhop"]).success();
    assert!(text.contains("acyclic: ") && text.contains("minhop: the routes have a credit loop"), "{text}");
    assert_eq!(report("torus-6x6", &["--routing", "minhop", "--allow-credit-loops"])["credit_loop"], true);
}

#[test]
fn two_adapters_back_to_back_reach_each_other() {
    let mut builder = Builder::new();
    let [one, other] = ["one", "other"].map(|name| builder.adapter(name, 1));
    builder.cable(one, other);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, topology::export::ibnetdiscover(&builder.finish())).unwrap();
    let report = report(file.path().to_str().unwrap(), &[]);
    assert_eq!((&report["hosts"], &report["unreachable"]), (&json!(2), &json!([])));
}

#[test]
fn bad_input_gets_one_line_with_its_cause() {
    for (topology, arguments, cause) in [
        ("missing.topo", &[][..], "no such file"),
        ("tree-32", &["--fail-switch", "spine-9"], "spine-9"),
        ("tree-32", &["--fail-switch", "host-3"], "is no switch"),
        ("tree-32", &["--fail-link", "leaf-0"], "has no cable"),
        ("tree-648", &["--lmc", "7"], "lower `lmc`"),
    ] {
        let line = route(topology, arguments).refusal();
        assert!(line.contains(cause), "{line}");
    }
}

#[test]
fn a_worker_shows_the_engine_roots_and_reason_that_the_plan_foretold() {
    let (plan, worker) = (report("tree-32", &[]), Worker::start(&["--simulate", "tree-32"]));
    worker.wait_until_settled();
    let routing = &worker.status()["routing"];
    assert_eq!((&routing["engine"], &routing["reason"]), (&plan["engine"], &plan["reason"]));
    let roots: Value = plan["roots"].as_array().unwrap().iter().map(|root| root["guid"].clone()).collect();
    assert_eq!(routing["roots"], roots);
}

#[test]
fn a_root_file_names_the_roots_and_opensms_engine_names_are_understood() {
    let fabric = topology::load("torus-4x4").unwrap();
    let root = fabric.node(topology::named(&fabric, "leaf-5").unwrap()).guid();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{root}\r\n")).unwrap();
    let rooted = report("torus-4x4", &["--routing", "ftree", "--root-guids", file.path().to_str().unwrap()]);
    assert_eq!(
        (&rooted["engine"], &rooted["roots"][0]["description"]),
        (&json!("fat-tree"), &json!("leaf-5"))
    );
    assert_eq!(report("tree-32", &["--routing", "nue"])["engine"], "acyclic");
}
