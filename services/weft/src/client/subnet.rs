//! The commands that concern the whole subnet.

use anyhow::Context;
use weft_api::v1;

use super::change::{DryRun, describe_plan};
use super::output::{self, Meter};
use super::{connect, health, report_change};
use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what is wrong with the fabric and its workers, and count the traps
    Health(health::Arguments),
    /// Look at the fabric now, and write what differs
    #[command(after_help = "Example:\n  weft sweep --full")]
    Sweep {
        /// Read every port and table, and not only ask each switch whether a port changed
        #[arg(long)]
        full: bool,
    },
    /// Route from scratch, which restores the balance
    #[command(after_help = "Example:\n  weft reroute --dry-run    Count the blocks that would be written")]
    Reroute {
        #[command(flatten)]
        care: DryRun,
        /// Let multi-lane routing begin, though running connections could then deadlock
        #[arg(long)]
        force: bool,
    },
    /// Read the fabric and show what would be written; beside another master, what a takeover would write
    Plan,
    /// Change the subnet prefix, and with it every GID; hosts are told to register again
    #[command(after_help = "Example:\n  weft set-prefix 0xfec0000000000001 --dry-run")]
    SetPrefix {
        /// 64 bits in hexadecimal, such as 0xfec0000000000001
        prefix: String,
        #[command(flatten)]
        care: DryRun,
    },
    /// Stop all writes to the fabric, for maintenance
    Pause,
    /// Allow writes to the fabric again
    #[command(after_help = "Examples:
  weft resume
  weft resume --dry-run    After a restore: show what would change on the running ports that are held
  weft resume --force      Change them")]
    Resume {
        #[command(flatten)]
        care: DryRun,
        /// Also write the running ports that are held because a restored policy would change them
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = connect(global).await?;
        let mut subnet = client.subnet();
        let (change, dry_run) = match self {
            Self::Health(arguments) => return arguments.run(global, &client).await,
            Self::Sweep { full } => {
                let sweep =
                    follow(subnet.run_sweep(v1::RunSweepRequest { full }).await?.into_inner()).await?;
                return global.show(&sweep, |sweep| format!("Swept: {}", output::sweep(sweep)));
            }
            Self::Plan => {
                let planned = subnet.plan_writes(v1::PlanWritesRequest {}).await?.into_inner();
                return global.show(&planned.plan.unwrap_or_default(), describe_plan);
            }
            Self::Pause => {
                let paused = subnet.pause(v1::PauseRequest {}).await?.into_inner().change.unwrap_or_default();
                return global
                    .show(&paused, |_| "Paused: nothing is written to the fabric until `weft resume`");
            }
            Self::Resume { care: DryRun { dry_run }, force } => {
                let request = v1::ResumeRequest { validate_only: dry_run, force };
                (subnet.resume(request).await?.into_inner().change, dry_run)
            }
            Self::Reroute { care: DryRun { dry_run }, force } => (
                subnet
                    .reroute(v1::RerouteRequest { validate_only: dry_run, force })
                    .await?
                    .into_inner()
                    .change,
                dry_run,
            ),
            Self::SetPrefix { prefix, care: DryRun { dry_run } } => {
                let request = v1::SetSubnetPrefixRequest { subnet_prefix: prefix, validate_only: dry_run };
                (subnet.set_subnet_prefix(request).await?.into_inner().change, dry_run)
            }
        };
        report_change(global, &change.unwrap_or_default(), dry_run)
    }
}

async fn follow(mut reports: tonic::Streaming<v1::RunSweepResponse>) -> anyhow::Result<v1::Sweep> {
    let meter = Meter::new();
    loop {
        let report =
            reports.message().await?.context("the worker stopped during the sweep; see `weft status`")?;
        meter.show(report.progress.as_ref());
        if let Some(sweep) = report.sweep {
            return Ok(sweep);
        }
    }
}
