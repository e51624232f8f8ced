//! The SA as a whole: requests and traps, between changes of the subnet, passing time and new masters.

#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use weft_fabric::{Fabric, Policy, PortId, Subnet};
use weft_mad::sa::*;
use weft_mad::{
    Address, AttributeId, Class, Gid, Header, Layout, Lid, MAD_SIZE, MKey, Method, Notice, PKey, SmKey,
    SmpData, Status, TrapNumber,
};
use weft_sa::{Answer, Directory, Readings, Registrar, Registry, Request, Sources, Work};

const SA_KEY: SmKey = SmKey(7);
const BROADCAST: Gid = Gid(0xFF12_401B_FFFF_0000_0000_0000_FFFF_FFFF);

/// An open subnet, a partitioned one, one that has lost a host, and the empty one of a manager that is starting.
static SUBNETS: LazyLock<[Arc<Directory>; 4]> = LazyLock::new(|| {
    let mut open = weft_fuzz::small_fabric();
    let hosts: Vec<PortId> =
        open.end_ports().filter(|(_, port)| port.peer.is_some()).map(|(id, _)| id).collect();
    for &id in &hosts {
        open.port_mut(id).info.as_mut().expect("PortInfo").set_m_key(MKey(99));
    }
    let (mut partitioned, mut smaller) = (open.clone(), open.clone());
    for (&id, key) in hosts[1..].iter().zip([0x8010, 0x10, 0x10, 0x8020]) {
        partitioned.port_mut(id).pkeys = Some([0x7FFF, key].into_iter().map(PKey).collect());
    }
    smaller.remove(hosts[5].node);
    [open, partitioned, smaller, Fabric::default()].map(|fabric| {
        let mut policy = Policy::default();
        policy.keys.sa_key = Some(SA_KEY);
        Arc::new(Directory::new(Arc::new(Subnet::new(fabric, Arc::new(policy), Vec::new()))))
    })
});

#[derive(Arbitrary, Debug)]
enum Step {
    /// A well-formed request, with some of the bits of its mask and bytes of its record changed.
    Ask {
        from: u8,
        about: u8,
        is_trusted: bool,
        method: u8,
        kind: u8,
        flips: Vec<u8>,
        edits: Vec<(u8, u8)>,
    },
    Send {
        from: u8,
        message: Vec<u8>,
    },
    Trap([u8; 64]),
    Gone(u8),
    Publish(u8),
    Wait(u16),
    Takeover,
}

fn lid(port: u8) -> Lid {
    Lid((port % 10).into())
}

fn gid(port: u8) -> Gid {
    let subnet = SUBNETS[0].subnet();
    subnet.port_by_lid(lid(port)).and_then(|id| subnet.gid(id)).unwrap_or(BROADCAST)
}

/// The attribute, mask and payload of a request that succeeds.
fn template(kind: u8, from: u8, about: u8) -> (AttributeId, u64, Vec<u8>) {
    const OTHERS: [u16; 13] = [1, 0x11, 0x12, 0x13, 0x14, 0x15, 0x17, 0x18, 0x20, 0x30, 0x33, 0x36, 0xF3];
    let pkey = PKey::DEFAULT.full();
    let member = MemberRecord::default().with_port_gid(gid(about)).with_join_state(JoinState::FULL);
    let group = |mgid| member.with_pkey(pkey).with_q_key(0x0B1B).with_mgid(mgid).0.to_vec();
    match kind % 20 {
        0 => (AttributeId::MEMBER_RECORD, 0x10083, group(BROADCAST)),
        1 => (AttributeId::MEMBER_RECORD, 0x130C7, group(Gid(0))),
        2 => (AttributeId::MEMBER_RECORD, 0x130C7, group(Gid(0xFF12_601B_FFFF_0000_0000_0001_FF00_0001))),
        3 => {
            let path = PathRecord::default().with_sgid(gid(from)).with_dgid(gid(about)).with_pkey(pkey);
            (AttributeId::PATH_RECORD, 0x340C, path.with_path_count(1).0.to_vec())
        }
        4 => {
            let record = MultiPathRecord::default().with_source_count(1).with_destination_count(1);
            let gids = [from, about].map(|port| gid(port).0.to_be_bytes());
            (AttributeId::MULTIPATH_RECORD, 3 << 19, [&record.0, gids.as_flattened()].concat())
        }
        5 => {
            let service = ServiceRecord::default().with_gid(gid(about)).with_pkey(pkey).with_lease(5);
            (AttributeId::SERVICE_RECORD, 0x37, service.0.to_vec())
        }
        6 => {
            let filter =
                InformInfo::default().with_first_lid(Lid::PERMISSIVE).with_is_generic(1).with_subscribe(1);
            let filter = filter.with_notice_type(InformInfo::ANY_TYPE).with_trap_number(InformInfo::ANY_TRAP);
            (AttributeId::INFORM_INFO, 0, filter.with_producer(InformInfo::ANY_PRODUCER).0.to_vec())
        }
        other => (AttributeId(OTHERS[usize::from(other - 7)]), 1, lid(about).0.to_be_bytes().to_vec()),
    }
}

struct Sa {
    directory: Arc<Directory>,
    registrar: Registrar,
    stored: Registry,
    now: Duration,
}

impl Sa {
    fn play(&mut self, step: Step, transaction: u64) {
        match step {
            Step::Ask { from, about, is_trusted, method, kind, flips, edits } => {
                let methods =
                    [Method::SET, Method::GET, Method::GET_TABLE, Method::DELETE, Method::GET_MULTI];
                let (attribute, mask, mut payload) = template(kind, from, about);
                payload.resize(MAD_SIZE - SaHeader::SIZE, 0);
                edits.into_iter().for_each(|(at, byte)| payload[usize::from(at) % 200] = byte);
                let modifier = u32::from(method & 0x80) << 24;
                let common =
                    Header::new(Class::ADMINISTRATION, methods[usize::from(method) % 5], attribute, modifier);
                let header = SaHeader::default()
                    .with_common(common.with_transaction(transaction))
                    .with_sm_key(if is_trusted { SA_KEY } else { SmKey::NONE })
                    .with_component_mask(flips.into_iter().fold(mask, |mask, bit| mask ^ 1 << (bit % 64)));
                self.send(lid(from), [&header.0[..], &payload].concat());
            }
            Step::Send { from, message } => self.send(lid(from), message),
            Step::Trap(bytes) => self.registrar.announce(SmpData(bytes).read()),
            Step::Gone(port) => {
                self.registrar.announce(Notice::from_manager(TrapNumber::PORT_GONE, Lid(1), gid(port)))
            }
            Step::Publish(index) => {
                self.directory = Arc::clone(&SUBNETS[usize::from(index) % SUBNETS.len()]);
                self.registrar.observe(Arc::clone(&self.directory));
            }
            Step::Wait(seconds) => {
                self.now += Duration::from_secs(seconds.into());
                self.registrar.advance(self.now);
            }
            Step::Takeover => {
                self.now = Duration::ZERO;
                self.registrar = Registrar::new(self.stored.clone(), Arc::clone(&self.directory));
            }
        }
    }

    fn send(&mut self, from: Lid, message: Vec<u8>) {
        let Some(request) = Request::new(Address::general_services(from), message.clone()) else { return };
        let reply = match request.work() {
            Work::Change => self.registrar.handle(&request),
            Work::Lookup | Work::Search => self.answer(&request, &Readings::new()),
        };
        let Some(reply) = reply else { return };
        let [asked, answered] = [&message, &reply].map(|bytes| SaHeader::decode(bytes).expect("a header"));
        assert_eq!(answered.common().transaction(), request.transaction());
        assert_eq!(
            (answered.common().method(), answered.sm_key()),
            (request.method().response(), SmKey::NONE)
        );
        assert!(answered.rmpp_active() || reply.len() == MAD_SIZE);
        if asked.sm_key() != SA_KEY && answered.common().status() == Status::SUCCESS {
            self.check_secrets(from, request.attribute(), &reply);
        }
    }

    fn answer(&self, request: &Request, readings: &Readings) -> Option<Vec<u8>> {
        let sources =
            Sources { directory: &self.directory, registry: &self.stored, readings, activity_count: 0 };
        match sources.answer(request) {
            Answer::Reply(reply) => Some(reply),
            Answer::Silence => None,
            Answer::Needs(reads) => {
                assert!(readings.is_empty(), "one round of reads is not enough");
                let reading = |read: weft_sa::Read| (read, (read.modifier != 1).then_some(SmpData::EMPTY));
                self.answer(request, &reads.into_iter().map(reading).collect())
            }
        }
    }

    /// What a requester without the SA key must never learn.
    fn check_secrets(&self, from: Lid, attribute: AttributeId, reply: &[u8]) {
        let can_talk =
            |other: Lid| self.keys(from).any(|own| self.keys(other).any(|theirs| own.admits(theirs)));
        let is_visible = |other: Lid| other == from || other.is_multicast() || can_talk(other);
        assert!(match attribute {
            AttributeId::NODE_RECORD => all(reply, |record: &NodeRecord| is_visible(record.lid())),
            AttributeId::PATH_RECORD | AttributeId::MULTIPATH_RECORD =>
                all(reply, |path: &PathRecord| is_visible(path.dlid())),
            AttributeId::PORT_INFO_RECORD =>
                all(reply, |record: &PortInfoRecord| record.info().m_key() == MKey::NONE),
            AttributeId::SERVICE_RECORD => all(reply, |record: &ServiceRecord| record.key() == ServiceKey(0)),
            other => other != AttributeId::PKEY_RECORD,
        });
    }

    fn keys(&self, lid: Lid) -> impl Iterator<Item = PKey> {
        let subnet = self.directory.subnet();
        subnet.port_by_lid(lid).into_iter().flat_map(|id| subnet.fabric().port(id).held_pkeys())
    }

    fn store(&mut self) {
        let effects = self.registrar.take_effects();
        effects.changes.into_iter().for_each(|change| self.stored.apply(change));
        assert_eq!(&self.stored, self.registrar.registry());
        assert!(effects.reports.iter().all(|report| report.message().len() == MAD_SIZE));
        assert!(effects.refusals.iter().all(|refusal| !refusal.reason.to_string().is_empty()));

        let subnet = self.directory.subnet();
        for member in self.stored.members() {
            let group = self.stored.group(member.mgid).expect("a member's group");
            let lid = subnet.port_by_guid(member.port).and_then(|id| subnet.lid(id));
            assert!(lid.is_none_or(|lid| self.keys(lid).any(|key| key.base() == group.pkey.base())));
        }
        for group in self.stored.groups() {
            let has_full_member =
                self.stored.members_of(group.mgid).any(|member| member.join_state.is_full());
            assert!(group.mgid.is_multicast() && group.mlid.is_multicast());
            assert!(has_full_member || group.creator.is_none());
        }
    }
}

fn all<L: Layout>(reply: &[u8], holds: impl FnMut(&L) -> bool) -> bool {
    SaHeader::records(reply).iter().all(holds)
}

fuzz_target!(|steps: Vec<Step>| {
    let directory = Arc::clone(&SUBNETS[0]);
    let registrar = Registrar::new(Registry::default(), Arc::clone(&directory));
    let mut sa = Sa { directory, registrar, stored: Registry::default(), now: Duration::ZERO };
    sa.store();
    for (step, count) in steps.into_iter().zip(0..) {
        // Two steps in a row share a transaction ID, as a resent request does.
        sa.play(step, count / 2);
        sa.store();
    }
});
