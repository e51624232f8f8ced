//! A channel to one server, with TLS and a bearer token.

use std::error::Error;
use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// What a stream may hold unread. The connection has room for all of them, so one that stalls holds up no other.
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
const CONNECTION_WINDOW_BYTES: u32 = 512 * STREAM_WINDOW_BYTES;

/// What every generated client takes. Clones share one HTTP/2 connection, which is made again if it breaks.
pub type Connection = InterceptedService<Channel, Bearer>;

/// Adds the token, if there is one, to each call.
#[derive(Clone, Debug, Default)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

/// Why no connection was made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The URL is not one of HTTP or HTTPS.
    #[error("{0:?} is not a server's URL; write it like http://127.0.0.1:7471 or https://weft.example:7471")]
    Url(String),
    /// The token cannot be sent in a header.
    #[error("the token holds characters other than printable ASCII; check where it came from")]
    Token,
    /// The certificates or the key cannot be used.
    #[error("the TLS settings cannot be used: {0}; check that the files are PEM and that the key fits")]
    Tls(String),
    /// The server did not answer, or the TLS handshake failed.
    #[error("cannot reach {url}: {cause}; check that Weft listens there, and whether it uses https")]
    #[non_exhaustive]
    Unreachable {
        /// The server's URL.
        url: String,
        /// What the network or TLS reported.
        cause: String,
    },
}

/// The settings for a [`Connection`].
#[derive(Clone, Debug)]
pub struct Connector {
    endpoint: Endpoint,
    bearer: Bearer,
}

impl Connector {
    /// Starts from an `http://` or `https://` URL. The latter needs [`Connector::tls`] too.
    pub fn new(url: &str) -> Result<Self, ConnectError> {
        let endpoint = Endpoint::from_shared(url.to_owned())
            .ok()
            .filter(|endpoint| matches!(endpoint.uri().scheme_str(), Some("http" | "https")))
            .ok_or_else(|| ConnectError::Url(url.to_owned()))?
            .connect_timeout(CONNECT_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT);
        Ok(Self { endpoint, bearer: Bearer::default() })
    }

    /// Sends `token` with every call.
    pub fn token(mut self, token: &str) -> Result<Self, ConnectError> {
        let mut value: AsciiMetadataValue =
            format!("Bearer {token}").parse().map_err(|_| ConnectError::Token)?;
        value.set_sensitive(true);
        self.bearer = Bearer(Some(value));
        Ok(self)
    }

    /// Sets the authority to trust and, for mutual TLS, the certificate to show.
    pub fn tls(mut self, config: ClientTlsConfig) -> Result<Self, ConnectError> {
        let config = config.timeout(CONNECT_TIMEOUT);
        self.endpoint =
            self.endpoint.tls_config(config).map_err(|error| ConnectError::Tls(root_cause(&error)))?;
        Ok(self)
    }

    /// Connects now, so that an absent server is reported here.
    pub async fn connect(self) -> Result<Connection, ConnectError> {
        let channel = self.endpoint.connect().await.map_err(|error| ConnectError::Unreachable {
            url: self.endpoint.uri().to_string().trim_end_matches('/').to_owned(),
            cause: root_cause(&error),
        })?;
        Ok(InterceptedService::new(channel, self.bearer))
    }
}

/// The outer errors all say "transport error".
fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
