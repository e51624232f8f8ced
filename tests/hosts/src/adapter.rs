//! Joins one virtual adapter in the kernel to one port of the simulator.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;
use std::thread::JoinHandle;

use weft_sim::{Driver, Signal, Simulator};

use crate::protocol::{self, Request};
use crate::sabotage::Sabotage;
use crate::trace;

/// The kernel has the adapter for as long as this lasts.
pub struct Adapter {
    file: Arc<File>,
    server: Option<JoinHandle<()>>,
}

impl Adapter {
    /// The device takes the node's name. Events are lost until this returns, so no SM may reach the node yet.
    pub fn plug_in(simulator: &Simulator, name: &str, sabotage: Option<Sabotage>) -> Self {
        let file = File::options().read(true).write(true).open("/dev/virtual-adapter");
        let file = Arc::new(file.expect("this runs in the guest of tests/hosts/run"));
        let (port, layout) = (simulator.port(name), simulator.layout());
        let (guid, kernel) = (layout.port(port).guid.expect("an end port"), file.clone());
        let host = name.to_owned();
        let driver = simulator.driver(port, move |signal| {
            trace::signalled(&host, &signal);
            match signal {
                Signal::Received(received) => tell(&kernel, &protocol::receive(&received)),
                Signal::Port { info, pkeys, mut events } => {
                    if let Some(sabotage) = sabotage {
                        sabotage.before_raising(&mut events);
                    }
                    tell(&kernel, &protocol::port(guid, &info, &pkeys, &events));
                }
            }
        });
        let (kernel, host, simulator) = (file.clone(), name.to_owned(), simulator.clone());
        let server = std::thread::spawn(move || serve(&kernel, &host, &driver, &simulator, sabotage));
        tell(&file, &protocol::register(layout.node(port.node).guid(), name));
        Self { file, server: Some(server) }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        tell(&self.file, &protocol::hang_up());
        _ = self.server.take().map(JoinHandle::join);
    }
}

fn tell(mut kernel: &File, message: &[u8]) {
    kernel.write_all(message).expect("the module takes the message");
}

fn serve(mut kernel: &File, host: &str, driver: &Driver, simulator: &Simulator, sabotage: Option<Sabotage>) {
    let mut buffer = vec![0; protocol::MAX_SIZE];
    while let length @ 1.. = kernel.read(&mut buffer).expect("a message from the module") {
        match Request::decode(&buffer[..length]).expect("a message in the module's protocol") {
            Request::Send(datagram) => {
                if let Some(sabotage) = sabotage {
                    sabotage.before_sending(&datagram, simulator);
                }
                trace::sent(host, &datagram);
                driver.send(datagram);
            }
            Request::Ask(smp) => tell(kernel, &protocol::answer(driver.ask_own_agent(&smp))),
            Request::SetQueuePair(number, settings) => driver.set_queue_pair(number, settings),
            Request::Attach(queue_pair, group) => driver.attach(queue_pair, group),
            Request::Detach(queue_pair, group) => driver.detach(queue_pair, group),
            Request::ChangeCapabilities { set, clear } => driver.change_capabilities(set, clear),
        }
    }
}
