//! The layer that takes a call to the master. It passes bytes on, so it knows nothing of the messages.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Status};
use tower::ServiceExt;
use weft_api::Connection;
use weft_manager::{Leader, Manager, Peers, Role};

use super::error::{no_master, status};
use crate::peer::RemotePeers;
use crate::security::{STREAMS_PER_CONNECTION, grpc_rule};
use crate::{Caller, Credentials, connect};

/// How long a call waits for a master. It covers a takeover with the default lease.
const PATIENCE: Duration = Duration::from_secs(8);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How long a former master may be silent, while it has yet to answer what it was sent.
const GRACE: Duration = Duration::from_secs(2);
/// A new connection reads the token and certificate files again.
const CONNECTION_LIFE: Duration = Duration::from_secs(10);

/// The epoch of the master for which a forwarded call is meant.
const MEANT_FOR: &str = "weft-forwarded-to";

const WORKER_SERVICE: &str = "/weft.v1.WorkerService/";
const FAILOVER: &str = "/weft.v1.WorkerService/Failover";

#[derive(Clone)]
pub struct Forwarder {
    manager: Manager,
    credentials: Credentials,
    /// Apart, since the master may close a connection whose readers stall.
    for_reads: Arc<Mutex<Option<Kept>>>,
    for_changes: Arc<Mutex<Option<Kept>>>,
}

struct Kept {
    to: Leader,
    since: Instant,
    /// Any of them may be a stream that is still open.
    calls: u32,
    connection: Connection,
}

impl Kept {
    fn lend(&mut self, leader: &Leader) -> Option<Connection> {
        self.calls = self.calls.saturating_add(1);
        let is_usable = self.since.elapsed() < CONNECTION_LIFE && self.calls <= STREAMS_PER_CONNECTION;
        (is_usable && self.to == *leader).then(|| self.connection.clone())
    }
}

enum Destination {
    Here,
    There(Leader, Box<Connection>),
}

impl Forwarder {
    pub fn new(manager: Manager, credentials: Credentials) -> Self {
        Self { manager, credentials, for_reads: Arc::default(), for_changes: Arc::default() }
    }

    fn kept(&self, path: &str) -> &Mutex<Option<Kept>> {
        let needs_an_admin = grpc_rule(&http::Method::POST, path) == Some(crate::Role::Admin);
        if needs_an_admin { &self.for_changes } else { &self.for_reads }
    }

    pub async fn intercept(State(forwarder): State<Self>, request: Request, next: Next) -> Response {
        let path = request.uri().path().to_owned();
        if path.starts_with(WORKER_SERVICE) && path != FAILOVER {
            return next.run(request).await;
        }
        let (passed, mut statuses) = (passed_epoch(request.headers()), forwarder.manager.watch_status());
        let mut deadline = Instant::now() + PATIENCE;
        let outcome = loop {
            statuses.mark_unchanged();
            match forwarder.manager.begin_call() {
                // This master makes way, which takes a bounded time.
                None => deadline = Instant::now() + PATIENCE,
                Some(call) => {
                    let call = Some(call).filter(|_| path != FAILOVER);
                    match forwarder.destination(&path, passed).await {
                        Ok(Destination::Here) => return next.run(request).await,
                        Ok(Destination::There(leader, connection)) => {
                            drop(call);
                            break forwarder.send(request, leader, *connection).await;
                        }
                        Err(cause) if Instant::now() >= deadline => break Err(no_master(cause)),
                        Err(_) => {}
                    }
                }
            }
            let _ = timeout(RETRY_INTERVAL, statuses.changed()).await;
        };
        outcome.unwrap_or_else(Status::into_http)
    }

    async fn destination(&self, path: &str, passed: u64) -> Result<Destination, String> {
        let own = self.manager.status();
        if own.role.holds_lease() {
            // An empty or inherited snapshot would pass for the truth: no partitions, no such port.
            let is_current =
                own.role != Role::TakingOver && self.manager.snapshot().subnet.fabric().node_count() > 0;
            let needs_none = ["/WatchEvents", "/GetHealth", "/RunSweep", "/Failover"]
                .iter()
                .any(|method| path.ends_with(method));
            return match is_current || needs_none {
                true => Ok(Destination::Here),
                false => Err(format!("{} has not finished its first look at the fabric", own.name)),
            };
        }
        let Some(leader) = own.leader.filter(|leader| leader.epoch.0 > passed && leader.name != own.name)
        else {
            let concerns: String = own.concerns.values().map(|concern| format!(" ({concern})")).collect();
            return Err(format!("there is no master, and {} is {}{concerns}", own.name, own.role));
        };
        let kept = self.kept(path).lock().as_mut().and_then(|kept| kept.lend(&leader));
        let connection = match kept {
            Some(connection) => connection,
            None => {
                let connection = connect(&leader.address, &self.credentials).await;
                let connection =
                    connection.map_err(|error| format!("the master is {}, but {error}", leader.name))?;
                let (to, since) = (leader.clone(), Instant::now());
                *self.kept(path).lock() = Some(Kept { to, since, calls: 1, connection: connection.clone() });
                connection
            }
        };
        Ok(Destination::There(leader, Box::new(connection)))
    }

    /// The call goes with this worker's credentials, its caller's role having been checked here.
    async fn send(
        &self,
        request: Request,
        leader: Leader,
        connection: Connection,
    ) -> Result<Response, Status> {
        let (mut head, body) = request.into_parts();
        let caller = head.extensions.get::<Caller>().and_then(|caller| caller.name.parse().ok());
        for own in [AUTHORIZATION.as_str(), HOST.as_str(), ORIGIN.as_str(), Caller::TENANT] {
            head.headers.remove(own);
        }
        if let Some(scope) = head.extensions.get::<Caller>().and_then(|caller| caller.scope.as_ref()) {
            let name =
                scope.tenant.parse().map_err(|_| Status::internal("the tenant's name fits no header"))?;
            head.headers.insert(Caller::TENANT, name);
        }
        head.headers
            .insert(Caller::FORWARDED, caller.ok_or_else(|| Status::internal("the call has no caller"))?);
        head.headers.insert(MEANT_FOR, leader.epoch.0.into());
        head.extensions.clear();
        let kept = self.kept(head.uri.path());
        let expects_a_new_master = head.uri.path() == FAILOVER;
        let replaced = async {
            let mut status = self.manager.watch_status();
            status.wait_for(|own| own.leader.as_ref() != Some(&leader)).await.map(drop).ok();
            // One that has made way passes the call on, and the answer may take as long as any other.
            let peers = RemotePeers::new(self.credentials.clone());
            while tokio::join!(timeout(GRACE, peers.probe(&leader.address)), sleep(GRACE))
                .0
                .is_ok_and(|it| it.is_ok())
            {}
        };
        let answer = tokio::select! {
            answer = connection.oneshot(http::Request::from_parts(head, tonic::body::Body::new(body))) => answer.ok(),
            () = replaced, if !expects_a_new_master => None,
        };
        let Some(response) = answer else {
            kept.lock().take();
            return Err(no_master(format_args!("the master {} did not answer", leader.name)));
        };
        match Status::from_header_map(response.headers()) {
            Some(refusal) if matches!(refusal.code(), Code::Unauthenticated | Code::PermissionDenied) => {
                kept.lock().take();
                let message = format!(
                    "the master {} refuses this worker: {}. Every worker must be an admin to the others",
                    leader.name,
                    refusal.message()
                );
                Err(status(Code::FailedPrecondition, "WORKER_REFUSED", message))
            }
            _ => Ok(response.into_response()),
        }
    }
}

/// A call that was forwarded goes on only to a later master, so it cannot circle between workers whose news is stale.
fn passed_epoch(headers: &http::HeaderMap) -> u64 {
    match headers.contains_key(Caller::FORWARDED) {
        true => {
            headers.get(MEANT_FOR).and_then(|epoch| epoch.to_str().ok()?.parse().ok()).unwrap_or(u64::MAX)
        }
        false => 0,
    }
}
