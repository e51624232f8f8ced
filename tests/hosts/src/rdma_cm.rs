//! Address and route resolution by the kernel's rdma_cm, which RDMA applications do before they connect.
//!
//! librdmacm needs a verbs provider for the adapter, so this writes the commands of `rdma_user_cm.h` itself.

use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::ensure;
use weft_mad::Lid;

use crate::host::Host;

const CREATE_ID: u32 = 0;
const RESOLVE_IP: u32 = 3;
const RESOLVE_ROUTE: u32 = 4;
const QUERY_ROUTE: u32 = 5;
const GET_EVENT: u32 = 12;

const ADDRESS_RESOLVED: u32 = 0;
const ROUTE_RESOLVED: u32 = 2;
/// The kernel reports no events for 0.
const OWN_ID: u64 = 1;
const TCP_PORT_SPACE: u16 = 0x0106;
const SOCKET_ADDRESS_SIZE: usize = 28;
/// More than any response needs.
const RESPONSE_SIZE: usize = 512;

/// The LID in the path that the SA gives `from`. ARP and the SA each have `timeout` to answer.
pub fn resolve(from: Host, target: Ipv4Addr, timeout: Duration) -> anyhow::Result<Lid> {
    from.enter(|| {
        let channel = Channel(File::options().write(true).open("/dev/infiniband/rdma_cm")?);
        let created = channel.call(
            CREATE_ID,
            &OWN_ID.to_ne_bytes(),
            &[&TCP_PORT_SPACE.to_ne_bytes()[..], &[0; 6]].concat(),
        )?;
        let id = &created[..4];
        let id_and_timeout = [id, &(timeout.as_millis() as u32).to_ne_bytes()].concat();

        let mut addresses = [[0; SOCKET_ADDRESS_SIZE]; 2];
        addresses[1][..2].copy_from_slice(&(libc::AF_INET as u16).to_ne_bytes());
        addresses[1][4..8].copy_from_slice(&target.octets());
        channel.command(RESOLVE_IP, &[addresses.as_flattened(), &id_and_timeout].concat())?;
        channel.expect(ADDRESS_RESOLVED, "address")?;
        channel.command(RESOLVE_ROUTE, &id_and_timeout)?;
        channel.expect(ROUTE_RESOLVED, "route")?;

        // The node's GUID and the path's two GIDs come before its DLID.
        let route = channel.call(QUERY_ROUTE, &[], &[id, &[0; 4]].concat())?;
        Ok(Lid(u16::from_be_bytes([route[40], route[41]])))
    })
}

struct Channel(File);

impl Channel {
    fn command(&self, command: u32, body: &[u8]) -> std::io::Result<()> {
        let sizes = [body.len(), RESPONSE_SIZE].map(|size| (size as u16).to_ne_bytes());
        (&self.0).write_all(&[&command.to_ne_bytes(), sizes.as_flattened(), body].concat())
    }

    /// A command that holds, between `before` and `after`, the address to which the kernel writes its response.
    fn call(&self, command: u32, before: &[u8], after: &[u8]) -> std::io::Result<Vec<u8>> {
        let mut response = vec![0; RESPONSE_SIZE];
        let address = response.as_mut_ptr().expose_provenance() as u64;
        self.command(command, &[before, &address.to_ne_bytes(), after].concat())?;
        Ok(response)
    }

    fn expect(&self, wanted: u32, what: &str) -> anyhow::Result<()> {
        let response = self.call(GET_EVENT, &[], &[])?;
        let event = u32::from_ne_bytes(response[12..16].try_into()?);
        let status = std::io::Error::from_raw_os_error(-i32::from_ne_bytes(response[16..20].try_into()?));
        ensure!(event == wanted, "no {what}: {status}");
        Ok(())
    }
}
