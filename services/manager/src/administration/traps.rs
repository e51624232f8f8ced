//! Traps: each is repressed, counted, forwarded to subscribers, and turned into a place to look.

use tokio::time::Instant;
use weft_fabric::Subnet;
use weft_mad::{
    AttributeId, Capabilities, Layout, Lid, LocalChanges, MKey, Method, Notice, PortGuid, PortNumber, Smp,
    Status, TrapNumber,
};
use weft_port::{Packet, Transactor};

use super::Administration;
use crate::hub::Hub;
use crate::hub::Triggers;
use crate::values::events::EventKind;

/// Identical traps in a row after which more are neither logged nor forwarded.
const STORM: u32 = 10;

/// Runs on the receive path.
pub(crate) fn receive(hub: &Hub, administration: &Administration, transactor: &Transactor, packet: Packet) {
    let Ok(smp) = Smp::decode(&packet.bytes) else { return };
    if smp.header().method() != Method::TRAP || smp.header().attribute() != AttributeId::NOTICE {
        return;
    }
    let subnet = &hub.snapshot().subnet;
    let sender = match packet.address.lid {
        Lid::NONE => subnet.manager_lid().unwrap_or(Lid::PERMISSIVE),
        lid => lid,
    };
    let guid = transactor.keys_differ_by_port().then(|| port_with(hub, sender)).flatten();
    let repress = smp.reply(Status::SUCCESS, smp.data()).with_m_key(transactor.m_key_of(guid));
    transactor.respond(Packet::smp(sender, &repress));

    let notice: Notice = smp.data().read();
    let number = notice.trap_number();
    // Traps 64 to 67 are the SM's to make: from a host they would remove another's memberships.
    if !notice.is_generic() || number < TrapNumber::LINK_STATE_CHANGE {
        return;
    }
    if let Some(guid) = guid.filter(|_| number == TrapNumber::BAD_M_KEY) {
        transactor.note_refused_key(notice.refused_key(), guid);
    }
    let (lid, port_number) = subject(&notice, sender);
    let fabric = subnet.fabric();
    let port = subnet.port_by_lid(lid).map(|end| match fabric.node(end.node) {
        node if node.is_switch() && node.port(port_number).is_some() => end.node.port(port_number),
        _ => end,
    });
    let (key, now) = (port.map(|port| fabric.key(port)), Instant::now());
    let in_a_row = hub.traps.count((lid, port_number, number), key, now);

    let mut reaction = Triggers::default();
    react(&notice, sender, in_a_row, subnet, &mut reaction);
    if reaction != Triggers::default() {
        hub.inbox.trigger("trap", |triggers| triggers.merge(reaction));
    }
    if in_a_row > STORM {
        return;
    }
    administration.notify(notice);
    let room = hub.traps.room_for_event(now);
    if room.is_eq() {
        let message = "more traps in this second are not listed; `weft health` counts them";
        hub.events.record(EventKind::Omitted, message);
    } else if room.is_lt() {
        let name = port.map_or_else(|| format!("LID {lid}"), |port| fabric.describe(port));
        let storm = if in_a_row == STORM { "; more of these are only counted, until they pause" } else { "" };
        let message = format!("trap {} ({number}) about {name}{storm}", number.0);
        hub.events.record(EventKind::Trap { number, issuer: sender, port: key }, message);
    }
}

/// A port whose cable has just been moved is in no snapshot.
fn port_with(hub: &Hub, lid: Lid) -> Option<PortGuid> {
    let (snapshot, stored) = (hub.snapshot(), hub.stored_lids.load());
    let present = snapshot.subnet.port_by_lid(lid).and_then(|port| snapshot.subnet.fabric().port(port).guid);
    let mut known = snapshot.lids.iter().chain(stored.iter());
    present.or_else(|| known.find(|(_, range)| range.base == lid).map(|(owner, _)| owner.port))
}

/// The port that a trap is counted against. For a bad key, that is the one that saw it.
fn subject(notice: &Notice, sender: Lid) -> (Lid, PortNumber) {
    match notice.trap_number().0 {
        128 => (notice.switch_lid(), PortNumber::MANAGEMENT),
        129..=131 => (notice.subject_lid(), notice.subject_port()),
        144 | 145 => (notice.subject_lid(), PortNumber::MANAGEMENT),
        259 => (sender, notice.enforcing_port()),
        _ => (sender, PortNumber::MANAGEMENT),
    }
}

fn react(notice: &Notice, sender: Lid, in_a_row: u32, subnet: &Subnet, triggers: &mut Triggers) {
    let (lid, number) = subject(notice, sender);
    let port = subnet.port_by_lid(lid).map(|port| subnet.fabric().port(port));
    match notice.trap_number().0 {
        128 => triggers.switches.extend([lid]),
        // Only a node's word about itself can keep a link out of routes.
        129..=131 if in_a_row >= STORM && lid == sender && port.is_some() => {
            triggers.failing.insert((lid, number));
        }
        144 => {
            let changes = notice.local_changes();
            let known = port.and_then(|port| port.info).map(|info| info.capabilities());
            let is_only_renamed =
                changes == LocalChanges::NODE_DESCRIPTION && known == Some(notice.capabilities());
            if changes.contains(LocalChanges::NODE_DESCRIPTION) {
                triggers.descriptions.insert(lid);
            }
            if !is_only_renamed {
                triggers.ports.insert(lid);
                let masks = notice.capabilities() | known.unwrap_or_default();
                triggers.managers |=
                    masks.contains(Capabilities::IS_SM) || changes.contains(LocalChanges::SM_PRIORITY);
            }
        }
        145 => triggers.ports.extend([lid]),
        // A wrong key starts the lease, at whose end the port shows its key to anyone. The right one stops it.
        256 if subnet.policy.keys.m_key_lease_seconds != 0 && subnet.policy.keys.m_key != MKey::NONE => {
            triggers.ports.extend([sender]);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use weft_fabric::{Fabric, Node};
    use weft_mad::{NodeInfo, NodeType, PortInfo};

    use super::*;

    const HOST: Lid = Lid(7);

    fn reaction(notice: Notice, sender: Lid, in_a_row: u32) -> Triggers {
        let mut node = Node::new(NodeInfo::default().with_node_type(NodeType::ADAPTER).with_port_count(1));
        node.ports[1].guid = Some(PortGuid(1));
        node.ports[1].info = Some(PortInfo::default().with_lid(HOST).with_capabilities(Capabilities::TRAPS));
        let mut fabric = Fabric::default();
        fabric.insert(node);
        let mut triggers = Triggers::default();
        let subnet = Subnet::new(fabric, Default::default(), Vec::new());
        react(&notice.with_subject_lid(HOST), sender, in_a_row, &subnet, &mut triggers);
        triggers
    }

    #[test]
    fn each_combination_of_local_changes_gets_its_own_reaction() {
        let masks = [Capabilities::default(), Capabilities::SL_MAPPING, Capabilities::IS_SM];
        for (flags, are_valid, added) in (0..64u16).flat_map(|flags| {
            [true, false].into_iter().flat_map(move |on| masks.map(|mask| (flags, on, mask)))
        }) {
            let notice = Notice::default()
                .with_trap_number(TrapNumber::LOCAL_CHANGE)
                .with_other_local_changes(are_valid)
                .with_change_flags(LocalChanges(flags))
                .with_capabilities(Capabilities::TRAPS | added);
            let triggers = reaction(notice, HOST, 1);
            let flags = if are_valid { flags } else { 0 };
            assert_eq!(triggers.descriptions.contains(&HOST), flags & 1 != 0, "{notice:?}");
            assert_eq!(triggers.ports.is_empty(), flags == 1 && added.0 == 0, "{notice:?}");
            assert_eq!(triggers.managers, flags & 8 != 0 || added == Capabilities::IS_SM, "{notice:?}");
            assert!(!triggers.light && !triggers.full && triggers.switches.is_empty());
        }
    }

    #[test]
    fn only_a_storm_from_the_port_itself_marks_its_link_as_failing() {
        let notice = Notice::default().with_trap_number(TrapNumber::LINK_INTEGRITY);
        let failing = |sender, in_a_row| reaction(notice, sender, in_a_row).failing.len();
        assert_eq!([failing(HOST, STORM - 1), failing(Lid(9), STORM), failing(HOST, STORM)], [0, 0, 1]);
    }
}
