//! How a fabric differs from its cabling. One cause is one difference.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use weft_mad::PortNumber;

use super::finder::{Finder, Unfound};
use super::{Cable, Cabling, End, Label};
use crate::{Fabric, NodeId, PortId, PortKey, Subnet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deviation {
    MissingSwitch,
    /// Between two switches.
    MissingCable,
    /// An adapter, or the cable of one of its ports.
    MissingHost,
    /// Two cables, each in the other's port.
    Swapped,
    WrongPort,
    /// Another node is in a missing one's place.
    Replaced,
    /// The plan cannot be followed: a name fits several nodes, or a port does not exist.
    Unclear,
    Slower,
    Extra,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub kind: Deviation,
    /// What it is about, such as `the switch "leaf-3" (0x…)`.
    pub subject: String,
    /// The rest of that sentence, and the remedy.
    pub trouble: String,
    /// The subject's own port first, where that is known. A switch is its port 0.
    pub ports: Vec<PortKey>,
}

/// A planned cable that is not there, with the ports that its ends mean.
type Unmet<'a> = (&'a Cable, [Result<PortId, Unfound>; 2]);

struct Comparison<'a> {
    subnet: &'a Subnet,
    fabric: &'a Fabric,
    /// The present nodes that the cabling names.
    planned: FxHashSet<NodeId>,
    /// Both ends of the present cables that are as planned, or that a difference names.
    explained: FxHashSet<PortId>,
    differences: Vec<Difference>,
}

/// From the subnet's plan or, if it has none, from what was `seen`.
pub fn differences(subnet: &Subnet, seen: &Cabling) -> Vec<Difference> {
    if subnet.policy.cabling.is_empty() {
        seen.missing(subnet)
    } else {
        subnet.policy.cabling.compare(subnet)
    }
}

impl Cable {
    /// Its two ends on the fabric, if it is there.
    fn as_planned(&self, fabric: &Fabric, ports: [Result<PortId, Unfound>; 2]) -> Option<(PortId, PortId)> {
        let peer = ports[0].ok().and_then(|near| Some((near, fabric.port(near).peer?)));
        peer.filter(|&(_, far)| ports[1] == Ok(far) || self.ends[1].is_any())
    }
}

impl Cabling {
    /// The cables that are not there, each end with its port if its node is. One is left out if the plan does not say
    /// where both of its ends belong.
    pub fn unmet<'a>(&'a self, subnet: &Subnet) -> Vec<[(&'a End, Option<PortId>); 2]> {
        let finder = Finder::new(subnet);
        let unmet = self.cables().filter(|cable| !cable.ends.iter().any(End::is_any)).filter_map(|cable| {
            let ports = cable.ends.each_ref().map(|end| finder.port(end));
            let is_clear = ports.iter().all(|port| matches!(port, Ok(_) | Err(Unfound::Absent)));
            (is_clear && cable.as_planned(subnet.fabric(), ports).is_none())
                .then(|| [0, 1].map(|side| (&cable.ends[side], ports[side].ok())))
        });
        unmet.collect()
    }

    /// Sorted.
    pub fn compare(&self, subnet: &Subnet) -> Vec<Difference> {
        let (fabric, finder) = (subnet.fabric(), Finder::new(subnet));
        let (planned, explained, differences) = Default::default();
        let mut comparison = Comparison { subnet, fabric, planned, explained, differences };
        let mut unmet = Vec::new();
        for cable in self.cables() {
            let ports = cable.ends.each_ref().map(|end| finder.port(end));
            comparison.planned.extend(ports.iter().flatten().map(|port| port.node));
            match cable.as_planned(fabric, ports) {
                Some((near, far)) => comparison.check_rate(cable, near, far),
                None => unmet.push((cable, ports)),
            }
        }
        comparison.absent_nodes(&unmet);
        comparison.misplaced_cables(&unmet);
        comparison.extras();
        comparison.differences.sort();
        comparison.differences.dedup();
        comparison.differences
    }

    /// What has gone. Whatever else differs from what was once seen is only newer than it.
    pub fn missing(&self, subnet: &Subnet) -> Vec<Difference> {
        let mut differences = self.compare(subnet);
        differences.retain(|difference| difference.kind <= Deviation::MissingHost);
        differences
    }
}

impl Comparison<'_> {
    fn name(&self, port: PortId) -> End {
        End::of(self.subnet, port)
    }

    fn peer(&self, port: PortId) -> Option<PortId> {
        self.fabric.port(port).peer
    }

    fn note(
        &mut self,
        kind: Deviation,
        subject: String,
        trouble: String,
        ports: &[PortId],
    ) -> &mut Difference {
        let keys = ports.iter().map(|&port| self.fabric.key(port)).collect();
        self.differences.push_mut(Difference { kind, subject, trouble, ports: keys })
    }

    fn explain(&mut self, port: PortId) {
        self.explained.extend([Some(port), self.peer(port)].into_iter().flatten());
    }

    fn check_rate(&mut self, cable: &Cable, near: PortId, far: PortId) {
        self.explain(near);
        if let Some((planned, rate)) = cable.megabits.zip(self.fabric.rate(near))
            && rate.megabits() < planned
        {
            let subject = format!("the link from {} to {}", self.name(near), self.name(far));
            let gigabits = f64::from(planned) / 1000.0;
            let trouble =
                format!("runs at {rate}, and is planned for {gigabits} Gb/s; check its cable and its limits");
            self.note(Deviation::Slower, subject, trouble, &[near, far]);
        }
    }

    fn absent_nodes(&mut self, unmet: &[Unmet]) {
        // Each with the ports that its cables should lead to.
        let mut nodes = BTreeMap::<Label, (&End, Unfound, Vec<PortId>)>::new();
        for (cable, [one, other]) in unmet {
            for (end, own, far) in [(&cable.ends[0], one, other), (&cable.ends[1], other, one)] {
                if let (Err(why), false) = (own, end.is_any()) {
                    nodes.entry(end.label()).or_insert((end, *why, Vec::new())).2.extend(far.ok());
                }
            }
        }
        for (end, why, places) in nodes.into_values() {
            let kind = if end.is_switch { "switch" } else { "adapter" };
            let subject = format!("the {kind} {}", end.node());
            let (kind, trouble) = match (why, self.stand_in(end, &places)) {
                (Unfound::Ambiguous, _) => {
                    places.iter().for_each(|&place| self.explain(place));
                    (
                        Deviation::Unclear,
                        "is the name of several nodes; give its whole name or its GUID in the plan".into(),
                    )
                }
                (Unfound::NoSuchPort, _) => {
                    (Deviation::Unclear, format!("has no port {}; correct the plan", end.port))
                }
                (Unfound::Absent, Some(new)) => (Deviation::Replaced, self.replacement(end, new)),
                (Unfound::Absent, None) if end.is_switch => {
                    (Deviation::MissingSwitch, "has gone; check its power and its cables".into())
                }
                // The switch that it hangs on has gone, and that is the cause.
                (Unfound::Absent, None) if places.is_empty() => continue,
                (Unfound::Absent, None) => {
                    let place = self.name(places[0]);
                    (
                        Deviation::MissingHost,
                        format!("is missing from {place}; check its host's power, and its cable"),
                    )
                }
            };
            let own = end.key().map(|key| {
                if end.is_switch { PortKey { number: PortNumber::MANAGEMENT, ..key } } else { key }
            });
            self.note(kind, subject, trouble, &places).ports.splice(..0, own);
        }
    }

    /// The port of a node of its kind that the cabling lacks, and that is cabled to where `end`'s node should be.
    fn stand_in(&self, end: &End, places: &[PortId]) -> Option<PortId> {
        let mut peers = places.iter().filter_map(|&place| self.peer(place));
        peers.find(|peer| {
            !self.planned.contains(&peer.node) && self.fabric.node(peer.node).is_switch() == end.is_switch
        })
    }

    fn replacement(&mut self, old: &End, new: PortId) -> String {
        let numbers = self.fabric.node(new.node).port_numbers();
        numbers.for_each(|number| self.explain(new.node.port(number)));
        let old_guid = old.port_guid.map(|guid| guid.to_string()).or(old.guid.map(|guid| guid.to_string()));
        let remedy = match old_guid.zip(self.fabric.port(self.fabric.end_port_of(new)).guid) {
            Some((old, new)) => format!("if that is meant, run `weft replace {old} {new}`"),
            None => "correct its name, or the plan".to_owned(),
        };
        format!("has gone, and {} is in its place; {remedy}", self.name(new).node())
    }

    fn misplaced_cables(&mut self, unmet: &[Unmet]) {
        let pairs = || unmet.iter().filter_map(|(_, [one, other])| one.ok().zip(other.ok()));
        let partners: FxHashMap<PortId, PortId> =
            pairs().flat_map(|(one, other)| [(one, other), (other, one)]).collect();
        for (one, other) in pairs() {
            match [one, other].map(|port| self.peer(port)) {
                [Some(first), Some(second)] if partners.get(&first) == Some(&second) => {
                    self.swapped([one, second], [other, first]);
                }
                [None, None] => self.missing_cable(one, Some(other)),
                _ => self.wrong_port(one, other),
            }
        }
        // Where three cables have changed places, one may have neither end in its right port.
        for (near, planned) in pairs().flat_map(|(one, other)| [(one, other), (other, one)]) {
            let now =
                self.peer(near).filter(|now| partners.contains_key(now) && !self.explained.contains(now));
            now.into_iter().for_each(|now| self.move_cable(near, planned, now));
        }
        for (cable, [near, _]) in unmet {
            near.iter().filter(|_| cable.ends[1].is_any()).for_each(|&near| self.missing_cable(near, None));
        }
    }

    fn missing_cable(&mut self, one: PortId, other: Option<PortId>) {
        let ports = Vec::from_iter([one].into_iter().chain(other));
        let is_trunk = ports.iter().all(|port| self.fabric.node(port.node).is_switch());
        let far = other.map(|other| self.name(other)).unwrap_or_default();
        let kind = if is_trunk { Deviation::MissingCable } else { Deviation::MissingHost };
        self.note(
            kind,
            format!("the link from {} to {far}", self.name(one)),
            "is down; check its cable".into(),
            &ports,
        );
    }

    /// Swapping the plugs of either pair mends both cables. It is easiest at one switch.
    fn swapped(&mut self, one: [PortId; 2], other: [PortId; 2]) {
        let mut pairs = [one, other];
        pairs.iter_mut().for_each(|pair| pair.sort_by_key(|&port| self.fabric.key(port)));
        pairs.sort_by_key(|&[first, second]| {
            (first.node != second.node, !self.fabric.node(first.node).is_switch(), self.fabric.key(first))
        });
        one.into_iter().for_each(|port| self.explain(port));
        let [first, second] = pairs[0].map(|port| self.name(port));
        let trouble = "are in each other's ports; swap these two".to_owned();
        self.note(
            Deviation::Swapped,
            format!("the cables at {first} and {second}"),
            trouble,
            pairs.as_flattened(),
        );
    }

    fn wrong_port(&mut self, one: PortId, other: PortId) {
        // The end that is likelier to be in its right place: a host's, or one that leads to the right switch.
        let cabled = [(one, other), (other, one)]
            .into_iter()
            .filter(|(near, _)| !self.explained.contains(near))
            .filter_map(|(near, far)| Some((near, far, self.peer(near)?)));
        let best = cabled
            .min_by_key(|&(near, far, now)| (self.fabric.node(near.node).is_switch(), now.node != far.node));
        match best {
            Some((near, planned, now)) => self.move_cable(near, planned, now),
            None if [one, other].iter().all(|&port| self.peer(port).is_some()) => {}
            None => self.missing_cable(one, Some(other)),
        }
    }

    fn move_cable(&mut self, near: PortId, planned: PortId, now: PortId) {
        self.explain(near);
        let trouble = format!("is plugged into {}; move it to {}", self.name(now), self.name(planned));
        self.note(
            Deviation::WrongPort,
            format!("the cable from {}", self.name(near)),
            trouble,
            &[near, now, planned],
        );
    }

    fn extras(&mut self) {
        const REMEDY: &str = "is not in the plan; take it out, or run `weft expected accept`";
        let (fabric, mut strangers) = (self.fabric, FxHashSet::default());
        for (one, other) in fabric.links() {
            // A switch's reduction engine is inside it, and on no installer's list.
            if self.explained.contains(&one)
                || [one, other].iter().any(|end| fabric.node(end.node).is_aggregation_node())
            {
                continue;
            }
            let mut ends = [one, other];
            ends.sort_by_key(|end| (self.planned.contains(&end.node), !fabric.node(end.node).is_switch()));
            let [near, far] = ends.map(|end| self.name(end));
            if self.planned.contains(&ends[0].node) {
                self.note(Deviation::Extra, format!("the link from {near} to {far}"), REMEDY.into(), &ends);
            } else if strangers.insert(ends[0].node) {
                let subject = match near.is_switch {
                    true => format!("the switch {}", near.node()),
                    false => format!("the adapter {} at {far}", near.node()),
                };
                self.note(Deviation::Extra, subject, REMEDY.into(), &[fabric.end_port_of(ends[0]), ends[1]]);
            }
        }
    }
}
