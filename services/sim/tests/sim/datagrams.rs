//! Data between queue pairs, and what a driver hears of its port.

use std::sync::mpsc;
use std::time::Duration;

use weft_fabric::{Fabric, PortId};
use weft_mad::*;
use weft_sim::{Datagram, Driver, DriverEvent, QueuePair, Received, Signal, Simulator};

use crate::{Bench, Listener, route, routed, two_switches};

const QUEUE_PAIR: u32 = 7;
const Q_KEY: u32 = 0x0B1B;
const GROUP: Gid = Gid(0xFF12 << 112 | 1);

/// A host with one queue pair, which is attached to `GROUP`.
struct Station {
    port: PortId,
    driver: Driver,
    signals: mpsc::Receiver<Signal>,
}

impl Station {
    fn new(sim: &Simulator, name: &str) -> Self {
        let (port, (sender, signals)) = (sim.port(name), mpsc::channel());
        let driver = sim.driver(port, move |signal| _ = sender.send(signal));
        driver.set_queue_pair(QUEUE_PAIR, Some(QueuePair { pkey_index: 0, q_key: Q_KEY }));
        driver.attach(QUEUE_PAIR, GROUP);
        Self { port, driver, signals }
    }

    fn received(&self) -> Vec<Received> {
        let packet = |signal| if let Signal::Received(received) = signal { Some(received) } else { None };
        self.signals.try_iter().filter_map(packet).collect()
    }

    fn events(&self) -> Vec<DriverEvent> {
        let events = |signal| if let Signal::Port { events, .. } = signal { Some(events) } else { None };
        self.signals.try_iter().filter_map(events).flatten().collect()
    }
}

fn datagram(lid: Lid) -> Datagram {
    let destination = Address { lid, queue_pair: QUEUE_PAIR, ..Address::default() };
    Datagram { source_queue_pair: QUEUE_PAIR, destination, q_key: Q_KEY, payload: vec![0; 2048] }
}

fn info(fabric: &mut Fabric, port: PortId) -> &mut PortInfo {
    fabric.port_mut(port).info.as_mut().unwrap()
}

fn set_key(fabric: &mut Fabric, port: PortId, key: PKey) {
    fabric.port_mut(port).pkeys.as_mut().unwrap()[0] = key;
}

#[tokio::test(start_paused = true)]
async fn a_datagram_arrives_unless_any_one_thing_is_wrong() {
    /// Is given the sender's port, the port between the switches, and the receiver's port.
    type Fault = fn(&mut Fabric, [PortId; 3], &mut Datagram);
    let faults: [(&str, Fault); 11] = [
        ("nothing", |_, _, _| {}),
        ("LID", |fabric, [.., to], _| info(fabric, to).set_lid(Lid(99))),
        ("route", |fabric, [_, middle, _], _| {
            fabric.node_mut(middle.node).switch.as_mut().unwrap().linear.set_block(0, &LinearBlock::UNROUTED);
        }),
        ("queue pair", |_, _, datagram| datagram.destination.queue_pair += 1),
        ("GID", |_, _, datagram| datagram.destination.global = Some(GlobalRoute::default())),
        ("Q_Key", |_, _, datagram| datagram.q_key += 1),
        ("P_Key", |fabric, [.., to], _| set_key(fabric, to, PKey(0x8001))),
        ("membership", |fabric, [from, _, to], _| {
            set_key(fabric, from, PKey::DEFAULT);
            set_key(fabric, to, PKey::DEFAULT);
        }),
        ("enforcement", |fabric, [_, middle, _], _| {
            set_key(fabric, middle, PKey(0x8001));
            info(fabric, middle).set_partition_enforcement_outbound(true);
        }),
        ("MTU", |fabric, [_, middle, _], _| info(fabric, middle).set_neighbor_mtu(Mtu::BYTES_1024)),
        ("state", |fabric, [_, middle, _], _| info(fabric, middle).set_state(PortState::ARMED)),
    ];
    for (wrong, fault) in faults {
        let bench = Bench::new(routed(two_switches()));
        let (from, to) = (Station::new(&bench.sim, "host-1"), Station::new(&bench.sim, "host-2"));
        let (mut datagram, middle) = (datagram(bench.lid("host-2")), bench.sim.cable("near", "far"));
        bench.sim.tamper(|fabric| fault(fabric, [from.port, middle, to.port], &mut datagram));
        from.driver.send(datagram);
        let senders = Vec::from_iter(to.received().iter().map(|received| received.source.lid));
        assert_eq!(senders, Vec::from_iter((wrong == "nothing").then(|| bench.lid("host-1"))), "{wrong}");
    }
}

#[tokio::test(start_paused = true)]
async fn multicast_follows_the_tables_to_the_queue_pairs_that_are_attached() {
    let bench = Bench::new(routed(two_switches()));
    let stations = ["host-1", "host-2"].map(|name| Station::new(&bench.sim, name));
    let mut datagram = datagram(Lid::FIRST_MULTICAST);
    datagram.destination.queue_pair = 0xFF_FFFF;
    datagram.destination.global = Some(GlobalRoute { gid: GROUP, ..GlobalRoute::default() });
    let copies = || {
        stations[0].driver.send(datagram.clone());
        stations.each_ref().map(|station| station.received().len())
    };
    assert_eq!(copies(), [1, 0]);

    for (hops, ports) in [(&[1][..], 0b1100), (&[1, 3], 0b0110)] {
        let mut block = MulticastBlock::default();
        block.0[1] = ports;
        bench.send(hops, 0, Some(block)).await.unwrap().unwrap();
        assert_eq!(copies(), [1, 0], "above MulticastFDBTop");
        let switch: SwitchInfo = bench.get(hops, 0).await;
        bench
            .send(hops, 0, Some(switch.with_multicast_fdb_top(Lid::FIRST_MULTICAST)))
            .await
            .unwrap()
            .unwrap();
    }
    assert_eq!(copies(), [1, 1]);
    stations[1].driver.detach(QUEUE_PAIR, GROUP);
    assert_eq!(copies(), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_driver_hears_the_events_that_adapters_raise() {
    let bench = Bench::new(routed(two_switches()));
    let station = Station::new(&bench.sim, "host-1");
    let events = async |edit: fn(PortInfo) -> PortInfo| {
        bench.edit(&[1, 2], 1, edit).await.unwrap().unwrap();
        station.events()
    };
    assert_eq!(events(|port| port.with_master_sm_lid(Lid(77))).await, []);
    assert_eq!(events(|port| port.with_client_reregister(true)).await, [DriverEvent::ClientReregister]);
    assert_eq!(events(|port| port.with_lid(Lid(78))).await, [DriverEvent::LidChange]);
    assert_eq!(events(|port| port.with_gid_prefix(SubnetPrefix(1))).await, [DriverEvent::GidChange]);
    bench.send(&[1, 2], 0, Some(PKeyBlock::new(&[PKey::DEFAULT.full()]))).await.unwrap().unwrap();
    assert_eq!(station.events(), [DriverEvent::PKeyChange]);

    bench.sim.pull(station.port);
    bench.sim.restore(station.port);
    assert_eq!(station.events(), [DriverEvent::PortError]);
    bench.edit(&[1], 2, |port| port.with_state(PortState::ARMED)).await.unwrap().unwrap();
    assert_eq!(events(|port| port.with_state(PortState::ARMED)).await, []);
    assert_eq!(events(|port| port.with_state(PortState::ACTIVE)).await, [DriverEvent::PortActive]);
}

#[tokio::test(start_paused = true)]
async fn a_driver_gets_the_mads_that_are_not_for_its_agent() {
    let bench = Bench::new(routed(two_switches()));
    let station = Station::new(&bench.sim, "host-1");
    bench.get::<NodeInfo>(&[1, 2], 0).await;
    assert_eq!(bench.send::<SmInfo>(&[1, 2], 0, None).await, None);
    let get = Smp::directed(&route(&[1]), Method::GET, AttributeId::NODE_INFO, 0);
    let to_switch = Datagram { source_queue_pair: 0, payload: get.0.to_vec(), ..datagram(Lid::PERMISSIVE) };
    station.driver.send(to_switch);
    tokio::time::sleep(Duration::from_millis(10)).await;
    let headers = station.received().into_iter().map(|received| Header::decode(&received.payload).unwrap());
    assert_eq!(
        Vec::from_iter(headers.map(|header| (header.attribute(), header.hop_pointer()))),
        [(AttributeId::SM_INFO, 2), (AttributeId::NODE_INFO, 1)]
    );

    let mut manager = Listener::new(&bench.sim, bench.sim.local()).await;
    let query = Header::new(Class::ADMINISTRATION, Method::GET, AttributeId::CLASS_PORT_INFO, 0).0.to_vec();
    let destination = Address::general_services(bench.lid("host-0"));
    station.driver.send(Datagram { source_queue_pair: 1, destination, q_key: 0x8001_0000, payload: query });
    assert_eq!(manager.packet().await.unwrap().address, Address::general_services(bench.lid("host-1")));
}
