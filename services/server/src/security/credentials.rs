//! The calling side: what a client, or a worker, shows to a server.

use std::path::{Path, PathBuf};

use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use weft_api::{Connection, Connector};
use weft_fabric::text::{FileError, TextError, parse_file};

use super::{FILE_LIMIT_MEBIBYTES, SecurityError, tls};

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct Credentials {
    /// Trust an https server whose certificate this authority signed (PEM)
    #[arg(long, global = true, env = "WEFT_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// Show this certificate chain to the server (PEM)
    #[arg(long, global = true, env = "WEFT_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(long, global = true, env = "WEFT_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Expect this name in the server's certificate, and not the host of its URL
    #[arg(long, global = true, env = "WEFT_TLS_SERVER_NAME", value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// Send the token in this file to the server
    #[arg(long, global = true, env = "WEFT_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
}

impl Credentials {
    pub(super) fn certificate_and_key(&self) -> Result<Option<(&Path, &Path)>, SecurityError> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => Ok(Some((certificate, key))),
            (Some(_), None) => Err(SecurityError::Incomplete("--tls-cert", "--tls-key")),
            (None, Some(_)) => Err(SecurityError::Incomplete("--tls-key", "--tls-cert")),
            (None, None) => Ok(None),
        }
    }

    pub(super) fn token(&self) -> Result<Option<String>, FileError> {
        let parse = |text: &str| match text.split_whitespace().collect::<Vec<_>>()[..] {
            [token] => Ok(token.to_owned()),
            _ => Err(TextError::whole("is not one token; put the token alone in the file")),
        };
        self.token_file.as_ref().map(|path| parse_file(path, FILE_LIMIT_MEBIBYTES, parse)).transpose()
    }

    fn tls(&self) -> Result<ClientTlsConfig, SecurityError> {
        let authority = self.tls_ca.as_ref().ok_or(SecurityError::Incomplete("an https URL", "--tls-ca"))?;
        let mut config =
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(tls::certificates(authority)?.text));
        if let Some(name) = &self.tls_server_name {
            config = config.domain_name(name);
        }
        Ok(match self.certificate_and_key()? {
            Some((chain, key)) => config
                .identity(Identity::from_pem(tls::certificates(chain)?.text, tls::private_key(key)?.text)),
            None => config,
        })
    }
}

/// Connects to a worker or an agent. The files are read by each call, which is how rotated ones take effect.
pub async fn connect(url: &str, credentials: &Credentials) -> Result<Connection, SecurityError> {
    let mut connector = Connector::new(url)?;
    if url.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:")) {
        connector = connector.tls(credentials.tls()?)?;
    }
    if let Some(token) = credentials.token()? {
        connector = connector.token(&token)?;
    }
    Ok(connector.connect().await?)
}
