//! A socket that serves gRPC or HTTP under a `Security`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::{Stream, StreamExt};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;
use weft_fabric::text::parse_file;

use super::access::Access;
use super::guard::{Guard, Protocol, Rule, grpc_rule};
use super::{FILE_LIMIT_MEBIBYTES, Security, SecurityError, rotating, tls};

const HANDSHAKES: usize = 512;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const STREAMS_PER_CONNECTION: u32 = 256;
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// How long calls in flight get to finish at a stop. Open streams would otherwise hold it for ever.
const GRACE: Duration = Duration::from_millis(500);

pub struct Listener {
    /// Not yet tied to a runtime, since it may be served on another.
    socket: std::net::TcpListener,
    address: SocketAddr,
    tls: Option<Arc<ArcSwap<ServerConfig>>>,
    access: Option<Arc<ArcSwap<Access>>>,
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
        let access = security.access_file.clone().map(|path| {
            rotating::follow(vec![path.clone()], move || {
                parse_file(&path, FILE_LIMIT_MEBIBYTES, Access::parse)
            })
        });
        let access = access.transpose()?;
        if !is_local && access.is_some() && tls.is_none() {
            tracing::warn!(%address, "tokens reach this listener unencrypted; give --tls-cert and --tls-key");
        }
        let failed = |cause| SecurityError::Bind { address, cause };
        let socket = TcpListener::bind(address).await.and_then(TcpListener::into_std).map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket, tls, access })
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
        let Self { socket, address, tls, access } = self;
        let socket = TcpListener::from_std(socket).map_err(|cause| SecurityError::Bind { address, cause })?;
        let guard =
            axum::middleware::from_fn_with_state(Guard::new(access, protocol, rule), Guard::intercept);
        let routes = Routes::from(router.layer(guard)).prepare();
        let server = Server::builder()
            .accept_http1(protocol == Protocol::Http)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(PING_INTERVAL));
        let serving = async {
            match tls {
                Some(config) => {
                    let incoming = handshakes(connections(socket), config).map(Ok::<_, Infallible>);
                    server.serve_with_incoming_shutdown(routes, incoming, stop.cancelled()).await
                }
                None => {
                    let incoming = connections(socket).map(Ok::<_, Infallible>);
                    server.serve_with_incoming_shutdown(routes, incoming, stop.cancelled()).await
                }
            }
        };
        tokio::select! {
            served = serving => served.map_err(|cause| SecurityError::Serve { address, cause }),
            () = async { stop.cancelled().await; sleep(GRACE).await } => Ok(()),
        }
    }
}

fn follow_certificates(security: &Security) -> Result<Option<Arc<ArcSwap<ServerConfig>>>, SecurityError> {
    let (authority, require) = (security.tls_ca.clone(), security.require_client_cert);
    if require && (authority.is_none() || security.tls_cert.is_none()) {
        return Err(SecurityError::Incomplete("--require-client-cert", "--tls-ca with --tls-cert"));
    }
    let credentials = security.credentials();
    let Some((chain, key)) = credentials.certificate_and_key()? else { return Ok(None) };
    let (chain, key) = (chain.to_owned(), key.to_owned());
    let paths = [chain.clone(), key.clone()].into_iter().chain(authority.clone()).collect();
    Ok(Some(rotating::follow(paths, move || {
        tls::server_config(&chain, &key, authority.as_deref(), require)
    })?))
}

/// axum's `accept` backs off when descriptors run out, where tonic's would spin.
fn connections(socket: TcpListener) -> impl Stream<Item = TcpStream> {
    futures::stream::unfold(socket, |mut socket| async {
        let (stream, _) = axum::serve::Listener::accept(&mut socket).await;
        stream.set_nodelay(true).ok();
        Some((stream, socket))
    })
}

fn handshakes(
    connections: impl Stream<Item = TcpStream>,
    config: Arc<ArcSwap<ServerConfig>>,
) -> impl Stream<Item = TlsStream<TcpStream>> {
    connections
        .map(move |stream| timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(config.load_full()).accept(stream)))
        .buffer_unordered(HANDSHAKES)
        .filter_map(|outcome| {
            // A load balancer's probe hangs up without a word, which is no news.
            let logged = |error: &std::io::Error| {
                if error.kind() == std::io::ErrorKind::InvalidData {
                    tracing::info!("refused a TLS handshake: {error}");
                }
            };
            std::future::ready(outcome.ok().and_then(|shaken| shaken.inspect_err(logged).ok()))
        })
}
