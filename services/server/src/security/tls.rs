//! Certificates and keys, from files to a TLS configuration.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use weft_fabric::text::{FileError, TextError, parse_file};

use super::FILE_LIMIT_MEBIBYTES;

pub struct Pem<T> {
    pub text: String,
    pub content: T,
}

fn read<T>(path: &Path, what: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Result<Pem<T>, FileError> {
    parse_file(path, FILE_LIMIT_MEBIBYTES, |text| {
        let text: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
        // The parser's own message may quote a line of the key.
        let content = parse(text.as_bytes()).ok_or_else(|| {
            TextError::whole(format!("holds no {what} in PEM; check that it is the right file"))
        })?;
        Ok(Pem { text, content })
    })
}

pub fn certificates(path: &Path) -> Result<Pem<Vec<CertificateDer<'static>>>, FileError> {
    read(path, "certificate", |text| {
        CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty())
    })
}

pub fn private_key(path: &Path) -> Result<Pem<PrivateKeyDer<'static>>, FileError> {
    read(path, "unencrypted private key", |text| PrivateKeyDer::from_pem_slice(text).ok())
}

pub struct ServerTls {
    pub config: Arc<ServerConfig>,
    verifier: Arc<dyn ClientCertVerifier>,
}

impl ServerTls {
    /// Whether the authorities of now would have taken the chain that a client showed at `then`.
    pub fn still_trusts(&self, chain: &[CertificateDer<'_>], then: UnixTime) -> bool {
        chain
            .split_first()
            .is_none_or(|(own, rest)| self.verifier.verify_client_cert(own, rest, then).is_ok())
    }
}

pub fn server(
    chain: &Path,
    key: &Path,
    authority: Option<&Path>,
    require_client_cert: bool,
) -> Result<ServerTls, FileError> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but tonic and etcd-client use it too"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = match authority {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let mut roots = RootCertStore::empty();
            for certificate in certificates(path)?.content {
                roots.add(certificate).map_err(unusable(path))?;
            }
            let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            let builder = if require_client_cert { builder } else { builder.allow_unauthenticated() };
            builder.build().map_err(unusable(path))?
        }
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_client_cert_verifier(verifier.clone())
        .with_single_cert(certificates(chain)?.content, private_key(key)?.content)
        .map_err(unusable(chain))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(ServerTls { config: Arc::new(config), verifier })
}

fn unusable<E: Display>(path: &Path) -> impl Fn(E) -> FileError {
    move |error| {
        TextError::whole(format!("cannot be used: {error}; check the certificate and its key")).in_file(path)
    }
}

/// The DNS names and URIs for which a certificate was issued.
pub fn names(certificate: &CertificateDer<'_>) -> Vec<String> {
    webpki::EndEntityCert::try_from(certificate)
        .map(|parsed| parsed.valid_dns_names().chain(parsed.valid_uri_names()).map(str::to_owned).collect())
        .unwrap_or_default()
}
