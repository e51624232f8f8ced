//! Where etcd is, and how to be let in.

use std::path::{Path, PathBuf};
use std::time::Duration;

use etcd_client::{Certificate, ConnectOptions, Identity, TlsOptions};
use tonic::transport::{Endpoint, Uri};

use crate::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// etcd hangs up on a client that pings more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(6);

/// The files are read for each new connection, so renewed ones need no restart.
#[derive(Clone, Debug)]
pub struct EtcdConfig {
    /// `http://HOST:PORT` or `https://HOST:PORT`, one for each member.
    pub endpoints: Vec<String>,
    /// Workers with the same name manage one subnet. Its keys are under `/weft/NAME/`.
    pub subnet: String,
    /// The authority that signed etcd's certificates, in PEM. `https` needs it.
    pub ca_file: Option<PathBuf>,
    /// This client's certificate and its private key, in PEM.
    pub identity_files: Option<(PathBuf, PathBuf)>,
    /// A user's name, and the file with the password.
    pub user: Option<(String, PathBuf)>,
}

impl EtcdConfig {
    pub fn new(endpoints: Vec<String>) -> Self {
        Self { endpoints, subnet: "default".into(), ca_file: None, identity_files: None, user: None }
    }

    pub(super) fn check(&self) -> Result<()> {
        let plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        if !(1..=63).contains(&self.subnet.len()) || !self.subnet.chars().all(plain) {
            return refuse(format!(
                "{:?} cannot name a subnet; use up to 63 letters, digits, dots, dashes and underscores",
                self.subnet
            ));
        }
        if self.endpoints.is_empty() {
            return refuse("no etcd endpoint is given; list its members' client URLs".into());
        }
        self.endpoints.iter().try_for_each(|endpoint| self.options(endpoint).map(drop))
    }

    pub(super) fn options(&self, endpoint: &str) -> Result<ConnectOptions> {
        if endpoint.contains('@') {
            return refuse(
                "an etcd URL cannot hold a user; give the user and a password file instead".into(),
            );
        }
        let uri = endpoint.parse::<Uri>().ok().filter(|uri| uri.path() == "/" && uri.port().is_some());
        let mut options = ConnectOptions::new()
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_keep_alive(PING_INTERVAL, CONNECT_TIMEOUT)
            .with_keep_alive_while_idle(false)
            .with_require_leader(true);
        match (endpoint.split_once("://").zip(uri), &self.ca_file) {
            (Some((("http", _), _)), None) if self.identity_files.is_none() => {}
            (Some((("http", _), _)), _) => {
                return refuse(format!("certificates are given, but {endpoint} has no TLS; write https://"));
            }
            (Some((("https", _), uri)), Some(ca_file)) => options = options.with_tls(self.tls(uri, ca_file)?),
            (Some((("https", _), _)), None) => {
                return refuse(format!("{endpoint} uses TLS; give the certificate of etcd's authority"));
            }
            _ => return refuse(format!("{endpoint:?} is no etcd URL; write it like http://10.0.0.1:2379")),
        }
        if let Some((name, password_file)) = &self.user {
            let password = read(password_file)?;
            options = options.with_user(name, password.trim());
        }
        Ok(options)
    }

    fn tls(&self, uri: Uri, ca_file: &Path) -> Result<TlsOptions> {
        let mut tls =
            TlsOptions::new().ca_certificate(Certificate::from_pem(read_pem(ca_file, "CERTIFICATE")?));
        if let Some((certificate, key)) = &self.identity_files {
            tls = tls.identity(Identity::from_pem(
                read_pem(certificate, "CERTIFICATE")?,
                read_pem(key, "PRIVATE KEY")?,
            ));
        }
        match Endpoint::from(uri).tls_config(tls.clone()) {
            Ok(_) => Ok(tls),
            Err(error) => refuse(format!(
                "the certificates for etcd cannot be used ({}); check that the key is the certificate's",
                super::endpoints::root_cause(&error)
            )),
        }
    }
}

fn refuse<T>(cause: String) -> Result<T> {
    Err(StoreError::Refused(cause))
}

fn read(path: &Path) -> Result<String> {
    weft_fabric::text::parse_file(path, 1, |text| Ok(text.to_owned()))
        .or_else(|error| refuse(error.to_string()))
}

fn read_pem(path: &Path, kind: &str) -> Result<String> {
    let text = read(path)?;
    if text.contains(&format!("{kind}-----")) {
        return Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect());
    }
    refuse(format!("{} holds no {}; give a PEM file with one", path.display(), kind.to_lowercase()))
}
