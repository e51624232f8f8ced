//! Certificates, tokens and access files for one test.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use weft_api::{Client, Connection};
use weft_server::Credentials;

pub const ADMIN: &str = "token-of-the-admin-ops";
pub const READER: &str = "token-of-the-reader-dash";

pub type Authority = CertifiedIssuer<'static, KeyPair>;

pub struct Secrets(TempDir);

impl Secrets {
    /// With the file `access`, which knows the two tokens and two certificates.
    pub fn new() -> Self {
        let secrets = Self(TempDir::new().unwrap());
        let callers = [
            &format!("admin ops token {ADMIN}"),
            &format!("reader dash token {READER}"),
            "admin worker.example certificate",
            "reader monitor.example certificate",
        ];
        secrets.write("access", &callers.join("\n"));
        secrets
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Replaces the file in one step, as Kubernetes does. Returns its path.
    pub fn write(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path("next"), text).unwrap();
        std::fs::rename(self.path("next"), self.path(name)).unwrap();
        self.path(name)
    }

    /// Writes `NAME.pem`.
    pub fn authority(&self, name: &str) -> Authority {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, name);
        let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        self.write(&format!("{name}.pem"), &authority.pem());
        authority
    }

    /// Writes `FILE.pem` and `FILE.key`, for `name` and for loopback.
    pub fn issue(&self, authority: &Authority, file: &str, name: &str) {
        let key = KeyPair::generate().unwrap();
        let parameters = CertificateParams::new([name.to_owned(), "127.0.0.1".to_owned()]).unwrap();
        self.write(&format!("{file}.pem"), &parameters.signed_by(&key, authority).unwrap().pem());
        self.write(&format!("{file}.key"), &key.serialize_pem());
    }

    /// The flags that trust `ca.pem` and show the certificate `file`.
    pub fn flags(&self, file: &str) -> [String; 3] {
        [("ca", "ca.pem".to_owned()), ("cert", format!("{file}.pem")), ("key", format!("{file}.key"))]
            .map(|(flag, name)| format!("--tls-{flag}={}", self.path(&name)))
    }

    pub fn access_flag(&self) -> String {
        format!("--access-file={}", self.path("access"))
    }

    /// Trusts `authority`, and shows a certificate, a token, both or neither.
    pub async fn connect(
        &self,
        url: &str,
        authority: &str,
        certificate: Option<&str>,
        token: Option<&str>,
    ) -> Option<Connection> {
        let file = |extension| certificate.map(|name| self.path(&format!("{name}.{extension}")).into());
        let credentials = Credentials {
            tls_ca: Some(self.path(&format!("{authority}.pem")).into()),
            tls_cert: file("pem"),
            tls_key: file("key"),
            token_file: token.map(|token| self.write("token", token).into()),
            ..Credentials::default()
        };
        weft_server::connect(&url.replace("http:", "https:"), &credentials).await.ok()
    }

    /// Waits for the server, whose certificate is of `ca.pem`.
    pub async fn client(&self, url: &str, certificate: Option<&str>, token: Option<&str>) -> Client {
        let connect = async || self.connect(url, "ca", certificate, token).await;
        Client::new(crate::support::eventually("a TLS connection", connect).await)
    }
}
