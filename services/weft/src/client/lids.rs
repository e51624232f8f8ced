//! `lids`.

use anyhow::ensure;
use weft_api::v1;
use weft_mad::Lid;

use super::change::{Care, DryRun};
use super::output::{reference, table, when};
use super::{all_pages, connect, report_change};
use crate::Global;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  weft lids\n  weft lids pin storage-1 100 --force\n  weft lids export > /var/cache/opensm/guid2lid"
)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List every port's LID, absent ports included [default]
    List,
    /// Tie a port to a LID
    Pin {
        /// A GUID, LID or description; the GUID need not be on the fabric
        port: String,
        /// The LID, such as 100 or 0x64 [default: the one that it has]
        #[arg(value_parser = unicast_lid)]
        lid: Option<u32>,
        #[command(flatten)]
        care: Care,
    },
    /// Remove a port's pin and, if the port is absent, free its LID
    Release {
        /// A GUID, LID or description
        port: String,
        #[command(flatten)]
        care: DryRun,
    },
    /// Print a guid2lid file that OpenSM loads
    Export,
}

/// A guid2lid file and `ibroute` give LIDs in hexadecimal.
fn unicast_lid(text: &str) -> Result<u32, &'static str> {
    let number =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u16::from_str_radix(digits, 16));
    number.ok().filter(|&lid| Lid(lid).is_unicast()).map(u32::from).ok_or("expected a LID from 1 to 49151")
}

impl Arguments {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut lids = connect(global).await?.lids();
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let request = v1::ListLidAssignmentsRequest::default();
                let mut all = all_pages!(lids, list_lid_assignments(request).lid_assignments);
                all.sort_by_key(|assignment| assignment.lid);
                global.show(&all, |all| table(["LID", "GUID", "Pinned", "Port"], all.iter().map(row)))
            }
            Action::Pin { port, lid, care } => {
                let request = v1::PinLidRequest {
                    port,
                    lid: lid.unwrap_or(0),
                    validate_only: care.dry_run,
                    force: care.force,
                };
                report_change(
                    global,
                    &lids.pin_lid(request).await?.into_inner().change.unwrap_or_default(),
                    care.dry_run,
                )
            }
            Action::Release { port, care } => {
                let released =
                    lids.release_lid(v1::ReleaseLidRequest { port, validate_only: care.dry_run }).await?;
                report_change(global, &released.into_inner().change.unwrap_or_default(), care.dry_run)
            }
            Action::Export => {
                ensure!(
                    !global.json,
                    "a guid2lid file is not JSON; leave --json out, or use `weft lids --json`"
                );
                global.print_file(&lids.export_lids(v1::ExportLidsRequest {}).await?.get_ref().guid2lid)
            }
        }
    }
}

fn row(assignment: &v1::LidAssignment) -> [String; 4] {
    let lids = match assignment.lmc.min(7) {
        0 => assignment.lid.to_string(),
        lmc => format!("{}-{}", assignment.lid, assignment.lid + (1 << lmc) - 1),
    };
    let port = if assignment.port.is_some() { reference(&assignment.port) } else { "(absent)".to_owned() };
    [lids, assignment.guid.clone(), when(assignment.pinned, "yes"), port]
}
