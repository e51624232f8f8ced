//! Traps, which go by LID to the port's MasterSMLID, and so are lost when the way there is broken.

use weft_fabric::{NodeId, PortId};
use weft_mad::{
    AttributeId, Capabilities, Header, Lid, LocalChanges, Method, Notice, PortNumber, Smp, SmpData,
    TrapNumber,
};
use weft_port::Packet;

use crate::state::{Event, State};

impl State {
    /// Sends `notice` from the end port `port`, as its issuer.
    pub fn raise(&mut self, port: PortId, notice: Notice) {
        let (info, device) = (self.info(port), &self.devices[port.node.index()]);
        if !info.master_sm_lid().is_unicast() || device.is_off || device.is_silent {
            return;
        }
        let severity = match notice.trap_number().0 {
            128..=131 => 1,
            256..=259 => 2,
            _ => 4,
        };
        let producer = self.live.node(port.node).info.node_type().0.into();
        let notice = notice
            .with_is_generic(true)
            .with_notice_type(severity)
            .with_producer(producer)
            .with_issuer_lid(info.lid());
        self.last_trap += 1;
        if self.options.trap_repeat.is_some() {
            // A node has room for one unanswered trap of each number.
            let number = notice.trap_number();
            self.unrepressed.retain(|(from, _), held| (*from, held.trap_number()) != (port, number));
            self.unrepressed.insert((port, self.last_trap), notice);
        }
        self.send_trap(port, self.last_trap, &notice);
    }

    pub fn repeat_trap(&mut self, port: PortId, transaction: u64) {
        if let Some(notice) = self.unrepressed.get(&(port, transaction)).copied() {
            self.send_trap(port, transaction, &notice);
        }
    }

    fn send_trap(&mut self, port: PortId, transaction: u64, notice: &Notice) {
        self.counts.traps += 1;
        if let Some(interval) = self.options.trap_repeat {
            self.schedule(interval, Event::RepeatTrap { port, transaction });
        }
        if self.by_chance(self.options.trap_loss) {
            self.counts.lost += 1;
            return;
        }
        let smp = Smp::lid_routed(Method::TRAP, AttributeId::NOTICE, 0).with_data(SmpData::of(notice));
        let smp = smp.with_header(smp.header().with_transaction(transaction));
        self.transmit(port, Packet::smp(self.info(port).master_sm_lid(), &smp));
    }

    pub fn repress(&mut self, port: PortId, smp: &Smp) {
        if self.check_m_key(port, smp).is_some() {
            self.counts.represses += 1;
            self.unrepressed.remove(&(port, smp.header().transaction()));
        }
    }

    pub fn report_link_change(&mut self, switch: NodeId) {
        let port = switch.port(PortNumber::MANAGEMENT);
        let notice = Notice::default().with_trap_number(TrapNumber::LINK_STATE_CHANGE);
        self.raise(port, notice.with_switch_lid(self.info(port).lid()));
    }

    pub fn report_local_change(&mut self, port: PortId, changes: LocalChanges) {
        let info = self.info(port);
        let notice = Notice::default()
            .with_trap_number(TrapNumber::LOCAL_CHANGE)
            .with_subject_lid(info.lid())
            .with_capabilities(info.capabilities())
            .with_capabilities2(info.capabilities2())
            .with_other_local_changes(changes != LocalChanges::default())
            .with_change_flags(changes);
        self.raise(port, notice);
    }

    pub fn set_capability(&mut self, port: PortId, flag: Capabilities, is_set: bool) {
        let info = self.info_mut(port);
        let before = info.capabilities();
        info.set_capabilities(if is_set { before | flag } else { before.without(flag) });
        if info.capabilities() != before {
            self.report_local_change(port, LocalChanges::default());
        }
    }

    pub fn report_bad_m_key(&mut self, port: PortId, request: Header, key: weft_mad::MKey) {
        self.counts.m_key_violations += 1;
        let info = self.info_mut(port);
        info.set_m_key_violations(info.m_key_violations().saturating_add(1));
        let notice = Notice::default()
            .with_trap_number(TrapNumber::BAD_M_KEY)
            .with_subject_lid(Lid::PERMISSIVE)
            .with_refused_key(key)
            .with_refused_method(request.method())
            .with_refused_attribute(request.attribute());
        // A trap about a TrapRepress would be repressed with the same wrong key, without end.
        if request.method() != Method::TRAP_REPRESS {
            self.raise(port, notice);
        }
    }

    pub fn report_bad_pkey(&mut self, port: PortId, source: Lid, destination: Lid) {
        self.counts.pkey_violations += 1;
        let info = self.info_mut(port);
        info.set_pkey_violations(info.pkey_violations().saturating_add(1));
        let end = self.live.end_port_of(port);
        let notice = Notice::default().with_subject_lid(source).with_destination_lid(destination);
        let notice = if end == port {
            notice.with_trap_number(TrapNumber::BAD_PKEY)
        } else {
            let notice = notice.with_trap_number(TrapNumber::BAD_PKEY_AT_SWITCH);
            notice.with_enforcing_switch_lid(self.info(end).lid()).with_enforcing_port(port.number)
        };
        self.raise(end, notice);
    }
}
