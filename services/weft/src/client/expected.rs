//! `expected` and `replace`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Subcommand;
use weft_api::v1;
use weft_fabric::cabling;
use weft_fabric::text::parse_file;

use super::change::{Care, DryRun};
use super::output::{count, list, table, word};
use super::{all_pages, connect, describe_change, report_change, require_applied};
use crate::Global;

const EXAMPLES: &str = "\
Without a plan, every cable that Weft has once seen is expected.

Examples:
  weft expected accept                  Once the cabling is right
  weft expected import cables.csv --dry-run
  weft expected diff
  weft expected export > cables.csv";

#[derive(Subcommand)]
pub enum Command {
    /// Keep a cabling plan, and see how the fabric differs from it
    #[command(subcommand, after_help = EXAMPLES)]
    Expected(Action),
    /// Give a new adapter or switch the LID, partitions, settings and place in the plan of the old one
    #[command(after_help = "Example:\n  weft replace 0x0002c90300001235 0x0002c90300beef01 --dry-run")]
    Replace {
        /// The GUID of the adapter's port, or of the switch, that was taken out
        old_guid: String,
        /// The GUID of the new one, which need not be on the fabric yet
        new_guid: String,
        #[command(flatten)]
        care: Care,
    },
}

#[derive(Subcommand)]
pub enum Action {
    /// Take the cables that are there now as the plan
    Accept(DryRun),
    /// Read a plan: the output of ibnetdiscover, CSV with a header, or NVIDIA's topoconfig
    Import {
        /// The file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Print what is expected, as CSV
    Export,
    /// List what is missing, extra, slower than planned or in the wrong port
    Diff {
        /// Exit with 1 while there is a difference
        #[arg(long)]
        check: bool,
    },
    /// Drop the plan, and forget the cables that have gone
    Clear,
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut service = connect(global).await?.cabling();
        match self {
            Self::Expected(Action::Accept(DryRun { dry_run })) => {
                let done =
                    service.accept_cabling(v1::AcceptCablingRequest { validate_only: dry_run }).await?;
                report_change(global, &done.into_inner().change.unwrap_or_default(), dry_run)
            }
            Self::Expected(Action::Import { file, dry_run: DryRun { dry_run } }) => {
                let file = if file == Path::new("-") { Path::new("/dev/stdin") } else { &file };
                // The worker reads it too, but does not know the file's name.
                let text = parse_file(file, cabling::FILE_MEBIBYTES, |text| {
                    cabling::parse(text).map(|_| text.to_owned())
                })?;
                let done =
                    service.import_cabling(v1::ImportCablingRequest { text, validate_only: dry_run }).await?;
                global.show(done.get_ref(), |done| {
                    let unlisted = done.difference_count as usize - done.differences.len();
                    let more = if unlisted > 0 { format!("\nand {unlisted} more") } else { String::new() };
                    let change = describe_change(&done.change.clone().unwrap_or_default(), dry_run);
                    format!("{change}\n{}{more}", differences(&done.differences))
                })
            }
            Self::Expected(Action::Export) => {
                let exported = service.export_cabling(v1::ExportCablingRequest {}).await?.into_inner();
                global.show(&exported, |exported| exported.csv.trim_end().to_owned())
            }
            Self::Expected(Action::Diff { check }) => {
                let found =
                    all_pages!(service, list_differences(v1::ListDifferencesRequest::default()).differences);
                global.show(&found, |found| differences(found))?;
                ensure!(
                    !check || found.is_empty(),
                    "the fabric has {}",
                    count(found.len() as u64, "difference")
                );
                Ok(())
            }
            Self::Expected(Action::Clear) => {
                let done = service.clear_cabling(v1::ClearCablingRequest {}).await?;
                report_change(global, &done.into_inner().change.unwrap_or_default(), false)
            }
            Self::Replace { old_guid, new_guid, care: Care { dry_run, force } } => {
                let request =
                    v1::ReplaceHardwareRequest { old_guid, new_guid, validate_only: dry_run, force };
                let done = service.replace_hardware(request).await?.into_inner();
                let change = done.change.clone().unwrap_or_default();
                global.show(&done, |done| {
                    format!("{}\nIt inherits: {}", describe_change(&change, dry_run), list(&done.inherited))
                })?;
                if dry_run { Ok(()) } else { require_applied(&change) }
            }
        }
    }
}

fn differences(found: &[v1::Difference]) -> String {
    match found {
        [] => "The fabric is as expected".to_owned(),
        _ => table(["Kind", "Difference"], found.iter().map(|it| [word(it.kind()), it.message.clone()])),
    }
}
