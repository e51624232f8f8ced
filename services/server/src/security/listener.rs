//! A socket that serves gRPC or HTTP under a `Security`.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use weft_fabric::text::parse_file;

use super::access::Access;
use super::browser::BrowserCheck;
use super::callers::Callers;
use super::connection::Connection;
use super::guard::{Guard, Protocol, Rule, Witness, grpc_rule};
use super::local::User;
use super::rotating::{self, Rotating};
use super::seats::{Seats, connection_limit};
use super::tls::{self, ServerTls};
use super::{FILE_LIMIT_MEBIBYTES, Security, SecurityError};

/// How long calls in flight get to finish at a stop. Open streams would otherwise hold it for ever.
const GRACE: Duration = Duration::from_millis(500);

pub struct Listener {
    /// Not yet tied to a runtime, since it may be served on another.
    socket: std::net::TcpListener,
    address: SocketAddr,
    tls: Option<Rotating<ServerTls>>,
    callers: Callers,
    host_names: Vec<String>,
    witness: Option<Witness>,
    has_console: bool,
}

impl Listener {
    /// Reads every file of `security` and takes the address, so that mistakes show before anything else starts.
    pub async fn bind(address: SocketAddr, security: &Security) -> Result<Self, SecurityError> {
        let is_local = address.ip().to_canonical().is_loopback();
        if !is_local && security.access_file.is_none() && !security.allow_unauthenticated {
            return Err(SecurityError::Exposed(address));
        }
        security.credentials().token()?;
        let tls = follow_certificates(security)?;
        let access = security.access_file.as_deref().map(follow_access).transpose()?;
        if !is_local && access.is_some() && tls.is_none() {
            tracing::warn!(%address, "tokens reach this listener unencrypted; give --tls-cert and --tls-key");
        }
        let failed = |cause| SecurityError::Bind { address, cause };
        let socket = TcpListener::bind(address).await.and_then(TcpListener::into_std).map_err(failed)?;
        let callers = match access {
            Some(access) => Callers::Listed(access),
            None if is_local => Callers::Local { own: User::who_made(&socket).map_err(failed)? },
            None => Callers::Anyone,
        };
        let mut host_names = security.allowed_host.clone();
        host_names
            .extend(std::fs::read_to_string("/proc/sys/kernel/hostname").map(|name| name.trim().to_owned()));
        Ok(Self {
            address: socket.local_addr().map_err(failed)?,
            socket,
            tls,
            callers,
            host_names,
            witness: None,
            has_console: false,
        })
    }

    pub(crate) fn with_witness(self, witness: Witness) -> Self {
        Self { witness: Some(witness), ..self }
    }

    /// Also serves the console's files, and gRPC in the form that browsers can speak.
    pub(crate) fn with_console(self) -> Self {
        Self { has_console: true, ..self }
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves gRPC until `stop`. Health checks are open, reads of `weft.v1` need a reader, and all else an admin.
    pub async fn serve(self, routes: Routes, stop: CancellationToken) -> Result<(), SecurityError> {
        self.run(routes.into_axum_router(), Protocol::Grpc, grpc_rule, stop).await
    }

    /// Serves HTTP until `stop`. `rule` gives the role that a method and path need, or `None` to admit anyone.
    pub async fn serve_http(
        self,
        router: axum::Router,
        rule: Rule,
        stop: CancellationToken,
    ) -> Result<(), SecurityError> {
        self.run(router, Protocol::Http, rule, stop).await
    }

    async fn run(
        self,
        router: axum::Router,
        protocol: Protocol,
        rule: Rule,
        stop: CancellationToken,
    ) -> Result<(), SecurityError> {
        let Self { socket, address, tls, callers, host_names, witness, has_console } = self;
        let mut socket =
            TcpListener::from_std(socket).map_err(|cause| SecurityError::Bind { address, cause })?;
        // Under a page's own name, a browser accepts no certificate of ours and sends no password for us.
        let takes_any_host = tls.is_some() || matches!(callers, Callers::Listed(_));
        let scheme = if tls.is_some() { "https" } else { "http" };
        let browsers = BrowserCheck {
            protocol,
            scheme,
            hosts: (!takes_any_host).then_some(host_names),
            spares_http2: matches!((&callers, protocol), (Callers::Anyone, Protocol::Grpc)),
        };
        let guard = Arc::new(Guard::new(callers, browsers, rule, router, witness, has_console));

        let (seats, mut open) = (Seats::default(), JoinSet::new());
        let accepting = async {
            loop {
                // axum's `accept` backs off when descriptors run out.
                let (stream, address) = axum::serve::Listener::accept(&mut socket).await;
                let seat = seats.take(address.ip(), connection_limit()).await;
                let connection = Connection {
                    address,
                    place: seat.place.clone(),
                    guard: guard.clone(),
                    stop: stop.clone(),
                };
                let served = connection.serve(stream, tls.clone());
                open.spawn(async move { seat.evicted.run_until_cancelled(served).await });
                // An evicted connection closes its descriptor before the next one is accepted.
                tokio::task::yield_now().await;
                while open.try_join_next().is_some() {}
            }
        };
        stop.run_until_cancelled(accepting).await;
        drop(socket);
        tokio::time::timeout(GRACE, async { while open.join_next().await.is_some() {} }).await.ok();
        Ok(())
    }
}

fn follow_access(path: &Path) -> Result<Rotating<Access>, SecurityError> {
    let file = path.to_owned();
    let access =
        rotating::follow(vec![file.clone()], move || parse_file(&file, FILE_LIMIT_MEBIBYTES, Access::parse))?;
    access.get().check_for_callers().map_err(|error| error.in_file(path))?;
    Ok(access)
}

fn follow_certificates(security: &Security) -> Result<Option<Rotating<ServerTls>>, SecurityError> {
    let (authority, require) = (security.tls_ca.clone(), security.require_client_cert);
    if require && (authority.is_none() || security.tls_cert.is_none()) {
        return Err(SecurityError::Incomplete("--require-client-cert", "--tls-ca with --tls-cert"));
    }
    let credentials = security.credentials();
    let Some((chain, key)) = credentials.certificate_and_key()? else { return Ok(None) };
    let (chain, key) = (chain.to_owned(), key.to_owned());
    let paths = [chain.clone(), key.clone()].into_iter().chain(authority.clone()).collect();
    Ok(Some(rotating::follow(paths, move || tls::server(&chain, &key, authority.as_deref(), require))?))
}
