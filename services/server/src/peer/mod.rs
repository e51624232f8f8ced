//! Workers' calls to each other, over gRPC.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};
use weft_api::Connection;
use weft_manager::events::Marks;
use weft_manager::{Feed, Manager, PeerError, Peers, Plea, Position, Promise, Role, Vitals};
use weft_port::Epoch;
use weft_store::LeaseId;

use self::proto::peer_service_client::PeerServiceClient;
use self::proto::peer_service_server::{PeerService, PeerServiceServer};
use crate::{Credentials, connect};

mod proto {
    tonic::include_proto!("weft.peer.v1");
}

/// A frame can hold the whole policy, or 32 switches with full tables.
const LARGEST_FRAME: usize = 64 << 20;
/// Each may hold a snapshot of its own.
const FOLLOWERS: usize = 32;
/// A new connection reads the token and certificate files again.
const CONNECTION_LIFE: Duration = Duration::from_secs(60);

pub fn service(manager: Manager) -> PeerServiceServer<Service> {
    PeerServiceServer::new(Service { manager, followers: Semaphore::new(FOLLOWERS).into() })
}

pub struct Service {
    manager: Manager,
    followers: Arc<Semaphore>,
}

#[async_trait]
impl PeerService for Service {
    type FollowStream = BoxStream<'static, Result<proto::FollowResponse, Status>>;

    type RecountStream = BoxStream<'static, Result<proto::RecountResponse, Status>>;

    async fn recount(
        &self,
        request: Request<proto::RecountRequest>,
    ) -> Result<Response<Self::RecountStream>, Status> {
        let marks = request.into_inner().marks.into_iter().map(|(origin, number)| (origin.into(), number));
        let frames = self.manager.recount(marks.collect()).map_ok(|frame| proto::RecountResponse { frame });
        Ok(Response::new(frames.map_err(|error| Status::internal(error.0)).boxed()))
    }

    async fn probe(&self, _: Request<proto::ProbeRequest>) -> Result<Response<proto::ProbeResponse>, Status> {
        let Vitals { role, serving, position } = self.manager.vitals();
        let position =
            position.map(|Position { epoch, sequence }| proto::Position { epoch: epoch.0, sequence });
        Ok(Response::new(proto::ProbeResponse { role: role.name().to_owned(), serving, position }))
    }

    async fn promise(
        &self,
        request: Request<proto::PromiseRequest>,
    ) -> Result<Response<proto::PromiseResponse>, Status> {
        let proto::PromiseRequest { lease, name, node, nanoseconds } = request.into_inner();
        let plea = Plea { lease: LeaseId(lease), name, node, length: Duration::from_nanos(nanoseconds) };
        let promise = self.manager.promise(&plea);
        let (given, term_is_over) = (promise == Promise::Given, promise == Promise::Over);
        Ok(Response::new(proto::PromiseResponse { given, term_is_over }))
    }

    async fn relay(
        &self,
        request: Request<proto::RelayRequest>,
    ) -> Result<Response<proto::RelayResponse>, Status> {
        let taken = self.manager.take_relayed(&request.get_ref().frame);
        taken
            .map(|()| Response::new(proto::RelayResponse {}))
            .map_err(|error| Status::failed_precondition(error.0))
    }

    async fn follow(
        &self,
        request: Request<proto::FollowRequest>,
    ) -> Result<Response<Self::FollowStream>, Status> {
        let place = self.followers.clone().try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!("it already has {FOLLOWERS} standbys that follow it"))
        })?;
        let feed = self
            .manager
            .feed(request.get_ref().format)
            .map_err(|error| Status::failed_precondition(error.0))?;
        let frames =
            feed.map_ok(|frame| proto::FollowResponse { frame }).map_err(|error| Status::internal(error.0));
        Ok(Response::new(
            frames
                .inspect(move |_| {
                    let _held = &place;
                })
                .boxed(),
        ))
    }
}

/// Each call has a connection of its own, so none waits behind a snapshot or on a dead socket.
pub struct RemotePeers {
    credentials: Credentials,
    /// By address, those whose last call for a promise was answered. Such calls come too often for a handshake each.
    idle: Mutex<BTreeMap<String, (Instant, PeerServiceClient<Connection>)>>,
}

impl RemotePeers {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, idle: Mutex::default() }
    }

    async fn client(&self, address: &str) -> Result<PeerServiceClient<Connection>, PeerError> {
        let connection =
            connect(address, &self.credentials).await.map_err(|error| PeerError(error.to_string()))?;
        Ok(PeerServiceClient::new(connection).max_decoding_message_size(LARGEST_FRAME))
    }
}

#[async_trait]
impl Peers for RemotePeers {
    async fn probe(&self, address: &str) -> Result<Vitals, PeerError> {
        let answer =
            self.client(address).await?.probe(proto::ProbeRequest {}).await.map_err(failed)?.into_inner();
        Ok(Vitals {
            role: Role::named(&answer.role).unwrap_or_default(),
            serving: answer.serving,
            position: answer
                .position
                .map(|held| Position { epoch: Epoch(held.epoch), sequence: held.sequence }),
        })
    }

    async fn promise(&self, address: &str, plea: Plea) -> Result<Promise, PeerError> {
        let idle = {
            let mut idle = self.idle.lock();
            idle.retain(|_, (made, _)| made.elapsed() < CONNECTION_LIFE);
            idle.remove(address)
        };
        let (made, mut client) = match idle {
            Some(idle) => idle,
            None => (Instant::now(), self.client(address).await?),
        };
        let Plea { lease, name, node, length } = plea;
        let request =
            proto::PromiseRequest { lease: lease.0, name, node, nanoseconds: length.as_nanos() as u64 };
        let answer = client.promise(request).await.map_err(failed)?.into_inner();
        self.idle.lock().insert(address.to_owned(), (made, client));
        Ok(match answer {
            proto::PromiseResponse { term_is_over: true, .. } => Promise::Over,
            proto::PromiseResponse { given: true, .. } => Promise::Given,
            _ => Promise::Withheld,
        })
    }

    async fn relay(&self, address: &str, frame: Vec<u8>) -> Result<(), PeerError> {
        self.client(address).await?.relay(proto::RelayRequest { frame }).await.map(drop).map_err(failed)
    }

    async fn follow(&self, address: &str, format: u32) -> Result<Feed, PeerError> {
        let frames =
            self.client(address).await?.follow(proto::FollowRequest { format }).await.map_err(failed)?;
        Ok(frames.into_inner().map_ok(|response| response.frame).map_err(failed).boxed())
    }

    async fn recount(&self, address: &str, marks: Marks) -> Result<Feed, PeerError> {
        let marks = marks.into_iter().map(|(origin, number)| (origin.to_string(), number)).collect();
        let frames =
            self.client(address).await?.recount(proto::RecountRequest { marks }).await.map_err(failed)?;
        Ok(frames.into_inner().map_ok(|response| response.frame).map_err(failed).boxed())
    }
}

fn failed(status: Status) -> PeerError {
    PeerError(status.message().to_owned())
}
