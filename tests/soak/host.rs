//! A host that keeps asking for paths, and joins and leaves ever new groups.

use std::time::Duration;

use weft_mad::sa::{JoinState, MemberRecord as Member, Query};
use weft_mad::{Lid, Method, PKey};
use weft_tests::Host;

pub const ARGUMENT: &str = "--host";
const TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(100);
const PATHS_PER_TURN: u16 = 32;

/// After each turn, it prints how many paths it was given, groups it has joined and left, and requests it has sent.
pub fn run() -> ! {
    let mut host = Host::open(TIMEOUT);
    let (mut paths, mut groups) = (0, 0);
    loop {
        std::thread::sleep(PAUSE);
        let Some(own) = host.read_own_port() else { continue };
        paths +=
            (1..=PATHS_PER_TURN).map_while(|lid| host.path(own.lid(), Lid(lid))).filter(|&ok| ok).count();
        // A group is tried until it has been left, so the host itself leaves nothing behind.
        groups += u32::from(join_and_leave(&mut host, groups) == Some(true));
        println!("{paths} {groups} {}", host.requests_sent());
    }
}

fn join_and_leave(host: &mut Host, group: u32) -> Option<bool> {
    let mgid = format!("ff12:beef::{:x}:{:x}", group >> 16, group & 0xFFFF).parse().expect("a GID");
    let member = Member::default()
        .with_mgid(mgid)
        .with_port_gid(host.gid())
        .with_join_state(JoinState::FULL)
        .with_pkey(PKey::DEFAULT.full())
        .with_q_key(1);
    let to_leave = [Member::MGID, Member::PORT_GID, Member::JOIN_STATE];
    let to_create =
        [Member::Q_KEY, Member::PKEY, Member::SERVICE_LEVEL, Member::FLOW_LABEL, Member::TRAFFIC_CLASS];
    let has_joined = host.ask(Method::SET, Query::new(member, &[&to_leave[..], &to_create].concat()))?;
    Some(has_joined && host.ask(Method::DELETE, Query::new(member, &to_leave))?)
}
