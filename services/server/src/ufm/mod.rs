//! The REST calls that orchestrators make to NVIDIA's UFM. Each is a call of the gRPC services, made in process.

mod hosts;
mod input;
mod inventory;
mod partitions;
mod shapes;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Extension, Json, Router};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::service::Routes;
use tonic::{Code, Status};
use weft_api::v1;
use weft_api::v1::partition_service_client::PartitionServiceClient;
use weft_api::v1::subnet_service_client::SubnetServiceClient;

use self::input::{LARGEST_BODY_MEBIBYTES, Query};
use self::shapes::Nothing;
use crate::{Caller, Role};

const PREFIXES: [&str; 3] = ["/ufmRestV3", "/ufmRestV2", "/ufmRest"];
/// These lists have no pages, so each is a whole copy while it is gathered.
const LISTS_AT_ONCE: usize = 4;
const LIST_PATIENCE: Duration = Duration::from_secs(30);

pub fn router(services: Routes) -> Router {
    let all_keys = get(partitions::list).post(partitions::bind).put(partitions::replace);
    let calls = Router::new()
        .route("/app/ufm_version", get(version))
        .route("/app/smconf", get(configuration))
        .route("/app/events", get(inventory::events))
        .route("/resources/pkeys", all_keys.clone())
        .route("/resources/pkeys/", all_keys)
        .route("/resources/pkeys/add", post(partitions::create))
        .route("/resources/pkeys/hosts", post(hosts::bind))
        .route("/resources/pkeys/qos_conf", put(partitions::set_qos))
        .route("/resources/pkeys/{pkey}", get(partitions::show).delete(partitions::delete))
        .route("/resources/pkeys/{pkey}/guids/{guids}", delete(partitions::unbind_listed))
        .route("/resources/pkeys/{pkey}/hosts/{hosts}", delete(hosts::unbind))
        .route("/resources/links", get(inventory::links))
        .route("/resources/ports", get(inventory::ports))
        .route("/resources/systems", get(inventory::systems))
        .route("/resources/vports", get(inventory::virtual_ports))
        .route("/actions/remove_guids_from_pkey", post(partitions::unbind));
    (PREFIXES.into_iter().fold(Router::new(), |router, prefix| router.nest(prefix, calls.clone())))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "Weft does not have this call of UFM's".into()))
        .layer(DefaultBodyLimit::max(LARGEST_BODY_MEBIBYTES << 20))
        .with_state(Shared { services, lists: Arc::new(Semaphore::new(LISTS_AT_ONCE)) })
}

/// The path without its prefix.
pub fn call(path: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| path.strip_prefix(prefix))
}

/// Only what is known to be harmless is open to readers: `smconf` holds the keys.
pub fn rule(method: &Method, path: &str) -> Option<Role> {
    let is_harmless =
        |call: &str| call.starts_with("/resources/") || ["/app/ufm_version", "/app/events"].contains(&call);
    let is_read = method == Method::GET && call(path).is_some_and(is_harmless);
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
            Code::PermissionDenied => StatusCode::FORBIDDEN,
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

/// Calls a `List` method until its last page, and gathers the field `$items` of each.
macro_rules! all_pages {
    ($inner:expr, $client:ident.$method:ident($request:expr).$items:ident) => {{
        let _turn = $inner.turn_to_list().await?;
        let (mut client, mut request, mut items) =
            ($client::new($inner.services.clone()), $request, Vec::new());
        loop {
            let page = client.$method($inner.request(request.clone())).await?.into_inner();
            items.extend(page.$items);
            if page.next_page_token.is_empty() {
                break items;
            }
            request.page_token = page.next_page_token;
        }
    }};
}
use all_pages;

async fn version(_: Query<Nothing>) -> Json<Value> {
    Json(json!({ "ufm_release_version": concat!("weft-", env!("CARGO_PKG_VERSION")) }))
}

async fn configuration(inner: Inner, _: Query<Nothing>) -> Answer<Value> {
    let mut client = SubnetServiceClient::new(inner.services.clone());
    let keys = client.reveal_keys(inner.request(v1::RevealKeysRequest::default())).await?.into_inner();
    let [m_key, sm_key, sa_key] = [keys.m_key, keys.sm_key, keys.sa_key].map(|key| format!("{key:#018x}"));
    Ok(Json(json!({
        "subnet_prefix": keys.subnet_prefix,
        "m_key": m_key,
        "sm_key": sm_key,
        "sa_key": sa_key,
        "m_key_per_port": keys.m_key_per_port,
    })))
}
