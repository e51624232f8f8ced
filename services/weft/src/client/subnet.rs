//! The commands that concern the whole subnet.

use anyhow::Context;
use weft_api::v1;

use super::change::{DryRun, describe_plan};
use super::output::{self, Meter, reference, table, word};
use super::{connect, report_change};
use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show degraded, flapping and silent links, other problems, and trap counts
    Health,
    /// Look at the fabric now, and write what differs
    #[command(after_help = "Example:\n  weft sweep --full")]
    Sweep {
        /// Read every port and table, and not only ask each switch whether a port changed
        #[arg(long)]
        full: bool,
    },
    /// Route from scratch, which restores the balance
    #[command(after_help = "Example:\n  weft reroute --dry-run    Count the blocks that would be written")]
    Reroute(DryRun),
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
    Resume,
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut subnet = connect(global).await?.subnet();
        let (change, dry_run) = match self {
            Self::Health => {
                return global.show(subnet.get_health(v1::GetHealthRequest {}).await?.get_ref(), health);
            }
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
            Self::Resume => (subnet.resume(v1::ResumeRequest {}).await?.into_inner().change, false),
            Self::Reroute(DryRun { dry_run }) => (
                subnet.reroute(v1::RerouteRequest { validate_only: dry_run }).await?.into_inner().change,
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

fn health(health: &v1::GetHealthResponse) -> String {
    let problem = |problem: &v1::Problem| [word(problem.kind()), problem.message.clone()];
    let trap = |trap: &v1::TrapCount| {
        [
            trap.number.to_string(),
            trap.meaning.clone(),
            trap.count.to_string(),
            trap.lid.to_string(),
            reference(&trap.port),
        ]
    };
    let problems = match &health.problems[..] {
        [] => "No problems".to_owned(),
        problems => table(["Kind", "Problem"], problems.iter().map(problem)),
    };
    match &health.traps[..] {
        [] => problems,
        traps => format!(
            "{problems}\n\n{}",
            table(["Trap", "Meaning", "Count", "LID", "Port"], traps.iter().map(trap))
        ),
    }
}
