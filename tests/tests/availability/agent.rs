//! An agent on one port of a simulated fabric. It runs inside the test, so that several can share that fabric.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, mpsc};

use tokio::runtime::Runtime;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use weft_fabric::PortId;
use weft_port::Clock;
use weft_sim::{SimulatedAdapter, Simulator};

pub struct Agent {
    pub address: SocketAddr,
    agent: weft_port::Agent,
    adapter: Arc<SimulatedAdapter>,
    runtime: Runtime,
}

/// The agent goes on when this is dropped.
pub struct Stall {
    adapter: Arc<SimulatedAdapter>,
    _release: mpsc::Sender<()>,
}

pub fn one_thread() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

impl Agent {
    /// No outgoing connection takes a port of this address, so it stays free over a restart.
    pub fn free_address() -> SocketAddr {
        TcpListener::bind("127.0.0.2:0").unwrap().local_addr().unwrap()
    }

    pub fn start(sim: &Simulator, port: PortId, address: SocketAddr) -> Self {
        let (runtime, adapter) = (one_thread(), sim.adapter(port));
        let agent = weft_port::Agent::start(adapter.clone(), Clock::boot_time()).unwrap();
        let incoming =
            runtime.block_on(async { TcpIncoming::bind(address) }).unwrap().with_nodelay(Some(true));
        let service = weft_server::agent::service(agent.clone());
        runtime.spawn(async { Server::builder().add_service(service).serve_with_incoming(incoming).await });
        Self { address, agent, adapter, runtime }
    }

    /// As SIGSTOP: it keeps IsSM and its connections, and reads neither the fabric nor its workers.
    pub fn stall(&self) -> Stall {
        let (_release, released) = mpsc::channel::<()>();
        self.adapter.freeze();
        self.runtime.spawn(async move { released.recv() });
        Stall { adapter: self.adapter.clone(), _release }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.agent.stop();
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.adapter.thaw();
    }
}
