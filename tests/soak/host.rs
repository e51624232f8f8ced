//! A host that keeps asking for paths, and joins and leaves ever new groups. It is a process of its own, since
//! ibsim's library puts a whole process on one node.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use weft_mad::sa::{JoinState, MemberRecord, PathRecord, Query, Record, SaHeader};
use weft_mad::{
    Address, AttributeId, DirectedRoute, Gid, Layout, Lid, Method, PKey, PortInfo, Smp, Status, SubnetPrefix,
};
use weft_port::{Adapter, Delivery, Packet, umad};

pub const ARGUMENT: &str = "--host";
const TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(100);
const PATHS_PER_TURN: u16 = 32;

struct Host {
    port: Arc<dyn Adapter>,
    deliveries: Receiver<Delivery>,
    transaction: u32,
    manager: Lid,
}

/// After each turn, it prints how many paths it was given, groups it has joined and left, and requests it has sent.
pub fn run() -> ! {
    let port = umad::open(&umad::Selector::default()).expect("a port on ibsim");
    let (sender, deliveries) = channel();
    port.listen(Arc::new(move |delivery| drop(sender.send(delivery))));
    let gid = Gid::new(SubnetPrefix::LINK_LOCAL, port.identity().guid);
    let mut host = Host { port, deliveries, transaction: 0, manager: Lid::NONE };
    let (mut paths, mut groups) = (0, 0);
    loop {
        std::thread::sleep(PAUSE);
        let Some(own) = host.own_port() else { continue };
        host.manager = own.master_sm_lid();
        paths +=
            (1..=PATHS_PER_TURN).map_while(|lid| host.path(own.lid(), Lid(lid))).filter(|&ok| ok).count();
        // A group is tried until it has been left, so the host itself leaves nothing behind.
        groups += u32::from(host.join_and_leave(gid, groups) == Some(true));
        println!("{paths} {groups} {}", host.transaction);
    }
}

impl Host {
    fn own_port(&mut self) -> Option<PortInfo> {
        let get = Smp::directed(&DirectedRoute::LOCAL, Method::GET, AttributeId::PORT_INFO, 0);
        Some(Smp::decode(&self.exchange(Packet::smp(Lid::PERMISSIVE, &get))?.bytes).ok()?.data().read())
    }

    fn path(&mut self, source: Lid, destination: Lid) -> Option<bool> {
        let path = PathRecord::default().with_slid(source).with_dlid(destination);
        self.ask(Method::GET, Query::new(path, &[PathRecord::SLID, PathRecord::DLID]))
    }

    fn join_and_leave(&mut self, port: Gid, group: u32) -> Option<bool> {
        use MemberRecord as Member;
        let mgid = format!("ff12:beef::{:x}:{:x}", group >> 16, group & 0xFFFF).parse().expect("a GID");
        let member = Member::default()
            .with_mgid(mgid)
            .with_port_gid(port)
            .with_join_state(JoinState::FULL)
            .with_pkey(PKey::DEFAULT.full())
            .with_q_key(1);
        let to_leave = [Member::MGID, Member::PORT_GID, Member::JOIN_STATE];
        let to_create =
            [Member::Q_KEY, Member::PKEY, Member::SERVICE_LEVEL, Member::FLOW_LABEL, Member::TRAFFIC_CLASS];
        let has_joined = self.ask(Method::SET, Query::new(member, &[&to_leave[..], &to_create].concat()))?;
        Some(has_joined && self.ask(Method::DELETE, Query::new(member, &to_leave))?)
    }

    /// Whether the SA granted it; `None` if it was silent.
    fn ask<R: Record>(&mut self, method: Method, query: Query<R>) -> Option<bool> {
        let bytes = SaHeader::new::<R>(method, query.mask).single(&query.record);
        let answer = self.exchange(Packet { address: Address::general_services(self.manager), bytes })?;
        Some(answer.header()?.status() == Status::SUCCESS)
    }

    fn exchange(&mut self, mut packet: Packet) -> Option<Packet> {
        self.transaction += 1;
        let header = packet.header()?.with_transaction(self.transaction.into());
        packet.bytes[..header.0.len()].copy_from_slice(&header.0);
        self.port.send(packet, TIMEOUT).ok()?;
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.deliveries.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()? {
                Delivery::Packet(answer) if answer.header()?.transaction() as u32 == self.transaction => {
                    return Some(answer);
                }
                Delivery::Failed { transaction, .. } if transaction == self.transaction => return None,
                _ => {}
            }
        }
    }
}
