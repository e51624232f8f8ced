//! Generated fabrics. Hosts are `host-N`; switches are `leaf-N`, `spine-N` and `core-N`.

use std::collections::BTreeMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use weft_mad::{Mtu, Speed, VirtualLanes, Width};

use super::Builder;
use super::hardware::{self, Hardware};
use crate::{Fabric, NodeId, PortId};

/// With its switches, the largest tree still fits the unicast LIDs.
const MAX_HOSTS: usize = 40_000;
const MAX_TWO_LEVEL_HOSTS: usize = 254 * 127;
const HOSTS_PER_TORUS_SWITCH: usize = 4;

pub(super) const FORMS: &str = "tree-HOSTS, tree2-HOSTS, tree3-HOSTS, torus-HOSTS, torus-6x6x3, dragonfly-HOSTS or \
                                irregular-HOSTS[-SEED], each optionally ending in -mixed";

/// `None` if `spec` names no generator; the error says what is wrong with its numbers.
pub(super) fn from_spec(spec: &str) -> Option<Result<Fabric, String>> {
    let plain = spec.strip_suffix("-mixed").unwrap_or(spec);
    let (shape, size) = plain.split_once('-')?;
    let separator = if shape == "torus" { 'x' } else { '-' };
    let numbers: Vec<usize> = size.split(separator).map(|text| text.parse().ok()).collect::<Option<_>>()?;
    let up_to = |limit: usize, hosts: usize, make: &dyn Fn() -> Fabric| {
        let fabric = (1..=limit).contains(&hosts).then(make);
        let fabric = fabric
            .ok_or_else(|| format!("a generated {shape} has 1 to {limit} hosts; choose a size between"))?;
        Ok(if plain == spec { fabric } else { mixed(fabric, 1) })
    };
    let most_in_torus = 8_000 * HOSTS_PER_TORUS_SWITCH;
    Some(match (shape, &numbers[..]) {
        ("tree", &[hosts]) => up_to(MAX_HOSTS, hosts, &|| tree(hosts)),
        ("tree2", &[hosts]) => up_to(MAX_TWO_LEVEL_HOSTS, hosts, &|| two_level_tree(hosts)),
        ("tree3", &[hosts]) => up_to(MAX_HOSTS, hosts, &|| three_level_tree(hosts)),
        ("torus", &[hosts]) => up_to(most_in_torus, hosts, &|| {
            torus(&cube_sides(hosts.div_ceil(HOSTS_PER_TORUS_SWITCH)), HOSTS_PER_TORUS_SWITCH)
        }),
        ("torus", sides) if sides.len() <= 16 => {
            let hosts = sides.iter().fold(HOSTS_PER_TORUS_SWITCH, |hosts, &side| hosts.saturating_mul(side));
            up_to(most_in_torus, hosts, &|| torus(sides, HOSTS_PER_TORUS_SWITCH))
        }
        ("dragonfly", &[hosts]) => up_to(MAX_HOSTS, hosts, &|| dragonfly(hosts)),
        ("irregular", &[hosts] | &[hosts, _]) => up_to(MAX_HOSTS, hosts, &|| {
            let switches = hosts.div_ceil(8);
            irregular(switches, switches * 5 / 2, hosts, numbers.get(1).map_or(7, |&seed| seed as u64))
        }),
        _ => return None,
    })
}

/// Two levels for as long as 40-port switches allow, then three.
pub fn tree(hosts: usize) -> Fabric {
    if hosts <= 800 { two_level_tree(hosts) } else { three_level_tree(hosts) }
}

/// A non-blocking tree of the smallest switches that hold `hosts`. Every leaf is cabled to every spine.
pub fn two_level_tree(hosts: usize) -> Fabric {
    let half = smallest(|half| 2 * half * half >= hosts);
    let mut builder = Builder::new();
    let leaves = leaves(&mut builder, hosts, half, 0..hosts.div_ceil(half));
    let spines = switches(&mut builder, "spine", 0..half, 2 * half);
    for leaf in leaves {
        for &spine in &spines {
            builder.cable(leaf, spine);
        }
    }
    builder.finish()
}

/// A non-blocking tree of the smallest switches that hold `hosts`, in pods of leaves and spines.
pub fn three_level_tree(hosts: usize) -> Fabric {
    let half = smallest(|half| 2 * half * half * half >= hosts);
    let mut builder = Builder::new();
    let cores = switches(&mut builder, "core", 0..half * half, 2 * half);
    let leaf_count = hosts.div_ceil(half);
    for first in (0..leaf_count).step_by(half) {
        let leaves = leaves(&mut builder, hosts, half, first..leaf_count.min(first + half));
        let spines = switches(&mut builder, "spine", first..first + half, 2 * half);
        for (spine, cores) in spines.into_iter().zip(cores.chunks(half)) {
            for &peer in leaves.iter().chain(cores) {
                builder.cable(peer, spine);
            }
        }
    }
    builder.finish()
}

/// A ring in each dimension. A side of 2 is a pair of cables, and a side of 1 has none.
pub fn torus(sides: &[usize], hosts_per_switch: usize) -> Fabric {
    let count = sides.iter().product();
    let mut builder = Builder::new();
    let all = switches(&mut builder, "leaf", 0..count, hosts_per_switch + 2 * sides.len());
    spread_hosts(&mut builder, &all, count * hosts_per_switch);
    for (index, &switch) in all.iter().enumerate() {
        let mut stride = count;
        for &side in sides.iter().filter(|&&side| side > 1) {
            stride /= side;
            let place = index / stride % side;
            builder.cable(switch, all[index - place * stride + (place + 1) % side * stride]);
        }
    }
    builder.finish()
}

/// The smallest balanced dragonfly that holds `hosts`: fully meshed groups, and one cable between any two.
pub fn dragonfly(hosts: usize) -> Fabric {
    let global = smallest(|global| 2 * global * global * (2 * global * global + 1) >= hosts);
    let (size, group_count) = (2 * global, 2 * global * global + 1);
    let mut builder = Builder::new();
    let all = switches(&mut builder, "leaf", 0..size * group_count, 2 * global + size - 1);
    spread_hosts(&mut builder, &all, hosts);
    let pairs =
        |count: usize| (0..count).flat_map(move |one| (one + 1..count).map(move |other| (one, other)));
    for group in all.chunks(size) {
        for (one, other) in pairs(size) {
            builder.cable(group[one], group[other]);
        }
    }
    for (one, other) in pairs(group_count) {
        builder.cable(all[one * size + (other - 1) / global], all[other * size + one / global]);
    }
    builder.finish()
}

/// A random connected graph of 36-port switches: a spanning tree, and as many of `extra_links` as ports allow.
/// Panics if the hosts leave a switch fewer than two ports.
pub fn irregular(switch_count: usize, extra_links: usize, hosts: usize, seed: u64) -> Fabric {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut builder = Builder::new();
    let all = switches(&mut builder, "leaf", 0..switch_count, 36);
    spread_hosts(&mut builder, &all, hosts);
    let has_room = |builder: &Builder, switch| builder.free_ports(switch).next().is_some();
    for index in 1..switch_count {
        let drawn = all[random.random_range(index.saturating_sub(12)..index)];
        builder.cable(all[index], if has_room(&builder, drawn) { drawn } else { all[index - 1] });
    }
    for _ in 0..extra_links {
        let [one, other] = [(); 2].map(|()| all[random.random_range(0..switch_count)]);
        if one != other && has_room(&builder, one) && has_room(&builder, other) {
            builder.cable(one, other);
        }
    }
    builder.finish()
}

/// The same cables at power-on, between nodes of every generation, with MTUs, lanes and widths that differ.
pub fn mixed(mut fabric: Fabric, seed: u64) -> Fabric {
    fn pick<T: Copy>(random: &mut Xoshiro256PlusPlus, choices: &[T]) -> T {
        *choices.choose(random).expect("a choice")
    }
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut chosen = BTreeMap::<PortId, Hardware>::new();
    for (id, node) in fabric.nodes() {
        let hardware = Hardware {
            width: pick(random, &[Width::X4, Width::X4, Width::X4, Width::X2]),
            speed: pick(random, &Speed::ALL[Speed::Qdr as usize..]),
            mtu: pick(random, &[Mtu::BYTES_2048, Mtu::BYTES_4096, Mtu::BYTES_4096]),
            lanes: pick(random, &[VirtualLanes::ONE, VirtualLanes::FOUR, VirtualLanes::EIGHT]),
        };
        chosen.extend(node.port_numbers().map(|number| (id.port(number), hardware)));
    }
    hardware::equip(&mut fabric, |port| chosen.get(&port).copied());
    fabric
}

fn smallest(is_enough: impl Fn(usize) -> bool) -> usize {
    (1..).find(|&size| is_enough(size)).expect("a large enough size")
}

/// The three factors of `count` that are nearest to a cube, largest first.
fn cube_sides(count: usize) -> [usize; 3] {
    let divisors = |whole: usize| (1..=whole.isqrt()).filter(move |&part| whole.is_multiple_of(part));
    let all = divisors(count).flat_map(|z| divisors(count / z).map(move |y| [count / z / y, y, z]));
    all.min_by_key(|sides| sides.iter().sum::<usize>()).unwrap_or([1; 3])
}

fn switches(builder: &mut Builder, role: &str, numbers: std::ops::Range<usize>, radix: usize) -> Vec<NodeId> {
    let radix = u8::try_from(radix).expect("a switch of at most 254 ports");
    numbers.map(|number| builder.switch(&format!("{role}-{number}"), radix)).collect()
}

/// Leaves of a tree that are filled in order, `half` hosts each, until there are `hosts` in all.
fn leaves(builder: &mut Builder, hosts: usize, half: usize, numbers: std::ops::Range<usize>) -> Vec<NodeId> {
    let leaves = switches(builder, "leaf", numbers.clone(), 2 * half);
    for (&leaf, number) in leaves.iter().zip(numbers) {
        builder.hosts(leaf, half.min(hosts - number * half));
    }
    leaves
}

fn spread_hosts(builder: &mut Builder, switches: &[NodeId], hosts: usize) {
    for (index, &switch) in switches.iter().enumerate() {
        builder.hosts(switch, hosts / switches.len() + usize::from(index < hosts % switches.len()));
    }
}
