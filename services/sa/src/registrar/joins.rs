//! Creating, joining and leaving multicast groups.

use std::sync::Arc;

use weft_mad::sa::{JoinState, MemberRecord, Query};
use weft_mad::{Field, Gid, Lid, PKey, PortGuid, Status, TrapNumber};

use super::{Granted, Registrar};
use crate::directory::{Directory, EndPort};
use crate::group::Mgid;
use crate::refusal::Reason;
use crate::request::Requester;
use crate::wish::{Wishes, rates_from};
use crate::{Group, Member, Record, RecordKey, Refusal, Request};

type Asked = Query<MemberRecord>;

const TO_JOIN: [Field; 3] = [MemberRecord::MGID, MemberRecord::PORT_GID, MemberRecord::JOIN_STATE];
const TO_CREATE: [Field; 5] = [
    MemberRecord::Q_KEY,
    MemberRecord::PKEY,
    MemberRecord::SERVICE_LEVEL,
    MemberRecord::FLOW_LABEL,
    MemberRecord::TRAFFIC_CLASS,
];

impl Registrar {
    pub(super) fn join(&mut self, request: &Request, requester: Requester<'_>) -> Result<Granted, Status> {
        let asked = request.query::<MemberRecord>()?;
        let (port, mgid) = (requester.port.guid, asked.record.mgid());
        let (group, member) = self.plan_join(&asked, requester).map_err(|reason| {
            let status = reason.status();
            // Senders look for groups that nobody listens to all day long.
            if reason != Reason::NoSuchGroup {
                self.report_once(Refusal { port, mgid, reason });
            }
            status
        })?;
        self.refused.entry(port).and_modify(|known| known.retain(|refusal| refusal.mgid != mgid));
        self.ledger.put(Record::Group(group));
        self.set_member(member);

        // Linux compares the P_Key with the one that it sent, membership bit and all.
        let pkey = asked.given(&MemberRecord::PKEY, MemberRecord::pkey).unwrap_or(group.pkey);
        let record = group.record_of(&member, asked.record.port_gid()).with_pkey(pkey);
        Ok(Granted { reply: request.single(&record), is_repeatable: mgid == group.mgid })
    }

    /// Changes nothing in the registry, so that a refusal leaves no half-made group.
    fn plan_join(&mut self, asked: &Asked, requester: Requester<'_>) -> Result<(Group, Member), Reason> {
        let directory = Arc::clone(&self.directory);
        let (port, wishes) = (self.joining_port(&directory, asked, requester)?, Wishes::try_from(asked)?);
        if !port.keys.is_known() {
            return Err(Reason::UnreadKeys);
        }
        let group = match self.registry().group(asked.record.mgid()) {
            Some(group) => *group,
            None => Group { creator: Some(requester.port.guid), ..self.plan_group(asked, &wishes, port)? },
        };
        if !port.keys.holds(group.pkey) || !requester.port.keys.holds(group.pkey) {
            return Err(Reason::OutsidePartition(group.pkey.base()));
        }
        if let Some(reason) = group.difference(asked).or_else(|| group.objection(&wishes)) {
            return Err(reason);
        }
        if port.capacity.mtu < group.mtu {
            return Err(Reason::SmallMtu { link: port.capacity.mtu, group: group.mtu });
        }
        if port.capacity.rate.megabits() < group.rate.megabits() {
            return Err(Reason::SlowLink { link: port.capacity.rate, group: group.rate });
        }
        let guid = asked.record.port_gid().guid();
        let held =
            self.held(&group, guid, requester)?.map_or(JoinState::default(), |member| member.join_state);
        let proxy = Some(requester.port.guid).filter(|&own| own != guid);
        let member =
            Member { mgid: group.mgid, port: guid, join_state: held | asked.record.join_state(), proxy };
        for record in [Record::Group(group), Record::Member(member)] {
            self.ledger.admit(&record, directory.mlid_count(), requester.port.is_tenant)?;
        }
        Ok((group, member))
    }

    fn plan_group(&mut self, asked: &Asked, wishes: &Wishes, port: &EndPort) -> Result<Group, Reason> {
        let record = &asked.record;
        let named = Mgid::of(record.mgid());
        let broadcast = named.ip_partition().map(|pkey| (pkey, Mgid::broadcast(named.scope(), pkey)));
        if !record.join_state().is_full() {
            return Err(Reason::NoSuchGroup);
        }
        if !TO_CREATE.iter().all(|field| asked.has(field)) {
            let missing = broadcast.filter(|&(_, mgid)| mgid == record.mgid());
            return Err(missing.map_or(Reason::CannotCreate, |(pkey, _)| Reason::NoIpoib(pkey.base())));
        }
        let scope = asked.given(&MemberRecord::SCOPE, MemberRecord::scope);
        let mgid = match record.mgid() {
            Gid(0) => self.choose_mgid(scope.unwrap_or(Mgid::LINK_LOCAL)),
            mgid if named.is_open_to_hosts() => mgid,
            _ => return Err(Reason::ReservedMgid),
        };
        if let Some((pkey, broadcast)) = broadcast {
            self.check_ip_group(asked, pkey, broadcast)?;
        }

        // An IP group has the level of its broadcast group, which the routes stay clear of.
        let level = record.service_level();
        let is_kept_free =
            broadcast.is_some() || [0, self.directory.service_level(record.pkey())].contains(&level);
        if self.directory.subnet().lanes.is_some() && !is_kept_free {
            return Err(Reason::LevelOfRoutes(level));
        }

        let (link, life) = (port.capacity, self.directory.policy().link.subnet_timeout);
        let rate = rates_from(link.rate, self.directory.policy())
            .find(|&rate| port.knows(rate) && wishes.rate.admits(rate));
        Ok(Group {
            mgid,
            mlid: self.choose_mlid(mgid)?,
            pkey: record.pkey(),
            q_key: record.q_key(),
            mtu: wishes.mtu.within(link.mtu).ok_or_else(|| Reason::unmet("an MTU", wishes.mtu, link.mtu))?,
            rate: rate.ok_or_else(|| Reason::unmet("a rate", wishes.rate, link.rate))?,
            packet_life: (wishes.packet_life.within(life).or_else(|| wishes.packet_life.within(63)))
                .ok_or_else(|| Reason::unmet("a packet lifetime", wishes.packet_life, life))?,
            service_level: record.service_level(),
            traffic_class: record.traffic_class(),
            flow_label: record.flow_label(),
            hop_limit: record.hop_limit(),
            scope: scope.unwrap_or(Mgid::of(mgid).scope()),
            creator: None,
        })
    }

    /// An IP group belongs to the partition in its MGID, and has the parameters of its broadcast group.
    fn check_ip_group(&self, asked: &Asked, pkey: PKey, broadcast: Gid) -> Result<(), Reason> {
        let given = asked.record.pkey().base();
        if given != pkey.base() {
            return Err(Reason::Differs {
                parameter: "P_Key",
                asked: given.0.into(),
                held: pkey.base().0.into(),
            });
        }
        match self.registry().group(broadcast) {
            Some(group) => group.difference(asked).map_or(Ok(()), Err),
            None if asked.record.mgid() == broadcast => Ok(()),
            None => Err(Reason::NoBroadcastGroup(pkey.base())),
        }
    }

    fn choose_mgid(&mut self, scope: u8) -> Gid {
        loop {
            self.last_chosen_mgid = self.last_chosen_mgid.wrapping_add(1);
            let mgid = Mgid::chosen(scope, self.last_chosen_mgid);
            if self.registry().group(mgid).is_none() {
                return mgid;
            }
        }
    }

    /// Every IPv6 address makes a solicited-node group, and there are fewer MLIDs than hosts.
    pub(super) fn choose_mlid(&self, mgid: Gid) -> Result<Lid, Reason> {
        const ADDRESS_BITS: u128 = 0xFF_FFFF;
        let shares = self.directory.policy().share_solicited_node_mlids && Mgid::of(mgid).is_solicited_node();
        let mut siblings =
            self.registry().groups_between(Gid(mgid.0 & !ADDRESS_BITS), Gid(mgid.0 | ADDRESS_BITS));
        if shares && let Some(sibling) = siblings.next() {
            return Ok(sibling.mlid);
        }
        self.free_mlid()
    }

    pub(super) fn free_mlid(&self) -> Result<Lid, Reason> {
        let count = self.directory.mlid_count();
        let fits = |mlid: &Lid| mlid.index() < Lid::FIRST_MULTICAST.index() + count;
        self.ledger.lowest_free_mlid().filter(fits).ok_or(Reason::NoMlid(count))
    }

    pub(super) fn leave(&mut self, request: &Request, requester: Requester<'_>) -> Result<Granted, Status> {
        let (asked, directory) = (request.query::<MemberRecord>()?, Arc::clone(&self.directory));
        self.joining_port(&directory, &asked, requester).map_err(|reason| reason.status())?;
        let group = *self.registry().group(asked.record.mgid()).ok_or(Status::INVALID_REQUEST)?;
        let left = asked.record.join_state();
        let held = self.held(&group, asked.record.port_gid().guid(), requester).ok().flatten();
        let held = held.filter(|member| member.join_state.contains(left)).ok_or(Status::INVALID_REQUEST)?;
        let member = Member { join_state: held.join_state.without(left), ..held };
        self.set_member(member);
        Ok(Granted {
            reply: request.single(&group.record_of(&member, asked.record.port_gid())),
            is_repeatable: false,
        })
    }

    /// The membership that `port` has. Only the port itself can change one that it made.
    fn held(
        &self,
        group: &Group,
        port: PortGuid,
        requester: Requester<'_>,
    ) -> Result<Option<Member>, Reason> {
        let held = self.registry().member(group.mgid, port).copied();
        let may_change = |member: Member| {
            self.registry().physical(port) == requester.port.guid
                || member.proxy.is_some() && requester.port.keys.holds(group.pkey)
        };
        if held.is_none_or(may_change) { Ok(held) } else { Err(Reason::NotItsPort(self.directory.gid(port))) }
    }

    /// An empty join state ends the membership. A group that a host made ends with its last full member.
    pub(super) fn set_member(&mut self, member: Member) {
        let Some(&group) = self.registry().group(member.mgid) else { return };
        let was_alive = self.ledger.has_full_member(group.mgid);
        if member.join_state.is_empty() {
            self.ledger.remove(RecordKey::Member(member.mgid, member.port));
        } else {
            self.ledger.put(Record::Member(member));
        }
        match (was_alive, self.ledger.has_full_member(group.mgid)) {
            (false, true) => self.announce_group(TrapNumber::GROUP_CREATED, &group),
            (true, false) => {
                self.announce_group(TrapNumber::GROUP_DELETED, &group);
                if group.creator.is_some() {
                    self.remove_group(group.mgid);
                }
            }
            _ => {}
        }
    }

    pub(super) fn remove_group(&mut self, mgid: Gid) {
        let members: Vec<_> = self.registry().members_of(mgid).map(|member| member.port).collect();
        members.into_iter().for_each(|port| self.ledger.remove(RecordKey::Member(mgid, port)));
        self.ledger.remove(RecordKey::Group(mgid));
    }

    /// The port that a join or a leave is for: the requester's own or, with the SA key, any that it sees.
    fn joining_port<'a>(
        &self,
        directory: &'a Directory,
        asked: &Asked,
        requester: Requester<'_>,
    ) -> Result<&'a EndPort, Reason> {
        let gid = asked.record.port_gid();
        if !TO_JOIN.iter().all(|field| asked.has(field)) {
            return Err(Status::TOO_FEW_COMPONENTS.into());
        }
        if asked.record.join_state().is_empty() {
            return Err(Status::INVALID_REQUEST.into());
        }
        if !directory.is_local(gid) {
            return Err(Reason::ForeignGid(gid));
        }
        // To insist on a key that every host knows would stop no one but old programs.
        let is_trusted = requester.is_trusted || directory.policy().keys.has_well_known_sa_key();
        directory
            .by_any_gid(self.registry(), gid)
            .filter(|port| Requester { is_trusted, ..requester }.acts_for(port))
            .ok_or(Reason::NotItsPort(gid))
    }
}
