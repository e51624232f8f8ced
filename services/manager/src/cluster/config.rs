//! A worker's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use weft_fabric::{LidMap, Policy};
use weft_mad::{Exit, MKey, PortGuid};
use weft_port::Limits;

use crate::values::events::Retention;
use crate::values::{Monitoring, Timing};

#[derive(Clone)]
pub struct Config {
    /// Unique in the cluster.
    pub name: String,
    /// The machine that it runs on.
    pub node: String,
    /// The URL at which other workers reach it.
    pub address: String,
    /// From files and flags. It seeds an empty store, and replaces an embedded store's at start.
    pub policy: Policy,
    /// From guid2lid. It seeds an empty store.
    pub lids: LidMap,
    /// From guid2mkey: the M_Keys that another subnet manager has left in the ports.
    pub foreign_keys: Arc<BTreeMap<PortGuid, MKey>>,
    /// From the neighbors file that goes with it.
    pub foreign_neighbors: BTreeMap<Exit, PortGuid>,
    pub limits: Limits,
    /// A frozen master holds up its backers for a quarter of it. The store may grant more.
    pub lease: Duration,
    /// Lead though the store describes another fabric.
    pub accept_other_fabric: bool,
    pub timing: Timing,
    pub monitoring: Monitoring,
    pub retention: Retention,
    /// Without it, the history is only in the memory of the workers.
    pub history_directory: Option<PathBuf>,
}

impl Config {
    pub const DEFAULT_LEASE: Duration = Duration::from_secs(3);

    pub(crate) fn renewal_interval(&self) -> Duration {
        self.lease / 6
    }

    /// Its name serves as its node and address too.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            node: name.to_owned(),
            address: name.to_owned(),
            policy: Policy::default(),
            lids: LidMap::new(),
            foreign_keys: Arc::default(),
            foreign_neighbors: BTreeMap::new(),
            limits: Limits::default(),
            lease: Self::DEFAULT_LEASE,
            accept_other_fabric: false,
            timing: Timing::default(),
            monitoring: Monitoring::default(),
            retention: Retention::default(),
            history_directory: None,
        }
    }
}
