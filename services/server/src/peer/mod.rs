//! Workers' calls to each other, over gRPC.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};
use weft_api::Connection;
use weft_manager::events::Marks;
use weft_manager::{Feed, Manager, PeerError, Peers, Position, Role, Vitals};
use weft_port::Epoch;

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
pub struct RemotePeers(Credentials);

impl RemotePeers {
    pub fn new(credentials: Credentials) -> Self {
        Self(credentials)
    }

    async fn client(&self, address: &str) -> Result<PeerServiceClient<Connection>, PeerError> {
        let connection = connect(address, &self.0).await.map_err(|error| PeerError(error.to_string()))?;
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
