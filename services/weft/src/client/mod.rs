//! The commands that call a worker's API.

mod bundle;
mod change;
mod counters;
mod events;
mod expected;
mod fabric;
mod health;
mod hosts;
mod isolation;
mod keys;
mod lids;
pub mod output;
mod partition;
mod partition_file;
mod port;
mod simulator;
mod status;
mod subnet;

use weft_api::{Client, ConnectError};
use weft_server::SecurityError;

pub use self::bundle::load_topology;
pub use self::change::{describe_change, report_change, require_applied};
use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Status(status::Command),
    #[command(flatten)]
    Fabric(fabric::Command),
    #[command(flatten)]
    Hosts(hosts::Command),
    /// Rank the ports by their errors, congestion and traffic, or show one port's counters
    Counters(counters::Arguments),
    #[command(flatten)]
    Expected(expected::Command),
    /// Write one file with what someone else needs to diagnose the fabric, and no key or token
    SupportBundle(bundle::Arguments),
    /// Show what happened: traps, topology changes, sweeps, mastership and operators' changes
    Events(events::Arguments),
    /// Show the M_Key, SM_Key and SA_Key; only an admin may
    #[command(after_help = keys::EXAMPLES)]
    Keys(keys::Arguments),
    /// List LIDs, pin or release one, or export them for OpenSM
    Lids(lids::Arguments),
    #[command(flatten)]
    Port(port::Command),
    /// List, create and change partitions
    #[command(subcommand, after_help = partition::EXAMPLES)]
    Partition(partition::Command),
    /// Prove from the ports' tables that nobody outside a partition can reach its members
    Isolation(isolation::Arguments),
    #[command(flatten)]
    Subnet(subnet::Command),
    /// Pull and degrade cables, and reboot nodes in a simulated fabric
    #[command(subcommand, after_help = simulator::EXAMPLES)]
    Sim(simulator::Command),
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let outcome = match self {
            Self::Status(command) => command.run(global).await,
            Self::Fabric(command) => command.run(global).await,
            Self::Hosts(command) => command.run(global).await,
            Self::Counters(arguments) => arguments.run(global).await,
            Self::Expected(command) => command.run(global).await,
            Self::SupportBundle(arguments) => arguments.run(global).await,
            Self::Events(arguments) => arguments.run(global).await,
            Self::Keys(arguments) => arguments.run(global).await,
            Self::Lids(arguments) => arguments.run(global).await,
            Self::Port(command) => command.run(global).await,
            Self::Partition(command) => command.run(global).await,
            Self::Isolation(arguments) => arguments.run(global).await,
            Self::Subnet(command) => command.run(global).await,
            Self::Sim(command) => command.run(global).await,
        };
        outcome.map_err(|error| explain(error, global))
    }
}

/// Whether trying again would only fail in the same way.
fn is_refusal(error: &anyhow::Error) -> bool {
    use tonic::Code::{PermissionDenied, Unauthenticated, Unimplemented};
    let is_bad_setting =
        |error: &SecurityError| !matches!(error, SecurityError::Connect(ConnectError::Unreachable { .. }));
    let code = error.downcast_ref::<tonic::Status>().map(tonic::Status::code);
    error.is::<std::io::Error>()
        || matches!(code, Some(Unauthenticated | PermissionDenied | Unimplemented))
        || error.downcast_ref().is_some_and(is_bad_setting)
}

/// Puts words to the failures that the worker did not describe itself. A status that it sent has no source.
fn explain(error: anyhow::Error, global: &Global) -> anyhow::Error {
    let Some(status) = error.downcast_ref::<tonic::Status>() else { return error };
    if status.code() == tonic::Code::Unimplemented {
        return anyhow::anyhow!(
            "{} does not know this command; check that it is a worker, and not an agent or an older Weft",
            global.server
        );
    } else if std::error::Error::source(status).is_none() {
        return error;
    }
    anyhow::anyhow!(
        "lost the connection to {}: {}; check that worker, whether it needs https or --tls-cert, and \
         whether the command took effect",
        global.server,
        error.root_cause()
    )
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
