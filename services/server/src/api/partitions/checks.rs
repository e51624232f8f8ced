//! Requests that would succeed, and yet not do what their caller means.

use std::collections::BTreeSet;

use weft_fabric::policy::{Member, Membership, Selector};
use weft_fabric::tables::pkeys::{port_meant_by_node, port_with_unknown_partitions};
use weft_fabric::{Policy, Port, Subnet};
use weft_mad::{Capabilities2, NodeGuid, NodeType, PKey, PortGuid};
use weft_manager::OperationError;

use crate::api::view::View;

fn guids(selectors: impl IntoIterator<Item = Selector>) -> impl Iterator<Item = PortGuid> {
    selectors.into_iter().filter_map(|selector| match selector {
        Selector::Port(guid) => Some(guid),
        _ => None,
    })
}

/// Comes before an edit that creates a partition or adds members.
pub fn addition(
    view: &View,
    subnet: &Subnet,
    policy: &Policy,
    members: &[Member],
) -> Result<(), OperationError> {
    if let Some(port) = port_with_unknown_partitions(subnet.fabric(), policy) {
        return Err(OperationError::Refused(format!(
            "{} has partitions that Weft was not told of, and this would take them from every host and let all \
             reach each other; first give Weft the fabric's partitions with `weft apply --partitions FILE`",
            if view.is_limited() { "a port".to_owned() } else { subnet.fabric().describe(port) }
        )));
    }
    no_node_guids(subnet, members)
}

/// A tenant may not change what other members rely on.
pub fn is_callers_alone(view: &View, policy: &Policy, key: PKey) -> Result<(), OperationError> {
    let is_shared = view.is_limited()
        && policy.partition(key).is_some_and(|it| it.members.iter().any(|it| !view.has_member(it.selector)));
    let refusal = || {
        format!(
            "an admin has given partition {key} other members, so a tenant may only add and remove its own"
        )
    };
    if is_shared { Err(OperationError::Refused(refusal())) } else { Ok(()) }
}

/// A pod's function gets its GUID only after the GUID has become a member. It is then told by the bit that marks a
/// GUID as made up, on a fabric whose adapters have virtual ports.
pub fn no_functions(subnet: &Subnet, members: &[Member]) -> Result<(), OperationError> {
    const MADE_UP: u64 = 0x02 << 56;
    let absent = BTreeSet::from_iter(
        guids(members.iter().map(|it| it.selector)).filter(|&it| subnet.port_by_guid(it).is_none()),
    );
    let ports = || subnet.fabric().addressed_ports().map(|(_, port)| port).take_while(|_| !absent.is_empty());
    let can_have_any = ports()
        .any(|port| port.info.is_some_and(|it| it.capabilities2().contains(Capabilities2::VIRTUALIZATION)));
    let made_up = absent.iter().copied().find(|guid| can_have_any && guid.0 & MADE_UP != 0);
    match made_up.or_else(|| ports().flat_map(Port::function_guids).find(|guid| absent.contains(guid))) {
        Some(guid) => Err(OperationError::Refused(format!(
            "{guid} is a virtual function's GUID, and Weft writes the P_Keys of physical ports only; give the \
             workload a whole port"
        ))),
        None => Ok(()),
    }
}

/// An absent port may be a member, but a present node's own GUID will never be a port's.
pub fn no_node_guids(subnet: &Subnet, members: &[Member]) -> Result<(), OperationError> {
    let fabric = subnet.fabric();
    for guid in guids(members.iter().map(|member| member.selector)) {
        let node = fabric.find(NodeGuid(guid.0)).filter(|_| subnet.port_by_guid(guid).is_none());
        if let Some((port, meant)) = node.and_then(|node| port_meant_by_node(fabric, node)) {
            return Err(OperationError::Invalid(format!(
                "{guid} is the GUID of a node, and partitions list ports; {} has the GUID {meant}",
                fabric.describe(port)
            )));
        }
    }
    Ok(())
}

/// Whoever removes a port may hand it to another tenant next, so it must not stay in through a class. A limited
/// class is how all hosts reach a service, and removing a port's own entry only returns it to that. The default
/// partition holds every port in any case.
pub fn not_full_by_class(
    subnet: &Subnet,
    policy: &Policy,
    key: PKey,
    removed: &BTreeSet<Selector>,
) -> Result<(), OperationError> {
    let layers =
        [policy.file_layer(), &policy.api_partitions].into_iter().filter_map(|layer| layer.get(&key));
    let is_class = |member: &&Member| !matches!(member.selector, Selector::Port(_));
    let classes: Vec<_> = layers.flat_map(|layer| &layer.members).filter(is_class).collect();
    for guid in guids(removed.iter().copied()).filter(|_| key != PKey::DEFAULT) {
        let node_type =
            subnet.port_by_guid(guid).map(|port| subnet.fabric().node(port.node).info.node_type());
        let own = Selector::class_of(node_type.unwrap_or(NodeType::ADAPTER));
        let covering = classes.iter().rfind(|member| [Selector::All, own].contains(&member.selector));
        if let Some(Member { selector, .. }) =
            covering.filter(|member| member.membership != Membership::Limited)
        {
            return Err(OperationError::Refused(format!(
                "{guid} would stay a full member of partition {key}, which lists `{selector}`; list the ports \
                 instead of that class, or add this one as a limited member"
            )));
        }
    }
    Ok(())
}
