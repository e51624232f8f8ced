//! The switches and the cables between them, as flat arrays.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use weft_fabric::{Fabric, NodeId, PortId};
use weft_mad::PortNumber;

/// No switch, or no channel.
pub const NONE: u32 = u32::MAX;

/// The slowness of the fastest link. Others have more, in proportion.
pub const FULL_SPEED: u32 = 16;

/// One direction of a cable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channel {
    pub from: u32,
    pub to: u32,
    /// The other direction.
    pub back: u32,
    pub port: PortNumber,
}

/// Where a switch sends a packet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub channel: u32,
    pub to: u32,
}

impl Step {
    pub const NOWHERE: Self = Self { channel: NONE, to: NONE };
}

/// One connected set of switches, numbered in order of GUID. A switch's channels are numbered consecutively.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    pub nodes: Vec<NodeId>,
    pub channels: Vec<Channel>,
    /// The most channels that leave one switch.
    pub degree: usize,
    by_node: Vec<u32>,
    first_channel: Vec<u32>,
    /// By channel, and small enough to stay in the cache.
    ports: Vec<u8>,
    by_port: Vec<Step>,
    port_stride: usize,
}

impl Graph {
    /// The switches that the SM's port leads to, or without such a port the largest connected set.
    pub fn new(fabric: &Fabric, avoid: &BTreeSet<PortId>) -> Self {
        let switches: Vec<NodeId> = fabric.switches().map(|(id, _)| id).collect();
        let (usable, mut parts) = usable_cables(fabric, &switches, avoid);
        let part = match fabric.local {
            Some(local) => attachment(fabric, local).map(|at| parts.find(at.node.0)),
            None => {
                let mut sizes = vec![0; fabric.slots().len()];
                switches.iter().for_each(|id| sizes[parts.find(id.0) as usize] += 1);
                switches.iter().map(|id| parts.find(id.0)).min_by_key(|&part| Reverse(sizes[part as usize]))
            }
        };
        let nodes: Vec<NodeId> = switches.into_iter().filter(|id| Some(parts.find(id.0)) == part).collect();

        let mut by_node = vec![NONE; fabric.slots().len()];
        nodes.iter().zip(0..).for_each(|(id, switch)| by_node[id.index()] = switch);
        // One slot more than any switch has ports, where numbers that are out of range find no channel.
        let port_stride = nodes.iter().map(|&id| fabric.node(id).ports.len()).max().unwrap_or(0) + 1;
        let slot = |port: PortId| by_node[port.node.index()] as usize * port_stride + port.number.index();
        let mut by_port = vec![NONE; nodes.len() * port_stride];
        let ends = usable.iter().filter(|(near, _)| by_node[near.node.index()] != NONE);
        ends.clone().for_each(|&(near, far)| (by_port[slot(near)], by_port[slot(far)]) = (0, 0));
        let (mut first_channel, mut count) = (vec![0], 0);
        for ports in by_port.chunks_mut(port_stride) {
            for channel in ports.iter_mut().filter(|channel| **channel != NONE) {
                *channel = count;
                count += 1;
            }
            first_channel.push(count);
        }
        let blank = Channel { from: NONE, to: NONE, back: NONE, port: PortNumber::NO_ROUTE };
        let mut channels = vec![blank; count as usize];
        for (near, far) in ends.flat_map(|&(one, other)| [(one, other), (other, one)]) {
            let (from, to) = (by_node[near.node.index()], by_node[far.node.index()]);
            channels[by_port[slot(near)] as usize] =
                Channel { from, to, back: by_port[slot(far)], port: near.number };
        }
        let degree = first_channel.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0);
        let ports = channels.iter().map(|channel| channel.port.0).collect();
        let step = |channel: u32| {
            channels.get(channel as usize).map_or(Step::NOWHERE, |link| Step { channel, to: link.to })
        };
        let by_port = by_port.into_iter().map(step).collect();
        Self { nodes, channels, degree, by_node, first_channel, ports, by_port, port_stride }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn switches(&self) -> Range<u32> {
        0..self.len() as u32
    }

    pub fn switch(&self, node: NodeId) -> Option<u32> {
        self.by_node.get(node.index()).copied().filter(|&switch| switch != NONE)
    }

    #[inline]
    pub fn channel(&self, channel: u32) -> Channel {
        self.channels[channel as usize]
    }

    #[inline]
    pub fn exits(&self, switch: u32) -> Range<u32> {
        self.first_channel[switch as usize]..self.first_channel[switch as usize + 1]
    }

    /// The channels that leave `switch`, in order of port.
    #[inline]
    pub fn links(&self, switch: u32) -> &[Channel] {
        let exits = self.exits(switch);
        &self.channels[exits.start as usize..exits.end as usize]
    }

    /// What a table entry stands for.
    #[inline]
    pub fn step_at(&self, switch: u32, port: u8) -> Step {
        self.by_port[switch as usize * self.port_stride + usize::from(port).min(self.port_stride - 1)]
    }

    #[inline]
    pub fn step(&self, channel: u32) -> Step {
        Step { channel, to: self.channel(channel).to }
    }

    /// The table entry for `channel`; no route for `NONE`.
    #[inline]
    pub fn entry(&self, channel: u32) -> u8 {
        self.ports.get(channel as usize).copied().unwrap_or(PortNumber::NO_ROUTE.0)
    }

    pub fn port(&self, channel: u32) -> PortId {
        let channel = self.channel(channel);
        self.nodes[channel.from as usize].port(channel.port)
    }

    /// Numbers the turn from `step` into the channel `onward`.
    #[inline]
    pub fn turn(&self, step: Step, onward: u32) -> usize {
        step.channel as usize * self.degree + (onward - self.first_channel[step.to as usize]) as usize
    }

    pub fn turn_count(&self) -> usize {
        self.channels.len() * self.degree
    }

    /// By channel: its number in `other`, or `NONE` if that lacks the cable.
    pub fn channels_in(&self, other: &Self) -> Vec<u32> {
        let switches: Vec<Option<u32>> = self.nodes.iter().map(|&id| other.switch(id)).collect();
        let translate = |link: &Channel| {
            let step = other.step_at(switches[link.from as usize]?, link.port.0);
            (Some(step.to) == switches[link.to as usize]).then_some(step.channel)
        };
        self.channels.iter().map(|link| translate(link).unwrap_or(NONE)).collect()
    }

    /// Each switch's number of hops from the nearest of `starts`.
    pub fn distances(&self, starts: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let mut queue: Vec<u32> = starts.into_iter().collect();
        let mut distances = vec![NONE; self.len()];
        queue.iter().for_each(|&start| distances[start as usize] = 0);
        let mut next = 0;
        while let Some(&near) = queue.get(next) {
            next += 1;
            for link in self.links(near) {
                if distances[link.to as usize] == NONE {
                    distances[link.to as usize] = distances[near as usize] + 1;
                    queue.push(link.to);
                }
            }
        }
        distances
    }

    /// By channel. A link whose rate is not known counts as fast.
    pub fn slowness(&self, fabric: &Fabric) -> Vec<u32> {
        let rate = |channel| fabric.rate(self.port(channel)).map_or(0, |rate| rate.megabits());
        let rates: Vec<u32> = (0..self.channels.len() as u32).map(rate).collect();
        let fastest = rates.iter().copied().max().unwrap_or(0);
        rates.iter().map(|&rate| (FULL_SPEED * fastest).checked_div(rate).unwrap_or(FULL_SPEED)).collect()
    }
}

/// The switch port by which packets reach the end port `port`.
pub fn attachment(fabric: &Fabric, port: PortId) -> Option<PortId> {
    let node = fabric.get(port.node)?;
    if node.is_switch() {
        return Some(port.node.port(PortNumber::MANAGEMENT));
    }
    node.port(port.number)?.peer.filter(|peer| fabric.node(peer.node).is_switch())
}

/// Each cable between two switches once, less the avoided ones that connect nothing new.
fn usable_cables(
    fabric: &Fabric,
    switches: &[NodeId],
    avoid: &BTreeSet<PortId>,
) -> (Vec<(PortId, PortId)>, Parts) {
    let mut place = vec![NONE; fabric.slots().len()];
    switches.iter().zip(0..).for_each(|(id, index)| place[id.index()] = index);
    let objections = |end: PortId| {
        u8::from(avoid.contains(&end)) + 2 * u8::from(avoid.contains(&end.node.port(PortNumber::MANAGEMENT)))
    };
    let (mut usable, mut avoided, mut parts) = (Vec::new(), Vec::new(), Parts::new(place.len()));
    for &id in switches {
        for (port, number) in fabric.node(id).ports.iter().zip(0..PortNumber::NO_ROUTE.0) {
            let Some(far) = port.peer else { continue };
            if place[far.node.index()] == NONE || place[far.node.index()] <= place[id.index()] {
                continue;
            }
            let near = id.port(PortNumber(number));
            match objections(near) + objections(far) {
                _ if far.number == PortNumber::NO_ROUTE => {}
                0 => {
                    parts.join(id.0, far.node.0);
                    usable.push((near, far));
                }
                count => avoided.push((count, near, far)),
            }
        }
    }
    // A drained switch is best reached through one that has adapters, since it can share their routes.
    let is_bare = |end: PortId| {
        let mut peers = fabric.node(end.node).ports.iter().filter_map(|port| port.peer);
        peers.all(|peer| fabric.node(peer.node).is_switch())
    };
    avoided
        .sort_by_cached_key(|&(count, near, far)| (count, u8::from(is_bare(near)) + u8::from(is_bare(far))));
    let needed = avoided.into_iter().filter(|(_, near, far)| parts.join(near.node.0, far.node.0));
    usable.extend(needed.map(|(_, near, far)| (near, far)));
    (usable, parts)
}

/// Disjoint sets.
pub struct Parts(Vec<u32>);

impl Parts {
    pub fn new(count: usize) -> Self {
        Self((0..count as u32).collect())
    }

    pub fn find(&mut self, mut member: u32) -> u32 {
        while self.0[member as usize] != member {
            let above = self.0[self.0[member as usize] as usize];
            self.0[member as usize] = above;
            member = above;
        }
        member
    }

    /// Whether the two were apart.
    pub fn join(&mut self, one: u32, other: u32) -> bool {
        let (one, other) = (self.find(one), self.find(other));
        self.0[other as usize] = one;
        one != other
    }
}
