//! PortInfo. As on real ports, a Set that is refused for one field has still written the others.

use weft_fabric::PortId;
use weft_mad::{
    Capabilities, Capabilities2, Field, Lmc, PhysicalState, PortInfo, PortNumber, PortState, SmpData,
    SwitchInfo, VirtualLanes, Width,
};

use super::{Answer, Refused, Request, require};
use crate::Refusal;
use crate::state::State;

const END_PORT_FIELDS: [Field; 6] = [
    PortInfo::M_KEY,
    PortInfo::M_KEY_LEASE_PERIOD,
    PortInfo::M_KEY_PROTECTION,
    PortInfo::GID_PREFIX,
    PortInfo::MASTER_SM_SL,
    PortInfo::SUBNET_TIMEOUT,
];
const LINK_FIELDS: [Field; 3] =
    [PortInfo::VL_HIGH_LIMIT, PortInfo::LOCAL_PHYSICAL_ERRORS, PortInfo::OVERRUN_ERRORS];
const SWITCH_PORT_FIELDS: [Field; 2] = [PortInfo::VL_STALL_COUNT, PortInfo::HEAD_OF_QUEUE_LIFE];
const COUNTERS: [Field; 3] =
    [PortInfo::M_KEY_VIOLATIONS, PortInfo::PKEY_VIOLATIONS, PortInfo::Q_KEY_VIOLATIONS];

/// One Set on its way into one port.
struct Edit {
    port: PortInfo,
    asked: PortInfo,
    fault: Option<&'static str>,
}

impl Edit {
    fn copy(&mut self, fields: &[Field]) {
        fields.iter().for_each(|field| field.copy(&self.asked.0, &mut self.port.0));
    }

    fn holds(&mut self, holds: bool, rule: &'static str) -> bool {
        self.fault = self.fault.or((!holds).then_some(rule));
        holds
    }

    fn copy_if(&mut self, field: Field, holds: bool, rule: &'static str) {
        if self.holds(holds, rule) {
            self.copy(&[field]);
        }
    }

    /// The new value of a set of enabled widths or speeds, for which 0 means "keep" and `all` means what it says.
    fn enabled(&mut self, [asked, present, supported]: [u8; 3], all: u8) -> u8 {
        match asked {
            0 => present,
            _ if asked == all => supported,
            _ if self.holds(asked & !supported == 0, "an enabled width or speed is not supported") => asked,
            _ => present,
        }
    }

    fn addresses(&mut self, is_base_port0: bool) {
        let asked = self.asked;
        self.copy(&END_PORT_FIELDS);
        self.copy_if(
            PortInfo::LID,
            asked.lid().is_unicast(),
            "every Set to an end port carries a unicast LID",
        );
        let rule = "every Set to an end port carries a unicast MasterSMLID";
        self.copy_if(PortInfo::MASTER_SM_LID, asked.master_sm_lid().is_unicast(), rule);
        self.copy_if(PortInfo::LMC, !is_base_port0 || asked.lmc() == Lmc(0), "a base port 0 has LMC 0");
    }

    fn link(&mut self, owner: &PortInfo, knows_extended_speeds: bool) {
        let (asked, port) = (self.asked, self.port);
        self.copy(&LINK_FIELDS);
        let widths = [asked.link_width_enabled(), port.link_width_enabled(), port.link_width_supported()];
        let widths = self.enabled(widths.map(|width| width.0), 255);
        self.port.set_link_width_enabled(Width(widths));
        let speeds = self.enabled(
            [asked.link_speed_enabled(), port.link_speed_enabled(), port.link_speed_supported()],
            15,
        );
        self.port.set_link_speed_enabled(speeds);
        if knows_extended_speeds {
            let speeds = match asked.link_speed_ext_enabled() {
                PortInfo::EXTENDED_SPEEDS_OFF => 0,
                bits => {
                    self.enabled([bits, port.link_speed_ext_enabled(), port.link_speed_ext_supported()], 31)
                }
            };
            self.port.set_link_speed_ext_enabled(speeds);
        }
        if knows_extended_speeds && owner.capabilities2().contains(Capabilities2::EXTENDED_SPEEDS2) {
            // The codes for "off" and "all" are taken to be the two highest, as in the field before it.
            let speeds = match asked.link_speed_ext2_enabled() {
                6 => 0,
                bits => {
                    self.enabled([bits, port.link_speed_ext2_enabled(), port.link_speed_ext2_supported()], 7)
                }
            };
            self.port.set_link_speed_ext2_enabled(speeds);
        }
        let mtu = asked.neighbor_mtu();
        let rule = "NeighborMTU is 1 to 5, and at most MTUCap";
        self.copy_if(PortInfo::NEIGHBOR_MTU, mtu.bytes().is_some() && mtu <= port.mtu_cap(), rule);
        if asked.operational_vls() != VirtualLanes(0) {
            let rule = "OperationalVLs is at most VLCap";
            self.copy_if(PortInfo::OPERATIONAL_VLS, asked.operational_vls() <= port.vl_cap(), rule);
        }
        if asked.link_down_default_state() != PhysicalState::KEEP {
            let rule = "LinkDownDefaultState is 0, Sleep or Polling";
            self.copy_if(PortInfo::LINK_DOWN_DEFAULT_STATE, asked.link_down_default_state().0 <= 2, rule);
        }
    }

    fn switch_port(&mut self, switch: &SwitchInfo) {
        self.copy(&SWITCH_PORT_FIELDS);
        let [inbound, outbound] = [
            self.asked.partition_enforcement_inbound() && switch.inbound_enforcement_cap(),
            self.asked.partition_enforcement_outbound() && switch.outbound_enforcement_cap(),
        ];
        self.port.set_partition_enforcement_inbound(inbound);
        self.port.set_partition_enforcement_outbound(outbound);
    }
}

impl State {
    pub(super) fn port_info(&mut self, request: &Request) -> Answer {
        let (entry, node) = (request.port, self.live.node(request.port.node));
        let knows_extended_speeds = request.modifier & PortInfo::EXTENDED_SPEEDS_MODIFIER != 0;
        let number = u8::try_from(request.modifier & !PortInfo::EXTENDED_SPEEDS_MODIFIER).unwrap_or(u8::MAX);
        let target =
            if number == 0 && !node.is_switch() { entry } else { entry.node.port(PortNumber(number)) };
        require(node.port(target.number).is_some(), "no such port")?;
        let has_extended_speeds =
            self.live.port(self.live.end_port_of(target)).has(Capabilities::EXTENDED_SPEEDS);
        require(has_extended_speeds || !knows_extended_speeds, "bit 31 on a port without extended speeds")?;

        let mut echo = false;
        if let Some(data) = request.set {
            require(node.is_switch() || target == entry, "an adapter's port is set through its own link")?;
            let asked: PortInfo = data.read();
            self.set_parameters(target, asked, knows_extended_speeds)?;
            self.set_states(target, asked.state(), asked.physical_state())?;
            echo = asked.client_reregister() && self.live.port(target).has(Capabilities::CLIENT_REREGISTER);
            if echo {
                *self.counts.reregistrations.entry(target).or_default() += 1;
                self.prompt_members(target);
            }
        }
        let mut shown = self.info(target).with_local_port(entry.number).with_client_reregister(echo);
        if !knows_extended_speeds {
            shown = shown
                .with_link_speed_ext_active(0)
                .with_link_speed_ext_supported(0)
                .with_link_speed_ext_enabled(0);
            shown = shown
                .with_link_speed_ext2_active(0)
                .with_link_speed_ext2_supported(0)
                .with_link_speed_ext2_enabled(0);
        }
        Ok(SmpData::of(&shown))
    }

    fn is_base_port0(&self, port: PortId) -> bool {
        port.number == PortNumber::MANAGEMENT
            && !self.live.node(port.node).switch_info().is_some_and(SwitchInfo::enhanced_port0)
    }

    fn set_parameters(
        &mut self,
        target: PortId,
        asked: PortInfo,
        knows_extended_speeds: bool,
    ) -> Result<(), Refused> {
        let (before, end) = (self.info(target), self.live.end_port_of(target));
        let mut edit = Edit { port: before, asked, fault: None };
        if end == target {
            edit.addresses(self.is_base_port0(target));
        } else if let Some(switch) = self.live.node(target.node).switch_info() {
            edit.switch_port(switch);
        }
        if !self.is_base_port0(target) {
            edit.link(&self.info(end), knows_extended_speeds);
        }
        for counter in COUNTERS.iter().filter(|counter| counter.agrees(&asked.0, &[0; 64])) {
            counter.copy(&asked.0, &mut edit.port.0);
        }
        let stays_live = before.state() >= PortState::ARMED && asked.state() != PortState::DOWN;
        if stays_live
            && self.live.port(target).peer.is_some()
            && edit.port.operational_vls() != before.operational_vls()
        {
            self.counts.live_lane_changes += 1;
        }
        *self.info_mut(target) = edit.port;
        if edit.port.lid() != before.lid() {
            self.prompt_members(target);
        }
        edit.fault.map_or(Ok(()), |rule| require(false, rule))
    }

    fn set_states(
        &mut self,
        target: PortId,
        state: PortState,
        physical: PhysicalState,
    ) -> Result<(), Refused> {
        if (state, physical) == (PortState::KEEP, PhysicalState::KEEP) {
            return Ok(());
        }
        require(!self.is_base_port0(target), "a base port 0 has no states to set")?;
        require(
            physical.0 <= PhysicalState::DISABLED.0,
            "PortPhysicalState is 0, Sleep, Polling or Disabled",
        )?;
        let present = self.info(target).state();
        match state {
            PortState::KEEP | PortState::DOWN if target.number == PortNumber::MANAGEMENT => {
                require(physical == PhysicalState::KEEP, "port 0 has no physical state to set")?;
                self.info_mut(target).set_state(PortState::INIT);
            }
            PortState::KEEP | PortState::DOWN => {
                if physical != PhysicalState::KEEP {
                    self.info_mut(target).set_physical_state(physical);
                }
                self.reset_link(target, physical != PhysicalState::KEEP);
            }
            PortState::ARMED | PortState::ACTIVE => {
                require(
                    physical == PhysicalState::KEEP,
                    "a physical state goes only with PortState 0 or Down",
                )?;
                require(state != present, Refusal::SAME_STATE)?;
                require(state.0 == present.0 + 1, Refusal::WRONG_STATE)?;
                let far =
                    self.live.port(target).peer.map_or(PortState::ARMED, |peer| self.info(peer).state());
                require(state == PortState::ARMED || far >= PortState::ARMED, Refusal::PEER_NOT_ARMED)?;
                self.info_mut(target).set_state(state);
                if state == PortState::ACTIVE {
                    self.prompt_members(target);
                }
            }
            _ => require(false, "PortState is 0, Down, Armed or Active")?,
        }
        Ok(())
    }
}
