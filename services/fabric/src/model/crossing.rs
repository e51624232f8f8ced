//! Whose routes cross a cable or a switch.

use std::collections::BTreeSet;

use weft_mad::{Lid, PortNumber};

use super::{Fabric, NodeId, Port, PortId};
use crate::hosts::is_host_adapter;

/// By the forwarding tables, between the ports of hosts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Crossing {
    pub senders: BTreeSet<PortId>,
    pub receivers: BTreeSet<PortId>,
    /// From a port to a LID.
    pub routes: u64,
}

impl Fabric {
    /// For the cable at `port`, in both directions or, for port 0, for its switch.
    pub fn crossing(&self, port: PortId) -> Crossing {
        let hosts = Vec::from_iter(self.host_ports());
        let mut attached = vec![Vec::new(); self.slots().len()];
        hosts
            .iter()
            .for_each(|(id, host)| attached[host.peer.map_or(id.node, |peer| peer.node).index()].push(*id));
        let ends = Vec::from_iter([Some(port), self.port(port).peer].into_iter().flatten());
        let own = ends.iter().copied().find(|end| hosts.iter().any(|(id, _)| id == end));

        // For each switch, the receivers that its hosts reach this way: two are enough to know that each host sends.
        let (mut crossing, mut reached) = (Crossing::default(), vec![Vec::new(); attached.len()]);
        for (target, lids) in hosts.iter().filter_map(|(id, host)| Some((*id, host.lids()?))) {
            let home = self.port(target).peer.map(|peer| peer.node);
            for lid in lids.lids() {
                let before = crossing.routes;
                let is_taken = |end: &&PortId| {
                    end.number == PortNumber::MANAGEMENT || self.exit(end.node, lid) == Some(end.number)
                };
                for switch in ends.iter().filter(is_taken).flat_map(|end| self.upstream(end.node, lid)) {
                    crossing.routes +=
                        (attached[switch.index()].len() - usize::from(home == Some(switch))) as u64;
                    let known = &mut reached[switch.index()];
                    known.extend((known.len() < 2 && !known.contains(&target)).then_some(target));
                }
                if let Some(own) = own.filter(|&own| own != target) {
                    crossing.routes += 1;
                    crossing.senders.insert(own);
                }
                crossing.receivers.extend((crossing.routes > before).then_some(target));
            }
        }
        for (hosts, targets) in attached.iter().zip(reached) {
            crossing.senders.extend(hosts.iter().filter(|host| targets.iter().any(|target| target != *host)));
        }
        crossing
    }

    /// By node and port number, the routes between hosts that leave a switch there. It is `crossing` for all cables at
    /// once, in one pass over the tables.
    pub fn route_counts(&self) -> Vec<Vec<u64>> {
        let (switches, slots) = (Vec::from_iter(self.switches().map(|(id, _)| id)), self.slots().len());
        let (mut counts, mut senders) = (vec![Vec::new(); slots], vec![0_u64; slots]);
        switches.iter().for_each(|&id| counts[id.index()] = vec![0; self.node(id).ports.len()]);
        self.host_ports().filter_map(|(_, host)| host.peer).for_each(|peer| senders[peer.node.index()] += 1);
        let step = |id: NodeId, lid| {
            let exit = self.exit(id, lid)?;
            Some((exit, self.node(id).port(exit)?.peer?.node))
        };
        let (mut flows, mut feeders, mut ready) = (senders.clone(), vec![0_u32; slots], Vec::new());
        for (home, lids) in self.host_ports().filter_map(|(_, host)| Some((host.peer?.node, host.lids()?))) {
            for lid in lids.lids() {
                switches
                    .iter()
                    .for_each(|id| (flows[id.index()], feeders[id.index()]) = (senders[id.index()], 0));
                flows[home.index()] = senders[home.index()] - 1;
                // A switch passes its flow on once all that feed it have. Those in a loop never do.
                switches
                    .iter()
                    .filter_map(|&id| step(id, lid))
                    .for_each(|(_, next)| feeders[next.index()] += 1);
                ready.extend(switches.iter().copied().filter(|id| feeders[id.index()] == 0));
                while let Some(id) = ready.pop() {
                    let Some((exit, next)) = step(id, lid) else { continue };
                    counts[id.index()][exit.index()] += flows[id.index()];
                    if !counts[next.index()].is_empty() {
                        flows[next.index()] += flows[id.index()];
                        feeders[next.index()] -= 1;
                        ready.extend((feeders[next.index()] == 0).then_some(next));
                    }
                }
            }
        }
        counts
    }

    fn host_ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        self.addressed_ports().filter(|(id, _)| is_host_adapter(self.node(id.node)))
    }

    fn exit(&self, id: NodeId, lid: Lid) -> Option<PortNumber> {
        self.node(id).switch.as_ref()?.linear.port(lid)
    }

    /// `start`, and the switches whose packets for `lid` come to it.
    fn upstream(&self, start: NodeId, lid: Lid) -> Vec<NodeId> {
        let (mut switches, mut next) = (vec![start], 0);
        while let Some(&at) = switches.get(next) {
            let feeds = |peer: &PortId| peer.node != start && self.exit(peer.node, lid) == Some(peer.number);
            switches.extend(
                self.node(at).ports.iter().filter_map(|port| port.peer).filter(feeds).map(|peer| peer.node),
            );
            next += 1;
        }
        switches
    }
}
