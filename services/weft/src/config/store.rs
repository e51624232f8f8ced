//! Where the subnet's state is kept.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use weft_store::{EtcdConfig, EtcdStore, FileStore, Store};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreArgs {
    /// Keep the state in this directory, for a single worker
    #[arg(long, value_name = "DIR", conflicts_with = "etcd")]
    pub state_dir: Option<PathBuf>,
    /// Keep the state in etcd, shared by workers that stand in for each other
    #[arg(long, value_name = "URL[,URL]", value_delimiter = ',')]
    pub etcd: Vec<String>,
    /// The subnet's name, which keeps several apart in one etcd
    #[arg(long, value_name = "NAME", default_value = "default")]
    pub subnet: String,
    /// Trust an etcd whose certificate this authority signed (PEM)
    #[arg(long, value_name = "FILE")]
    pub etcd_ca: Option<PathBuf>,
    /// Show this certificate to etcd (PEM)
    #[arg(long, value_name = "FILE")]
    pub etcd_cert: Option<PathBuf>,
    /// That certificate's private key (PEM)
    #[arg(long, value_name = "FILE")]
    pub etcd_key: Option<PathBuf>,
    /// Log in to etcd as this user
    #[arg(long, value_name = "NAME")]
    pub etcd_user: Option<String>,
    /// A file with that user's password
    #[arg(long, value_name = "FILE")]
    pub etcd_password_file: Option<PathBuf>,
}

impl StoreArgs {
    pub fn is_given(&self) -> bool {
        self.state_dir.is_some() || !self.etcd.is_empty()
    }

    /// For any reader, so without a name or password that a URL may hold.
    pub fn place(&self) -> String {
        let hosts = Vec::from_iter(self.etcd.iter().filter_map(|url| url.trim().rsplit('@').next()));
        match &self.state_dir {
            Some(directory) => directory.display().to_string(),
            None if hosts.is_empty() => String::new(),
            None => format!("etcd at {}", hosts.join(", ")),
        }
    }

    /// It does not wait for etcd to answer.
    pub fn open(&self) -> anyhow::Result<Arc<dyn Store>> {
        if let Some(directory) = &self.state_dir {
            return Ok(Arc::new(FileStore::open(directory)?));
        }
        if self.etcd.is_empty() {
            bail!("no store is given; use --state-dir DIR for one worker, or --etcd URL for several");
        }
        Ok(Arc::new(EtcdStore::open(EtcdConfig {
            endpoints: self.etcd.iter().map(|url| url.trim().to_owned()).collect(),
            subnet: self.subnet.clone(),
            ca_file: self.etcd_ca.clone(),
            identity_files: both(&self.etcd_cert, &self.etcd_key, "--etcd-cert and --etcd-key")?,
            user: both(&self.etcd_user, &self.etcd_password_file, "--etcd-user and --etcd-password-file")?,
        })?))
    }
}

/// Not clap's `requires`, since one of the two may come from the file.
fn both<A: Clone, B: Clone>(
    one: &Option<A>,
    other: &Option<B>,
    flags: &str,
) -> anyhow::Result<Option<(A, B)>> {
    if one.is_some() != other.is_some() {
        bail!("{flags} go together; give both");
    }
    Ok(one.clone().zip(other.clone()))
}
