//! Counters as ibsim and `perfquery` have them, and as Prometheus gets them.

use std::process::Command;

use weft_tests::{Ibsim, free_address, run};

use crate::{first_column, simulation};

#[test]
fn totals_agree_with_perfquery_and_only_a_rising_count_blames_a_cable() {
    let ibsim = Ibsim::start("tree-32");
    let set = |node, port, counter, value: u64| {
        ibsim.console(&format!("PerformanceSet \"{}\"[{port}] {counter}={value}", ibsim.id(node)));
    };
    let pairs = [
        ("PortCounters", "SymbolErrorCounter", "symbol_errors", 900),
        ("PortCounters", "LinkErrorRecoveryCounter", "link_recoveries", 31),
        ("PortCounters", "PortRcvErrors", "receive_errors", 700),
        ("PortCounters", "PortXmitDiscards", "transmit_discards", 600),
        ("PortCounters", "LocalLinkIntegrityErrors", "integrity_errors", 9),
        ("PortCounters", "ExcessiveBufferOverrunErrors", "buffer_overruns", 6),
        ("PortCounters", "VL15Dropped", "vl15_drops", 500),
        ("PortCounters", "PortXmitWait", "transmit_wait", 123_456),
        ("PortCountersExtended", "PortXmitData", "transmit_words", 1 << 40),
    ];
    let names = pairs.map(|(attribute, counter, ..)| format!("{attribute}.{counter}"));
    names.iter().zip(pairs).for_each(|(name, (.., value))| set("leaf-6", 7, name.as_str(), value));
    let worker = ibsim.worker("host-0", &["--counter-interval", "300ms"]);
    worker.wait_until_settled();

    let mut errors = 0;
    worker.process.wait_until("the failing cable", || {
        errors += 10;
        set("leaf-3", 6, "PortCounters.SymbolErrorCounter", errors);
        !worker.cli(&["health", "--check"]).status.success()
    });
    let health = worker.cli(&["health"]).success();
    assert!(
        health.contains("leaf-3") && health.contains("spine-1") && !health.contains("leaf-6"),
        "{health}"
    );

    let lid = worker.json(&["port", "show", "leaf-6/7"])["lid"].to_string();
    let ours = worker.json(&["counters", "leaf-6/7"])[0]["counters"].as_array().unwrap().clone();
    for (attribute, counter, name, value) in pairs {
        let flags: &[&str] = if attribute == "PortCounters" { &[] } else { &["-x"] };
        let theirs = ibsim.tool("host-5", &[&["perfquery"], flags, &[&lid, "7"]].concat()).success();
        let line = theirs.lines().find_map(|line| line.strip_prefix(&format!("{counter}:"))).unwrap();
        let theirs: u64 = line.trim_start_matches('.').parse().unwrap();
        let total = ours.iter().find(|reading| reading["name"] == name).unwrap()["total"].as_u64().unwrap();
        // Each reading adds to the traffic.
        let slack = if name == "transmit_words" { 1 << 20 } else { 0 };
        assert!(value <= total && total <= theirs && theirs <= value + slack, "{name}: {total} and {theirs}");
    }
}

#[test]
fn only_troubled_ports_have_series_unless_all_are_asked_for() {
    for (wanted, series) in [("troubled", 2), ("all", 128), ("none", 0)] {
        let address = free_address();
        let worker =
            simulation(&["--counter-interval=200ms", "--metrics-listen", &address, "--port-metrics", wanted]);
        worker.cli(&["sim", "degrade", "leaf-2/5"]).success();
        worker.process.wait_until("the problem", || worker.cli(&["health"]).stdout.contains("failing-link"));
        assert_eq!(
            first_column(&worker.cli(&["counters", "--top", "2"]).success()),
            ["leaf-2/5", "spine-0/3"]
        );
        assert_eq!(first_column(&worker.cli(&["links", "--problem"]).success()).len(), 1);
        worker.process.wait_until("the series", || {
            let metrics = run(Command::new("curl").args([
                "-sf",
                "--noproxy",
                "*",
                &format!("http://{address}/metrics"),
            ]));
            metrics.stdout.contains("weft_problems{kind=\"failing_link\"} 1")
                && metrics.stdout.matches("\nweft_port_symbol_errors_total{").count() == series
        });
    }
    assert!(
        simulation(&["--counter-interval", "off"])
            .cli(&["counters"])
            .refusal()
            .contains("--counter-interval")
    );
}
