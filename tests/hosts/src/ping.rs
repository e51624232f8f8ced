//! ICMP echo, from a host's own network stack.

use std::net::{IpAddr, UdpSocket};
use std::time::{Duration, Instant};

use socket2::{Domain, Protocol, Socket, Type};

use crate::host::Host;

const HEADER_SIZE: usize = 8;

pub struct Pinger {
    socket: UdpSocket,
    target: IpAddr,
}

impl Pinger {
    pub fn new(from: Host, target: impl Into<IpAddr>) -> Self {
        let target = target.into();
        let (domain, protocol) = if target.is_ipv4() {
            (Domain::IPV4, Protocol::ICMPV4)
        } else {
            (Domain::IPV6, Protocol::ICMPV6)
        };
        let socket = from.enter(|| Socket::new(domain, Type::DGRAM, Some(protocol))).expect("a ping socket");
        socket.set_nonblocking(true).expect("a socket's option");
        Self { socket: socket.into(), target }
    }

    /// The kernel fills in the identifier and the checksum. A request that it refuses is one that is lost.
    pub fn send(&self, sequence: u16, size: usize) {
        let mut request = vec![0; HEADER_SIZE + size];
        request[0] = if self.target.is_ipv4() { 8 } else { 128 };
        request[6..HEADER_SIZE].copy_from_slice(&sequence.to_be_bytes());
        _ = self.socket.send_to(&request, (self.target, 0));
    }

    /// The sequence numbers of the replies that have come since the last call.
    pub fn replies(&self) -> impl Iterator<Item = u16> {
        std::iter::from_fn(|| {
            let mut header = [0; HEADER_SIZE];
            self.socket.recv(&mut header).ok().map(|_| u16::from_be_bytes([header[6], header[7]]))
        })
    }

    /// Whether any ping is answered within `patience`. Each is large enough to fill a packet at any MTU.
    pub fn is_answered(&self, patience: Duration) -> bool {
        retry(patience, || self.send(0, 4096), || self.replies().count() > 0)
    }
}

/// Calls `send` at growing intervals, until `has_arrived` or the end of `patience`.
pub fn retry(patience: Duration, mut send: impl FnMut(), mut has_arrived: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < patience {
        send();
        std::thread::sleep(start.elapsed().clamp(Duration::from_millis(10), Duration::from_millis(250)));
        if has_arrived() {
            return true;
        }
    }
    false
}
