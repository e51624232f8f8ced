//! `weft agent`: the MAD I/O layer of one management node.

use std::net::SocketAddr;

use anyhow::Context;
use futures::TryFutureExt;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use weft_port::{Agent, Clock, umad};
use weft_server::{Listener, Security};
use weft_sim::Simulator;

use crate::config::{FileArgs, PortArgs};
use crate::serve::stop_signal;
use crate::{Global, telemetry};

const EXAMPLES: &str = "\
Examples:
  weft agent --listen 127.0.0.1:7472
  weft agent --listen 0.0.0.0:7472 --access-file access --tls-cert agent.pem --tls-key agent.key
  weft agent --simulate tree-648

Workers attach with `weft serve --agent URL`. Each flag is also a key of the --config file.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hold this node's InfiniBand port for workers that run elsewhere
    #[command(after_help = EXAMPLES)]
    Agent(Box<Args>),
}

#[derive(clap::Args)]
#[group(id = "agent-settings")]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// The address at which workers attach
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7472")]
    listen: SocketAddr,
    /// Offer a port of a simulated fabric: a topology file, or a shape such as tree-648
    #[arg(long, value_name = "TOPOLOGY", conflicts_with_all = ["device", "port_number", "port_guid"])]
    simulate: Option<String>,
    #[command(flatten)]
    port: PortArgs,
    #[command(flatten)]
    security: Security,
    #[command(flatten)]
    telemetry: telemetry::Args,
}

impl Command {
    pub async fn run(self, _: &Global) -> anyhow::Result<()> {
        let Self::Agent(args) = self;
        args.run().await
    }
}

impl Args {
    /// The port is taken last, so that a mistake in any flag leaves the fabric untouched.
    async fn run(self) -> anyhow::Result<()> {
        let stop_asked = stop_signal()?;
        let fabric = self.simulate.as_deref().map(crate::client::load_topology).transpose()?;
        let host =
            std::fs::read_to_string("/proc/sys/kernel/hostname").context("cannot read the host name")?;
        let telemetry = self.telemetry.start("weft-agent", host.trim(), &self.security).await?;
        let listener = Listener::bind(self.listen, &self.security).await?;

        let mut routes = Routes::default();
        let adapter = match fabric {
            None => umad::open(&self.port.selector())?,
            Some(fabric) => {
                let simulator = Simulator::start(fabric, weft_sim::Options::default());
                routes = routes.add_service(weft_server::simulator_service(simulator.clone()));
                simulator.adapter(simulator.local())
            }
        };
        let agent = Agent::start(adapter, Clock::boot_time())?;
        let routes = routes.add_service(weft_server::agent::service(agent.clone()));
        tracing::info!(
            "Weft {} offers {} at {}",
            env!("CARGO_PKG_VERSION"),
            agent.identity(),
            listener.url()
        );

        let watched = agent.clone();
        crate::supervisor::announce(move || drop(watched.check()));
        let (stop, probed) = (CancellationToken::new(), agent.clone());
        let served = tokio::try_join!(
            listener.serve(routes, stop.clone()).err_into(),
            telemetry.run(move || probed.check().map_err(|error| error.to_string()), stop.clone()),
            async {
                // A failed adapter ends the process: its supervisor starts one that opens the port afresh.
                let failure = tokio::select! {
                    () = stop_asked => None,
                    failure = agent.ended() => Some(failure),
                };
                agent.stop();
                stop.cancel();
                anyhow::Ok(failure)
            },
        );
        agent.stop();
        let ((), (), failure) = served?;
        failure.map_or(Ok(()), |failure| Err(failure.into()))
    }
}
