//! The judge of every scenario: whether packets pass between the hosts' network stacks.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, UdpSocket};
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::host::Host;
use crate::ping::{Pinger, retry};
use crate::rdma_cm;
use crate::rig::{HOSTS, NEWCOMER, RECEIVER, Rig, SENDER};

pub const STANDING_GROUP: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(239, 0, 0, 1), 5000);

/// Linux waits up to 16 s before it repeats a join that failed.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// ARP asks again after a second, so this allows it three requests.
const SILENCE: Duration = Duration::from_millis(2500);

#[derive(Debug, thiserror::Error)]
#[error("no traffic: {0}")]
pub struct NoTraffic(pub String);

impl Rig {
    /// Every kind of traffic passes, to neighbours that must be resolved afresh.
    pub fn check_traffic(&self) -> anyhow::Result<()> {
        HOSTS.into_iter().for_each(Host::forget_neighbours);
        for from in HOSTS {
            for to in HOSTS.into_iter().filter(|&to| to != from) {
                reaches(from, to.unused_address())?;
            }
        }
        for (from, to) in HOSTS.into_iter().zip(HOSTS.into_iter().cycle().skip(1)) {
            reaches(from, to.ipv6())?;
            self.check_route(from, to)?;
        }
        multicast_reaches(STANDING_GROUP, &self.members)?;

        static NEXT_GROUP: AtomicU8 = AtomicU8::new(0);
        let group = Ipv4Addr::new(239, 0, 1, NEXT_GROUP.fetch_add(1, Ordering::Relaxed));
        let group = SocketAddrV4::new(group, STANDING_GROUP.port() + 1);
        multicast_reaches(group, &[NEWCOMER, RECEIVER].map(|host| (host, join(host, group))).into())
    }

    fn check_route(&self, from: Host, to: Host) -> anyhow::Result<()> {
        let start = Instant::now();
        loop {
            match rdma_cm::resolve(from, to.unused_address(), Duration::from_secs(1)) {
                Ok(lid) => {
                    ensure!(lid == self.lid(to), "rdma_cm on {from} was given LID {lid} for {to}");
                    return Ok(());
                }
                Err(error) if start.elapsed() > PATIENCE => {
                    return Err(NoTraffic(format!("rdma_cm on {from} finds {error} for {to}")).into());
                }
                Err(_) => sleep(Duration::from_millis(200)),
            }
        }
    }
}

pub fn reaches(from: Host, target: impl Into<IpAddr> + Copy) -> Result<(), NoTraffic> {
    let is_answered = Pinger::new(from, target).is_answered(PATIENCE);
    is_answered.then_some(()).ok_or_else(|| NoTraffic(format!("{from} cannot ping {}", target.into())))
}

/// Not even the first ping is answered.
pub fn is_cut_off(from: Host, target: Ipv4Addr) -> anyhow::Result<()> {
    ensure!(!Pinger::new(from, target).is_answered(SILENCE), "{from} can ping {target}, and should not");
    Ok(())
}

pub fn join(host: Host, group: SocketAddrV4) -> UdpSocket {
    let socket = host.udp_socket(group.port());
    socket.join_multicast_v4(group.ip(), &host.ipv4()).expect("a multicast address");
    socket.set_nonblocking(true).expect("a socket's option");
    socket
}

/// `SENDER` is no member, so its kernel joins only to send.
fn multicast_reaches(group: SocketAddrV4, members: &BTreeMap<Host, UdpSocket>) -> anyhow::Result<()> {
    let sender = SENDER.udp_socket(0);
    for (host, socket) in members {
        let has_arrived = || std::iter::from_fn(|| socket.recv(&mut [0]).ok()).count() > 0;
        has_arrived();
        let is_reached = retry(PATIENCE, || _ = sender.send_to(&[0], group), has_arrived);
        ensure!(is_reached, NoTraffic(format!("{host} gets nothing that {SENDER} sends to {}", group.ip())));
    }
    Ok(())
}
