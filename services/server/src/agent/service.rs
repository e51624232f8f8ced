//! The agent's end of a stream.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};
use weft_port::{Agent, Delivery, Epoch, Failure, GateError, MadPort, Nonce, PortError, PortEvent};

use super::outbox::{Lane, Outbox};
use super::proto::agent_service_server::{AgentService, AgentServiceServer};
use super::proto::reply::Outcome;
use super::proto::{
    AttachRequest, AttachResponse, Command, Nothing, Reply, Transmission, Update, command, update,
};
use super::{HEARTBEAT, MESSAGE_LIMIT, wire};

/// About 10,000 queries. Older ones would be answered after their hosts have given up.
const BACKLOG_BYTES: usize = 4 << 20;

pub fn service(agent: Agent) -> AgentServiceServer<Service> {
    AgentServiceServer::new(Service(agent)).max_decoding_message_size(MESSAGE_LIMIT)
}

pub struct Service(Agent);

#[tonic::async_trait]
impl AgentService for Service {
    type AttachStream = BoxStream<'static, Result<AttachResponse, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<AttachRequest>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let agent = self.0.clone();
        let port = agent.check().and_then(|()| agent.session()).map_err(|error| unavailable(&error))?;
        let link = Arc::new(Link {
            outbox: Outbox::new(BACKLOG_BYTES),
            ending: OnceLock::new(),
            over: CancellationToken::new(),
        });
        link.tell(update::Kind::Port(wire::port(port.identity())));
        let sink = link.clone();
        port.listen(Arc::new(move |delivery| sink.forward(delivery)));

        let worker = request.extensions().get::<SocketAddr>().copied().map(tracing::field::display);
        let session = link.clone();
        tokio::spawn(async move {
            tracing::info!(worker, "a worker has attached");
            let ending =
                session.over.run_until_cancelled(session.serve(&agent, &*port, request.into_inner())).await;
            session.end(
                ending.and_then(Result::err).unwrap_or_else(|| Status::cancelled("the stream was closed")),
            );
            port.close();
            tracing::info!(worker, reason = session.ending.get().map(Status::message), "a worker has left");
        });

        let unread = link.over.clone().drop_guard();
        let updates = link.outbox.clone().batches().map(|updates| Ok(AttachResponse { updates }));
        let ending = futures::stream::once(async move {
            drop(unread);
            link.ending.get().cloned().map(Err)
        });
        Ok(Response::new(updates.chain(ending.filter_map(std::future::ready)).boxed()))
    }
}

struct Link {
    outbox: Arc<Outbox<Update>>,
    ending: OnceLock<Status>,
    over: CancellationToken,
}

impl Link {
    async fn serve(
        &self,
        agent: &Agent,
        port: &dyn MadPort,
        mut stream: Streaming<AttachRequest>,
    ) -> Result<(), Status> {
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = heartbeat.tick() => {
                    agent.check().map_err(|error| unavailable(&error))?;
                    self.outbox.heartbeat();
                }
                request = stream.message() => {
                    let Some(request) = request? else { return Ok(()) };
                    for command in request.commands {
                        self.obey(port, command).await?;
                    }
                }
            }
        }
    }

    async fn obey(&self, port: &dyn MadPort, Command { id, kind }: Command) -> Result<(), Status> {
        let outcome = match kind {
            None => return Ok(()),
            Some(command::Kind::Send(transmission)) => return self.send(port, transmission),
            Some(command::Kind::Stamp(_)) => port.stamp().await.map(|nonce| Outcome::Nonce(nonce.0)),
            Some(command::Kind::CloseGate(_)) => {
                port.close_gate().await.map(|()| Outcome::Closed(Nothing {}))
            }
            Some(command::Kind::IsFenced(epoch)) => port.is_fenced(Epoch(epoch)).await.map(Outcome::Fenced),
            Some(command::Kind::OpenGate(open)) => {
                let duration = Duration::from_micros(open.duration_microseconds);
                match port.open_gate(Epoch(open.epoch), Nonce(open.nonce), duration).await {
                    Ok(renewal) => Ok(Outcome::OpenedAfterLapse(renewal.lapsed)),
                    Err(GateError::Held(epoch)) => Ok(Outcome::HeldByEpoch(epoch.0)),
                    Err(GateError::Fenced(_)) => Ok(Outcome::Fenced(true)),
                    Err(GateError::Expired) => Ok(Outcome::Expired(Nothing {})),
                    Err(GateError::Port(error)) => Err(error),
                }
            }
        };
        let outcome = outcome.unwrap_or_else(|error| Outcome::Failure(error.to_string()));
        self.tell(update::Kind::Reply(Reply { id, outcome: Some(outcome) }));
        Ok(())
    }

    fn send(&self, port: &dyn MadPort, transmission: Transmission) -> Result<(), Status> {
        let malformed = || Status::invalid_argument("a MAD has no header, or an address out of range");
        let packet = transmission.mad.and_then(wire::packet).ok_or_else(malformed)?;
        let header = packet.header().ok_or_else(malformed)?;
        let timeout = Duration::from_millis(transmission.timeout_milliseconds.into());
        if let Err(failure) = port.send(packet, timeout)
            && !timeout.is_zero()
        {
            self.forward(Delivery::Failed { transaction: header.transaction() as u32, failure });
        }
        Ok(())
    }

    fn forward(&self, delivery: Delivery) {
        self.tell(match delivery {
            Delivery::Packet(packet) => {
                let lane = Lane::of(&packet);
                self.outbox.push(lane, Update { kind: Some(update::Kind::Received(wire::mad(packet))) });
                return;
            }
            Delivery::Failed { transaction, failure: Failure::Fenced } => update::Kind::Refused(transaction),
            Delivery::Failed { transaction, .. } => update::Kind::Unanswered(transaction),
            Delivery::Event(PortEvent::Lost(error)) => return self.end(unavailable(&error)),
            Delivery::Event(PortEvent::LinkChanged) => update::Kind::LinkChanged(Nothing {}),
            Delivery::Event(PortEvent::Fenced(epoch)) => update::Kind::EpochFenced(epoch.0),
            Delivery::Event(PortEvent::Leaked(epoch)) => update::Kind::EpochLeaked(epoch.0),
        });
    }

    /// Unlike a packet, this will not be repeated, so a worker that has no room for it loses its session.
    fn tell(&self, kind: update::Kind) {
        if !self.outbox.push(Lane::Management, Update { kind: Some(kind) }) {
            self.end(Status::resource_exhausted("the worker has stopped reading"));
        }
    }

    fn end(&self, status: Status) {
        self.ending.get_or_init(|| status);
        self.outbox.close();
        self.over.cancel();
    }
}

fn unavailable(error: &PortError) -> Status {
    Status::unavailable(error.to_string())
}
