//! `sim`.

use anyhow::bail;
use weft_api::v1;

use super::connect;
use crate::Global;

pub const EXAMPLES: &str = "\
Examples:
  weft sim pull leaf-0/19
  weft sim pull spine-1            Every cable of the switch
  weft sim restore spine-1
  weft sim degrade leaf-2/19
  weft sim reboot host-7
  weft sim rename host-7 'gpu07 mlx5_0'";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Pull the cable out of a port, or every cable out of a switch
    Pull {
        /// A GUID, a LID, a description, or NODE/NUMBER
        port: String,
    },
    /// Make a cable collect symbol errors, until it is restored
    Degrade {
        /// A GUID, a LID, a description, or NODE/NUMBER
        port: String,
    },
    /// Put back what was pulled, or replace what was degraded
    Restore {
        /// A GUID, a LID, a description, or NODE/NUMBER
        port: String,
    },
    /// Power-cycle a host or a switch
    Reboot {
        /// A GUID, LID or description
        node: String,
    },
    /// Change a node's description
    Rename {
        /// A GUID, LID or description
        node: String,
        /// The new description
        description: String,
    },
}

impl Command {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut simulator = connect(global).await?.simulator();
        let summary = match self {
            Self::Pull { port } => simulator
                .pull_cable(v1::PullCableRequest { port })
                .await
                .map(|done| done.into_inner().summary),
            Self::Degrade { port } => simulator
                .degrade_cable(v1::DegradeCableRequest { port })
                .await
                .map(|done| done.into_inner().summary),
            Self::Restore { port } => simulator
                .restore_cable(v1::RestoreCableRequest { port })
                .await
                .map(|done| done.into_inner().summary),
            Self::Reboot { node } => simulator
                .reboot_node(v1::RebootNodeRequest { node })
                .await
                .map(|done| done.into_inner().summary),
            Self::Rename { node, description } => simulator
                .rename_node(v1::RenameNodeRequest { node, description })
                .await
                .map(|done| done.into_inner().summary),
        };
        if summary.as_ref().is_err_and(|status| status.code() == tonic::Code::Unimplemented) {
            bail!(
                "{} simulates no fabric; point --server at the worker or agent that has --simulate",
                global.server
            );
        }
        let summary = summary?;
        global.show(&serde_json::json!({ "summary": summary }), |_| weft_mad::printable(&summary))
    }
}
