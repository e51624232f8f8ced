use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use weft_fabric::PortId;
use weft_mad::{Lid, PortNumber};
use weft_routing::multicast::{MulticastWrite, plan};

use crate::oracle;
use crate::scene::{Scene, seeded};

type Groups = BTreeMap<Lid, Vec<PortId>>;

const FIRST: Lid = Lid::FIRST_MULTICAST;

/// Where copies of a packet end, and the switch ports that they leave by; `None` if one loops.
fn flood(scene: &Scene, source: PortId, mlid: Lid) -> Option<(Vec<PortId>, Vec<PortId>)> {
    let (fabric, group) = (&scene.fabric, mlid.0 - FIRST.0);
    let (mut arrivals, mut seen) = (vec![fabric.port(source).peer.unwrap_or(source)], BTreeSet::new());
    let (mut ends, mut exits) = (Vec::new(), Vec::new());
    while let Some(entry) = arrivals.pop() {
        let Some(switch) = &fabric.node(entry.node).switch else {
            ends.push(entry);
            continue;
        };
        seen.insert(entry.node).then_some(())?;
        for number in fabric.node(entry.node).port_numbers().filter(|&number| number != entry.number) {
            let block = switch.multicast.get(&(group / 32, number.0 / 16));
            if block.is_some_and(|block| block.masks()[usize::from(group % 32)] >> (number.0 % 16) & 1 != 0) {
                let exit = entry.node.port(number);
                exits.push(exit);
                ends.extend((number.0 == 0).then_some(exit));
                arrivals.extend(fabric.port(exit).peer);
            }
        }
    }
    ends.sort();
    Some((ends, exits))
}

fn land(scene: &mut Scene, (switch, at, block): MulticastWrite) {
    scene.fabric.node_mut(switch).switch.as_mut().unwrap().multicast.insert(at, block);
}

fn apply(scene: &mut Scene, groups: &Groups, top: Lid) -> Vec<MulticastWrite> {
    let writes = plan(&scene.fabric, &scene.avoid, groups, top).concat();
    writes.iter().for_each(|&write| land(scene, write));
    writes
}

fn hosts(scene: &Scene, numbers: impl IntoIterator<Item = usize>) -> Vec<PortId> {
    numbers.into_iter().map(|index| scene.named(&format!("host-{index}")).port(PortNumber(1))).collect()
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn members_get_one_copy_and_nothing_loops_on_the_way(seed: u64) {
        let (mut scene, mut random) = Scene::random(seed);
        let ports = Vec::from_iter(BTreeSet::from_iter(oracle::addresses(&scene).into_iter().map(|(port, _)| port)));
        let mut groups = Groups::new();
        for _ in 0..6 {
            let mlid = Lid(FIRST.0 + [0, 1, 40].choose(&mut random).unwrap());
            let share = *[0.0, 0.1, 0.5, 1.0].choose(&mut random).unwrap();
            groups.insert(mlid, ports.iter().copied().filter(|_| random.random_bool(share)).collect());
            scene.cut_cables(1, &mut random);
            scene.avoid = scene.trunks().iter().map(|link| link.0).filter(|_| random.random_bool(0.2)).collect();
            for mut stage in plan(&scene.fabric, &scene.avoid, &groups, Lid(FIRST.0 + 40)) {
                stage.shuffle(&mut random);
                for write in stage {
                    land(&mut scene, write);
                    let source = write.0.port(PortNumber::MANAGEMENT);
                    prop_assert!(groups.keys().all(|&mlid| flood(&scene, source, mlid).is_some()));
                }
            }
            for (&mlid, members) in &groups {
                for &source in members.iter().take(4) {
                    let others: Vec<_> = members.iter().copied().filter(|&member| member != source).collect();
                    prop_assert_eq!(flood(&scene, source, mlid).unwrap().0, others);
                }
            }
            prop_assert_eq!(apply(&mut scene, &groups, Lid(FIRST.0 + 40)), []);
        }
    }
}

#[test]
fn a_join_a_leave_and_a_lost_link_each_write_only_their_branch() {
    let mut scene = Scene::load("tree-32");
    let mut groups = Groups::from([(FIRST, hosts(&scene, 0..27))]);
    assert_eq!(apply(&mut scene, &groups, FIRST).len(), 12, "every unknown block");
    for (members, writes) in [(28, 1), (29, 2), (28, 2)] {
        groups.insert(FIRST, hosts(&scene, 0..members));
        assert_eq!(apply(&mut scene, &groups, FIRST).len(), writes);
    }
    let source = hosts(&scene, [9])[0];
    let (_, exits) = flood(&scene, source, FIRST).unwrap();
    scene.fabric.disconnect(exits.into_iter().find(|exit| exit.number.0 > 4).unwrap());
    assert!(apply(&mut scene, &groups, FIRST).len() <= 5);
    assert_eq!(flood(&scene, source, FIRST).unwrap().0.len(), 27);
}

#[test]
fn groups_spread_over_the_spines_and_one_is_removed_without_touching_another() {
    let mut scene = Scene::load("tree-32");
    let members = hosts(&scene, [0, 31]);
    let groups: Groups = (0..8).map(|index| (Lid(FIRST.0 + index), members.clone())).collect();
    apply(&mut scene, &groups, FIRST);
    let uplinks: BTreeSet<_> =
        groups.keys().map(|&mlid| flood(&scene, members[0], mlid).unwrap().1[0]).collect();
    assert_eq!(uplinks.len(), 4);
    apply(&mut scene, &[(FIRST, Vec::new())].into(), FIRST);
    assert_eq!(flood(&scene, members[0], FIRST).unwrap().1, []);
    assert_eq!(flood(&scene, members[0], Lid(FIRST.0 + 1)).unwrap().0, [members[1]]);
}

#[test]
fn a_switch_whose_table_is_too_small_is_gone_round_and_not_written() {
    let mut scene = Scene::load("tree-32");
    let small = ["spine-0", "spine-1", "spine-2"].map(|name| scene.named(name));
    for switch in small {
        let info = scene.fabric.node_mut(switch).switch.as_mut().unwrap().info.as_mut().unwrap();
        *info = info.with_multicast_fdb_cap(32);
    }
    let (members, mlid) = (hosts(&scene, [0, 31]), Lid(FIRST.0 + 32));
    let writes = apply(&mut scene, &[(mlid, members.clone())].into(), mlid);
    assert!(writes.iter().all(|(switch, (block, _), _)| *block == 0 || !small.contains(switch)));
    assert_eq!(flood(&scene, members[0], mlid).unwrap().0, [members[1]]);
}
