//! Who may call a listener, and how this process proves itself to others.

mod access;
mod body;
mod browser;
mod callers;
mod connection;
mod credentials;
mod guard;
mod listener;
mod local;
mod rotating;
mod scope;
mod seats;
mod tls;

use std::net::SocketAddr;
use std::path::PathBuf;

use weft_fabric::text::FileError;

pub use self::access::{Caller, Role};
pub(crate) use self::connection::STREAMS_PER_CONNECTION;
pub use self::credentials::{Credentials, connect};
pub(crate) use self::guard::{Witness, grpc_rule};
pub use self::listener::Listener;
pub(crate) use self::scope::{Scope, admits_tenants};

/// The most that a certificate, key, token or access file may hold.
const FILE_LIMIT_MEBIBYTES: u64 = 1;

/// The protection of a worker's or an agent's listeners and of its own calls.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Security")]
pub struct Security {
    /// Serve TLS with this certificate chain (PEM), and show it to workers and agents
    #[arg(long, env = "WEFT_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(long, env = "WEFT_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Trust the certificates of clients, workers and agents that this authority signed (PEM)
    #[arg(long, env = "WEFT_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// Expect this name in the certificates of workers and agents, and not the host of their URLs
    #[arg(long, env = "WEFT_TLS_SERVER_NAME", value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// Send the token in this file to workers and agents
    #[arg(long, env = "WEFT_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Admit only the callers in this file, each as a reader or an admin [default: local users; root and this
    /// process's user are admins]
    #[arg(long, env = "WEFT_ACCESS_FILE", value_name = "FILE")]
    pub access_file: Option<PathBuf>,
    /// Refuse connections that show no certificate signed by --tls-ca
    #[arg(long, env = "WEFT_REQUIRE_CLIENT_CERT")]
    pub require_client_cert: bool,
    /// Listen beyond loopback without --access-file, so that anyone who connects is an admin
    #[arg(long, env = "WEFT_ALLOW_UNAUTHENTICATED")]
    pub allow_unauthenticated: bool,
    /// Without TLS and --access-file, answer to these names as well as to addresses, localhost and the host name
    #[arg(long, env = "WEFT_ALLOWED_HOST", value_name = "NAME[,NAME]", value_delimiter = ',', value_parser = host)]
    pub allowed_host: Vec<String>,
}

fn host(text: &str) -> Result<String, &'static str> {
    let name = text.trim().trim_end_matches('.');
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    (is_plain && !name.is_empty())
        .then(|| name.to_owned())
        .ok_or("expected a name like sm-1.example, with no port")
}

impl Security {
    pub fn credentials(&self) -> Credentials {
        let Self { tls_cert, tls_key, tls_ca, tls_server_name, token_file, .. } = self.clone();
        Credentials { tls_cert, tls_key, tls_ca, tls_server_name, token_file }
    }

    /// The scheme of the URLs by which others reach these listeners.
    pub fn scheme(&self) -> &'static str {
        if self.tls_cert.is_some() { "https" } else { "http" }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SecurityError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Connect(#[from] weft_api::ConnectError),
    #[error("{0} needs {1}; give that too")]
    Incomplete(&'static str, &'static str),
    #[error(
        "anyone who reaches {0} could control the fabric; give --access-file, listen on loopback, or accept \
         that with --allow-unauthenticated"
    )]
    Exposed(SocketAddr),
    #[error("cannot listen on {address}: {cause}; choose another address, or stop what holds this one")]
    Bind { address: SocketAddr, cause: std::io::Error },
    #[error("cannot start the API's threads: {0}; raise the limit on processes or open files")]
    Threads(std::io::Error),
}
