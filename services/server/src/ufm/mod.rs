//! The REST calls that orchestrators make to NVIDIA's UFM. Each is a call of the gRPC services, made in process.

mod input;
mod shapes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, FromRequestParts, Path};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Extension, Json, Router};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::service::Routes;
use tonic::{Code, Status};
use weft_api::v1;
use weft_api::v1::fabric_service_client::FabricServiceClient;
use weft_api::v1::partition_service_client::PartitionServiceClient;
use weft_api::v1::subnet_service_client::SubnetServiceClient;

use self::input::{Body, LARGEST_BODY_MEBIBYTES, Query};
use self::shapes::{Binding, Detail, Nothing, PartitionView, PortFilter, PortView, QosUpdate, Unbinding};
use crate::{Caller, Role};

/// These lists have no pages, so each is a whole copy while it is gathered.
const LISTS_AT_ONCE: usize = 4;
const LIST_PATIENCE: Duration = Duration::from_secs(30);

pub fn router(services: Routes) -> Router {
    let calls = Router::new()
        .route("/app/ufm_version", get(version))
        .route("/app/smconf", get(configuration))
        .route("/resources/pkeys", get(list).post(bind))
        .route("/resources/pkeys/", get(list).post(bind))
        .route("/resources/pkeys/{pkey}", get(partition))
        .route("/resources/pkeys/qos_conf", put(set_qos))
        .route("/resources/ports", get(ports))
        .route("/actions/remove_guids_from_pkey", post(unbind));
    Router::new()
        .nest("/ufmRest", calls.clone())
        .nest("/ufmRestV3", calls)
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "Weft does not have this call of UFM's".into()))
        .layer(DefaultBodyLimit::max(LARGEST_BODY_MEBIBYTES << 20))
        .with_state(Shared { services, lists: Arc::new(Semaphore::new(LISTS_AT_ONCE)) })
}

/// Only what is known to be harmless is open to readers: `smconf` holds the keys.
pub fn rule(method: &Method, path: &str) -> Option<Role> {
    let call = path.trim_start_matches("/ufmRestV3").trim_start_matches("/ufmRest");
    let is_read = method == Method::GET && (call.starts_with("/resources/") || call == "/app/ufm_version");
    Some(if is_read { Role::Reader } else { Role::Admin })
}

#[derive(Debug)]
pub struct Refusal(StatusCode, String);

type Answer<T> = Result<Json<T>, Refusal>;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(code, status.message().to_owned())
    }
}

#[derive(Clone)]
struct Shared {
    services: Routes,
    lists: Arc<Semaphore>,
}

/// The services, and on whose behalf they are called.
struct Inner {
    services: Routes,
    lists: Arc<Semaphore>,
    caller: Caller,
}

impl FromRequestParts<Shared> for Inner {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut http::request::Parts, shared: &Shared) -> Result<Self, Response> {
        let Extension(caller) =
            Extension::from_request_parts(parts, &()).await.map_err(IntoResponse::into_response)?;
        let Shared { services, lists } = shared.clone();
        Ok(Self { services, lists, caller })
    }
}

impl Inner {
    fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        request.extensions_mut().insert(self.caller.clone());
        request
    }

    async fn turn_to_list(&self) -> Result<SemaphorePermit<'_>, Status> {
        let turn = tokio::time::timeout(LIST_PATIENCE, self.lists.acquire()).await;
        turn.ok()
            .and_then(Result::ok)
            .ok_or_else(|| Status::resource_exhausted("too many lists are being made; try again"))
    }

    fn partitions(&self) -> PartitionServiceClient<Routes> {
        PartitionServiceClient::new(self.services.clone())
    }

    async fn partition(&self, name: String) -> Result<Option<v1::Partition>, Status> {
        match self.partitions().get_partition(self.request(v1::GetPartitionRequest { name })).await {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            found => Ok(found?.into_inner().partition),
        }
    }
}

async fn version(_: Query<Nothing>) -> Json<Value> {
    Json(json!({ "ufm_release_version": concat!("weft-", env!("CARGO_PKG_VERSION")) }))
}

async fn configuration(inner: Inner, _: Query<Nothing>) -> Answer<Value> {
    let mut client = SubnetServiceClient::new(inner.services.clone());
    let keys = client.reveal_keys(inner.request(v1::RevealKeysRequest {})).await?.into_inner();
    let [m_key, sm_key, sa_key] = [keys.m_key, keys.sm_key, keys.sa_key].map(|key| format!("{key:#018x}"));
    Ok(Json(json!({
        "subnet_prefix": keys.subnet_prefix,
        "m_key": m_key,
        "sm_key": sm_key,
        "sa_key": sa_key,
        "m_key_per_port": false,
    })))
}

async fn list(inner: Inner, Query(detail): Query<Detail>) -> Answer<BTreeMap<String, PartitionView>> {
    let _turn = inner.turn_to_list().await?;
    let (mut all, mut request) = (BTreeMap::new(), v1::ListPartitionsRequest::default());
    loop {
        let page = inner.partitions().list_partitions(inner.request(request.clone())).await?.into_inner();
        all.extend(
            page.partitions
                .into_iter()
                .map(|partition| (shapes::short_key(&partition.pkey), PartitionView::new(partition, detail))),
        );
        if page.next_page_token.is_empty() {
            return Ok(Json(all));
        }
        request.page_token = page.next_page_token;
    }
}

/// UFM answers `{}` for a partition that does not exist. The bare-metal manager takes a 404 for a failure.
async fn partition(inner: Inner, Path(name): Path<String>, Query(detail): Query<Detail>) -> Answer<Value> {
    let found = inner.partition(name).await?;
    Ok(Json(found.map_or_else(|| json!({}), |partition| json!(PartitionView::new(partition, detail)))))
}

async fn bind(inner: Inner, Body(binding): Body<Binding>) -> Answer<Value> {
    let request = v1::AddMembersRequest::try_from(binding).map_err(Status::invalid_argument)?;
    // IPoIB is the whole partition's, and turning it off for these ports would cut off the other members.
    if request.create_as.as_ref().is_some_and(|wanted| !wanted.ipoib)
        && let Some(found) = inner.partition(request.name.clone()).await?.filter(|found| found.ipoib)
    {
        let message = format!(
            "ip_over_ib is false, but partition {} has IPoIB for all its members; leave the field out, or turn \
             IPoIB off in the partition first",
            found.pkey
        );
        return Err(Refusal(StatusCode::CONFLICT, message));
    }
    inner.partitions().add_members(inner.request(request)).await?;
    Ok(Json(json!({})))
}

/// UFM has a partition go with its last member, and the bare-metal manager waits for that. One that an operator
/// made stays, with its settings.
async fn unbind(inner: Inner, Body(unbinding): Body<Unbinding>) -> Answer<Value> {
    let mut request = v1::RemoveMembersRequest::from(unbinding);
    let found = inner.partition(request.name.clone()).await?;
    request.delete_if_empty = found.is_some_and(|found| found.display_name.starts_with(shapes::NAME_PREFIX));
    inner.partitions().remove_members(inner.request(request)).await?;
    Ok(Json(json!({})))
}

async fn set_qos(inner: Inner, Body(update): Body<QosUpdate>) -> Answer<Value> {
    inner.partitions().update_partition(inner.request(update.into())).await?;
    Ok(Json(json!({})))
}

async fn ports(inner: Inner, Query(filter): Query<PortFilter>) -> Answer<Vec<PortView>> {
    let _turn = inner.turn_to_list().await?;
    let mut client = FabricServiceClient::new(inner.services.clone());
    let mut request = v1::ListPortsRequest { node_kind: filter.node_kind().into(), ..Default::default() };
    let mut all = Vec::new();
    loop {
        let page = client.list_ports(inner.request(request.clone())).await?.into_inner();
        all.extend(page.ports.iter().filter_map(PortView::new));
        if page.next_page_token.is_empty() {
            return Ok(Json(all));
        }
        request.page_token = page.next_page_token;
    }
}
