//! Follows single packets through a `Fabric`, sharing no code with the crate.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use weft_fabric::{NodeId, PortId};
use weft_mad::{Lid, PortNumber};

use crate::scene::Scene;

#[derive(Debug, PartialEq)]
pub enum Fate {
    /// Where it ends, and the switch ports that it leaves by.
    Arrives(PortId, Vec<PortId>),
    Dropped,
    Loops,
}

pub fn send(scene: &Scene, source: PortId, lid: Lid) -> Fate {
    let fabric = &scene.fabric;
    let mut at = fabric.port(source).peer.unwrap_or(source);
    let mut exits = Vec::new();
    while fabric.node(at.node).is_switch() {
        let Some(number) = scene.table(at.node).port(lid) else { return Fate::Dropped };
        let exit = at.node.port(number);
        if number == PortNumber::MANAGEMENT {
            return Fate::Arrives(exit, exits);
        }
        if exits.contains(&exit) {
            return Fate::Loops;
        }
        exits.push(exit);
        let Some(peer) = fabric.node(at.node).port(number).and_then(|port| port.peer) else {
            return Fate::Dropped;
        };
        at = peer;
    }
    Fate::Arrives(at, exits)
}

/// The cabled end ports that have LIDs, once for each LID.
pub fn addresses(scene: &Scene) -> Vec<(PortId, Lid)> {
    let cabled = scene.fabric.end_ports().filter(|(id, port)| port.peer.is_some() || id.number.0 == 0);
    let ranges = cabled.filter_map(|(id, port)| Some((id, scene.lids.get(&port.guid?.into())?)));
    ranges.flat_map(|(id, range)| range.lids().map(move |lid| (id, lid))).collect()
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Sound,
    Unreachable,
    CreditLoop,
}

pub fn judge(scene: &Scene) -> Verdict {
    let is_adapter = |port: PortId| port.number.0 != 0 || scene.fabric.local == Some(port);
    let addresses = addresses(scene);
    // Adapters on one switch fare alike.
    let entry = |port: PortId| scene.fabric.port(port).peer.unwrap_or(port).node;
    let sources: BTreeMap<_, _> =
        addresses.iter().map(|&(port, _)| ((entry(port), is_adapter(port)), port)).collect();
    let mut waits = BTreeSet::new();
    for &source in sources.values() {
        for &(target, lid) in
            addresses.iter().filter(|&&(to, _)| is_adapter(source) || is_adapter(to) || to == source)
        {
            match send(scene, source, lid) {
                Fate::Arrives(end, exits) if end == target => {
                    if is_adapter(source) && is_adapter(target) {
                        waits.extend(exits.windows(2).map(|pair| (pair[0], pair[1])));
                    }
                }
                _ => return Verdict::Unreachable,
            }
        }
    }
    if has_cycle(waits) { Verdict::CreditLoop } else { Verdict::Sound }
}

/// A packet that holds a buffer behind the first port waits for one behind the second.
pub type Waits = BTreeSet<(PortId, PortId)>;

/// The waits of adapters' packets for those of `lids` that are adapters', whether or not they arrive. At each switch
/// a packet may meet the table of any of `scenes`, which differ in nothing else.
pub fn waits(scenes: &[&Scene], lids: Range<u16>) -> Waits {
    let fabric = &scenes[0].fabric;
    let mut adapters = addresses(scenes[0]);
    adapters.retain(|&(port, _)| port.number.0 != 0 || fabric.local == Some(port));
    let entries =
        BTreeSet::from_iter(adapters.iter().map(|&(port, _)| fabric.port(port).peer.unwrap_or(port).node));
    let mut waits = Waits::new();
    for &(_, lid) in adapters.iter().filter(|(_, lid)| lids.contains(&lid.0)) {
        let hops = |at: NodeId| {
            scenes.iter().filter_map(move |scene| {
                let exit = at.port(scene.table(at).port(lid)?);
                let next = fabric.node(at).port(exit.number)?.peer?.node;
                fabric.node(next).is_switch().then_some((exit, next))
            })
        };
        let (mut open, mut is_seen) =
            (Vec::from_iter(entries.iter().copied()), vec![false; fabric.slots().len()]);
        while let Some(at) = open.pop() {
            if !std::mem::replace(&mut is_seen[at.index()], true) {
                for (exit, next) in hops(at) {
                    waits.extend(hops(next).map(|(onward, _)| (exit, onward)));
                    open.push(next);
                }
            }
        }
    }
    waits
}

pub fn has_cycle(mut waits: Waits) -> bool {
    loop {
        let (waiting, before): (BTreeSet<PortId>, _) =
            (waits.iter().map(|wait| wait.0).collect(), waits.len());
        waits.retain(|(_, awaited)| waiting.contains(awaited));
        if waits.len() == before {
            return !waits.is_empty();
        }
    }
}

/// The switch ports that some adapter's packets to some other adapter leave by.
pub fn used_ports(scene: &Scene) -> BTreeSet<PortId> {
    let adapters: Vec<_> = addresses(scene).into_iter().filter(|(port, _)| port.number.0 != 0).collect();
    let pairs = adapters.iter().flat_map(|&(source, _)| adapters.iter().map(move |&(_, lid)| (source, lid)));
    pairs.flat_map(|(source, lid)| path(scene, source, lid)).collect()
}

pub fn path(scene: &Scene, source: PortId, lid: Lid) -> Vec<PortId> {
    match send(scene, source, lid) {
        Fate::Arrives(_, exits) => exits,
        fate => panic!("a packet to {lid}: {fate:?}"),
    }
}
