//! The topology as text, with descriptions that were chosen to break each format.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;
use weft_api::v1::TopologyFormat;
use weft_api::{Client, v1};
use weft_fabric::{Fabric, PortKey, topology};
use weft_tests::{Process, run, weft};

use crate::secrets::Secrets;
use crate::support::{eventually, simulation};

const HOSTILE: [&str; 6] = [
    "a\" lid 9\nSwitch\t8 \"S-0000000000000bad\"",
    "b\"]; evil -- node; x [label=\"",
    "c\\",
    "d,e Switches=evil\nSwitchName=evil Nodes=x",
    "\x1b[2J\x1b]0;title\x07\r\u{9b}1m\u{202e}",
    "f # w=1 s=1 <b>&amp;</b> $(g) [1]",
];

async fn export(client: &Client, format: TopologyFormat) -> String {
    let request = v1::ExportTopologyRequest { format: format.into() };
    let (mut pieces, mut text) =
        (client.fabric().export_topology(request).await.unwrap().into_inner(), String::new());
    while let Some(piece) = pieces.message().await.unwrap() {
        text += &piece.text;
    }
    text
}

fn cables(fabric: &Fabric) -> BTreeSet<(PortKey, PortKey)> {
    fabric.links().map(|(one, other)| (fabric.key(one), fabric.key(other))).collect()
}

#[tokio::test]
async fn exports_load_back_and_descriptions_stay_text() {
    let (files, truth) = (Secrets::new(), topology::load("tree-32").unwrap());
    let (worker, client) = simulation(&[]).await;
    for (number, description) in (1..).zip(HOSTILE) {
        for node in [format!("host-{number}"), format!("leaf-{number}")] {
            let request = v1::RenameNodeRequest { node, description: description.into() };
            client.simulator().rename_node(request).await.unwrap();
        }
    }
    let json = eventually("the new descriptions", async || {
        let json: Value = serde_json::from_str(&export(&client, TopologyFormat::Json).await).unwrap();
        let is_plain = |node: &&Value| {
            ["host-", "leaf-", "spine-"]
                .iter()
                .any(|start| node["description"].as_str().unwrap().starts_with(start))
        };
        let plain = json["nodes"].as_array().unwrap().iter().filter(is_plain).count();
        (plain == 44 - 2 * HOSTILE.len()).then_some(json)
    })
    .await;
    assert_eq!(json["links"].as_array().unwrap().len(), 64);

    let text = export(&client, TopologyFormat::Ibnetdiscover).await;
    assert_eq!(cables(&topology::parse(&text).unwrap()), cables(&truth));
    let file = files.write("fabric.topo", &text);
    run(&mut weft(&["route", "--topology", &file])).success();
    let mut ibsim = Command::new("ibsim");
    let ibsim = Process::spawn(
        ibsim.args(["-s", &file]).env("IBSIM_SOCKNAME", format!("weft-export-{}", std::process::id())),
    );
    ibsim.wait_for_log("sim> ");
    std::io::Write::write_all(&mut ibsim.stdin(), b"Dump\n").unwrap();
    ibsim.wait_for_log("dumped 44 nodes");

    let graphviz = export(&client, TopologyFormat::Graphviz).await;
    let counts = run(Command::new("gc").args(["-n", "-e", &files.write("fabric.dot", &graphviz)])).success();
    assert_eq!(Vec::from_iter(counts.split_whitespace().take(2)), ["44", "64"]);

    let slurm = export(&client, TopologyFormat::Slurm).await;
    let entries: Vec<_> = slurm.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    assert_eq!(entries.len(), 12, "{slurm}");
    for entry in entries {
        let (name, list) = entry.strip_prefix("SwitchName=sw-").unwrap().split_once(' ').unwrap();
        let members = list.strip_prefix("Nodes=").or(list.strip_prefix("Switches=")).unwrap();
        assert!(
            [name, members].concat().chars().all(|c| c.is_ascii_alphanumeric() || "-,".contains(c)),
            "{entry}"
        );
    }
    assert!(!slurm.contains("\\\n"));

    let shown = ["nodes", "links", "ports", "events"].map(|command| worker.cli(&[command]).success());
    assert!(shown[0].contains("<b>&amp;</b>"));
    for text in shown.into_iter().chain([text, graphviz, slurm, json.to_string(), worker.process.log()]) {
        assert!(
            !text.contains(|c: char| c.is_control() && !"\n\t".contains(c) || c == '\u{202e}'),
            "{text:?}"
        );
        assert!(!text.contains("\nSwitchName=evil") && !text.contains("\nSwitch\t8 \"S-0000000000000bad"));
    }
}

#[tokio::test]
async fn every_format_names_a_node_by_the_node_name_map() {
    let (files, truth) = (Secrets::new(), topology::load("tree-32").unwrap());
    let host = truth.node(topology::named(&truth, "host-7").unwrap()).guid();
    let names = files.write("names", &format!("{host} \"gpu07 mlx5_0\"\n"));
    let (_worker, client) = simulation(&["--node-name-map", &names]).await;
    for format in
        [TopologyFormat::Ibnetdiscover, TopologyFormat::Json, TopologyFormat::Graphviz, TopologyFormat::Slurm]
    {
        assert!(export(&client, format).await.contains("gpu07"), "{format:?}");
    }
}
