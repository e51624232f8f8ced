//! The layer before every service: it finds the caller, checks the role, and traces the call.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use opentelemetry::KeyValue;
use opentelemetry::metrics::Counter;
use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};
use tonic::{Code, Status};
use tracing::{Instrument, field};
use weft_mad::printable;

use super::access::Access;
use super::{Caller, Role, tls};
use crate::api::error::status;

/// The role that a request needs; `None` admits anyone.
pub type Rule = fn(&Method, &str) -> Option<Role>;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Grpc,
    Http,
}

#[derive(Clone)]
pub struct Guard {
    access: Option<Arc<ArcSwap<Access>>>,
    protocol: Protocol,
    rule: Rule,
    calls: Counter<u64>,
}

/// The calls of `weft.v1` that change nothing and show no secret.
const READS: &[&str] = &[
    "EventService/WatchEvents",
    "FabricService/ExportTopology",
    "FabricService/GetNode",
    "FabricService/GetPort",
    "FabricService/ListLinks",
    "FabricService/ListNodes",
    "FabricService/ListPorts",
    "FabricService/TraceRoute",
    "LidService/ExportLids",
    "LidService/ListLidAssignments",
    "MulticastService/ListMulticastGroups",
    "MulticastService/ListMulticastMembers",
    "PartitionService/GetPartition",
    "PartitionService/ListPartitions",
    "SubnetService/GetHealth",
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
    pub fn new(access: Option<Arc<ArcSwap<Access>>>, protocol: Protocol, rule: Rule) -> Self {
        let calls = opentelemetry::global::meter("weft")
            .u64_counter("weft.api.calls")
            .with_description("Calls that were answered, by protocol and status")
            .build();
        Self { access, protocol, rule, calls }
    }

    pub async fn intercept(State(guard): State<Self>, mut request: Request, next: Next) -> Response {
        let Some(needed) = (guard.rule)(request.method(), request.uri().path()) else {
            return next.run(request).await;
        };
        let span = tracing::info_span!(
            "rpc",
            otel.kind = "server",
            method = request.uri().path(),
            caller = field::Empty,
            status = field::Empty
        );
        let response = match guard.admit(&request, needed) {
            Ok(caller) => {
                span.record("caller", field::display(&caller));
                request.extensions_mut().insert(caller);
                next.run(request).instrument(span.clone()).await
            }
            Err(status) => {
                tracing::info!(parent: &span, from = remote_address(&request), "refused a call: {}", status.message());
                guard.refuse(status)
            }
        };
        let (protocol, status) = guard.outcome(&response);
        span.record("status", &status);
        guard.calls.add(1, &[KeyValue::new("protocol", protocol), KeyValue::new("status", status)]);
        response
    }

    fn admit(&self, request: &Request, needed: Role) -> Result<Caller, Status> {
        let mut caller = self.identify(request)?;
        if caller.role < needed {
            let message =
                format!("{caller} is a reader, and this call needs an admin's token or certificate");
            return Err(status(Code::PermissionDenied, "NEEDS_ADMIN", message));
        }
        // The forwarder's own name stays in the record, so that no admin can pass for another.
        if let Some(origin) = request.headers().get(Caller::FORWARDED).and_then(|name| name.to_str().ok()) {
            caller.name = format!("{:.200} via {caller}", printable(origin));
        }
        Ok(caller)
    }

    fn identify(&self, request: &Request) -> Result<Caller, Status> {
        let Some(access) = &self.access else {
            return Ok(Caller { name: format!("anonymous@{}", remote_address(request)), role: Role::Admin });
        };
        let access = access.load();
        // With a certificate, the bare-metal manager still sends the header, empty.
        let found = match request.headers().get(AUTHORIZATION).filter(|header| !header.is_empty()) {
            Some(header) => by_header(&access, header).ok_or("the token is not in the server's access file"),
            None => {
                let chain = tls_connection(request).and_then(TlsConnectInfo::peer_certs);
                match chain.as_ref().and_then(|chain| chain.first()) {
                    Some(own) => (access.by_certificate(&tls::names(own)))
                        .ok_or("none of the certificate's DNS or URI names is in the server's access file"),
                    None => {
                        Err("this server admits only known callers; send a token or a client certificate")
                    }
                }
            }
        };
        found.cloned().map_err(|cause| status(Code::Unauthenticated, "UNKNOWN_CALLER", cause))
    }

    fn refuse(&self, status: Status) -> Response {
        let message = status.message().to_owned();
        match (self.protocol, status.code()) {
            (Protocol::Grpc, _) => status.into_http(),
            (Protocol::Http, Code::PermissionDenied) => (StatusCode::FORBIDDEN, message).into_response(),
            (Protocol::Http, _) => {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"weft\"")], message)
                    .into_response()
            }
        }
    }

    fn outcome(&self, response: &Response) -> (&'static str, String) {
        match self.protocol {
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
}

/// UFM's clients send `Basic` with either a name and password or a bare token.
fn by_header<'a>(access: &'a Access, header: &HeaderValue) -> Option<&'a Caller> {
    let (scheme, proof) = header.to_str().ok()?.split_once(' ')?;
    let by_token = access.by_token(proof.trim().as_bytes());
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => by_token,
        "basic" => by_token.or_else(|| {
            let pair = String::from_utf8(BASE64_STANDARD.decode(proof.trim()).ok()?).ok()?;
            let (name, password) = pair.split_once(':')?;
            access.by_token(password.as_bytes()).filter(|caller| caller.name == name)
        }),
        _ => None,
    }
}

fn tls_connection(request: &Request) -> Option<&TlsConnectInfo<TcpConnectInfo>> {
    request.extensions().get()
}

fn remote_address(request: &Request) -> String {
    let connection = tls_connection(request).map(TlsConnectInfo::get_ref).or(request.extensions().get());
    connection
        .and_then(TcpConnectInfo::remote_addr)
        .map(|address| address.ip().to_string())
        .unwrap_or_default()
}
