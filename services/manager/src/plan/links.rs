//! What policy asks of a link, and whom a change would cut off.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use weft_fabric::model::Routes;
use weft_fabric::policy::PortSettings;
use weft_fabric::{Fabric, Policy, PortId, PortKey};
use weft_mad::{Mtu, PortNumber, PortState, Speed, VirtualLanes, Width};

use crate::model::{LinkChange, held};

/// For the port at one end.
#[derive(Clone, Debug, PartialEq)]
pub struct LinkWish {
    pub mtu: Mtu,
    pub lanes: VirtualLanes,
    /// Those that it supports of the ones allowed. `None` leaves the port's own choice.
    pub widths: Option<Width>,
    pub speeds: Option<BTreeSet<Speed>>,
}

impl fmt::Display for LinkWish {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "MTU {} and {} lanes", self.mtu, self.lanes)?;
        let limits = [self.widths.map(|widths| listed(widths.members())), self.speeds.as_ref().map(listed)];
        limits.iter().flatten().try_for_each(|allowed| write!(formatter, "; allowed: {allowed}"))
    }
}

fn settings<'a>(fabric: &Fabric, policy: &'a Policy, port: PortId) -> Option<&'a PortSettings> {
    policy.ports.get(&fabric.key(port))
}

pub fn wish(fabric: &Fabric, policy: &Policy, port: PortId) -> Option<LinkWish> {
    let info = fabric.port(port).info.as_ref()?;
    let (mut mtu, mut lanes) = (Mtu::BYTES_4096, policy.link.max_operational_vls);
    let (mut widths, mut speeds) = (None::<Width>, None::<BTreeSet<Speed>>);
    for end in [Some(port), fabric.port(port).peer].into_iter().flatten() {
        let end_info = fabric.port(end).info.as_ref()?;
        (mtu, lanes) = (mtu.min(end_info.mtu_cap()), lanes.min(end_info.vl_cap()));
        let Some(settings) = settings(fabric, policy, end) else { continue };
        mtu = mtu.min(settings.mtu.unwrap_or(mtu));
        lanes = lanes.min(settings.operational_vls.unwrap_or(lanes));
        widths = [widths, settings.widths].into_iter().flatten().reduce(|one, other| Width(one.0 & other.0));
        speeds = [speeds, settings.speeds.clone()].into_iter().flatten().reduce(|one, other| &one & &other);
    }
    let owner = fabric.port(fabric.end_port_of(port)).info.as_ref()?;
    let speeds = speeds.as_ref().or(policy.link.speeds.as_ref());
    Some(LinkWish {
        mtu: mtu.max(Mtu::BYTES_256),
        lanes: lanes.max(VirtualLanes::ONE),
        widths: widths.or(policy.link.widths).map(|widths| Width(widths.0 & info.link_width_supported().0)),
        speeds: speeds
            .map(|allowed| info.supported_speeds(owner).filter(|speed| allowed.contains(speed)).collect()),
    })
}

/// Refuses a new limit on a port that leaves an end of its link no width or no speed that it supports.
pub fn check_limits(fabric: &Fabric, old: &Policy, new: &Policy) -> Result<(), String> {
    let limits = |settings: &PortSettings| (settings.widths, settings.speeds.clone());
    let changed =
        new.ports.iter().filter(|(key, it)| limits(it) != old.ports.get(key).map(limits).unwrap_or_default());
    let ports = changed.filter_map(|(&key, _)| fabric.find_port(key));
    for end in ports.flat_map(|port| [Some(port), fabric.port(port).peer]).flatten() {
        let infos = fabric.port(end).info.as_ref().zip(fabric.port(fabric.end_port_of(end)).info.as_ref());
        // A port that is down says nothing of itself that can be trusted.
        let Some((info, owner)) = infos.filter(|(info, _)| info.has_link()) else { continue };
        let supported = match wish(fabric, new, end) {
            Some(LinkWish { widths: Some(Width(0)), .. }) => listed(info.link_width_supported().members()),
            Some(LinkWish { speeds: Some(speeds), .. }) if speeds.is_empty() => {
                listed(info.supported_speeds(owner))
            }
            _ => continue,
        };
        return Err(format!("{} supports only {supported}", fabric.describe(end)));
    }
    Ok(())
}

fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// The ports whose link has to be set up anew when `old` gives way to `new`.
pub fn changes(fabric: &Fabric, old: &Policy, new: &Policy) -> BTreeMap<PortKey, LinkChange> {
    if old.link == new.link && old.ports == new.ports {
        return BTreeMap::new();
    }
    let change = |port: PortId| {
        let (before, after) = (wish(fabric, old, port)?, wish(fabric, new, port)?);
        let is_only_mtu = LinkWish { mtu: after.mtu, ..before.clone() } == after;
        let change = LinkChange {
            goes_down: !(is_only_mtu && new.link.change_mtu_live),
            frees_widths: before.widths.is_some() && after.widths.is_none(),
            frees_speeds: before.speeds.is_some() && after.speeds.is_none(),
            is_sent: false,
        };
        // A port without a link is changed only where a limit may be what keeps it down.
        let matters = fabric.port(port).peer.is_some()
            || (before.widths, &before.speeds) != (after.widths, &after.speeds);
        (before != after && matters).then_some((fabric.key(port), change))
    };
    fabric
        .ports()
        .filter(|(id, _)| id.number != PortNumber::MANAGEMENT)
        .filter_map(|(id, _)| change(id))
        .collect()
}

/// The MTU and lanes of a link that is past Init. They stay as they are, since changing them takes it down.
pub fn live_parameters(fabric: &Fabric, port: PortId, peer: PortId) -> Option<(Mtu, VirtualLanes)> {
    let live = [port, peer]
        .into_iter()
        .map(|end| fabric.port(end))
        .find(|end| end.state() >= Some(PortState::ARMED));
    held(live?).map(|held| (held.neighbor_mtu(), held.operational_vls()))
}

/// One end of each link that `changes` take down.
pub fn resets(fabric: &Fabric, changes: &BTreeMap<PortKey, LinkChange>) -> BTreeSet<PortId> {
    let ports = changes.iter().filter(|(_, change)| change.goes_down);
    let ports = ports.filter_map(|(&key, _)| fabric.find_port(key));
    ports.filter_map(|port| Some(port.min(fabric.port(port).peer?))).collect()
}

/// The ports that policy keeps routes away from. Port 0 stands for its switch.
pub fn shunned<'a>(fabric: &'a Fabric, policy: &'a Policy) -> impl Iterator<Item = PortId> + 'a {
    let shunned =
        policy.ports.iter().filter(|(_, settings)| settings.drained || settings.enabled == Some(false));
    shunned.filter_map(|(&key, _)| fabric.find_port(key))
}

/// The hosts that can be reached under `old`, and could not be under `new` once drained cables are pulled.
pub fn cut_off(fabric: &Fabric, old: &Policy, new: &Policy) -> Vec<String> {
    if old.link == new.link && old.ports == new.ports {
        return Vec::new();
    }
    let (before, after) = (reachable_hosts(fabric, old), reachable_hosts(fabric, new));
    let mut lost: Vec<PortId> = before.difference(&after).copied().collect();
    lost.sort_by_key(|&port| (Some(port) != fabric.local, fabric.key(port)));
    let role = |port| if Some(port) == fabric.local { "the subnet manager at " } else { "" };
    lost.into_iter().map(|port| format!("{}{}", role(port), fabric.describe(port))).collect()
}

fn reachable_hosts(fabric: &Fabric, policy: &Policy) -> BTreeSet<PortId> {
    let shunned: BTreeSet<PortId> = shunned(fabric, policy).collect();
    let is_cut = |port: PortId| {
        shunned.contains(&port)
            || shunned.contains(&fabric.end_port_of(port))
            || !can_train(fabric, policy, port)
    };
    let routes = Routes::avoiding(fabric, is_cut);
    let is_reached = |&port: &PortId| {
        let (node, peer) = (fabric.node(port.node), fabric.port(port).peer);
        let is_linked = peer.is_some_and(|peer| !is_cut(port) && !is_cut(peer));
        is_linked && !node.is_aggregation_node() && routes.to(fabric, port).is_some()
    };
    fabric.end_ports().map(|(id, _)| id).filter(is_reached).collect()
}

/// Whether both ends of the link at `port` would have a width and a speed in common.
fn can_train(fabric: &Fabric, policy: &Policy, port: PortId) -> bool {
    let far = fabric.port(port).peer.and_then(|peer| wish(fabric, policy, peer));
    let (Some(near), Some(far)) = (wish(fabric, policy, port), far) else { return true };
    near.widths.zip(far.widths).is_none_or(|(near, far)| near.0 & far.0 != 0)
        && near.speeds.zip(far.speeds).is_none_or(|(near, far)| !near.is_disjoint(&far))
}
