use serde_json::{Value, json};

use super::*;
use crate::resource::FINALIZER;
use crate::samples::{host, node};

const KEY: PKey = PKey(0x100);

fn resource(name: &str, spec: Value) -> Resource {
    let metadata = serde_json::from_value(json!({"name": name, "finalizers": [FINALIZER]})).unwrap();
    Resource { metadata, spec, ..Resource::default() }
}

fn red() -> Resource {
    resource("red", json!({"pkey": "0x100", "nodeSelector": {"matchLabels": {"tenant": "red"}}}))
}

fn fabric(hosts: &[v1::Host]) -> Fabric {
    Fabric { hosts: hosts.to_vec(), ..Fabric::default() }
}

fn decision(resource: &Resource, nodes: &[Node], fabric: &Fabric) -> Decision {
    decide(std::slice::from_ref(resource), nodes, fabric).remove(0)
}

/// Stores what is decided, as Weft and the API server would. Returns the members and the reason.
fn settle(resource: &mut Resource, nodes: &[Node], fabric: &mut Fabric) -> (Vec<u64>, &'static str) {
    if let Action::Apply(wanted) = decision(resource, nodes, fabric).action {
        fabric.partitions.insert(KEY, v1::Partition { api_defined: true, ..wanted });
    }
    let decided = decision(resource, nodes, fabric);
    assert_eq!(decided.action, Action::Nothing);
    resource.status.nodes = decided.nodes;
    let members = fabric.partitions[&KEY].members.iter().map(|it| it.port.parse::<PortGuid>().unwrap().0);
    (members.collect(), decided.outcome.reason)
}

#[test]
fn it_is_ready_only_when_the_members_and_no_others_show_the_key() {
    let (mut red, nodes, mut fabric) = (red(), [node("a")], fabric(&[host("a", 1), host("b", 2)]));
    assert_eq!(settle(&mut red, &nodes, &mut fabric), (vec![1], "NotApplied"));
    for (index, key, reason) in
        [(0, "0x0100", "NotApplied"), (0, "0x8100", "Applied"), (1, "0x0100", "NotApplied")]
    {
        fabric.hosts[index].ports[0].pkeys = vec![key.into()];
        assert_eq!(settle(&mut red, &nodes, &mut fabric).1, reason);
    }
}

#[test]
fn a_host_does_not_get_in_by_renaming_itself() {
    let impostor = v1::Host { name_trusted: false, ..host("a", 2) };
    let alone = settle(&mut red(), &[node("a")], &mut fabric(std::slice::from_ref(&impostor)));
    assert_eq!(alone, (vec![], "NodeNotIdentified"));
    assert_eq!(settle(&mut red(), &[node("a")], &mut fabric(&[impostor, host("a", 1)])).0, [1]);
}

#[test]
fn a_name_that_fits_two_hosts_or_two_nodes_is_refused() {
    let twins = [host("a.east", 1), host("a.west", 2)];
    assert_eq!(settle(&mut red(), &[node("a")], &mut fabric(&twins)), (vec![], "NodeNotIdentified"));
    assert_eq!(settle(&mut red(), &[node("a.west")], &mut fabric(&twins)).0, [2]);
    let nodes = [node("a.east"), node("a.west")];
    assert_eq!(settle(&mut red(), &nodes, &mut fabric(&[host("a", 1)])), (vec![], "NodeNotIdentified"));
}

#[test]
fn a_host_that_is_away_stays_a_member_until_its_adapter_or_its_node_is_anothers() {
    let (mut red, nodes) = (red(), [node("a"), node("b")]);
    let mut fabric = fabric(&[host("a", 1), host("b", 2)]);
    settle(&mut red, &nodes, &mut fabric);
    fabric.hosts.clear();
    assert_eq!(settle(&mut red, &nodes, &mut fabric), (vec![1, 2], "MembersAbsent"));
    fabric.hosts.push(host("c", 2));
    assert_eq!(settle(&mut red, &nodes, &mut fabric).0, [1]);
    assert_eq!(settle(&mut red, &[], &mut fabric), (vec![], "Applied"));
}

#[test]
fn drift_is_repaired() {
    let (mut red, nodes, mut fabric) = (red(), [node("a")], fabric(&[host("a", 1)]));
    settle(&mut red, &nodes, &mut fabric);
    let stored = fabric.partitions.get_mut(&KEY).unwrap();
    stored.members.push(v1::PartitionMember { port: PortGuid(9).to_string(), ..Default::default() });
    assert_eq!(settle(&mut red, &nodes, &mut fabric).0, [1]);
}

#[test]
fn a_bad_resource_names_its_field_and_changes_nothing() {
    for (spec, field) in [
        (json!({"pkey": "256"}), "spec.pkey"),
        (json!({"pkey": "0xffff"}), "spec.pkey"),
        (json!({"pkey": "0x100", "guids": ["0x1", "all"]}), "spec.guids[1]"),
        (json!({"pkey": "0x100", "mtuBytes": 1500}), "spec.mtuBytes"),
        (json!({"pkey": "0x100", "rateMbps": 7}), "spec.rateMbps"),
        (
            json!({"pkey": "0x100", "nodeSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}),
            "spec.nodeSelector",
        ),
    ] {
        let decided = decision(&resource("bad", spec), &[], &Fabric::default());
        assert_eq!((decided.action, decided.outcome.reason), (Action::Nothing, "Invalid"));
        assert!(decided.outcome.message.starts_with(field), "{}", decided.outcome.message);
    }
}

#[test]
fn it_touches_only_what_it_made() {
    let mut blue = resource("blue", json!({"pkey": "0x8100"}));
    let both = decide(&[red(), blue.clone()], &[], &Fabric::default());
    assert!(matches!(both[0].action, Action::Apply(_)));
    assert_eq!((&both[1].action, both[1].outcome.reason), (&Action::Nothing, "KeyTaken"));

    let mut fabric = Fabric::default();
    settle(&mut red(), &[], &mut fabric);
    blue.metadata.deletion_timestamp = serde_json::from_value(json!("2026-01-01T00:00:00Z")).unwrap();
    assert_eq!(decision(&blue, &[], &fabric).action, Action::Release);
}

#[test]
fn the_finalizer_comes_before_the_partition_and_goes_after_the_last_ports_key() {
    let (mut red, nodes, mut fabric) = (red(), [node("a")], fabric(&[host("a", 1)]));
    let finalizers = red.metadata.finalizers.take();
    assert_eq!(decision(&red, &nodes, &fabric).action, Action::Hold);
    red.metadata.finalizers = finalizers;
    settle(&mut red, &nodes, &mut fabric);
    fabric.hosts[0].ports[0].pkeys = vec!["0x8100".into()];
    red.metadata.deletion_timestamp = serde_json::from_value(json!("2026-01-01T00:00:00Z")).unwrap();
    assert_eq!(decision(&red, &nodes, &fabric).action, Action::Delete(KEY));
    fabric.partitions.clear();
    assert_eq!(decision(&red, &nodes, &fabric).action, Action::Nothing);
    fabric.hosts[0].ports[0].pkeys.clear();
    assert_eq!(decision(&red, &nodes, &fabric).action, Action::Release);
}
