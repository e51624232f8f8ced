//! What to do about each resource, and what to say of it.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::core::SelectorExt;
use weft_api::v1;
use weft_mad::{PKey, PortGuid};

use crate::fabric::Fabric;
use crate::hosts::{Directory, Node};
use crate::resource::{NodePorts, Outcome, Resource, Wish};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Nothing,
    /// The finalizer comes first, so that no partition outlives its resource.
    Hold,
    Apply(v1::Partition),
    Delete(PKey),
    Release,
}

#[derive(Debug)]
pub struct Decision {
    pub action: Action,
    /// Of the condition `Ready`.
    pub outcome: Outcome,
    pub nodes: Vec<NodePorts>,
}

/// One for each resource. Of two that want one free key, the first gets it.
pub fn decide(resources: &[Resource], nodes: &[Node], fabric: &Fabric) -> Vec<Decision> {
    let mut judge = Judge {
        nodes,
        fabric,
        directory: Directory::new(&fabric.hosts, nodes),
        hosts: HashMap::new(),
        holders: HashMap::new(),
        claims: HashMap::new(),
    };
    for (host, port) in fabric.hosts.iter().flat_map(|host| host.ports.iter().map(move |port| (host, port))) {
        let Ok(guid) = port.guid.parse() else { continue };
        judge.hosts.insert(guid, host);
        for key in port.pkeys.iter().filter_map(|key| key.parse::<PKey>().ok()) {
            *judge.holders.entry(key.base()).or_default().entry(guid).or_default() |= key != key.base();
        }
    }
    resources.iter().map(|resource| judge.decide(resource)).collect()
}

struct Judge<'a> {
    nodes: &'a [Node],
    fabric: &'a Fabric,
    directory: Directory<'a>,
    hosts: HashMap<PortGuid, &'a v1::Host>,
    /// The ports whose tables show a key, and whether as full members.
    holders: HashMap<PKey, BTreeMap<PortGuid, bool>>,
    claims: HashMap<PKey, String>,
}

impl Judge<'_> {
    fn decide(&mut self, resource: &Resource) -> Decision {
        let not_ready = |action, reason, message: &str| Decision {
            action,
            outcome: Outcome::new(false, reason, message),
            nodes: resource.status.nodes.clone(),
        };
        if resource.metadata.deletion_timestamp.is_some() {
            let (action, message) = self.deletion(resource);
            return not_ready(action, "Deleting", &message);
        }
        let wish = match resource.wish() {
            Ok(wish) => wish,
            Err(cause) => return not_ready(Action::Nothing, "Invalid", &cause),
        };
        let (key, stored) = (wish.key, self.fabric.partitions.get(&wish.key));
        let owner = match stored {
            Some(stored) if stored.policy_defined => "the partition file",
            Some(stored) => &stored.display_name,
            None => self.claims.entry(key).or_insert_with(|| resource.mark()),
        };
        if owner != resource.mark() {
            let message = format!("spec.pkey: {key} belongs to {owner:?}; choose another key");
            return not_ready(Action::Nothing, "KeyTaken", &message);
        } else if !resource.is_held() {
            return not_ready(Action::Hold, "Pending", "the finalizer is not there yet");
        }
        let (nodes, unidentified) = self.selected(resource, &wish);
        let chosen = nodes.iter().flat_map(|node| &node.guids).filter_map(|guid| guid.parse().ok());
        let members = BTreeSet::from_iter(chosen.chain(wish.guids.iter().copied()));
        let wanted = partition(resource, &wish, &members);
        if !stored.is_some_and(|stored| is_same(stored, &wanted)) {
            return not_ready(Action::Apply(wanted), "Pending", "Weft has not stored it yet");
        }
        let outcome = match &unidentified[..] {
            [] => self.read_back(&wish, &members),
            [first, ..] => {
                let message =
                    format!("spec.nodeSelector: {} left out; {first}", count(&unidentified, "Node"));
                Outcome::new(false, "NodeNotIdentified", message)
            }
        };
        Decision { action: Action::Nothing, outcome, nodes }
    }

    fn deletion(&self, resource: &Resource) -> (Action, String) {
        let release = if resource.is_held() { Action::Release } else { Action::Nothing };
        let released = (release, "the fabric has nothing of it".to_owned());
        let Ok(key) = resource.key() else { return released };
        let holder = self.holders.get(&key).and_then(|holders| holders.keys().next());
        match (self.fabric.partitions.get(&key), holder) {
            (Some(stored), _) if stored.api_defined && stored.display_name == resource.mark() => {
                (Action::Delete(key), "Weft still has it".to_owned())
            }
            (None, Some(port)) => {
                (Action::Nothing, format!("port {port} still holds {key}; run `weft health`"))
            }
            _ => released,
        }
    }

    /// The ports of the Nodes that it selects, and why some Nodes have none.
    fn selected(&self, resource: &Resource, wish: &Wish) -> (Vec<NodePorts>, Vec<String>) {
        let (mut found, mut unidentified) = (Vec::new(), Vec::new());
        let known: HashMap<_, _> = resource.status.nodes.iter().map(|it| (&it.name, &it.guids)).collect();
        let is_selected = |node: &&Node| wish.selector.as_ref().is_some_and(|it| it.matches(&node.labels));
        for node in self.nodes.iter().filter(is_selected) {
            let absent = || format!("no host on the fabric is called {:?}", node.name);
            let host = self.directory.host(node).and_then(|host| host.ok_or_else(absent));
            let ports = host.clone().and_then(|host| host.member_ports(true).map(BTreeSet::from_iter));
            let mut guids = ports.clone().unwrap_or_default();
            // An adapter that is away stays a member, unless the operator has given it to another host.
            if ports.is_err() || host.is_ok_and(|host| host.missing_adapter_count > 0) {
                let is_anothers = |guid: &str| {
                    guid.parse().ok().and_then(|guid| self.hosts.get(&guid)).is_some_and(|it| it.name_trusted)
                };
                let before = known.get(&node.name).copied().into_iter().flatten();
                guids.extend(before.filter(|guid| !is_anothers(guid)).cloned());
            }
            if guids.is_empty() {
                unidentified.push(ports.err().unwrap_or_else(absent));
            } else {
                found.push(NodePorts { name: node.name.clone(), guids: Vec::from_iter(guids) });
            }
        }
        (found, unidentified)
    }

    fn read_back(&self, wish: &Wish, members: &BTreeSet<PortGuid>) -> Outcome {
        let (key, none) = (wish.key, BTreeMap::new());
        let holders = self.holders.get(&key).unwrap_or(&none);
        let (present, absent): (Vec<_>, Vec<_>) =
            members.iter().partition(|guid| self.hosts.contains_key(guid));
        let lacking = present.into_iter().filter(|guid| holders.get(guid) != Some(&!wish.is_limited));
        let wrong =
            Vec::from_iter(lacking.chain(holders.keys().copied().filter(|guid| !members.contains(guid))));
        if let Some(first) = wrong.first() {
            let message = format!("{} behind, such as {first}; run `weft health`", count(&wrong, "port"));
            Outcome::new(false, "NotApplied", message)
        } else if let Some(first) = absent.first() {
            let message = format!("{} not on the fabric, such as {first}", count(&absent, "member"));
            Outcome::new(false, "MembersAbsent", message)
        } else {
            Outcome::new(true, "Applied", format!("ports that hold {key}: {}", members.len()))
        }
    }
}

fn count<T>(items: &[T], noun: &str) -> String {
    if items.len() == 1 { format!("1 {noun} is") } else { format!("{} {noun}s are", items.len()) }
}

fn partition(resource: &Resource, wish: &Wish, members: &BTreeSet<PortGuid>) -> v1::Partition {
    let membership = if wish.is_limited { v1::Membership::Limited } else { v1::Membership::Full }.into();
    let member =
        |guid: &PortGuid| v1::PartitionMember { port: guid.to_string(), membership, index0: wish.index0 };
    v1::Partition {
        pkey: wish.key.to_string(),
        display_name: resource.mark(),
        ipoib: wish.ipoib,
        qos: Some(wish.qos),
        members: members.iter().map(member).collect(),
        ..Default::default()
    }
}

fn is_same(stored: &v1::Partition, wanted: &v1::Partition) -> bool {
    let members = |partition: &v1::Partition| {
        BTreeSet::from_iter(partition.members.iter().map(|it| (it.port.clone(), it.membership, it.index0)))
    };
    (stored.ipoib, stored.qos) == (wanted.ipoib, wanted.qos) && members(stored) == members(wanted)
}
