//! `weft serve`: puts a worker together from its settings, and runs it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::value_parser;
use futures::TryFutureExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Uri;
use weft_api::{ConnectError, Connector};
use weft_fabric::opensm::conf::MAX_OUTSTANDING;
use weft_fabric::opensm::{guid2lid, guid2mkey};
use weft_manager::{Concern, Config, Manager, Parts, Role, Status};
use weft_port::{PortSource, umad};
use weft_server::agent::RemoteAgents;
use weft_server::peer::{self, RemotePeers};
use weft_server::{Api, Listener, Security};
use weft_sim::Simulator;
use weft_store::{FileStore, MemoryStore, Store};

use super::signals::{reload_at, stop_signal};
use crate::client::load_topology;
use crate::config::{Configured, FileArgs, MonitorArgs, PolicyArgs, PortArgs, StoreArgs, duration_within};
use crate::supervisor;
use crate::telemetry;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    file: FileArgs,
    /// The address of the API, which other workers use too
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7471")]
    listen: SocketAddr,
    /// The URL at which other workers reach this one [default: that of --listen]
    #[arg(long, value_name = "URL")]
    advertise: Option<String>,
    /// Also serve the UFM REST calls for partitions, at this address
    #[arg(long, value_name = "ADDR")]
    ufm_listen: Option<SocketAddr>,
    /// This worker's name, unique in the cluster [default: that of its node]
    #[arg(long, value_name = "NAME", value_parser = name)]
    name: Option<String>,
    /// The machine that it runs on, for `weft failover --away-from` [default: the host name]
    #[arg(long, value_name = "NAME", value_parser = name)]
    node: Option<String>,
    /// Reach the fabric through the first of these agents that answers
    #[arg(long, value_name = "URL[,URL]", value_delimiter = ',', value_parser = url, conflicts_with_all = LOCAL_PORT)]
    agent: Vec<String>,
    /// Manage a simulated fabric: a topology file, a support bundle, or a shape such as tree-648
    #[arg(long, value_name = "TOPOLOGY", conflicts_with = "agent", conflicts_with_all = LOCAL_PORT)]
    simulate: Option<String>,
    /// Take the LIDs in this guid2lid file of OpenSM's, if the store has none yet
    #[arg(long, value_name = "FILE")]
    guid2lid: Option<PathBuf>,
    /// Also open ports with the keys in this guid2mkey file of another subnet manager's
    #[arg(long, value_name = "FILE", requires = "neighbors")]
    guid2mkey: Option<PathBuf>,
    /// The neighbors file beside it, which says whose key is needed behind each cable
    #[arg(long, value_name = "FILE", requires = "guid2mkey")]
    neighbors: Option<PathBuf>,
    /// Take over though opensm.conf enables virtual ports, of which Weft brings no new one up
    #[arg(long, alias = "force")]
    force_without_virtual_ports: bool,
    /// A ceiling on the SMPs in flight, beneath which the worker finds its own pace [default: 256]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=i64::from(MAX_OUTSTANDING)))]
    max_outstanding: Option<u16>,
    /// How long to wait for the answer to an SMP [default: 200ms]
    #[arg(long, value_name = "TIME", value_parser = duration_within("1ms", "1min"))]
    smp_timeout: Option<Duration>,
    /// How often to send an SMP again [default: 3]
    #[arg(long, value_name = "N")]
    smp_retries: Option<u8>,
    /// How often to ask each switch whether a port changed, in case a trap was lost [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = duration_within("100ms", "1day"))]
    sweep_interval: Option<Duration>,
    /// How often to read every port and table [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = duration_within("1s", "1year"))]
    full_sweep_interval: Option<Duration>,
    /// The length of a worker's lease in etcd. A frozen master is replaced after a quarter of it [default: 3s]
    #[arg(long, value_name = "TIME", value_parser = duration_within("1s", "1h"))]
    lease_ttl: Option<Duration>,
    /// Lead even if the store describes another fabric than the one that this worker is cabled to
    #[arg(long)]
    accept_other_fabric: bool,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    port: PortArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    monitor: MonitorArgs,
    #[command(flatten)]
    security: Security,
    #[command(flatten)]
    telemetry: telemetry::Args,
}

const LOCAL_PORT: [&str; 3] = ["device", "port_number", "port_guid"];

impl Serve {
    /// All that can be checked is checked before the store is opened or the port is taken.
    pub async fn run(self) -> anyhow::Result<()> {
        let (stop_asked, hangup) = (stop_signal()?, signal(SignalKind::hangup())?);
        let configured = self.policy.load()?;
        let mut config = self.config(&configured)?;
        let simulator = self.simulate.as_deref().map(simulate).transpose()?;
        let telemetry = self.telemetry.start("weft", &config.name, &self.security).await?;
        let mut security = self.security.clone();
        let advertised = self.advertise.as_ref().and_then(|url| url.parse::<Uri>().ok());
        security.allowed_host.extend(advertised.and_then(|url| url.host().map(str::to_owned)));
        let listener = Listener::bind(self.listen, &security).await?;
        let ufm = match self.ufm_listen {
            Some(address) => Some(Listener::bind(address, &security).await?),
            None => None,
        };
        config.address = self.advertised(&listener)?;

        let manager = self.start(config, &configured, simulator.as_ref()).await?;
        let version = env!("CARGO_PKG_VERSION");
        tracing::info!("Weft {version} serves its API and its console at {}", listener.url());
        configured.warnings().for_each(|warning| tracing::warn!("{warning}"));
        tokio::spawn(reload_at(hangup, manager.clone()));
        telemetry.observe(&manager);
        let watched = manager.clone();
        // It takes the locks that a deadlocked worker would hold.
        supervisor::announce(move || drop((watched.status(), watched.problems(), watched.smps_sent())));

        let stop = CancellationToken::new();
        let api = Api {
            manager: manager.clone(),
            credentials: self.security.credentials(),
            listener,
            ufm,
            simulator,
            store: self.store.place(),
            others: Routes::new(peer::service(manager.clone())),
        };
        let status = manager.watch_status();
        let served = tokio::try_join!(
            api.serve(stop.clone()).err_into(),
            telemetry.run(move || readiness(&status.borrow()), stop.clone()),
            async {
                tokio::select! {
                    () = stop_asked => tracing::info!("stopping"),
                    () = manager.stopped() => bail!("the worker failed, which is a fault in Weft; start it again"),
                }
                // The successor reads this worker's snapshot, so the listener outlives the handover.
                manager.shutdown().await;
                stop.cancel();
                Ok(())
            },
        );
        if served.is_err() {
            manager.shutdown().await;
        }
        served.map(drop)
    }

    fn config(&self, Configured { policy, opensm, .. }: &Configured) -> anyhow::Result<Config> {
        let node = self.node.clone().map_or_else(host_name, Ok)?;
        let mut config = Config::named(self.name.as_ref().unwrap_or(&node));
        config.node = node;
        config.policy = policy.clone();
        config.lids = self.guid2lid.as_deref().map(guid2lid::read).transpose()?.unwrap_or_default();
        config.foreign_keys =
            self.guid2mkey.as_deref().map(guid2mkey::read_keys).transpose()?.unwrap_or_default().into();
        config.foreign_neighbors =
            self.neighbors.as_deref().map(guid2mkey::read_neighbors).transpose()?.unwrap_or_default();
        config.lease = self.lease_ttl.unwrap_or(config.lease);
        config.accept_other_fabric = self.accept_other_fabric;
        self.monitor.configure(&mut config, self.store.state_dir.as_deref());
        let Config { limits, timing, .. } = &mut config;
        limits.outstanding =
            self.max_outstanding.or(opensm.max_outstanding).map_or(limits.outstanding, usize::from);
        limits.timeout = self.smp_timeout.or(opensm.smp_timeout).unwrap_or(limits.timeout);
        limits.retries = self.smp_retries.or(opensm.smp_retries).unwrap_or(limits.retries);
        timing.light_sweep = self.sweep_interval.or(opensm.sweep_interval).unwrap_or(timing.light_sweep);
        timing.full_sweep = self.full_sweep_interval.unwrap_or(timing.full_sweep);
        Ok(config)
    }

    fn advertised(&self, listener: &Listener) -> anyhow::Result<String> {
        let has_peers = !self.store.etcd.is_empty();
        if self.advertise.is_none() && has_peers && self.listen.ip().is_unspecified() {
            bail!("other workers cannot reach {}; give this one's URL with --advertise", listener.url());
        }
        let url = self.advertise.clone().unwrap_or_else(|| listener.url());
        Connector::new(&url).context("--advertise")?;
        Ok(url)
    }

    fn ports(&self, configured: &Configured, simulator: Option<&Simulator>) -> Arc<dyn PortSource> {
        if let Some(simulator) = simulator {
            return Arc::new(simulator.source(simulator.local()));
        }
        if !self.agent.is_empty() {
            return Arc::new(RemoteAgents::new(self.agent.clone(), self.security.credentials()));
        }
        let mut selector = self.port.selector();
        if selector == umad::Selector::default() {
            selector.guid = configured.opensm.port_guid;
        }
        Arc::new(umad::source(selector))
    }

    async fn start(
        &self,
        config: Config,
        configured: &Configured,
        simulator: Option<&Simulator>,
    ) -> anyhow::Result<Manager> {
        let new_directory = self.store.state_dir.as_ref().filter(|directory| !directory.exists());
        let store: Arc<dyn Store> = match self.simulate {
            Some(_) if !self.store.is_given() => Arc::new(MemoryStore::new()),
            _ => self.store.open()?,
        };
        let peers = Arc::new(RemotePeers::new(self.security.credentials()));
        let started = async {
            let needs_force = configured.opensm.enables_virtual_ports() && !self.force_without_virtual_ports;
            if needs_force && !matches!(weft_store::load_policy(&*store).await, Ok(Some(_))) {
                bail!(
                    "opensm.conf enables virtual ports. Under Weft the running ones keep their LIDs, but no other comes \
                     up or gets a partition. If you use none, or accept that, add --force-without-virtual-ports"
                );
            }
            Ok(Manager::start(config, Parts { store, ports: self.ports(configured, simulator), peers }).await?)
        }
        .await;
        if let (Err(_), Some(directory)) = (&started, new_directory) {
            std::fs::remove_file(directory.join(FileStore::NAME))
                .and_then(|()| std::fs::remove_dir(directory))
                .ok();
        }
        started
    }
}

fn simulate(topology: &str) -> anyhow::Result<Simulator> {
    Ok(Simulator::start(load_topology(topology)?, weft_sim::Options::default()))
}

/// A master is ready whatever troubles it, since it is the one to ask about them.
fn readiness(status: &Status) -> Result<(), String> {
    let bars = |concern: &Concern| !matches!(concern, Concern::ColdStandby | Concern::OtherManager);
    match (status.role, status.concerns.iter().find(|(concern, _)| bars(concern))) {
        (Role::Master, _) => Ok(()),
        // Anyone may ask, so the answer names no address or port.
        (role, Some((concern, _))) => Err(format!("{role}, with a concern: {concern:?}")),
        (role @ (Role::Offline | Role::Fenced), None) => Err(role.to_string()),
        _ => Ok(()),
    }
}

fn url(text: &str) -> Result<String, ConnectError> {
    Connector::new(text.trim()).map(|_| text.trim().to_owned())
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    (is_plain && (1..=253).contains(&text.len()))
        .then(|| text.to_owned())
        .ok_or("expected up to 253 letters, digits, dots, dashes and underscores")
}

fn host_name() -> anyhow::Result<String> {
    let text = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    name(text.trim()).ok().context("this machine has no usable host name; give one with --node")
}
