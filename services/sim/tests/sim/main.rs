//! The simulator must refuse, lose and deliver as a real fabric does, or tests that pass on it show nothing.

mod checks;
mod datagrams;
mod delivery;
mod faults;
mod keys;
mod members;
mod ports;
mod quirks;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use weft_fabric::{Fabric, LinearTable, PortId, topology};
use weft_mad::{
    Attribute, DirectedRoute, Lid, MKey, Method, Notice, PortInfo, PortNumber, Smp, SmpData, Status,
};
use weft_port::{Adapter, Delivery, Packet};
use weft_sim::{Host, Options, SimulatedAdapter, Simulator};

/// `host-0` and `host-1` on ports 1 and 2 of `near`, whose port 3 leads to `far`, a base switch with `host-2`.
fn two_switches() -> Fabric {
    let mut builder = topology::Builder::new();
    let (near, far) = (builder.switch("near", 4), builder.base_switch("far", 4));
    builder.hosts(near, 2);
    builder.cable(near, far);
    builder.hosts(far, 1);
    builder.finish()
}

/// Active, with shortest paths for tables.
fn routed(mut fabric: Fabric) -> Fabric {
    topology::activate(&mut fabric);
    let ends: Vec<(PortId, Lid)> =
        fabric.end_ports().map(|(id, port)| (id, port.lids().unwrap().base)).collect();
    let mut tables = vec![vec![255; ends.len() + 1]; fabric.slots().len()];
    for &(end, lid) in &ends {
        let mut open = VecDeque::from([fabric.port(end).peer.unwrap_or(end)]);
        while let Some(exit) = open.pop_front() {
            let (node, entry) = (fabric.node(exit.node), &mut tables[exit.node.index()][lid.index()]);
            if node.is_switch() && *entry == 255 {
                *entry = exit.number.0;
                open.extend(node.ports.iter().filter_map(|port| port.peer));
            }
        }
    }
    for id in fabric.switches().map(|(id, _)| id).collect::<Vec<_>>() {
        let switch = fabric.node_mut(id).switch.as_mut().unwrap();
        switch.linear = LinearTable::known(Arc::new(tables[id.index()].clone()));
        switch.info.as_mut().unwrap().set_linear_fdb_top(Lid(ends.len() as u16));
    }
    fabric
}

fn route(hops: &[u8]) -> DirectedRoute {
    hops.iter().fold(DirectedRoute::LOCAL, |route, &hop| route.through(PortNumber(hop)).unwrap())
}

/// A simulator, with a tool on the SM's port.
struct Bench {
    sim: Simulator,
    tool: Host,
    key: MKey,
}

impl Bench {
    fn new(fabric: Fabric) -> Self {
        let sim = Simulator::start(fabric, Options::default());
        Self { tool: sim.host(sim.local()), sim, key: MKey::NONE }
    }

    /// `None` is silence.
    async fn send<A: Attribute>(
        &self,
        hops: &[u8],
        modifier: u32,
        set: Option<A>,
    ) -> Option<Result<A, Status>> {
        let method = if set.is_some() { Method::SET } else { Method::GET };
        let smp = Smp::directed(&route(hops), method, A::ID, modifier).with_m_key(self.key);
        let answer = self
            .tool
            .smp(Lid::PERMISSIVE, &smp.with_data(SmpData::of(&set.unwrap_or_default())))
            .await
            .ok()?;
        let status = answer.header().status();
        Some(if status == Status::SUCCESS { Ok(answer.data().read()) } else { Err(status) })
    }

    async fn get<A: Attribute>(&self, hops: &[u8], modifier: u32) -> A {
        self.send(hops, modifier, None).await.unwrap().unwrap()
    }

    async fn edit(
        &self,
        hops: &[u8],
        modifier: u32,
        edit: impl FnOnce(PortInfo) -> PortInfo,
    ) -> Option<Result<PortInfo, Status>> {
        let present: PortInfo = self.get(hops, modifier).await;
        self.send(hops, modifier, Some(edit(present.unchanged()))).await
    }

    fn lid(&self, name: &str) -> Lid {
        self.sim.port_info(self.sim.port(name)).lid()
    }
}

/// A process that holds issm, and keeps what it is sent.
struct Listener {
    adapter: Arc<SimulatedAdapter>,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
}

impl Listener {
    async fn new(sim: &Simulator, port: PortId) -> Self {
        let (adapter, (sender, deliveries)) = (sim.adapter(port), mpsc::unbounded_channel());
        adapter.listen(Arc::new(move |delivery| _ = sender.send(delivery)));
        adapter.hold_issm().unwrap();
        let mut listener = Self { adapter, deliveries };
        listener.traps().await;
        listener
    }

    async fn next(&mut self) -> Option<Delivery> {
        tokio::time::timeout(Duration::from_millis(500), self.deliveries.recv()).await.ok()?
    }

    async fn packet(&mut self) -> Option<Packet> {
        self.next().await.map(|delivery| match delivery {
            Delivery::Packet(packet) => packet,
            other => panic!("{other:?}"),
        })
    }

    /// All that come before the next quiet spell.
    async fn traps(&mut self) -> Vec<Notice> {
        let mut traps = Vec::new();
        while let Some(packet) = self.packet().await {
            traps.push(Smp(packet.bytes.try_into().unwrap()).data().read());
        }
        traps
    }
}
