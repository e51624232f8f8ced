//! Tests against Linux's own ib_umad, which `tests/kernel/run` runs in a guest, one at a time. Soft-RoCE has no
//! queue pair 0, so they open a port for SA traffic alone and talk to themselves.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use weft_mad::sa::{PathRecord, SaHeader};
use weft_mad::{Address, GlobalRoute, Layout, Lid, Method, Status};

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn identity() -> PortIdentity {
    library::ports().remove(0).identity
}

fn ip_link(state: &str) {
    assert!(Command::new("ip").args(["link", "set", "d0", state]).status().unwrap().success());
}

struct Loopback {
    port: Arc<Port>,
    deliveries: Receiver<Delivery>,
}

impl Loopback {
    /// Waits for the former test's port to close.
    fn open() -> Self {
        let opened = loop {
            match Channel::open(&identity(), &[Class::ADMINISTRATION]) {
                Err(PortError::IssmHeld { .. }) => std::thread::sleep(Duration::from_millis(20)),
                opened => break opened.unwrap(),
            }
        };
        let port = Port::start(identity(), library::issm_path(&identity()).unwrap(), vec![opened]).unwrap();
        let (sender, deliveries) = channel();
        port.listen(Arc::new(move |delivery| drop(sender.send(delivery))));
        Self { port, deliveries }
    }

    fn ask(&self, transaction: u64, timeout: Duration) -> Result<(), Failure> {
        let global = GlobalRoute {
            gid: "fd00::1".parse().unwrap(),
            gid_index: 1,
            hop_limit: 64,
            ..Default::default()
        };
        let address = Address { global: Some(global), ..Address::general_services(Lid::NONE) };
        let bytes =
            SaHeader::new::<PathRecord>(Method::GET_TABLE, Default::default()).single(&PathRecord::default());
        let mut packet = Packet { address, bytes };
        packet.set_transaction(transaction);
        self.port.send(packet, timeout)
    }

    fn next(&self) -> Delivery {
        self.deliveries.recv_timeout(PATIENCE).unwrap()
    }

    fn packet(&self) -> Packet {
        match self.next() {
            Delivery::Packet(packet) => packet,
            other => panic!("{other:?}"),
        }
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        self.port.failed.store(true, Ordering::Relaxed);
        // An event wakes the thread that waits for them.
        ip_link("down");
        ip_link("up");
        while Arc::strong_count(&self.port) > 1 {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

#[test]
fn an_ethernet_port_is_refused_by_name() {
    let error = open(&Selector::default()).err().unwrap().to_string();
    assert!(error.starts_with("rxe0 port 1") && error.contains("runs Ethernet"), "{error}");
}

#[test]
fn a_port_without_queue_pair_0_is_refused() {
    let error = Channel::open(&identity(), &[Class::DIRECTED_ROUTE]).err().unwrap();
    assert!(error.to_string().contains("takes no SMPs"), "{error}");
}

#[test]
fn a_user_without_permission_is_told_so() {
    if std::env::var_os("UNPRIVILEGED").is_some() {
        let error = Channel::open(&identity(), &[Class::ADMINISTRATION]).err().unwrap();
        return assert!(error.to_string().starts_with("no permission"), "{error}");
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again.arg("a_user_without_permission").env("UNPRIVILEGED", "1").uid(65534).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}

#[test]
fn a_second_manager_finds_the_methods_and_issm_taken() {
    let first = Loopback::open();
    assert!(matches!(Channel::open(&identity(), &[Class::ADMINISTRATION]), Err(PortError::IssmHeld { .. })));

    let other = Issm::open(&first.port.issm_path).unwrap();
    assert!(matches!(first.port.hold_issm(), Err(PortError::IssmHeld { .. })));
    drop(other);
    first.port.hold_issm().unwrap();
    assert!(Issm::open(&first.port.issm_path).is_err());
    first.port.release_issm();
    assert!(Issm::open(&first.port.issm_path).is_ok());
}

#[test]
fn an_unanswered_request_is_sent_once_and_may_be_repeated_when_it_has_come_back() {
    let (wire, timeout) = (Loopback::open(), Duration::from_secs(2));
    for _ in 0..2 {
        let start = Instant::now();
        wire.ask(0x0100_0007, timeout).unwrap();
        assert_eq!(wire.ask(0x0100_0007, timeout), Err(Failure::Silent));
        assert_eq!(wire.packet().header().unwrap().transaction() as u32, 0x0100_0007);
        assert!(matches!(
            wire.next(),
            Delivery::Failed { transaction: 0x0100_0007, failure: Failure::Silent }
        ));
        assert!(start.elapsed() >= timeout);
    }
}

#[test]
fn tables_of_any_length_arrive_whole_at_the_address_of_their_request() {
    let wire = Loopback::open();
    for count in [0, 1, 3, 4, 20_000, 2] {
        let records: Vec<_> = (0..count).map(|index| PathRecord::default().with_dlid(Lid(index))).collect();
        wire.ask(count.into(), PATIENCE).unwrap();
        let request = wire.packet();
        let header = SaHeader::decode(&request.bytes).unwrap();
        let bytes = header.reply(Status::SUCCESS).table(&records);
        wire.port.send(Packet { address: request.address, bytes }, Duration::ZERO).unwrap();
        let answer = wire.packet().bytes;
        assert_eq!(answer.len(), 56 + 64 * usize::from(count));
        assert!(answer[56..].chunks(64).eq(records.iter().map(|record| &record.0[..])));
    }
}

#[test]
fn a_link_that_falls_and_rises_is_announced() {
    let wire = Loopback::open();
    for (state, link_up) in [("down", false), ("up", true)] {
        ip_link(state);
        assert!(matches!(wire.next(), Delivery::Event(PortEvent::LinkChanged)));
        assert_eq!(library::ports()[0].link_up, link_up);
    }
}

#[test]
fn an_adapter_that_is_removed_ends_its_port() {
    let wire = Loopback::open();
    let rdma = |arguments: &str| Command::new("rdma").args(arguments.split(' ')).spawn().unwrap();
    let mut removal = rdma("link delete rxe0");
    while !matches!(wire.next(), Delivery::Event(PortEvent::Lost(_))) {}
    assert_eq!(wire.ask(1, PATIENCE), Err(Failure::PortLost));
    drop(wire);
    assert!(removal.wait().unwrap().success());

    assert!(rdma("link add rxe0 type rxe netdev d0").wait().unwrap().success());
    Loopback::open().port.hold_issm().unwrap();
}
