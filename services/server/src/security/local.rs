//! Which user of this machine is at the other end of a loopback connection.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// Established, and the two states of a client that has shut down only its sending half.
const CONNECTED_STATES: [u8; 3] = [1, 4, 5];

/// `nlmsghdr`, and the offsets of fields in the `inet_diag_msg` that follows it. See sock_diag(7).
const HEADER_BYTES: usize = 16;
const STATE: usize = HEADER_BYTES + 1;
const USER: usize = HEADER_BYTES + 64;
const INODE: usize = HEADER_BYTES + 68;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User(pub u32);

impl User {
    pub const ROOT: Self = Self(0);

    /// The user who made one of this process's sockets.
    pub fn who_made(socket: &impl AsFd) -> io::Result<Self> {
        Ok(Self(std::fs::File::from(socket.as_fd().try_clone_to_owned()?).metadata()?.uid()))
    }

    pub fn at_other_end(stream: &TcpStream) -> io::Result<Self> {
        let user = owner(stream.peer_addr()?, stream.local_addr()?)?;
        // After a reset the same two addresses may be another user's connection. This fails if there was one.
        stream.peer_addr()?;
        Ok(user)
    }
}

/// The kernel answers before `write` returns, so nothing here waits.
fn owner(client: SocketAddr, server: SocketAddr) -> io::Result<User> {
    let mut kernel =
        Socket::new(Domain::from(libc::AF_NETLINK), Type::DGRAM, Some(libc::NETLINK_SOCK_DIAG.into()))?;
    kernel.set_nonblocking(true)?;
    kernel.write_all(&question(client, server))?;
    let mut answer = [0; INODE + 4];
    let length = kernel.read(&mut answer)?;
    let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|index| answer[at + index]));
    if u16::from_ne_bytes([answer[4], answer[5]]) != SOCK_DIAG_BY_FAMILY || length < answer.len() {
        return Err(io::Error::from_raw_os_error((word(HEADER_BYTES) as i32).wrapping_neg()));
    }
    // A socket that its process has closed has no inode, and may show as root's.
    if word(INODE) == 0 || !CONNECTED_STATES.contains(&answer[STATE]) {
        return Err(io::ErrorKind::NotConnected.into());
    }
    Ok(User(word(USER)))
}

/// An `inet_diag_req_v2` for the one TCP socket that is connected from `client` to `server`.
fn question(client: SocketAddr, server: SocketAddr) -> Vec<u8> {
    let octets = |address: SocketAddr| match address.ip().to_canonical() {
        IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let family = if client.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let (any_state, any_interface, no_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
    let request = [
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0][..],
        &any_state,
        &client.port().to_be_bytes(),
        &server.port().to_be_bytes(),
        &octets(client),
        &octets(server),
        &any_interface,
        &no_cookie,
    ]
    .concat();
    [
        &((HEADER_BYTES + request.len()) as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &request,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_connection_has_an_owner_only_while_a_process_holds_it() {
        for (own, dialled) in
            [("127.0.0.1:0", "127.0.0.1"), ("[::1]:0", "::1"), ("127.0.0.1:0", "::ffff:127.0.0.1")]
        {
            let listener = TcpListener::bind(own).await.unwrap();
            let port = listener.local_addr().unwrap().port();
            let mut client = TcpStream::connect((dialled, port)).await.unwrap();
            let (server, _) = listener.accept().await.unwrap();
            let user = User::who_made(&listener).unwrap();
            assert_eq!(User::at_other_end(&server).unwrap(), user, "{dialled}");
            client.shutdown().await.unwrap();
            assert_eq!(User::at_other_end(&server).unwrap(), user, "{dialled}");
            drop(client);
            assert!(User::at_other_end(&server).is_err(), "{dialled}");
        }
    }

    /// Without a connection of those addresses, the kernel offers whatever listens on the first.
    #[test]
    fn a_listening_socket_does_not_pass_for_a_client() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        assert!(owner(address, address).is_err());
    }
}
