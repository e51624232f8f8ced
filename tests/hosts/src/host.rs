//! A Linux host: a network namespace that holds the IPoIB interface of one adapter.

use std::fmt;
use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use weft_sim::Simulator;
use weft_tests::run;

use crate::adapter::Adapter;
use crate::sabotage::Sabotage;

/// Its number, from 0. The node, the adapter and the namespace are all called `host-N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(pub u8);

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "host-{}", self.0)
    }
}

/// A host that is running. Dropping it removes the adapter, with all that the kernel knew through it.
pub struct Machine {
    // It is dropped first: an interface that outlived its namespace would return to the initial one.
    _adapter: Adapter,
    _namespace: Namespace,
}

impl Machine {
    pub fn boot(simulator: &Simulator, host: Host, sabotage: Option<Sabotage>) -> Self {
        let name = host.to_string();
        let machine =
            Self { _adapter: Adapter::plug_in(simulator, &name, sabotage), _namespace: Namespace::new(host) };
        // The name is free each time, since every earlier interface has left this namespace.
        ip(&format!("link set ib0 netns {name}"));
        host.enter(|| std::fs::write("/proc/sys/net/ipv4/ping_group_range", "0 0")).expect("ping sockets");
        host.ip(&format!("address add {}/8 dev ib0", host.ipv4()));
        host.ip(&format!("address add {}/64 dev ib0 nodad", host.ipv6()));
        host.ip("link set ib0 up");
        host.ip(&format!("route add local 10.{}.0.0/16 dev ib0", host.0));
        machine
    }
}

struct Namespace(Host);

impl Namespace {
    fn new(host: Host) -> Self {
        ip(&format!("netns add {host}"));
        Self(host)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        ip(&format!("netns delete {}", self.0));
    }
}

impl Host {
    pub fn ipv4(self) -> Ipv4Addr {
        Ipv4Addr::new(10, self.0, 0, 1)
    }

    pub fn ipv6(self) -> Ipv6Addr {
        Ipv6Addr::new(0xFD00, 0, 0, 0, 0, 0, 1, self.0.into())
    }

    /// One of the host's addresses that nobody has used yet, so that reaching it takes a fresh ARP request.
    pub fn unused_address(self) -> Ipv4Addr {
        static NEXT: AtomicU16 = AtomicU16::new(2);
        let [high, low] = NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        Ipv4Addr::new(10, self.0, high, low)
    }

    /// Its address on the child interface of the partition `key`.
    pub fn address_in(self, key: u8) -> Ipv4Addr {
        Ipv4Addr::new(172, 16, key, self.0 + 1)
    }

    /// Any host may make one, whether or not it is a member.
    pub fn add_child(self, key: u8) {
        self.ip(&format!("link add link ib0 name child{key} type ipoib pkey {:#x}", 0x8000 | u16::from(key)));
        self.ip(&format!("address add {}/24 dev child{key}", self.address_in(key)));
        self.ip(&format!("link set child{key} up"));
    }

    pub fn forget_neighbours(self) {
        self.ip("neighbour flush all");
    }

    /// It listens on `port`, and sends multicast through the parent interface.
    pub fn udp_socket(self, port: u16) -> UdpSocket {
        let socket = self.enter(|| UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))).expect("a free port");
        socket2::SockRef::from(&socket).set_multicast_if_v4(&self.ipv4()).expect("its own address");
        socket
    }

    /// Runs `work` in the host's namespace. A socket that it makes stays there.
    #[allow(unsafe_code)]
    pub fn enter<T: Send>(self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(format!("/run/netns/{self}")).expect("the host is running");
        let inside = || {
            // SAFETY: the call takes an open descriptor, and moves only this thread, which ends with `work`.
            assert_eq!(unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) }, 0);
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join()).expect("the work ends")
    }

    fn ip(self, arguments: &str) {
        ip(&format!("-netns {self} {arguments}"));
    }
}

fn ip(arguments: &str) {
    run(Command::new("ip").args(arguments.split(' '))).success();
}
