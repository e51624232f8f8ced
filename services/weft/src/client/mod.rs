//! The commands that call a worker's API.

mod change;
mod events;
mod fabric;
mod lids;
pub mod output;
mod partition;
mod port;
mod simulator;
mod status;
mod subnet;

use weft_api::Client;

pub use self::change::{describe_change, report_change};
use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Status(status::Command),
    #[command(flatten)]
    Fabric(fabric::Command),
    /// Show what happened: traps, topology changes, sweeps, mastership and operators' changes
    Events(events::Arguments),
    /// List LIDs, pin or release one, or export them for OpenSM
    Lids(lids::Arguments),
    #[command(flatten)]
    Port(port::Command),
    /// List, create and change partitions
    #[command(subcommand, after_help = partition::EXAMPLES)]
    Partition(partition::Command),
    #[command(flatten)]
    Subnet(subnet::Command),
    /// Pull cables and reboot nodes in a simulated fabric
    #[command(subcommand, after_help = simulator::EXAMPLES)]
    Sim(simulator::Command),
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Status(command) => command.run(global).await,
            Self::Fabric(command) => command.run(global).await,
            Self::Events(arguments) => arguments.run(global).await,
            Self::Lids(arguments) => arguments.run(global).await,
            Self::Port(command) => command.run(global).await,
            Self::Partition(command) => command.run(global).await,
            Self::Subnet(command) => command.run(global).await,
            Self::Sim(command) => command.run(global).await,
        }
    }
}

async fn connect(global: &Global) -> anyhow::Result<Client> {
    Ok(Client::new(global.connect().await?))
}

/// Calls a `List` method until its last page, and gathers the field `$items` of each.
macro_rules! all_pages {
    ($service:expr, $method:ident($request:expr).$items:ident) => {{
        let (mut service, mut request, mut items) = ($service, $request, Vec::new());
        loop {
            let page = service.$method(request.clone()).await?.into_inner();
            items.extend(page.$items);
            if page.next_page_token.is_empty() {
                break items;
            }
            request.page_token = page.next_page_token;
        }
    }};
}
use all_pages;
