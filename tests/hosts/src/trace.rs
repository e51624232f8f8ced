//! What `--trace` prints: each port's events, and what its host says to the SA.

use tracing::info;
use weft_mad::{Class, Header, Layout};
use weft_sim::{Datagram, Signal};

pub fn sent(host: &str, datagram: &Datagram) {
    if let Some(text) = describe(datagram.source_queue_pair, &datagram.payload) {
        info!("{host} sends to LID {}: {text}", datagram.destination.lid);
    }
}

pub fn signalled(host: &str, signal: &Signal) {
    match signal {
        Signal::Received(received) => {
            if let Some(text) = describe(received.queue_pair, &received.payload) {
                info!("{host} gets from LID {}: {text}", received.source.lid);
            }
        }
        Signal::Port { events, .. } if events.is_empty() => {}
        Signal::Port { info, events, .. } => {
            info!("{host} has LID {} and SM LID {}: {events:?}", info.lid(), info.master_sm_lid());
        }
    }
}

fn describe(queue_pair: u32, payload: &[u8]) -> Option<String> {
    let header = Header::decode(payload).ok()?;
    (queue_pair == 1 && header.class() == Class::ADMINISTRATION).then(|| {
        let (method, attribute, status) = (header.method(), header.attribute().0, header.status());
        format!("{method} of record {attribute:#x}, transaction {:#x}, {status}", header.transaction())
    })
}
