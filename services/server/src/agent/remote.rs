//! A worker's end of a stream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};
use weft_api::Connection;
use weft_mad::printable;
use weft_port::{
    Delivery, Epoch, Failure, GateError, MadPort, Nonce, Packet, PortError, PortEvent, PortIdentity, Renewal,
    Sink,
};

use super::outbox::{Lane, Outbox};
use super::proto::agent_service_client::AgentServiceClient;
use super::proto::reply::Outcome;
use super::proto::{
    AttachRequest, AttachResponse, Command, Nothing, OpenGate, Transmission, command, update,
};
use super::{HEARTBEAT, MESSAGE_LIMIT, PACKET_LIMIT, wire};

/// Two seconds. Heartbeats are counted in place of time, so that a worker that was frozen does not blame its agent.
const MISSED_HEARTBEATS: u32 = 8;
/// For a stream that works in one direction only.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const BACKLOG_BYTES: usize = 32 << 20;

pub(super) struct RemotePort {
    identity: PortIdentity,
    link: Arc<Link>,
}

struct Link {
    url: String,
    outbox: Arc<Outbox<Command>>,
    state: Mutex<State>,
    over: CancellationToken,
}

#[derive(Default)]
struct State {
    sink: Option<Sink>,
    lost: Option<PortError>,
    last_call: u64,
    calls: BTreeMap<u64, oneshot::Sender<Outcome>>,
}

impl RemotePort {
    pub async fn attach(url: &str, connection: Connection) -> Result<Self, PortError> {
        let outbox = Outbox::new(BACKLOG_BYTES);
        let link = Arc::new(Link {
            url: url.to_owned(),
            outbox,
            state: Mutex::default(),
            over: CancellationToken::new(),
        });
        // Dropping this ends the stream, also if the caller gives up on the agent.
        let mut port = Self { identity: PortIdentity::default(), link: link.clone() };

        let requests = link.outbox.clone().batches().map(|commands| AttachRequest { commands });
        let mut client = AgentServiceClient::new(connection).max_decoding_message_size(MESSAGE_LIMIT);
        let mut stream = client.attach(requests).await.map_err(|status| link.explain(&status))?.into_inner();
        let first = stream.message().await.map_err(|status| link.explain(&status))?;
        let identity = match first.as_ref().and_then(|first| first.updates.first()?.kind.as_ref()) {
            Some(update::Kind::Port(port)) => wire::identity(port),
            _ => None,
        };
        port.identity = identity.ok_or_else(|| link.failure("did not name its port"))?;
        tokio::spawn(async move {
            if let Some(error) = link.over.run_until_cancelled(link.follow(stream)).await {
                link.end(error);
            }
        });
        Ok(port)
    }
}

impl Link {
    async fn follow(&self, mut stream: Streaming<AttachResponse>) -> PortError {
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut missed = 0;
        while missed <= MISSED_HEARTBEATS {
            tokio::select! {
                biased;
                response = stream.message() => match response {
                    Ok(Some(response)) => {
                        missed = 0;
                        response.updates.into_iter().filter_map(|update| update.kind).for_each(|kind| self.take(kind));
                    }
                    Ok(None) => return self.failure("closed the stream"),
                    Err(status) => return self.explain(&status),
                },
                _ = heartbeat.tick() => missed += 1,
            }
        }
        self.failure("has stalled")
    }

    fn take(&self, update: update::Kind) {
        let delivery = match update {
            update::Kind::Port(_) => return,
            update::Kind::Reply(reply) => {
                if let Some((caller, outcome)) = self.state.lock().calls.remove(&reply.id).zip(reply.outcome)
                {
                    let _ = caller.send(outcome);
                }
                return;
            }
            update::Kind::Received(mad) => match wire::packet(mad) {
                Some(packet) => Delivery::Packet(packet),
                None => return,
            },
            update::Kind::Unanswered(transaction) => {
                Delivery::Failed { transaction, failure: Failure::Silent }
            }
            update::Kind::Refused(transaction) => Delivery::Failed { transaction, failure: Failure::Fenced },
            update::Kind::LinkChanged(_) => Delivery::Event(PortEvent::LinkChanged),
            update::Kind::EpochFenced(epoch) => Delivery::Event(PortEvent::Fenced(Epoch(epoch))),
            update::Kind::EpochLeaked(epoch) => Delivery::Event(PortEvent::Leaked(Epoch(epoch))),
        };
        let sink = self.state.lock().sink.clone();
        if let Some(sink) = sink {
            sink(delivery);
        }
    }

    async fn call(&self, kind: command::Kind) -> Result<Outcome, PortError> {
        let (caller, outcome) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.last_call += 1;
            let id = state.last_call;
            if state.lost.is_none() && self.outbox.push(Lane::Management, Command { id, kind: Some(kind) }) {
                state.calls.insert(id, caller);
            } else {
                drop(caller);
            }
        }
        match tokio::time::timeout(CALL_TIMEOUT, outcome).await {
            Ok(Ok(Outcome::Failure(reason))) => Err(self.explain(&Status::unavailable(reason))),
            Ok(Ok(outcome)) => Ok(outcome),
            _ => Err(self.end(self.failure("does not answer"))),
        }
    }

    /// Returns the first reason that was given.
    fn end(&self, error: PortError) -> PortError {
        let mut state = self.state.lock();
        let error = state.lost.get_or_insert(error).clone();
        state.calls.clear();
        let sink = state.sink.take();
        drop(state);
        self.outbox.close();
        self.over.cancel();
        if let Some(sink) = sink {
            sink(Delivery::Event(PortEvent::Lost(error.clone())));
        }
        error
    }

    fn failure(&self, what: &str) -> PortError {
        PortError::Lost(format!("the agent at {} {what}; see its log", self.url))
    }

    fn misunderstood(&self) -> PortError {
        self.end(self.failure("gave a reply that does not fit its command"))
    }

    fn explain(&self, status: &Status) -> PortError {
        let (url, message) = (&self.url, printable(status.message()));
        match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                PortError::Unusable(format!("the agent at {url} refuses this worker: {message}"))
            }
            Code::Unimplemented => PortError::Unusable(format!(
                "{url} is no agent; give --agent the address that `weft agent` listens on"
            )),
            _ => self.failure(&format!("failed: {message}")),
        }
    }
}

#[async_trait]
impl MadPort for RemotePort {
    fn identity(&self) -> PortIdentity {
        self.identity.clone()
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn listen(&self, sink: Sink) {
        let mut state = self.link.state.lock();
        let (lost, _replaced) = (state.lost.clone(), state.sink.replace(sink));
        drop(state);
        if let Some(error) = lost {
            self.link.end(error);
        }
    }

    fn send(&self, packet: Packet, timeout: Duration) -> Result<(), Failure> {
        if packet.header().is_none() || packet.bytes.len() > PACKET_LIMIT {
            return Err(Failure::Silent);
        }
        let lane = Lane::of(&packet);
        let timeout_milliseconds = timeout.as_micros().div_ceil(1_000).try_into().unwrap_or(u32::MAX);
        let kind = command::Kind::Send(Transmission { mad: Some(wire::mad(packet)), timeout_milliseconds });
        match self.link.outbox.push(lane, Command { id: 0, kind: Some(kind) }) {
            true => Ok(()),
            false if self.link.state.lock().lost.is_some() => Err(Failure::PortLost),
            false => Err(Failure::Silent),
        }
    }

    async fn stamp(&self) -> Result<Nonce, PortError> {
        match self.link.call(command::Kind::Stamp(Nothing {})).await? {
            Outcome::Nonce(nonce) => Ok(Nonce(nonce)),
            _ => Err(self.link.misunderstood()),
        }
    }

    async fn open_gate(&self, epoch: Epoch, nonce: Nonce, duration: Duration) -> Result<Renewal, GateError> {
        let duration_microseconds = duration.as_micros().try_into().unwrap_or(u64::MAX);
        let open = OpenGate { epoch: epoch.0, nonce: nonce.0, duration_microseconds };
        match self.link.call(command::Kind::OpenGate(open)).await? {
            Outcome::OpenedAfterLapse(lapsed) => Ok(Renewal { lapsed }),
            Outcome::HeldByEpoch(holder) => Err(GateError::Held(Epoch(holder))),
            Outcome::Fenced(_) => Err(GateError::Fenced(epoch)),
            Outcome::Expired(_) => Err(GateError::Expired),
            _ => Err(self.link.misunderstood().into()),
        }
    }

    async fn close_gate(&self) -> Result<(), PortError> {
        match self.link.call(command::Kind::CloseGate(Nothing {})).await? {
            Outcome::Closed(_) => Ok(()),
            _ => Err(self.link.misunderstood()),
        }
    }

    async fn is_fenced(&self, epoch: Epoch) -> Result<bool, PortError> {
        match self.link.call(command::Kind::IsFenced(epoch.0)).await? {
            Outcome::Fenced(fenced) => Ok(fenced),
            _ => Err(self.link.misunderstood()),
        }
    }

    fn close(&self) {
        self.link.end(PortError::Lost(format!("the session with the agent at {} was closed", self.link.url)));
    }
}

impl Drop for RemotePort {
    fn drop(&mut self) {
        self.close();
    }
}
