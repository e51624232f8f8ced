use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use weft_mad::{Lid, Lmc, NodeGuid, NodeType, PortGuid, Speed, VirtualLanes, Width};

use super::*;
use crate::model::Routes;
use crate::{Policy, Subnet};

const DUMP: &str = "#
# Initiated from node 0000000000000b00 port 0000000000000b02

vendid=0x2c9
devid=0xd2f0
sysimgguid=0xa00
switchguid=0xa00(a00)
Switch\t8 \"S-0000000000000a00\"\t\t# \"rack \"7\" # lid 9\" enhanced port 0 lid 4 lmc 0
[1]\t\"H-0000000000000b00\"[2](b02) \t\t# \"alpha mlx5_0\" lid 8 2xNDR
[2]\t\"R-0000000000000c00\"[1](c01) \t\t# \"gateway\" lid 65535 4xFDR10
[7]\t\"S-0000000000000a00\"[8]\t\t# \"rack\" lid 4 4xXDR
[8]\t\"S-0000000000000a00\"[7]\t\t# \"rack\" lid 4 4xXDR

caguid=0xb00
Ca\t2 \"H-0000000000000b00\"\t\t# \"alpha mlx5_0\"
[2](b02) \t\"S-0000000000000a00\"[1]\t\t# lid 8 lmc 1 \"rack\" lid 4 2xNDR

rtguid=0xc00
Rt\t1 \"R-0000000000000c00\"\t\t# \"gateway\"
[1](c01) \t\"S-0000000000000a00\"[2]\t\t# lid 65535 lmc 0 \"rack\" lid 4 4xFDR10
";

fn port(fabric: &Fabric, node: u64, number: u8) -> PortId {
    fabric.find(NodeGuid(node)).unwrap().port(PortNumber(number))
}

/// Hosts, switches and cables.
fn census(fabric: &Fabric) -> (usize, usize, usize) {
    let switches = fabric.switches().count();
    (fabric.node_count() - switches, switches, fabric.links().count())
}

#[test]
fn a_dump_gives_nodes_cables_addresses_and_speeds() {
    let fabric = parse(DUMP).unwrap();
    let (host, router) = (port(&fabric, 0xB00, 2), port(&fabric, 0xC00, 1));
    assert_eq!(census(&fabric), (2, 1, 3));
    assert_eq!(fabric.local, Some(host));
    assert_eq!(fabric.port(host).guid, Some(PortGuid(0xB02)));
    assert_eq!(fabric.port(host).lids().map(|lids| (lids.base, lids.lmc)), Some((Lid(8), Lmc(1))));
    assert_eq!(fabric.port(host).info.unwrap().link_width_active(), Width::X2);
    assert_eq!(fabric.port(port(&fabric, 0xB00, 1)).guid, None);
    assert_eq!(fabric.node(router.node).info.node_type(), NodeType::ROUTER);
    assert_eq!(fabric.port(router).info.unwrap().lid(), Lid::NONE);
    assert_eq!(
        [1, 2, 7].map(|number| fabric.speed(port(&fabric, 0xA00, number))),
        [Speed::Ndr, Speed::Fdr10, Speed::Xdr].map(Some)
    );
    let switch = fabric.node(named(&fabric, "rack \"7\" # lid 9").unwrap());
    assert_eq!(switch.ports[0].lids().unwrap().base, Lid(4));
    assert!(switch.switch_info().unwrap().enhanced_port0());
}

#[test]
fn a_terminal_log_reads_like_the_dump_in_it() {
    let banner = "Last login: never\nSwitch \"b\" is down for repair\n[root@head ~]# ibnetdiscover\n\
                  ibwarn: [4711] mad_rpc: failed\n";
    let logged = format!("{banner}{DUMP}[1]+  Done  sleep 1\n[root@head ~]# \n");
    let grouped = DUMP
        .replace("vendid", "Chassis 1 (guid 0xa00)\n\n# Line Nodes\nvendid")
        .replace("sysimgguid=0xa00", "sysimgguid=0xa00\t\t# Chassis 1")
        .replace("[1]\t", "[1][ext 13]\t")
        .replace("caguid", "Non-Chassis Nodes\n\ncaguid");
    let forms = [
        logged.replace('\n', "\r\n"),
        logged.replace('\n', "\r"),
        logged.replace('\n', "\n\n"),
        logged.replace('\t', "    "),
        logged.replace('\t', ""),
        logged.replace('\t', "\u{a0} \u{a0}"),
        grouped,
        DUMP.replace("NDR", "NDR s=4 w=16 v=4"),
    ];
    for form in forms {
        assert_eq!(parse(&form), parse(DUMP), "{form}");
    }
    let fabric = parse(&DUMP.replace("NDR", "NDR s=4 w=16 v=3")).unwrap();
    assert_eq!(fabric.port(fabric.local.unwrap()).info.unwrap().vl_cap(), VirtualLanes::FOUR);
}

#[test]
fn an_ibsim_file_gets_the_guids_that_ibsim_would_give() {
    let fabric =
        parse("Switch 4 \"s\"\n[1] \"a\"[2] w=1 s=3\n[2] \"b\"\n\nHca 2 \"a\"\n\nHca 1 \"b\"\n").unwrap();
    let (a, b) = (port(&fabric, 0x10_0000, 2), port(&fabric, 0x10_0003, 1));
    assert_eq!(fabric.local, Some(port(&fabric, 0x20_0000, 0)));
    assert_eq!([a, b].map(|id| fabric.port(id).guid.unwrap().0), [0x10_0002, 0x10_0004]);
    assert_eq!(fabric.rate(a).unwrap().megabits(), 5_000);
    assert_eq!(named(&fabric, "b"), Some(b.node));
}

#[test]
fn a_wrong_file_is_refused_with_its_line() {
    let cases = [
        (DUMP[..DUMP.find("rtguid").unwrap()].to_owned(), Some(10), "check that the file is whole"),
        (DUMP.repeat(2), Some(28), "node on line 8"),
        (DUMP.replace("[7]\t", "[9]\t"), Some(11), "ports 1 to 8, not 9"),
        (DUMP.replace("[7]\t", "[700]\t"), Some(11), "damaged"),
        (DUMP.replace("\"[8]", "\"[800]"), Some(11), "damaged"),
        (DUMP.replace("\"[8]", "\"[7]"), Some(11), "to itself"),
        (DUMP.replace("\"[8]", "\"[1]"), Some(11), "already has a cable"),
        (DUMP.replace("Ca\t2", "Ca\t255"), Some(15), "1 to 254 ports"),
        (DUMP.replace("Ca\t2", "Ca\ttwo"), Some(15), "damaged"),
        (DUMP.replace("c01", "b02"), Some(19), "same port GUID"),
        ("[1] \"a\"[1]\n".to_owned(), Some(1), "before any node"),
        ("include \"other\"\n".to_owned(), Some(1), "ibsim's include"),
        ("Default=0x7fff : ALL=full;\n".to_owned(), None, "no nodes"),
        ("SW  2  3 0x0000000000003000 4x SDR   'leaf'\n".to_owned(), None, "without -p"),
    ];
    for (text, line, cause) in cases {
        let error = parse(&text).unwrap_err();
        assert!(error.line == line && error.cause.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused_at_the_line_that_passes_it() {
    let nodes =
        |kind: &str, count| (0..count).map(|number| format!("{kind} \"n{number}\"\n")).collect::<String>();
    for (text, line, cause) in [
        (nodes("Switch 1", 9000), 8193, "8192 switches"),
        (nodes("Ca 1", 50_000), 49_152, "49151 nodes"),
        (nodes("Ca 254", 5000), 4129, "1048576 ports"),
    ] {
        let error = parse(&text).unwrap_err();
        assert!(error.line == Some(line) && error.cause.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn a_fabric_too_deep_for_any_manager_is_refused() {
    let chain = |count| {
        let links = (1..count).map(|number| format!("Switch 2 \"s{number}\"\n[1] \"s{}\"[2]\n", number - 1));
        parse(&links.fold("Switch 2 \"s0\"\n".to_owned(), |text, link| text + &link))
    };
    assert_eq!(chain(127).unwrap().node_count(), 127);
    assert!(chain(128).unwrap_err().cause.starts_with("\"s0\" and \"s127\" are 127 cables apart"));
    assert!(load("torus-300x1").unwrap_err().error.cause.contains("cables apart"));
}

#[test]
fn the_planes_of_one_adapter_may_share_a_port_guid() {
    let fabric = parse("Switch 2 \"s\"\nCa 2 \"a\"\n[1](b01) \"s\"[1]\n[2](b01) \"s\"[2]\n").unwrap();
    assert_eq!(fabric.end_ports().filter(|(_, port)| port.guid == Some(PortGuid(0xB01))).count(), 2);
}

#[test]
fn every_export_uses_the_node_name_map() {
    let fabric = parse(&DUMP.replace("alpha mlx5_0", "MT4123 ConnectX6 Mellanox Technologies")).unwrap();
    let names = [(NodeGuid(0xB00), "gpu07 mlx5_0".to_owned()), (NodeGuid(0xA00), "é".repeat(40))];
    let policy = Policy { node_names: BTreeMap::from(names).into(), ..Policy::default() };
    let subnet = Subnet::new(fabric, policy.into(), Vec::new());
    let copy = parse(&export::ibnetdiscover(&subnet)).unwrap();
    assert_eq!(named(&copy, "gpu07 mlx5_0"), copy.find(NodeGuid(0xB00)));
    assert_eq!(named(&copy, &"é".repeat(32)), copy.find(NodeGuid(0xA00)));
    assert!(export::graphviz(&subnet).contains("label=\"gpu07 mlx5_0\""));
    assert!(export::slurm(&subnet).contains(" Nodes=gpu07\n"));
}

#[test]
fn slurm_is_told_of_every_node_that_it_does_not_get() {
    let mut builder = Builder::new();
    let [leaf, spare] = ["leaf", "spare"].map(|name| builder.switch(name, 4));
    let [good, booting, lone] =
        ["good mlx5_0", "localhost HCA-1", "lone"].map(|name| builder.adapter(name, 1));
    let router = builder.router("gateway", 1);
    for node in [good, booting, router] {
        builder.cable(leaf, node);
    }
    let fabric = builder.finish();
    let text = export::slurm(&fabric);
    assert_eq!(text.matches("# Left out").count(), 4, "{text}");
    for (id, reason) in
        [(spare, "no named host"), (booting, "node-name map"), (lone, "no switch"), (router, "no host")]
    {
        let start = format!("# Left out: {}", fabric.node(id).guid());
        assert!(
            text.lines().any(|line| line.starts_with(&start) && line.ends_with(reason)),
            "{reason}: {text}"
        );
    }
}

#[test]
fn each_generator_has_its_shape() {
    let expected = [
        ("tree-32", (32, 12, 64)),
        ("tree-648", (648, 54, 1296)),
        ("tree-3456", (3456, 720, 10_368)),
        ("tree3-16", (16, 20, 48)),
        ("tree-5", (5, 5, 11)),
        ("torus-432", (432, 108, 756)),
        ("torus-4x3-mixed", (48, 12, 72)),
        ("dragonfly-1056", (1056, 264, 2508)),
    ];
    for (spec, counts) in expected {
        assert_eq!(census(&load(spec).unwrap()), counts, "{spec}");
    }
    assert_eq!(load("irregular-64-3"), load("irregular-64-3"));
    assert_ne!(load("irregular-64-3"), load("irregular-64-4"));
}

#[test]
fn a_spec_that_names_nothing_or_too_much_is_refused() {
    for spec in ["tree-0", "tree-40001", "torus-9999999999x9999999999", "torus-0x3", "irregular-0"] {
        assert!(load(spec).unwrap_err().to_string().contains(" has 1 to "), "{spec}");
    }
    assert!(load("tre-32").unwrap_err().to_string().starts_with("tre-32: there is no such file"));
}

#[test]
fn a_hostile_description_stays_text_in_every_export() {
    let mut builder = Builder::new();
    let switch = builder.switch("s\"];\nSwitchName=x \\", 4);
    for name in
        ["good mlx5_0", "good mlx5_1", "a,b w=9\"\n[3] \"x\"", "MT4123 ConnectX6 Mellanox Technologies"]
    {
        let host = builder.adapter(name, 1);
        builder.cable(switch, host);
    }
    let fabric = builder.finish();
    let dump = export::ibnetdiscover(&fabric);
    assert_eq!(census(&parse(&dump).unwrap()), census(&fabric));
    assert!(dump.lines().all(|line| !line.starts_with('[') || !line.contains('=')));
    assert!(export::graphviz(&fabric).contains(r#"[label="s\"]; SwitchName=x \\", shape=box];"#));
    let slurm = export::slurm(&fabric);
    let settings: Vec<_> = slurm.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    assert_eq!(settings, [format!("SwitchName=sw-{:016x} Nodes=good", fabric.node(switch).guid().0)]);
    assert!(!slurm.contains('\\'));
}

#[test]
fn slurm_gets_one_switch_above_every_leaf() {
    let counts = |spec| {
        let text = export::slurm(&load(spec).unwrap());
        ["Nodes=", "Switches=", "SwitchName=fabric"].map(|key| text.matches(key).count())
    };
    assert_eq!(counts("tree3-16"), [8, 12, 0]);
    assert_eq!(counts("torus-3x3"), [9, 1, 1]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn a_generated_fabric_is_connected_and_survives_export(
        shape in prop::sample::select(&["tree2", "tree3", "torus", "dragonfly", "irregular"][..]),
        hosts in 1..120usize,
    ) {
        let mut fabric = load(&format!("{shape}-{hosts}-mixed")).unwrap();
        prop_assert_eq!(census(&fabric).0, if shape == "torus" { hosts.next_multiple_of(4) } else { hosts });
        let routes = Routes::new(&fabric);
        prop_assert!(fabric.end_ports().all(|(id, _)| routes.to(&fabric, id).is_some()));

        activate(&mut fabric);
        let facts = |fabric: &Fabric| -> BTreeSet<_> {
            let linked = fabric.ports().filter_map(|(id, port)| Some((id, port, port.peer?)));
            linked
                .map(|(id, port, peer)| {
                    let lid = fabric.port(fabric.end_port_of(id)).info.unwrap().lid();
                    (fabric.describe(id), fabric.key(peer), port.guid, lid, fabric.rate(id).unwrap().0)
                })
                .collect()
        };
        let copy = parse(&export::ibnetdiscover(&fabric)).unwrap();
        prop_assert_eq!(facts(&copy), facts(&fabric));
        prop_assert_eq!(copy.key(copy.local.unwrap()), fabric.key(fabric.local.unwrap()));
    }

    #[test]
    fn a_damaged_dump_is_refused_or_has_cables_that_agree(at in 0..DUMP.len() - 4, cut in 0..4usize, text in "[\\[\\]()\"#=0-9é\n]{0,3}") {
        if let Ok(fabric) = parse(&[&DUMP[..at], &text, &DUMP[at + cut..]].concat()) {
            prop_assert!(fabric.links().all(|(one, other)| fabric.port(other).peer == Some(one)));
        }
    }
}
