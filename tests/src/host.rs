//! A client of the SA on the node that this process is attached to. ibsim's library puts a whole process on one
//! node, so a host is a process of its own.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use weft_mad::sa::{PathRecord, Query, Record, SaHeader};
use weft_mad::{
    Address, AttributeId, DirectedRoute, Gid, Layout, Lid, Method, PortInfo, Smp, Status, SubnetPrefix,
};
use weft_port::{Adapter, Delivery, Packet, umad};

pub struct Host {
    port: Arc<dyn Adapter>,
    deliveries: Receiver<Delivery>,
    timeout: Duration,
    transaction: u32,
    manager: Lid,
}

impl Host {
    /// It waits `timeout` for each answer, and never asks twice.
    pub fn open(timeout: Duration) -> Self {
        Self::open_device(None, Lid::NONE, timeout)
    }

    /// For a port that will not say who its master is without its M_Key.
    pub fn open_device(device: Option<String>, manager: Lid, timeout: Duration) -> Self {
        let port = umad::open(&umad::Selector { device, ..Default::default() }).expect("a port");
        let (sender, deliveries) = channel();
        port.listen(Arc::new(move |delivery| drop(sender.send(delivery))));
        Self { port, deliveries, timeout, transaction: 0, manager }
    }

    pub fn gid(&self) -> Gid {
        Gid::new(SubnetPrefix::LINK_LOCAL, self.port.identity().guid)
    }

    pub fn requests_sent(&self) -> u32 {
        self.transaction
    }

    /// Later requests go to the master that the port names.
    pub fn read_own_port(&mut self) -> Option<PortInfo> {
        let get = Smp::directed(&DirectedRoute::LOCAL, Method::GET, AttributeId::PORT_INFO, 0);
        let answer = self.exchange(Packet::smp(Lid::PERMISSIVE, &get))?;
        let own: PortInfo = Smp::decode(&answer.bytes).ok()?.data().read();
        self.manager = own.master_sm_lid();
        Some(own)
    }

    pub fn path(&mut self, source: Lid, destination: Lid) -> Option<bool> {
        let path = PathRecord::default().with_slid(source).with_dlid(destination);
        self.ask(Method::GET, Query::new(path, &[PathRecord::SLID, PathRecord::DLID]))
    }

    /// Whether the SA granted it; `None` if it was silent.
    pub fn ask<R: Record>(&mut self, method: Method, query: Query<R>) -> Option<bool> {
        let bytes = SaHeader::new::<R>(method, query.mask).single(&query.record);
        let answer = self.exchange(Packet { address: Address::general_services(self.manager), bytes })?;
        Some(answer.header()?.status() == Status::SUCCESS)
    }

    fn exchange(&mut self, mut packet: Packet) -> Option<Packet> {
        self.transaction += 1;
        let header = packet.header()?.with_transaction(self.transaction.into());
        packet.bytes[..header.0.len()].copy_from_slice(&header.0);
        self.port.send(packet, self.timeout).ok()?;
        let deadline = Instant::now() + self.timeout;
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
