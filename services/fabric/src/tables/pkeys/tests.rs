use weft_mad::{NodeGuid, NodeInfo, NodeType, PortGuid, PortInfo, SwitchInfo};

use super::*;
use crate::policy::{Member, Membership, Partition, Selector};

const RED: PKey = PKey(0x10);

/// One switch with three hosts as they power up; the master is on the first.
struct Bench {
    fabric: Fabric,
    hosts: Vec<PortId>,
    guards: Vec<PortId>,
}

impl Bench {
    fn new(switch_slots: u16) -> Self {
        let node = |guid, node_type, ports| {
            let info = NodeInfo::default().with_node_guid(NodeGuid(guid)).with_port_guid(PortGuid(guid));
            Node::new(info.with_node_type(node_type).with_port_count(ports).with_partition_cap(64))
        };
        let mut fabric = Fabric::default();
        let switch = fabric.insert(node(100, NodeType::SWITCH, 4));
        let info =
            SwitchInfo::default().with_inbound_enforcement_cap(true).with_outbound_enforcement_cap(true);
        fabric.node_mut(switch).switch.as_mut().unwrap().info =
            Some(info.with_partition_enforcement_cap(switch_slots));
        let (mut hosts, mut guards) = (Vec::new(), Vec::new());
        for number in 1..=3 {
            let host = fabric.insert(node(number.into(), NodeType::ADAPTER, 1)).port(PortNumber(1));
            let guard = switch.port(PortNumber(number));
            fabric.port_mut(host).guid = Some(PortGuid(number.into()));
            fabric.port_mut(guard).info = Some(PortInfo::default());
            fabric.connect(host, guard);
            hosts.push(host);
            guards.push(guard);
        }
        fabric.local = Some(hosts[0]);
        Self { fabric, hosts, guards }
    }

    /// Reads and writes as the sweeper does, and checks that a second pass has nothing to do.
    fn apply(&mut self, policy: &Policy) -> Plan {
        for id in ports_to_read(&self.fabric, policy) {
            let mut table = vec![PKey::EMPTY; self.fabric.node(id.node).pkey_capacity(id.number)];
            table[0] = PKey::DEFAULT.full();
            self.fabric.port_mut(id).pkeys = Some(table.into());
        }
        let first = plan(&self.fabric, policy);
        for (id, number, block) in &first.writes {
            let table = self.fabric.port_mut(*id).pkeys.as_mut().unwrap();
            let slots = table.iter_mut().skip(usize::from(*number) * PKeyBlock::KEYS);
            slots.zip(block.keys()).for_each(|(slot, key)| *slot = key);
        }
        for (&id, &(inbound, outbound)) in &first.enforce {
            let info = PortInfo::default().with_partition_enforcement_inbound(inbound);
            self.fabric.port_mut(id).info = Some(info.with_partition_enforcement_outbound(outbound));
        }
        let second = plan(&self.fabric, policy);
        assert_eq!((second.writes, second.enforce), (vec![], BTreeMap::new()));
        first
    }

    fn keys(&self, port: PortId) -> Vec<u16> {
        self.fabric.port(port).held_pkeys().map(|key| key.0).collect()
    }
}

fn host(number: u64, membership: Membership) -> Member {
    Member::new(Selector::Port(PortGuid(number)), membership)
}

fn file(partitions: impl IntoIterator<Item = (PKey, Vec<Member>)>) -> Policy {
    let partitions =
        partitions.into_iter().map(|(key, members)| (key, Partition { members, ..Default::default() }));
    Policy { file_partitions: Some(partitions.collect()), ..Policy::default() }
}

#[test]
fn a_host_and_its_switch_port_get_the_keys_of_the_last_mention() {
    let mut bench = Bench::new(32);
    let everyone = Member::new(Selector::Adapters, Membership::Limited);
    bench.apply(&file([(RED, vec![host(3, Membership::Full), everyone, host(2, Membership::Both)])]));
    for (index, keys) in [[0xFFFF, 0x0010], [0x7FFF, 0x8010], [0x7FFF, 0x0010]].into_iter().enumerate() {
        assert_eq!(bench.keys(bench.hosts[index]), keys);
        assert_eq!(bench.keys(bench.guards[index]), keys);
        assert_eq!(enforcement(bench.fabric.port(bench.guards[index])), Some((true, true)));
    }
    assert_eq!(bench.keys(bench.fabric.end_port_of(bench.guards[0])), [0x7FFF]);
}

#[test]
fn a_new_member_costs_two_writes() {
    let mut bench = Bench::new(32);
    bench.apply(&file([(RED, vec![host(2, Membership::Full)])]));
    let change = bench.apply(&file([(RED, vec![host(2, Membership::Full), host(3, Membership::Full)])]));
    assert_eq!(
        change.writes.iter().map(|write| write.0).collect::<Vec<_>>(),
        [bench.hosts[2], bench.guards[2]]
    );
    assert!(change.enforce.is_empty());
}

#[test]
fn index0_moves_the_default_key_aside_and_both_keys_need_the_option() {
    let mut bench = Bench::new(32);
    let policy = file([(RED, vec![Member { index0: true, ..host(2, Membership::Both) }])]);
    bench.apply(&Policy { allow_both_pkeys: true, ..policy });
    assert_eq!(bench.keys(bench.hosts[1]), [0x8010, 0x7FFF, 0x0010]);
}

#[test]
fn what_does_not_fit_is_reported_and_enforcement_stays_on() {
    let mut bench = Bench::new(2);
    bench.apply(&file([(RED, vec![host(2, Membership::Full)])]));
    let change = bench.apply(&file([PKey(1), RED].map(|key| (key, vec![host(2, Membership::Full)]))));
    assert_eq!(bench.keys(bench.guards[1]), [0x7FFF, 0x8010]);
    assert_eq!(enforcement(bench.fabric.port(bench.guards[1])), Some((true, true)));
    assert_eq!(change.problems.len(), 1);
    assert!(change.problems[0].message.contains("has room for 2 P_Keys, so it lacks partition 0x0001"));
}

#[test]
fn every_member_that_lacks_a_key_is_reported_by_its_own_port() {
    let mut bench = Bench::new(1);
    let problems =
        bench.apply(&file([(RED, vec![Member::new(Selector::Adapters, Membership::Full)])])).problems;
    let lacking: Vec<_> = problems.into_iter().map(|problem| (problem.port, problem.lacks)).collect();
    assert_eq!(lacking, Vec::from_iter(bench.hosts.iter().map(|&host| (host, vec![RED]))));
}

#[test]
fn a_node_guid_that_is_listed_for_its_port_is_reported() {
    let mut bench = Bench::new(32);
    bench.fabric.port_mut(bench.hosts[1]).guid = Some(PortGuid(0x22));
    let listing =
        |guids: &[u64]| file([(RED, guids.iter().map(|&guid| host(guid, Membership::Full)).collect())]);
    let problems = bench.apply(&listing(&[2])).problems;
    assert!(
        matches!(&problems[..], [one] if one.lacks == [RED] && one.message.contains("0x0000000000000022"))
    );
    assert_eq!(bench.apply(&listing(&[2, 0x22])).problems, []);
    bench.fabric.port_mut(bench.hosts[2]).guid = Some(PortGuid(2));
    assert_eq!(bench.apply(&listing(&[2])).problems, []);
}

#[test]
fn a_tenant_is_a_limited_member_of_the_default_partition_unless_it_is_listed_there() {
    let mut bench = Bench::new(32);
    let mut policy = Policy::default();
    let tenant = |number| Member { index0: true, ..host(number, Membership::Full) };
    policy
        .api_partitions
        .edit(RED, |red| red.members = vec![tenant(1), tenant(2), host(3, Membership::Full)]);
    bench.apply(&policy);
    let keys = |bench: &Bench| Vec::from_iter(bench.hosts.iter().map(|&host| bench.keys(host)));
    assert_eq!(keys(&bench), [[0x8010, 0xFFFF], [0x8010, 0x7FFF], [0xFFFF, 0x8010]]);
    assert_eq!(bench.keys(bench.guards[1]), [0x7FFF, 0x8010]);

    policy.api_partitions.edit(PKey::DEFAULT, |default| default.members = vec![host(2, Membership::Full)]);
    bench.apply(&policy);
    assert_eq!(bench.keys(bench.hosts[1]), [0x8010, 0xFFFF]);
}

#[test]
fn a_takeover_leaves_at_index_0_whichever_of_both_keys_is_there() {
    let everyone = |index0| vec![Member { index0, ..Member::new(Selector::All, Membership::Both) }];
    for (index0, found) in [
        (false, [0x7FFF, 0x8010, 0xFFFF, 0x0010]),
        (false, [0xFFFF, 0x7FFF, 0x0010, 0x8010]),
        (true, [0x0010, 0x7FFF, 0xFFFF, 0x8010]),
        (true, [0x8010, 0xFFFF, 0x0010, 0x7FFF]),
    ] {
        let mut bench = Bench::new(32);
        bench.fabric.port_mut(bench.hosts[1]).pkeys = Some(found.map(PKey).into());
        let policy = file([(RED, everyone(index0)), (PKey::DEFAULT, everyone(false))]);
        bench.apply(&Policy { allow_both_pkeys: true, ..policy });
        assert_eq!(bench.keys(bench.hosts[1]), found);
    }
}

#[test]
fn a_takeover_leaves_the_default_key_where_opensm_put_it_beside_an_empty_index_0() {
    let mut bench = Bench::new(32);
    bench.fabric.port_mut(bench.hosts[1]).pkeys = Some([0, 0x8010, 0x7FFF, 0].map(PKey).into());
    bench.apply(&file([RED, PKey(0x20)].map(|key| (key, vec![host(2, Membership::Full)]))));
    assert_eq!(bench.fabric.port(bench.hosts[1]).pkeys, Some([0, 0x8010, 0x7FFF, 0x8020].map(PKey).into()));
}

#[test]
fn a_switch_that_cannot_enforce_is_no_problem_once_the_last_partition_is_deleted() {
    assert_eq!(Bench::new(0).apply(&Policy { had_partitions: true, ..Policy::default() }).problems, []);
}

#[test]
fn a_switch_that_cannot_enforce_is_reported_once() {
    let problems = Bench::new(0).apply(&file([(RED, vec![])])).problems;
    assert!(matches!(&problems[..], [one] if one.message.contains("cannot enforce")), "{problems:?}");
}

#[test]
fn a_new_master_makes_itself_a_full_member_first_whatever_the_file_says() {
    let mut bench = Bench::new(32);
    let policy = file([(PKey::DEFAULT, vec![Member::new(Selector::All, Membership::Limited)])]);
    bench.apply(&policy);
    bench.fabric.local = Some(bench.hosts[2]);
    let change = bench.apply(&policy);
    assert_eq!([change.writes[0].0, change.writes[1].0], [bench.hosts[2], bench.guards[2]]);
    assert_eq!([bench.keys(bench.hosts[0]), bench.keys(bench.hosts[2])], [[0x7FFF], [0xFFFF]]);
}

#[test]
fn with_no_policy_a_fresh_fabric_needs_nothing() {
    let mut bench = Bench::new(32);
    assert_eq!(bench.apply(&Policy::default()), Plan::default());
    assert!(bench.fabric.port(bench.guards[0]).pkeys.is_none());
}

#[test]
fn with_no_policy_tenants_are_left_alone_but_the_master_can_serve() {
    let mut bench = Bench::new(32);
    bench.apply(&file([(RED, vec![host(2, Membership::Full), host(3, Membership::Full)])]));
    bench.fabric.local = Some(bench.hosts[2]);
    let change = bench.apply(&Policy::default());
    assert_eq!(bench.keys(bench.hosts[1]), [0x7FFF, 0x8010]);
    assert_eq!([bench.keys(bench.hosts[2]), bench.keys(bench.guards[2])], [[0xFFFF, 0x8010]; 2]);
    assert!(change.enforce.is_empty());
    assert!(change.problems[0].message.contains("has partitions that Weft was not told of"));
    assert_eq!(
        port_with_unknown_partitions(&bench.fabric, &Policy::default()),
        Some(change.problems[0].port)
    );
    assert_eq!(port_with_unknown_partitions(&bench.fabric, &file([])), None);
}

#[test]
fn a_port_recabled_to_a_switch_stops_filtering() {
    let mut bench = Bench::new(32);
    let policy = file([(RED, vec![])]);
    bench.apply(&policy);
    bench.fabric.connect(bench.guards[1], bench.guards[2]);
    let expected = BTreeMap::from([1, 2].map(|index| (bench.guards[index], (false, false))));
    assert_eq!(bench.apply(&policy).enforce, expected);
}
