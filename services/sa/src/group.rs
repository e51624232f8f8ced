//! Multicast groups: their records, what their MGIDs say, and whether they suit a request.

use weft_mad::sa::{MemberRecord, Query, Selector};
use weft_mad::{Gid, PKey};

use crate::refusal::Reason;
use crate::wish::Wishes;
use crate::{Group, Member};

/// An MGID, in the eight 16-bit parts in which it is written.
#[derive(Clone, Copy)]
pub struct Mgid(pub [u16; 8]);

impl Mgid {
    pub const LINK_LOCAL: u8 = 2;
    const IPV4: u16 = 0x401B;
    const IPV6: u16 = 0x601B;
    const CHOSEN_BY_SA: u16 = 0xA01B;

    pub fn of(gid: Gid) -> Self {
        Self(std::net::Ipv6Addr::from(gid).segments())
    }

    pub fn gid(self) -> Gid {
        std::net::Ipv6Addr::from(self.0).into()
    }

    pub fn broadcast(scope: u8, pkey: PKey) -> Gid {
        Self([0xFF10 | u16::from(scope & 15), Self::IPV4, pkey.full().0, 0, 0, 0, 0xFFFF, 0xFFFF]).gid()
    }

    /// The MGID that the SA gives a group whose creator left the choice to it.
    pub fn chosen(scope: u8, number: u32) -> Gid {
        Gid(Self([0xFF10 | u16::from(scope), Self::CHOSEN_BY_SA, 0xFE80, 0, 0, 0, 0, 0]).gid().0
            | u128::from(number))
    }

    pub fn scope(self) -> u8 {
        self.0[0] as u8 & 15
    }

    /// The partition that an IPoIB group names.
    pub fn ip_partition(self) -> Option<PKey> {
        matches!(self.0[1], Self::IPV4 | Self::IPV6).then_some(PKey(self.0[2]))
    }

    pub fn is_solicited_node(self) -> bool {
        matches!(self.0, [0xFF10..=0xFF1F, Self::IPV6, _, 0, 0, 1, 0xFF00..=0xFFFF, _])
    }

    /// Whether a host may name a new group so. Only IP groups may have flags other than "transient".
    pub fn is_open_to_hosts(self) -> bool {
        let is_reserved =
            self.0[0] & 0xE0 != 0 || self.0[1] == Self::CHOSEN_BY_SA && self.scope() == Self::LINK_LOCAL;
        self.gid().is_multicast() && (self.ip_partition().is_some() || !is_reserved)
    }
}

impl Group {
    /// Its record, which names no member.
    pub(crate) fn record(&self) -> MemberRecord {
        MemberRecord::default()
            .with_mgid(self.mgid)
            .with_q_key(self.q_key)
            .with_mlid(self.mlid)
            .with_mtu_selector(Selector::EXACTLY)
            .with_mtu(self.mtu)
            .with_traffic_class(self.traffic_class)
            .with_pkey(self.pkey)
            .with_rate_selector(Selector::EXACTLY)
            .with_rate(self.rate)
            .with_packet_life_selector(Selector::EXACTLY)
            .with_packet_life(self.packet_life)
            .with_service_level(self.service_level)
            .with_flow_label(self.flow_label)
            .with_hop_limit(self.hop_limit)
            .with_scope(self.scope)
    }

    pub(crate) fn record_of(&self, member: &Member, port_gid: Gid) -> MemberRecord {
        self.record()
            .with_port_gid(port_gid)
            .with_join_state(member.join_state)
            .with_proxy_join(member.proxy.is_some())
    }

    /// The first parameter to which `query` gives another value than the group's.
    pub(crate) fn difference(&self, query: &Query<MemberRecord>) -> Option<Reason> {
        type R = MemberRecord;
        let asked = &query.record;
        let parameters: [(_, _, u32, u32); 6] = [
            (R::PKEY, "P_Key", asked.pkey().base().0.into(), self.pkey.base().0.into()),
            (R::Q_KEY, "Q_Key", asked.q_key(), self.q_key),
            (R::SERVICE_LEVEL, "service level", asked.service_level().into(), self.service_level.into()),
            (R::TRAFFIC_CLASS, "traffic class", asked.traffic_class().into(), self.traffic_class.into()),
            (R::FLOW_LABEL, "flow label", asked.flow_label(), self.flow_label),
            (R::HOP_LIMIT, "hop limit", asked.hop_limit().into(), self.hop_limit.into()),
        ];
        (parameters.into_iter())
            .find(|(field, _, asked, held)| asked != held && query.has(field))
            .map(|(_, parameter, asked, held)| Reason::Differs { parameter, asked, held })
    }

    /// The first of `wishes` that the group does not meet.
    pub(crate) fn objection(&self, wishes: &Wishes) -> Option<Reason> {
        if !wishes.mtu.admits(self.mtu) {
            Some(Reason::unmet("an MTU", wishes.mtu, self.mtu))
        } else if !wishes.rate.admits(self.rate) {
            Some(Reason::unmet("a rate", wishes.rate, self.rate))
        } else if !wishes.packet_life.admits(self.packet_life) {
            Some(Reason::unmet("a packet lifetime", wishes.packet_life, self.packet_life))
        } else {
            None
        }
    }
}
