//! What every call passes first: it finds the caller, checks the role, and traces the call.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::FutureExt;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use opentelemetry::KeyValue;
use opentelemetry::metrics::Counter;
use tonic::{Code, Status};
use tonic_web::GrpcWebLayer;
use tower::{Layer, Service, ServiceExt};
use tracing::{Instrument, Span, field};
use weft_mad::printable;

use super::body::{Side, Watched};
use super::browser::BrowserCheck;
use super::callers::{Callers, Claim, Peer};
use super::seats::{Call, Place};
use super::{Caller, Role, admits_tenants};
use crate::console;

/// The role that a request needs; `None` admits anyone.
pub type Rule = fn(&Method, &str) -> Option<Role>;

/// Is told of each caller who is unknown or lacks the role: the address, the path that was called, and the cause.
pub type Witness = Arc<dyn Fn(IpAddr, &str, &str) + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Grpc,
    Http,
}

pub struct Guard {
    pub callers: Callers,
    pub has_console: bool,
    browsers: BrowserCheck,
    rule: Rule,
    router: Router,
    calls: Counter<u64>,
    witness: Option<Witness>,
}

/// The calls of `weft.v1` that change nothing and show no secret.
const READS: &[&str] = &[
    "CablingService/ExportCabling",
    "CablingService/ListDifferences",
    "CounterService/GetCounterTrend",
    "CounterService/ListPortCounters",
    "EventService/WatchEvents",
    "FabricService/ExportTopology",
    "FabricService/GetNode",
    "FabricService/GetPort",
    "FabricService/ListLinks",
    "FabricService/ListNodes",
    "FabricService/ListPorts",
    "FabricService/TraceRoute",
    "HostService/GetCrossingHosts",
    "HostService/ListHosts",
    "LidService/ExportLids",
    "LidService/ListLidAssignments",
    "MapService/GetMap",
    "MapService/GetMapLayer",
    "MulticastService/ListMulticastGroups",
    "MulticastService/ListMulticastMembers",
    "PartitionService/GetIsolation",
    "PartitionService/GetPartition",
    "PartitionService/ListPartitions",
    "SubnetService/GetHealth",
    "SubnetService/GetSettings",
    "WorkerService/GetCaller",
    "WorkerService/GetStatus",
    "WorkerService/ListWorkers",
];

/// Whatever is not known to be a read needs an admin, so a new call is never open by oversight.
pub fn grpc_rule(_: &Method, path: &str) -> Option<Role> {
    let is_read = path.strip_prefix("/weft.v1.").is_some_and(|call| READS.contains(&call));
    if path.starts_with("/grpc.health.v1.Health/") {
        None
    } else if is_read || path.starts_with("/grpc.reflection.") {
        Some(Role::Reader)
    } else {
        Some(Role::Admin)
    }
}

impl Guard {
    pub fn new(
        callers: Callers,
        browsers: BrowserCheck,
        rule: Rule,
        router: Router,
        witness: Option<Witness>,
        has_console: bool,
    ) -> Self {
        let calls = opentelemetry::global::meter("weft")
            .u64_counter("weft.api.calls")
            .with_description("Calls that were answered, by protocol and status")
            .build();
        Self { callers, has_console, browsers, rule, router: router.with_state(()), calls, witness }
    }

    pub fn protocol(&self) -> Protocol {
        self.browsers.protocol
    }

    pub async fn answer(&self, peer: Arc<Peer>, place: &Place, request: Request) -> Response {
        if !self.has_console {
            return self.answer_call(peer, place, request).await;
        }
        // It never reaches the router, whose services take any method.
        if [Method::GET, Method::HEAD].contains(request.method()) {
            return match self.browsers.check(&request) {
                Ok(()) => console::file(request.uri(), request.headers()),
                Err(refusal) => (StatusCode::FORBIDDEN, format!("{}\n", refusal.message())).into_response(),
            };
        }
        // Outermost, so that a browser can read refusals too.
        let calls = tower::service_fn(|request: Request<tonic::body::Body>| {
            self.answer_call(peer.clone(), place, request.map(Body::new)).map(Ok::<_, Infallible>).boxed()
        });
        let answer = GrpcWebLayer::new().layer(calls).call(request);
        let Ok(response) = answer.await;
        response.map(Body::new)
    }

    async fn answer_call(&self, peer: Arc<Peer>, place: &Place, request: Request) -> Response {
        let Some(needed) = (self.rule)(request.method(), request.uri().path()) else {
            return match place.begin_call(None) {
                Ok(call) => self.pass_on(request, call, None).await,
                Err(busy) => self.refuse(busy),
            };
        };
        let span = tracing::info_span!(
            "rpc",
            otel.kind = "server",
            method = request.uri().path(),
            caller = field::Empty,
            status = field::Empty
        );
        let from = peer.address.ip();
        let claim = Claim {
            peer,
            authorization: request.headers().get(AUTHORIZATION).cloned(),
            needed,
            admits_tenants: admits_tenants(request.uri().path()),
        };
        let response =
            self.admit(claim, place, request).instrument(span.clone()).await.unwrap_or_else(|status| {
                tracing::info!(parent: &span, %from, "refused a call: {}", status.message());
                self.refuse(status)
            });
        let (protocol, status) = self.outcome(&response);
        span.record("status", &status);
        self.calls.add(1, &[KeyValue::new("protocol", protocol), KeyValue::new("status", status)]);
        response
    }

    async fn admit(&self, claim: Claim, place: &Place, mut request: Request) -> Result<Response, Status> {
        self.browsers.check(&request)?;
        let mut caller = self.callers.admit(&claim).inspect_err(|refusal| {
            self.witness
                .iter()
                .for_each(|tell| tell(claim.peer.address.ip(), request.uri().path(), refusal.message()));
        })?;
        let headers = request.headers();
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if let Some(origin) = header(Caller::FORWARDED).filter(|_| caller.role != Role::Tenant) {
            let scope = header(Caller::TENANT).map(|name| self.callers.tenant(name)).transpose()?;
            let role = if scope.is_some() { Role::Tenant } else { claim.needed };
            // The forwarder's own name stays in the record, so that no admin can pass for another. It calls as an
            // admin, but the reads that it passes on may be anyone's.
            caller = Caller { name: format!("{:.200} via {caller}", printable(origin)), role, scope };
        }
        let call = place.begin_call(Some(caller.role))?;
        Span::current().record("caller", field::display(&caller));
        request.extensions_mut().insert(caller);
        request.extensions_mut().insert(claim.peer.address);
        Ok(self.pass_on(request, call, Some(claim)).await)
    }

    async fn pass_on(&self, request: Request, call: Call, claim: Option<Claim>) -> Response {
        let is_tenant =
            request.extensions().get::<Caller>().is_some_and(|caller| caller.role == Role::Tenant);
        let is_trusted = !is_tenant && claim.as_ref().is_some_and(|claim| claim.needed == Role::Admin);
        let call = Arc::new(call);
        let watch = |body, side| {
            let shut_out = match claim.clone() {
                Some(claim) => self.callers.clone().shut_out(claim).boxed(),
                None => std::future::pending().boxed(),
            };
            Watched::wrap(body, side, call.clone(), shut_out)
        };
        let request =
            request.map(|body| watch(body, if is_trusted { Side::TrustedRequest } else { Side::Request }));
        let Ok(response) = self.router.clone().oneshot(request).await;
        response.map(|body| watch(body, Side::Reply(self.protocol())))
    }

    fn refuse(&self, status: Status) -> Response {
        if self.protocol() == Protocol::Grpc {
            return status.into_http();
        }
        let body = Json(serde_json::json!({ "error": status.message() }));
        match status.code() {
            Code::Unauthenticated => {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"weft\"")], body).into_response()
            }
            Code::InvalidArgument => (StatusCode::UNSUPPORTED_MEDIA_TYPE, body).into_response(),
            Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, body).into_response(),
            _ => (StatusCode::FORBIDDEN, body).into_response(),
        }
    }

    fn outcome(&self, response: &Response) -> (&'static str, String) {
        match self.protocol() {
            Protocol::Http => ("http", response.status().as_str().to_owned()),
            Protocol::Grpc => {
                let header = response.headers().get(Status::GRPC_STATUS);
                ("grpc", format!("{:?}", header.map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()))))
            }
        }
    }
}

impl Caller {
    /// The header in which a worker names the caller whose call it forwards.
    pub(crate) const FORWARDED: &str = "weft-forwarded-for";
    /// Beside it, if that caller is a tenant: its name in the access file.
    pub(crate) const TENANT: &str = "weft-forwarded-tenant";
}
