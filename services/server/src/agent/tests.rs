//! Workers and agents over real connections, in front of the simulator.

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;
use tonic::Code;
use tonic::service::Routes;
use weft_fabric::topology;
use weft_mad::{
    Address, AttributeId, Class, DirectedRoute, Gid, GlobalRoute, Header, Lid, LinearBlock, Method, NodeInfo,
    PortNumber,
};
use weft_port::{
    Adapter, Agent, Clock, Delivery, Epoch, Failure, GateError, Limits, Packet, PortError, PortEvent,
    PortIdentity, PortSource, Renewal, Request, Sink, Transactor,
};
use weft_sim::{Options, Simulator};

use super::proto::agent_service_client::AgentServiceClient;
use super::proto::{AttachRequest, Command, Mad, Transmission, command};
use super::{RemoteAgents, service};
use crate::{Credentials, Listener, Security, connect};

const LONG: Duration = Duration::from_secs(600);

/// An agent on a runtime of its own, which can be frozen or killed like a process.
struct Node {
    runtime: Option<Runtime>,
    address: SocketAddr,
}

impl Node {
    async fn start(adapter: Arc<dyn Adapter>) -> Self {
        Self::start_at(adapter, ([127, 0, 0, 1], 0).into(), &Security::default()).await
    }

    async fn start_at(adapter: Arc<dyn Adapter>, address: SocketAddr, security: &Security) -> Self {
        let listener = Listener::bind(address, security).await.unwrap();
        let address = listener.local_addr();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let agent = Agent::start(adapter, Clock::boot_time()).unwrap();
        runtime.spawn(listener.serve(Routes::new(service(agent)), CancellationToken::new()));
        Self { runtime: Some(runtime), address }
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn source(&self) -> RemoteAgents {
        RemoteAgents::new(vec![self.url()], Credentials::default())
    }

    /// Until the result is dropped.
    async fn freeze(&self) -> mpsc::Sender<()> {
        let ((thaw, frozen), (begin, begun)) = (mpsc::channel(), tokio::sync::oneshot::channel());
        self.runtime.as_ref().unwrap().spawn(async move { begin.send(()).map(|()| frozen.recv()) });
        begun.await.unwrap();
        thaw
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let runtime = self.runtime.take();
        std::thread::spawn(move || drop(runtime)).join().unwrap();
    }
}

/// An adapter whose fabric is the test.
struct Tap {
    sink: Mutex<Option<Sink>>,
    sent: UnboundedSender<Packet>,
    stalled: Mutex<bool>,
}

impl Tap {
    fn new() -> (Arc<Self>, UnboundedReceiver<Packet>) {
        let (sent, receiver) = unbounded_channel();
        (Arc::new(Self { sink: Mutex::default(), sent, stalled: Mutex::default() }), receiver)
    }

    fn deliver(&self, delivery: Delivery) {
        let sink = self.sink.lock().clone();
        sink.unwrap()(delivery);
    }
}

impl Adapter for Tap {
    fn identity(&self) -> PortIdentity {
        PortIdentity::default()
    }

    fn listen(&self, sink: Sink) {
        *self.sink.lock() = Some(sink);
    }

    fn send(&self, packet: Packet, _: Duration) -> Result<(), Failure> {
        self.sent.send(packet).map_err(|_| Failure::PortLost)
    }

    fn hold_issm(&self) -> Result<(), PortError> {
        Ok(())
    }

    fn release_issm(&self) {}

    fn is_stalled(&self) -> bool {
        *self.stalled.lock()
    }
}

fn simulator() -> Simulator {
    Simulator::start(topology::load("tree-32").unwrap(), Options::default())
}

async fn worker(source: &RemoteAgents) -> Transactor {
    let limits = Limits { timeout: Duration::from_secs(5), ..Limits::default() };
    Transactor::new(source.open().await.unwrap(), limits)
}

async fn lead(worker: &Transactor, epoch: u64, duration: Duration) -> Result<Renewal, GateError> {
    worker.port().open_gate(Epoch(epoch), worker.port().stamp().await?, duration).await
}

/// A forwarding block of the nearest switch.
fn write() -> Request {
    Request::set(DirectedRoute::LOCAL.through(PortNumber(1)).unwrap(), None, 0, &LinearBlock::default())
}

fn writes(simulator: &Simulator) -> u64 {
    simulator.counts().sets_of(AttributeId::LINEAR_FORWARDING_TABLE)
}

#[tokio::test]
async fn a_closed_stream_is_fenced_and_the_next_master_writes_without_waiting() {
    let simulator = simulator();
    let node = Node::start(simulator.adapter(simulator.local())).await;
    let (master, standby) = (worker(&node.source()).await, worker(&node.source()).await);
    let local = standby.request(Request::get::<NodeInfo>(DirectedRoute::LOCAL, None, 0)).await.unwrap();
    assert_eq!(local.read::<NodeInfo>().port_guid(), standby.port().identity().guid);

    lead(&master, 7, LONG).await.unwrap();
    master.request(write()).await.unwrap();
    assert_eq!(standby.request(write()).await, Err(Failure::Fenced));
    assert_eq!(lead(&standby, 8, LONG).await, Err(GateError::Held(Epoch(7))));
    assert_eq!(standby.port().is_fenced(Epoch(7)).await, Ok(false));

    let mut events = standby.events();
    drop(master);
    assert_eq!(events.recv().await, Ok(PortEvent::Fenced(Epoch(7))));
    assert_eq!(standby.port().is_fenced(Epoch(7)).await, Ok(true));
    assert_eq!(lead(&worker(&node.source()).await, 7, LONG).await, Err(GateError::Fenced(Epoch(7))));
    lead(&standby, 8, LONG).await.unwrap();
    standby.request(write()).await.unwrap();
    standby.port().close_gate().await.unwrap();
    assert_eq!(standby.request(write()).await, Err(Failure::Fenced));
    assert_eq!(writes(&simulator), 2);
}

#[tokio::test]
async fn a_stalled_agent_is_left_for_another_and_sends_no_stale_set_when_it_wakes() {
    let (tap, mut sent) = Tap::new();
    let simulator = simulator();
    let (stalling, spare) = (Node::start(tap).await, Node::start(simulator.adapter(simulator.local())).await);
    let source = RemoteAgents::new(vec![stalling.url(), spare.url()], Credentials::default());
    let (master, witness) = (worker(&source).await, stalling.source());
    let duration = Duration::from_secs(2);
    lead(&master, 1, duration).await.unwrap();

    let frozen = stalling.freeze().await;
    let (result, ()) = tokio::join!(master.request(write()), tokio::time::sleep(duration));
    assert_eq!(result, Err(Failure::PortLost));
    assert!(master.lost().await.to_string().contains("has stalled"));
    assert!(master.port().close_gate().await.is_err());
    let moved = worker(&source).await;
    lead(&moved, 2, LONG).await.unwrap();
    moved.request(write()).await.unwrap();

    drop(frozen);
    let witness = worker(&witness).await;
    while !witness.port().is_fenced(Epoch(1)).await.unwrap() {}
    assert!(
        std::iter::from_fn(|| sent.try_recv().ok()).all(|it| it.header().unwrap().method() == Method::GET)
    );
}

#[tokio::test]
async fn a_restarted_agent_honours_no_nonce_and_no_gate_of_its_predecessor() {
    let simulator = simulator();
    let node = Node::start(simulator.adapter(simulator.local())).await;
    let (address, source) = (node.address, node.source());
    let before = worker(&source).await;
    lead(&before, 1, LONG).await.unwrap();
    let nonce = before.port().stamp().await.unwrap();

    drop(node);
    assert!(matches!(before.lost().await, PortError::Lost(_)));
    assert!(matches!(source.open().await, Err(PortError::Lost(_))));
    let _node = Node::start_at(simulator.adapter(simulator.local()), address, &Security::default()).await;
    let after = worker(&source).await;
    after.port().stamp().await.unwrap();
    assert_eq!(before.request(write()).await, Err(Failure::PortLost));
    assert_eq!(after.port().open_gate(Epoch(1), nonce, LONG).await, Err(GateError::Expired));
    assert_eq!(after.request(write()).await, Err(Failure::Fenced));
    lead(&after, 2, LONG).await.unwrap();
    after.request(write()).await.unwrap();
    assert_eq!(writes(&simulator), 1);
}

#[tokio::test]
async fn a_stalled_mad_loop_or_a_failed_adapter_ends_the_session_with_its_reason() {
    let (tap, _sent) = Tap::new();
    let node = Node::start(tap.clone()).await;
    let first = worker(&node.source()).await;
    *tap.stalled.lock() = true;
    assert!(first.lost().await.to_string().contains("MAD loop"));
    assert!(node.source().open().await.is_err());

    *tap.stalled.lock() = false;
    let second = worker(&node.source()).await;
    tap.deliver(Delivery::Event(PortEvent::Lost(PortError::Lost("it melted".to_owned()))));
    assert!(second.lost().await.to_string().contains("it melted"));
}

#[tokio::test]
async fn a_query_keeps_its_address_and_a_table_of_megabytes_comes_back_whole() {
    let (tap, mut sent) = Tap::new();
    let node = Node::start(tap.clone()).await;
    let worker = worker(&node.source()).await;
    let header = Header::new(Class::ADMINISTRATION, Method::GET_TABLE, AttributeId::NOTICE, 0)
        .with_transaction(u64::MAX);
    let table = [&header.with_method(Method::GET_TABLE_RESPONSE).0[..], &vec![7; 6 << 20]].concat();
    let (responder, bytes) = (worker.clone(), table.clone());
    worker.on_request(Arc::new(move |query| responder.respond(Packet { bytes: bytes.clone(), ..query })));

    let global =
        GlobalRoute { gid: Gid(u128::MAX - 1), gid_index: 1, hop_limit: 2, traffic_class: 3, flow_label: 4 };
    let address = Address {
        lid: Lid(5),
        queue_pair: 6,
        service_level: 7,
        pkey_index: 8,
        path_bits: 9,
        global: Some(global),
    };
    tap.deliver(Delivery::Packet(Packet { address, bytes: header.0.to_vec() }));
    assert_eq!(sent.recv().await, Some(Packet { address, bytes: table }));
    worker.port().close();
}

#[tokio::test]
async fn only_an_admin_may_attach() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        Some(folder.path().join(name))
    };
    let access_file =
        file("access", "admin worker token aaaaaaaaaaaaaaaaaaaa\nreader panel token rrrrrrrrrrrrrrrrrrrr\n");
    let security = Security { access_file, ..Security::default() };
    let node = Node::start_at(Tap::new().0, ([127, 0, 0, 1], 0).into(), &security).await;
    let open = async |token_file| {
        RemoteAgents::new(vec![node.url()], Credentials { token_file, ..Credentials::default() }).open().await
    };
    assert!(matches!(open(None).await, Err(PortError::Unusable(_))));
    assert!(matches!(open(file("reader", &"r".repeat(20))).await, Err(PortError::Unusable(_))));
    assert!(open(file("admin", &"a".repeat(20))).await.is_ok());
}

#[tokio::test]
async fn a_malformed_mad_ends_its_own_stream_and_reaches_no_port() {
    let (tap, mut sent) = Tap::new();
    let node = Node::start(tap).await;
    let bystander = worker(&node.source()).await;
    let short = Mad { data: vec![1; 23], ..Mad::default() };
    for mad in [None, Some(short), Some(Mad { data: vec![1; 256], lid: 1 << 16, ..Mad::default() })] {
        let kind = command::Kind::Send(Transmission { mad, timeout_milliseconds: 0 });
        let request = AttachRequest { commands: vec![Command { id: 0, kind: Some(kind) }] };
        let mut client =
            AgentServiceClient::new(connect(&node.url(), &Credentials::default()).await.unwrap());
        let requests = futures::stream::iter([request]).chain(futures::stream::pending());
        let responses: Vec<_> = client.attach(requests).await.unwrap().into_inner().collect().await;
        assert_eq!(
            responses.into_iter().find_map(Result::err).map(|status| status.code()),
            Some(Code::InvalidArgument)
        );
    }
    assert!(sent.try_recv().is_err());
    bystander.port().stamp().await.unwrap();
}
