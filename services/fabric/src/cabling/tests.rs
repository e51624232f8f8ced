use proptest::prelude::*;

use super::Deviation::*;
use super::*;
use crate::topology::{self, export};
use crate::{Fabric, Node};

fn subnet(fabric: &Fabric) -> Subnet {
    Subnet::new(fabric.clone(), Default::default(), Vec::new())
}

/// Each leaf has hosts on ports 1 to 4, and spines on 5 to 8.
fn tree() -> (Fabric, Cabling) {
    let fabric = topology::load("tree-32").unwrap();
    let plan = Cabling::of(&subnet(&fabric));
    (fabric, plan)
}

fn port(fabric: &Fabric, name: &str, number: u8) -> PortId {
    topology::named(fabric, name).unwrap().port(PortNumber(number))
}

fn differences(plan: &Cabling, fabric: &Fabric) -> Vec<(Deviation, String)> {
    let found = plan.compare(&subnet(fabric)).into_iter();
    found.map(|it| (it.kind, format!("{} {}", it.subject, it.trouble))).collect()
}

#[track_caller]
fn assert_one(plan: &Cabling, fabric: &Fabric, kind: Deviation, words: &[&str]) {
    let found = differences(plan, fabric);
    assert!(
        found.len() == 1 && found[0].0 == kind && words.iter().all(|it| found[0].1.contains(it)),
        "{found:#?}"
    );
}

fn swap(fabric: &mut Fabric, one: PortId, other: PortId) {
    let [first, second] = [one, other].map(|port| fabric.disconnect(port).unwrap());
    fabric.connect(one, second);
    fabric.connect(other, first);
}

#[test]
fn two_cables_in_each_others_ports_are_one_swap_at_their_switch() {
    for (one, other) in [(5, 6), (1, 2), (2, 7)] {
        let (mut fabric, plan) = tree();
        let ends = [one, other].map(|number| port(&fabric, "leaf-3", number));
        swap(&mut fabric, ends[0], ends[1]);
        let names = [one, other].map(|number| format!("\"leaf-3\" port {number} "));
        assert_one(&plan, &fabric, Swapped, &[&names[0], &names[1], "swap these two"]);
    }
}

#[test]
fn a_missing_leaf_is_one_difference_and_its_hosts_are_none() {
    let (mut fabric, plan) = tree();
    for name in ["leaf-3", "host-12", "host-13", "host-14", "host-15"] {
        fabric.remove(topology::named(&fabric, name).unwrap());
    }
    assert_one(&plan, &fabric, MissingSwitch, &["\"leaf-3\""]);
}

#[test]
fn a_host_that_is_absent_moved_replaced_or_unplanned_is_told_apart() {
    let (mut fabric, plan) = tree();
    let (own, other, host) =
        (port(&fabric, "leaf-3", 1), port(&fabric, "leaf-3", 2), port(&fabric, "host-12", 1));
    let gone = fabric.remove(port(&fabric, "host-13", 1).node).unwrap();
    assert_one(&plan, &fabric, MissingHost, &["\"host-13\"", "\"leaf-3\" port 2"]);

    let smaller = Cabling::of(&subnet(&fabric));
    fabric.connect(host, other);
    assert_one(
        &smaller,
        &fabric,
        WrongPort,
        &["\"host-12\"", "into \"leaf-3\" port 2", "to \"leaf-3\" port 1"],
    );

    fabric.connect(host, own);
    let mut new = Node::clone(&gone);
    (new.info, new.ports[1].guid, new.ports[1].peer) =
        (new.info.with_node_guid(NodeGuid(0x70)), Some(PortGuid(0x71)), None);
    let new = fabric.insert(new);
    fabric.connect(new.port(PortNumber(1)), other);
    assert_one(
        &plan,
        &fabric,
        Replaced,
        &[&format!("weft replace {} {}", gone.ports[1].guid.unwrap(), PortGuid(0x71))],
    );
    assert_one(&smaller, &fabric, Extra, &["the adapter \"host-13\""]);
}

#[test]
fn what_was_seen_is_kept_until_its_ports_are_used_again() {
    let (mut fabric, _) = tree();
    let seen = Cabling::default().having_seen(&subnet(&fabric));
    let (one, other) = (port(&fabric, "leaf-1", 6), port(&fabric, "leaf-2", 6));
    swap(&mut fabric, one, other);
    let seen = seen.having_seen(&subnet(&fabric));
    assert_eq!(differences(&seen, &fabric), []);
    fabric.disconnect(one);
    assert_one(
        &seen.having_seen(&subnet(&fabric)),
        &fabric,
        MissingCable,
        &["\"leaf-1\" port 6", "\"spine-1\" port 3"],
    );
}

#[test]
fn each_format_gives_a_plan_that_the_fabric_meets() {
    let (mut fabric, plan) = tree();
    let guid = |port| fabric.port(fabric.end_port_of(port)).guid.unwrap();
    let directions = fabric.links().flat_map(|(one, other)| [(one, other), (other, one)]);
    let lines = directions.map(|(near, far)| {
        format!("{},{},{},{},Any,Active\n", guid(near), near.number, guid(far), far.number)
    });
    let by_name = plan.cables().map(|Cable { ends: [near, far], .. }| {
        format!("R1; {} ;P{};\"{}\";{};4x hdr\r\n", near.name.to_uppercase(), near.port, far.name, far.port)
    });
    let header =
        "sep=;\r\n\r\nRack;Source;Source Port;Destination Device;Dest. port;Speed\r\n;;;;;\r\n".to_owned();
    let texts = [
        plan.to_csv(),
        export::ibnetdiscover(&fabric),
        lines.collect(),
        header + &by_name.collect::<String>(),
    ];
    let plans = texts.map(|text| parse(&text).unwrap().completed(&subnet(&fabric)));
    assert!(plans[..2].iter().all(|read| *read == plan));
    assert!(plans.iter().all(|plan| differences(plan, &fabric).is_empty()));
    fabric.disconnect(port(&fabric, "leaf-1", 6));
    plans.iter().for_each(|plan| assert_one(plan, &fabric, MissingCable, &["\"leaf-1\" port 6"]));
}

#[test]
fn a_link_below_its_planned_speed_is_named() {
    let (fabric, _) = tree();
    for (speed, is_slower) in [
        ("NDR", true),
        ("400G", true),
        ("2xNDR", false),
        ("HDR100", false),
        ("200 Gb/s", false),
        ("XDR", true),
    ] {
        let plan = parse(&format!("node,port,peer,peer_port,speed\nleaf-0,5,spine-0,1,{speed}")).unwrap();
        assert_eq!(differences(&plan, &fabric).iter().any(|(kind, _)| *kind == Slower), is_slower, "{speed}");
    }
}

#[test]
fn a_bad_plan_is_refused_with_its_line() {
    for (rows, line, cause) in [
        ("a,1,b,1\na,1,c,1", 3, "on line 2"),
        ("a,1,b,1,HDR\n\nb,1,A,1,EDR", 4, "another speed"),
        ("a,1/5,b,1", 2, "not a port"),
        ("a,1,b", 2, "not a port"),
        ("a,1,a,1", 2, "to itself"),
        ("a,1,b,1,fast", 2, "not a link's speed"),
        ("a,1,\"b,1\nc,1,d,1", 2, "quote"),
        ("a, rack 2,1,b,1,HDR", 2, "more than 5 cells"),
    ] {
        let error = parse(&format!("node,port,peer,peer_port,speed\n{rows}")).unwrap_err();
        assert!(error.line == Some(line) && error.cause.contains(cause), "{rows}: {error}");
    }
    assert!(parse("a,1,b,1").unwrap_err().cause.contains("name the columns"));
    assert!(parse("guid,port,peer,peer_port\n2.9E+14,1,b,1").unwrap_err().cause.contains("not a GUID"));
    assert!(parse("# nothing\n").unwrap_err().cause.contains("no cables"));
}

#[test]
fn a_title_above_the_header_and_a_spreadsheets_decimals_change_nothing() {
    let plain = parse("node,port,peer,peer_port\na,1,b,2").unwrap();
    assert_eq!(parse("Hall 2, as built;;;\n;;;\nnode;port;peer;peer_port\na;1.0;b;2.0"), Ok(plain));
    assert_eq!(parse("node,port,peer,peer_port\na,1.5,b,2").unwrap_err().line, Some(2));
}

proptest! {
    #[test]
    fn a_hosts_name_comes_back_from_an_export_and_is_no_formula(name in "[-=+@#'\",;a-z][ -~]{0,20}[a-z]") {
        let end = |guid| End { guid: Some(NodeGuid(guid)), name: name.clone(), port: PortNumber(1), ..End::default() };
        let plan = Cabling::from_iter([Cable { ends: [end(1), end(2)], megabits: Some(2500) }]);
        let text = plan.to_csv();
        let row = text.lines().nth(1).unwrap();
        prop_assert!(!row.strip_prefix('"').unwrap_or(row).starts_with(['=', '+', '-', '@']));
        prop_assert_eq!(parse(&text), Ok(plan));
    }

    #[test]
    fn any_number_of_swaps_is_found_and_nothing_is_called_missing_or_extra(pairs in prop::collection::vec((0..64usize, 0..64usize), 1..6)) {
        let (mut fabric, plan) = tree();
        let leaves = Vec::from_iter((0..64).map(|index| port(&fabric, &format!("leaf-{}", index / 8), index % 8 + 1)));
        pairs.into_iter().filter(|(one, other)| one != other).for_each(|(one, other)| swap(&mut fabric, leaves[one], leaves[other]));
        let found = differences(&plan, &fabric);
        prop_assert_eq!(found.is_empty(), Cabling::of(&subnet(&fabric)) == plan);
        prop_assert!(found.iter().all(|(kind, _)| matches!(kind, Swapped | WrongPort)), "{:#?}", found);
    }
}
