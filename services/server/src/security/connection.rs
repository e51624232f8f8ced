//! One accepted connection, from its first byte to its end.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use rustls::pki_types::UnixTime;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::callers::{Callers, Peer};
use super::guard::{Guard, Protocol};
use super::local::User;
use super::rotating::Rotating;
use super::seats::Place;
use super::tls::{self, ServerTls};

/// For the first byte or, with TLS, for the whole handshake.
const OPENING_TIMEOUT: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(10);
pub const STREAMS_PER_CONNECTION: u32 = 256;

pub struct Connection {
    pub address: SocketAddr,
    pub place: Place,
    pub guard: Arc<Guard>,
    pub stop: CancellationToken,
}

impl Connection {
    pub async fn serve(self, stream: TcpStream, tls: Option<Rotating<ServerTls>>) {
        stream.set_nodelay(true).ok();
        let user = matches!(self.guard.callers, Callers::Local { .. }).then(|| User::at_other_end(&stream));
        let peer = Peer { address: self.address, user, names: None };
        match tls {
            Some(tls) => self.serve_tls(stream, peer, tls).await,
            None if timeout(OPENING_TIMEOUT, stream.readable()).await.is_ok() => {
                self.speak(stream, peer).await
            }
            None => {}
        }
    }

    async fn serve_tls(self, stream: TcpStream, peer: Peer, mut tls: Rotating<ServerTls>) {
        let from = self.address.ip();
        let stream = match timeout(
            OPENING_TIMEOUT,
            TlsAcceptor::from(tls.get().config.clone()).accept(stream),
        )
        .await
        {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                return tracing::info!(%from, "refused a TLS handshake: {error}");
            }
            // A load balancer's probe hangs up without a word, which is no news.
            _ => return,
        };
        let (chain, shown) =
            (stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec(), UnixTime::now());
        let distrusted = async {
            tls.changed().await;
            while tls.get().still_trusts(&chain, shown) {
                tls.changed().await;
            }
        };
        tokio::select! {
            biased;
            () = distrusted => tracing::info!(%from, "closed a connection, since --tls-ca no longer covers its certificate"),
            () = self.speak(stream, Peer { names: chain.first().map(tls::names), ..peer }) => {}
        }
    }

    async fn speak(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, peer: Peer) {
        let Self { place, guard, stop, .. } = self;
        let mut builder = Builder::new(TokioExecutor::new());
        if guard.protocol() == Protocol::Grpc && !guard.has_console {
            builder = builder.http2_only();
        }
        // With a timer, HTTP/1 gives a request's headers 30 s.
        builder.http1().timer(TokioTimer::new());
        builder
            .http2()
            .timer(TokioTimer::new())
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .keep_alive_interval(PING_INTERVAL);

        let peer = Arc::new(peer);
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let (guard, peer, place) = (guard.clone(), peer.clone(), place.clone());
            async move { Ok::<_, Infallible>(guard.answer(peer, &place, request.map(Body::new)).await) }
        });
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}
